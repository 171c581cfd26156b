"""The points within a radius: as pairs, lists, counts or linked groups.

A search first tests *blocks*: one query against eight places in a row. The grid and the tree differ in how
they pick the blocks, and a second loop then takes the hits from either. Each kernel serves the queries from
place `start`, which for a tree is a multiple of eight, to `stop`.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, greatest, item, lane_numbers, value_for
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints, Record, Records, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    pack,
    prefetch,
    reinterpret,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import emit_block, halves_of, hits_first
from mini2d._spatial.points.metric import OPEN, SLACK, Period, squared_span
from mini2d._spatial.points.search import (
    Columns,
    Grid,
    Queue,
    Search,
    Tree,
    append_nodes,
    column_at,
    leaves_in_reach,
    line_at,
    load_packet,
    node_box,
    to_node,
    to_places,
    to_point,
    to_siblings,
)
from mini2d._spatial.union_find import link, root_of

BLOCK = np.dtype(
    [
        ("query", "u4"),  # its place
        ("place", "u4"),  # the first of the eight
        ("hits", "u2"),  # a bit for each
        ("may_wrap", "u2"),  # the short way to a hit may go round
    ]
)

_BATCH = 512  # blocks, which stay in the first cache
_AHEAD = 16  # rows, for a prefetch


class BlockBuffer(NamedTuple):
    blocks: Records
    queue: Queue  # for the walk of a tree


class Query(NamedTuple):
    place: int
    x: float
    y: float
    limit: float  # squared
    period: Period


@inline
def _query_at(queries: Columns, limits: Floats, place: int, period: Period) -> Query:
    return Query(place, item(queries.xs, place), item(queries.ys, place), value_for(limits, place), period)


@inline
def _test_block(points: Columns, query: Query, first: int, wanted: int, block: Record) -> None:
    """Test the eight places from `first` on, of which those with a bit in `wanted` count."""
    hits = bits(to_places(query.x, query.y, points, first, query.period) <= query.limit)
    block.query, block.place, block.hits = query.place, first, hits & uint64(wanted)
    block.may_wrap = min(query.period) < math.inf


# The blocks of a grid.

_QUERIES = 256  # in a batch, at most
# For each query: the cells that it reaches in its own line, and whether it is in the grid's interior.
_WINDOWS = np.dtype(
    [("first_cell", "i4", _QUERIES), ("end_cell", "i4", _QUERIES), ("inside", "u1", _QUERIES)]
)

Run = tuple[int, int]  # a start and a stop, of cells or places


@inline
def _places_in(grid: Grid, cells: Run, lines_up: int) -> Run:
    shift = lines_up * grid.columns
    return int64(item(grid.offsets, cells[0] + shift)), int64(item(grid.offsets, cells[1] + shift))


@inline
def _test_run(points: Columns, query: Query, places: Run, blocks: Records, count: int) -> int:
    """Add the blocks of a run of places. Even an empty run takes one, which spares a branch."""
    at, end = places
    while True:
        _test_block(points, query, at, (1 << min(end - at, LANES)) - 1, blocks[uint64(count)])
        count, at = count + 1, at + LANES
        if at >= end:
            return count


@inline
def _image(center: float, reach: float, period: float, turns: int) -> Vector:
    """The two ends of the interval that a query covers, `turns` periods away."""
    if turns == 0:
        return pack((center - reach, center + reach))
    if period == math.inf:
        return pack((math.inf, -math.inf))
    center, reach = center + turns * period, reach + SLACK * period
    return pack((center - reach, center + reach))


@part
def _test_images(points: Columns, grid: Grid, query: Query, first: int, blocks: Records, count: int) -> int:
    """Add the blocks from place `first` on of each of a query's nine images, taking no cell twice."""
    xmin, ymin, xmax, ymax = grid.extent
    free_line = 0
    for y_turns in range(-1, 2):
        ys = _image(query.y, grid.reach, query.period[1], y_turns)
        if lane(ys, 0) > ymax or lane(ys, 1) < ymin:
            continue
        lines, free_column = line_at(grid, ys), 0
        for x_turns in range(-1, 2):
            xs = _image(query.x, grid.reach, query.period[0], x_turns)
            if lane(xs, 0) > xmax or lane(xs, 1) < xmin:
                continue
            columns = column_at(grid, xs)
            left, free_column = max(lane(columns, 0), free_column), lane(columns, 1) + 1
            for line in range(max(lane(lines, 0), free_line), lane(lines, 1) + 1):
                at, end = _places_in(grid, (int64(left), int64(free_column)), line)
                if max(at, first) < end:
                    count = _test_run(points, query, (max(at, first), end), blocks, count)
        free_line = lane(lines, 1) + 1
    return count


@bare_kernel
def _grid_blocks(search: Search, once: bool, start: int, stop: int, blocks: Records) -> tuple[int, int]:
    points, queries, grid, windows = search.points, search.queries, search.grid, local(_WINDOWS)
    xmin, ymin, xmax, ymax = grid.interior
    stop = min(stop, start + _QUERIES)

    # Find the cells in reach, for eight queries at a time.
    for at in range(0, stop - start, LANES):
        x, y = load(queries.xs, start + at, LANES), load(queries.ys, start + at, LANES)
        line_start = line_at(grid, y) * grid.columns
        store(windows.first_cell, at, line_start + column_at(grid, x - grid.reach))
        store(windows.end_cell, at, line_start + column_at(grid, x + grid.reach) + 1)
        inside = (x > xmin) & (x < xmax) & (y > ymin) & (y < ymax)
        store(windows.inside, at, convert(inside, np.uint8))

    # Test each query's runs. Earlier places lie in lower lines, and to the left.
    place, count = start, int64(0)
    while (place < stop) & (count < _BATCH):
        own = uint64(place - start)
        if windows.inside[own]:
            query = _query_at(queries, search.limits, place, OPEN)
            cells = int64(windows.first_cell[own]), int64(windows.end_cell[own])
            if not once:
                count = _test_run(points, query, _places_in(grid, cells, -1), blocks, count)
            at, end = _places_in(grid, cells, 0)
            count = _test_run(points, query, (place + 1 if once else at, end), blocks, count)
            count = _test_run(points, query, _places_in(grid, cells, 1), blocks, count)
        else:
            query = _query_at(queries, search.limits, place, search.period)
            count = _test_images(points, grid, query, place + 1 if once else 0, blocks, count)
        place += 1
    return place, count


# The blocks of a tree.


@inline
def _test_packet(
    search: Search, period: Period, once: bool, first: int, batch: BlockBuffer, count: int
) -> int:
    """Add a block for each query of a packet and each leaf that any of them may reach."""
    points, queries, leaves = search.points, search.queries, batch.queue.nodes
    packet, limits = load_packet(queries, period, search.limits, first)
    earlier = int64(0), first // LANES if once else 0
    _, reached = leaves_in_reach(packet, limits, search.tree, earlier, batch.queue, len(leaves))
    for place in range(first, min(first + LANES, queries.size)):
        query = _query_at(queries, search.limits, place, period)
        for at in range(reached):
            _test_block(points, query, LANES * int64(leaves[at]), -1, batch.blocks[uint64(count + at)])
        if once:  # its own leaf came first
            batch.blocks[uint64(count)].hits &= -2 << place - first
        count += reached
    return count


@bare_kernel
def _tree_blocks(search: Search, once: bool, start: int, stop: int, batch: BlockBuffer) -> tuple[int, int]:
    count = int64(0)
    while (start < stop) & (count < _BATCH):
        if min(search.period) < math.inf:
            count = _test_packet(search, search.period, once, start, batch, count)
        else:  # compiled apart, without the arithmetic of wrapping
            count = _test_packet(search, OPEN, once, start, batch, count)
        start = min(start + LANES, stop)
    return start, count


# Kernels that take the hits.


@kernel
def new_batch(search: Search) -> BlockBuffer:
    """Room for a batch, and for the last query or packet that passes it. Little of it is ever touched."""
    # A query has up to three runs in a line. A packet takes eight blocks for each leaf.
    last = search.points.size // LANES + 3 * search.grid.lines if search.has_grid else search.points.size
    nodes = np.empty((2, search.tree.root + 2 * LANES), np.int32)
    return BlockBuffer(np.empty(_BATCH + LANES + last, BLOCK), Queue(nodes[0], nodes[1]))


@inline
def next_batch(search: Search, once: bool, start: int, stop: int, batch: BlockBuffer) -> tuple[int, int]:
    """Test the next queries. Return the place of the first that is left, and the number of blocks.

    With `once`, points that ask are tested only against later places, so that each pair is found once.
    """
    if search.has_grid:
        return _grid_blocks(search, once and search.skip_self, start, stop, batch.blocks)
    return _tree_blocks(search, once and search.skip_self, start, stop, batch)


@inline
def _emit_pairs(
    points: Columns, queries: Columns, blocks: Records, count: int, keys: Bits, total: int
) -> int:
    """Emit the hits of `count` blocks, lower row first."""
    for at in range(count):
        block = blocks[at]
        row, hits = queries.rows[block.query], uint64(block.hits)
        others = reinterpret(hits_first(load(points.rows, block.place, LANES), hits), np.uint32)
        total = emit_block(keys, total, minimum(others, row), maximum(others, row), hits)
    return total


@kernel
def find_pairs(search: Search, start: int, stop: int, keys: Bits, most: int) -> int:
    """Emit each pair once, and count them until there are more than `most`."""
    batch, total = new_batch(search), uint64(0)
    while start < stop and total <= uint64(most):
        start, count = next_batch(search, True, start, stop, batch)
        total = _emit_pairs(search.points, search.queries, batch.blocks, count, keys, total)
    return int64(total)


@inline
def _tally(blocks: Records, count: int, start: int, counts: Rows) -> None:
    for at in range(count):
        counts[uint64(blocks[at].query - start)] += count_bits(uint64(blocks[at].hits))


@kernel
def stash_hits(search: Search, start: int, stop: int, stash: Rows, spans: Ints, at: int, most: int) -> int:
    """List the hits in `stash` from `at` on, and write each query's start and count to its row of `spans`.

    Returns where the hits end, or would. They are all there if that leaves eight to spare. It may stop once
    their end passes `most`.
    """
    points, rows, batch = search.points, search.queries.rows, new_batch(search)
    counts, first = np.zeros(stop - start, np.int32), start
    while first < stop and at <= most:
        end, count = next_batch(search, False, first, stop, batch)
        for place in range(first, end):
            prefetch(spans, 2 * item(rows, place))
        _tally(batch.blocks, count, start, counts)

        # Pack the hits, but for each query's own row.
        cursor = at
        for number in range(count if at < len(stash) else 0):
            block = batch.blocks[number]
            others = load(points.rows, block.place, LANES)
            hits = uint64(block.hits) & bits(others != (rows[block.query] if search.skip_self else -1))
            store(stash, min(cursor, len(stash) - LANES), hits_first(others, hits))
            cursor += int64(count_bits(hits))

        for place in range(first, end):
            row, found = uint64(item(rows, place)), item(counts, place - start) - search.skip_self
            spans[row, 0], spans[row, 1] = at, found
            at += found
        first = end
    return at


@bare_kernel
def unstash(stash: Rows, spans: Ints, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    """Copy the hits of the rows from `start` to `stop` to their offsets.

    In row order, eight can be written at a time, since the next row overwrites what is too much.
    """
    last_eight = offsets[stop] - LANES
    for row in range(start, stop):
        prefetch(stash, spans[uint64(min(row + _AHEAD, stop - 1)), 0])
        source, at, end = spans[uint64(row), 0], item(offsets, row), item(offsets, row + 1)
        while at <= last_eight:
            store(indices, at, convert(load(stash, source, LANES), np.int64))
            source, at = source + LANES, at + LANES
            if at >= end:
                break
        for hit in range(end - at):
            indices[at + hit] = stash[source + hit]


# Counts and groups store no pairs, so their radius may be huge. In a tree they take whole nodes at a time.

_GROUPS = np.dtype([("roots", "i4", LANES)])  # of the queries of a packet


@bare_kernel
def _count_in_tree(search: Search, start: int, stop: int, queue: Queue, counts: Rows) -> None:
    """A query takes a node that lies inside its circle whole, and asks no further."""
    tree, (nodes, askers) = search.tree, queue
    for first in range(start, stop, LANES):
        packet, limits = load_packet(search.queries, search.period, search.limits, first)
        widest, found = greatest(limits), splat(0, LANES)
        nodes[0], askers[0] = tree.root, 2**LANES - 1
        head, tail = 0, 1
        while head < tail:
            node = item(nodes, head)
            asking = where((splat(item(askers, head), LANES) >> lane_numbers() & 1) != 0, limits, -1.0)
            head += 1
            if node < tree.leaves:
                for place in range(LANES):
                    is_hit = to_point(packet, search.points, LANES * node + place) <= asking
                    found += convert(is_hit, np.int64)
                continue
            is_whole = squared_span(packet.x, packet.y, node_box(tree.boxes, node), packet.period) <= asking
            found += where(is_whole, splat(item(tree.stops, node) - item(tree.starts, node), LANES), 0)
            going_on = bits(to_node(packet, tree, node) <= asking) & ~bits(is_whole)
            child = item(tree.children, node)
            near = bits(to_siblings(packet, tree, child) <= widest)
            store(askers, tail, splat(np.int32(going_on), LANES))
            tail = append_nodes(nodes, tail, child, near * uint64(going_on != 0))
        store(counts, first - start, convert(found, np.int32))


@kernel
def count_within(search: Search, start: int, stop: int, totals: Ints) -> None:
    """Add each query's count to its row of `totals`."""
    batch, counts = new_batch(search), np.zeros(stop - start + LANES, np.int32)
    if search.has_grid:
        first = start
        while first < stop:
            first, count = next_batch(search, False, first, stop, batch)
            _tally(batch.blocks, count, start, counts)
    else:
        _count_in_tree(search, start, stop, batch.queue, counts)
    for place in range(start, stop):
        totals[uint64(item(search.queries.rows, place))] += item(counts, place - start) - search.skip_self


@inline
def _is_clique(tree: Tree, node: int, period: Period, limit: float) -> bool:
    """Whether all the points of `node` are within the limit of each other."""
    xmin, ymin, xmax, ymax = node_box(tree.boxes, node)
    width, height = min(xmax - xmin, period[0] / 2), min(ymax - ymin, period[1] / 2)
    return width * width + height * height <= limit


@bare_kernel
def _link_in_tree(search: Search, start: int, stop: int, stack: Rows, parents: Rows) -> None:
    """A query passes over a clique that is in its group already, so a crowd costs far less than its pairs."""
    points, queries, tree, limit = search.points, search.queries, search.tree, search.limits[0]

    # The first piece links the points of each clique. A clique's leaves are cliques too, and come before it.
    for node in range(tree.root + 1 if start == 0 else 0):
        if tree.starts[node] < tree.stops[node] and _is_clique(tree, node, search.period, limit):
            for place in range(tree.starts[node], tree.stops[node], 1 if node < tree.leaves else LANES):
                link(parents, int64(tree.lowest[node]), int64(points.rows[place]))

    groups = local(_GROUPS).roots
    for first in range(start, stop, LANES):
        packet, limits = load_packet(queries, search.period, search.limits, first)
        stack[0] = tree.root
        top, groups_are_stale = 1, True
        while top:
            top -= 1
            node, asking = int64(item(stack, top)), limits
            if _is_clique(tree, node, search.period, limit):
                for query in range(min(stop - first, LANES) if groups_are_stale else 0):
                    groups[query] = root_of(parents, int64(item(queries.rows, first + query)))
                groups_are_stale = False
                is_linked = load(groups, 0, LANES) == root_of(parents, int64(item(tree.lowest, node)))
                asking = where(is_linked, -1.0, limits)
            if bits(to_node(packet, tree, node) <= asking) == 0:
                continue
            if node >= tree.leaves:
                child = item(tree.children, node)
                near = bits(to_siblings(packet, tree, child) <= limit)
                near &= bits(load(tree.stops, child, LANES) > first * search.skip_self)
                top = append_nodes(stack, top, child, near)
                continue

            # One word holds a leaf's hits: a byte for each point, and a bit for each query.
            hits = uint64(0)
            for point in range(LANES):
                hits |= bits(to_point(packet, points, LANES * node + point) <= asking) << uint64(
                    LANES * point
                )
            while hits:
                point, query = divmod(int64(lowest_bit(hits)), LANES)
                row, other = item(queries.rows, first + query), item(points.rows, LANES * node + point)
                link(parents, int64(row), int64(other))
                hits &= hits - uint64(1)
                groups_are_stale = True


@kernel
def link_within(search: Search, start: int, stop: int, parents: Rows) -> None:
    """Link each query to its hits, and the points to each other. Pieces run in order, with one radius."""
    batch = new_batch(search)
    if not search.has_grid:
        _link_in_tree(search, start, stop, batch.queue.nodes, parents)
        return
    keys = np.empty(LANES * (len(batch.blocks) + 1), np.uint64)
    while start < stop:
        start, count = next_batch(search, True, start, stop, batch)
        pairs = _emit_pairs(search.points, search.queries, batch.blocks, count, keys, uint64(0))
        for pair in range(pairs):
            row, other = halves_of(keys[pair])
            prefetch(parents, int64(row))
            prefetch(parents, int64(other))
        for pair in range(pairs):
            row, other = halves_of(keys[pair])
            link(parents, int64(row), int64(other))
