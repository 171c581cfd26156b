"""Naive answers for the indexes, and the scenes and kinds of index that they are compared on."""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal

import mini2d

PLAIN = {
    name: getattr(mini2d, name)
    for name in ("Grid", "BruteForce", "QuadTree", "KDTree", "BVH", "SweepAndPrune")
}
KINDS = {
    **PLAIN,
    "Grid of tiny cells": partial(mini2d.Grid, cell_size=1e-300),
    "Grid of unit cells": partial(mini2d.Grid, cell_size=1),
    "Grid of tenths": partial(mini2d.Grid, cell_size=0.7),
    "Grid of one cell": partial(mini2d.Grid, cell_size=1e100),
    "QuadTree in a corner": partial(mini2d.QuadTree, bounds=[0, 0, 8, 8], max_items=1, max_depth=10**9),
    "QuadTree of one level": partial(mini2d.QuadTree, max_depth=1),
}
FRAMES = [(1, 0), (1, 0), (0.1, 0), (1e-160, 0), (5e-324, 0), (1e90, 0), (1, 2.0**52), (1e-3, -1e9)]


class Scene:
    """Draws boxes and points on a coarse lattice, so that touches and ties are common, at any scale."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.scale, self.shift = FRAMES[self.rng.integers(len(FRAMES))]
        self.width = self.rng.choice([1, 6, 30], 2)
        self.jitter, self.wild = self.rng.random(2) < 0.3
        self.largest = self.rng.choice([0, 2, 8])

    def lengths(self, *shape, most=8):
        return (self.rng.integers(0, most + 1, shape) + self.jitter * self.rng.random(shape)) * self.scale

    def points(self, n):
        points = self.lengths(n, 2, most=2 * self.width) - self.width * self.scale + self.shift
        far = self.wild & (self.rng.random((n, 2)) < 0.02)
        return np.where(far, self.rng.choice([-1e99, -1e17, 1e6, 1e99], (n, 2)), points)

    def boxes(self, n):
        corners = self.points(n)
        huge = self.wild & (self.rng.random((n, 2)) < 0.02)
        return np.hstack([corners, corners + np.where(huge, 1e18, self.lengths(n, 2, most=self.largest))])

    def directions(self, n):
        steps = self.rng.integers(-3, 4, (n, 2)) + self.jitter * self.rng.random((n, 2))
        return steps * self.rng.choice([1, -1, 0.1, 1e-310, 1e90], (n, 1))

    def limits(self, n):
        return np.where(self.rng.random(n) < 0.5, np.inf, self.lengths(n))


def overlaps(first, second):
    a, b = first[:, None], second[None]
    return ((a[..., :2] <= b[..., 2:]) & (b[..., :2] <= a[..., 2:])).all(axis=2)


def steps_and_distances(points, boxes):
    steps = np.clip(points[:, None], boxes[:, :2], boxes[:, 2:]) - points[:, None]
    return steps, np.sqrt(np.square(steps).sum(axis=2))


def ray_distances(origins, directions, boxes):
    """`(q, n)` distances by the slab test in float64, on directions scaled by a power of two."""
    directions = np.ldexp(directions, -np.frexp(abs(directions).max(axis=1, keepdims=True))[1])
    directions = np.where((directions == 0).any(axis=1, keepdims=True), np.sign(directions), directions)
    o, d = origins[:, None], directions[:, None]
    with np.errstate(all="ignore"):
        times = np.sort([(boxes[:, :2] - o) / d, (boxes[:, 2:] - o) / d], axis=0)
    between = (boxes[:, :2] <= o) & (o <= boxes[:, 2:])
    enter = np.where(d == 0, 0, times[0]).max(axis=2, initial=0)
    leave = np.where(d == 0, np.where(between, np.inf, -1), times[1]).min(axis=2)
    return np.where(enter <= leave, enter * np.sqrt(np.square(d).sum(axis=2)), np.inf)


def exact_box_time(origin, direction, box):
    """When a ray of integers enters a box of integers, as a fraction, or None."""
    enter, leave = Fraction(0), np.inf
    for o, d, low, high in zip(origin, direction, box[:2], box[2:], strict=True):
        if d:
            near, far = sorted([Fraction(low - o, d), Fraction(high - o, d)])
            enter, leave = max(enter, near), min(leave, far)
        elif not low <= o <= high:
            return None
    return enter if enter <= leave else None


def exact_wall_time(origin, direction, wall):
    """When a ray of integers meets a wall of integers, as a fraction, or None."""
    (x, y), (dx, dy), (x0, y0, x1, y1) = origin, direction, wall
    if across := dx * (y1 - y0) - dy * (x1 - x0):
        time = Fraction((x0 - x) * (y1 - y0) - (y0 - y) * (x1 - x0), across)
        return time if time >= 0 and 0 <= Fraction((x0 - x) * dy - (y0 - y) * dx, across) <= 1 else None
    if (x0 - x) * dy != (y0 - y) * dx or (x0 - x) * (y1 - y) != (y0 - y) * (x1 - x):
        return None
    return exact_box_time(origin, direction, (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))


def best(distances, limits, k, ids):
    """The ids and distances of the `k` least in each row, padded."""
    distances = np.where(distances <= limits[:, None], distances, np.inf)
    distances = np.pad(distances, [(0, 0), (0, k)], constant_values=np.inf)
    columns = distances.argsort(axis=1, kind="stable")[:, :k]
    least = np.take_along_axis(distances, columns, axis=1)
    return np.where(least < np.inf, np.pad(ids, (0, k))[columns], -1), least


def checker(scene, boxes, ids, queries=20):
    """Draw queries of each kind, answer them naively, and return a function that holds an index to that."""
    windows, points, directions = scene.boxes(queries), scene.points(queries), scene.directions(queries)
    radii, limits, k = scene.lengths(queries), scene.limits(queries), scene.rng.choice([1, 3, 20, 60])
    steps, distances = steps_and_distances(points, boxes)
    if len(boxes):
        radii[::2] = np.minimum(scene.rng.permuted(distances, axis=1)[::2, 0], 1e100)
    touched, reached = overlaps(windows, boxes), distances <= radii[:, None]
    near_ids, near_distances = best(distances, limits, k, ids)
    ray_ids, ray_lengths = best(ray_distances(points, directions, boxes), limits, 1, ids)
    pairs = ids[np.argwhere(np.triu(overlaps(boxes, boxes), 1))]

    def check(index):
        for hits, expected in (
            (index.query(windows, sort=True), touched),
            (
                within := index.within(points, radii, sort=True),
                reached,
            ),
        ):
            assert_array_equal(hits.counts, expected.sum(axis=1))
            assert_array_equal(hits.indices, ids[expected.nonzero()[1]])
        assert_array_equal(within.distances, distances[reached])
        assert_array_equal(within.vectors, steps[reached])
        near = index.nearest(points, k, limits)
        assert_array_equal(near.indices, near_ids)
        assert_array_equal(near.distances, near_distances)
        found = near.found.nonzero()[0], ids.searchsorted(near_ids[near.found])
        assert_array_equal(near.vectors[near.found], steps[found])
        assert not near.vectors[~near.found].any()
        rays = index.raycast(points, directions, limits)
        assert_array_equal(rays.indices, ray_ids[:, 0])
        assert_array_equal(rays.distances, ray_lengths[:, 0])
        struck, spots = boxes[ids.searchsorted(rays.indices[rays.found])], rays.points[rays.found]
        assert ((struck[:, :2] <= spots) & (spots <= struck[:, 2:])).all()
        assert len(index) == len(ids)
        assert_array_equal(index.ids, ids)
        assert_array_equal(index.boxes, boxes)

    return check, pairs
