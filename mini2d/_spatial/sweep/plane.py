"""A plane sweep, for jobs that neither cuts nor cells thin out. It takes O((n + pairs) log n) on any scene.

Bodies arrive by their left edge. They are the leaves of an 8-way tree, in order of their bottom edge, and
each node knows the highest top among the bodies under it that have arrived. A body that the sweep has passed
is removed when a search next finds it. Node `i` has the children from `8 * i` on.
"""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, greatest, lane_numbers, least
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints, Words
from mini2d._runtime.vector import Vector, bits, load, lowest_bit, maximum, store, where
from mini2d._spatial.collect import emit
from mini2d._spatial.sweep.jobs import CROSS, GUESTS, SIDE_SHIFT, TRAILER, fetch_box, row_of

# The tags by leaf, the leaves in order of arrival, each node's lowest bottom, and its top on each side.
Tree = tuple[Words, Words, Floats, Floats]

_STACK = np.dtype([("nodes", np.int64, (256,))])  # under eight for each level on the way up, and again down
_DIGIT = 11  # bits
_AHEAD = 8


@inline
def _push(tops: Vector, bottoms: Vector, y0: float, y1: float, block: int, stack: Ints, top: int) -> int:
    """Stack the nodes of a block whose range meets `y0` to `y1`."""
    meeting = bits((tops >= y0) & (bottoms <= y1))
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
def _order_by(boxes: Floats, tags: Words, side: int) -> Words:
    """The places of `tags` in rising order of one side of their boxes, by a radix sort of its bits."""
    size, raw = len(tags), boxes.reshape(-1).view(np.uint64)
    keys, order = np.empty((2, size), np.uint64), np.empty((2, size), np.uint32)
    counts, varying, now = np.empty(1 << _DIGIT, np.uint32), uint64(0), 0
    for at in range(size):
        key = raw[row_of(tags[at]) * uint64(4) + uint64(side)]
        keys[0, at], order[0, at] = key ^ uint64(int64(key) >> 63 | -1 << 63), at
        varying |= keys[0, at] ^ keys[0, 0]
    while varying:
        shift, last = lowest_bit(varying), uint64(len(counts) - 1)
        own_keys, own_order, next_keys, next_order = keys[now], order[now], keys[1 - now], order[1 - now]
        for digit in range(len(counts)):
            counts[digit] = 0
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
def plant(boxes: Floats, job: Words) -> Tree:
    """The tree for one job, with no body in it yet."""
    size = len(job) - TRAILER
    tags = _order_by(boxes, job[:size], 1)
    for at in range(size):
        tags[at] = job[tags[at]]
    arrivals, first_leaf = _order_by(boxes, tags, 0), LANES * (size // (LANES * (LANES - 1)) + 1)
    bottoms, tops = np.empty(LANES * first_leaf), np.empty((1 + (job[-1] & CROSS), LANES * first_leaf))
    for node in range(len(bottoms) - 1, -1, -1):
        bottoms[node], tops[0, node], tops[-1, node] = np.inf, -np.inf, -np.inf
        if 0 < node < first_leaf:
            bottoms[node] = least(load(bottoms, LANES * node, LANES))
        elif first_leaf <= node < first_leaf + size:
            bottoms[node] = boxes[row_of(tags[node - first_leaf]), 1]
    return tags, arrivals, bottoms, tops


@bare_kernel
def arrive(
    boxes: Floats,
    layer: Bits,
    mask: Bits,
    tree: Tree,
    start: int,
    stop: int,
    keys: Bits,
    count: int,
    limit: int,
) -> int:
    """Pair each of these arrivals with those before it, and return the new count of `keys`."""
    tags, arrivals, bottoms, tops = tree
    stack, first_leaf, last_side = local(_STACK).nodes[:], len(bottoms) // LANES, len(tops) - 1
    for at in range(start, min(stop, len(arrivals))):
        fetch_box(boxes, tags[arrivals[min(at + _AHEAD, len(arrivals) - 1)]])
        tag, node, top = tags[arrivals[at]], first_leaf + arrivals[at], 0
        row, side = row_of(tag), tag >> SIDE_SHIFT & last_side
        x0, y0, y1 = boxes[row, 0], boxes[row, 1], boxes[row, 3]
        own, across = side * len(bottoms), (last_side - side) * len(bottoms)
        while node:  # what hangs off the way to the root is the whole tree
            block = node & -LANES
            on_the_way = lane_numbers() == node - block
            beside = where(on_the_way, -np.inf, load(tops, across + block, LANES))
            top = _push(beside, load(bottoms, block, LANES), y0, y1, block, stack, top)
            highest = load(tops, own + block, LANES)
            store(tops, own + block, where(on_the_way, maximum(highest, y1), highest))
            node >>= 3
        while top:
            top, node = top - 1, stack[uint64(top - 1)]
            if node < first_leaf:
                block = LANES * node
                top = _push(
                    load(tops, across + block, LANES), load(bottoms, block, LANES), y0, y1, block, stack, top
                )
                continue
            found = tags[uint64(min(node - first_leaf, len(tags) - 1))]
            other = row_of(found)
            if boxes[other, 2] < x0:
                _remove(tops[last_side - side], node)
            elif not len(layer) or (layer[row] & mask[other] and layer[other] & mask[row]):
                count = emit(keys, count, min(row, other), max(row, other), tag & found & GUESTS == 0)
        if count > limit:
            break
    return count
