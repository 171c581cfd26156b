"""`Scene`: the bodies of whatever can be plotted, in one form. It never changes its subject."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_whole
from mini2d._results.queries import Outlines
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._search.bsp import BSP
from mini2d._search.index import Index
from mini2d._search.indexes import Grid
from mini2d._world.world import World
from mini2d.io._tiled.level import Layers, Level

_MARGIN = 0.02  # of a view, over its longer side
_NARROWEST = 1 / 8  # of a view's sides, the shorter to the longer


class Style(NamedTuple):
    """A colour for the outline, and how strongly it also fills."""

    color: Any
    fill: float = 0.0
    dashes: Any = "solid"


# Bodies have cool colours, which leaves the warm ones for hits and hot spots.
DYNAMIC = Style("#1f6fc4", 0.4)
ASLEEP = Style("#8fa9c9", 0.25)
STATIC = Style("#4b5563", 0.5)
TRIGGER = Style("#0f9d58", 0.15, "dashed")
WALL = Style("#1f2937")
MAP_LAYERS = ["#4b5563", "#1f6fc4", "#0f9d58", "#b45309", "#0e9aa7", "#be5a9b", "#8a8f1a", "#5b5fc7"]


class Group(NamedTuple):
    """Bodies that look alike."""

    label: str
    look: Style
    rows: Ints


class Scene:
    """A row for each body of `subject`, by rising id, whether it is shown or not."""

    def __init__(self, name: str, subject: Any, shapes: Outlines, boxes: Floats | None = None) -> None:
        self.name = name
        self.subject = subject  # the world, index or BSP that finds pairs and casts rays
        self.shapes = shapes
        is_first = np.diff(shapes.bodies, prepend=-1) > 0  # of its body's shapes
        self._rows = np.cumsum(is_first) - 1  # by shape
        self.ids = shapes.bodies[is_first]
        self.radii = shapes.radii[is_first]
        if boxes is None:
            low = np.minimum.reduceat(shapes.vertices, shapes.offsets[:-1][is_first])
            high = np.maximum.reduceat(shapes.vertices, shapes.offsets[:-1][is_first])
            boxes = np.hstack([low - self.radii[:, None], high + self.radii[:, None]])
        self.boxes = boxes
        self.shown = np.ones(len(self.ids), bool)
        self.groups = [Group("", DYNAMIC, np.arange(len(self.ids)))]  # of those shown, from the bottom up
        self.headings = np.full(len(self.ids), np.nan)  # the angle of each body that can turn
        self.joints = np.empty((0, 4, 2))  # of those shown: body a, its anchor, b's anchor, body b

    def cores(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The rows' shapes in batches with equally many corners: the row of each, and `(m, v, 2)` cores."""
        wanted = np.flatnonzero(np.isin(self._rows, rows, kind="table"))
        counts = np.diff(self.shapes.offsets)[wanted]
        for count in np.unique(counts):
            batch = wanted[counts == count]
            yield self._rows[batch], self.shapes.vertices[self.shapes.offsets[batch, None] + np.arange(count)]

    def shows(self, pairs: Ints) -> Flags:
        """Which of `(m, 2)` ids have no hidden body."""
        is_hidden = np.isin(pairs, self.ids[~self.shown])
        return ~(is_hidden[:, 0] | is_hidden[:, 1])

    def view(self, given: ArrayLike | None, *points: Floats) -> Floats:
        """The `given` view once checked, or else a region with a margin around the bodies and `points`."""
        if given is not None:
            view = as_boxes(given, "view")
            if len(view) != 1 or (view[0, 2:] <= view[0, :2]).any():
                raise ValueError("view must be one box of xmin, ymin, xmax, ymax, with a width and a height")
            return view[0].copy()
        corners = np.concatenate([self.boxes[self.shown].reshape(-1, 2), *points])
        low, high = (corners.min(axis=0), corners.max(axis=0)) if len(corners) else (np.zeros(2), np.ones(2))
        # matplotlib cannot tell apart limits that are closer than this.
        least = max(1e-10 * np.abs([low, high]).max(), 1e-100)
        longer = max((high - low).max() or 1.0, least)
        half = np.maximum(high - low, _NARROWEST * longer) / 2 + _MARGIN * longer
        return np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half])


def box_corners(boxes: Floats) -> Floats:
    """`(n, 4, 2)` corners of `(n, 4)` boxes."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def scene_of(thing: Any, arena: int | None = None, layers: Layers = None) -> Scene:
    if isinstance(thing, Level):
        return _of_level(thing, layers)
    if isinstance(thing, World):
        return _of_world(thing, arena)
    if isinstance(thing, BSP):
        scene = Scene("BSP", thing, _outlines(thing.segments.reshape(-1, 2, 2), np.arange(len(thing))))
        scene.groups = [Group("", WALL, scene.ids)]
        return scene
    if isinstance(thing, Index):
        return _of_index(type(thing).__name__, thing)
    if not isinstance(thing, list | tuple) and np.ndim(thing) == 0:
        kinds = "boxes, points, an index, a BSP, a World or a Tiled level"
        raise TypeError(f"thing is a {type(thing).__name__}; give {kinds}")
    return _of_index("", Grid(as_boxes(thing, "thing")))


def _of_index(name: str, index: Index) -> Scene:
    boxes = index.boxes
    return Scene(name, index, _outlines(box_corners(boxes), index.ids), boxes)


def _outlines(cores: Floats, ids: Ints) -> Outlines:
    """Shapes with no radius, from `(n, v, 2)` corners."""
    return Outlines(cores.reshape(-1, 2), np.arange(len(ids) + 1) * cores.shape[1], np.zeros(len(ids)), ids)


def _of_world(world: World, arena: int | None) -> Scene:
    with world._lock:
        scene = Scene("World" if arena is None else f"Arena {arena}", world, world.outlines())
        static, trigger, awake = world.static[:], world.trigger[:], world.awake[:]
        positions, arenas = world.position[:], world.arena[:]
        turns = ~static & (world.rotates[:] | (world.angular_velocity[:] != 0))
        scene.headings[turns] = world.angle[:][turns]
        joined, anchors = world.joints.bodies[:], world.joints.anchors()
    if arena is not None:
        if as_whole(arena, "arena").ndim:
            raise ValueError(f"arena has shape {np.shape(arena)}; give one number")
        scene.shown = (arenas == arena) | (arenas == ANY_ARENA) | (arena == ANY_ARENA)
    solid = scene.shown & ~trigger
    scene.groups = [
        Group("static", STATIC, np.flatnonzero(solid & static)),
        Group("trigger", TRIGGER, np.flatnonzero(scene.shown & trigger)),
        Group("asleep", ASLEEP, np.flatnonzero(solid & ~static & ~awake)),
        Group("dynamic", DYNAMIC, np.flatnonzero(solid & ~static & awake)),
    ]
    # A mouse joint has no body a, so its line starts at the anchor.
    ends = np.where(joined[..., None] >= 0, positions[scene.ids.searchsorted(joined)], anchors)
    scene.joints = np.concatenate([ends[:, :1], anchors, ends[:, 1:]], axis=1)[scene.shows(joined)]
    return scene


def _of_level(level: Level, layers: Layers) -> Scene:
    world = World()
    level.add_to(world, layers)
    scene = _of_world(world, None)
    numbers = {layer: number for number, layer in enumerate(level.layers)}
    homes = np.array([numbers[item.layer] for item in level.items(world, world.ids) if item], np.int64)
    scene.name = level.path.name
    scene.groups = [
        Group(level.layers[number].name, Style(color, 0.35), np.flatnonzero(homes == number))
        for number, color in zip(np.unique(homes), itertools.cycle(MAP_LAYERS))
    ]
    return scene
