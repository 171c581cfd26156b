"""Jobs, the lists of bodies that the sweep searches, and how arenas and masks are turned into them.

Jobs are stacked in one uint32 array. Each is a reference (ref) for each of its bodies, followed by a trailer:
their number, and the job's flags. A ref is the index of a box, plus flags of its own.

A body that straddles a cut goes into every row that it touches, and is a replica in all but the first. Two
replicas along the same axis have met in an earlier row, so they never pair. No other deduplication is needed.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._runtime.kernels import inline, kernel, part
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Bits, Floats, Ints, Words
from mini2d._runtime.vector import Vector, load, pack, prefetch, splat, store

# The parts of a ref.
SIDE_SHIFT = 29
SECOND = 1 << SIDE_SHIFT  # the body is on the second side of a CROSS job
INDEX = SECOND - 1
REPLICA_X = 1 << 30  # shifted left by the axis
REPLICAS = 3 * REPLICA_X

TRAILER = 2

# The flags of a job.
CROSS = 1  # pairs join the first side to the second, and never one side to itself
FILTERED = 2  # some of the bodies are kept apart by their masks
CUT_FIRST = 4  # cut it into rows before trying cells
NO_CUT = 8  # there is no cheap cut, so do not look again
PACKED = 16  # the job has packed boxes, at the same places in an array of their own
LOSSLESS = 32  # where two sides of its packed boxes are equal, so are the coordinates
DEPTH = 64  # added for each cut that led to this job

_MAX_DEPTH = 96


class Search(NamedTuple):
    """What all the jobs of one call share."""

    boxes: Floats
    layer: Bits  # this and `mask` may be empty if no job is FILTERED
    mask: Bits
    keys: Bits  # where the pairs go
    limit: int  # a search may stop once it has counted more pairs than this


@inline
def may_split(flags: int) -> bool:
    return flags < _MAX_DEPTH * DEPTH and not flags & NO_CUT


@inline
def index_of(ref: int) -> int:
    return uint64(ref) & uint64(INDEX)


@inline
def box_of(boxes: Floats, ref: int) -> Vector:
    return load(boxes, index_of(ref) * uint64(4), 4)


@inline
def fetch_box(boxes: Floats, ref: int) -> None:
    """Start to bring a box into the cache. It may straddle two lines."""
    prefetch(boxes, index_of(ref) * uint64(4))
    prefetch(boxes, index_of(ref) * uint64(4) + uint64(3))


@inline
def close_job(stack: Words, start: int, stop: int, flags: int) -> int:
    """Make a job of the refs from `start` to `stop`, and return the new top."""
    stack[stop], stack[stop + 1] = stop - start, flags
    return stop + TRAILER


@kernel
def appended(stack: Words, used: int, more: Words) -> Words:
    """The first `used` of `stack` and then `more`, in the memory of `stack` if they fit."""
    whole = stack
    if used + len(more) > len(stack):
        whole = np.empty(used + used // 8 * 2 + len(more), np.uint32)  # even, if both parts are
        for at in range(uint64(used)):
            whole[at] = stack[at]
    for at in range(uint64(len(more))):
        whole[uint64(used) + at] = more[at]
    return whole


def single_job(count: int, second_from: int | None = None) -> Words:
    """One job for all bodies. With `second_from`, it pairs those before that index with the rest."""
    stack = np.arange(count + TRAILER, dtype=np.uint32)
    if second_from is not None:
        stack[second_from:] |= SECOND
    stack[count], stack[count + 1] = count, 0 if second_from is None else CROSS
    return stack


@kernel
def _jobs_from_order(arena: Ints, order: Ints) -> Words:
    n = len(order)
    stack = np.empty(n + TRAILER * (n // 2) + n + 2 * TRAILER, np.uint32)  # an arena of one body gets no job
    start = top = 0
    has_any_arena = False
    for at in range(n):
        stack[top] = order[at]
        top += 1
        has_any_arena |= arena[order[at]] == ANY_ARENA
        if at == n - 1 or arena[order[at + 1]] != arena[order[at]]:
            start = top = close_job(stack, start, top, 0) if top - start > 1 else start
    if has_any_arena:
        for index in range(n):
            stack[top + index] = index if arena[index] == ANY_ARENA else index | SECOND
        top = close_job(stack, top, top + n, CROSS)
    return stack[:top]


def order_by_arena(arena: Ints) -> Ints:
    """The rows, stably sorted by arena."""
    low, high = int(arena.min()), int(arena.max())
    if low == ANY_ARENA < high:  # counted as one below the others, it keeps its place and the range short
        low = int(np.where(arena == ANY_ARENA, high, arena).min()) - 1
        arena = np.maximum(arena, low)
    keys = (arena - low).astype(np.uint16) if high - low < 2**16 else arena  # numpy radix-sorts 16 bits
    return np.argsort(keys, kind="stable").astype(np.int64, copy=False)


def jobs_by_arena(arena: Ints) -> Words:
    """A job for each arena, and one between the bodies in ANY_ARENA and the rest."""
    return _jobs_from_order(arena, order_by_arena(arena))


# A job in which the masks would throw many overlaps away is parted by layer, again and again, until what is
# left is cheaper to filter than to part. So bodies that ignore each other cost no pairwise work.

_WASTE_PER_BODY = 8  # discarded overlaps that cost about as much as sweeping a body once more

# The bits that some body of a side has, and those that some body lacks.
_LAYERS, _MASKS, _LAYERS_LACKED, _MASKS_LACKED = range(4)


@part
def _drop_loners(layer: Bits, mask: Bits, refs: Words, cross: bool, offered: Bits) -> tuple[int, bool]:
    """Keep the bodies that can meet anything here. Returns their number, and whether all of them meet."""
    # Row `side` of `offered` gets the bits of the bodies that this side may meet.
    first = second = splat(uint64(0), 4)
    for ref in refs:
        body, is_second = index_of(ref), uint64(0) - uint64(ref & SECOND != 0)
        own = pack((layer[body], mask[body], ~layer[body], ~mask[body]))
        first, second = first | own & ~is_second, second | own & is_second
    store(offered, 0, second if cross else first)
    store(offered, 4, first)

    # Perhaps all bodies meet, or none do.
    one, other = offered[0], offered[1]
    if ~(one[_LAYERS_LACKED] | other[_MASKS_LACKED]) and ~(other[_LAYERS_LACKED] | one[_MASKS_LACKED]):
        return len(refs), True
    if not (one[_LAYERS] & other[_MASKS] and other[_LAYERS] & one[_MASKS]):
        return 0, True

    kept = uint64(0)
    for ref in refs:
        across, body = offered[uint64(ref & SECOND != 0)], index_of(ref)
        refs[kept] = ref
        kept += uint64((mask[body] & across[_LAYERS] != 0) & (layer[body] & across[_MASKS] != 0))
    return int64(kept), False


@inline
def _draw(seed: int, count: int) -> tuple[int, int]:
    """The next seed of a linear congruential generator, and a number under `count`."""
    seed = seed * uint64(6364136223846793005) + uint64(1442695040888963407)
    return seed, int64((seed >> uint64(32)) * uint64(count) >> uint64(32))


@part
def _firsts_to_front(refs: Words) -> int:
    firsts = uint64(0)
    for at in range(uint64(len(refs))):
        ref = refs[at]
        refs[at], refs[firsts] = refs[firsts], ref
        firsts += uint64(ref & SECOND == 0)
    return int64(firsts)


@part
def _find_refuser(boxes: Floats, layer: Bits, mask: Bits, refs: Words, cross: bool) -> int:
    """The ref of a body whose mask refuses one that it overlaps, if random pairs show much of that. Or -1."""
    size = len(refs)
    firsts = _firsts_to_front(refs) if cross else size
    seconds = size - firsts if cross else size
    possible = firsts * seconds if cross else size * (size - 1) // 2
    if possible <= _WASTE_PER_BODY * size:
        return -1
    draws, seed, refuser = size // 4 + 16, uint64(size), -1
    wasted = useful = 0
    for _ in range(draws):
        seed, first = _draw(seed, firsts)
        seed, second = _draw(seed, seconds)
        one, other = refs[first], refs[size - 1 - second]
        a, b = index_of(one), index_of(other)
        touch = a != b
        for axis in range(2):
            touch &= (boxes[a, axis] <= boxes[b, axis + 2]) & (boxes[b, axis] <= boxes[a, axis + 2])
        if touch and mask[a] & layer[b] and mask[b] & layer[a]:
            useful += 1
        elif touch:
            refuser, wasted = int64(other if mask[a] & layer[b] else one), wasted + 1
    return refuser if wasted > useful and wasted / draws * possible > _WASTE_PER_BODY * size else -1


@part
def _split_by_layer(layer: Bits, refs: Words, cross: bool, refuser: int, accepted: int, parts: Words) -> int:
    """Write jobs that keep the layers which `refuser` has `accepted` apart from those it has not."""
    top = 0
    for wanted in range(2):
        start = top
        for ref in refs:
            parts[top] = ref
            beside_refuser = cross and (ref ^ refuser) & SECOND == 0
            top += beside_refuser | ((layer[index_of(ref)] & accepted != 0) == wanted)
        top = close_job(parts, start, top, CROSS * cross)
    if cross:
        return top
    for at, ref in enumerate(refs):
        parts[top + at] = ref | SECOND * (layer[index_of(ref)] & accepted != 0)
    return close_job(parts, top, top + len(refs), CROSS)


@kernel
def jobs_by_mask(boxes: Floats, layer: Bits, mask: Bits, jobs: Words) -> Words:
    """Jobs for those pairs of `jobs` that the masks allow. It overwrites `jobs`."""
    stack, top = jobs, len(jobs)
    ready, used = np.empty(top, np.uint32), int64(0)
    offered = np.empty((2, 4), np.uint64)
    while top:
        size, flags = int64(stack[top - TRAILER]), int64(stack[top - 1])
        top -= size + TRAILER
        cross = flags & CROSS != 0
        size, all_meet = _drop_loners(layer, mask, stack[top : top + size], cross, offered)
        refs = stack[top : top + size]
        refuser = -1 if all_meet else _find_refuser(boxes, layer, mask, refs, cross)
        if refuser >= 0:
            parts = np.empty(2 * size + 3 * TRAILER, np.uint32)
            length = _split_by_layer(layer, refs, cross, refuser, mask[index_of(refuser)], parts)
            stack, top = appended(stack, top, parts[:length]), top + length
        elif size > 1:
            end = close_job(stack, top, top + size, flags if all_meet else flags | FILTERED)
            ready, used = appended(ready, used, stack[top:end]), used + end - top
    return ready[:used]
