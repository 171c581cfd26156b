"""The straight steps between the points of a radius grid, for a loop that wants the vectors and not a list.

Four neighbours in a line meet two later candidates at a time. Every step is written down, and only the hits'
numbers are then packed, so no vector is moved or worked out twice. Any place may be tested, as long as it is
tested once: a run is free to overshoot.
"""

import math

import numpy as np
from numba import int32, int64, uint64

from mini2d._jit.records import STEP_BLOCKS
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES, greatest, item, lane_numbers, least
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Record, Records, Rows
from mini2d._runtime.vector import Vector, bits, count_bits, load, maximum, minimum, shuffle, store, where
from mini2d._spatial.blocks import counting_from, hits_first
from mini2d._spatial.points.grid import RadiusGrid, cells_at

_PACKET = 4
_RUNS = 256
_LATER = ~0x08CE  # four bits for each candidate after a packet's first place: the queries that lie before it

RUN = np.dtype([(name, "i4") for name in ("place", "size", "start", "stop")])
STRIPS = np.dtype([(name, "i8") for name in ("place", "line_stop", "run", "run_stop")])
_HITS = np.dtype([("bytes", "u1", STEP_BLOCKS)])

_twice, _four_times = shuffle(0, 1, 2, 3, 0, 1, 2, 3), shuffle(0, 0, 0, 0, 1, 1, 1, 1)


@inline
def room_for_runs(grid: RadiusGrid) -> int:
    return _RUNS + int(grid.frame.last_line) + 1


@bare_kernel
def pad(grid: RadiusGrid) -> None:
    """Make the places past the last point miss."""
    for place in range(len(grid.xs) - LANES, len(grid.xs)):
        grid.xs[place] = math.nan


@inline
def _packet(column: Floats, place: int, size: int, filler: float) -> Vector:
    values = load(column, place, _PACKET)
    return where(lane_numbers() & 3 < size, _twice(values, values), filler)


@inline
def _list_runs(grid: RadiusGrid, state: Record, runs: Records) -> None:
    """List the candidates of the next packets: an even number of places for each line in reach."""
    frame, columns, count = grid.frame, grid.columns, int64(0)
    place, line_stop, reach = state.place, state.line_stop, frame.reach
    while count < _RUNS and place < len(grid.xs) - LANES:
        x, y = item(grid.xs, place), item(grid.ys, place)
        if place >= line_stop:
            line_stop = item(grid.offsets, (cells_at(frame, x, y, x, y)[1] + 1) * columns)
        size = min(line_stop - place, _PACKET)
        xs, ys = _packet(grid.xs, place, size, x), _packet(grid.ys, place, size, y)
        left, bottom, right, top = cells_at(
            frame, least(xs) - reach, y, greatest(xs) + reach, greatest(ys) + reach
        )
        at = place + 1
        for line in range(bottom, top + 1):
            start = max(at, item(grid.offsets, line * columns + left))
            at = start + (max(item(grid.offsets, line * columns + right + 1) - start, 0) + 1 & ~1)
            run = runs[uint64(count)]
            run.place, run.size, run.start, run.stop = place, size, start, at
            count += 1
        place += size
    state.place, state.line_stop, state.run, state.run_stop = place, line_stop, 0, count


@inline
def _spread(column: Floats | Rows, at: int) -> Vector:
    values = load(column, at, 2)
    return _four_times(values, values)


@inline
def _test_runs(
    grid: RadiusGrid, limit: float, state: Record, runs: Records, steps: Record, hits: Record
) -> int:
    """Fill `steps` with as many blocks as fit, and count those."""
    blocks, number, run_stop = int64(0), state.run, state.run_stop
    while number < run_stop:
        run = runs[uint64(number)]
        place, at = int64(run.place), int64(run.start)
        xs, ys = _packet(grid.xs, place, int64(run.size), math.nan), load(grid.ys, place, _PACKET)
        own = load(grid.rows, place, _PACKET)
        ys, own = _twice(ys, ys), _twice(own, own)
        stop, later = min(run.stop, at + 2 * (STEP_BLOCKS - blocks)), _LATER >> min(4 * (at - place - 1), 32)
        while at < stop:
            dx, dy, others = _spread(grid.xs, at) - xs, _spread(grid.ys, at) - ys, _spread(grid.rows, at)
            hits.bytes[uint64(blocks)] = int64(bits(dx * dx + dy * dy <= limit)) & later
            is_back, to = others < own, LANES * blocks
            store(steps.i, to, minimum(own, others))
            store(steps.j, to, maximum(own, others))
            store(steps.dx, to, where(is_back, 0.0 - dx, dx))
            store(steps.dy, to, where(is_back, 0.0 - dy, dy))
            at, blocks, later = at + 2, blocks + 1, later >> 8
        if at < run.stop:
            run.start = int32(at)
            break
        number += 1
    state.run = number
    return blocks


@bare_kernel
def next_steps(grid: RadiusGrid, limit: float, progress: Records, runs: Records, batch: Records) -> int:
    """Fill the batch and count its hits, which are none only at the end."""
    state, steps, hits, count = progress[0], batch[0], local(_HITS), uint64(0)
    while not count:
        if state.run == state.run_stop:
            _list_runs(grid, state, runs)
            if not state.run_stop:
                break
        for block in range(_test_runs(grid, limit, state, runs, steps, hits)):
            found = uint64(hits.bytes[block])
            store(steps.order, count, hits_first(counting_from(LANES * block), found))
            count += count_bits(found)
    return int64(count)
