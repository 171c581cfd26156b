"""Sorts the points and the queries of a job into a `Search`, with a grid or a tree over the points.

A *row* is a position in the caller's array, and a *place* is a position in the sorted order.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part, pasted
from mini2d._runtime.lanes import LANES, greatest, item, lane_numbers, least
from mini2d._runtime.types import Box, Floats, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import hits_first
from mini2d._spatial.heap import NO_HIT
from mini2d._spatial.points.metric import (
    SLACK,
    BoxLanes,
    Period,
    bounds,
    squared_distance,
    squared_gap,
    squared_length,
    widened,
)


class Job(NamedTuple):
    """At least one point and one query, wrapped, all of which may meet."""

    points: Floats
    rows: Rows  # the row of each point, rising. Empty if that is its position in `points`.
    queries: Floats
    query_rows: Rows
    period: Period
    limits: Floats  # squared radii: one for all queries, or one each
    skip_self: bool  # the queries are the points
    tolerance: float = 1.0  # a factor on the crowding that a grid may have


class Columns(NamedTuple):
    """Points by place. Eight may be read from any place, since NaN and `NO_HIT` follow the last."""

    xs: Floats
    ys: Floats
    rows: Rows
    size: int


@inline
def room_for(count: int) -> int:
    """How many floats hold the columns of `count` points and the offsets of their grid."""
    return 4 * (count + LANES)


@kernel
def _columns_in(room: Floats, count: int) -> tuple[Columns, Rows]:
    """Unfilled columns, and the rest of `room`."""
    places = count + LANES
    words = room[2 * places :].view(np.int32)
    return Columns(room[:places], room[places : 2 * places], words[:places], count), words[places:]


@inline
def _pad(columns: Columns) -> None:
    for place in range(columns.size, columns.size + LANES):
        columns.xs[place], columns.ys[place], columns.rows[place] = np.nan, np.nan, NO_HIT


@inline
def _rename(positions: Rows, rows: Rows) -> None:
    """Turn positions in a job's array into its `rows`."""
    for at in range(len(positions) if len(rows) else 0):
        positions[at] = item(rows, positions[at])


# The grid. Points are counting-sorted by line and then by column. A line is one radius tall, so a query's
# candidates are three runs of places. Columns are as narrow as one cell for each point allows.

_TALLER = 1 + 2.0**-20  # than the radius, so that rounding cannot put near points two lines apart

# The tree is faster than a grid beyond any of these.
_MOST_CELL_MATES = 16  # of the average point
_MOST_IN_A_CELL = 256
_MOST_CANDIDATES = 1500  # of the average query
_MOST_AREA_RATIO = 8  # of the widest query to the average, since a grid scans as far for every one

_xs_of, _ys_of = shuffle(0, 2, 4, 6), shuffle(1, 3, 5, 7)


class Grid(NamedTuple):
    offsets: Rows  # the first place of cell `line * columns + column`. The first and last lines are empty.
    columns: int
    lines: int  # between those two
    extent: Box  # of the points
    x_scale: float  # columns to a unit of length
    y_scale: float
    reach: float  # of any query, along an axis
    interior: Box  # a query strictly inside it cannot reach a point by going round


@inline
def column_at(grid: Grid, xs: Vector) -> Vector:
    """The column of each position, or the nearest that the grid has."""
    return convert(minimum(maximum((xs - grid.extent[0]) * grid.x_scale, 0.0), grid.columns - 1.0), np.int32)


@inline
def line_at(grid: Grid, ys: Vector) -> Vector:
    lines = minimum(maximum((ys - grid.extent[1]) * grid.y_scale, 0.0), grid.lines - 1.0)
    return convert(lines, np.int32) + 1


@kernel
def _grid_over(points: Floats, reach: float, period: Period, words: Rows) -> Grid:
    """Lay out the cells, and leave their offsets unfilled."""
    xmin, ymin, xmax, ymax = bounds(points)
    width, height = max(xmax - xmin, reach / 4), max(ymax - ymin, reach / 4)
    y_scale = min(1 / (reach * _TALLER), len(points) / height)
    lines = int(height * y_scale) + 1
    columns = math.ceil(min(len(points) / lines, 8 * width / reach))
    offsets = words[: (lines + 2) * columns + 1]
    gap_x, gap_y = period[0] * (1 - SLACK) - reach, period[1] * (1 - SLACK) - reach
    interior = xmax - gap_x, ymax - gap_y, xmin + gap_x, ymin + gap_y
    return Grid(offsets, columns, lines, (xmin, ymin, xmax, ymax), columns / width, y_scale, reach, interior)


@inline
def _count_cells(points: Floats, grid: Grid, cell_of: Rows) -> tuple[float, int]:
    """Leave each cell's first place one entry late. Return the average point's cell mates, and the most."""
    whole = len(points) & -4
    for row in range(0, whole, 4):
        four = load(points, 2 * row, 8)
        lines, columns = line_at(grid, _ys_of(four, four)), column_at(grid, _xs_of(four, four))
        store(cell_of, row, lines * grid.columns + columns)
    for row in range(whole, len(points)):
        line, column = line_at(grid, load(points, 2 * row + 1, 1)), column_at(grid, load(points, 2 * row, 1))
        store(cell_of, row, line * grid.columns + column)

    for cell in range(len(grid.offsets)):
        grid.offsets[cell] = 0
    counts = grid.offsets[1:]
    for row in range(len(points)):
        counts[uint32(cell_of[row])] += 1
    total = squares = fullest = 0
    for cell in range(len(counts)):
        count = int64(counts[cell])
        counts[cell] = total
        total, squares, fullest = total + count, squares + count * count, max(fullest, count)
    return squares / len(points), fullest


@bare_kernel
def _sort_into_cells(
    points: Floats, grid: Grid, lists_all_pairs: bool, tolerance: float, cell_of: Rows, columns: Columns
) -> bool:
    """Fill the grid and the columns, unless the cells are too crowded.

    Where every pair is listed anyway, cells no wider than the radius may be as crowded as they like, since
    most points that share one are a pair.
    """
    mates, fullest = _count_cells(points, grid, cell_of)
    candidates = 3 * min(2 * grid.reach * grid.x_scale + 1, grid.columns) * mates
    crowding = max(mates / _MOST_CELL_MATES, fullest / _MOST_IN_A_CELL, candidates / _MOST_CANDIDATES)
    if lists_all_pairs and grid.reach * min(grid.x_scale, grid.y_scale) > 0.99:
        crowding = min(crowding, 1.0)
    if crowding > tolerance:
        return False
    cursors = grid.offsets[1:]
    for row in range(len(points)):
        place = cursors[uint32(cell_of[row])]
        cursors[uint32(cell_of[row])] = place + 1
        columns.rows[uint32(place)] = row
    for place in range(len(points)):
        point = load(points, 2 * columns.rows[place], 2)
        columns.xs[place], columns.ys[place] = lane(point, 0), lane(point, 1)
    _pad(columns)
    return True


# The order of a Hilbert curve, in which neighbours are neighbours in the plane too.
#
# One counting sort lays a grid over the points. Each crowded cell is sorted again, on a grid that fits its
# own points, so outliers and dense knots cost a pass each. The sort is stable: equal points stay in row
# order.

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


_RANKS = _hilbert_ranks()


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
    """Each point's position in `_RANKS`."""
    if turn & _TRANSPOSED:
        xs, ys, x0, y0 = ys, xs, y0, x0
    scale, last = (side - 0.001) / extent, side - 1
    flip = side * side | (side * side - 1 if turn & _REVERSED else 0)
    for i in range(len(out)):
        x, y = np.int32((xs[i] - x0) * scale) & last, np.int32((ys[i] - y0) * scale) & last
        out[i] = (x * side + y) ^ flip


@kernel
def _sort_along_curve(points: Floats, ranks: NDArray[np.uint16], columns: Columns) -> None:
    xs, ys, rows, count = columns
    cell_of, unsorted = np.empty(count, np.int32), np.empty(count, np.int32)
    offsets = np.empty(min(2 * count + 4, 4**_FINEST), np.int32)
    crowds = np.empty((count // _CROWD + 1, 3), np.int32)  # a stack of each one's start, size and turn
    for place in range(count):
        rows[place] = place
    crowds[0, 0], crowds[0, 1], crowds[0, 2] = 0, count, 0
    top = 1
    while top:
        # Lay a grid over the next crowd.
        top -= 1
        start, size, turn = crowds[top, 0], crowds[top, 1], crowds[top, 2]
        crowd = rows[start : start + size]
        x0, y0, extent = _gather(points, crowd, xs, ys)
        if not extent > _NO_EXTENT:
            continue
        side = _side_for(size)
        _locate(xs, ys, x0, y0, extent, side, turn, cell_of[:size])

        # Counting-sort it by the cells' ranks on the curve, and note the cells that are crowds in turn.
        for cell in range(side * side):
            offsets[cell] = 0
        for i in range(size):
            cell_of[i], unsorted[i] = ranks[uint32(cell_of[i])], crowd[i]
            offsets[uint32(cell_of[i])] += 1
        total = 0
        for cell in range(side * side):
            inside = offsets[cell]
            if _CROWD < inside < size:
                crowds[top, 0], crowds[top, 1] = start + total, inside
                crowds[top, 2] = turn ^ _turn_inside(cell, side * side)
                top += 1
            offsets[cell] = total
            total += inside
        for i in range(size):
            place = offsets[uint32(cell_of[i])]
            offsets[uint32(cell_of[i])] = place + 1
            crowd[uint64(place)] = unsorted[i]
    _gather(points, rows[:count], xs, ys)
    _pad(columns)


# The tree, over points in the order of the curve. Leaf `i` holds the eight places from `8 * i` on, and every
# other node has eight children. Nodes are numbered level by level from the leaves up, and each level is
# padded to a multiple of eight with empty nodes.


class Tree(NamedTuple):
    boxes: Floats  # for each eight siblings: eight xmin, eight ymin, eight xmax, eight ymax
    children: Rows  # for each node, its first child
    starts: Rows  # its first place
    stops: Rows  # the place after its last point
    lowest: Rows  # its lowest row, which settles ties
    leaves: int
    root: int  # which is never a leaf
    height: int  # the levels above the leaves


@inline
def _box_position(node: int) -> int:
    return 4 * node - 3 * (node & (LANES - 1))


@inline
def node_box(boxes: Floats, node: int) -> Box:
    at = _box_position(node)
    return item(boxes, at), item(boxes, at + LANES), item(boxes, at + 2 * LANES), item(boxes, at + 3 * LANES)


@inline
def sibling_boxes(boxes: Floats, first: int) -> BoxLanes:
    """The boxes of the eight nodes from `first` on."""
    return (
        load(boxes, 4 * first, LANES),
        load(boxes, 4 * first + LANES, LANES),
        load(boxes, 4 * first + 2 * LANES, LANES),
        load(boxes, 4 * first + 3 * LANES, LANES),
    )


@inline
def _set_box(boxes: Floats, node: int, box: Box) -> None:
    at = _box_position(node)
    boxes[at], boxes[at + LANES], boxes[at + 2 * LANES], boxes[at + 3 * LANES] = box


@inline
def _box_around(x: Vector, y: Vector) -> Box:
    """The box of eight places, of which all but the first may be padding."""
    x, y = where(x == x, x, lane(x, 0)), where(y == y, y, lane(y, 0))
    return least(x), least(y), greatest(x), greatest(y)


@kernel
def _tree_over(points: Columns) -> Tree:
    # Count the nodes.
    leaves = width = -(-points.size // LANES)
    root = height = 0
    while width > 1 or root == 0:
        width = -(-width // LANES)
        root += LANES * width
        height += 1
    boxes, links = np.empty(4 * (root + LANES)), np.empty((4, root + LANES), np.int32)
    children, starts, stops, lowest = links[0], links[1], links[2], links[3]

    for leaf in range(leaves):
        start = LANES * leaf
        _set_box(boxes, leaf, _box_around(load(points.xs, start, LANES), load(points.ys, start, LANES)))
        starts[leaf], stops[leaf] = start, min(start + LANES, points.size)
        lowest[leaf] = least(load(points.rows, start, LANES))

    # Pad each level, and enclose it by the next.
    level_start, node = 0, leaves
    while node <= root:
        while node % LANES:
            _set_box(boxes, node, (np.inf, np.inf, -np.inf, -np.inf))
            children[node], starts[node], stops[node], lowest[node] = 0, points.size, points.size, NO_HIT
            node += 1
        level_stop = node
        for child in range(level_start, level_stop, LANES):
            xmin, ymin, xmax, ymax = sibling_boxes(boxes, child)
            _set_box(boxes, node, (least(xmin), least(ymin), greatest(xmax), greatest(ymax)))
            children[node], starts[node], stops[node] = child, starts[child], stops[child + LANES - 1]
            lowest[node] = least(load(lowest, child, LANES))
            node += 1
        level_start = level_stop
    return Tree(boxes, children, starts, stops, lowest, leaves, root, height)


# A search lies in a `room`, whose size `room_for` gives.


class Search(NamedTuple):
    points: Columns
    queries: Columns
    period: Period
    limits: Floats  # squared radii: one for all queries, or one for each place
    skip_self: bool  # the queries are the points
    has_grid: bool  # or else it has a tree
    grid: Grid  # without `has_grid`, its offsets are unfilled
    tree: Tree  # with `has_grid`, it is empty


@pasted  # to spare each small arena the copying of these tuples
def _finish(job: Job, points: Columns, grid: Grid, has_grid: bool) -> Search:
    """Sort the queries, put rows in place of positions, and build the tree if there is no grid."""
    queries, limits = points, job.limits
    if not job.skip_self:  # in the order of the curve, queries find their points in the cache
        queries, _ = _columns_in(np.empty(room_for(len(job.queries))), len(job.queries))
        _sort_along_curve(job.queries, _RANKS, queries)
    if len(limits) > 1:
        limits = np.zeros(queries.size + LANES)
        for place in range(queries.size):
            limits[place] = item(job.limits, queries.rows[place])
    _rename(points.rows[: points.size], job.rows)
    if not job.skip_self:
        _rename(queries.rows[: queries.size], job.query_rows)
    none = job.rows[:0]
    tree = Tree(job.limits[:0], none, none, none, none, 0, 0, 0) if has_grid else _tree_over(points)
    return Search(points, queries, job.period, limits, job.skip_self, has_grid, grid, tree)


@kernel
def radius_search(job: Job, room: Floats, lists_hits: bool) -> Search:
    """A grid if that suits the points and the radii, or else a tree."""
    widest = total = 0.0
    for limit in job.limits:
        widest, total = max(widest, limit), total + limit
    points, words = _columns_in(room, len(job.points))
    grid = _grid_over(job.points, widened(math.sqrt(widest)), job.period, words)
    has_grid = widest * len(job.limits) <= job.tolerance * _MOST_AREA_RATIO * total
    if has_grid:
        lists_all_pairs = lists_hits and job.skip_self and len(job.limits) == 1
        cell_of = points.xs.view(np.int32)  # which is done with before `xs` is filled
        has_grid = _sort_into_cells(job.points, grid, lists_all_pairs, job.tolerance, cell_of, points)
    if not has_grid:
        _sort_along_curve(job.points, _RANKS, points)
    return _finish(job, points, grid, has_grid)


@kernel
def nearest_search(job: Job, room: Floats, k: int) -> tuple[Search, Rows]:
    """A tree without the points that `k` others in the same spot precede, since no answer has those.

    If the points ask, it also gives pairs of rows: each point that it dropped, and a twin with its answer.
    """
    points, words = _columns_in(room, len(job.points))
    _sort_along_curve(job.points, _RANKS, points)

    # The curve keeps equal points together, in row order.
    xs, ys, rows, count = points
    twins = words[: 2 * count].reshape(count, 2)
    kept = stacked = 1
    for place in range(1, count):
        x, y, row = xs[place], ys[place], rows[place]
        stacked = stacked * ((x == item(xs, kept - 1)) & (y == item(ys, kept - 1))) + 1
        if stacked > k + job.skip_self:
            twins[place - kept, 0], twins[place - kept, 1] = row, rows[kept - 1]
        else:
            xs[uint64(kept)], ys[uint64(kept)], rows[uint64(kept)] = x, y, row
            kept += 1
    points, twins = Columns(xs, ys, rows, kept), twins[: count - kept if job.skip_self else 0]
    _pad(points)
    _rename(twins.reshape(-1), job.rows)
    no_grid = _grid_over(job.points[:1], 1.0, job.period, rows)
    return _finish(job, points, no_grid, False), twins


# A packet is eight queries that walk the tree together, one to a vector lane.
#
# Two tests prune the walk. The packet's box picks among a node's eight children at once. Each query's own
# limit then confirms a node, so that a packet which straddles a gap, or mixes radii, does not search it all.


class Packet(NamedTuple):
    x: Vector
    y: Vector
    box: BoxLanes
    period: Period


@inline
def load_packet(queries: Columns, period: Period, limits: Floats, first: int) -> tuple[Packet, Vector]:
    """The eight queries from place `first` on, and their squared radii, which are negative for padding."""
    x, y = load(queries.xs, first, LANES), load(queries.ys, first, LANES)
    own_limits = load(limits, first, LANES) if len(limits) > 1 else splat(limits[0], LANES)
    return Packet(x, y, _box_around(x, y), period), where(x == x, own_limits, -1.0)


@inline
def to_siblings(packet: Packet, tree: Tree, first: int) -> Vector:
    """The squared gap from the whole packet to each of the eight nodes from `first` on."""
    return squared_gap(packet.box, sibling_boxes(tree.boxes, first), packet.period)


@inline
def to_node(packet: Packet, tree: Tree, node: int) -> Vector:
    """The squared gap from each query to `node`."""
    return squared_distance(packet.x, packet.y, node_box(tree.boxes, node), packet.period)


@inline
def to_point(packet: Packet, points: Columns, place: int) -> Vector:
    """The squared distance from each query to one point; NaN for padding."""
    return squared_length(packet.x - item(points.xs, place), packet.y - item(points.ys, place), packet.period)


@inline
def to_places(x: float, y: float, points: Columns, first: int, period: Period) -> Vector:
    """The squared distance from one query to the eight places from `first` on; NaN for padding."""
    return squared_length(load(points.xs, first, LANES) - x, load(points.ys, first, LANES) - y, period)


class Queue(NamedTuple):
    nodes: Rows
    masks: Rows  # for each node, a bit for each child or query that goes on


@inline
def append_nodes(nodes: Rows, tail: int, first: int, mask: int) -> int:
    """Add those of the eight nodes from `first` on that have a bit in `mask`."""
    store(nodes, tail, hits_first(lane_numbers(), mask) + first)
    return tail + int64(count_bits(mask))


@inline
def leaves_in_reach(
    packet: Packet, limits: Vector, tree: Tree, skipped: tuple[int, int], queue: Queue, most: int
) -> tuple[bool, int]:
    """List in `queue.nodes` the leaves that a query may reach, in order, but for the range `skipped`.

    Returns whether it finished, and the number of leaves. It gives up once it has queued `most` nodes.
    """
    (nodes, masks), (low, high), widest = queue, skipped, greatest(limits)
    nodes[0] = tree.root
    head, tail = int64(0), int64(1)
    for _ in range(tree.height):
        # Test a whole level before any child is queued, so that no test waits for another.
        for at in range(head, tail):
            first = item(tree.children, item(nodes, at))
            masks[uint64(at)] = bits(to_siblings(packet, tree, first) <= widest)
            if low == 0:  # whole branches are skipped
                masks[uint64(at)] &= bits(load(tree.stops, first, LANES) > LANES * high)
        for at in range(head, tail if tail - head > LANES else head):  # confirming a few does not pay
            masks[uint64(at)] *= bits(to_node(packet, tree, item(nodes, at)) <= limits) != 0
        level, head = range(head, tail), tail
        for at in level:
            tail = append_nodes(nodes, tail, item(tree.children, item(nodes, at)), uint64(item(masks, at)))
            if tail > most:
                return False, int64(0)

    # Confirm the leaves, and move them to the front.
    for at in range(head, tail):
        masks[uint64(at)] = bits(to_node(packet, tree, item(nodes, at)) <= limits)
    kept = int64(0)
    for at in range(head, tail):
        leaf = nodes[uint64(kept)] = item(nodes, at)
        kept += (item(masks, at) != 0) & ((leaf < low) | (leaf >= high))
    return True, kept
