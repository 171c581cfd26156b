"""Sorts points along a Hilbert curve, so that neighbours in the order are neighbours in the plane.

One counting sort lays a grid over the points. Each crowded cell is sorted again, on a grid that fits its own
points, so outliers and dense knots cost a pass each. The sort is stable: equal points stay in row order.
"""

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.types import Floats, Rows
from mini2d._runtime.vector import count_bits, lane, load, maximum, minimum

_FINEST = 8  # a grid has at most 2**8 cells a side
_COARSE = 6  # and this many where a second pass is certain, since fewer cells scatter faster
_CROWD = 10
_NO_EXTENT = 1e-200  # distances this small round to zero
_TRANSPOSED, _REVERSED = 1, 2


def _hilbert_ranks() -> NDArray[np.uint16]:
    """The place on the curve of cell x, y of a grid of each side, at `side**2 + x * side + y`."""
    ranks = np.zeros(2 * 4**_FINEST, np.uint16)
    grid = np.zeros((1, 1), np.uint16)
    for _ in range(_FINEST):
        size = grid.size
        grid = np.block([[grid.T, grid + size], [grid[::-1, ::-1].T + 3 * size, grid + 2 * size]])
        ranks[grid.size : 2 * grid.size] = grid.ravel()
    return ranks


RANKS = _hilbert_ranks()


@inline
def _turn_inside(rank: int, cells: int) -> int:
    """How the curve lies in a cell: each first or last quarter transposes it, and each last reverses it."""
    digits = 0x5555 & (cells - 1)
    outer, last = ~(rank ^ rank >> 1) & digits, rank & rank >> 1 & digits
    return int64(count_bits(outer) & 1) * _TRANSPOSED + int64(count_bits(last) & 1) * _REVERSED


@inline
def _side_for(count: int) -> int:
    side = 2
    while 2 * side * side < count:
        side *= 2
    return side if side <= 2**_FINEST else 2**_COARSE


@part
def _gather(points: Floats, rows: Rows, xs: Floats, ys: Floats) -> tuple[float, float, float]:
    """Copy the points of `rows` into columns, and return the corner and side of a square around them."""
    low = high = load(points, 2 * rows[0], 2)
    for i in range(len(rows)):
        point = load(points, 2 * rows[i], 2)
        xs[i], ys[i] = lane(point, 0), lane(point, 1)
        low, high = minimum(point, low), maximum(point, high)
    return lane(low, 0), lane(low, 1), max(lane(high - low, 0), lane(high - low, 1))


@part
def _locate(
    xs: Floats, ys: Floats, x0: float, y0: float, extent: float, side: int, turn: int, out: Rows
) -> None:
    """Each point's position in `RANKS`."""
    if turn & _TRANSPOSED:
        xs, ys, x0, y0 = ys, xs, y0, x0
    scale, last = (side - 0.001) / extent, side - 1
    flip = side * side | (side * side - 1 if turn & _REVERSED else 0)
    for i in range(len(out)):
        x, y = np.int32((xs[i] - x0) * scale) & last, np.int32((ys[i] - y0) * scale) & last
        out[i] = (x * side + y) ^ flip


@kernel
def sort_along_curve(points: Floats, ranks: NDArray[np.uint16], rows: Rows, xs: Floats, ys: Floats) -> None:
    """Fill the start of `rows`, `xs` and `ys` with at least one point, in the order of the curve."""
    count = len(points)
    cell_of, unsorted = np.empty(count, np.int32), np.empty(count, np.int32)
    offsets = np.empty(min(2 * count + 4, 4**_FINEST), np.int32)
    pending = np.empty((count // _CROWD + 1, 3), np.int32)
    for i in range(count):
        rows[i] = i
    pending[0, 0], pending[0, 1], pending[0, 2] = 0, count, 0
    waiting = 1
    while waiting:
        waiting -= 1
        start, size, turn = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        crowd = rows[start : start + size]
        x0, y0, extent = _gather(points, crowd, xs, ys)
        if not extent > _NO_EXTENT:
            continue
        side = _side_for(size)
        _locate(xs, ys, x0, y0, extent, side, turn, cell_of[:size])

        for cell in range(side * side):
            offsets[cell] = 0
        for i in range(size):
            cell_of[i], unsorted[i] = ranks[uint32(cell_of[i])], crowd[i]
            offsets[uint32(cell_of[i])] += 1
        total = 0
        for cell in range(side * side):
            inside = offsets[cell]
            if _CROWD < inside < size:
                pending[waiting, 0], pending[waiting, 1] = start + total, inside
                pending[waiting, 2] = turn ^ _turn_inside(cell, side * side)
                waiting += 1
            offsets[cell] = total
            total += inside
        for i in range(size):
            place = offsets[uint32(cell_of[i])]
            offsets[uint32(cell_of[i])] = place + 1
            crowd[uint64(place)] = unsorted[i]
    _gather(points, rows[:count], xs, ys)
