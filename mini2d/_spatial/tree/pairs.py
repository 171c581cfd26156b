"""Kernels that find the touching pairs among a tree's own bodies. Each entry pairs with later ones."""

from numba import int64, uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Box, Floats, Ints, Rows
from mini2d._runtime.vector import lowest_bit
from mini2d._spatial.collect import emit
from mini2d._spatial.entries import PADDING
from mini2d._spatial.measures import FANOUT, box_at, lanes_before, load_block, load_children, touching

GROUP = 64 // LANES  # the hits of a group with a block fill one word


@inline
def _pair_up(
    boxes: Floats, rows: Rows, first: int, last: int, start: int, stop: int, keys: Bits, count: int
) -> int:
    """Emit the pairs of a group, the entries from `first` to `last`, with later ones of a run."""
    while start < stop:
        sides, hits = load_block(boxes, start), uint64(0)
        for member in range(first, last):
            later = lanes_before(start, stop) & ~lanes_before(start, max(member + 1, start))
            hits |= (touching(sides, box_at(boxes, member)) & later) << uint64(LANES * (member - first))
        while hits:
            bit = int64(lowest_bit(hits))
            row, other = rows[uint64(first + bit // LANES)], rows[uint64(start + bit % LANES)]
            count = emit(keys, count, min(row, other), max(row, other), True)
            hits &= hits - uint64(1)
        start += LANES
    return count


@inline
def _around(boxes: Floats, first: int, last: int) -> Box:
    xmin, ymin, xmax, ymax = box_at(boxes, first)
    for member in range(first + 1, last):
        box = box_at(boxes, member)
        xmin, ymin, xmax, ymax = min(xmin, box[0]), min(ymin, box[1]), max(xmax, box[2]), max(ymax, box[3])
    return xmin, ymin, xmax, ymax


@kernel
def join(boxes: Floats, rows: Rows, runs: Rows, stack: Ints, cuts: Rows, keys: Bits, limit: int) -> int:
    """Emit the pairs of the groups between `cuts`. A group lies in one leaf, and descends the tree as one."""
    bodies, count = len(rows) - PADDING - len(runs), 0
    for group in range(len(cuts) - 1):
        first, last = int64(cuts[group]), int64(cuts[group + 1])
        box = _around(boxes, first, last)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = uint64(stack[uint64(top)])
            start, stop = int64(runs[node, 0]), int64(runs[node, 1])
            if start < bodies:
                count = _pair_up(boxes, rows, first, last, max(start, first), stop, keys, count)
            else:
                hits = touching(load_children(boxes, start), box) & lanes_before(start, stop)
                for child in range(FANOUT):
                    stack[uint64(top)] = start - bodies + child
                    top += int64(hits) >> child & 1
        if count > limit:
            break
    return count


@kernel
def prune(boxes: Floats, rows: Rows, ends: Ints, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit the pairs of each entry from `start` to `stop` with the later ones before its place in `ends`."""
    count = 0
    for entry in range(start, stop):
        count = _pair_up(boxes, rows, entry, entry + 1, entry + 1, ends[entry], keys, count)
        if count > limit:
            break
    return count
