"""The nearest points in a tree: by shortlists for a packet of queries, or else by a heap for each one."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.lanes import LANES, descending, greatest, item, lane_numbers
from mini2d._runtime.types import Floats, Ints, Rows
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
    prefetch,
    reinterpret,
    splat,
    sqrt,
    store,
    where,
)
from mini2d._spatial.heap import clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.points.metric import Period, shortest, squared_gap, squared_length
from mini2d._spatial.points.tree import (
    Packet,
    PointTree,
    TreeSearch,
    load_packet,
    node_box,
    sibling_boxes,
    to_node,
    to_point,
    to_siblings,
)

# The nearest points of one query, by a heap. It is exact for any `k` and any number of ties.
#
# Points, and nodes by their gap and lowest row, rank by distance first and row second.

STACK_SIZE = 12 * LANES  # no tree has more than ten levels


class Query(NamedTuple):
    x: float
    y: float
    limit: float  # squared
    skipped_row: int


@inline
def to_leaf(tree: PointTree, period: Period, query_point: Query, leaf: int) -> Vector:
    """The squared distance to each point of `leaf`; NaN for padding."""
    dx, dy = (
        load(tree.xs, LANES * leaf, LANES) - query_point.x,
        load(tree.ys, LANES * leaf, LANES) - query_point.y,
    )
    return squared_length(dx, dy, period)


@inline
def _push(lowest: Rows, nodes: Rows, gaps: Floats, bottom: int, top: int, node: int, gap: float) -> None:
    """Add a node among its siblings from `bottom` to `top`, keeping the most promising on top."""
    while top > bottom and ranks_before(gaps[top - 1], lowest[nodes[top - 1]], gap, lowest[node]):
        nodes[top], gaps[top] = nodes[top - 1], gaps[top - 1]
        top -= 1
    nodes[top], gaps[top] = node, gap


@part
def search_one(
    tree: PointTree,
    period: Period,
    query_point: Query,
    nodes: Rows,
    gaps: Floats,
    distances: Floats,
    rows: Ints,
) -> int:
    """Fill `distances` and `rows` from the nearest points within the limit, and say how many there are."""
    x, y, reach = query_point.x, query_point.y, math.sqrt(query_point.limit)
    clear_heap(distances, rows, reach)
    nodes[0], gaps[0] = tree.root, 0.0
    top, found = 1, 0
    while top:
        top -= 1
        node, bottom = nodes[top], top
        if not ranks_before(gaps[top], tree.lowest[node], distances[0], rows[0]):
            continue
        if node < tree.leaves:
            first = LANES * node
            squares = to_leaf(tree, period, query_point, node)
        else:
            first = tree.children[node]
            squares = squared_gap((x, y, x, y), sibling_boxes(tree.boxes, first), period)
        lengths = sqrt(squares)
        near = bits((lengths <= distances[0]) & (lengths < math.inf))
        while near:
            which = lowest_bit(near)
            near &= near - uint64(1)
            entry, length = first + int64(which), lane(lengths, which)
            if node >= tree.leaves:
                _push(tree.lowest, nodes, gaps, bottom, top, entry, length)
                top += 1
                continue
            row = int64(tree.rows[entry])
            found += row != query_point.skipped_row and offer(distances, rows, length, row)
    sort_heap(distances, rows)
    return min(found, len(rows))


# The kernel that finds the nearest points, for a packet at a time.
#
# Each lane keeps a sorted shortlist of 32-bit keys: a squared distance as a float32, in a unit that suits
# the packet, whose last bits are given over to a tag that says which point it is. Keys are sorted by minima
# and maxima alone, without a branch.
#
# Keys only choose the points, which are then measured and ranked in float64. The shortlist has one key to
# spare, and if that is too close to call, all the leaves that the packet visited are measured. A packet that
# runs out of tags, and a very long shortlist, go to the heap instead.

Keys = NDArray[np.uint32]

_NO_KEY = 0x7F000000  # about 1.7e38; greater squares and NaN never enter a shortlist
_LONGEST_SHORTLIST = 550  # its cost grows as the square of its length, and past this the heap is faster


@inline
def _unit(packet: Packet, tree: PointTree, home: int) -> float:
    """A squared length like those that the packet will meet, since float32 spans far less than float64."""
    xmin, ymin, xmax, ymax = node_box(tree.boxes, home)
    width, height = (
        max(xmax - packet.box[0], packet.box[2] - xmin),
        max(ymax - packet.box[1], packet.box[3] - ymin),
    )
    square = width * width + height * height
    return max(square, 1e-300) if square > 0 else 1.0


@inline
def _key(squares: Vector, tags: int, tag: int) -> Vector:
    return reinterpret(convert(squares, np.float32), np.uint32) & -tags | tag


@inline
def _square_of(keys: Vector) -> Vector:
    return convert(reinterpret(keys, np.float32), np.float64)


@inline
def _in_order(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return minimum(a, b), maximum(a, b)


@inline
def _offer_leaf(
    packet: Packet, tree: PointTree, leaf: int, scale: float, tags: int, first_tag: int, shortlist: Keys
) -> None:
    """Sift a leaf's points down every lane's shortlist, four at a time."""
    for half in range(0, LANES, 4):
        place, tag = LANES * leaf + half, first_tag + half
        a = _key(to_point(packet, tree, place) * scale, tags, tag)
        b = _key(to_point(packet, tree, place + 1) * scale, tags, tag + 1)
        c = _key(to_point(packet, tree, place + 2) * scale, tags, tag + 2)
        d = _key(to_point(packet, tree, place + 3) * scale, tags, tag + 3)
        for at in range(0, len(shortlist), LANES):
            kept, a = _in_order(load(shortlist, at, LANES), a)
            kept, b = _in_order(kept, b)
            kept, c = _in_order(kept, c)
            kept, d = _in_order(kept, d)
            store(shortlist, at, kept)


@inline
def _push_children(
    packet: Packet, tree: PointTree, node: int, widest: float, scale: float, stack: Rows, top: int
) -> int:
    """Stack the children within `widest`, nearest on top."""
    first = item(tree.children, node)
    gaps = to_siblings(packet, tree, first)
    keys = reinterpret(convert(gaps * scale, np.float32), np.int32) & -LANES | lane_numbers()
    store(stack, top, (descending(where(gaps <= widest, keys, -1)) & (LANES - 1)) + first)
    return top + int64(count_bits(bits(gaps <= widest)))


@inline
def _shortlist_packet(
    packet: Packet, limits: Vector, tree: PointTree, home: int, shortlist: Keys, visited: Rows, stack: Rows
) -> tuple[Vector, int, int]:
    """Fill the shortlists. Return tighter limits, the visits or -1, and a bit for each lane beyond doubt."""
    tags = LANES * len(visited)
    error = tags + 2  # of a key, from its tag and from rounding
    spare, unit = len(shortlist) - LANES, _unit(packet, tree, home)
    scale = 1 / unit
    for at in range(0, len(shortlist), LANES):
        store(shortlist, at, splat(np.uint32(_NO_KEY), LANES))

    # The leaves around `home` go first, to shrink the limits before the walk starts.
    low, high = max(home - 1, 0), min(home + 2, tree.leaves)
    stack[0] = tree.root
    top = seeds = 1 + high - low
    for at in range(1, top):
        stack[at] = low + at - 1
    visits = 0
    while top:
        top -= 1
        node = item(stack, top)
        seeds = min(seeds, top + 1)
        repeated = (seeds == 1) & (node >= low) & (node < high)
        if repeated | (bits(to_node(packet, tree, node) <= limits) == 0):
            continue
        if node >= tree.leaves:
            top = _push_children(packet, tree, node, greatest(limits), scale, stack, top)
            continue
        if visits == len(visited):
            return limits, -1, uint64(0)
        visited[uint64(visits)] = node
        _offer_leaf(packet, tree, node, scale, tags, LANES * visits, shortlist)
        visits += 1
        worst = load(shortlist, spare - LANES, LANES)
        limits = where(worst < _NO_KEY, minimum(_square_of(worst + error) * unit, limits), limits)
    return limits, visits, bits(_square_of(load(shortlist, spare, LANES) - error) * unit > limits)


@part
def _insert(distances: Floats, rows: Ints, found: int, distance: float, row: int) -> int:
    """Put a point among the `found` so far, in order. If there is no room, the worst is dropped."""
    rank = found
    while rank > 0:
        before = uint64(rank - 1)
        if not ranks_before(distance, row, distances[before], rows[before]):
            break
        if rank < len(rows):
            distances[uint64(rank)], rows[uint64(rank)] = distances[before], rows[before]
        rank -= 1
    if rank < len(rows):
        distances[uint64(rank)], rows[uint64(rank)] = distance, row
    return min(found + 1, len(rows))


@inline
def _tagged_place(key: int, visited: Rows) -> int:
    return LANES * item(visited, key >> 3 & (len(visited) - 1)) + (key & (LANES - 1))


@inline
def _read_shortlist(
    tree: PointTree,
    period: Period,
    query_point: Query,
    keys: Keys,
    visited: Rows,
    distances: Floats,
    rows: Ints,
) -> int:
    """Measure and rank the points of every eighth key but the last, and say how many there are."""
    found, furthest = 0, -1.0
    for at in range(0, len(keys) - LANES, LANES):
        key = int64(item(keys, at))
        if key == _NO_KEY:
            break
        place = _tagged_place(key, visited)
        row = int64(item(tree.rows, place))
        dx, dy = item(tree.xs, place) - query_point.x, item(tree.ys, place) - query_point.y
        if min(period) < math.inf:
            dx, dy = shortest(dx, period[0]), shortest(dy, period[1])
        square = dx * dx + dy * dy
        if (row == query_point.skipped_row) | (square > query_point.limit):
            continue
        distance = math.sqrt(square)
        if distance > furthest:
            distances[uint64(found)], rows[uint64(found)] = distance, row
            found, furthest = found + 1, distance
        else:
            found = _insert(distances, rows, found, distance, row)
    return found


@part
def _read_leaves(
    tree: PointTree, period: Period, query_point: Query, leaves: Rows, distances: Floats, rows: Ints
) -> int:
    """Like `_read_shortlist`, for all the points of `leaves`."""
    found = 0
    for at in range(len(leaves)):
        leaf = int64(leaves[at])
        squares, own_rows = to_leaf(tree, period, query_point, leaf), load(tree.rows, LANES * leaf, LANES)
        near = bits((squares <= query_point.limit) & (own_rows != query_point.skipped_row))
        if near == 0:
            continue
        lengths = sqrt(squares)
        if found == len(rows):  # most of a stack of equal points drops out here
            near &= bits(ranks_before(lengths, own_rows, item(distances, found - 1), item(rows, found - 1)))
        while near:
            which = lowest_bit(near)
            near &= near - uint64(1)
            found = _insert(distances, rows, found, lane(lengths, which), int64(lane(own_rows, which)))
    return found


@inline
def _nearest_leaf(shortlist: Keys, visited: Rows, otherwise: int) -> int:
    key = int64(shortlist[LANES - 1])
    return otherwise if key == _NO_KEY else _tagged_place(key, visited) // LANES


@kernel
def find_nearest(search: TreeSearch, start: int, stop: int, distances: Floats, indices: Ints) -> None:
    """Fill the rows of `distances` and `indices` for the packets from `start` to `stop`."""
    tree, queries, period, limits, skip_self = search
    k = indices.shape[1]
    wanted = min(k + skip_self, tree.stops[tree.root])  # a point finds itself, and is dropped at the end
    listed = wanted - skip_self
    most_visits = 64  # a power of two; more would leave the keys fewer bits
    while 2 * most_visits < wanted + 32:
        most_visits *= 2
    use_shortlist = wanted <= _LONGEST_SHORTLIST
    shortlist = np.empty(LANES * (wanted * use_shortlist + 1), np.uint32)
    visited = np.empty(most_visits, np.int32)
    stack, gaps = np.empty(STACK_SIZE, np.int32), np.empty(STACK_SIZE)
    home = 0
    for own in range(start, stop):
        packet, reaches = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        size, visits, sure = queries.stops[own] - LANES * own, -1, uint64(0)
        for query in range(size):
            row = item(queries.rows, LANES * own + query)
            prefetch(distances, k * row), prefetch(distances, k * row + k - 1)
            prefetch(indices, k * row), prefetch(indices, k * row + k - 1)
        if use_shortlist:
            home = own if skip_self else home
            reaches, visits, sure = _shortlist_packet(packet, reaches, tree, home, shortlist, visited, stack)
            home = _nearest_leaf(shortlist, visited, home)
        for query in range(size):
            row = item(queries.rows, LANES * own + query)
            x, y, skipped_row = lane(packet.x, query), lane(packet.y, query), row if skip_self else -1
            query_point = Query(x, y, lane(reaches, query), skipped_row)
            lengths, rows = distances[uint64(row), :listed], indices[uint64(row), :listed]
            if sure >> uint64(query) & uint64(1):
                found = _read_shortlist(tree, period, query_point, shortlist[query:], visited, lengths, rows)
            elif visits >= 0:
                found = _read_leaves(tree, period, query_point, visited[:visits], lengths, rows)
            else:
                found = search_one(tree, period, query_point, stack, gaps, lengths, rows)
            for rank in range(found, k):
                distances[row, rank], indices[row, rank] = math.inf, -1
