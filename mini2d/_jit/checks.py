"""Checks on numbers, inside kernels. They raise a fault and its numbers, which Python puts into words.

numba cannot raise from a `prange`: the thread skips the rest of its turns, and the error may be dropped. So a
query's handle raises the error again as the call ends. A pair loop has no handle. There it warns and does
not raise, the check returns False, and the loop leaves out what was bad.
"""

import inspect
import math
import warnings
from typing import Any

import numba
from numba import types

from mini2d._inputs.arrays import is_sound
from mini2d._jit.links import holds_gil, in_python
from mini2d._jit.spaces import handle_of
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.limits import MAX_BODIES, MAX_COORDINATE
from mini2d._runtime.types import Box
from mini2d._runtime.vector import pack
from mini2d._search.index_kernels import NO_WRAPPING

NO_HANDLE = 0  # in place of a handle's key

_MESSAGES: list[str] = []


def _fault(message: str) -> int:
    """Number a message. In it, {0} is a whole number, and {1} to {4} are real ones."""
    _MESSAGES.append(message)
    return len(_MESSAGES) - 1


_FINITE = f"give finite numbers within ±{MAX_COORDINATE:g}"
_SOUND = f"{_FINITE} as xmin, ymin, xmax, ymax, with no min above its max"
_ROWS = f"give up to {MAX_BODIES:,} rows of"

POINT = _fault("x, y is [{1}, {2}]; " + _FINITE)
DIRECTION = _fault("dx, dy is [{1}, {2}]; " + _FINITE)
BOX = _fault("the box is [{1}, {2}, {3}, {4}]; " + _SOUND)
RADIUS = _fault("radius is {1}; " + f"give a number from 0 to {MAX_COORDINATE:g}")
MAX_DISTANCE = _fault("max_distance is {1}; give a number that is not negative, or inf")
PERIOD = _fault("period is [{1}, {2}]; give a positive width and height, or inf to leave an axis open")
PERIOD_SHAPE = _fault("period has shape ({0},); give a width and a height")
POINTS_ROW = _fault("points row {0} is [{1}, {2}]; " + _FINITE + ", or drop the row")
POINTS_SHAPE = _fault("points has shape ({0}, {1:.0f}); " + _ROWS + " x, y")
BOXES_ROW = _fault("boxes row {0} is [{1}, {2}, {3}, {4}]; " + _SOUND)
BOXES_SHAPE = _fault("boxes has shape ({0}, {1:.0f}); " + _ROWS + " xmin, ymin, xmax, ymax, or of x, y")
IGNORE = _fault("ignore is {0}, which is not an id of this space; give -1 for none")
WRAPS = _fault(NO_WRAPPING)


class _Worded(Exception):
    def __init__(self, fault: int | str, *numbers: float) -> None:
        super().__init__(fault if isinstance(fault, str) else _MESSAGES[fault].format(*numbers))


class BadNumber(_Worded, ValueError):
    pass


class UnknownId(_Worded, KeyError):
    pass


def warn_from_prange(error: Exception) -> None:
    """Report bad input where raising would make numba skip the rest of the thread's turns in silence."""
    message = f"in prange, bad input finds nothing: {error}"
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except RuntimeWarning:  # a filter has made it an error
        warnings.showwarning(message, RuntimeWarning, __file__, 0)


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
    if key != NO_HANDLE:
        handle = handle_of(key)
        handle.error = error
        handle.has_refused = True
        handle.has_lost_error |= is_numba_thread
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
def check(is_good: bool, key: int, fault: int, whole: int, a: float, b: float) -> bool:
    if not is_good:
        refuse(key, fault, whole, a, b, 0, 0)
    return is_good


@inline
def is_finite(x: float, y: float) -> bool:
    return (abs(x) <= MAX_COORDINATE) & (abs(y) <= MAX_COORDINATE)


@inline
def check_pair(key: int, fault: int, x: float, y: float) -> bool:
    return check(is_finite(x, y), key, fault, 0, x, y)


@inline
def check_length(key: int, fault: int, length: float) -> bool:
    most = math.inf if fault == MAX_DISTANCE else MAX_COORDINATE
    return check(0 <= length <= most, key, fault, 0, length, 0.0)


@inline
def check_box(key: int, fault: int, row: int, box: Box) -> bool:
    is_good = is_sound(pack(box))
    if not is_good:
        refuse(key, fault, row, box[0], box[1], box[2], box[3])
    return is_good
