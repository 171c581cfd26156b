"""The first box on each of many rays, in the cells of a table of one arena: twice as fast as a walk each.

One ray alone would wait for each test before it knew where to go next. So a batch of rays goes in rounds:
each tests a block of entries, each moves on, and those that are done drop out. No branch depends on a hit.
"""

import math

import numpy as np
from numba import float64, int32, int64, uint64

from mini2d._inputs.rays import ray_at
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES, item, lane_numbers, least
from mini2d._runtime.types import Box, Floats, Ints, Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    pack,
    prefetch,
    splat,
    store,
    where,
)
from mini2d._spatial.entries import ROW, Entries, cast_span, fetch_block, load_block
from mini2d._spatial.grid import grid_bounds
from mini2d._spatial.heap import ranks_before
from mini2d._spatial.table import ProxySet, Table

_BATCH = 128
_AHEAD = 8  # rays between the fetch of a block and its test
_LAG = 3  # rays between the later stages
_FREE_ROUNDS = 24

_SLOWEST = 1e-200  # stands for any lesser speed along an axis, so that its inverse is finite

# Fields of two numbers are for x and y.
_RAY = np.dtype(
    [
        ("cell", "f8", 2),
        ("last_cell", "f8", 2),  # in the ray's direction. A border cell goes on for ever.
        ("step", "f8", 2),  # 1 or -1
        ("to_border", "f8", 2),  # from the ray's origin to the side by which it would leave cell 0
        ("inverse_speed", "f8", 2),
        ("end", "f8"),  # the time at which it leaves the grid
        *[(name, "i8") for name in ("start", "stop")],  # the entries that are left in its cell
        ("padding", "i8", 3),  # to whole cache lines
        ("entry_times", "f8", LANES),  # at the boxes of its present block, or inf
    ]
)


@inline
def _run_of(table: Table, grid: Record, cell: Vector) -> tuple[int, int]:
    number = uint64(int64(lane(cell, 1) * grid.columns + lane(cell, 0)))
    return int64(table.offsets[number]), int64(table.offsets[number + uint64(1)])


@inline
def _set_out(table: Table, grid: Record, bounds: Box, rays: Floats, query: int, ray: Record) -> bool:
    """Find a ray's first cell, and whether it meets the grid. `bounds` allow for the rounding here."""
    origin, speed = load(rays, 5 * query, 2), load(rays, 5 * query + 2, 2)
    first, last, is_ahead = load(grid.first, 0, 2), load(grid.last, 0, 2), speed >= 0.0
    inverse = 1.0 / where(is_ahead, maximum(speed, _SLOWEST), minimum(speed, -_SLOWEST))
    cell = minimum(maximum(origin / grid.size - first, 0.0), last)
    cell = convert(convert(cell, int32), float64)
    store(ray.cell, 0, cell)
    store(ray.last_cell, 0, where(is_ahead, last, 0.0))
    store(ray.step, 0, where(is_ahead, splat(1.0, 2), -1.0))
    store(ray.to_border, 0, where(is_ahead, first + 1.0, first) * grid.size - origin)
    store(ray.inverse_speed, 0, inverse)
    prefetch(table.offsets, int64(lane(cell, 1) * grid.columns + lane(cell, 0)))

    low, high = (pack(bounds[:2]) - origin) * inverse, (pack(bounds[2:]) - origin) * inverse
    enter, leave = minimum(low, high), maximum(low, high)
    ray.end = min(lane(leave, 0), lane(leave, 1))
    return max(lane(enter, 0), lane(enter, 1), 0.0) <= ray.end


@inline
def _test_block(entries: Entries, rays: Floats, query: int, ray: Record) -> None:
    x, y, dx, dy, _ = ray_at(rays, query)
    enter, leave = cast_span(load_block(entries.boxes, ray.start), (x, y, x, y), dx, dy)
    store(ray.entry_times, 0, where(enter <= leave, enter, math.inf))


@inline
def _first_in_block(proxies: ProxySet, length: float, ray: Record) -> tuple[float, int]:
    """The distance and row of the first hit in the block that was tested. Rows rise within a cell."""
    entries, lanes = proxies.table.entries, lane_numbers()
    distances = where(lanes < ray.stop - ray.start, load(ray.entry_times, 0, LANES) * length, math.inf)
    while True:
        distance = least(distances)
        which = int64(lowest_bit(bits(distances == distance)))
        row = int64(item(entries.tags, ray.start + which) & ROW)
        if not proxies.has_tombstones or distance == math.inf or not proxies.tombstones[row]:
            return distance, row
        distances = where(lanes == which, math.inf, distances)


@inline
def _move_on(table: Table, grid: Record, length: float, best: float, ray: Record) -> bool:
    """Go to the next block, or else to the next cell, and say whether that may hold a better hit.

    `cells_filled` allows for the rounding here.
    """
    cell = load(ray.cell, 0, 2)
    leaves = (cell * grid.size + load(ray.to_border, 0, 2)) * load(ray.inverse_speed, 0, 2)
    leaves = where(cell == load(ray.last_cell, 0, 2), math.inf, leaves)
    cell_ends, stays = min(lane(leaves, 0), lane(leaves, 1)), ray.start + LANES < ray.stop
    moves = (not stays) & (cell_ends < math.inf) & (cell_ends <= ray.end) & (cell_ends * length <= best)

    # Through a corner it steps along both axes. What it passes by there is in the next cell too.
    cell += where(leaves == cell_ends, load(ray.step, 0, 2), 0.0) * float64(moves)
    store(ray.cell, 0, cell)
    start, ray.stop = _run_of(table, grid, cell)
    ray.start = start + stays * (ray.start + LANES - start)
    return stays | moves


@inline
def may_march(grid: Record, x: float, y: float) -> bool:
    """From further away, rounding could send a ray past a cell."""
    return (grid.columns > 0) & (abs(x) + abs(y) < 1e8 * grid.size)


@kernel
def march(proxies: ProxySet, rays: Floats, distances: Floats, rows: Ints) -> None:
    """Improve the distance and row of each ray that `may_march`."""
    table, batch, living = proxies.table, np.empty(_BATCH, _RAY), np.empty(_BATCH, np.uint64)
    grid, rounds = table.grids[0], 0
    bounds = grid_bounds(grid)
    for first in range(0, len(rays), _BATCH):
        # Find each ray's first cell, and list those that meet the grid.
        count = int64(0)
        for slot in range(uint64(min(_BATCH, len(rays) - first))):
            query = first + int64(slot)
            meets_grid = _set_out(table, grid, bounds, rays, query, batch[slot])
            living[uint64(count)] = slot
            count += meets_grid & may_march(grid, rays[query, 0], rays[query, 1])
        for slot in living[:count]:
            ray = batch[slot]
            ray.start, ray.stop = _run_of(table, grid, load(ray.cell, 0, 2))

        # A round has four stages: fetch a block, test it, keep the best hit, and move on or drop out.
        # Each works on a different ray, so that none waits for the stage before it.
        while count:
            rounds += count
            kept = 0
            for at in range(-_AHEAD, count + 2 * _LAG):
                if at + _AHEAD < count:
                    start = batch[item(living, at + _AHEAD)].start
                    fetch_block(table.entries, start)
                    prefetch(table.entries.tags, start + LANES - 1)
                if 0 <= at < count:
                    slot = item(living, at)
                    _test_block(table.entries, rays, first + int64(slot), batch[slot])
                if 0 <= at - _LAG < count:
                    slot = item(living, at - _LAG)
                    query = uint64(first) + slot
                    distance, row = _first_in_block(proxies, rays[query, 4], batch[slot])
                    wins = ranks_before(distance, row, distances[query], rows[query])
                    distances[query] = min(distance, distances[query])
                    rows[query] += wins * (row - rows[query])
                if at >= 2 * _LAG:
                    slot = living[uint64(kept)] = item(living, at - 2 * _LAG)
                    query = uint64(first) + slot
                    kept += _move_on(table, grid, rays[query, 4], distances[query], batch[slot])
            count = kept
    if rounds > _FREE_ROUNDS * len(rays):
        proxies.wasted_work += rounds - _FREE_ROUNDS * len(rays)
