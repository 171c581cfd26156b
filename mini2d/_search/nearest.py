"""The kernel that finds the nearest points, for a packet at a time.

Each lane keeps a sorted shortlist of 32-bit keys: a squared distance as a float32, whose last bits are given
over to a tag that says which point it is. Keys are sorted by minima and maxima alone, without a branch.
They only choose the points, which are then measured and ranked in float64. The shortlist has one key to
spare, and if that is too close to call, the query goes to the heap instead.
"""

import math

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from mini2d._arrays import Floats, Ints
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from mini2d._search.curve import Rows
from mini2d._search.heap import STACK_SIZE, ranks_before, search_one
from mini2d._search.lanes import LANES, descending, greatest, item, lane_numbers, reinterpret
from mini2d._search.metric import Period, shortest
from mini2d._search.packets import Packet, load_packet, to_node, to_point, to_siblings
from mini2d._search.tree import Tree

Keys = NDArray[np.uint32]

_NO_KEY = 0x7F000000  # about 1.7e38; greater squares and NaN never enter a shortlist
_LONGEST_SHORTLIST = 300  # its cost grows as the square of its length, and past this the heap is faster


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
def _offer_leaf(packet: Packet, tree: Tree, leaf: int, tags: int, first_tag: int, shortlist: Keys) -> None:
    """Sift a leaf's points down every lane's shortlist, four at a time."""
    for half in range(0, LANES, 4):
        place, tag = LANES * leaf + half, first_tag + half
        a = _key(to_point(packet, tree, place), tags, tag)
        b = _key(to_point(packet, tree, place + 1), tags, tag + 1)
        c = _key(to_point(packet, tree, place + 2), tags, tag + 2)
        d = _key(to_point(packet, tree, place + 3), tags, tag + 3)
        for at in range(0, len(shortlist), LANES):
            kept, a = _in_order(load(shortlist, at, LANES), a)
            kept, b = _in_order(kept, b)
            kept, c = _in_order(kept, c)
            kept, d = _in_order(kept, d)
            store(shortlist, at, kept)


@inline
def _push_children(packet: Packet, tree: Tree, node: int, widest: float, stack: Rows, top: int) -> int:
    """Stack the children within `widest`, nearest on top."""
    first = item(tree.children, node)
    gaps = to_siblings(packet, tree, first)
    keys = reinterpret(convert(gaps, np.float32), np.int32) & -LANES | lane_numbers()
    store(stack, top, (descending(where(gaps <= widest, keys, -1)) & (LANES - 1)) + first)
    return top + np.int64(count_bits(bits(gaps <= widest)))


@inline
def _shortlist_packet(
    packet: Packet, limits: Vector, tree: Tree, home: int, shortlist: Keys, visited: Rows, stack: Rows
) -> tuple[Vector, int]:
    """Fill the shortlists. Return each lane's squared reach, and a bit for each lane that is beyond doubt."""
    tags = LANES * len(visited)
    error = tags + 2  # of a key, from its tag and from rounding
    spare = len(shortlist) - LANES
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
            top = _push_children(packet, tree, node, greatest(limits), stack, top)
            continue
        if visits == len(visited):
            return limits, uint64(0)
        visited[uint64(visits)] = node
        _offer_leaf(packet, tree, node, tags, LANES * visits, shortlist)
        visits += 1
        worst = load(shortlist, spare - LANES, LANES)
        limits = where(worst < _NO_KEY, minimum(_square_of(worst + error), limits), limits)
    return limits, bits(_square_of(load(shortlist, spare, LANES) - error) > limits)


@inline
def _read_shortlist(
    packet: Packet,
    query: int,
    limit: float,
    skipped_row: int,
    tree: Tree,
    shortlist: Keys,
    visited: Rows,
    distances: Floats,
    rows: Ints,
) -> int:
    """Measure and rank one lane's points, and say how many there are."""
    x, y = lane(packet.x, query), lane(packet.y, query)
    found = 0
    for at in range(query, len(shortlist) - LANES, LANES):
        key = np.int64(item(shortlist, at))
        if key == _NO_KEY:
            break
        place = LANES * item(visited, key >> 3 & (len(visited) - 1)) + (key & (LANES - 1))
        row = item(tree.rows, place)
        dx = shortest(item(tree.xs, place) - x, packet.period[0])
        dy = shortest(item(tree.ys, place) - y, packet.period[1])
        square = dx * dx + dy * dy
        if row == skipped_row or square > limit:
            continue
        distance, rank = math.sqrt(square), found
        while rank and ranks_before(distance, row, item(distances, rank - 1), item(rows, rank - 1)):
            distances[uint64(rank)], rows[uint64(rank)] = item(distances, rank - 1), item(rows, rank - 1)
            rank -= 1
        distances[uint64(rank)], rows[uint64(rank)] = distance, row
        found += 1
    return found


@inline
def _nearest_leaf(shortlist: Keys, visited: Rows, otherwise: int) -> int:
    key = np.int64(shortlist[LANES - 1])
    return otherwise if key == _NO_KEY else visited[key >> 3 & (len(visited) - 1)]


@kernel
def find_nearest(
    tree: Tree,
    queries: Tree,
    period: Period,
    limits: Floats,
    skip_self: bool,
    start: int,
    stop: int,
    distances: Floats,
    indices: Ints,
) -> None:
    """Fill the rows of `distances` and `indices` for the packets from `start` to `stop`."""
    k = indices.shape[1]
    wanted = min(k + skip_self, tree.stops[tree.root])  # a point finds itself, and is dropped at the end
    most_visits = 64  # a power of two; more would leave the keys fewer bits
    while most_visits < wanted:
        most_visits *= 2
    use_shortlist = wanted <= _LONGEST_SHORTLIST
    shortlist, visited = (
        np.empty(LANES * (wanted * use_shortlist + 1), np.uint32),
        np.empty(most_visits, np.int32),
    )
    stack, gaps = np.empty(STACK_SIZE, np.int32), np.empty(STACK_SIZE)
    home = 0
    for own in range(start, stop):
        packet, reaches = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        size, sure = queries.stops[own] - LANES * own, uint64(0)
        for query in range(size):
            row = item(queries.rows, LANES * own + query)
            prefetch(distances, k * row), prefetch(distances, k * row + k - 1)
            prefetch(indices, k * row), prefetch(indices, k * row + k - 1)
        if use_shortlist:
            home = own if skip_self else home
            reaches, sure = _shortlist_packet(packet, reaches, tree, home, shortlist, visited, stack)
            home = _nearest_leaf(shortlist, visited, home)
        for query in range(size):
            row = item(queries.rows, LANES * own + query)
            skipped, reach = row if skip_self else -1, lane(reaches, query)
            lengths, rows = distances[row, : wanted - skip_self], indices[row, : wanted - skip_self]
            if sure >> uint64(query) & uint64(1):
                found = _read_shortlist(
                    packet, query, reach, skipped, tree, shortlist, visited, lengths, rows
                )
            else:
                x, y = lane(packet.x, query), lane(packet.y, query)
                found = search_one(tree, period, x, y, math.sqrt(reach), skipped, stack, gaps, lengths, rows)
            for rank in range(found, k):
                distances[row, rank], indices[row, rank] = math.inf, -1
