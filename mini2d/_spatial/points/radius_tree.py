"""Kernels that find the points within a radius. Each serves the packets from `start` to `stop`."""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, greatest, item, lane_numbers
from mini2d._runtime.types import Bits, Ints, Rows
from mini2d._runtime.vector import Vector, bits, count_bits, lane, load, lowest_bit, splat, store, where
from mini2d._spatial.collect import emit, hits_first
from mini2d._spatial.points.metric import Period, squared_span
from mini2d._spatial.points.tree import (
    Packet,
    PointTree,
    TreeSearch,
    load_packet,
    node_box,
    to_node,
    to_point,
    to_siblings,
)
from mini2d._spatial.union_find import link, root_of

# An 8 by 8 table of hits is one word: a byte for each point of a leaf, a bit for each query of a packet.
_SAME_PLACE = uint64(0x8040201008040201)
_LATER_PLACE = uint64(0x7F3F1F0F07030100)


@inline
def _append(queue: Rows, tail: int, first: int, mask: int) -> int:
    store(queue, tail, hits_first(lane_numbers(), mask) + first)
    return tail + int64(count_bits(mask))


@inline
def _leaves_in_reach(packet: Packet, limits: Vector, tree: PointTree, first_place: int, queue: Rows) -> int:
    """List in `queue` the leaves from `first_place` on that a query may reach, and count them.

    The walk is breadth first, so that only the ends of its two loops depend on the data.
    """
    widest = greatest(limits)
    queue[0] = tree.root
    head, tail = 0, 1
    while head < tail and item(queue, head) >= tree.leaves:
        node = item(queue, head)
        first = item(tree.children, node)
        near = bits(to_siblings(packet, tree, first) <= widest)
        near &= bits(load(tree.stops, first, LANES) > first_place)
        confirmed = bits(to_node(packet, tree, node) <= limits) != 0
        head, tail = head + 1, _append(queue, tail, first, near * uint64(confirmed))
    kept = 0
    for at in range(head, tail):
        leaf = queue[uint64(kept)] = item(queue, at)
        kept += bits(to_node(packet, tree, leaf) <= limits) != 0
    return kept


@inline
def _hit_table(packet: Packet, limits: Vector, tree: PointTree, leaf: int) -> int:
    table = uint64(0)
    for point in range(LANES):
        table |= bits(to_point(packet, tree, LANES * leaf + point) <= limits) << uint64(LANES * point)
    return table


@inline
def _first_hit(table: int) -> tuple[int, int, int]:
    """The query and the point of the first hit in `table`, and the rest of the table."""
    bit = int64(lowest_bit(table))
    return bit & (LANES - 1), bit >> 3, table & (table - uint64(1))


@kernel
def find_pairs(
    tree: PointTree, period: Period, limit: float, start: int, stop: int, keys: Bits, most: int
) -> int:
    """Emit each point's pairs with later places, and count them until there are more than `most`."""
    queue, tables = np.empty(len(tree.children) + LANES, np.int32), np.empty(tree.leaves, np.uint64)
    count = 0
    for own in range(start, stop):
        packet = load_packet(tree, own, period)
        limits = where(packet.x == packet.x, splat(limit, LANES), -1.0)
        reached = _leaves_in_reach(packet, limits, tree, LANES * own, queue)
        for at in range(reached):
            tables[at] = _hit_table(packet, limits, tree, queue[at])
        tables[0] &= _LATER_PLACE  # the first leaf is the packet itself
        for at in range(reached):
            table, leaf = tables[at], queue[at]
            while table:
                query, point, table = _first_hit(table)
                a, b = item(tree.rows, LANES * own + query), item(tree.rows, LANES * leaf + point)
                count = emit(keys, count, min(a, b), max(a, b), True)
        if count > most:
            break
    return count


@kernel
def list_within(search: TreeSearch, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    """Write each query's hits to `indices`, from its offset on."""
    tree, queries, period, limits, skip_self = search
    queue, cursors = np.empty(len(tree.children) + LANES, np.int32), np.empty(LANES, np.int64)
    for own in range(start, stop):
        packet, own_limits = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        for query in range(queries.stops[own] - LANES * own):
            cursors[query] = item(offsets, item(queries.rows, LANES * own + query))
        for at in range(_leaves_in_reach(packet, own_limits, tree, 0, queue)):
            leaf = queue[at]
            table = _hit_table(packet, own_limits, tree, leaf)
            if skip_self & (leaf == own):
                table &= ~_SAME_PLACE
            while table:
                query, point, table = _first_hit(table)
                indices[uint64(cursors[query])] = item(tree.rows, LANES * leaf + point)
                cursors[query] += 1


@inline
def _count_packet(packet: Packet, limits: Vector, tree: PointTree, queue: Rows, askers: Rows) -> Vector:
    """Each query's count. A query takes a node that lies inside its circle whole, and asks no further."""
    widest, counts = greatest(limits), splat(0, LANES)
    queue[0], askers[0] = tree.root, 2**LANES - 1
    head, tail = 0, 1
    while head < tail:
        node = item(queue, head)
        asking = (splat(item(askers, head), LANES) >> lane_numbers() & 1) != 0
        head += 1
        if node < tree.leaves:
            open_limits = where(asking, limits, -1.0)
            for point in range(LANES):
                counts += where(
                    to_point(packet, tree, LANES * node + point) <= open_limits, splat(1, LANES), 0
                )
            continue
        whole = squared_span(packet.x, packet.y, node_box(tree.boxes, node), packet.period) <= limits
        counts += where(asking & whole, splat(item(tree.stops, node) - item(tree.starts, node), LANES), 0)
        going_on = bits(asking & (to_node(packet, tree, node) <= limits)) & ~bits(whole)
        first = item(tree.children, node)
        near = bits(to_siblings(packet, tree, first) <= widest)
        store(askers, tail, splat(np.int32(going_on), LANES))
        tail = _append(queue, tail, first, near * uint64(going_on != 0))
    return counts


@kernel
def count_within(search: TreeSearch, start: int, stop: int, out: Ints, most: int) -> int:
    """Write each query's count to its row of `out`, and add them up until there are more than `most`."""
    tree, queries, period, limits, skip_self = search
    room = len(tree.children) + LANES
    queue, askers = np.empty(room, np.int32), np.empty(room, np.int32)
    total = 0
    for own in range(start, stop):
        packet, own_limits = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        counts = _count_packet(packet, own_limits, tree, queue, askers)
        for query in range(queries.stops[own] - LANES * own):
            count = lane(counts, query) - skip_self
            out[uint64(item(queries.rows, LANES * own + query))] = count
            total += count
        if total > most:
            break
    return total


@inline
def _is_clique(tree: PointTree, node: int, period: Period, limit: float) -> bool:
    """Whether all the points of `node` are within the limit of each other."""
    xmin, ymin, xmax, ymax = node_box(tree.boxes, node)
    width, height = min(xmax - xmin, period[0] / 2), min(ymax - ymin, period[1] / 2)
    return width * width + height * height <= limit


@bare_kernel
def _link_cliques(tree: PointTree, period: Period, limit: float, parents: Rows) -> None:
    for node in range(tree.root + 1):
        if tree.starts[node] < tree.stops[node] and _is_clique(tree, node, period, limit):
            stride = 1 if node < tree.leaves else LANES  # its leaves are cliques too, and came before it
            for place in range(tree.starts[node], tree.stops[node], stride):
                link(parents, int64(tree.lowest[node]), int64(tree.rows[place]))


@kernel
def link_within(search: TreeSearch, start: int, stop: int, parents: Rows) -> None:
    """Link each query to its hits, and the points to each other. Pieces must run in order, with one radius.

    A query passes over a clique that is in its group already, so a crowd costs far less than its pairs.
    """
    tree, queries, period, limits, skip_self = search
    if start == 0:
        _link_cliques(tree, period, limits[0], parents)
    stack, roots = np.empty(len(tree.children) + LANES, np.int32), np.zeros(LANES, np.int32)
    for own in range(start, stop):
        packet, own_limits = load_packet(queries, own, period), load(limits, LANES * own, LANES)
        stack[0], top, roots_are_stale = tree.root, 1, True
        while top:
            top -= 1
            node, asking = int64(item(stack, top)), own_limits
            if _is_clique(tree, node, period, limits[0]):
                for query in range((queries.stops[own] - LANES * own) * roots_are_stale):
                    roots[query] = root_of(parents, int64(item(queries.rows, LANES * own + query)))
                joined = load(roots, 0, LANES) == root_of(parents, int64(item(tree.lowest, node)))
                asking, roots_are_stale = where(joined, -1.0, own_limits), False
            if bits(to_node(packet, tree, node) <= asking) == 0:
                continue
            if node >= tree.leaves:
                first = item(tree.children, node)
                near = bits(to_siblings(packet, tree, first) <= limits[0])
                near &= bits(load(tree.stops, first, LANES) > LANES * own * skip_self)
                top = _append(stack, top, first, near)
                continue
            table = _hit_table(packet, asking, tree, node)
            while table:
                query, point, table = _first_hit(table)
                row, other = item(queries.rows, LANES * own + query), item(tree.rows, LANES * node + point)
                link(parents, int64(row), int64(other))
                roots_are_stale = True
