"""All touching pairs of circles: the sweep finds those whose boxes overlap, and an exact test follows.

In a wrapping world, a circle that reaches round gets a copy one period up that axis. A pair then counts only
through the copies that lie the short way round.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_reals, real_array
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.limits import MAX_PAIRS
from mini2d._runtime.types import NO_BITS, Bits, Bytes, Floats, Ints, Rows
from mini2d._runtime.vector import Vector, bits, lane, load, maximum, pack, prefetch, store, where
from mini2d._search.arenas import COPY_X, COPY_Y, FIRST_SET, SECOND_SET, as_arenas, marked_work
from mini2d._search.neighbors import as_period
from mini2d._spatial.collect import KEY_BUFFERS, Work, collect_pairs, emit, halves_of, keys_for, refuse_flood
from mini2d._spatial.points.metric import SLACK, Period, shortest_lanes, widened, wrapped
from mini2d._spatial.sweep.driver import filtered_work

_CANDIDATES_PER_BOX, _SPARE_CANDIDATES = 16, 2**24  # that a piece holds, at most
_AT_ONCE = 256  # candidates that are tested together
_CANDIDATE = np.dtype(
    [("row", "u4"), ("other", "u4"), ("moves", "u2"), ("other_moves", "u2"), ("is_pair", "u4")]
)


class Circles(NamedTuple):
    centers: Floats  # wrapped
    radii: Floats
    period: Period
    rows: Rows  # the circle of each box
    moves: Bytes  # for each box, a bit for each axis along which it is a copy


@inline
def _corners(centers: Floats, radii: Floats, row: int, shift: Vector) -> tuple[Vector, Vector]:
    center, reach = load(centers, 2 * row, 2) + shift, shift * SLACK + widened(item(radii, row))
    return center - reach, center + reach


@inline
def _store_box(boxes: Floats, at: int, corners: tuple[Vector, Vector]) -> None:
    store(boxes, 4 * at, corners[0])
    store(boxes, 4 * at + 2, corners[1])


@kernel
def _boxes_of(centers: Floats, radii: Floats, period: Period) -> tuple[Floats, Circles]:
    """The box of each circle, and then of each copy."""
    count, lengths, unmoved = len(centers), pack(period), pack((0.0, 0.0))

    # A copy is needed if it would reach down to the highest circle. An open axis gives NaN, which does not.
    copied, copy_moves, copies = np.empty(3 * count, np.int32), np.empty(3 * count, np.uint8), 0
    if min(period) < math.inf:
        highest = unmoved - math.inf
        for row in range(count):
            highest = maximum(_corners(centers, radii, row, unmoved)[1], highest)
        for row in range(count):
            axes = int64(bits(_corners(centers, radii, row, lengths)[0] <= highest))
            for move in range(1, axes + 1):
                if move & axes == move:
                    copied[copies], copy_moves[copies] = row, move
                    copies += 1

    total = count + copies
    boxes, rows, moves = np.empty((total, 4)), np.empty(total, np.int32), np.zeros(total, np.uint8)
    for row in range(count):
        _store_box(boxes, row, _corners(centers, radii, row, unmoved))
        rows[row] = row
    for copy in range(copies):
        row, move = copied[copy], copy_moves[copy]
        shift = where(pack((move & COPY_X, move & COPY_Y)) != 0, lengths, 0.0)
        _store_box(boxes, count + copy, _corners(centers, radii, row, shift))
        rows[count + copy], moves[count + copy] = row, move
    return boxes, Circles(centers, radii, period, rows, moves)


@kernel
def _keep_touching(circles: Circles, boxes: Bits, keys: Bits) -> int:
    """Emit the circles of those pairs of `boxes` that touch. The three loops keep loads from waiting."""
    centers, radii, period, rows, moves = circles
    count, candidates = 0, np.empty(_AT_ONCE, _CANDIDATE)
    for first in range(0, len(boxes), _AT_ONCE):
        size = min(_AT_ONCE, len(boxes) - first)

        # Put the lower row first, and start fetching the circles.
        for at in range(size):
            one, two = halves_of(item(boxes, first + at))
            swap = (one ^ two) * uint64(rows[one] > rows[two])
            pair = candidates[at]
            pair.row, pair.other = rows[one ^ swap], rows[two ^ swap]
            pair.moves, pair.other_moves = moves[one ^ swap], moves[two ^ swap]
            for row in (int64(pair.row), int64(pair.other)):
                prefetch(centers, 2 * row)
                prefetch(radii, row)

        for at in range(size):
            pair = candidates[at]
            straight = load(centers, 2 * pair.other, 2) - load(centers, 2 * pair.row, 2)
            step = shortest_lanes(straight, pack(period))
            is_short_way = (pair.moves == bits(step < straight)) & (pair.other_moves == bits(step > straight))
            distance = math.sqrt(lane(step * step, 0) + lane(step * step, 1))
            touches = distance <= radii[pair.row] + radii[pair.other]
            pair.is_pair = touches & is_short_way & (pair.row != pair.other)

        for at in range(size):
            pair = candidates[at]
            count = emit(keys, count, pair.row, pair.other, pair.is_pair != 0)
    return count


class _TooManyCandidates(Exception):
    """Far more boxes may overlap than circles do, so this is no error for the caller."""


def _touching(circles: Circles, boxes: Floats, marks: Bytes, arenas: Ints) -> Work:
    """The pairs of circles whose `boxes` have no mark in common, tested piece by piece."""
    if 8 * np.count_nonzero(marks) > len(marks):
        sweep, sizes = marked_work(boxes, marks, arenas)
    else:  # the exact test drops the pairs of a few copies more cheaply than masks would
        sweep, sizes = filtered_work(boxes, NO_BITS, NO_BITS, arenas)

    def fill(piece: int, keys: Bits, _: int) -> int:
        candidates = KEY_BUFFERS.take(keys_for(sizes[piece], 1))
        most = _CANDIDATES_PER_BOX * sizes[piece] + _SPARE_CANDIDATES
        count = sweep(piece, candidates, most)
        if count > most:
            raise _TooManyCandidates
        if count + LANES > len(candidates):
            candidates = np.empty(count + count // 4 + LANES, np.uint64)
            sweep(piece, candidates, most)
        kept = _keep_touching(circles, candidates[:count], keys)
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


def _in_batches(circles: Circles, boxes: Floats, arenas: Ints) -> Work:
    """One piece, which halves the boxes until no batch of them has too many candidates."""

    def fill_batch(first: range, second: range, keys: Bits, count: int, limit: int) -> int:
        picked = np.concatenate([np.arange(own.start, own.stop, own.step) for own in (first, second)])
        marks = circles.moves[picked]
        if second:
            marks[: len(first)] |= FIRST_SET
            marks[len(first) :] |= SECOND_SET
        batch = circles._replace(rows=circles.rows[picked], moves=circles.moves[picked])
        fill, sizes = _touching(batch, boxes[picked], marks, arenas[picked] if len(arenas) > 1 else arenas)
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
    boxes, circles = _boxes_of(wrapped(points, lengths), sizes, lengths)
    box_arenas = arenas.take(circles.rows) if len(arenas) > 1 else arenas
    with contextlib.suppress(_TooManyCandidates):
        return collect_pairs(*_touching(circles, boxes, circles.moves, box_arenas), max_pairs, sort)

    # Circles touch wherever the squares inside them do, and those are quick to count.
    refuse_flood(filtered_work(inner_squares(circles.centers, sizes), NO_BITS, NO_BITS, arenas), max_pairs)
    return collect_pairs(*_in_batches(circles, boxes, box_arenas), max_pairs, sort)
