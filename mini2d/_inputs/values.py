"""Checks on values of any shape: ids, layers, floats and flags."""

import math
from typing import Any

import numpy as np

from mini2d._inputs.arrays import (
    PLAIN_NUMBERS,
    as_kernel_array,
    check_reals,
    coordinate_array,
    integer_array,
    is_plain_pair,
    real_array,
)
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.types import Array, Flags, Floats, Ints

PLAIN_IDS = frozenset([int, np.int64])

_INT = np.dtype(np.int64)


def refuse(bad: Flags, values: Array, name: str, fix: str) -> None:
    """Raise for the first of `values` that is `bad`."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(f"{name}{f' row {place[0]}' if place else ''} is {values[place]}; {fix}")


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
    return as_kernel_array(integer_array(value, name, -(2**63), 2**63 - 1), np.int64)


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
    array = integer_array(value, name, -(2**63), ALL)
    return as_kernel_array(
        np.asarray(array & ALL, np.uint64) if array.dtype.kind == "O" else array, np.uint64
    )


def as_floats(value: Any, name: str, minimum: float = -MAX_COORDINATE, allow_inf: bool = False) -> Floats:
    if type(value) in PLAIN_NUMBERS and (
        minimum <= value <= MAX_COORDINATE or (allow_inf and value == math.inf)
    ):
        return np.array(value, np.float64)
    if minimum < 0 and is_plain_pair(value):
        return np.array(value, np.float64)
    return check_reals(real_array(value, name), name, minimum, allow_inf)


def as_xy(value: Any, name: str, minimum: float = -MAX_COORDINATE) -> Floats:
    """As `as_floats`, for a value that has an x and a y: tables are read by name."""
    if type(value) not in PLAIN_NUMBERS and not is_plain_pair(value):
        value = coordinate_array(value, name)
    return as_floats(value, name, minimum)


def as_flags(value: Any, name: str) -> Flags:
    if type(value) is bool or (type(value) is np.ndarray and value.dtype.kind == "b"):
        return np.asarray(value)
    numbers = real_array(value, name)
    refuse((numbers != 0) & (numbers != 1), numbers, name, "give True or False")
    return np.asarray(numbers != 0)
