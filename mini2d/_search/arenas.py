"""What keeps rows apart in the functions on arrays: arenas, and marks that two boxes must not share."""

from typing import Any

import numpy as np

from mini2d._inputs.arrays import one_each
from mini2d._inputs.labels import as_labels
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import ARENA_0, Bytes, Floats, Ints
from mini2d._spatial.collect import Work
from mini2d._spatial.sweep.driver import filtered_work

# Two boxes that share a mark never pair: two copies made the same way, or two boxes of the same set.
COPY_X, COPY_Y, COPY_ARENA, FIRST_SET, SECOND_SET = 1, 2, 4, 8, 16

_LAYERS = np.array([1 << marks for marks in range(32)], np.uint64)
_MASKS = np.array(
    [sum(1 << other for other in range(32) if not marks & other) for marks in range(32)], np.uint64
)


def per_row(arenas: Ints, name: str, count: int) -> Ints:
    """One arena for each of `count` rows, or a single one if they all share it."""
    if arenas.ndim == 0:
        return arenas.reshape(1)
    arenas = one_each(arenas, name, (count,))
    return ARENA_0 if not count else arenas if arenas.min() != arenas.max() else arenas[:1]


def as_arenas(arena: Any, count: int) -> Ints:
    """The labels of one set, as `per_row` gives them."""
    return ARENA_0 if arena is None else per_row(as_labels(arena=arena)[0], "arena", count)


def is_unset(arena: Any) -> bool:
    """Whether an argument leaves its rows free to meet rows that were given no arena."""
    return arena is None or (isinstance(arena, int | np.integer) and arena in (0, ANY_ARENA))


def _lone_arena(given: str, missing: str) -> ValueError:
    """The error for two sets of which only one has arenas."""
    return ValueError(
        f"{given} is given without {missing}; give the arenas of both sets, "
        f"or {missing}=mini2d.ANY_ARENA for a set that is in all of them"
    )


def check_both_sets(arena: Any, other_arena: Any, other_name: str) -> None:
    if other_arena is None and not is_unset(arena):
        raise _lone_arena("arena", other_name)
    if arena is None and not is_unset(other_arena):
        raise _lone_arena(other_name, "arena")


def check_one_set(other_arena: Any, other_name: str, missing: str) -> None:
    """Raise if arenas were given for a second set that was not."""
    if not is_unset(other_arena):
        raise ValueError(f"{other_name} is given without {missing}; give both, or arena alone")


def labels_of_sets(arena: Any, other_arena: Any, other_name: str) -> list[Ints]:
    """The labels of two sets as numbers, each in the shape that it was given in."""
    check_both_sets(arena, other_arena, other_name)
    if arena is None or other_arena is None:
        return [np.zeros((), np.int64)] * 2
    return as_labels(arena=arena, **{other_name: other_arena})


def all_meet(first: Ints, second: Ints) -> bool:
    """Whether the arenas of two sets, as `per_row` gives them, let every row of one meet the other's."""
    if len(first) == len(second) == 1 and (first is second or first[0] == second[0]):
        return True
    return any(len(arenas) == 1 and arenas[0] == ANY_ARENA for arenas in (first, second))


def marked_work(boxes: Floats, marks: Bytes, arenas: Ints) -> Work:
    """The overlapping pairs, lower row first, whose arenas meet and that have no mark in common."""
    return filtered_work(boxes, _LAYERS.take(marks), _MASKS.take(marks), arenas)
