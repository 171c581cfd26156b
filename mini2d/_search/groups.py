"""What keeps rows apart in the functions on arrays: arenas, and marks that two boxes must not share."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import one_each
from mini2d._inputs.values import as_whole
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import ARENA_0, Bytes, Floats, Ints
from mini2d._spatial.collect import Work
from mini2d._spatial.sweep.driver import filtered_work

# Marks. Where a box is copied along an axis, only a pair with one original among them is new.
COPY_X, COPY_Y, FIRST_SET, SECOND_SET = 1, 2, 4, 8

_LAYERS = np.array([1 << marks for marks in range(16)], np.uint64)
_MASKS = np.array(
    [sum(1 << other for other in range(16) if not marks & other) for marks in range(16)], np.uint64
)


def as_arenas(value: ArrayLike, name: str, count: int) -> Ints:
    """One arena for each of `count` rows, or a single one if they all share it."""
    if type(value) is int and abs(value) < 2**63:
        return np.array([value], np.int64) if value else ARENA_0
    arenas = one_each(as_whole(value, name), name, (count,))
    return ARENA_0 if not count else arenas if arenas.min() != arenas.max() else arenas[:1]


def refuse_without(arenas: ArrayLike, name: str, missing: str) -> None:
    """Raise if `arenas` were given for a second set that was not."""
    if (type(arenas) is not int or arenas) and as_whole(arenas, name).any():
        raise ValueError(f"{name} is given without {missing}; give both, or arena alone")


def all_meet(first: Ints, second: Ints) -> bool:
    """Whether the arenas of two sets, as `as_arenas` gives them, let every row of one meet the other's."""
    if len(first) == len(second) == 1 and (first is second or first[0] == second[0]):
        return True
    return any(len(arenas) == 1 and arenas[0] == ANY_ARENA for arenas in (first, second))


def marked_work(boxes: Floats, marks: Bytes, arenas: Ints) -> Work:
    """The overlapping pairs, lower row first, whose arenas meet and that have no mark in common."""
    return filtered_work(boxes, _LAYERS.take(marks), _MASKS.take(marks), arenas)
