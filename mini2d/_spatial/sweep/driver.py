"""Works through a stack of jobs, on as many threads as it is worth."""

import numpy as np
from numba import int64, uint64

from mini2d._inputs.arrays import _first_unsound
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._spatial.collect import KEY_BUFFERS, Work, collect_pairs, keys_for, new_pairs, refilled, unpack
from mini2d._spatial.sweep.cells import LISTS, MOST_IN_CELLS, measure, room_for_cells, sort_into_cells
from mini2d._spatial.sweep.fallbacks import has_more_pairs, plane_sweep, plane_sweep_tree, sweep_by_skipping
from mini2d._spatial.sweep.jobs import (
    CROSS,
    DEPTH,
    FILTERED,
    LOSSLESS,
    PACKED,
    SPLIT,
    TRAILER,
    WHOLE,
    appended,
    close_job,
    job_for_all,
    jobs_by_arena,
    jobs_by_mask,
    may_split,
    single_job,
)
from mini2d._spatial.sweep.quantize import MOST_SAMPLES, pack_boxes, usual_bounds
from mini2d._spatial.sweep.rows import PIECE, Pieces, split
from mini2d._spatial.sweep.runs import mostly_misses, scan

MOST_FOR_ONE_THREAD = 70_000  # waking a second one would cost more than it saves
_LARGEST_WHOLE_JOB = 2000  # past this, rows pay even if the runs are short
_LARGEST_ROW = 16_384  # past this, a row's lists leave the cache
_LEAST_TO_SPLIT = 400  # up to here, rows cost more than they save
# The average run, in candidates, that repays cutting a fresh job, cutting a row again, and skipping.
_LONG_RUN, _WASTEFUL_RUN, _HOPELESS_RUN = 36, 56, 150
_STRIDE = 200_000  # bodies of a plane sweep between chances for Ctrl-C
_MOST_TIES = 0.4  # for each body, before a row is packed again on a scale of its own
# The ties for each body that turn out to be misses, before a row is cut again, and before it is hopeless.
_WASTEFUL_TIES, _HOPELESS_TIES = 4, 40


@inline
def _is_too_large(size: int, state: int) -> bool:
    return size > (_LARGEST_WHOLE_JOB if state < DEPTH or state & SPLIT else _LARGEST_ROW)


@kernel
def sweep_rows(
    boxes: Floats, layer: Bits, mask: Bits, jobs: Words, job_packed: Bits, keys: Bits, limit: int
) -> tuple[int, Words | None]:
    """Emit and count the pairs of `jobs`. Also returns those that cuts and cells do not help, if any.

    It leaves `jobs` alone, since a piece runs again if its pairs did not fit.
    """
    own_packed, sorted_packed, lists = job_packed[:0], job_packed[:0], np.empty((LISTS, 0), np.uint32)
    stack, stack_packed, hopeless = jobs[:0], job_packed[:0], jobs[:0]
    top, given, left, count = int64(0), len(jobs), int64(0), int64(0)
    while top + given and count <= limit:
        # Pop a job: one that an earlier cut made, or else the next given one.
        source, packed, end = (stack, stack_packed, top) if top else (jobs, job_packed, given)
        size, state = int64(source[end - TRAILER]), int64(source[end - 1])
        start = end - TRAILER - size
        top, given = (start, given) if top else (top, start)
        tags, packed, can_split = source[start : start + size], packed[start:], may_split(state)
        wants_rows, has_own_scale = can_split and _is_too_large(size, state), False
        wants_scale, axis = wants_rows or not state & PACKED, int64(0)
        while size > 1:
            # Pack the boxes on a scale of their own.
            if wants_scale and not has_own_scale:
                if len(own_packed) < size + LANES:
                    own_packed = np.empty(size + LANES, np.uint64)
                packed, has_own_scale = own_packed[: size + LANES], True
                axis, bounds = usual_bounds(boxes, tags, MOST_SAMPLES if size > _LARGEST_WHOLE_JOB else 16)
                state = state & ~LOSSLESS | LOSSLESS * pack_boxes(boxes, tags, bounds, packed)

            # Cut the job into rows, which go back on the stack.
            if wants_rows:
                rows, row_packed = split(tags, packed, axis, state)
                if len(rows):
                    halves = appended(stack_packed.view(np.uint32), 2 * top, row_packed.view(np.uint32))
                    stack_packed = halves.view(np.uint64)
                    stack, top = appended(stack, top, rows), top + len(rows)
                    break
                wants_rows = can_split = False

            # Start again if there would be many ties or long runs.
            along, first, last, run, ties = measure(packed, size)
            wants_scale = ties > _MOST_TIES and not state & LOSSLESS and not has_own_scale
            wants_rows = can_split and has_own_scale and size > _LEAST_TO_SPLIT and run > _LONG_RUN
            if wants_scale or wants_rows:
                continue

            # Sort it into cells, and scan the runs unless they are long and mostly misses.
            if size <= MOST_IN_CELLS:
                if lists.shape[1] < room_for_cells(size):
                    room = room_for_cells(size + min(size, 1024) * (top + given > 0))
                    sorted_packed, lists = np.empty(room, np.uint64), np.empty((LISTS, room), np.uint32)
                work = sort_into_cells(
                    tags, packed, state & CROSS != 0, along, first, last, sorted_packed, lists
                )
                if not work:
                    break
                longest, patience = (
                    (_WASTEFUL_RUN, _WASTEFUL_TIES) if can_split else (_HOPELESS_RUN, _HOPELESS_TIES)
                )
                if work <= longest * size or not mostly_misses(boxes, lists, work):
                    layers, is_lossless = (
                        layer[: len(layer) if state & FILTERED else 0],
                        state & LOSSLESS != 0,
                    )
                    patience *= size + (100 if can_split else 1000)
                    window = 0 if state & CROSS else (work + work // 2) // size + 3
                    is_done, count = scan(
                        boxes, layers, mask, lists, size, window, is_lossless, patience, keys, count, limit
                    )
                    if is_done:
                        break

            # Cells did not thin it out, so cut it again or leave it to the fallbacks.
            if not can_split:
                hopeless, left = appended(hopeless, left, source[start:end].copy()), left + end - start
                break
            wants_rows = wants_scale = True
    return count, hopeless[:left] if left else None


@kernel
def sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, keys: Bits, limit: int) -> int:
    """Emit the pairs of all `jobs`, and count them. This is for other kernels."""
    count, hopeless = sweep_rows(boxes, layer, mask, jobs, keys[:0], keys, limit)
    if hopeless is None:
        return count
    top = len(hopeless)
    while top and count <= limit:
        job = hopeless[top - TRAILER - int64(hopeless[top - TRAILER]) : top]
        top -= len(job)
        is_done, count = sweep_by_skipping(boxes, layer, mask, job, keys, count, limit)
        if not is_done:
            tree = plane_sweep_tree(boxes, job)
            count = plane_sweep(boxes, layer, mask, tree, 0, len(job), keys, count, limit)
    return count


def finish(
    boxes: Floats, layer: Bits, mask: Bits, hopeless: Words, keys: Bits, count: int, limit: int
) -> int:
    """The end of `sweep`, for Python, which compiles each way only once it is needed, and hears Ctrl-C."""
    while len(hopeless) and count <= limit:
        start = len(hopeless) - TRAILER - int(hopeless[-TRAILER])
        hopeless, job = hopeless[:start], hopeless[start:]
        if has_more_pairs(boxes, layer, mask, job, limit - count):
            return limit + 1
        is_done, count = sweep_by_skipping(boxes, layer, mask, job, keys, count, limit)
        if is_done:
            continue
        tree = plane_sweep_tree(boxes, job)
        for first in range(0, len(job), _STRIDE):
            count = plane_sweep(boxes, layer, mask, tree, first, first + _STRIDE, keys, count, limit)
    return count


def _sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, packed: Bits, keys: Bits, limit: int) -> int:
    count, hopeless = sweep_rows(boxes, layer, mask, jobs, packed, keys, limit)
    return count if hopeless is None else finish(boxes, layer, mask, hopeless, keys, count, limit)


def sweep_work(boxes: Floats, jobs: Words, layer: Bits = NO_BITS, mask: Bits = NO_BITS) -> Work:
    """The pairs, lower row first, of `jobs` over checked `boxes`. It overwrites large `jobs`."""
    if len(jobs) <= MOST_FOR_ONE_THREAD:
        return lambda _, keys, limit: _sweep(boxes, layer, mask, jobs, NO_BITS, keys, limit), (len(jobs),)
    pieces = Pieces(boxes, jobs)
    # Neither a body that masks put in many jobs nor a pile that cannot be cut may swell the buffers.
    share = len(boxes) / sum(len(piece) for piece, _ in pieces)
    sizes = [
        int(share * (min(len(piece), PIECE) if piece[-1] & WHOLE else len(piece))) for piece, _ in pieces
    ]
    return lambda piece, keys, limit: _sweep(boxes, layer, mask, *pieces[piece], keys, limit), sizes


def filtered_work(boxes: Floats, layer: Bits, mask: Bits, arena: Ints) -> Work:
    """`sweep_work` for all boxes. They may share a single arena, and without layers they all meet."""
    count = len(boxes)
    jobs = jobs_by_arena(arena) if len(arena) > 1 else single_job(count) if len(layer) else job_for_all(count)
    return sweep_work(boxes, jobs_by_mask(boxes, layer, mask, jobs) if len(layer) else jobs, layer, mask)


# The short way for one frame of boxes, checked as they are listed. It spares a small frame much Python.

_SHARE = 25_000  # boxes that a thread checks at a time


@bare_kernel
def _enlist(boxes: Floats, job: Words, start: int, stop: int) -> bool:
    """Write these rows' part of the job for all `boxes`, and say whether they are sound."""
    for row in range(uint64(start), uint64(stop)):
        job[row] = row
    if stop == len(boxes):
        close_job(job, int64(0), stop, int64(0))
    return _first_unsound(boxes[start:stop]) < 0


@kernel
def check_and_sweep(boxes: Floats, keys: Bits, limit: int) -> tuple[int, Words | None]:
    """`sweep_rows` for all `boxes`. If one is unsound, the count is past the `limit`."""
    job = np.empty(len(boxes) + TRAILER, np.uint32)
    is_sound = _enlist(boxes, job, 0, len(boxes))
    count, hopeless = sweep_rows(boxes, keys[:0], keys[:0], job[: len(job) * is_sound], keys[:0], keys, limit)
    return count if is_sound else limit + 1, hopeless


def frame_pairs(boxes: Floats, max_pairs: int) -> Ints | None:
    """The pairs among unchecked `boxes`, as `sweep_work` has them. None leaves an error to the long way."""
    size = len(boxes) + TRAILER
    if size > MOST_FOR_ONE_THREAD:
        job = np.empty(size, np.uint32)
        shares = spans(len(boxes), max(_SHARE, size // 64))
        are_sound = all(run_pieces(lambda share: _enlist(boxes, job, *share), shares))
        return collect_pairs(*sweep_work(boxes, job), max_pairs, False) if are_sound else None

    def fill(_: int, keys: Bits, limit: int) -> int:
        count, hopeless = check_and_sweep(boxes, keys, limit)
        return count if hopeless is None else finish(boxes, NO_BITS, NO_BITS, hopeless, keys, count, limit)

    keys = KEY_BUFFERS.take(keys_for(size, 1))
    count = fill(0, keys, max_pairs)
    if count > max_pairs:
        return None
    pairs = new_pairs(count)
    if count:
        unpack(keys if count + LANES <= len(keys) else refilled(fill, 0, count, pairs), count, pairs)
    KEY_BUFFERS.give_back(keys)
    return pairs
