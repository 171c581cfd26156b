"""Kernels that find, write and bound the rows of a world."""

import math

import numpy as np
from numba import uint64

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._narrow.shape import POOL, ROUNDING, Shapes, bounds_vector, shape_of
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import store


@inline
def _first_from(ids: Ints, wanted: int, low: int, high: int) -> int:
    """The first row from `low` to `high` whose id is at least `wanted`, or else `high`."""
    size = high - low + 1
    while size > 1:
        half = size >> 1
        low += half if ids[uint64(low + half - 1)] < wanted else 0
        size -= half
    return low


@kernel
def find_rows(ids: Ints, alive: Flags, wanted: Ints, rows: Ints) -> int:
    """Fill in the row of each wanted id, or -1. Returns the first place that has -1, or else -1."""
    last = len(ids) - 1
    missing, near = -1, 0
    for place in range(len(wanted)):
        body, row = wanted[place], -1
        if last >= 0 and ids[0] <= body <= ids[last]:
            # Ids rise by at least 1 a row, so a body lies no more rows away than its id differs.
            step = body - ids[uint64(near)]
            far = min(max(near + step, 0), last)
            near = far if ids[uint64(far)] == body else _first_from(ids, body, min(near, far), max(near, far))
            if ids[uint64(near)] == body and alive[uint64(near)]:
                row = near
        rows[place] = row
        if row < 0 and missing < 0:
            missing = place
    return missing


@kernel
def scatter(column: Bits, rows: Ints, values: Bits, width: int) -> None:
    """`column[rows] = values` on flat words. numpy is several times slower on rows of two."""
    for word in range(width):
        for place in range(len(rows)):
            column[uint64(rows[place] * width + word)] = values[uint64(place * width + word)]


@kernel
def bound_rows(shapes: Shapes, rows: Ints) -> Floats:
    """The bounding box of each row's body."""
    boxes, vertices = np.empty((len(rows), 4)), shapes[POOL]
    for place in range(len(rows)):
        store(boxes, 4 * place, bounds_vector(shape_of(shapes, uint64(rows[place])), 0.0, vertices))
    return boxes


@kernel
def flag_near(boxes: Floats, layers: Bits, points: Floats, reach: float, masks: Bits) -> Flags:
    """Whether each box may be within `reach` of the points' bounds, and has a layer in any of `masks`."""
    left = low = math.inf
    right = high = -math.inf
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        left, low, right, high = min(left, x), min(low, y), max(right, x), max(high, y)
    mask = uint64(0)
    for own in masks:
        mask |= own
    reach *= 1 + 4 * ROUNDING
    flags = np.empty(len(boxes), np.bool_)
    for place in range(len(boxes)):
        near_x = (boxes[place, 0] - right <= reach) & (left - boxes[place, 2] <= reach)
        near_y = (boxes[place, 1] - high <= reach) & (low - boxes[place, 3] <= reach)
        flags[place] = near_x & near_y & (layers[place] & mask != 0)
    return flags
