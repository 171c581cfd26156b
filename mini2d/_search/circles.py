"""All touching pairs of circles: the sweep finds those whose boxes overlap, and an exact test follows.

In a wrapping world, a circle that reaches round gets a copy one period up that axis. A pair then counts only
through the copies that lie the short way round.
"""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np
from numba import int64, uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_reals, real_array
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.limits import MAX_PAIRS
from mini2d._runtime.types import NO_BITS, Bits, Bytes, Floats, Ints, Rows
from mini2d._runtime.vector import Vector, bits, load, maximum, pack, store, where
from mini2d._search.arenas import FIRST_SET, SECOND_SET, as_arenas, marked_work
from mini2d._search.neighbors import as_period
from mini2d._spatial.collect import KEY_BUFFERS, Work, collect_pairs, emit, halves_of, keys_for, refuse_flood
from mini2d._spatial.points.metric import SLACK, Period, shortest, widened, wrapped
from mini2d._spatial.sweep.driver import filtered_work

_AT_ONCE = 256


@inline
def _corners(centers: Floats, radii: Floats, row: int, shift: Vector) -> tuple[Vector, Vector]:
    center, reach = load(centers, 2 * row, 2) + shift, shift * SLACK + widened(radii[row])
    return center - reach, center + reach


@kernel
def boxes_of_circles(centers: Floats, radii: Floats, period: Period) -> tuple[Floats, Rows, Bytes]:
    """The box of each circle and then of each copy, its circle, and a bit for each axis that it moved on."""
    count, lengths, unmoved = len(centers), pack(period), pack((0.0, 0.0))
    highest = unmoved - math.inf
    for row in range(count):
        highest = maximum(_corners(centers, radii, row, unmoved)[1], highest)
    axes, total = np.empty(count, np.uint8), count
    for row in range(count):  # an open axis gives NaN, which is not under the highest
        wraps = int64(bits(_corners(centers, radii, row, lengths)[0] <= highest))
        axes[row], total = wraps, total + wraps - (wraps == 2)
    boxes, rows, moves = np.empty((total, 4)), np.empty(total, np.int32), np.empty(total, np.uint8)
    for row in range(count):
        low, high = _corners(centers, radii, row, unmoved)
        store(boxes, 4 * row, low), store(boxes, 4 * row + 2, high)
        rows[row], moves[row] = row, 0
    at = count
    for row in range(count * (total > count)):
        for move in range(1, axes[row] + 1):
            if move & axes[row] == move:
                low, high = _corners(
                    centers, radii, row, where(pack((move & 1, move & 2)) != 0, lengths, 0.0)
                )
                store(boxes, 4 * at, low), store(boxes, 4 * at + 2, high)
                rows[at], moves[at], at = row, move, at + 1
    return boxes, rows, moves


@kernel
def keep_touching(
    centers: Floats,
    radii: Floats,
    period: Period,
    rows: Rows,
    moves: Bytes,
    candidates: Bits,
    keys: Bits,
) -> int:
    """Emit the circles of those candidate boxes that touch."""
    count, tested = 0, np.empty((_AT_ONCE, 3), np.int32)
    for first in range(0, len(candidates), _AT_ONCE):
        size = min(_AT_ONCE, len(candidates) - first)
        for at in range(size):
            one, other = halves_of(item(candidates, first + at))
            one, other = (one, other) if rows[one] < rows[other] else (other, one)
            a, b = uint64(rows[one]), uint64(rows[other])
            straight_x, straight_y = centers[b, 0] - centers[a, 0], centers[b, 1] - centers[a, 1]
            dx, dy = shortest(straight_x, period[0]), shortest(straight_y, period[1])
            short_way = moves[one] == (dx < straight_x) + 2 * (dy < straight_y)
            short_way &= moves[other] == (dx > straight_x) + 2 * (dy > straight_y)
            touch = math.sqrt(dx * dx + dy * dy) <= radii[a] + radii[b]
            tested[at, 0], tested[at, 1], tested[at, 2] = a, b, touch & short_way & (a != b)
        for at in range(size):  # apart, so that no load above waits for the address of a key
            count = emit(keys, count, tested[at, 0], tested[at, 1], tested[at, 2] != 0)
    return count


_CANDIDATES_PER_BOX, _SPARE_CANDIDATES = 16, 2**24  # that a piece holds at once

Circles = tuple[Floats, Floats, Period]  # wrapped centres, radii and the period
Test = Callable[[Bits, Bits], int]  # emits the candidates that pass into keys, and counts them


class _TooManyCandidates(Exception):
    """Far more boxes may overlap than circles do, so this is no error for the caller."""


def _box_work(boxes: Floats, marks: Bytes, arenas: Ints) -> Work:
    if 8 * np.count_nonzero(marks) > len(marks):
        return marked_work(boxes, marks, arenas)
    # The exact test drops the pairs of a few copies more cheaply than masks would.
    return filtered_work(boxes, NO_BITS, NO_BITS, arenas)


def _tested(work: Work, test: Test) -> Work:
    """The pairs of `work` that pass `test`. Each piece's candidates are tested as they come."""
    sweep, sizes = work

    def fill(piece: int, keys: Bits, _: int) -> int:
        candidates = KEY_BUFFERS.take(keys_for(sizes[piece], 1))
        most = _CANDIDATES_PER_BOX * sizes[piece] + _SPARE_CANDIDATES
        count = sweep(piece, candidates, most)
        if count > most:
            raise _TooManyCandidates
        if count + LANES > len(candidates):
            candidates = np.empty(count + count // 4 + LANES, np.uint64)
            sweep(piece, candidates, most)
        kept = test(candidates[:count], keys)
        KEY_BUFFERS.give_back(candidates)
        return kept

    return fill, sizes


def inner_squares(centers: Floats, radii: Floats) -> Floats:
    """A box inside each circle, however its sides are rounded."""
    half_sides = np.maximum(0.7 * radii[:, None] - SLACK * np.abs(centers), 0)
    return np.hstack([centers - half_sides, centers + half_sides])


def _halves(first: range, second: range) -> list[tuple[range, range]]:
    """Smaller jobs for the pairs between two ranges of boxes, or within `first` if `second` is empty.

    A half is every other box, so that each job has its share of real pairs, and a flood shows early.
    """
    if len(first) < len(second):
        first, second = second, first
    low, high = first[::2], first[1::2]
    return [(low, second), (high, second)] + ([] if second else [(low, high)])


def _in_batches(circles: Circles, boxes: Floats, rows: Rows, moves: Bytes, arenas: Ints) -> Work:
    """One piece, which halves the boxes until no batch of them has too many candidates."""

    def fill_batch(first: range, second: range, keys: Bits, count: int, limit: int) -> int:
        picked = np.concatenate([np.arange(own.start, own.stop, own.step) for own in (first, second)])
        marks = moves[picked]
        if second:
            marks[: len(first)] |= FIRST_SET
            marks[len(first) :] |= SECOND_SET
        work = _box_work(boxes[picked], marks, arenas[picked] if len(arenas) > 1 else arenas)
        test = functools.partial(keep_touching, *circles, rows[picked], moves[picked])
        fill, sizes = _tested(work, test)
        for piece in range(len(sizes)):
            count += fill(piece, keys[min(count, len(keys) - 1) :], limit) if count <= limit else 0
        return count

    def fill_all(_: int, keys: Bits, limit: int) -> int:
        jobs, count = _halves(range(len(boxes)), range(0)), 0
        while jobs and count <= limit:
            job = jobs.pop()
            try:
                count = fill_batch(*job, keys, count, limit)
            except _TooManyCandidates:
                jobs += _halves(*job)
        return count

    return fill_all, [len(boxes)]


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
    points = wrapped(points, lengths)
    circles = points, sizes, lengths
    boxes, rows, moves = boxes_of_circles(*circles)
    box_arenas = arenas.take(rows) if len(arenas) > 1 else arenas
    test = functools.partial(keep_touching, *circles, rows, moves)
    with contextlib.suppress(_TooManyCandidates):
        return collect_pairs(*_tested(_box_work(boxes, moves, box_arenas), test), max_pairs, sort)

    # Circles touch wherever the squares inside them do, and those are quick to count.
    refuse_flood(filtered_work(inner_squares(points, sizes), NO_BITS, NO_BITS, arenas), max_pairs)
    return collect_pairs(*_in_batches(circles, boxes, rows, moves, box_arenas), max_pairs, sort)
