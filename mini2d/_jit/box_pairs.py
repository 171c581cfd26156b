"""Kernels for the loop over pairs of boxes: the row sweep, on parts whose pairs fit one buffer."""

from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._jit.checks import BOX_ROW, NO_LEASE, check_box
from mini2d._jit.records import hold
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Ints
from mini2d._spatial.measures import box_at
from mini2d._spatial.sweep.driver import sweep
from mini2d._spatial.sweep.jobs import CROSS, SECOND, TRAILER, close_job

_KEYS_PER_BOX, _SPARE_KEYS = 8, 1 << 15
_MOST_PARTS = 128  # that wait at once: a cut halves one side of a part, and adds at most two


@kernel
def plan_overlap_pairs(boxes: Floats) -> Any:
    for row in range(len(boxes)):
        check_box(NO_LEASE, BOX_ROW, row, box_at(boxes, row))
    return hold(boxes)


@inline
def _push(parts: Ints, start: int, stop: int, other_start: int, other_stop: int) -> None:
    """Add the pairs within a range of rows, or if there is another, across the two. Row 0 is the count."""
    parts[0, 0] += 1
    part = parts[parts[0, 0]]
    part[0], part[1], part[2], part[3] = start, stop, other_start, other_stop


@kernel
def begin_overlap_pairs(plan: Any) -> tuple[Any, int]:
    count = len(plan.value)
    keys = np.empty(min(_KEYS_PER_BOX * count + _SPARE_KEYS, count**2) + 4 * LANES, np.uint64)
    parts = np.zeros((_MOST_PARTS, 4), np.int64)
    if count > 1:
        _push(parts, int64(0), count, int64(0), int64(0))
    return hold((plan.value, keys, np.empty(count + TRAILER, np.uint32), parts)), int64(keys.ctypes.data)


@kernel
def more_overlap_pairs(cursor: Any) -> int:
    """Sweep the next part, or halve it if its pairs do not fit. That costs no more than so many pairs do."""
    boxes, keys, job, parts = cursor.value
    most, none = len(keys) - 2 * LANES, int64(0)
    while parts[0, 0]:
        part = parts[parts[0, 0]]
        start, stop, other_start, other_stop = part[0], part[1], part[2], part[3]
        parts[0, 0] -= 1
        size, others = stop - start, other_stop - other_start
        for place in range(size):
            job[uint64(place)] = start + place
        for place in range(others):
            job[uint64(size + place)] = (other_start + place) | SECOND
        top = close_job(job, none, size + others, CROSS if others else 0)
        found, middle = sweep(boxes, keys[:0], keys[:0], job[:top], keys, most), start + size // 2
        if found <= most:
            if found:
                return found
        elif others:  # the sides take turns to be halved
            _push(parts, other_start, other_stop, start, middle)
            _push(parts, other_start, other_stop, middle, stop)
        else:
            _push(parts, start, middle, middle, stop)
            _push(parts, start, middle, none, none)
            _push(parts, middle, stop, none, none)
    return 0
