"""All overlapping pairs of boxes, in one call. It needs no table, so a first call imports little."""

import functools

import numpy as np
from numba import int64, uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import (
    _first_unsound,
    as_boxes,
    as_count,
    box_array,
    check_boxes,
)
from mini2d._runtime.kernels import kernel
from mini2d._runtime.limits import MAX_PAIRS
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._search.arenas import (
    FIRST_SET,
    SECOND_SET,
    all_meet,
    as_arenas,
    check_one_set,
    labels_of_sets,
    marked_work,
    per_row,
)
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.sweep.driver import MOST_FOR_ONE_THREAD, filtered_work, finish, sweep_rows, sweep_work
from mini2d._spatial.sweep.jobs import TRAILER, close_job, single_job


@kernel
def check_and_sweep(boxes: Floats, keys: Bits, limit: int) -> tuple[bool, int, Words | None]:
    """Whether all `boxes` are sound, and if so their `sweep_rows`. One call saves a small frame time."""
    job, is_sound = np.empty(len(boxes) + TRAILER, np.uint32), _first_unsound(boxes) < 0
    for row in range(uint64(len(boxes))):
        job[row] = row
    close_job(job, int64(0), len(boxes), int64(0))
    no_bits, jobs = keys[:0], job if is_sound else job[:0]
    count, leftovers = sweep_rows(boxes, no_bits, no_bits, jobs, no_bits, keys, limit)
    return is_sound, count, leftovers


def _fill_frame(boxes: Floats, _: int, keys: Bits, limit: int) -> int:
    is_sound, count, leftovers = check_and_sweep(boxes, keys, limit)
    if not is_sound:
        check_boxes(boxes, "boxes")
    return count if leftovers is None else finish(boxes, NO_BITS, NO_BITS, leftovers, keys, limit, count)


def overlap_pairs(
    boxes: ArrayLike,
    others: ArrayLike | None = None,
    *,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
    arena: ArrayLike | None = None,
    other_arena: ArrayLike | None = None,
) -> Ints:
    """Every pair of boxes that overlap or touch, each once.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) array_like
        Rows of xmin, ymin, xmax, ymax, or points.
    others : (k, 4) or (k, 2) array_like, optional
        A second set. With it, only pairs of one from each set are found.
    sort : bool
        Put the pairs in lexicographic order. Otherwise the order is arbitrary, but always the same.
    max_pairs : int
        A larger result raises `TooManyPairs`.
    arena, other_arena : label, or (n,) and (k,) array_like, optional
        The frame, image or world of each of `boxes` and of `others`, as numbers, text, times or any other
        labels. Two boxes meet if their arenas are equal or one is `ANY_ARENA`. Two sets need both or neither.

    Returns
    -------
    (m, 2) int64 array of rows `i < j`, or of [row of `boxes`, row of `others`].

    Examples
    --------
    >>> overlap_pairs([[0, 0, 2, 2], [5, 5, 6, 6], [2, 2, 3, 3]]).tolist()
    [[0, 2]]
    >>> overlap_pairs([[0, 0, 2, 2], [5, 5, 6, 6]], others=[[5.5, 5.5]]).tolist()
    [[1, 0]]
    >>> overlap_pairs([[0, 0, 2, 2]] * 3, arena=[7, 8, 7]).tolist()
    [[0, 2]]
    """
    first, max_pairs = box_array(boxes, "boxes"), as_count(max_pairs, "max_pairs")
    is_plain = others is None and arena is None and other_arena is None
    if is_plain and len(first) + TRAILER <= MOST_FOR_ONE_THREAD:
        return collect_pairs(functools.partial(_fill_frame, first), (len(first),), max_pairs, sort)
    check_boxes(first, "boxes")
    if others is None:
        check_one_set(other_arena, "other_arena", "others")
        arenas = as_arenas(arena, len(first))
        return collect_pairs(*filtered_work(first, NO_BITS, NO_BITS, arenas), max_pairs, sort)
    second = as_boxes(others, "others")
    labels, other_labels = labels_of_sets(arena, other_arena, "other_arena")
    arenas = per_row(labels, "arena", len(first))
    other_arenas = per_row(other_labels, "other_arena", len(second))
    both = np.concatenate([first, second])
    if all_meet(arenas, other_arenas):
        work = sweep_work(both, single_job(len(both), second_from=len(first)))
    else:
        marks, joined = np.full(len(both), SECOND_SET, np.uint8), np.empty(len(both), np.int64)
        marks[: len(first)], joined[: len(first)], joined[len(first) :] = FIRST_SET, arenas, other_arenas
        work = marked_work(both, marks, joined)
    pairs = collect_pairs(*work, max_pairs, sort)
    pairs[:, 1] -= len(first)
    return pairs
