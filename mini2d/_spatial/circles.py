"""Circles as boxes for the sweep, and the exact test of the pairs that it finds.

In a wrapping world, a circle that reaches round gets a copy one period up that axis. A pair then counts only
through the copies that lie the short way round.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.types import Bits, Bytes, Floats, Rows
from mini2d._runtime.vector import Vector, bits, load, maximum, pack, store, where
from mini2d._spatial.collect import emit, halves_of
from mini2d._spatial.points.metric import SLACK, Period, shortest, widened

_AT_ONCE = 256


@inline
def _corners(centers: Floats, radii: Floats, row: int, shift: Vector) -> tuple[Vector, Vector]:
    center, reach = load(centers, 2 * row, 2) + shift, shift * SLACK + widened(radii[row])
    return center - reach, center + reach


@kernel
def boxes_of_circles(centers: Floats, radii: Floats, period: Period) -> tuple[Floats, Rows, Bytes]:
    """The box of each circle and then of each copy, its circle, and a bit for each axis that it moved on."""
    count, lengths, unmoved = len(centers), pack(period), pack((0.0, 0.0))
    highest = unmoved - math.inf
    for row in range(count):
        highest = maximum(_corners(centers, radii, row, unmoved)[1], highest)
    axes, total = np.empty(count, np.uint8), count
    for row in range(count):  # an open axis gives NaN, which is not under the highest
        wraps = int64(bits(_corners(centers, radii, row, lengths)[0] <= highest))
        axes[row], total = wraps, total + wraps - (wraps == 2)
    boxes, rows, moves = np.empty((total, 4)), np.empty(total, np.int32), np.empty(total, np.uint8)
    for row in range(count):
        low, high = _corners(centers, radii, row, unmoved)
        store(boxes, 4 * row, low), store(boxes, 4 * row + 2, high)
        rows[row], moves[row] = row, 0
    at = count
    for row in range(count * (total > count)):
        for move in range(1, axes[row] + 1):
            if move & axes[row] == move:
                low, high = _corners(
                    centers, radii, row, where(pack((move & 1, move & 2)) != 0, lengths, 0.0)
                )
                store(boxes, 4 * at, low), store(boxes, 4 * at + 2, high)
                rows[at], moves[at], at = row, move, at + 1
    return boxes, rows, moves


@kernel
def keep_touching(
    centers: Floats,
    radii: Floats,
    period: Period,
    rows: Rows,
    moves: Bytes,
    candidates: Bits,
    start: int,
    stop: int,
    keys: Bits,
    most: int,
) -> int:
    """Emit the circles of those candidate boxes that touch. There are few enough to ignore `most`."""
    count, tested = 0, np.empty((_AT_ONCE, 3), np.int32)
    for first in range(start, stop, _AT_ONCE):
        size = min(_AT_ONCE, stop - first)
        for at in range(size):
            one, other = halves_of(item(candidates, first + at))
            one, other = (one, other) if rows[one] < rows[other] else (other, one)
            a, b = uint64(rows[one]), uint64(rows[other])
            straight_x, straight_y = centers[b, 0] - centers[a, 0], centers[b, 1] - centers[a, 1]
            dx, dy = shortest(straight_x, period[0]), shortest(straight_y, period[1])
            short_way = moves[one] == (dx < straight_x) + 2 * (dy < straight_y)
            short_way &= moves[other] == (dx > straight_x) + 2 * (dy > straight_y)
            touch = math.sqrt(dx * dx + dy * dy) <= radii[a] + radii[b]
            tested[at, 0], tested[at, 1], tested[at, 2] = a, b, touch & short_way & (a != b)
        for at in range(size):  # apart, so that no load above waits for the address of a key
            count = emit(keys, count, tested[at, 0], tested[at, 1], tested[at, 2] != 0)
    return count
