"""Checks on arguments: numbers, points, boxes, integers and flags.

Small calls spend much of their time here, so most checks start with a test for the commonest sound value.
The arrays returned may be the caller's own: never write to them, and copy them to keep them.
"""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs import row_of, shown
from mini2d._inputs.tables import (
    FLOAT,
    PLAIN_NUMBERS,
    any_array,
    as_kernel_array,
    names_its_parts,
    read_by_names,
    real_array,
    wrong_element,
)
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.limits import ALL, MAX_BODIES, MAX_COORDINATE
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Array, Flags, Floats, Ints
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, pack, prefetch, shuffle, splat

PLAIN_IDS = frozenset([int, np.int64])

_INT = np.dtype(np.int64)
_CHECKED_AT_ONCE = 35_000  # so that threads start at the size at which they start to sweep
_low_corner_twice = shuffle(0, 1, 0, 1)
_lows, _highs = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)


def refuse(bad: Flags, values: Array, name: str, fix: str) -> None:
    """Raise for the first of `values` that is `bad`."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(f"{row_of(name, place)} is {values[place]}; {fix}")


def one_each(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """`array` in `shape`, from one value for all rows or one value each."""
    if array.shape == shape:
        return array
    spread = np.empty(shape, array.dtype)
    if array.size or spread.size:
        try:
            spread[...] = array
        except ValueError:
            raise ValueError(
                f"{name} has shape {array.shape}; give one value for all, or one each in shape {shape}"
            ) from None
    return spread


def read_only(array: Array) -> Array:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


# Real numbers


@kernel
def _first_outside(values: Floats, low: float, high: float) -> int:
    inside = True
    for i in range(len(values)):
        inside &= (values[i] >= low) & (values[i] <= high)
    if not inside:
        for i in range(len(values)):
            if not low <= values[i] <= high:
                return i
    return -1


def check_reals(
    array: Floats, name: str, minimum: float = -MAX_COORDINATE, allow_inf: bool = False
) -> Floats:
    """Return `array`, or raise for its first number that is NaN, infinite, too large or under `minimum`."""
    bad = _first_outside(array.reshape(-1), float(minimum), np.inf if allow_inf else MAX_COORDINATE)
    if bad < 0:
        return array
    index = tuple(int(i) for i in np.unravel_index(bad, array.shape))
    number = array[index]
    if np.isnan(number) or (np.isinf(number) and not allow_inf):
        fix = "give finite numbers, or drop the row" if index else "give a finite number"
    elif number < minimum and minimum > -MAX_COORDINATE:
        fix = "it must not be negative" if minimum == 0 else f"it must be at least {minimum:g}"
    else:
        fix = f"numbers must be within ±{MAX_COORDINATE:g}, so use smaller units"
    found = array[index[0]].tolist() if array.ndim == 2 else number
    raise ValueError(f"{row_of(name, index)} is {found}; {fix}")


def is_plain_pair(value: Any) -> bool:
    """Whether `value` is a tuple of two Python numbers within the limit, which needs no other check."""
    if type(value) is not tuple or len(value) != 2:
        return False
    x, y = value
    return type(x) in PLAIN_NUMBERS and type(y) in PLAIN_NUMBERS and abs(x) <= MAX_COORDINATE >= abs(y)


def as_floats(value: Any, name: str, minimum: float = -MAX_COORDINATE, allow_inf: bool = False) -> Floats:
    """Checked numbers of any shape."""
    if type(value) in PLAIN_NUMBERS and (
        minimum <= value <= MAX_COORDINATE or (allow_inf and value == math.inf)
    ):
        return np.array(value, np.float64)
    if minimum < 0 and is_plain_pair(value):
        return np.array(value, np.float64)
    return check_reals(real_array(value, name), name, minimum, allow_inf)


def as_reals(
    value: ArrayLike,
    name: str,
    shape: tuple[int, ...],
    minimum: float = -MAX_COORDINATE,
    allow_inf: bool = False,
) -> Floats:
    """Checked numbers in `shape`, from one for all or one each."""
    return one_each(check_reals(real_array(value, name), name, minimum, allow_inf), name, shape)


def as_real(value: Any, name: str, minimum: float = -MAX_COORDINATE, allow_inf: bool = False) -> float:
    """One checked number."""
    if type(value) in PLAIN_NUMBERS and minimum <= value <= MAX_COORDINATE:
        return float(value)
    array = real_array(value, name)
    if array.size != 1:
        raise ValueError(f"{name} has shape {array.shape}; give one number")
    return check_reals(array.reshape(()), name, minimum, allow_inf).item()


def as_cell_size(value: Any) -> float:
    """A positive cell size, or 0 for None, which leaves the choice to the table."""
    if value is None:
        return 0.0
    size = as_real(value, "cell_size")
    if size <= 0:
        raise ValueError(f"cell_size is {size}; give a positive size, or None to have one chosen")
    return size


# Integers and flags


def as_count(value: Any, name: str, minimum: int = 0) -> int:
    """One whole number, capped to fit a kernel's int64. A whole float such as 1e9 is fine."""
    if type(value) is not int:
        if isinstance(value, float | np.floating) and not np.isfinite(value):
            raise ValueError(f"{name} is {value}; give a finite whole number")
        if isinstance(value, float | np.floating) and value == int(value):
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} is {value!r}; give a whole number")
        value = int(value)
    if value < minimum:
        raise ValueError(f"{name} is {value}; it must be at least {minimum}")
    return min(value, 2**62)


def _integers(value: Any, name: str, high: int) -> Array:
    """Integers from the least int64 to `high`, as an integer array or, if need be, as Python ints."""
    array = any_array(value, name)
    if array.dtype.kind == "f" and isinstance(value, list | tuple):
        array = np.array(value, object)  # numpy reads [ALL, 1] as floats
    if array.dtype.kind not in "iu":
        for index, item in np.ndenumerate(array):
            exact = isinstance(item, float | np.floating) and abs(float(item)) <= 2**53 and item == int(item)
            if not exact and (isinstance(item, bool) or not isinstance(item, numbers.Integral)):
                raise wrong_element(item, row_of(name, index), "integers")
        array = np.array([int(item) for item in array.flat], object).reshape(array.shape)
    if array.dtype.kind == "O" or np.iinfo(array.dtype).max > high:
        refuse(np.asarray((array < -(2**63)) | (array > high)), array, name, "it must fit in 64 bits")
    return array


def as_whole(value: Any, name: str) -> Ints:
    """int64 of any shape."""
    if type(value) is np.ndarray and value.dtype is _INT:
        return value if value.flags.carray else value.copy()
    if (type(value) is int or type(value) is np.int64) and -(2**63) < value < 2**63:
        return np.array(value, np.int64)
    if type(value) is np.ndarray and value.dtype == np.float64 and (np.abs(value) <= 2.0**53).all():
        whole = value.astype(np.int64, order="C")  # what `np.round` gives, without a loop in Python
        if (whole == value).all():
            return whole
    return as_kernel_array(_integers(value, name, 2**63 - 1), np.int64)


def as_ids(value: Any, name: str) -> Ints:
    try:
        return as_whole(value, name)
    except TypeError:
        if np.asarray(value).dtype.kind != "b":
            raise
    raise TypeError(f"{name} holds True or False; give ids, such as world.ids[flags] or ids[flags]")


def as_layers(value: Any, name: str) -> Array:
    """uint64 of any shape, for layers and masks. Negative numbers are two's complement, so `~4` works."""
    if type(value) is int and 0 <= value <= ALL:
        return np.array(value, np.uint64)
    array = _integers(value, name, ALL)
    if array.dtype.kind == "O":
        array = np.asarray(array & ALL, np.uint64)
    return as_kernel_array(array, np.uint64)


def as_flags(value: Any, name: str) -> Flags:
    if type(value) is bool or (type(value) is np.ndarray and value.dtype.kind == "b"):
        return np.asarray(value)
    reals = real_array(value, name)
    refuse((reals != 0) & (reals != 1), reals, name, "give True or False")
    return np.asarray(reals != 0)


# Points and boxes


def coordinate_array(value: ArrayLike, name: str) -> Floats:
    """As `real_array`, for an argument that holds points, vectors or boxes: tables are read by name."""
    if type(value) is np.ndarray and (value.dtype is FLOAT or value.dtype.kind not in "OV"):
        return value if value.dtype is FLOAT and value.flags.carray else real_array(value, name)
    return read_by_names(value, name)


def _rows(array: Floats, name: str, widths: tuple[int, ...], wanted: str) -> Floats:
    """`array` as rows of one of these widths. A flat array is one row, or none."""
    if array.ndim == 1 and len(array) in (0, *widths):
        return array.reshape(-1, len(array) or widths[0])
    if array.ndim != 2 or array.shape[1] not in widths:
        if array.shape == (0, 0):
            return array.reshape(0, widths[0])
        raise ValueError(f"{name} has shape {array.shape}; give {wanted}")
    if len(array) > MAX_BODIES:
        raise ValueError(f"{name} has {len(array):,} rows; split it into at most {MAX_BODIES:,} a call")
    return array


def as_xy(value: Any, name: str, minimum: float = -MAX_COORDINATE) -> Floats:
    """As `as_floats`, for a value that has an x and a y: tables are read by name."""
    if type(value) not in PLAIN_NUMBERS and not is_plain_pair(value):
        value = coordinate_array(value, name)
    return as_floats(value, name, minimum)


def as_points(value: ArrayLike, name: str) -> Floats:
    """Checked `(n, 2)` points."""
    if is_plain_pair(value):
        return np.array((value,), np.float64)
    return check_reals(_rows(coordinate_array(value, name), name, (2,), "(n, 2) rows of x, y"), name)


def as_segments(value: ArrayLike, name: str) -> Floats:
    """Checked `(n, 4)` rows of a start and an end. Unlike a box's corners, they may come in any order."""
    ends = read_by_names(value, name, are_segments=True)
    return check_reals(_rows(ends, name, (4,), "(n, 4) rows of x0, y0, x1, y1"), name)


def box_array(value: ArrayLike, name: str) -> Floats:
    """`(n, 4)` boxes from boxes or points, for a kernel that calls `is_sound` on each as it reads them."""
    array = coordinate_array(value, name)
    array = _rows(array, name, (4, 2), "(n, 4) rows of xmin, ymin, xmax, ymax, or (n, 2) points")
    return array if array.shape[1] == 4 else np.hstack([check_reals(array, name), array])


@inline
def is_sound(box: Vector) -> bool:
    """Whether a box has its min at or under its max, and all within the limit. NaN fails."""
    floor = pack((-MAX_COORDINATE, -MAX_COORDINATE, -np.inf, -np.inf))
    return bits((box >= _low_corner_twice(box, box)) & (box >= floor) & (box <= MAX_COORDINATE)) == 15


@kernel
def _first_unsound(boxes: Floats) -> int:
    """The first bad row, or -1. A pass with no branch tells whether there is one to look for."""
    least = most = splat(0.0, 4)
    in_order = least == most
    for at in range(0, 4 * len(boxes) - 7, 8):
        prefetch(boxes, at + 256)
        two = load(boxes, at, 8)
        lows, highs = _lows(two, two), _highs(two, two)
        least, most, in_order = minimum(least, lows), maximum(most, highs), in_order & (lows <= highs)
    are_sound = bits(in_order & (least >= -MAX_COORDINATE) & (most <= MAX_COORDINATE)) == 15
    for row in range(len(boxes) & -2 if are_sound else 0, len(boxes)):
        if not is_sound(load(boxes, 4 * row, 4)):
            return row
    return -1


def check_boxes(boxes: Floats, name: str) -> Floats:
    """Return `boxes`, or raise for the first bad one."""
    if len(boxes) >= 2 * _CHECKED_AT_ONCE:
        parts = [boxes[start:stop] for start, stop in spans(len(boxes), _CHECKED_AT_ONCE)]
        if max(run_pieces(_first_unsound, parts)) < 0:
            return boxes
    row = _first_unsound(boxes)
    if row < 0:
        return boxes
    check_reals(boxes[: row + 1], name)
    raise ValueError(
        f"{name} row {row} is {boxes[row].tolist()}, with a min above its max; give xmin, ymin, xmax, ymax "
        "(boxes_from_rects converts x, y, width, height)"
    )


def as_boxes(value: ArrayLike, name: str) -> Floats:
    """Checked `(n, 4)` boxes, from boxes or points. Boxes that name their parts are read by those names."""
    return check_boxes(box_array(value, name), name)


def boxes_from_centers(center: ArrayLike, half_size: ArrayLike) -> Floats:
    """Boxes around `(n, 2)` centres.

    Parameters
    ----------
    center : (n, 2) array_like
    half_size : array_like
        One number, one (half width, half height), `(n, 2)` of those, or `(n,)` or `(n, 1)` radii.
        Give the pair as a tuple. Beside two centres, a list or an array of two numbers could be either,
        and is refused.

    Returns
    -------
    (n, 4) float64 array of xmin, ymin, xmax, ymax.

    Examples
    --------
    >>> boxes_from_centers([[0, 0], [10, 5]], 2).tolist()
    [[-2.0, -2.0, 2.0, 2.0], [8.0, 3.0, 12.0, 7.0]]
    """
    centers, halves = as_points(center, "center"), coordinate_array(half_size, "half_size")
    if halves.ndim == 1 and len(halves) > 1:
        # A tuple is a pair and never radii, so that it means the same beside any number of centres.
        if isinstance(half_size, tuple):
            is_clear = len(halves) == 2
        else:
            is_clear = not len(centers) == len(halves) == 2 or halves[0] == halves[1]
        if not is_clear:
            raise ValueError(
                f"half_size is {shown(halves.tolist())}, which may be one size or a radius each; "
                "give a tuple (half width, half height), or radii in shape (n, 1)"
            )
    if halves.ndim == 1 and len(halves) != 2:
        halves = halves[:, None]
    count = len(halves) if len(centers) == 1 and halves.ndim == 2 else len(centers)
    halves = as_reals(halves, "half_size", (count, 2), minimum=0)
    return check_reals(np.hstack([centers - halves, centers + halves]), "center ± half_size")


def boxes_from_rects(xywh: ArrayLike) -> Floats:
    """Boxes from `(n, 4)` rows of x, y, width, height, such as a list of pygame rects.

    Rects and named columns are read as in every call that takes boxes, and need not pass through here.

    Examples
    --------
    >>> boxes_from_rects([[10, 20, 4, 2]]).tolist()
    [[10.0, 20.0, 14.0, 22.0]]
    """
    is_named = names_its_parts(xywh)
    rects = coordinate_array(xywh, "xywh") if is_named else real_array(xywh, "xywh")
    rects = check_reals(_rows(rects, "xywh", (4,), "(n, 4) rows of x, y, width, height"), "xywh")
    if is_named:
        return check_boxes(rects, "xywh")
    corners, sizes = rects[:, :2], check_reals(rects[:, 2:].copy(), "the size in xywh", minimum=0)
    return check_reals(np.hstack([corners, corners + sizes]), "xywh")
