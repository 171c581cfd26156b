"""The first box on each of many rays, in the cells of a table of one arena: twice as fast as a walk each.

One ray alone would wait for each test before it knew where to go next. So a batch of rays goes in rounds:
each tests a block of entries, each moves on, and those that are done drop out. No branch depends on a hit.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._inputs.aim import ray_at
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES, item, lane_numbers, least
from mini2d._runtime.types import Floats, Ints, Record
from mini2d._runtime.vector import bits, lane, lowest_bit, where
from mini2d._spatial.entries import ROW, fetch_block
from mini2d._spatial.grid import cell_range, grid_bounds
from mini2d._spatial.heap import ranks_before
from mini2d._spatial.measures import as_columns, cast_span, load_block
from mini2d._spatial.proxies import ProxySet
from mini2d._spatial.table import Table

_BATCH = 64
_FREE_ROUNDS = 24

# A ray's cell, the entries left in it, and the time at which it leaves the grid.
_RAY = np.dtype(
    [*[(name, "i8") for name in ("query", "column", "line", "start", "stop", "is_alive")], ("end", "f8")]
)


@inline
def _run_of(table: Table, grid: Record, column: int, line: int) -> tuple[int, int]:
    cell = uint64(line * grid.columns + column)
    return int64(table.offsets[cell]), int64(table.offsets[cell + uint64(1)])


@inline
def _set_out(table: Table, grid: Record, rays: Floats, query: int, ray: Record) -> None:
    x, y, dx, dy, _ = ray_at(rays, query)
    enter, leave = cast_span(as_columns(grid_bounds(grid)), (x, y, x, y), dx, dy)
    ray.query, ray.end, ray.is_alive = query, lane(leave, 0), lane(enter, 0) <= lane(leave, 0)
    ray.column, ray.line, _, _ = cell_range(grid, (x, y, x, y))
    ray.start, ray.stop = _run_of(table, grid, ray.column, ray.line)
    fetch_block(table.entries, ray.start)


@inline
def _test_block(proxies: ProxySet, rays: Floats, ray: Record) -> tuple[float, int]:
    """The distance and row of the first hit in a ray's next block. Rows rise within a cell."""
    (x, y, dx, dy, length), entries, lanes = ray_at(rays, ray.query), proxies.table.entries, lane_numbers()
    enter, leave = cast_span(load_block(entries.boxes, ray.start), (x, y, x, y), dx, dy)
    distances = where((enter <= leave) & (lanes < ray.stop - ray.start), enter * length, math.inf)
    while True:
        distance = least(distances)
        which = int64(lowest_bit(bits(distances == distance)))
        row = int64(item(entries.tags, ray.start + which) & ROW)
        if not proxies.has_tombstones or distance == math.inf or not proxies.tombstones[row]:
            return distance, row
        distances = where(lanes == which, math.inf, distances)


@inline
def _leaves_at(grid: Record, axis: int, cell: int, start: float, speed: float) -> float:
    """When a ray leaves a cell along one axis. The border cells go on for ever."""
    is_ahead = speed >= 0
    time = ((grid.first[axis] + cell + is_ahead) * grid.size - start) / speed
    return math.inf if (speed == 0) | (cell == grid.last[axis] * is_ahead) else time


@inline
def _move_on(table: Table, grid: Record, rays: Floats, best: float, ray: Record) -> None:
    """Go to the next block, or else to the next cell. `cells_filled` allows for the rounding here."""
    x, y, dx, dy, length = ray_at(rays, ray.query)
    column_ends, line_ends = _leaves_at(grid, 0, ray.column, x, dx), _leaves_at(grid, 1, ray.line, y, dy)
    cell_ends, stays = min(column_ends, line_ends), ray.start + LANES < ray.stop
    moves = (not stays) & (cell_ends <= ray.end) & (cell_ends * length <= best)
    ray.column += (moves & (column_ends <= line_ends)) * (2 * (dx >= 0) - 1)
    ray.line += (moves & (column_ends > line_ends)) * (2 * (dy >= 0) - 1)
    start, ray.stop = _run_of(table, grid, ray.column, ray.line)
    ray.start, ray.is_alive = start + stays * (ray.start + LANES - start), stays | moves
    fetch_block(table.entries, ray.start * ray.is_alive)


@inline
def may_march(grid: Record, x: float, y: float) -> bool:
    """From further away, rounding could send a ray past a cell."""
    return grid.columns > 0 and abs(x) + abs(y) < 1e8 * grid.size


@kernel
def march(proxies: ProxySet, rays: Floats, distances: Floats, rows: Ints) -> None:
    """Improve the distance and row of each ray that `may_march`."""
    table, batch, living = proxies.table, np.empty(_BATCH, _RAY), np.empty(_BATCH, np.uint64)
    grid, rounds = table.grids[0], 0
    for first in range(0, len(rays), _BATCH):
        count = min(_BATCH, len(rays) - first)
        for slot in range(count):
            _set_out(table, grid, rays, first + slot, batch[slot])
            batch[slot].is_alive &= may_march(grid, rays[first + slot, 0], rays[first + slot, 1])
            living[slot] = slot
        while count:
            kept = 0
            for at in range(count):
                living[uint64(kept)] = living[at]
                kept += batch[living[at]].is_alive
            count, rounds = kept, rounds + kept
            for at in range(count):
                ray = batch[living[at]]
                query, (distance, row) = uint64(ray.query), _test_block(proxies, rays, ray)
                wins = ranks_before(distance, row, distances[query], rows[query])
                distances[query] = min(distance, distances[query])
                rows[query] += wins * (row - rows[query])
            for at in range(count):
                ray = batch[living[at]]
                _move_on(table, grid, rays, item(distances, ray.query), ray)
    if rounds > _FREE_ROUNDS * len(rays):
        proxies.wasted_work += rounds - _FREE_ROUNDS * len(rays)
