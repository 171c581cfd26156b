"""Circles as boxes for the sweep, and the exact test of the pairs that it finds.

In a wrapping world, a circle that reaches round gets a copy one period up that axis. A pair then counts only
through the copies that lie the short way round.
"""

import math

import numpy as np
from numba import int64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Bits, Bytes, Floats, Rows
from mini2d._spatial.collect import emit, halves_of
from mini2d._spatial.points.metric import SLACK, Period, shortest, widened


@inline
def _extent(center: float, radius: float, shift: float) -> tuple[float, float]:
    reach = widened(radius) + SLACK * shift
    return center + shift - reach, center + shift + reach


@inline
def _reaches_round(center: float, radius: float, period: float, highest: float) -> bool:
    return (period < math.inf) & (_extent(center, radius, period)[0] <= highest)


@kernel
def boxes_of_circles(centers: Floats, radii: Floats, period: Period) -> tuple[Floats, Rows, Bytes]:
    """The box of each circle and then of each copy, its circle, and a bit for each axis that it moved on."""
    count, right, top = len(centers), -math.inf, -math.inf
    for row in range(count):
        right = max(right, _extent(centers[row, 0], radii[row], 0.0)[1])
        top = max(top, _extent(centers[row, 1], radii[row], 0.0)[1])
    axes, total = np.empty(count, np.uint8), count
    for row in range(count):
        across = _reaches_round(centers[row, 0], radii[row], period[0], right)
        up = _reaches_round(centers[row, 1], radii[row], period[1], top)
        axes[row] = across + 2 * up
        total += int64(across) + int64(up) + int64(across & up)
    boxes, rows, moves = np.empty((total, 4)), np.empty(total, np.int32), np.empty(total, np.uint8)
    copy = count
    for row in range(count):
        for move in range(axes[row] + 1):
            if move & axes[row] == move:
                at = copy if move else row
                boxes[at, 0], boxes[at, 2] = _extent(
                    centers[row, 0], radii[row], period[0] if move & 1 else 0.0
                )
                boxes[at, 1], boxes[at, 3] = _extent(
                    centers[row, 1], radii[row], period[1] if move & 2 else 0.0
                )
                rows[at], moves[at] = row, move
                copy += move > 0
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
    count = 0
    for key in candidates[start:stop]:
        one, other = halves_of(key)
        one, other = (one, other) if rows[one] < rows[other] else (other, one)
        a, b = rows[one], rows[other]
        straight_x, straight_y = centers[b, 0] - centers[a, 0], centers[b, 1] - centers[a, 1]
        dx, dy = shortest(straight_x, period[0]), shortest(straight_y, period[1])
        short_way = (moves[one] == (dx < straight_x) + 2 * (dy < straight_y)) & (
            moves[other] == (dx > straight_x) + 2 * (dy > straight_y)
        )
        count = emit(
            keys, count, a, b, short_way & (a != b) & (math.sqrt(dx * dx + dy * dy) <= radii[a] + radii[b])
        )
    return count
