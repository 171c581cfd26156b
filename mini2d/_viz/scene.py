"""`Scene`: whatever can be plotted, in one form. Making or using one never changes its subject.

A shape is a convex core, whose corners run from +x toward +y, and a radius.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_boxes, as_whole
from mini2d._results.contacts import Contacts
from mini2d._results.queries import Outlines, RayHits
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._search.bsp import BSP
from mini2d._search.index import Index
from mini2d._search.indexes import Grid
from mini2d._search.overlap import overlap_pairs
from mini2d._viz import style
from mini2d._world.world import World
from mini2d.io._tiled.level import Layers, Level

_POINTS_PER_TURN = 24


class Shapes(NamedTuple):
    """Shape `i` has the core `corners[first[i]:first[i] + sizes[i]]`, and belongs to the body `owners[i]`."""

    corners: Floats
    first: Ints
    sizes: Ints
    owners: Ints  # rising
    radius: Floats  # by body

    @classmethod
    def of_cores(cls, cores: Floats) -> "Shapes":
        """Shapes with no radius, from `(n, v, 2)` corners."""
        n, count = cores.shape[:2]
        return cls(cores.reshape(-1, 2), np.arange(n) * count, np.full(n, count), np.arange(n), np.zeros(n))

    @classmethod
    def of_outlines(cls, outlines: Outlines) -> "Shapes":
        """From those of bodies in rising order of id."""
        _, firsts, owners = np.unique(outlines.bodies, return_index=True, return_inverse=True)
        offsets = outlines.offsets
        return cls(outlines.vertices, offsets[:-1], np.diff(offsets), owners, outlines.radii[firsts])

    def cores(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The rows' shapes in batches with equally many corners: their bodies and `(m, v, 2)` cores."""
        is_wanted = np.zeros(len(self.radius), np.bool_)
        is_wanted[rows] = True
        shapes = np.flatnonzero(is_wanted[self.owners])
        counts = self.sizes[shapes]
        for count in np.unique(counts):
            batch = shapes[counts == count]
            yield self.owners[batch], self.corners[self.first[batch, None] + np.arange(count)]

    def boxes(self) -> Floats:
        starts = self.first[np.diff(self.owners, prepend=-1) > 0]
        boxes = np.hstack(
            [np.minimum.reduceat(self.corners, starts), np.maximum.reduceat(self.corners, starts)]
        )
        return boxes + self.radius[:, None] * (-1, -1, 1, 1)


def box_corners(boxes: Floats) -> Floats:
    """`(n, 4, 2)` corners of `(n, 4)` boxes."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def centers_of(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sides_of(boxes: Floats) -> Floats:
    """The longer side of each box."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def rounded(cores: Floats, radii: Floats) -> Floats:
    """The outlines at `radii` around `(m, v, 2)` cores of two or more distinct corners: an arc at each."""
    edges = np.roll(cores, -1, axis=1) - cores
    after = np.arctan2(-edges[..., 0], edges[..., 1])  # the outward normal of the edge after each corner
    before = np.roll(after, 1, axis=1)
    turns = (after - before + np.pi / 2) % (2 * np.pi) - np.pi / 2  # rounding may make a turn just negative
    angles = before[..., None] + turns[..., None] * np.linspace(0, 1, 2 + _POINTS_PER_TURN // cores.shape[1])
    arcs = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii[:, None, None, None]
    return (cores[:, :, None] + arcs).reshape(len(cores), -1, 2)


class Group(NamedTuple):
    """Bodies that look alike."""

    label: str
    style: style.Style
    rows: Ints


@dataclass
class Scene:
    """A row for each body of the subject, whether it is shown or not."""

    name: str
    ids: Ints
    boxes: Floats
    shapes: Shapes
    shown: Flags
    groups: list[Group]  # of the bodies shown, from the bottom up
    raycast: Callable[..., RayHits]
    pairs: Callable[..., Ints] | None = None  # takes max_pairs, and gives ids
    contacts: Callable[..., Contacts] | None = None  # takes max_pairs
    cell_size: float | None = None
    headings: Floats | None = None  # the angle of each body that can turn, and NaN for the others
    joints: Floats | None = None  # (m, 4, 2) for each joint shown: body a, its anchor, b's anchor, body b

    def shows(self, pairs: Ints) -> Flags:
        """Which of `(m, 2)` ids have no hidden body."""
        is_hidden = np.isin(pairs, self.ids[~self.shown])
        return ~(is_hidden[:, 0] | is_hidden[:, 1])


def scene_of(thing: Any, arena: int | None, layers: Layers) -> Scene:
    if arena is not None and not isinstance(thing, World):
        raise TypeError("arena is for a World; leave it out")
    if layers is not None and not isinstance(thing, Level):
        raise TypeError("layers is for a Tiled level; leave it out")
    if isinstance(thing, Level):
        return _of_level(thing, layers)
    if isinstance(thing, World):
        return _of_world(thing, arena)
    if isinstance(thing, BSP):
        return _of_walls(thing)
    if isinstance(thing, Index):
        return _of_boxes(type(thing).__name__, thing.ids, thing.boxes, thing.raycast, thing.pairs)
    if not isinstance(thing, list | tuple) and np.ndim(thing) == 0:
        kinds = "boxes, points, an index, a BSP, a World or a Tiled level"
        raise TypeError(f"thing is a {type(thing).__name__}; give {kinds}")
    boxes = as_boxes(thing, "thing")
    return _of_boxes(
        "",
        np.arange(len(boxes)),
        boxes,
        lambda *rays: Grid(boxes).raycast(*rays),
        lambda max_pairs: overlap_pairs(boxes, max_pairs=max_pairs),
    )


def _of_boxes(name: str, ids: Ints, boxes: Floats, raycast: Any, pairs: Any) -> Scene:
    groups = [Group("", style.DYNAMIC, np.arange(len(ids)))]
    shapes = Shapes.of_cores(box_corners(boxes))
    return Scene(name, ids, boxes, shapes, np.ones(len(ids), bool), groups, raycast, pairs)


def _of_walls(tree: BSP) -> Scene:
    shapes, rows = Shapes.of_cores(tree.segments.reshape(-1, 2, 2)), np.arange(len(tree))
    groups = [Group("", style.WALL, rows)]
    return Scene("BSP", rows, shapes.boxes(), shapes, np.ones(len(rows), bool), groups, tree.raycast)


def _of_world(world: World, arena: int | None) -> Scene:
    with world._lock:
        ids, static, trigger, arenas = world.ids, world.static[:], world.trigger[:], world.arena[:]
        shapes = Shapes.of_outlines(world.outlines())
        positions, awake = world.position[:], world.awake[:]
        turns = world.rotates[:] | (world.angular_velocity[:] != 0)
        headings = np.where(turns & ~static, world.angle[:], np.nan)
        joined, anchors = world.joints.bodies[:], world.joints.anchors()
    shown = np.ones(len(ids), bool)
    if arena is not None:
        if as_whole(arena, "arena").ndim:
            raise ValueError(f"arena has shape {np.shape(arena)}; give one number")
        shown = (arenas == arena) | (arenas == ANY_ARENA) | (arena == ANY_ARENA)
    groups = [
        Group("static", style.STATIC, np.flatnonzero(shown & static & ~trigger)),
        Group("trigger", style.TRIGGER, np.flatnonzero(shown & trigger)),
        Group("asleep", style.ASLEEP, np.flatnonzero(shown & ~static & ~trigger & ~awake)),
        Group("dynamic", style.DYNAMIC, np.flatnonzero(shown & ~static & ~trigger & awake)),
    ]
    # A mouse joint has no body a, so its line starts at the anchor.
    rows, has_body = ids.searchsorted(joined), joined >= 0
    ends = np.where(has_body[..., None], positions[rows], anchors)
    joints = np.concatenate([ends[:, :1], anchors, ends[:, 1:]], axis=1)
    return Scene(
        "World" if arena is None else f"Arena {arena}",
        ids,
        shapes.boxes(),
        shapes,
        shown,
        groups,
        lambda *rays: world.raycast(*rays, arena=arena or 0),
        world.candidates,
        # Colliding the world itself would use up its began and ended events.
        lambda max_pairs: copy.copy(world).collide(max_pairs=max_pairs),
        world._store.cell_size,
        headings,
        joints[(shown[rows] | ~has_body).all(axis=1)],
    )


def _of_level(level: Level, layers: Layers) -> Scene:
    world = World()
    level.add_to(world, layers)
    scene = _of_world(world, None)
    numbers = {layer: number for number, layer in enumerate(level.layers)}
    homes = np.array([numbers[item.layer] for item in level.items(world, world.ids) if item], np.int64)
    scene.name = level.path.name
    scene.groups = [
        Group(level.layers[number].name, style.Style(color, 0.35), np.flatnonzero(homes == number))
        for number, color in zip(np.unique(homes), itertools.cycle(style.MAP_LAYERS))
    ]
    return scene
