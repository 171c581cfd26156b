"""The exact tests of one box or ray against a block of eight entries.

Rounding keeps order, so each test gives a box a result at least as good as that of any box inside it.
A tree can therefore prune with the very test that it answers with, and needs no tolerance.
"""

from collections.abc import Callable

from numba import uint64

from mini2d._runtime.compile import inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Floats
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, shuffle, splat, sqrt, where

FANOUT = 4  # a node's children
FARTHEST = 1e300  # stands for an infinite limit, so that the `inf` of a miss never passes

Columns = tuple[Vector, Vector, Vector, Vector]  # of several boxes, or of several slabs
Span = tuple[Vector, Vector]  # when a moving box enters each entry, and when it leaves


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
