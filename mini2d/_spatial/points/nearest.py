"""The nearest points in a tree: by shortlists for a packet of queries, or else by a heap for each one.

Each lane of a packet keeps a sorted shortlist of 32-bit keys. A key is a squared distance as a float32, in a
unit that suits the packet, whose last bits are given over to a tag that says which point it is. Keys are
sorted by minima and maxima alone, without a branch.

Keys only choose the points, which are then ranked in float64. The shortlist has one key to spare, and if that
is too close to call, the other points that the packet measured are ranked too. A packet that runs out of
tags, and a very long shortlist, go to the heap instead, which is exact for any `k` and any number of ties.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, descending, greatest, item, lane_numbers
from mini2d._runtime.types import Floats, Ints, Rows, Words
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
from mini2d._spatial.points.metric import OPEN, squared_gap
from mini2d._spatial.points.search import (
    Columns,
    Packet,
    Queue,
    Search,
    Tree,
    leaves_in_reach,
    load_packet,
    node_box,
    sibling_boxes,
    to_node,
    to_places,
    to_point,
    to_siblings,
)

_STACK_SIZE = 12 * LANES  # no tree has more than ten levels
_MOST_QUEUED = 56  # nodes, in a walk that goes breadth first
_RANKS_PER_WIDTH = 14  # for so many, a walk starts with one more leaf on either side
_NO_KEY = 0x7F800000  # infinity; NaN is greater, so neither ever enters a shortlist
_LONGEST_SHORTLIST = 550  # its cost grows as the square of its length, and past this the heap is faster

# For each point of a leaf and each lane, the last bits of the tag. In the second table, for the packet's own
# leaf, a lane's own point gets all bits, and so no place in the shortlist.
_POINT_TAGS = np.broadcast_to(np.arange(LANES, dtype=np.uint32)[:, None], (2, LANES, LANES)).copy()
np.fill_diagonal(_POINT_TAGS[1], 2**32 - 1)


class Workspace(NamedTuple):
    """The shortlist and the ranked arrays hold a rank of all eight lanes at a time."""

    shortlist: Words
    visited: Rows  # the leaves that the tags refer to
    squares: Floats  # for each tag, from all eight lanes
    rows: Ints  # for each tag
    ranked_distances: Floats
    ranked_rows: Ints
    queue: Queue  # whose nodes are a stack in a walk that goes depth first
    gaps: Floats  # beside that stack


# The heap. Points, and nodes by their gap and lowest row, rank by distance first and row second.


@inline
def _push(lowest: Rows, nodes: Rows, gaps: Floats, bottom: int, top: int, node: int, gap: float) -> None:
    """Add a node among its siblings from `bottom` to `top`, keeping the most promising on top."""
    while top > bottom and ranks_before(gaps[top - 1], lowest[nodes[top - 1]], gap, lowest[node]):
        nodes[top], gaps[top] = nodes[top - 1], gaps[top - 1]
        top -= 1
    nodes[top], gaps[top] = node, gap


@bare_kernel
def _search_by_heap(
    search: Search, place: int, limit: float, work: Workspace, distances: Floats, rows: Ints
) -> int:
    """Fill `distances` and `rows` for the query at `place`, and say how many are within the squared limit."""
    tree, nodes, gaps = search.tree, work.queue.nodes, work.gaps
    x, y = search.queries.xs[place], search.queries.ys[place]
    own_row = search.queries.rows[place] if search.skip_self else -1
    clear_heap(distances, rows, math.sqrt(limit))
    nodes[0], gaps[0] = tree.root, 0.0
    top, found = 1, 0
    while top:
        top -= 1
        node, bottom = nodes[top], top
        if not ranks_before(gaps[top], tree.lowest[node], distances[0], rows[0]):
            continue
        if node < tree.leaves:
            first = LANES * node
            lengths = sqrt(to_places(x, y, search.points, first, search.period))
        else:
            first = tree.children[node]
            lengths = sqrt(squared_gap((x, y, x, y), sibling_boxes(tree.boxes, first), search.period))
        near = bits((lengths <= distances[0]) & (lengths < math.inf))
        while near:
            which = int64(lowest_bit(near))
            near &= near - uint64(1)
            if node < tree.leaves:
                row = int64(search.points.rows[first + which])
                found += row != own_row and offer(distances, rows, lane(lengths, which), row)
            else:
                _push(tree.lowest, nodes, gaps, bottom, top, first + which, lane(lengths, which))
                top += 1
    sort_heap(distances, rows)
    return min(found, len(rows))


# The shortlists.


class Shortlisted(NamedTuple):
    """What a packet's walk found. The last two are squared distances, one for each lane."""

    is_complete: bool  # or else the packet ran out of tags
    visits: int
    limits: Vector  # no wanted point is further
    floors: Vector  # every point that is nearer is in the shortlist


@inline
def _unit(packet: Packet, tree: Tree, home: int) -> float:
    """A squared length like those that the packet will meet, since float32 spans far less than float64."""
    xmin, ymin, xmax, ymax = node_box(tree.boxes, home)
    width = max(xmax - packet.box[0], packet.box[2] - xmin)
    height = max(ymax - packet.box[1], packet.box[3] - ymin)
    square = width * width + height * height
    return max(square, 1e-300) if square > 0 else 1.0


@inline
def _square_of(keys: Vector) -> Vector:
    return convert(reinterpret(keys, np.float32), np.float64)


@inline
def _key_error(work: Workspace) -> int:
    """How far a key may be from its square, by its tag and by rounding."""
    return len(work.rows) + 2


@inline
def _tightened(limits: Vector, unit: float, work: Workspace) -> Vector:
    """No more than the worst that each shortlist keeps. `_NO_KEY` becomes NaN, which changes nothing."""
    worst = load(work.shortlist, len(work.shortlist) - 2 * LANES, LANES)
    return minimum(_square_of(worst + _key_error(work)) * unit, limits)


@inline
def _in_order(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return minimum(a, b), maximum(a, b)


@inline
def _offer_leaf(
    packet: Packet, points: Columns, leaf: int, is_own: bool, scale: float, visit: int, work: Workspace
) -> None:
    """Note a leaf's rows and squares under its tags, and sift its keys down every lane's shortlist."""
    shortlist, first_tag = work.shortlist, LANES * visit
    work.visited[uint64(visit)] = leaf
    store(work.rows, first_tag, convert(load(points.rows, LANES * leaf, LANES), np.int64))

    def keys_of(point: int) -> Vector:
        squares = to_point(packet, points, LANES * leaf + point)
        store(work.squares, LANES * (first_tag + point), squares)
        tags = load(_POINT_TAGS, LANES * (LANES * is_own + point), LANES) | first_tag
        return reinterpret(convert(squares * scale, np.float32), np.uint32) & -len(work.rows) | tags

    a, b, c, d = keys_of(0), keys_of(1), keys_of(2), keys_of(3)
    e, f, g, h = keys_of(4), keys_of(5), keys_of(6), keys_of(7)
    for at in range(0, len(shortlist), LANES):
        kept, a = _in_order(load(shortlist, at, LANES), a)
        kept, b = _in_order(kept, b)
        kept, c = _in_order(kept, c)
        kept, d = _in_order(kept, d)
        kept, e = _in_order(kept, e)
        kept, f = _in_order(kept, f)
        kept, g = _in_order(kept, g)
        kept, h = _in_order(kept, h)
        store(shortlist, at, kept)


@inline
def _push_children(
    packet: Packet, tree: Tree, node: int, widest: float, scale: float, stack: Rows, top: int
) -> int:
    """Stack a node's children within `widest`, nearest on top."""
    first = item(tree.children, node)
    gaps = to_siblings(packet, tree, first)
    keys = reinterpret(convert(gaps * scale, np.float32), np.int32) & -LANES | lane_numbers()
    store(stack, top, (descending(where(gaps <= widest, keys, -1)) & (LANES - 1)) + first)
    return top + int64(count_bits(bits(gaps <= widest)))


@inline
def _shortlist_packet(
    packet: Packet, limits: Vector, search: Search, home: int, work: Workspace
) -> Shortlisted:
    """Walk the tree, and fill the shortlists."""
    shortlist, stack, tree = work.shortlist, work.queue.nodes, search.tree
    spare, unit = len(shortlist) - LANES, _unit(packet, tree, home)
    scale = 1 / unit
    for at in range(0, len(shortlist), LANES):
        store(shortlist, at, splat(np.uint32(_NO_KEY), LANES))

    # The leaves around `home` go first, to shrink the limits before the walk starts.
    width = spare // (_RANKS_PER_WIDTH * LANES) + 1
    low, high = max(home - width, 0), min(home + width + 1, tree.leaves)
    for leaf in range(low, high):
        _offer_leaf(packet, search.points, leaf, search.skip_self & (leaf == home), scale, leaf - low, work)
    visits, limits = high - low, _tightened(limits, unit, work)

    # Tight limits leave few leaves, which are quickest to list breadth first. Otherwise go depth first.
    is_listed, top = leaves_in_reach(packet, limits, tree, (low, high), work.queue, _MOST_QUEUED)
    if not is_listed:
        stack[0], top = tree.root, 1
    while top:
        top -= 1
        node = int64(item(stack, top))
        if bits(to_node(packet, tree, node) <= limits) == 0 or low <= node < high:
            continue
        if node >= tree.leaves:
            top = _push_children(packet, tree, node, greatest(limits), scale, stack, top)
        elif visits == len(work.visited):
            return Shortlisted(False, visits, limits, limits)
        else:
            _offer_leaf(packet, search.points, node, False, scale, visits, work)
            visits, limits = visits + 1, _tightened(limits, unit, work)

    # A spare key of about 0 wraps round to NaN here, and so gives a floor of 0.
    floors = maximum(_square_of(load(shortlist, spare, LANES) - _key_error(work)) * unit, 0.0)
    return Shortlisted(True, visits, limits, floors)


@inline
def _insert(work: Workspace, hole: int, squares: Vector, row: Vector, counts: Vector) -> None:
    """Put a point in each lane's ranking at `hole`, and move it forward to its place if it `counts` there."""
    distances, rows = work.ranked_distances, work.ranked_rows
    distance, row = where(counts, sqrt(squares), math.inf), where(counts, row, -1)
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
def _rank(found: Shortlisted, own_rows: Vector, work: Workspace) -> None:
    """Sort each lane's nearest points by their float64 distances."""
    # The keys have sorted all but ties and near ties, so these points seldom move.
    spare = len(work.shortlist) - LANES
    for at in range(0, spare, LANES):
        keys = load(work.shortlist, at, LANES)
        tags = keys & len(work.rows) - 1
        squares, rows = gather(work.squares, tags * LANES + counting_from(0)), gather(work.rows, tags)
        counts = (keys != _NO_KEY) & (squares <= found.limits) & (squares < found.floors)
        _insert(work, at, squares, rows, counts)

    # Where the spare key is too close to call, all that was measured beyond the floor competes.
    for tag in range(LANES * found.visits if bits(found.floors <= found.limits) else 0):
        squares, rows = load(work.squares, LANES * tag, LANES), splat(item(work.rows, tag), LANES)
        counts = (squares >= found.floors) & (squares <= found.limits) & (rows != own_rows)
        if bits(counts):
            _insert(work, spare, squares, rows, counts)


@inline
def _nearest_leaf(work: Workspace, otherwise: int) -> int:
    """The leaf of the last lane's nearest point."""
    key = int64(work.shortlist[LANES - 1])
    return otherwise if key == _NO_KEY else int64(item(work.visited, key >> 3 & len(work.visited) - 1))


@bare_kernel
def _answer_packets(
    search: Search, start: int, stop: int, wanted: int, work: Workspace, distances: Floats, indices: Ints
) -> None:
    queries, k, home = search.queries, indices.shape[1], int64(0)
    for first in range(start, stop, LANES):
        # Start fetching the rows of the result, which lie anywhere.
        packet, limits = load_packet(queries, search.period, search.limits, first)
        size, is_ranked = min(stop - first, LANES), False
        for query in range(size):
            row = item(queries.rows, first + query)
            for rank in range(0, k + LANES - 1, LANES):
                prefetch(distances, k * row + min(rank, k - 1))
                prefetch(indices, k * row + min(rank, k - 1))

        # Shortlist and rank the points of all eight queries.
        if wanted <= _LONGEST_SHORTLIST:
            home = first // LANES if search.skip_self else home
            if min(search.period) < math.inf:
                found = _shortlist_packet(packet, limits, search, home, work)
            else:  # compiled apart, without the arithmetic of wrapping
                open_packet = Packet(packet.x, packet.y, packet.box, OPEN)
                found = _shortlist_packet(open_packet, limits, search, home, work)
            is_ranked, limits, home = found.is_complete, found.limits, _nearest_leaf(work, home)
            if is_ranked:
                own_rows = convert(load(queries.rows, first, LANES), np.int64)
                _rank(found, own_rows if search.skip_self else splat(-1, LANES), work)

        # Copy each query's answer, or else search with the heap.
        for query in range(size):
            row, count = uint64(item(queries.rows, first + query)), wanted
            if is_ranked:
                for rank in range(wanted):
                    at = uint64(LANES * rank + query)
                    distances[row, uint64(rank)] = work.ranked_distances[at]
                    indices[row, uint64(rank)] = work.ranked_rows[at]
            else:
                lengths, rows = distances[row, :wanted], indices[row, :wanted]
                count = _search_by_heap(search, first + query, lane(limits, query), work, lengths, rows)
            for rank in range(count, k):
                distances[row, rank], indices[row, rank] = math.inf, -1


@kernel
def find_nearest(search: Search, start: int, stop: int, distances: Floats, indices: Ints) -> None:
    """Fill the rows of `distances` and `indices` for the queries from place `start` to `stop`."""
    wanted = min(indices.shape[1], search.points.size - search.skip_self)
    most_visits = 64  # a power of two; more would leave the keys fewer bits
    while 2 * most_visits < min(wanted, _LONGEST_SHORTLIST) + 32:
        most_visits *= 2
    keys = LANES * (wanted + 1 if wanted <= _LONGEST_SHORTLIST else 1)
    work = Workspace(
        shortlist=np.empty(keys, np.uint32),
        visited=np.zeros(most_visits, np.int32),
        squares=np.empty(LANES * LANES * most_visits),
        rows=np.empty(LANES * most_visits, np.int64),
        ranked_distances=np.empty(keys),
        ranked_rows=np.empty(keys, np.int64),
        queue=Queue(np.empty(_STACK_SIZE, np.int32), np.empty(_STACK_SIZE, np.int32)),
        gaps=np.empty(_STACK_SIZE),
    )
    _answer_packets(search, start, stop, wanted, work, distances, indices)


@bare_kernel
def copy_to_twins(twins: Rows, distances: Floats, indices: Ints) -> None:
    """Answer for the points that `nearest_search` dropped. Each finds the points that its twin does."""
    for at in range(len(twins)):
        dropped, twin = uint64(twins[at, 0]), uint64(twins[at, 1])
        for rank in range(indices.shape[1]):
            distances[dropped, rank], indices[dropped, rank] = 0.0, indices[twin, rank]
