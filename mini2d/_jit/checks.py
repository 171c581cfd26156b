"""Checks on numbers, inside kernels. They raise a fault and its numbers, which Python puts into words.

numba cannot raise from a `prange`: the thread skips the rest of its turns, and the error may be dropped. So a
query's lease raises the error again as the call ends. A pair loop has no lease. There it warns and does not
raise, the check returns False, and the loop leaves out what was bad.
"""

import inspect
import math
from typing import Any

import numba
import numpy as np
from numba import types

from mini2d._inputs.arrays import is_sound
from mini2d._jit.lease import lease_of, warn_from_prange
from mini2d._jit.links import holds_gil, in_python
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.limits import MAX_BODIES, MAX_COORDINATE
from mini2d._runtime.types import Box, Floats
from mini2d._runtime.vector import pack
from mini2d._search.index_kernels import NO_WRAPPING

NO_LEASE = 0

_FINITE = f"give finite numbers within ±{MAX_COORDINATE:g}"
_SOUND = f"{_FINITE} as xmin, ymin, xmax, ymax, with no min above its max"
_MESSAGES = [
    "x, y is [{1}, {2}]; " + _FINITE,
    "dx, dy is [{1}, {2}]; " + _FINITE,
    "the box is [{1}, {2}, {3}, {4}]; " + _SOUND,
    "radius is {1}; " + f"give a number from 0 to {MAX_COORDINATE:g}",
    "max_distance is {1}; give a number that is not negative, or inf",
    "period is [{1}, {2}]; give a positive width and height, or inf to leave an axis open",
    "period has shape ({0},); give a width and a height",
    "points row {0} is [{1}, {2}]; " + _FINITE + ", or drop the row",
    "boxes row {0} is [{1}, {2}, {3}, {4}]; " + _SOUND,
    "points has shape ({0}, {1:.0f}); " + f"give up to {MAX_BODIES:,} rows of x, y",
    "boxes has shape ({0}, {1:.0f}); "
    + f"give up to {MAX_BODIES:,} rows of xmin, ymin, xmax, ymax, or of x, y",
    "ignore is {0}, which is not an id of this space; give -1 for none",
    NO_WRAPPING,
]
POINT, DIRECTION, BOX, RADIUS, REACH, PERIOD, PERIODS = range(7)
POINT_ROW, BOX_ROW, POINTS, BOXES, IGNORE, WRAPS = range(7, len(_MESSAGES))


class _Worded(Exception):
    def __init__(self, fault: int | str, *numbers: float) -> None:
        super().__init__(fault if isinstance(fault, str) else _MESSAGES[fault].format(*numbers))


class BadNumber(_Worded, ValueError):
    pass


class UnknownId(_Worded, KeyError):
    pass


def _has_thread_pool() -> bool:
    try:
        return bool(numba.threading_layer())
    except ValueError:
        return False


def _note(held_gil: bool, key: int, fault: int, *numbers: Any) -> bool:
    """Record a fault, and say whether to raise it."""
    frame: Any = inspect.currentframe()
    is_numba_thread = frame.f_back is None
    error = (UnknownId if fault == IGNORE else BadNumber)(fault, *numbers)
    if key != NO_LEASE:
        lease = lease_of(key)
        lease.error, lease.has_refused = error, True
        lease.has_lost_error |= is_numba_thread
        return True
    # The calling thread takes turns of a prange too, and then looks the same as under `nogil=True`.
    if is_numba_thread or (not held_gil and _has_thread_pool()):
        warn_from_prange(error)
        return False
    return True


_note_in_python = in_python(_note, types.boolean)


@kernel
def refuse(key: int, fault: int, whole: int, a: float, b: float, c: float, d: float) -> None:
    if not _note_in_python((holds_gil(), key, fault, whole, a, b, c, d)):
        return
    if fault == IGNORE:
        raise UnknownId(fault, whole)
    raise BadNumber(fault, whole, a, b, c, d)


@inline
def is_finite(x: float, y: float) -> bool:
    return (abs(x) <= MAX_COORDINATE) & (abs(y) <= MAX_COORDINATE)


@inline
def check_pair(key: int, fault: int, row: int, x: float, y: float) -> bool:
    is_good = is_finite(x, y)
    if not is_good:
        refuse(key, fault, row, x, y, 0, 0)
    return is_good


@inline
def check_box(key: int, fault: int, row: int, box: Box) -> bool:
    is_good = is_sound(pack(box))
    if not is_good:
        refuse(key, fault, row, box[0], box[1], box[2], box[3])
    return is_good


@inline
def check_length(key: int, fault: int, length: float) -> bool:
    is_good = 0 <= length <= (math.inf if fault == REACH else MAX_COORDINATE)
    if not is_good:
        refuse(key, fault, 0, length, 0, 0, 0)
    return is_good


@kernel
def room_for_rows(count: int, columns: int, width: int) -> Floats:
    """An empty array for `count` points, of `width` 2, or boxes, which may be given as points."""
    if (columns != 2 and columns != width and (count or columns)) or count > MAX_BODIES:
        refuse(NO_LEASE, POINTS if width == 2 else BOXES, count, columns, 0, 0, 0)
        count = 0
    return np.empty((count, width))


@kernel
def check_period_count(count: int) -> bool:
    is_good = 1 <= count <= 2
    if not is_good:
        refuse(NO_LEASE, PERIODS, count, 0, 0, 0, 0)
    return is_good
