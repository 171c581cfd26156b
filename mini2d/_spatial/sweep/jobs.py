"""A stack of jobs in one uint32 array. A job is its tags, followed by their number and its state.

A tag is a body's row in `boxes` plus flags. A body that reaches into a row from an earlier one is a guest
there. Two guests along the same axis have met before and never pair, which is all the deduplication.
"""

import functools

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Bits, Floats, Ints, Words
from mini2d._runtime.vector import pack, prefetch, splat, store

SIDE_SHIFT = 29
SECOND = 1 << SIDE_SHIFT  # the body is on the second side of a CROSS job
ROW = SECOND - 1
GUEST_X = 1 << 30  # shifted left by the axis
GUESTS = 3 * GUEST_X

TRAILER = 2

CROSS = 1  # pairs join the first side to the second, and never one side to itself
FILTERED = 2  # some of the bodies are kept apart by their masks
SPLIT = 4  # cut into rows before trying cells
WHOLE = 8  # there is no cheap cut, so do not look again
PACKED = 16  # the job has packed boxes, at the same places in an array of their own
LOSSLESS = 32  # and where two sides of those are equal, so are the coordinates
DEPTH = 64  # added for each cut that led to this job

_MAX_DEPTH = 96


@inline
def may_split(state: int) -> bool:
    return state < _MAX_DEPTH * DEPTH and not state & WHOLE


@inline
def row_of(tag: int) -> int:
    return uint64(tag) & uint64(ROW)


@inline
def fetch_box(boxes: Floats, tag: int) -> None:
    """Start to bring a box into the cache. It may straddle two lines."""
    prefetch(boxes, row_of(tag) * uint64(4))
    prefetch(boxes, row_of(tag) * uint64(4) + uint64(3))


@inline
def close_job(stack: Words, start: int, stop: int, state: int) -> int:
    """Make a job of the tags from `start` to `stop`, and return the new top."""
    stack[stop], stack[stop + 1] = stop - start, state
    return stop + TRAILER


@inline
def copy_words(target: Words, to: int, source: Words, start: int, count: int) -> None:
    for at in range(uint64(count)):
        target[uint64(to) + at] = source[uint64(start) + at]


@kernel
def with_room(stack: Words, used: int, needed: int) -> Words:
    """`stack`, or a copy of its first `used` entries that has room for `needed`."""
    if needed <= len(stack):
        return stack
    larger = np.empty(needed + needed // 8, np.uint32)
    copy_words(larger, 0, stack, 0, used)
    return larger


@kernel
def appended(stack: Words, used: int, more: Words) -> Words:
    """The first `used` of `stack` and then `more`, in either's memory if it fits. Even sizes stay even."""
    if not used:
        return more
    whole = stack
    if used + len(more) > len(stack):
        whole = np.empty(used + used // 8 * 2 + len(more), np.uint32)
        copy_words(whole, 0, stack, 0, used)
    copy_words(whole, used, more, 0, len(more))
    return whole


def single_job(count: int, second_from: int | None = None) -> Words:
    """A stack with one job for all bodies, or one across those before and those from `second_from`."""
    stack = np.arange(count + TRAILER, dtype=np.uint32)
    if second_from is not None:
        stack[second_from:] |= SECOND
    stack[count], stack[count + 1] = count, 0 if second_from is None else CROSS
    return stack


_kept_job = functools.lru_cache(maxsize=32)(single_job)


def job_for_all(count: int) -> Words:
    """`single_job`. That of a small frame, whose time is mostly overhead, is shared: never overwrite it."""
    return _kept_job(count) if count <= 2048 else single_job(count)


# Turns arenas, layers and masks into jobs, so that bodies kept apart cost no pairwise work.
#
# Each arena is a job. A job in which many overlaps would be thrown away by the masks is parted by layer,
# again and again, until what is left is cheaper to filter than to part.

# The bits that some body of a side has, and those that some body lacks.
_LAYERS, _MASKS, _LAYERS_LACKED, _MASKS_LACKED = range(4)

_WASTE_PER_BODY = 8  # discarded overlaps that cost about as much as sweeping a body once more


@kernel
def _jobs_from_order(arena: Ints, order: Ints) -> Words:
    n = len(order)
    stack = np.empty(n + TRAILER * (n // 2) + n + 2 * TRAILER, np.uint32)
    start = top = 0
    has_any_arena = False
    for at in range(n):
        stack[top] = order[at]
        top += 1
        has_any_arena |= arena[order[at]] == ANY_ARENA
        if at == n - 1 or arena[order[at + 1]] != arena[order[at]]:
            start = top = close_job(stack, start, top, 0) if top - start > 1 else start
    if has_any_arena:
        for row in range(n):
            stack[top + row] = row if arena[row] == ANY_ARENA else row | SECOND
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


@part
def _drop_loners(layer: Bits, mask: Bits, tags: Words, cross: bool, offered: Bits) -> tuple[int, bool]:
    """Keep the bodies that can meet anything here. Returns their number, and whether all of them meet."""
    # Row `side` of `offered` gets the bits of the bodies that this side may meet.
    first = second = splat(uint64(0), 4)
    for tag in tags:
        row, is_second = row_of(tag), uint64(0) - uint64(tag & SECOND != 0)
        own = pack((layer[row], mask[row], ~layer[row], ~mask[row]))
        first, second = first | own & ~is_second, second | own & is_second
    store(offered, 0, second if cross else first)
    store(offered, 4, first)
    if ~(offered[0, _LAYERS_LACKED] | offered[1, _MASKS_LACKED]) and ~(
        offered[1, _LAYERS_LACKED] | offered[0, _MASKS_LACKED]
    ):
        return len(tags), True
    if not (offered[0, _LAYERS] & offered[1, _MASKS] and offered[1, _LAYERS] & offered[0, _MASKS]):
        return 0, True
    kept = uint64(0)
    for tag in tags:
        side, row = uint64(tag & SECOND != 0), row_of(tag)
        tags[kept] = tag
        kept += uint64((mask[row] & offered[side, _LAYERS] != 0) & (layer[row] & offered[side, _MASKS] != 0))
    return int64(kept), False


@inline
def _draw(state: int, count: int) -> tuple[int, int]:
    state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
    return state, int64((state >> uint64(32)) * uint64(count) >> uint64(32))


@part
def _firsts_to_front(tags: Words) -> int:
    firsts = uint64(0)
    for at in range(uint64(len(tags))):
        tag = tags[at]
        tags[at], tags[firsts] = tags[firsts], tag
        firsts += uint64(tag & SECOND == 0)
    return int64(firsts)


@part
def _find_refuser(boxes: Floats, layer: Bits, mask: Bits, tags: Words, cross: bool) -> int:
    """The tag of a body whose mask refuses one that it overlaps, if random pairs show much of that. Or -1."""
    size = len(tags)
    firsts = _firsts_to_front(tags) if cross else size
    seconds = size - firsts if cross else size
    possible = firsts * seconds if cross else size * (size - 1) // 2
    if possible <= _WASTE_PER_BODY * size:
        return -1
    draws, refuser, wasted, useful, state = size // 4 + 16, -1, 0, 0, uint64(size)
    for _ in range(draws):
        state, first = _draw(state, firsts)
        state, second = _draw(state, seconds)
        one, other = tags[first], tags[size - 1 - second]
        a, b = row_of(one), row_of(other)
        touch = a != b
        for axis in range(2):
            touch &= (boxes[a, axis] <= boxes[b, axis + 2]) & (boxes[b, axis] <= boxes[a, axis + 2])
        if touch and mask[a] & layer[b] and mask[b] & layer[a]:
            useful += 1
        elif touch:
            refuser, wasted = int64(other if mask[a] & layer[b] else one), wasted + 1
    return refuser if wasted > useful and wasted / draws * possible > _WASTE_PER_BODY * size else -1


@part
def _split_by_layer(layer: Bits, tags: Words, cross: bool, refuser: int, accepted: int, parts: Words) -> int:
    """Write jobs that keep the layers which `refuser` has `accepted` apart from those it has not."""
    top = 0
    for wanted in range(2):
        start = top
        for tag in tags:
            parts[top] = tag
            beside_refuser = cross and (tag ^ refuser) & SECOND == 0
            top += beside_refuser | ((layer[row_of(tag)] & accepted != 0) == wanted)
        top = close_job(parts, start, top, CROSS * cross)
    if cross:
        return top
    for at, tag in enumerate(tags):
        parts[top + at] = tag | SECOND * (layer[row_of(tag)] & accepted != 0)
    return close_job(parts, top, top + len(tags), CROSS)


@kernel
def jobs_by_mask(boxes: Floats, layer: Bits, mask: Bits, jobs: Words) -> Words:
    """Jobs for those pairs of `jobs` that the masks allow. It overwrites `jobs`."""
    stack, top = jobs, len(jobs)
    ready, used = np.empty(top, np.uint32), int64(0)
    offered = np.empty((2, 4), np.uint64)
    while top:
        size, state = int64(stack[top - TRAILER]), int64(stack[top - 1])
        top -= size + TRAILER
        cross = state & CROSS != 0
        size, all_meet = _drop_loners(layer, mask, stack[top : top + size], cross, offered)
        refuser = -1 if all_meet else _find_refuser(boxes, layer, mask, stack[top : top + size], cross)
        if refuser >= 0:
            stack = with_room(stack, top + size, top + 3 * (size + TRAILER))
            tags, parts = stack[top : top + size], stack[top + size :]
            length = _split_by_layer(layer, tags, cross, refuser, mask[row_of(refuser)], parts)
            copy_words(stack, top, parts, 0, length)
            top += length
        elif size > 1:
            ready = with_room(ready, used, used + size + TRAILER)
            copy_words(ready, used, stack, top, size)
            used = close_job(ready, used, used + size, state if all_meet else state | FILTERED)
    return ready[:used]
