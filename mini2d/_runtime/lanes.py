"""Small helpers for kernels: on the eight lanes of a vector, and on arrays."""

from typing import Any

import numpy as np
from numba import uint64

from mini2d._runtime.kernels import inline
from mini2d._runtime.vector import Vector, lane, load, maximum, minimum, shuffle, where

LANES = 8

_NUMBERS = np.arange(LANES, dtype=np.int32)

_swap_1, _swap_2, _swap_3, _swap_7 = (shuffle(*(i ^ flip for i in range(LANES))) for flip in (1, 2, 3, 7))


@inline
def item(array: Any, at: int) -> Any:
    """`array[at]`, without the test for a negative position."""
    return array[uint64(at)]


@inline
def value_for(values: Any, row: int) -> Any:
    """A row's value, from one for all or one each."""
    return values[uint64(min(row, len(values) - 1))]


@inline
def first_at_least(values: Any, wanted: int, low: int, high: int) -> int:
    """The first place from `low` up to `high` in rising `values` that holds at least `wanted`, or `high`."""
    size = high - low + 1
    while size > 1:
        half = size >> 1
        low += half if values[uint64(low + half - 1)] < wanted else 0
        size -= half
    return low


@inline
def lane_numbers() -> Vector:
    return load(_NUMBERS, 0, LANES)


@inline
def greatest(values: Vector) -> Any:
    values = maximum(values, _swap_1(values, values))
    values = maximum(values, _swap_2(values, values))
    return lane(maximum(values, _swap_7(values, values)), 0)


@inline
def least(values: Vector) -> Any:
    values = minimum(values, _swap_1(values, values))
    values = minimum(values, _swap_2(values, values))
    return lane(minimum(values, _swap_7(values, values)), 0)


@inline
def _exchange(keys: Vector, partners: Vector, bit: int) -> Vector:
    return where((lane_numbers() & bit) == 0, maximum(keys, partners), minimum(keys, partners))


@inline
def descending(keys: Vector) -> Vector:
    """The lanes from greatest to least, by a bitonic network."""
    keys = _exchange(keys, _swap_1(keys, keys), 1)
    keys = _exchange(keys, _swap_3(keys, keys), 2)
    keys = _exchange(keys, _swap_1(keys, keys), 1)
    keys = _exchange(keys, _swap_7(keys, keys), 4)
    keys = _exchange(keys, _swap_2(keys, keys), 2)
    return _exchange(keys, _swap_1(keys, keys), 1)
