"""All touching pairs of circles, in one call."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_reals, real_array
from mini2d._runtime.errors import MAX_PAIRS, TooManyPairs
from mini2d._runtime.types import NO_BITS, Bits, Bytes, Floats, Ints
from mini2d._search.arenas import FIRST_SET, SECOND_SET, as_arenas, marked_work
from mini2d._search.neighbors import as_period
from mini2d._spatial.circles import boxes_of_circles, keep_touching
from mini2d._spatial.collect import collect_pairs, in_spans
from mini2d._spatial.points.metric import wrapped
from mini2d._spatial.sweep.driver import filtered_work

_CANDIDATES_PER_BOX, _SPARE_CANDIDATES = 16, 2**24  # that are held at once
_PIECE = 100_000


def _candidates(boxes: Floats, marks: Bytes, arenas: Ints, most: int) -> Bits | None:
    """The keys of the overlapping boxes, or None if there are more than `most`."""
    if 8 * np.count_nonzero(marks) > len(marks):
        work = marked_work(boxes, marks, arenas)
    else:  # the exact test drops the pairs of a few copies more cheaply than masks would
        work = filtered_work(boxes, NO_BITS, NO_BITS, arenas)
    try:
        return collect_pairs(*work, most, False, False)
    except TooManyPairs:
        return None


def _halves(first: range, second: range) -> list[tuple[range, range]]:
    """Smaller jobs for the pairs between two spans of boxes, or within `first` if `second` is empty."""
    if len(first) < len(second):
        first, second = second, first
    low, high = first[: len(first) // 2], first[len(first) // 2 :]
    return [(low, second), (high, second)] + ([] if second else [(low, high)])


def _in_batches(boxes: Floats, moves: Bytes, arenas: Ints, most: int) -> Iterator[tuple[Ints, Bits]]:
    """Some of the boxes and up to `most` candidates among them, until all the candidates have been given."""
    jobs = _halves(range(len(boxes)), range(0))
    while jobs:
        first, second = jobs.pop()
        picked = np.r_[first.start : first.stop, second.start : second.stop]
        marks = moves[picked]
        if second:
            marks[: len(first)] |= FIRST_SET
            marks[len(first) :] |= SECOND_SET
        candidates = _candidates(boxes[picked], marks, arenas[picked] if len(arenas) > 1 else arenas, most)
        if candidates is None:
            jobs += _halves(first, second)
        else:
            yield picked, candidates


def circle_pairs(
    centers: ArrayLike,
    radii: ArrayLike,
    *,
    period: ArrayLike | None = None,
    arena: ArrayLike | None = None,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
) -> Ints:
    """Every pair of circles that overlap or touch, once: their distance is at most the sum of their radii.

    Parameters
    ----------
    centers : (n, 2) array_like
    radii : float or (n,) array_like
        They may differ widely at little cost.
    period, arena, sort, max_pairs
        As in `radius_pairs`.

    Returns
    -------
    (m, 2) int64 array of rows i < j.

    Examples
    --------
    >>> circle_pairs([[0, 0], [3, 4], [19, 0]], [4, 1, 0.5]).tolist()
    [[0, 1]]
    >>> circle_pairs([[0, 0], [3, 4], [19, 0]], [4, 1, 0.5], period=20, sort=True).tolist()
    [[0, 1], [0, 2]]
    """
    points, lengths, sizes = as_points(centers, "centers"), as_period(period), real_array(radii, "radii")
    sizes = as_reals(sizes[:, 0].copy() if sizes.shape[1:] == (1,) else sizes, "radii", (len(points),), 0)
    arenas, max_pairs = as_arenas(arena, len(points)), as_count(max_pairs, "max_pairs")
    circles = wrapped(points, lengths), sizes, lengths
    boxes, rows, moves = boxes_of_circles(*circles)
    arenas = arenas.take(rows) if len(arenas) > 1 else arenas
    most = _CANDIDATES_PER_BOX * len(boxes) + _SPARE_CANDIDATES
    if (candidates := _candidates(boxes, moves, arenas, most)) is not None:
        fill, counts = in_spans(keep_touching, len(candidates), _PIECE, *circles, rows, moves, candidates)
        return collect_pairs(
            fill, [count // 4 for count in counts], max_pairs, sort
        )  # a body is several keys

    # Far more boxes may overlap than circles do, so too many of those is no error.
    def fill_in_batches(_: int, keys: Bits, limit: int) -> int:
        count = 0
        for picked, batch in _in_batches(boxes, moves, arenas, most):
            rest = keys[min(count, len(keys) - 1) :]
            count += keep_touching(*circles, rows[picked], moves[picked], batch, 0, len(batch), rest, limit)
            if count > limit:
                break
        return count

    return collect_pairs(fill_in_batches, [len(boxes)], max_pairs, sort)
