"""The short way for one frame of boxes, whose time would else be mostly Python's."""

import numpy as np
from numba import int64

from mini2d._inputs.arrays import _first_unsound
from mini2d._runtime.compile import kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._spatial.collect import KEY_BUFFERS, keys_for, refilled, unpack
from mini2d._spatial.sweep.driver import MOST_FOR_ONE_THREAD, sweep_rows
from mini2d._spatial.sweep.jobs import TRAILER, close_job


@kernel
def _check_and_sweep(boxes: Floats, keys: Bits, limit: int) -> int:
    if _first_unsound(boxes) >= 0:
        return -1
    job = np.empty(len(boxes) + TRAILER, np.uint32)
    for row in range(len(boxes)):
        job[row] = row
    close_job(job, int64(0), len(boxes), int64(0))
    count, hopeless = sweep_rows(boxes, keys[:0], keys[:0], job, keys[:0], keys, limit)
    return count if hopeless is None else -1


def frame_pairs(boxes: Floats, max_pairs: int) -> Ints | None:
    """The pairs among unchecked `boxes`, in the order of `sweep_work`, or None if anything is unusual."""
    if len(boxes) > MOST_FOR_ONE_THREAD - TRAILER:
        return None
    keys = KEY_BUFFERS.take(keys_for(len(boxes) + TRAILER, 1))
    count, pairs = _check_and_sweep(boxes, keys, max_pairs), None
    if 0 <= count <= max_pairs:
        pairs = np.empty((count, 2), np.int64)
        found = keys
        if count + LANES > len(keys):
            found = refilled(lambda _, room, limit: _check_and_sweep(boxes, room, limit), 0, count, pairs)
        if count:
            unpack(found, count, pairs)
    KEY_BUFFERS.give_back(keys)
    return pairs
