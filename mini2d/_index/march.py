"""Walks rays through a grid's cells.

One ray alone would wait for each test before it knew where to go next. So a batch of rays goes in rounds:
each tests a block of entries, each moves on, and those that are done drop out. No branch depends on a hit.
"""

import math

from numba import int64, uint64

from mini2d._arrays import Floats, Ints
from mini2d._index.layout import CREDIT_AT_START, CREDIT_PER_QUERY, CellArrays, Stale, is_stale, locate
from mini2d._index.measures import BLOCK, Ray, load_block, ray_at, ray_distances, ray_span
from mini2d._lanes import item, lane_numbers, least
from mini2d._ranking import ranks_before
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import bits, lane, lowest_bit, prefetch, splat, where

BATCH = 64
_CREDIT_PER_ROUND = 2

# A walk is a ray's cell, the line at which it came into this column, the entries left, and whether it lives.
_COLUMN, _LINE, _FIRST_LINE, _START, _STOP, _ALIVE = range(6)
WALK = 6

# The walk of each ray of a batch, the time at which it ends, and a list of those that live.
Scratch = tuple[Ints, Floats, Ints]


@inline
def _entries(cells: CellArrays, column: int, line: int) -> tuple[int, int]:
    offsets, xs = cells[2], cells[3]
    cell = line * (len(xs) - 1) + column
    return item(offsets, cell), item(offsets, cell + 1)


@inline
def _fetch_block(cells: CellArrays, start: int) -> None:
    prefetch(cells[1], start)
    for entry in range(0, BLOCK + 1, 2):
        prefetch(cells[0], 4 * (start + entry))


@inline
def _set_out(cells: CellArrays, ray: Ray, walk: Ints) -> float:
    """Start a walk, and return the time at which it leaves the box around all bodies."""
    _, _, _, xs, ys, scale, (xmin, ymin, xmax, ymax) = cells
    enter, leave = ray_span((splat(xmin, 4), splat(ymin, 4), splat(xmax, 4), splat(ymax, 4)), ray)
    column, line = locate(xs, scale, ray[0]), locate(ys, scale, ray[1])
    start, stop = _entries(cells, column, line)
    _fetch_block(cells, start)
    walk[_COLUMN], walk[_LINE], walk[_FIRST_LINE], walk[_START], walk[_STOP] = column, line, line, start, stop
    walk[_ALIVE] = lane(enter, 0) <= lane(leave, 0)
    return lane(leave, 0)


@inline
def _test_block(cells: CellArrays, stale: Stale, ray: Ray, walk: Ints) -> tuple[float, int]:
    """The distance and row of the first hit in a walk's next block. Rows rise within a cell."""
    start, lanes = walk[_START], lane_numbers()
    distances = where(lanes < walk[_STOP] - start, ray_distances(load_block(cells[0], start), ray), math.inf)
    while True:
        distance = least(distances)
        which = int64(lowest_bit(bits(distances == distance)))
        row = int64(item(cells[1], start + which))
        if not is_stale(stale, row) or distance == math.inf:
            return distance, row
        distances = where(lanes == which, math.inf, distances)


@inline
def _move_on(cells: CellArrays, ray: Ray, best: float, end: float, walk: Ints) -> None:
    """Go to the next block, or else to the next cell that `ray_span` would say the ray touches."""
    x, y, dx, dy, length = ray
    column, line, first_line = walk[_COLUMN], walk[_LINE], walk[_FIRST_LINE]
    ahead_x, ahead_y = int64(dx >= 0), int64(dy >= 0)
    column_ends, line_ends = (
        (item(cells[3], column + ahead_x) - x) / dx,
        (item(cells[4], line + ahead_y) - y) / dy,
    )
    cell_ends = min(column_ends, line_ends)
    stays = walk[_START] + BLOCK < walk[_STOP]
    moves = (not stays) & (cell_ends <= end) & (cell_ends * length <= best)
    # Through a corner, the line goes on first, and the next column comes back to the line before.
    line += moves * (2 * ahead_y - 1)
    first_line += (moves & (line_ends < column_ends)) * (line - first_line)
    turns = moves & (line_ends > column_ends)
    column, line = column + turns * (2 * ahead_x - 1), line + turns * (first_line - line)
    start, stop = _entries(cells, column, line)
    start += stays * (walk[_START] + BLOCK - start)
    _fetch_block(cells, start * (stays | moves))
    walk[_COLUMN], walk[_LINE], walk[_FIRST_LINE] = column, line, first_line
    walk[_START], walk[_STOP], walk[_ALIVE] = start, stop, stays | moves


@inline
def _survivors(walks: Ints, living: Ints, count: int) -> int:
    kept = 0
    for at in range(count):
        slot = living[uint64(kept)] = item(living, at)
        kept += walks[uint64(slot), _ALIVE]
    return kept


@inline
def march(
    cells: CellArrays, stale: Stale, rays: Floats, distances: Floats, rows: Ints, scratch: Scratch
) -> bool:
    """Improve each ray's `(q, 1)` distance and row from the cells. False if their credit runs out."""
    walks, ends, living = scratch
    credit = CREDIT_AT_START
    for first in range(0, len(rays), BATCH):
        count = min(BATCH, len(rays) - first)
        credit += CREDIT_PER_QUERY * count
        for slot in range(count):
            ends[slot], living[slot] = _set_out(cells, ray_at(rays, first + slot), walks[slot]), slot
        while count:
            count = _survivors(walks, living, count)
            credit -= _CREDIT_PER_ROUND * count
            if credit < 0:
                return False
            for at in range(count):
                slot = item(living, at)
                query = uint64(first + slot)
                distance, row = _test_block(cells, stale, ray_at(rays, query), walks[uint64(slot)])
                wins = ranks_before(distance, row, distances[query, 0], rows[query, 0])
                distances[query, 0] = min(distance, distances[query, 0])
                rows[query, 0] += wins * (row - rows[query, 0])
            for at in range(count):
                slot = item(living, at)
                query = uint64(first + slot)
                _move_on(
                    cells, ray_at(rays, query), distances[query, 0], item(ends, slot), walks[uint64(slot)]
                )
    return True
