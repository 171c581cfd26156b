"""One call of each kind, large enough to use the thread pool, for tests that run them in odd places."""

import hashlib

import numpy as np

import mini2d
from mini2d import scenes

BODIES = 100_000


def digest(*arrays):
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def make_subjects():
    boxes = scenes.uniform(BODIES)
    world = mini2d.World()
    world.add_boxes(boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]) / 2, static=np.arange(BODIES) % 3 == 0)
    return {"boxes": boxes, "broad": mini2d.Broadphase(boxes), "grid": mini2d.Grid(boxes), "world": world}


def answers(subjects):
    """A digest of the answer to each kind of question. No subject is changed."""
    boxes, grid, world = subjects["boxes"], subjects["grid"], subjects["world"]
    points = boxes[::3, :2] + 20
    hits, contacts = mini2d.neighbors(points, 60), world.collide()
    return {
        "pairs": digest(mini2d.overlap_pairs(boxes)),
        "level": digest(*subjects["broad"].collect(boxes[::2])),
        "neighbors": digest(hits.offsets, hits.indices),
        "nearest": digest(mini2d.nearest_neighbors(points, 3).indices),
        "index": digest(grid.within(points, 9, sort=True).indices, grid.raycast(points, (1, 2)).distances),
        "world": digest(contacts.a, contacts.depths, world.raycast(points, (2, 1), 100).indices),
    }
