"""A packed tree over points in curve order.

Nodes are numbered level by level, from the leaves up to the root, and each level is padded to a multiple of
eight with empty nodes. Leaf `i` holds places `8 * i` to `8 * i + 7` of the point columns.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.lanes import LANES, greatest, item, least
from mini2d._runtime.types import Floats, Rows
from mini2d._runtime.vector import Vector, count_bits, lane, load, maximum, minimum, where
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.points.metric import BoxLanes, Period, squared_gap, squared_length

# Sorts points along a Hilbert curve, so that neighbours in the order are neighbours in the plane.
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
        # Lay a grid over the next crowd.
        waiting -= 1
        start, size, turn = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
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


_TALL_STACK = 32  # lower stacks cost less than dropping them does


class PointTree(NamedTuple):
    xs: Floats  # for each place; NaN past the last point
    ys: Floats
    rows: Rows  # NO_ROW past the last point
    boxes: Floats  # for each eight siblings: eight xmin, eight ymin, eight xmax, eight ymax
    children: Rows  # for each node, its first child
    starts: Rows  # its first place
    stops: Rows  # the place after its last point
    lowest: Rows  # its lowest row, which settles ties
    leaves: int
    root: int
    height: int  # the levels above the leaves


@inline
def _box_position(node: int) -> int:
    return 4 * node - 3 * (node & (LANES - 1))


@inline
def node_box(boxes: Floats, node: int) -> tuple[float, float, float, float]:
    at = _box_position(node)
    return item(boxes, at), item(boxes, at + LANES), item(boxes, at + 2 * LANES), item(boxes, at + 3 * LANES)


@inline
def sibling_boxes(boxes: Floats, first: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The boxes of the eight nodes from `first` on."""
    return (
        load(boxes, 4 * first, LANES),
        load(boxes, 4 * first + LANES, LANES),
        load(boxes, 4 * first + 2 * LANES, LANES),
        load(boxes, 4 * first + 3 * LANES, LANES),
    )


@inline
def _set_box(boxes: Floats, node: int, xmin: float, ymin: float, xmax: float, ymax: float) -> None:
    at = _box_position(node)
    boxes[at], boxes[at + LANES], boxes[at + 2 * LANES], boxes[at + 3 * LANES] = xmin, ymin, xmax, ymax


@kernel
def _enclose(tree: PointTree, count: int) -> None:
    """Pad the last leaf, and fill in the nodes."""
    xs, ys, rows, boxes, children, starts, stops, lowest, leaves, root, _ = tree
    for place in range(count, len(rows)):
        xs[place], ys[place], rows[place] = np.nan, np.nan, NO_ROW
    node, child, level_stop = 0, 0, leaves
    while node <= root:
        first = node
        for node in range(first, level_stop):
            if node < leaves:
                start = LANES * node
                x, y = load(xs, start, LANES), load(ys, start, LANES)
                xmin = xmax = where(x == x, x, xs[start])
                ymin = ymax = where(y == y, y, ys[start])
                low_rows, stop = load(rows, start, LANES), min(start + LANES, count)
            else:
                xmin, ymin, xmax, ymax = sibling_boxes(boxes, child)
                start, stop, low_rows = starts[child], stops[child + LANES - 1], load(lowest, child, LANES)
            _set_box(boxes, node, least(xmin), least(ymin), greatest(xmax), greatest(ymax))
            children[node], starts[node], stops[node], lowest[node] = child, start, stop, least(low_rows)
            child += LANES * (node >= leaves)
        node = level_stop
        while node % LANES:
            _set_box(boxes, node, np.inf, np.inf, -np.inf, -np.inf)
            children[node], starts[node], stops[node], lowest[node] = 0, count, count, NO_ROW
            node += 1
        level_stop = node + (node - first) // LANES


@inline
def _groups(count: int) -> int:
    return -(-count // LANES)


@kernel
def _blank_tree(count: int) -> PointTree:
    """Room for `count` points. The root is never a leaf."""
    leaves = width = _groups(count)
    root = height = 0
    while width > 1 or root == 0:
        width = _groups(width)
        root += LANES * width
        height += 1
    places, nodes = LANES * leaves, root + LANES
    xs, ys, rows = np.empty(places), np.empty(places), np.empty(places, np.int32)
    links = np.empty((4, nodes), np.int32)
    return PointTree(
        xs, ys, rows, np.empty(4 * nodes), links[0], links[1], links[2], links[3], leaves, root, height
    )


@kernel
def sorted_tree(points: Floats) -> PointTree:
    """The tree of at least one point."""
    tree = _blank_tree(len(points))
    sort_along_curve(points, RANKS, tree.rows, tree.xs, tree.ys)
    _enclose(tree, len(points))
    return tree


# A packet is one leaf of the queries' tree: eight queries that walk the points' tree together.
#
# Two tests prune the walk. The packet's box picks among a node's eight children at once. Each query's own
# limit then confirms a node, so that a packet which straddles a gap, or mixes radii, does not search it all.


class TreeSearch(NamedTuple):
    tree: PointTree
    queries: PointTree
    period: Period
    limits: Floats  # each query's squared radius by its place, and a negative one for padding
    skip_self: bool  # the queries are the points


class Packet(NamedTuple):
    x: Vector
    y: Vector
    box: BoxLanes
    period: Period


@inline
def load_packet(queries: PointTree, leaf: int, period: Period) -> Packet:
    x, y = load(queries.xs, LANES * leaf, LANES), load(queries.ys, LANES * leaf, LANES)
    return Packet(x, y, node_box(queries.boxes, leaf), period)


@inline
def to_siblings(packet: Packet, tree: PointTree, first: int) -> Vector:
    """The squared gap from the whole packet to each of the eight nodes from `first` on."""
    return squared_gap(packet.box, sibling_boxes(tree.boxes, first), packet.period)


@inline
def to_node(packet: Packet, tree: PointTree, node: int) -> Vector:
    """The squared gap from each query to `node`."""
    return squared_gap((packet.x, packet.y, packet.x, packet.y), node_box(tree.boxes, node), packet.period)


@inline
def to_point(packet: Packet, tree: PointTree, place: int) -> Vector:
    """The squared distance from each query to one point; NaN for padding."""
    return squared_length(packet.x - item(tree.xs, place), packet.y - item(tree.ys, place), packet.period)


@kernel
def without_stacks(search: TreeSearch, most: int) -> tuple[TreeSearch, Rows, Rows]:
    """`search` with only the lowest `most` rows of each stack of equal points.

    If the points ask, also return the rows that were dropped, and for each the last row that its stack kept.
    """
    tree, limits = search.tree, search.limits
    xs, ys, rows, count = tree.xs, tree.ys, tree.rows, tree.stops[tree.root]
    stride, has_stacks = max(most, _TALL_STACK), False
    for place in range(stride, count, stride):
        has_stacks |= (xs[place] == xs[place - stride]) & (ys[place] == ys[place - stride])
    if not has_stacks:
        return search, rows[:0], rows[:0]

    # The curve keeps a stack together, in row order.
    places, twins = np.empty(count, np.int32), np.empty(count, np.int32)
    kept = height = 0
    for place in range(count):
        is_stacked = place > 0 and xs[place] == xs[place - 1] and ys[place] == ys[place - 1]
        height = height + 1 if is_stacked else 1
        if height <= most:
            places[kept] = place
            kept += 1
        else:  # the dropped rows fill `places` from its end
            at = count - 1 - (place - kept)
            places[at], twins[at] = rows[place], rows[places[kept - 1]]

    thin = _blank_tree(kept)
    for at in range(kept):
        thin.xs[at], thin.ys[at], thin.rows[at] = xs[places[at]], ys[places[at]], rows[places[at]]
    _enclose(thin, kept)
    if not search.skip_self:
        return TreeSearch(thin, search.queries, search.period, limits, False), rows[:0], rows[:0]
    thin_limits = np.empty(len(thin.rows))
    for at in range(len(thin_limits)):
        thin_limits[at] = limits[places[at]] if at < kept else -1.0
    return TreeSearch(thin, thin, search.period, thin_limits, True), places[kept:], twins[kept:]
