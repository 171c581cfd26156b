"""The nearest points in a tree: by shortlists for a packet of queries, or else by a heap for each one."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, descending, greatest, item, lane_numbers
from mini2d._runtime.types import Floats, Ints, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    gather,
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
from mini2d._spatial.collect import counting_from
from mini2d._spatial.heap import clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.points.metric import OPEN, Period, squared_gap, squared_length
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
def to_leaf(tree: PointTree, period: Period, query: Query, leaf: int) -> Vector:
    """The squared distance to each point of `leaf`; NaN for padding."""
    dx, dy = (
        load(tree.xs, LANES * leaf, LANES) - query.x,
        load(tree.ys, LANES * leaf, LANES) - query.y,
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
    query: Query,
    nodes: Rows,
    gaps: Floats,
    distances: Floats,
    rows: Ints,
) -> int:
    """Fill `distances` and `rows` from the nearest points within the limit, and say how many there are."""
    x, y, reach = query.x, query.y, math.sqrt(query.limit)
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
            squares = to_leaf(tree, period, query, node)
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
            found += row != query.skipped_row and offer(distances, rows, length, row)
    sort_heap(distances, rows)
    return min(found, len(rows))


# The kernel that finds the nearest points, for a packet at a time.
#
# Each lane keeps a sorted shortlist of 32-bit keys: a squared distance as a float32, in a unit that suits
# the packet, whose last bits are given over to a tag that says which point it is. Keys are sorted by minima
# and maxima alone, without a branch.
#
# Keys only choose the points, which are then ranked in float64. The shortlist has one key to spare, and if
# that is too close to call, the other points that the packet measured are ranked too. A packet that runs out
# of tags, and a very long shortlist, go to the heap instead.

Keys = NDArray[np.uint32]

_NO_KEY = 0x7F000000  # about 1.7e38; greater squares and NaN never enter a shortlist
_LONGEST_SHORTLIST = 550  # its cost grows as the square of its length, and past this the heap is faster


class Workspace(NamedTuple):
    """The shortlist and the ranked arrays hold a rank of all eight lanes at a time."""

    shortlist: Keys
    visited: Rows  # the leaves that the tags refer to
    squares: Floats  # for each tag, from all eight lanes
    rows: Rows  # for each tag
    ranked_distances: Floats
    ranked_rows: Rows
    stack: Rows
    gaps: Floats  # beside the stack


class Shortlisted(NamedTuple):
    """What a packet's walk found. The last two are squared distances, one for each lane."""

    is_complete: bool  # or else the packet ran out of tags
    visits: int
    limits: Vector  # no wanted point is further
    floors: Vector  # every point that is nearer is in the shortlist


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
def _square_of(keys: Vector) -> Vector:
    return convert(reinterpret(keys, np.float32), np.float64)


@inline
def _in_order(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return minimum(a, b), maximum(a, b)


@inline
def _measured(packet: Packet, tree: PointTree, place: int, scale: float, tag: int, work: Workspace) -> Vector:
    """The keys of one point, whose squares are noted under its tag."""
    squares = to_point(packet, tree, place)
    store(work.squares, LANES * tag, squares)
    return reinterpret(convert(squares * scale, np.float32), np.uint32) & -len(work.rows) | tag


@inline
def _offer_leaf(
    packet: Packet, tree: PointTree, leaf: int, scale: float, first_tag: int, work: Workspace
) -> None:
    """Sift a leaf's points down every lane's shortlist, four at a time."""
    shortlist = work.shortlist
    store(work.rows, first_tag, load(tree.rows, LANES * leaf, LANES))
    for half in range(0, LANES, 4):
        place, tag = LANES * leaf + half, first_tag + half
        a = _measured(packet, tree, place, scale, tag, work)
        b = _measured(packet, tree, place + 1, scale, tag + 1, work)
        c = _measured(packet, tree, place + 2, scale, tag + 2, work)
        d = _measured(packet, tree, place + 3, scale, tag + 3, work)
        for at in range(0, len(shortlist), LANES):
            kept, a = _in_order(load(shortlist, at, LANES), a)
            kept, b = _in_order(kept, b)
            kept, c = _in_order(kept, c)
            kept, d = _in_order(kept, d)
            store(shortlist, at, kept)


@inline
def _push_children(gaps: Vector, wanted: Vector, first: int, scale: float, stack: Rows, top: int) -> int:
    """Stack those of the eight nodes from `first` on that are `wanted`, nearest on top."""
    keys = reinterpret(convert(gaps * scale, np.float32), np.int32) & -LANES | lane_numbers()
    store(stack, top, (descending(where(wanted, keys, -1)) & (LANES - 1)) + first)
    return top + int64(count_bits(bits(wanted)))


@inline
def _open_node(
    packet: Packet, tree: PointTree, node: int, home: int, widest: float, scale: float, stack: Rows, top: int
) -> int:
    """Stack a node's children within `widest`, but for the leaves around `home`.

    From the root, it goes straight on toward `home` for as long as that way is the nearest. The way is known
    beforehand, so the processor works on all its levels at once.
    """
    shift = 3 * (tree.height - 1) if node == tree.root else 0
    while True:
        first, toward_home = item(tree.children, node), home >> shift & LANES - 1
        gaps, children = to_siblings(packet, tree, first), lane_numbers() + first
        goes_on = shift > 0 and bits(gaps == 0.0) >> uint64(toward_home) & uint64(1) != 0
        low = first + toward_home if goes_on else home - 1
        high = low + 1 if goes_on else min(home + 2, tree.leaves)
        wanted = (gaps <= widest) & ((children < low) | (children >= high))
        if bits(wanted):
            top = _push_children(gaps, wanted, first, scale, stack, top)
        if not goes_on:
            return top
        node, shift = low, shift - 3


@inline
def _shortlist_packet(
    packet: Packet, limits: Vector, tree: PointTree, home: int, work: Workspace
) -> Shortlisted:
    """Walk the tree, and fill the shortlists."""
    shortlist, visited, stack = work.shortlist, work.visited, work.stack
    error = len(work.rows) + 2  # of a key, from its tag and from rounding
    spare, unit = len(shortlist) - LANES, _unit(packet, tree, home)
    scale = 1 / unit
    for at in range(0, len(shortlist), LANES):
        store(shortlist, at, splat(np.uint32(_NO_KEY), LANES))

    # The leaves around `home` go first, to shrink the limits before the walk starts.
    low, high = max(home - 1, 0), min(home + 2, tree.leaves)
    stack[0] = tree.root
    top = 1 + high - low
    for at in range(1, top):
        stack[at] = low + at - 1
    visits = 0
    while top:
        top -= 1
        node = item(stack, top)
        if bits(to_node(packet, tree, node) <= limits) == 0:
            continue
        if node >= tree.leaves:
            top = _open_node(packet, tree, int64(node), home, greatest(limits), scale, stack, top)
            continue

        # Offer a leaf to the shortlists, and tighten the limits to the worst that they keep.
        if visits == len(visited):
            return Shortlisted(False, visits, limits, limits)
        visited[uint64(visits)] = node
        _offer_leaf(packet, tree, node, scale, LANES * visits, work)
        visits += 1
        worst = load(shortlist, spare - LANES, LANES)
        limits = where(worst < _NO_KEY, minimum(_square_of(worst + error) * unit, limits), limits)

    # A spare key of about 0 wraps round to NaN here, and so gives a floor of 0.
    floors = maximum(_square_of(load(shortlist, spare, LANES) - error) * unit, 0.0)
    return Shortlisted(True, visits, limits, floors)


@inline
def _insert(work: Workspace, hole: int, distance: Vector, row: Vector) -> None:
    """Put a point in each lane's ranking at `hole`, and move it forward to its place."""
    distances, rows = work.ranked_distances, work.ranked_rows
    while hole:
        other_distance, other_row = load(distances, hole - LANES, LANES), load(rows, hole - LANES, LANES)
        swaps = ranks_before(distance, row, other_distance, other_row)
        if not bits(swaps):
            break
        store(distances, hole, where(swaps, other_distance, distance))
        store(rows, hole, where(swaps, other_row, row))
        distance, row = where(swaps, distance, other_distance), where(swaps, row, other_row)
        hole -= LANES
    store(distances, hole, distance)
    store(rows, hole, row)


@inline
def _as_ranked(squares: Vector, rows: Vector, counts: Vector, own_rows: Vector) -> tuple[Vector, Vector]:
    """The distance and row by which each point ranks. A lane's own goes first, and those left out last."""
    return where(counts, where(rows == own_rows, -1.0, sqrt(squares)), math.inf), where(counts, rows, -1)


@inline
def _rank(found: Shortlisted, own_rows: Vector, work: Workspace) -> None:
    """Sort each lane's nearest points by their float64 distances."""
    # The keys have sorted all but ties and near ties, so these points seldom move.
    spare = len(work.shortlist) - LANES
    for at in range(0, spare, LANES):
        keys = load(work.shortlist, at, LANES)
        tags = keys & len(work.rows) - 1
        squares, rows = gather(work.squares, tags * LANES + counting_from(0)), gather(work.rows, tags)
        counts = (keys != _NO_KEY) & (squares <= found.limits) & (squares < found.floors)
        distances, rows = _as_ranked(squares, rows, counts, own_rows)
        _insert(work, at, distances, rows)

    # Where the spare key is too close to call, all that was measured beyond the floor competes.
    for tag in range(LANES * found.visits if bits(found.floors <= found.limits) else 0):
        squares = load(work.squares, LANES * tag, LANES)
        counts = (squares >= found.floors) & (squares <= found.limits)
        if bits(counts):
            distances, rows = _as_ranked(squares, splat(item(work.rows, tag), LANES), counts, own_rows)
            _insert(work, spare, distances, rows)


@inline
def _nearest_leaf(work: Workspace, otherwise: int) -> int:
    """The leaf of the last lane's nearest point."""
    key = int64(work.shortlist[LANES - 1])
    return otherwise if key == _NO_KEY else int64(item(work.visited, key >> 3 & len(work.visited) - 1))


@bare_kernel
def _answer_packets(
    search: TreeSearch, start: int, stop: int, work: Workspace, distances: Floats, indices: Ints
) -> None:
    tree, queries, period, limits, skip_self = search
    k, wanted, home = indices.shape[1], _wanted(search, indices.shape[1]), int64(0)
    listed = wanted - skip_self
    for own in range(start, stop):
        # Start fetching the rows of the result, which lie anywhere.
        packet, reaches = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        size, is_ranked = queries.stops[own] - LANES * own, False
        for query in range(size):
            row = item(queries.rows, LANES * own + query)
            prefetch(distances, k * row), prefetch(distances, k * row + k - 1)
            prefetch(indices, k * row), prefetch(indices, k * row + k - 1)

        # Shortlist and rank the points of all eight queries.
        if wanted <= _LONGEST_SHORTLIST:
            home = own if skip_self else home
            if min(period) < math.inf:
                found = _shortlist_packet(packet, reaches, tree, home, work)
            else:  # compiled apart, without the arithmetic of wrapping
                found = _shortlist_packet(
                    Packet(packet.x, packet.y, packet.box, OPEN), reaches, tree, home, work
                )
            is_ranked, reaches, home = found.is_complete, found.limits, _nearest_leaf(work, home)
            if is_ranked:
                own_rows = load(queries.rows, LANES * own, LANES) if skip_self else splat(np.int32(-1), LANES)
                _rank(found, own_rows, work)

        # Copy each query's answer, or else search with the heap.
        for query in range(size):
            row, count = uint64(item(queries.rows, LANES * own + query)), listed
            if is_ranked:
                for rank in range(listed):
                    at = uint64(LANES * (rank + skip_self) + query)
                    distances[row, uint64(rank)] = work.ranked_distances[at]
                    indices[row, uint64(rank)] = work.ranked_rows[at]
            else:
                skipped_row = int64(row) if skip_self else -1
                one = Query(lane(packet.x, query), lane(packet.y, query), lane(reaches, query), skipped_row)
                lengths, rows = distances[row, :listed], indices[row, :listed]
                count = search_one(tree, period, one, work.stack, work.gaps, lengths, rows)
            for rank in range(count, k):
                distances[row, rank], indices[row, rank] = math.inf, -1


@inline
def _wanted(search: TreeSearch, k: int) -> int:
    """A point finds itself, and is dropped at the end."""
    return min(k + search.skip_self, search.tree.stops[search.tree.root])


@kernel
def find_nearest(search: TreeSearch, start: int, stop: int, distances: Floats, indices: Ints) -> None:
    """Fill the rows of `distances` and `indices` for the packets from `start` to `stop`."""
    wanted = _wanted(search, indices.shape[1])
    most_visits = 64  # a power of two; more would leave the keys fewer bits
    while 2 * most_visits < min(wanted, _LONGEST_SHORTLIST) + 32:
        most_visits *= 2
    keys = LANES * (wanted * (wanted <= _LONGEST_SHORTLIST) + 1)
    work = Workspace(
        np.empty(keys, np.uint32),
        np.zeros(most_visits, np.int32),
        np.empty(LANES * LANES * most_visits),
        np.empty(LANES * most_visits, np.int32),
        np.empty(keys),
        np.empty(keys, np.int32),
        np.empty(STACK_SIZE, np.int32),
        np.empty(STACK_SIZE),
    )
    _answer_packets(search, start, stop, work, distances, indices)


@bare_kernel
def copy_to_twins(dropped: Rows, twins: Rows, distances: Floats, indices: Ints) -> None:
    """Answer for the points that `without_stacks` dropped. Each finds the points that its twin does."""
    for at in range(len(dropped)):
        for rank in range(indices.shape[1]):
            distances[dropped[at], rank], indices[dropped[at], rank] = 0.0, indices[twins[at], rank]
