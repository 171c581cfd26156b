"""The searches for jobs that neither rows nor cells thin out, such as nested frames of long walls.

Skipping is tried first, since it is about three times as fast. It gives up where packed boxes cannot tell the
bodies apart. A plane sweep then takes O((n + pairs) log n) on any scene.
"""

from typing import NamedTuple

import numpy as np
from numba import int16, int32, int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, greatest, lane_numbers, least
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Floats, Ints, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    count_bits,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import emit, set_lanes
from mini2d._spatial.entries import box_at
from mini2d._spatial.sweep.cells import (
    HIGHS,
    LISTS,
    LOWS,
    REFS,
    STOPS,
    emit_pairs,
    measure,
    room_for_cells,
    settle_ties,
    sort_into_cells,
)
from mini2d._spatial.sweep.jobs import (
    CROSS,
    FILTERED,
    REPLICAS,
    SECOND,
    SIDE_SHIFT,
    TRAILER,
    Search,
    box_of,
    fetch_box,
    index_of,
)
from mini2d._spatial.sweep.quantize import EDGE, MOST_SAMPLES, NOTHING, depths, pack_boxes, usual_bounds

# Skipping. Each eight sorted boxes get a packed box that encloses them, and so on upward. A body tests its
# run at the level where that is one block, and goes down only where it touches. These searches wait in a
# queue for each level and are taken in batches, so no branch depends on the boxes.

_MOST_BODIES = 1_000_000  # packed boxes tell no more apart, and Ctrl-C must be heard
_LEVELS = 7
_BATCH = 128
_BUDGET = 40  # blocks and false ties for each body, which cost about as much as the plane sweep

_swap_1, _swap_2, _swap_4 = (shuffle(*(i ^ flip for i in range(2 * LANES))) for flip in (2, 4, 8))


@part
def _enclose(line: Words, starts: Words) -> None:
    """Fill the levels of a line of halves, which begin at `starts`, and pad each."""
    for level in range(_LEVELS - 1):
        place = starts[level + 1]
        for at in range(starts[level], starts[level + 1] - LANES, LANES):
            most = reinterpret(load(line, at, LANES), int16)
            most = maximum(most, _swap_1(most, most))
            most = maximum(most, _swap_2(most, most))
            line[place], place = lane(reinterpret(maximum(most, _swap_4(most, most)), uint32), 0), place + 1
        line[place : starts[level + 2]] = uint32(NOTHING)


@part
def _descend(
    lists: Words, start: int, level: int, floor: int, bodies: Words, nodes: Words, below: Words, count: int
) -> int:
    """Test each body against a block of a level, and queue its hits `below`."""
    lows, highs, lanes = lists[LOWS], lists[HIGHS], below[2]
    for search in range(uint64(len(bodies))):
        body, at = uint64(bodies[search]), int64(nodes[search])
        low, high = splat(lows[body], LANES), splat(highs[body], LANES)
        deep = depths(load(lows, start + at, LANES), load(highs, start + at, LANES), low, high)
        behind = max((max(int64(body) + 1, floor) >> 3 * level) - at, 0)
        lanes[search] = bits(reinterpret(deep, int32) >= 0) & uint64(255) << uint64(behind)
    for search in range(uint64(len(bodies))):
        near = uint64(lanes[search])
        store(below[0], count, splat(bodies[search], LANES))
        store(below[1], count, set_lanes(near) + nodes[search] << (3 if level else 0))
        count += int64(count_bits(near))
    return count


@part
def _bounds_of(boxes: Floats, refs: Words) -> Box:
    """The usual bounds, widened to all bodies that are no outliers. Those past an edge would all tie."""
    x0, y0, x1, y1 = usual_bounds(boxes, refs, MOST_SAMPLES)[1]
    least = most = box_of(boxes, refs[0])
    for ref in refs:
        least, most = minimum(least, box_of(boxes, ref)), maximum(most, box_of(boxes, ref))
    left, bottom = max(lane(least, 0), x0 - (x1 - x0)), max(lane(least, 1), y0 - (y1 - y0))
    return left, bottom, min(lane(most, 2), x1 + (x1 - x0)), min(lane(most, 3), y1 + (y1 - y0))


@kernel
def sweep_by_skipping(search: Search, job: Words, count: int) -> tuple[bool, int]:
    """Emit one job's pairs, unless a plane sweep is quicker. Returns whether it did, and the count."""
    boxes, size, cross = search.boxes, len(job) - TRAILER, job[-1] & CROSS != 0
    if size > _MOST_BODIES:
        return False, count

    # Sort the packed boxes into cells.
    starts, length = np.zeros(_LEVELS + 1, np.uint32), size + LANES * cross
    for level in range(_LEVELS):
        length = (length + LANES - 1) // LANES
        starts[level + 1] = starts[level] + (length + 1) * LANES
    room = room_for_cells(int64(starts[-1]))
    packed, lists = np.empty((2, room), np.uint64), np.empty((LISTS, room), np.uint32)
    is_lossless = pack_boxes(boxes, job[:size], _bounds_of(boxes, job[:size]), packed[0])
    extent, _, _ = measure(packed[0], size)
    # Sort across first, so that the bodies of one cell lie beside their neighbours too.
    sort_into_cells(
        job[:size], packed[0], False, (1 - extent[0], int64(0), int64(2 * EDGE)), packed[1], lists
    )
    if not sort_into_cells(lists[REFS, :size].copy(), packed[1], cross, extent, packed[0], lists):
        return True, count

    # Enclose them, level by level.
    searchers = size
    for ref in job[: size * cross]:
        searchers -= ref & SECOND != 0
    floor, refs = (searchers + LANES) * cross, lists[REFS]
    for line in (LOWS, HIGHS):
        lists[line, size + LANES * cross : starts[1]] = uint32(NOTHING)
        _enclose(lists[line], starts)

    # Queue 0 holds hits, and queue 1 the searches at level 0. Its lines are bodies, places and scratch.
    queues = np.empty((_LEVELS + 1, 3, (LANES + 2) * _BATCH), np.uint32)
    waiting, pairs = np.zeros(_LEVELS + 2, np.int64), np.empty(_BATCH + LANES, np.uint64)
    started, budget, total = 0, 100 * _BATCH, uint64(count)
    while total <= uint64(search.limit):
        # Take the lowest queue that holds a full batch. If there is none, start more bodies.
        queue = 0
        while queue <= _LEVELS and waiting[queue] < _BATCH:
            queue += 1
        if queue > _LEVELS and started < searchers:
            for body in range(started, min(started + _BATCH, searchers)):
                at, end, queue = max(body + 1, floor), size + LANES if cross else int64(lists[STOPS, body]), 1
                while end - at > LANES:
                    at, end, queue = at >> 3, end + LANES - 1 >> 3, queue + 1
                queues[queue, 0, waiting[queue]], queues[queue, 1, waiting[queue]] = body, at
                waiting[queue] += end > at
            started, budget = started + _BATCH, budget + _BUDGET * _BATCH
            continue

        # With no bodies left to start, drain the queues from the top.
        while queue >= 0 and not waiting[queue]:
            queue -= 1
        if queue < 0:
            break

        # Send a batch one level down or, at the bottom, emit it.
        stop = waiting[queue]
        waiting[queue] = rest = max(stop - _BATCH, 0)
        bodies, nodes = queues[queue, 0, rest:stop], queues[queue, 1, rest:stop]
        if queue:
            level, start, below = queue - 1, int64(starts[queue - 1]), queues[queue - 1]
            waiting[level] = _descend(lists, start, level, floor, bodies, nodes, below, waiting[level])
            budget -= stop - rest
        else:
            for hit in range(uint64(stop - rest)):
                pairs[hit] = uint64(refs[bodies[hit]]) << uint64(32) | uint64(refs[nodes[hit]])
            misses = 0 if is_lossless else settle_ties(boxes, pairs[: stop - rest], nodes)
            total = emit_pairs(search, int64(job[-1]), pairs, stop - rest, total)
            budget += _LEVELS * (stop - rest - misses) - misses
        if budget < 0:
            return False, count
    return True, int64(total)


# The plane sweep. Bodies arrive in order of their left edge. They are the leaves of an 8-way tree, in order
# of their bottom edge, and each node knows the highest top among the bodies under it that have arrived.
# A body that the sweep has passed is removed when a search next finds it. Node `i` has the children from
# `8 * i` on.


class SweepTree(NamedTuple):
    refs: Words  # by leaf
    arrivals: Words  # the leaves in order of arrival
    bottoms: Floats  # each node's lowest
    tops: Floats  # each node's highest so far, in a row for each side


_STACK = np.dtype([("nodes", np.int64, (256,))])  # under eight for each level on the way up, and again down
_DIGIT = 11  # bits
_AHEAD = 8


@inline
def _push(tops: Vector, bottoms: Floats, y0: float, y1: float, block: int, stack: Ints, top: int) -> int:
    """Stack the nodes of a block whose range meets `y0` to `y1`."""
    meeting = bits((tops >= y0) & (load(bottoms, block, LANES) <= y1))
    while meeting:
        stack[uint64(top)] = block + int64(lowest_bit(meeting))
        meeting, top = meeting & meeting - uint64(1), top + 1
    return top


@inline
def _remove(tops: Floats, node: int) -> None:
    highest = -np.inf
    while node and tops[uint64(node)] != highest:
        block = node & -LANES
        around = where(lane_numbers() == node - block, highest, load(tops, block, LANES))
        store(tops, block, around)
        node, highest = node >> 3, greatest(around)


@kernel
def _order_by(boxes: Floats, refs: Words, side: int) -> Words:
    """The places of `refs` in rising order of one side of their boxes, by a radix sort of its bits."""
    size, raw = len(refs), boxes.reshape(-1).view(np.uint64)
    keys, order = np.empty((2, size), np.uint64), np.empty((2, size), np.uint32)
    counts, varying, now = np.empty(1 << _DIGIT, np.uint32), uint64(0), 0
    for at in range(size):
        key = raw[index_of(refs[at]) * uint64(4) + uint64(side)]
        keys[0, at], order[0, at] = key ^ uint64(int64(key) >> 63 | -1 << 63), at
        varying |= keys[0, at] ^ keys[0, 0]

    # Take a counting sort for each digit in which the keys differ.
    while varying:
        shift, last = lowest_bit(varying), uint64(len(counts) - 1)
        own_keys, own_order, next_keys, next_order = keys[now], order[now], keys[1 - now], order[1 - now]
        counts[:] = 0
        for key in own_keys:
            counts[key >> shift & last] += 1
        total = 0
        for digit in range(len(counts)):
            counts[digit], total = total, total + counts[digit]
        for at in range(uint64(size)):
            place = counts[own_keys[at] >> shift & last]
            counts[own_keys[at] >> shift & last] = place + 1
            next_keys[place], next_order[place] = own_keys[at], own_order[at]
        now, varying = 1 - now, varying & ~(last << shift)
    return order[now]


@kernel
def plane_sweep_tree(boxes: Floats, job: Words) -> SweepTree:
    """The tree for one job, with no body in it yet."""
    size = len(job) - TRAILER
    refs = _order_by(boxes, job[:size], 1)
    for at in range(size):
        refs[at] = job[refs[at]]
    arrivals, first_leaf = _order_by(boxes, refs, 0), LANES * (size // (LANES * (LANES - 1)) + 1)
    bottoms, tops = np.empty(LANES * first_leaf), np.empty((1 + (job[-1] & CROSS), LANES * first_leaf))
    for node in range(len(bottoms) - 1, -1, -1):
        bottoms[node], tops[0, node], tops[-1, node] = np.inf, -np.inf, -np.inf
        if 0 < node < first_leaf:
            bottoms[node] = least(load(bottoms, LANES * node, LANES))
        elif first_leaf <= node < first_leaf + size:
            bottoms[node] = boxes[index_of(refs[node - first_leaf]), 1]
    return SweepTree(refs, arrivals, bottoms, tops)


@bare_kernel
def plane_sweep(search: Search, tree: SweepTree, start: int, stop: int, count: int) -> int:
    """Pair each of these arrivals with those before it, and return the new count of pairs."""
    (boxes, layer, mask, keys, limit), (refs, arrivals, bottoms, tops) = search, tree
    stack, first_leaf, last_side = local(_STACK).nodes[:], len(bottoms) // LANES, len(tops) - 1
    for at in range(start, min(stop, len(arrivals))):
        fetch_box(boxes, refs[arrivals[min(at + _AHEAD, len(arrivals) - 1)]])
        ref, node, top = refs[arrivals[at]], first_leaf + arrivals[at], 0
        body, side = index_of(ref), ref >> SIDE_SHIFT & last_side
        x0, y0, y1 = boxes[body, 0], boxes[body, 1], boxes[body, 3]
        own, across = side * len(bottoms), (last_side - side) * len(bottoms)

        # Climb to the root, entering the body and stacking what hangs off the way. That is the whole tree.
        while node:
            block = node & -LANES
            on_the_way = lane_numbers() == node - block
            beside = where(on_the_way, -np.inf, load(tops, across + block, LANES))
            top = _push(beside, bottoms, y0, y1, block, stack, top)
            highest = load(tops, own + block, LANES)
            store(tops, own + block, where(on_the_way, maximum(highest, y1), highest))
            node >>= 3

        # Descend to the bodies in range, and remove those that the sweep has passed.
        while top:
            top, node = top - 1, stack[uint64(top - 1)]
            if node < first_leaf:
                block = LANES * node
                top = _push(load(tops, across + block, LANES), bottoms, y0, y1, block, stack, top)
                continue
            found = refs[uint64(min(node - first_leaf, len(refs) - 1))]
            other = index_of(found)
            if boxes[other, 2] < x0:
                _remove(tops[last_side - side], node)
            elif not len(layer) or (layer[body] & mask[other] and layer[other] & mask[body]):
                count = emit(keys, count, min(body, other), max(body, other), ref & found & REPLICAS == 0)
        if count > limit:
            break
    return count


# Both searches spend far longer on a pair than a plain test takes. So a job in which a good share of all
# pairs overlap is refused soonest by counting some of them.

_COLUMNS = 16_384  # boxes that stay in the cache
_ROWS_TO_JUDGE = 64
_TESTS_PER_PAIR = 32  # at most


@kernel
def has_more_pairs(search: Search, job: Words, limit: int) -> bool:
    """Whether a job surely has more than `limit` pairs. It is False if that would take long to show."""
    boxes, layer, mask = search.boxes, search.layer, search.mask
    size, cross = len(job) - TRAILER, job[-1] & CROSS != 0
    if size * _COLUMNS <= limit:
        return False

    # Take two groups that are on different sides, or else every other body. Replicas pair in other jobs.
    groups, counts = np.empty((2, size), np.uint32), np.zeros(2, np.int64)
    for at in range(size):
        group = job[at] >> SIDE_SHIFT & 1 if cross else at & 1
        groups[group, counts[group]] = index_of(job[at])
        counts[group] += job[at] & REPLICAS == 0
    smaller = int64(counts[1] < counts[0])
    rows, others = groups[1 - smaller, : counts[1 - smaller]], groups[smaller, : counts[smaller]]

    # Copy an even sample of the smaller group into columns.
    width, is_filtered = min(len(others), _COLUMNS), job[-1] & FILTERED != 0
    sides, filters = np.empty((4, width)), np.ones((2, width), np.uint64)
    for column in range(width):
        other = others[column * len(others) // width]
        for side in range(4):
            sides[side, column] = boxes[other, side]
        if is_filtered:
            filters[0, column], filters[1, column] = layer[other], mask[other]

    # Test the larger group against it, in a scattered order, for as long as the pairs come quickly enough.
    count, stride = 0, len(rows) // _ROWS_TO_JUDGE + 1
    for turn in range(stride * _ROWS_TO_JUDGE):
        at = turn % _ROWS_TO_JUDGE * stride + turn // _ROWS_TO_JUDGE
        if at < len(rows):
            xmin, ymin, xmax, ymax = box_at(boxes, rows[at])
            own_layer, own_mask = (layer[rows[at]], mask[rows[at]]) if is_filtered else (uint64(1), uint64(1))
            for column in range(width):
                along_x = (sides[0, column] <= xmax) & (sides[2, column] >= xmin)
                along_y = (sides[1, column] <= ymax) & (sides[3, column] >= ymin)
                meet = (filters[0, column] & own_mask != 0) & (filters[1, column] & own_layer != 0)
                count += along_x & along_y & meet
        pairs_per_row = count / (turn + 1)
        is_slow = pairs_per_row * _TESTS_PER_PAIR < width or pairs_per_row * len(rows) <= limit
        if count > limit or (is_slow and turn >= _ROWS_TO_JUDGE):
            break
    return count > limit
