"""The short way for one frame of boxes, checked as they are listed. It spares a small frame much Python."""

import numpy as np
from numba import int64, uint64

from mini2d._inputs.arrays import _first_unsound
from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._spatial.collect import KEY_BUFFERS, collect_pairs, keys_for, refilled, unpack
from mini2d._spatial.sweep.driver import MOST_FOR_ONE_THREAD, finish, sweep_rows, sweep_work
from mini2d._spatial.sweep.jobs import TRAILER, close_job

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
    pairs = np.empty((count, 2), np.int64)
    if count:
        unpack(keys if count + LANES <= len(keys) else refilled(fill, 0, count, pairs), count, pairs)
    KEY_BUFFERS.give_back(keys)
    return pairs
