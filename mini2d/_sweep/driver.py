"""Works through a stack of jobs, on as many threads as it is worth."""

import itertools

import numpy as np

from mini2d._arrays import Bits, Floats, Ints
from mini2d._pairs import collect_pairs
from mini2d._runtime.compile import inline, kernel
from mini2d._sweep.cells import LISTS, gather_filters, is_wasteful, room_for_cells, scan, sort_into_cells
from mini2d._sweep.jobs import CROSS, DEPTH, FILTERED, SPLIT, TRAILER, Words, copy_words, with_room
from mini2d._sweep.rows import MAX_BINS, SAMPLES, room_to_split, split

_PIECE = 24_000  # bodies to a thread at a time
_LARGEST_WHOLE_JOB = 320  # up to here, rows cost more than they save
_LARGEST_ROW = 16_384  # past this, a row's columns leave the cache
_MAX_DEPTH = 96

NO_BITS = np.empty(0, np.uint64)


@inline
def _wants_rows(size: int, state: int) -> bool:
    return size > (_LARGEST_WHOLE_JOB if state < DEPTH or state & SPLIT else _LARGEST_ROW)


@kernel
def _sweep(boxes: Floats, layer: Bits, mask: Bits, jobs: Words, keys: Bits, limit: int) -> int:
    """Emit the pairs of all `jobs`, and count them."""
    sample, bins = np.empty((4, SAMPLES)), np.empty((4, MAX_BINS), np.uint32)
    sides, lists, filters = np.empty((4, 0)), np.empty((LISTS, 0), np.uint32), np.empty((2, 0), np.uint64)
    stack = offsets = np.empty(0, np.uint32)
    top, waiting, count = np.int64(0), len(jobs), np.int64(0)
    while (top or waiting) and count <= limit:
        if top == 0:
            top = np.int64(jobs[waiting - TRAILER]) + TRAILER
            waiting -= top
            stack = with_room(stack, np.int64(0), top)
            copy_words(stack, np.int64(0), jobs, waiting, top)
        size, state = np.int64(stack[top - TRAILER]), np.int64(stack[top - 1])
        top -= size + TRAILER
        if size < 2:
            continue
        may_split, wasteful = state < _MAX_DEPTH * DEPTH, False
        while True:
            if may_split and (wasteful or _wants_rows(size, state)):
                stack = with_room(stack, top + size, top + 2 * size + room_to_split(size))
                above = split(boxes, stack, top, size, state, wasteful, sample, bins)
                if above >= 0:
                    top = above
                    break
            if not wasteful:
                if sides.shape[1] < room_for_cells(size):
                    room = room_for_cells(size + min(size, 1024))
                    sides, lists = np.empty((4, room)), np.empty((LISTS, room), np.uint32)
                    offsets = np.empty(2 * room, np.uint32)
                    filters = np.empty((2, room if len(layer) else 0), np.uint64)
                work = sort_into_cells(
                    boxes, stack[top : top + size], state & CROSS != 0, sides, lists, offsets
                )
                if work == 0:
                    break
                if may_split and is_wasteful(sides, lists, size, work):
                    wasteful = True
                    continue
            filtered = state & FILTERED != 0
            if filtered:
                gather_filters(layer, mask, lists, size, filters[0], filters[1])
            count = scan(sides, lists, size, filtered, filters[0], filters[1], keys, count, limit)
            break
    return count


@kernel
def _cut_into_pieces(boxes: Floats, jobs: Words) -> tuple[Words, Ints]:
    """Split the large jobs. Returns the new jobs, and the bounds of runs of them for one thread each."""
    sample, bins = np.empty((4, SAMPLES)), np.empty((4, MAX_BINS), np.uint32)
    stack, top = jobs, len(jobs)
    ready, used = np.empty(top + top // 4, np.uint32), np.int64(0)
    bounds = [used]
    while top:
        size, state = np.int64(stack[top - TRAILER]), np.int64(stack[top - 1])
        top -= size + TRAILER
        if size > 2 * _PIECE and state < _MAX_DEPTH * DEPTH:
            stack = with_room(stack, top + size + TRAILER, top + 2 * size + room_to_split(size))
            above = split(boxes, stack, top, size, state, False, sample, bins)
            if above >= 0:
                top = above
                continue
            stack[top + size], stack[top + size + 1] = size, state
        ready = with_room(ready, used, used + size + TRAILER)
        copy_words(ready, used, stack, top, size + TRAILER)
        used += size + TRAILER
        if top == 0 or (used - bounds[-1] >= _PIECE and top >= _PIECE // 2):
            bounds.append(used)
    return ready, np.array(bounds)


def sweep_pairs(
    boxes: Floats, jobs: Words, max_pairs: int, sort: bool, layer: Bits = NO_BITS, mask: Bits = NO_BITS
) -> Ints:
    """The `(m, 2)` pairs, lower row first, of `jobs` over checked `boxes`. It may overwrite `jobs`."""
    pieces = [jobs]
    if len(jobs) > 2 * _PIECE:
        jobs, bounds = _cut_into_pieces(boxes, jobs)
        pieces = [jobs[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]

    def fill(piece: int, keys: Bits, limit: int) -> int:
        return _sweep(boxes, layer, mask, pieces[piece], keys, limit)

    # Masks can put a body in many jobs, which must not multiply the buffers.
    return collect_pairs(
        fill, [len(piece) * len(boxes) // max(len(jobs), 1) for piece in pieces], max_pairs, sort
    )
