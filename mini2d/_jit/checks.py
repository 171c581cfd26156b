"""Checks on numbers, inside kernels. They raise a fault and its numbers, which Python puts into words."""

import inspect
import math
import warnings
from typing import Any

import numpy as np

from mini2d._inputs.arrays import is_sound
from mini2d._jit.lease import lease_of
from mini2d._jit.links import in_python
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.limits import MAX_BODIES, MAX_COORDINATE
from mini2d._runtime.types import Box, Floats
from mini2d._runtime.vector import pack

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
    "ignore is {0}, which is not an id of this world; give -1 for none",
]
POINT, DIRECTION, BOX, RADIUS, REACH, PERIOD, PERIODS, POINT_ROW, BOX_ROW, POINTS, BOXES, IGNORE = range(12)


class _Worded(Exception):
    def __init__(self, fault: int | str, *numbers: float) -> None:
        super().__init__(fault if isinstance(fault, str) else _MESSAGES[fault].format(*numbers))


class BadNumber(_Worded, ValueError):
    pass


class UnknownId(_Worded, KeyError):
    pass


def _note(key: int, fault: int, *numbers: Any) -> None:
    """numba drops an error that is raised on one of its own threads, so the lease raises it again later."""
    frame: Any = inspect.currentframe()
    is_lost, error = frame.f_back is None, (UnknownId if fault == IGNORE else BadNumber)(fault, *numbers)
    if key != NO_LEASE:
        lease = lease_of(key)
        lease.error, lease.has_refused = error, True
        lease.has_lost_error |= is_lost
    elif is_lost:
        warnings.warn(f"a thread of prange stopped early: {error}", RuntimeWarning, stacklevel=1)


_note_in_python = in_python(_note)


@kernel
def refuse(key: int, fault: int, whole: int, a: float, b: float, c: float, d: float) -> None:
    _note_in_python((key, fault, whole, a, b, c, d))
    if fault == IGNORE:
        raise UnknownId(fault, whole)
    raise BadNumber(fault, whole, a, b, c, d)


@inline
def check_pair(key: int, fault: int, row: int, x: float, y: float) -> None:
    if not (abs(x) <= MAX_COORDINATE) & (abs(y) <= MAX_COORDINATE):
        refuse(key, fault, row, x, y, 0, 0)


@inline
def check_box(key: int, fault: int, row: int, box: Box) -> None:
    if not is_sound(pack(box)):
        refuse(key, fault, row, box[0], box[1], box[2], box[3])


@inline
def check_length(key: int, fault: int, length: float) -> None:
    if not 0 <= length <= (math.inf if fault == REACH else MAX_COORDINATE):
        refuse(key, fault, 0, length, 0, 0, 0)


@kernel
def room_for_rows(count: int, columns: int, width: int) -> Floats:
    """An empty array for `count` points, of `width` 2, or boxes, which may be given as points."""
    if (columns != 2 and columns != width and (count or columns)) or count > MAX_BODIES:
        refuse(NO_LEASE, POINTS if width == 2 else BOXES, count, columns, 0, 0, 0)
    return np.empty((count, width))


@kernel
def check_period_count(count: int) -> None:
    if not 1 <= count <= 2:
        refuse(NO_LEASE, PERIODS, count, 0, 0, 0, 0)
