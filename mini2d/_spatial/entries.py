"""`Entries`, a list of boxes that is read in blocks of eight, and the tests of a query against a block.

Tables and pending lists are both made of entries. Rounding keeps order, so each test gives a box a result at
least as good as that of any box inside it. A tree can therefore prune with the very test that it answers
with, and needs no tolerance.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from mini2d._runtime.kernels import inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ALL, ANY_ARENA, MAX_BODIES, ROUNDING
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import NO_BITS, Array, BitMask, Bits, Box, Boxes, Floats, Ints, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    load,
    maximum,
    minimum,
    prefetch,
    shuffle,
    splat,
    sqrt,
    store,
    where,
)

# A reference (ref) is a proxy plus flags. A box that reaches into a cell from an earlier one is a replica
# there, and a search that began in that earlier cell skips it.
PROXY = MAX_BODIES - 1
SLANTED, REPLICA_X, REPLICA_Y = 1 << 28, 1 << 29, 1 << 30

PADDING = LANES  # a block may be loaded from the last entry on
FANOUT = 4  # a node's children
FARTHEST = 1e300  # stands for an infinite limit, so that the `inf` of a miss never passes

# A slab is a unit normal, and the range along it that a long slanted shape keeps to.
NO_SLAB = 0.0, 0.0, -math.inf, math.inf

Columns = tuple[Vector, Vector, Vector, Vector]  # of several boxes, or of several slabs
Span = tuple[Vector, Vector]  # when a moving box enters each entry, and when it leaves


class Filter(NamedTuple):
    """Which entries a query may find."""

    arena: int
    mask: Any  # uint64, against their layers
    layer: Any  # uint64, against their masks if `is_mutual`
    is_mutual: bool


@struct
class Entries(Struct):
    """The arrays go on for `PADDING` past `size`. Those after `refs` are empty unless they are needed."""

    size: int
    boxes: Boxes
    refs: Words
    layers: Bits
    masks: Bits
    arenas: Ints
    slabs: Boxes
    has_slanted: bool
    # The bits that all entries have. A filter that these satisfy need not read the others.
    common_layers: BitMask
    common_masks: BitMask


def new_entries(capacity: int, *optional: str) -> Entries:
    """An empty list, with room in `boxes`, `refs` and the `optional` arrays."""
    entries = Entries(common_layers=ALL, common_masks=ALL)
    entries.resize(capacity + PADDING, "boxes", "refs", *optional)
    return entries


def entries_of(boxes: Floats, **filters: Array) -> Entries:
    """Boxes to build a table from, with their rows as proxies. It shares the arrays and has no padding."""
    layers, masks = (int(np.bitwise_and.reduce(filters.get(name, NO_BITS))) for name in ("layers", "masks"))
    size, refs = len(boxes), np.arange(len(boxes), dtype=np.uint32)
    return Entries(size=size, boxes=boxes, refs=refs, common_layers=layers, common_masks=masks, **filters)


@inline
def copy_entry(source: Entries, at: int, target: Entries, to: int, flags: int) -> None:
    """Copy all that `target` has arrays for, and add `flags` to the ref."""
    at, to = uint64(at), uint64(to)
    store(target.boxes, 4 * to, load(source.boxes, 4 * at, 4))
    target.refs[to] = source.refs[at] | flags
    if len(target.layers):
        target.layers[to], target.masks[to] = source.layers[at], source.masks[at]
    if len(target.arenas):
        target.arenas[to] = source.arenas[at]
    if len(target.slabs):
        store(target.slabs, 4 * to, load(source.slabs, 4 * at, 4))


@inline
def fetch_block(entries: Entries, start: int) -> None:
    prefetch(entries.refs, start)
    for entry in range(0, LANES + 1, 2):
        prefetch(entries.boxes, 4 * (start + entry))


@inline
def admitted(entries: Entries, at: int, wanted: Filter) -> int:
    """A bit for each entry of a block that passes the filter. Only a pending list mixes arenas."""
    passed = uint64(255)
    if not wanted.mask & entries.common_layers:
        passed &= bits(load(entries.layers, at, LANES) & wanted.mask != 0)
    if wanted.is_mutual and not wanted.layer & entries.common_masks:
        passed &= bits(load(entries.masks, at, LANES) & wanted.layer != 0)
    if len(entries.arenas) and wanted.arena != ANY_ARENA:
        arenas = load(entries.arenas, at, LANES)
        passed &= bits((arenas == wanted.arena) | (arenas == ANY_ARENA))
    return passed


@inline
def box_at(boxes: Floats, at: int) -> Box:
    row = uint64(at)
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


def _loader(lanes: int) -> Callable[[Floats, int], Columns]:
    numbers = 4 * lanes
    first, second, third, fourth = (shuffle(*range(column, numbers, 4)) for column in range(4))

    def load_columns(table: Floats, at: int) -> Columns:
        rows = load(table, 4 * at, numbers)
        return first(rows, rows), second(rows, rows), third(rows, rows), fourth(rows, rows)

    return inline(load_columns)


load_children, load_block = _loader(FANOUT), _loader(LANES)


@inline
def as_columns(row: Box) -> Columns:
    """One box or slab, for the tests that take several."""
    return splat(row[0], 2), splat(row[1], 2), splat(row[2], 2), splat(row[3], 2)


@inline
def lanes_before(at: int, stop: int) -> int:
    """A bit for each place of a block, from `at` on, that lies before `stop`."""
    return uint64((1 << min(stop - at, LANES)) - 1)


@inline
def touching(bounds: Columns, box: Box) -> int:
    """A bit for each of `bounds` that overlaps or touches `box`."""
    xmin, ymin, xmax, ymax = bounds
    return bits((xmin <= box[2]) & (ymin <= box[3]) & (xmax >= box[0]) & (ymax >= box[1]))


@inline
def box_distances(bounds: Columns, box: Box) -> Vector:
    xmin, ymin, xmax, ymax = bounds
    dx = maximum(maximum(xmin - box[2], box[0] - xmax), 0.0)
    dy = maximum(maximum(ymin - box[3], box[1] - ymax), 0.0)
    return sqrt(dx * dx + dy * dy)


@inline
def _narrowed(span: Span, near: Vector, far: Vector, speed: Vector) -> Span:
    """The part of a span in which the distance gone at `speed`, never -0.0, is from `near` to `far`."""
    backward = speed < 0.0
    # A ray along a side gives 0 / 0, which these pass over.
    enter, leave = where(backward, far, near) / speed, where(backward, near, far) / speed
    return maximum(enter, span[0]), minimum(leave, span[1])


@inline
def cast_span(bounds: Columns, box: Box, dx: float, dy: float) -> Span:
    """When `box`, moving by `dx, dy`, meets each of `bounds`. It hits unless it leaves first."""
    xmin, ymin, xmax, ymax = bounds
    zero = where(xmin < xmin, xmin, 0.0)  # as vectors, or the signs become branches that rays mispredict
    span = _narrowed((zero, zero + FARTHEST), xmin - box[2], xmax - box[0], zero + dx)
    return _narrowed(span, ymin - box[3], ymax - box[1], zero + dy)


@inline
def _slab_range(slabs: Columns, box: Box) -> tuple[Vector, Vector]:
    """The range of shifts along each slab's normal in which `box` touches it, rounded outward."""
    normal_x, normal_y, low, high = slabs
    left, right, bottom, top = normal_x * box[0], normal_x * box[2], normal_y * box[1], normal_y * box[3]
    blur = 4 * ROUNDING * (abs(box[0]) + abs(box[1]) + abs(box[2]) + abs(box[3]))
    front, back = maximum(left, right) + maximum(bottom, top), minimum(left, right) + minimum(bottom, top)
    return low - front - blur, high - back + blur


@inline
def slab_gaps(slabs: Columns, box: Box) -> Vector:
    """At most the distance from `box` to each slab. It is not positive where they touch."""
    near, far = _slab_range(slabs, box)
    return maximum(near, 0.0 - far)


@inline
def within_slabs(span: Span, slabs: Columns, box: Box, dx: float, dy: float) -> Span:
    near, far = _slab_range(slabs, box)
    return _narrowed(span, near, far, slabs[0] * dx + slabs[1] * dy + 0.0)
