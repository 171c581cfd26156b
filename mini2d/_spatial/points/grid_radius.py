"""Kernels that search a grid. They answer as those of `tree_radius` do, for places instead of packets.

A batch of queries takes three loops: one lists blocks of eight candidates, one tests them, and one takes the
hits. The processor overlaps the turns of such short loops far better than those of a single long one.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.types import Bits, Floats, Ints, Rows, Words
from mini2d._runtime.vector import (
    bits,
    convert,
    count_bits,
    load,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    store,
)
from mini2d._spatial.blocks import emit_block, hits_first
from mini2d._spatial.collect import halves_of
from mini2d._spatial.points.grid import Frame, RadiusGrid, cells_at
from mini2d._spatial.points.links import link
from mini2d._spatial.points.metric import SLACK, Period, squared_length

Columns = tuple[Floats, Floats, Rows]  # xs, ys, rows
Search = tuple[RadiusGrid, Columns, Period, Floats, bool]  # as in `packets`, but one limit may serve all
Cells = tuple[int, int, int, int]  # first column, first line, last column, last line

_BATCH = 512  # blocks
_AHEAD = 16  # rows, for a prefetch
_QUERY, _PLACE, _HITS = range(3)  # a block's columns. Until it is tested, _HITS is the length of its run.


@inline
def _room(grid: RadiusGrid) -> int:
    """Enough blocks for a batch and one more query, which has at most three runs in a line."""
    return _BATCH + len(grid.rows) // LANES + 3 * (int(grid.frame.last_line) + 1)


@inline
def _list_blocks(
    grid: RadiusGrid, cells: Cells, query: int, first_place: int, blocks: Rows, count: int
) -> int:
    left, bottom, right, top = cells
    for line in range(bottom, top + 1):
        at = max(item(grid.offsets, line * grid.columns + left), first_place)
        end = item(grid.offsets, line * grid.columns + right + 1)
        while True:  # even an empty run takes a block, which is cheaper than a mispredicted branch
            block = uint64(count)
            blocks[block, _QUERY], blocks[block, _PLACE], blocks[block, _HITS] = query, at, end - at
            count, at = count + 1, at + LANES
            if at >= end:
                break
    return count


@inline
def _reaches_round(center: float, low: float, high: float, reach: float, period: float) -> bool:
    return (max(high - center, center - low) + reach) * (1 + SLACK) >= period


@inline
def _crosses_seam(frame: Frame, period: Period, x: float, y: float) -> bool:
    across = _reaches_round(x, frame.xmin, frame.xmax, frame.reach, period[0])
    return across | _reaches_round(y, frame.ymin, frame.ymax, frame.reach, period[1])


@inline
def _image(center: float, reach: float, period: float, turns: int) -> tuple[float, float]:
    """The interval that a query covers, `turns` periods away."""
    if turns == 0:
        return center - reach, center + reach
    if period == math.inf:
        return math.inf, -math.inf
    center, reach = center + turns * period, reach + SLACK * period
    return center - reach, center + reach


@part
def _list_images(
    grid: RadiusGrid,
    period: Period,
    x: float,
    y: float,
    query: int,
    first_place: int,
    blocks: Rows,
    count: int,
) -> int:
    """`_list_blocks` for each of a query's nine images that meets the grid, taking no cell twice."""
    frame = grid.frame
    free_line = 0
    for y_turns in range(-1, 2):
        y0, y1 = _image(y, frame.reach, period[1], y_turns)
        free_column, first_free_line = 0, free_line
        for x_turns in range(-1, 2):
            x0, x1 = _image(x, frame.reach, period[0], x_turns)
            if (x0 <= frame.xmax) & (x1 >= frame.xmin) & (y0 <= frame.ymax) & (y1 >= frame.ymin):
                left, bottom, right, top = cells_at(frame, x0, y0, x1, y1)
                cells = max(left, free_column), max(bottom, first_free_line), right, top
                count = _list_blocks(grid, cells, query, first_place, blocks, count)
                free_column, free_line = max(free_column, right + 1), max(free_line, top + 1)
    return count


@bare_kernel
def _search_batch(
    grid: RadiusGrid,
    queries: Columns,
    period: Period,
    limits: Floats,
    later: bool,
    start: int,
    stop: int,
    blocks: Rows,
) -> tuple[int, int]:
    """Test a batch of queries from `start` on, against all places or only `later` ones.

    Return the query after the batch, and the number of blocks.
    """
    xs, ys, _ = queries
    reach, wraps = grid.frame.reach, min(period) < math.inf
    below = 0.0 if later else reach  # lower lines hold earlier places
    query, count = start, int64(0)
    while (query < stop) & (count < _BATCH):
        x, y, first_place = item(xs, query), item(ys, query), (query + 1) * later
        if wraps and _crosses_seam(grid.frame, period, x, y):
            count = _list_images(grid, period, x, y, query, first_place, blocks, count)
        else:
            cells = cells_at(grid.frame, x - reach, y - below, x + reach, y + reach)
            count = _list_blocks(grid, cells, query, first_place, blocks, count)
        query += 1
    for block in range(count):
        asker, at = int64(blocks[block, _QUERY]), blocks[block, _PLACE]
        dx, dy = load(grid.xs, at, LANES) - item(xs, asker), load(grid.ys, at, LANES) - item(ys, asker)
        near = bits(squared_length(dx, dy, period) <= item(limits, min(asker, len(limits) - 1)))
        blocks[block, _HITS] = int64(near) & ((1 << max(min(blocks[block, _HITS], LANES), 0)) - 1)
    return query, count


@inline
def _emit_pairs(grid: RadiusGrid, rows: Rows, blocks: Rows, count: int, keys: Bits, total: int) -> int:
    """Emit the hits of tested blocks, lower row first. `rows` are those of the queries."""
    for block in range(count):
        row, hits = item(rows, blocks[block, _QUERY]), uint64(blocks[block, _HITS])
        others = reinterpret(hits_first(load(grid.rows, blocks[block, _PLACE], LANES), hits), np.uint32)
        total = emit_block(keys, total, minimum(others, row), maximum(others, row), hits)
    return total


@inline
def _pack_hits(search: Search, blocks: Rows, count: int, found: Rows, at: int) -> None:
    """List the hits of tested blocks in `found` from `at` on, as far as there is room."""
    grid, queries, _, _, skip_self = search
    for block in range(count):
        others = load(grid.rows, blocks[block, _PLACE], LANES)
        left_out = item(queries[2], blocks[block, _QUERY]) if skip_self else -1
        hits = uint64(blocks[block, _HITS]) & bits(others != left_out)
        store(found, min(at, len(found) - LANES), hits_first(others, hits))
        at += int64(count_bits(hits))


@inline
def _tally(blocks: Rows, count: int, counts: Rows, start: int) -> None:
    for block in range(count):
        counts[uint64(blocks[block, _QUERY] - start)] += count_bits(uint64(blocks[block, _HITS]))


@kernel
def find_pairs(
    grid: RadiusGrid, period: Period, limit: float, start: int, stop: int, keys: Bits, most: int
) -> int:
    blocks, limits = np.empty((_room(grid), 3), np.int32), np.empty(1)
    limits[0] = limit
    own, total = (grid.xs, grid.ys, grid.rows), uint64(0)
    while start < stop and total <= uint64(most):
        start, count = _search_batch(grid, own, period, limits, True, start, stop, blocks)
        total = _emit_pairs(grid, grid.rows, blocks, count, keys, total)
    return int64(total)


@kernel
def link_within(search: Search, start: int, stop: int, parents: Rows) -> None:
    grid, queries, period, limits, skip_self = search
    blocks, keys = np.empty((_room(grid), 3), np.int32), np.empty(LANES * (_room(grid) + 1), np.uint64)
    while start < stop:
        first = start
        start, count = _search_batch(grid, queries, period, limits, skip_self, first, stop, blocks)
        pairs = _emit_pairs(grid, queries[2], blocks, count, keys, uint64(0))
        for pair in range(pairs):
            prefetch(parents, int64(halves_of(keys[pair])[0]))
            prefetch(parents, int64(halves_of(keys[pair])[1]))
        for pair in range(pairs):
            row, other = halves_of(keys[pair])
            link(parents, int64(row), int64(other))


@kernel
def count_within(search: Search, start: int, stop: int, out: Ints, most: int) -> int:
    grid, queries, period, limits, skip_self = search
    blocks, rows = np.empty((_room(grid), 3), np.int32), queries[2]
    counts = np.zeros(stop - start, np.int32)
    query, total = start, 0
    while query < stop and total <= most:
        first = query
        query, count = _search_batch(grid, queries, period, limits, False, first, stop, blocks)
        _tally(blocks, count, counts, start)
        for done in range(first, query):
            found = out[uint64(item(rows, done))] = item(counts, done - start) - skip_self
            total += found
    return total


@kernel
def stash_within(
    search: Search, start: int, stop: int, room: int, stash: Rows, starts: Words, out: Ints, most: int
) -> int:
    """`count_within`, which also keeps the hits in its share of `stash`: `room` for each query.

    They are all there if that leaves a block to spare. `starts` gets the place of each row's first hit.
    """
    grid, queries, period, limits, skip_self = search
    blocks, rows = np.empty((_room(grid), 3), np.int32), queries[2]
    counts, share = np.zeros(stop - start, np.int32), stash[room * start : room * stop]
    query, total = start, 0
    while query < stop and total <= most:
        first = query
        query, count = _search_batch(grid, queries, period, limits, False, first, stop, blocks)
        for done in range(first, query):
            prefetch(out, int64(item(rows, done))), prefetch(starts, int64(item(rows, done)))
        _tally(blocks, count, counts, start)
        if total < len(share):
            _pack_hits(search, blocks, count, share, total)
        for done in range(first, query):
            row, found = uint64(item(rows, done)), item(counts, done - start) - skip_self
            out[row], starts[row] = found, room * start + min(total, len(share))
            total += found
    return total


@bare_kernel
def unstash(stash: Rows, starts: Words, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    """Copy the hits of the rows from `start` to `stop`. A row that did not fit the stash gets rubbish.

    In row order, whole blocks can be written, since the next row overwrites what is too much.
    """
    last_block, last_stashed = offsets[stop] - LANES, len(stash) - LANES
    for row in range(start, stop):
        prefetch(stash, int64(item(starts, min(row + _AHEAD, stop - 1))))
        source, at, end = int64(item(starts, row)), item(offsets, row), item(offsets, row + 1)
        while at <= last_block:
            store(indices, at, convert(load(stash, min(source, last_stashed), LANES), np.int64))
            source, at = source + LANES, at + LANES
            if at >= end:
                break
        for hit in range(end - at):
            indices[at + hit] = stash[min(source + hit, last_stashed)]


@kernel
def list_within(search: Search, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    grid, queries, period, limits, _ = search
    blocks, rows = np.empty((_room(grid), 3), np.int32), queries[2]
    found = np.empty(LANES * _room(grid), np.int32)
    while start < stop:
        first = start
        start, count = _search_batch(grid, queries, period, limits, False, first, stop, blocks)
        for query in range(first, start):
            prefetch(indices, item(offsets, item(rows, query)))
        _pack_hits(search, blocks, count, found, int64(0))
        at = uint64(0)
        for query in range(first, start):
            row = item(rows, query)
            for hit in range(uint64(item(offsets, row)), uint64(item(offsets, row + 1))):
                indices[hit] = found[at]
                at += uint64(1)
