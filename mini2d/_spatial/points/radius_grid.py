"""A plain grid, for radius searches among points that are spread evenly enough.

Points are counting-sorted by line and then by column. A line is one radius tall, so a query's candidates are
three contiguous runs. Columns are as narrow as one cell for each point allows.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints, Rows, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    pack,
    prefetch,
    reinterpret,
    shuffle,
    splat,
    store,
)
from mini2d._spatial.collect import emit_block, halves_of, hits_first
from mini2d._spatial.points.metric import OPEN, SLACK, Period, reach_of, squared_length
from mini2d._spatial.union_find import link

_xs, _ys = shuffle(0, 2, 4, 6), shuffle(1, 3, 5, 7)
_four_times = shuffle(*[0, 1] * 4)


class Crowding(NamedTuple):
    """The tree is faster than a grid beyond any of these."""

    cell_mates: float  # of the average point
    fullest_cell: float
    candidates: float  # of the average query
    area_ratio: float  # of the widest query to the average, since a grid scans as far for every one
    cell_side: float  # in radii, of cells that may be as crowded as they like if every pair is listed


CROWDING = Crowding(16.0, 256.0, 1500.0, 8.0, 1.01)


class Frame(NamedTuple):
    """Where the cells lie."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    x_scale: float  # columns to a unit of length
    y_scale: float
    last_column: float
    last_line: float
    reach: float  # of any query, along an axis


class RadiusGrid(NamedTuple):
    xs: Floats  # for each place, then a block of padding
    ys: Floats
    rows: Rows
    offsets: Rows  # the first place of cell `line * columns + column`
    columns: int
    frame: Frame
    is_built: bool  # or else the points are none or too crowded, and only `frame` holds


@inline
def cells_at(frame: Frame, x0: float, y0: float, x1: float, y1: float) -> tuple[int, int, int, int]:
    """The column and the line of two positions, or the nearest that the grid has."""
    cells = pack((x0, y0, x1, y1)) - pack((frame.xmin, frame.ymin, frame.xmin, frame.ymin))
    cells *= pack((frame.x_scale, frame.y_scale, frame.x_scale, frame.y_scale))
    last = pack((frame.last_column, frame.last_line, frame.last_column, frame.last_line))
    whole = convert(convert(minimum(maximum(cells, 0.0), last), np.int32), np.int64)
    return lane(whole, 0), lane(whole, 1), lane(whole, 2), lane(whole, 3)


@inline
def _columns_at(frame: Frame, xs: Vector) -> Vector:
    """`cells_at` for many positions, along x."""
    return convert(minimum(maximum((xs - frame.xmin) * frame.x_scale, 0.0), frame.last_column), np.int32)


@inline
def _lines_at(frame: Frame, ys: Vector) -> Vector:
    return convert(minimum(maximum((ys - frame.ymin) * frame.y_scale, 0.0), frame.last_line), np.int32)


@bare_kernel
def _bounds(points: Floats) -> tuple[float, float, float, float]:
    low = high = load(points, 0, 2) if len(points) else pack((0.0, 0.0))
    lows = highs = _four_times(low, low)
    for row in range(0, len(points) - 3, 4):
        four = load(points, 2 * row, 8)
        lows, highs = minimum(four, lows), maximum(four, highs)
    for first in range(0, LANES, 2):
        low = minimum(pack((lane(lows, first), lane(lows, first + 1))), low)
        high = maximum(pack((lane(highs, first), lane(highs, first + 1))), high)
    for row in range(len(points) & -4, len(points)):
        point = load(points, 2 * row, 2)
        low, high = minimum(point, low), maximum(point, high)
    return lane(low, 0), lane(low, 1), lane(high, 0), lane(high, 1)


@bare_kernel
def _count_cells(points: Floats, grid: RadiusGrid, cell_of: Rows) -> tuple[int, int]:
    """Leave each cell's first place one entry late. Return the sum of the counts' squares, and the most."""
    offsets = grid.offsets[1:]
    whole = len(points) & -4
    for row in range(0, whole, 4):
        four = load(points, 2 * row, 8)
        lines, columns = _lines_at(grid.frame, _ys(four, four)), _columns_at(grid.frame, _xs(four, four))
        store(cell_of, row, lines * grid.columns + columns)
    for row in range(whole, len(points)):
        x, y = points[row, 0], points[row, 1]
        column, line, _, _ = cells_at(grid.frame, x, y, x, y)
        cell_of[row] = line * grid.columns + column
    for row in range(len(points)):
        offsets[uint32(cell_of[row])] += 1
    total = squares = fullest = 0
    for cell in range(len(offsets)):
        count = int64(offsets[cell])
        offsets[cell] = total
        total, squares, fullest = total + count, squares + count * count, max(fullest, count)
    return squares, fullest


@bare_kernel
def _scatter(points: Floats, grid: RadiusGrid, cell_of: Rows) -> None:
    offsets = grid.offsets[1:]
    for row in range(len(points)):
        place = offsets[uint32(cell_of[row])]
        offsets[uint32(cell_of[row])] = place + 1
        grid.rows[uint32(place)] = row
    for place in range(len(points)):
        point = load(points, 2 * grid.rows[place], 2)
        grid.xs[place], grid.ys[place] = lane(point, 0), lane(point, 1)
    for place in range(len(points), len(grid.rows)):
        grid.xs[place], grid.ys[place], grid.rows[place] = 0.0, 0.0, 0


@inline
def room_for_grid(count: int) -> int:
    """The floats that hold a grid: two columns, then rows, cells and up to twice as many offsets."""
    return 4 * (count + LANES)


@kernel
def grid_in(
    room: Floats, points: Floats, limit: float, lists_all_pairs: bool, crowding: Crowding
) -> RadiusGrid:
    """A grid for squared radii up to `limit`.

    Where every pair is listed anyway, cells no wider than the radius may be as crowded as they like, since
    most points that share one are a pair. A large `room` is best taken from numpy, which asks for huge pages.
    """
    count, reach = len(points), reach_of(limit)
    xmin, ymin, xmax, ymax = _bounds(points)
    width, height = max(xmax - xmin, reach / 4), max(ymax - ymin, reach / 4)
    y_scale = min(1 / reach, count / height)
    lines = int(height * y_scale) + 1
    columns = math.ceil(min(count / lines, 8 * width / reach))
    x_scale = columns / width
    frame = Frame(xmin, ymin, xmax, ymax, x_scale, y_scale, columns - 1.0, lines - 1.0, reach)
    places = count + LANES
    xs, ys, words = room[:places], room[places : 2 * places], room[2 * places :].view(np.int32)
    rows, cell_of = words[:places], words[places : places + count]
    offsets = words[2 * places : 2 * places + lines * columns + 1]
    for cell in range(len(offsets)):
        offsets[cell] = 0
    grid = RadiusGrid(xs, ys, rows, offsets, columns, frame, count > 0)

    squares, fullest = _count_cells(points, grid, cell_of)
    mates, cells_across = squares / count, min(2 * reach * x_scale + 1, columns)
    if not (lists_all_pairs and reach * min(x_scale, y_scale) * crowding.cell_side > 1):
        spills = mates > crowding.cell_mates or fullest > crowding.fullest_cell
        if spills or 3 * cells_across * mates > crowding.candidates:
            return RadiusGrid(xs, ys, rows, offsets, columns, frame, False)
    _scatter(points, grid, cell_of)
    return grid


@kernel
def sorted_grid(points: Floats, limit: float, lists_all_pairs: bool, crowding: Crowding) -> RadiusGrid:
    return grid_in(np.empty(room_for_grid(len(points))), points, limit, lists_all_pairs, crowding)


# Kernels that search a grid. They answer as those of `radius_tree` do, for places instead of packets.
#
# A batch of queries takes three loops: one lists blocks of eight candidates, one tests them, and one takes
# the hits. The processor overlaps the turns of such short loops far better than those of a single long one.


class Columns(NamedTuple):
    """Points in the order of a search."""

    xs: Floats
    ys: Floats
    rows: Rows


class GridSearch(NamedTuple):
    grid: RadiusGrid
    queries: Columns
    period: Period
    limits: Floats  # squared radii: one for all queries, or one for each place
    skip_self: bool  # the queries are the points


Window = tuple[int, int, int]  # the first cell in its first line and in its last, and the cells in a line

_BATCH = 512  # blocks
_AHEAD = 16  # rows, for a prefetch
_QUERIES = 256  # in a batch, at most
_WINDOWS = np.dtype([(name, "i4", _QUERIES) for name in ("first_cell", "last_cell", "width")])
# The rows of `blocks`: whose each block is, where it starts, what is left of its run, and a bit for each hit.
_QUERY, _PLACE, _LENGTH, _HITS = range(4)


@inline
def _room(grid: RadiusGrid) -> int:
    """Enough blocks for a batch and one more query, which has at most three runs in a line."""
    return _BATCH + LANES + len(grid.rows) // LANES + 3 * (int(grid.frame.last_line) + 1)


@inline
def _list_blocks(
    grid: RadiusGrid, window: Window, query: int, first_place: int, blocks: Rows, count: int
) -> int:
    cell, last_cell, width = window
    while cell <= last_cell:
        at, end = max(item(grid.offsets, cell), first_place), item(grid.offsets, cell + width)
        cell += grid.columns
        while True:  # even an empty run takes a block, which is cheaper than a mispredicted branch
            block = uint64(count)
            blocks[_QUERY, block], blocks[_PLACE, block], blocks[_LENGTH, block] = query, at, end - at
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
                left, bottom = max(left, free_column), max(bottom, first_free_line)
                window = bottom * grid.columns + left, top * grid.columns + left, right - left + 1
                count = _list_blocks(grid, window, query, first_place, blocks, count)
                free_column, free_line = max(free_column, right + 1), max(free_line, top + 1)
    return count


@inline
def _test_blocks(
    grid: RadiusGrid,
    queries: Columns,
    period: Period,
    limits: Floats,
    last_limit: int,
    blocks: Rows,
    count: int,
) -> None:
    for block in range(uint64(count)):
        query, at = uint32(blocks[_QUERY, block]), uint32(blocks[_PLACE, block])
        dx, dy = load(grid.xs, at, LANES) - queries.xs[query], load(grid.ys, at, LANES) - queries.ys[query]
        blocks[_HITS, block] = bits(squared_length(dx, dy, period) <= item(limits, min(query, last_limit)))
    for first in range(0, count, LANES):
        lengths = minimum(maximum(load(blocks[_LENGTH], first, LANES), 0), LANES)
        store(
            blocks[_HITS], first, load(blocks[_HITS], first, LANES) & (splat(int32(1), LANES) << lengths) - 1
        )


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
    # Find the cells in reach of the queries, eight at a time.
    xs, ys, frame, windows = queries.xs, queries.ys, grid.frame, local(_WINDOWS)
    below = 0.0 if later else frame.reach  # lower lines hold earlier places
    first = start & -LANES
    stop = min(stop, first + _QUERIES)
    for at in range(first, stop, LANES):
        x, y = load(xs, at, LANES), load(ys, at, LANES)
        left, right = _columns_at(frame, x - frame.reach), _columns_at(frame, x + frame.reach)
        bottom, top = _lines_at(frame, y - below), _lines_at(frame, y + frame.reach)
        store(windows.first_cell, at - first, bottom * grid.columns + left)
        store(windows.last_cell, at - first, top * grid.columns + left)
        store(windows.width, at - first, right - left + 1)

    # List each query's blocks.
    query, count, wraps = start, int64(0), min(period) < math.inf
    while (query < stop) & (count < _BATCH):
        first_place, own = (query + 1) * later, uint64(query - first)
        if wraps and _crosses_seam(frame, period, item(xs, query), item(ys, query)):
            count = _list_images(
                grid, period, item(xs, query), item(ys, query), query, first_place, blocks, count
            )
        else:
            window = int64(windows.first_cell[own]), int64(windows.last_cell[own]), int64(windows.width[own])
            count = _list_blocks(grid, window, query, first_place, blocks, count)
        query += 1

    # Test them. Most jobs are open and have one radius, and their loop is compiled without the rest.
    if wraps or len(limits) > 1:
        _test_blocks(grid, queries, period, limits, len(limits) - 1, blocks, count)
    else:
        _test_blocks(grid, queries, OPEN, limits, int64(0), blocks, count)
    return query, count


@inline
def _emit_pairs(grid: RadiusGrid, rows: Rows, blocks: Rows, count: int, keys: Bits, total: int) -> int:
    """Emit the hits of tested blocks, lower row first. `rows` are those of the queries."""
    for block in range(count):
        row, hits = item(rows, blocks[_QUERY, block]), uint64(blocks[_HITS, block])
        others = reinterpret(hits_first(load(grid.rows, blocks[_PLACE, block], LANES), hits), np.uint32)
        total = emit_block(keys, total, minimum(others, row), maximum(others, row), hits)
    return total


@inline
def _pack_hits(search: GridSearch, blocks: Rows, count: int, found: Rows, at: int) -> None:
    """List the hits of tested blocks in `found` from `at` on, as far as there is room."""
    grid, queries, _, _, skip_self = search
    for block in range(count):
        others = load(grid.rows, blocks[_PLACE, block], LANES)
        left_out = item(queries.rows, blocks[_QUERY, block]) if skip_self else -1
        hits = uint64(blocks[_HITS, block]) & bits(others != left_out)
        store(found, min(at, len(found) - LANES), hits_first(others, hits))
        at += int64(count_bits(hits))


@inline
def _tally(blocks: Rows, count: int, counts: Rows, start: int) -> None:
    for block in range(count):
        counts[uint64(blocks[_QUERY, block] - start)] += count_bits(uint64(blocks[_HITS, block]))


@kernel
def find_pairs(
    grid: RadiusGrid, period: Period, limit: float, start: int, stop: int, keys: Bits, most: int
) -> int:
    blocks, limits = np.empty((4, _room(grid)), np.int32), np.empty(1)
    limits[0] = limit
    own, total = Columns(grid.xs, grid.ys, grid.rows), uint64(0)
    while start < stop and total <= uint64(most):
        start, count = _search_batch(grid, own, period, limits, True, start, stop, blocks)
        total = _emit_pairs(grid, grid.rows, blocks, count, keys, total)
    return int64(total)


@kernel
def link_within(search: GridSearch, start: int, stop: int, parents: Rows) -> None:
    grid, queries, period, limits, skip_self = search
    blocks, keys = np.empty((4, _room(grid)), np.int32), np.empty(LANES * (_room(grid) + 1), np.uint64)
    while start < stop:
        first = start
        start, count = _search_batch(grid, queries, period, limits, skip_self, first, stop, blocks)
        pairs = _emit_pairs(grid, queries.rows, blocks, count, keys, uint64(0))
        for pair in range(pairs):
            prefetch(parents, int64(halves_of(keys[pair])[0]))
            prefetch(parents, int64(halves_of(keys[pair])[1]))
        for pair in range(pairs):
            row, other = halves_of(keys[pair])
            link(parents, int64(row), int64(other))


@kernel
def count_within(search: GridSearch, start: int, stop: int, out: Ints, most: int) -> int:
    grid, queries, period, limits, skip_self = search
    blocks, rows = np.empty((4, _room(grid)), np.int32), queries.rows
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
    search: GridSearch, start: int, stop: int, room: int, stash: Rows, starts: Words, out: Ints, most: int
) -> int:
    """`count_within`, which also keeps the hits in its share of `stash`: `room` for each query.

    They are all there if that leaves a block to spare. `starts` gets the place of each row's first hit.
    """
    grid, queries, period, limits, skip_self = search
    blocks, rows = np.empty((4, _room(grid)), np.int32), queries.rows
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
def list_within(search: GridSearch, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    grid, queries, period, limits, _ = search
    blocks, rows = np.empty((4, _room(grid)), np.int32), queries.rows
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
