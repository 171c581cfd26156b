"""Works through a stack of jobs, on as many threads as it is worth."""

import itertools

import numpy as np
from numba import int64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._spatial.collect import Work
from mini2d._spatial.sweep.cells import LISTS, SIDES, room_for_cells, sort_into_cells
from mini2d._spatial.sweep.groups import jobs_by_arena, jobs_by_mask
from mini2d._spatial.sweep.jobs import (
    CROSS,
    DEPTH,
    FILTERED,
    SPLIT,
    TRAILER,
    WHOLE,
    copy_words,
    job_for_all,
    single_job,
    with_room,
)
from mini2d._spatial.sweep.rows import MAX_BINS, room_to_split, split, trim
from mini2d._spatial.sweep.runs import is_wasteful, scan
from mini2d._spatial.sweep.sample import SAMPLES

_PIECE = 24_000  # bodies to a thread at a time
_MOST_FOR_ONE_THREAD = 90_000  # waking a second one would cost more than it saves
_LARGEST_WHOLE_JOB = 400  # up to here, rows cost more than they save
_LARGEST_ROW = 16_384  # past this, a row's columns leave the cache
_HOPELESS_RUN = 100  # runs this long repay a cut through many bodies
_MAX_DEPTH = 96


@inline
def _wants_rows(size: int, state: int) -> bool:
    largest = _LARGEST_WHOLE_JOB if state < DEPTH or state & SPLIT else _LARGEST_ROW
    return size > largest and not state & WHOLE


@kernel
def sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, keys: Bits, limit: int) -> int:
    """Emit the pairs of all `jobs`, and count them."""
    sample, bins = np.empty((4, SAMPLES)), np.empty((4, MAX_BINS), np.uint32)
    sides, lists = np.empty((SIDES, 0)), np.empty((LISTS, 0), np.uint32)
    filters = np.empty((2, 0), np.uint64)
    # A copy, since a piece runs again if its pairs did not fit.
    stack, top, count = with_room(jobs, len(jobs), len(jobs) + LANES), len(jobs), int64(0)
    while top and count <= limit:
        size, state = int64(stack[top - TRAILER]), int64(stack[top - 1])
        start, above = top - TRAILER - size, 0
        may_split = state < _MAX_DEPTH * DEPTH
        if may_split and _wants_rows(size, state):
            stack = with_room(stack, top, start + room_to_split(size))
            above = split(boxes, stack, start, size, state, False, sample, bins)
            state |= WHOLE
        if not above:
            if sides.shape[1] < room_for_cells(size):
                room = room_for_cells(size + min(size, 1024))
                sides, lists = np.empty((SIDES, room)), np.empty((LISTS, room), np.uint32)
                filters = np.empty((2, room if len(layer) else 0), np.uint64)
            work = sort_into_cells(boxes, stack[start:], size, state & CROSS != 0, sample, sides, lists)
            if may_split and is_wasteful(sides, lists, size, work):
                stack = with_room(stack, top, start + room_to_split(size))
                above = split(boxes, stack, start, size, state, work > _HOPELESS_RUN * size, sample, bins)
                if not above and state & CROSS:
                    above = trim(boxes, stack, start, size, state)
            if work and not above:
                count = scan(
                    sides, lists, size, state & FILTERED != 0, layer, mask, filters, keys, count, limit
                )
        top = above if above else start
    return count


@kernel
def _cut_into_pieces(boxes: Floats, jobs: Words) -> tuple[Words, Ints]:
    """Split the large jobs. Returns the new jobs, and the bounds of runs of them for one thread each."""
    sample, bins = np.empty((4, SAMPLES)), np.empty((4, MAX_BINS), np.uint32)
    stack, top = jobs, len(jobs)
    ready, used = np.empty(top + top // 4, np.uint32), int64(0)
    bounds = [used]
    while top:
        size, state = int64(stack[top - TRAILER]), int64(stack[top - 1])
        top -= size + TRAILER
        if size > 2 * _PIECE and state < _MAX_DEPTH * DEPTH:
            stack = with_room(stack, top + size + TRAILER, top + room_to_split(size))
            above = split(boxes, stack, top, size, state, False, sample, bins)
            if above:
                top = above
                continue
            stack[top + size + 1] = state | WHOLE
        ready = with_room(ready, used, used + size + TRAILER)
        copy_words(ready, used, stack, top, size + TRAILER)
        used += size + TRAILER
        if top == 0 or (used - bounds[-1] >= _PIECE and top >= _PIECE // 2):
            bounds.append(used)
    return ready, np.array(bounds)


def sweep_work(boxes: Floats, jobs: Words, layer: Bits = NO_BITS, mask: Bits = NO_BITS) -> Work:
    """The pairs, lower row first, of `jobs` over checked `boxes`. It overwrites large `jobs`."""
    if len(jobs) <= _MOST_FOR_ONE_THREAD:
        return lambda _, keys, limit: sweep(boxes, layer, mask, jobs, keys, limit), (len(jobs),)
    ready, bounds = _cut_into_pieces(boxes, jobs)
    pieces = [ready[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]
    # Neither a body that masks put in many jobs nor a pile that cannot be cut may swell the buffers.
    sizes = [min(len(piece) * len(boxes) // len(ready), 2 * _PIECE) for piece in pieces]
    return lambda piece, keys, limit: sweep(boxes, layer, mask, pieces[piece], keys, limit), sizes


def filtered_work(boxes: Floats, layer: Bits, mask: Bits, arena: Ints) -> Work:
    """`sweep_work` for all boxes. They may share a single arena, and without layers they all meet."""
    count = len(boxes)
    jobs = jobs_by_arena(arena) if len(arena) > 1 else single_job(count) if len(layer) else job_for_all(count)
    return sweep_work(boxes, jobs_by_mask(boxes, layer, mask, jobs) if len(layer) else jobs, layer, mask)
