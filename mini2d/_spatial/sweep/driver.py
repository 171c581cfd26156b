"""Works through a stack of jobs, on as many threads as it is worth."""

import inspect

import numpy as np
from numba import int64

from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._spatial.collect import Work
from mini2d._spatial.sweep.cells import (
    LISTS,
    MOST_IN_CELLS,
    measure,
    mostly_misses,
    room_for_cells,
    scan,
    sort_into_cells,
)
from mini2d._spatial.sweep.fallbacks import has_more_pairs, plane_sweep, plane_sweep_tree, sweep_by_skipping
from mini2d._spatial.sweep.jobs import (
    CROSS,
    CUT_FIRST,
    DEPTH,
    LOSSLESS,
    NO_CUT,
    PACKED,
    TRAILER,
    Search,
    appended,
    jobs_by_arena,
    jobs_by_mask,
    may_split,
    single_job,
)
from mini2d._spatial.sweep.quantize import MOST_SAMPLES, pack_boxes, usual_bounds
from mini2d._spatial.sweep.rows import PIECE, Pieces, split

MOST_FOR_ONE_THREAD = 70_000  # waking a second one would cost more than it saves
_LARGEST_WHOLE_JOB = 2000  # past this, rows pay even if the runs are short
_LARGEST_ROW = 16_384  # past this, a row's lists leave the cache
_LEAST_TO_SPLIT = 400  # up to here, rows cost more than they save
_MOST_TIES = 0.4  # for each body, before a row is packed again on a scale of its own
# The average run, in candidates, that repays cutting a fresh job, cutting a row again, and the fallbacks.
_LONG_RUN, _WASTEFUL_RUN, _HOPELESS_RUN = 36, 56, 150
# The ties for each body that may be misses, before a row is cut again, and before it goes to the fallbacks.
_WASTEFUL_TIES, _HOPELESS_TIES = 4, 40
_STRIDE = 200_000  # bodies of a plane sweep between chances for Ctrl-C


@inline
def _is_too_large(size: int, flags: int) -> bool:
    return size > (_LARGEST_WHOLE_JOB if flags < DEPTH or flags & CUT_FIRST else _LARGEST_ROW)


@inline
def _scan(search: Search, flags: int, lists: Words, size: int, work: int, count: int) -> tuple[bool, int]:
    """Scan a sorted row, unless that is wasteful. A row that cannot be cut again gets more leeway."""
    longest, budget = _HOPELESS_RUN, _HOPELESS_TIES * (size + 1000)
    if may_split(flags):
        longest, budget = _WASTEFUL_RUN, _WASTEFUL_TIES * (size + 100)
    if work > longest * size and mostly_misses(search.boxes, lists, work):
        return False, count
    return scan(search, flags, lists, size, work, budget, count)


@kernel
def sweep_rows(
    boxes: Floats, layer: Bits, mask: Bits, jobs: Words, job_packed: Bits, keys: Bits, limit: int
) -> tuple[int, Words | None]:
    """Emit and count the pairs of `jobs`. Also returns the jobs that are left for `finish`, if any.

    It leaves `jobs` alone, since a piece runs again if its pairs did not fit.
    """
    search = Search(boxes, layer, mask, keys, limit)
    own_packed = sorted_packed = stack_packed = job_packed[:0]
    stack = leftovers = jobs[:0]
    lists = jobs[:0].reshape(LISTS, 0)
    top = left = count = int64(0)
    given = len(jobs)
    while top + given and count <= limit:
        # Pop a job: one that an earlier cut made, or else the next given one.
        source, packed, end = (stack, stack_packed, top) if top else (jobs, job_packed, given)
        size, flags = int64(source[end - TRAILER]), int64(source[end - 1])
        start = end - TRAILER - size
        top, given = (start, given) if top else (top, start)
        refs, packed = source[start : start + size], packed[start:]
        wants_rows, has_own_scale = may_split(flags) and _is_too_large(size, flags), False
        wants_scale, axis = wants_rows or not flags & PACKED, int64(0)
        while size > 1:
            # Pack the boxes on a scale of their own.
            if wants_scale and not has_own_scale:
                if len(own_packed) < size + LANES:
                    own_packed = np.empty(size + LANES, np.uint64)
                packed, has_own_scale = own_packed[: size + LANES], True
                axis, bounds = usual_bounds(boxes, refs, MOST_SAMPLES if size > _LARGEST_WHOLE_JOB else 16)
                flags = flags & ~LOSSLESS | LOSSLESS * pack_boxes(boxes, refs, bounds, packed)

            # Cut the job into rows, which go back on the stack.
            if wants_rows:
                rows, row_packed = split(refs, packed, axis, flags)
                if len(rows):
                    if top:
                        halves = appended(stack_packed.view(np.uint32), 2 * top, row_packed.view(np.uint32))
                        stack, stack_packed = appended(stack, top, rows), halves.view(np.uint64)
                    else:
                        stack, stack_packed = rows, row_packed
                    top += len(rows)
                    break
                flags |= NO_CUT

            # Start again if there would be many ties or long runs.
            extent, run, ties = measure(packed, size)
            wants_scale = ties > _MOST_TIES and not flags & LOSSLESS and not has_own_scale
            wants_rows = may_split(flags) and has_own_scale and size > _LEAST_TO_SPLIT and run > _LONG_RUN
            if wants_scale or wants_rows:
                continue

            # Sort it into cells, and scan the runs.
            if size <= MOST_IN_CELLS:
                if lists.shape[1] < room_for_cells(size):
                    room = room_for_cells(size + min(size, 1024) * (top + given > 0))
                    sorted_packed, lists = np.empty(room, np.uint64), np.empty((LISTS, room), np.uint32)
                work = sort_into_cells(refs, packed, flags & CROSS != 0, extent, sorted_packed, lists)
                if not work:
                    break
                is_done, count = _scan(search, flags, lists, size, work, count)
                if is_done:
                    break

            # Cells did not thin it out, so cut it again or leave it to the fallbacks.
            if not may_split(flags):
                leftovers, left = appended(leftovers, left, source[start:end]), left + end - start
                break
            wants_rows = wants_scale = True
    return count, leftovers[:left] if left else None


@kernel
def _refuse_or_skip(
    boxes: Floats, layer: Bits, mask: Bits, job: Words, keys: Bits, limit: int, count: int
) -> tuple[bool, int]:
    """The quick ways with a job that was left. Returns whether one of them sufficed, and the count."""
    search = Search(boxes, layer, mask, keys, limit)
    if has_more_pairs(search, job, limit - count):
        return True, limit + 1
    return sweep_by_skipping(search, job, count)


@kernel
def _finish(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, keys: Bits, limit: int, count: int) -> int:
    """Emit the pairs of the jobs that `sweep_rows` has left, and add them to `count`."""
    while len(jobs) and count <= limit:
        start = len(jobs) - TRAILER - int(jobs[-TRAILER])
        jobs, job = jobs[:start], jobs[start:]
        is_done, count = _refuse_or_skip(boxes, layer, mask, job, keys, limit, count)
        if not is_done:
            search, tree = Search(boxes, layer, mask, keys, limit), plane_sweep_tree(boxes, job)
            for first in range(0, len(job), _STRIDE):
                count = plane_sweep(search, tree, first, first + _STRIDE, count)
    return count


finish = inspect.unwrap(_finish)  # as plain Python, it hears Ctrl-C and compiles only the fallbacks it needs


@kernel
def sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, keys: Bits, limit: int) -> int:
    """Emit the pairs of all `jobs`, and count them. This is for other kernels."""
    count, leftovers = sweep_rows(boxes, layer, mask, jobs, keys[:0], keys, limit)
    return count if leftovers is None else _finish(boxes, layer, mask, leftovers[:], keys, limit, count)


def _sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, packed: Bits, keys: Bits, limit: int) -> int:
    count, leftovers = sweep_rows(boxes, layer, mask, jobs, packed, keys, limit)
    return count if leftovers is None else finish(boxes, layer, mask, leftovers, keys, limit, count)


def sweep_work(boxes: Floats, jobs: Words, layer: Bits = NO_BITS, mask: Bits = NO_BITS) -> Work:
    """The pairs, lower row first, of `jobs` over checked `boxes`. It overwrites large `jobs`."""
    if len(jobs) <= MOST_FOR_ONE_THREAD:
        return lambda _, keys, limit: _sweep(boxes, layer, mask, jobs, NO_BITS, keys, limit), (len(jobs),)
    pieces = Pieces(boxes, jobs)
    # Neither a body that masks put in many jobs nor a pile that cannot be cut may swell the buffers.
    share = len(boxes) / sum(len(piece) for piece, _ in pieces)
    lengths = (min(len(piece), PIECE) if piece[-1] & NO_CUT else len(piece) for piece, _ in pieces)
    sizes = [int(share * length) for length in lengths]
    return lambda piece, keys, limit: _sweep(boxes, layer, mask, *pieces[piece], keys, limit), sizes


def filtered_work(boxes: Floats, layer: Bits, mask: Bits, arena: Ints) -> Work:
    """`sweep_work` for all boxes. They may share a single arena, and without layers they all meet."""
    jobs = jobs_by_arena(arena) if len(arena) > 1 else single_job(len(boxes))
    return sweep_work(boxes, jobs_by_mask(boxes, layer, mask, jobs) if len(layer) else jobs, layer, mask)
