"""Intersection over union (IoU), and non-maximum suppression.

Two boxes are rivals if their IoU is above the threshold. Suppression finds all rivals with the row sweep, and
then keeps each box that has no better rival that is kept.
"""

import numpy as np
from numba import int64, uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_count, as_real, as_reals
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.limits import MAX_PAIRS
from mini2d._runtime.structs import local
from mini2d._runtime.types import NO_BITS, Bits, Bytes, Floats, Ints, Words
from mini2d._runtime.vector import lane, load, maximum, minimum, prefetch, shuffle, store
from mini2d._search.arenas import as_arenas
from mini2d._search.neighbors import as_row_pairs
from mini2d._spatial.collect import collect_pairs, halves_of
from mini2d._spatial.sweep.driver import filtered_work

_UNDECIDED, _KEPT, _SUPPRESSED = range(3)
_END = 2**32 - 1  # of a linked list
_MOST_OVERLAPS = _END - 1
_AT_ONCE = 256
_MOST_IN_CACHE = 10_000  # boxes
_FEW_SCORES = 1000
_BATCH = np.dtype([("is_above", "u1", _AT_ONCE)])

_low, _high = shuffle(0, 1), shuffle(2, 3)
_facing = shuffle(2, 3, 0, 1)
_widths, _heights = shuffle(0, 2), shuffle(1, 3)


@inline
def _iou(boxes: Floats, row: int, others: Floats, other: int) -> float:
    a, b = load(boxes, 4 * int64(row), 4), load(others, 4 * int64(other), 4)
    low_a, high_a, low_b, high_b = _low(a, a), _high(a, a), _low(b, b), _high(b, b)
    overlap = maximum(minimum(high_a, high_b) - maximum(low_a, low_b), 0.0)
    size_a, size_b = high_a - low_a, high_b - low_b
    shared, areas = lane(overlap, 0) * lane(overlap, 1), _widths(size_a, size_b) * _heights(size_a, size_b)
    return shared / max(lane(areas, 0) + lane(areas, 1) - shared, 5e-324)


@bare_kernel
def _measure_ious(boxes: Floats, others: Floats, pairs: Ints, ious: Floats) -> None:
    for pair in range(len(pairs)):
        ious[pair] = _iou(boxes, pairs[pair, 0], others, pairs[pair, 1])


def pair_iou(boxes: ArrayLike, pairs: ArrayLike, others: ArrayLike | None = None) -> Floats:
    """The area that the two boxes of each pair share, over the area that they cover together.

    Parameters
    ----------
    boxes : (n, 4) array_like
        Rows of xmin, ymin, xmax, ymax.
    pairs : (m, 2) array_like
        Rows of `boxes`, or [row of `boxes`, row of `others`], as `overlap_pairs` gives them.
    others : (k, 4) array_like, optional

    Returns
    -------
    (m,) float64 array, from 0 to 1. It is 0 where a box has no area.

    Examples
    --------
    >>> boxes = [[0, 0, 4, 4], [0, 0, 4, 2], [4, 4, 5, 5]]
    >>> pair_iou(boxes, [[0, 1], [0, 2]]).tolist()
    [0.5, 0.0]
    """
    first = second = as_boxes(boxes, "boxes")
    counts = {"boxes": len(first)}
    if others is not None:
        second = as_boxes(others, "others")
        counts["others"] = len(second)
    rows = as_row_pairs(pairs, counts)
    ious = np.empty(len(rows))
    _measure_ious(first, second, rows, ious)
    return ious


@kernel
def _shrunk(boxes: Floats, threshold: float) -> Floats:
    """Smaller boxes, which still overlap wherever the IoU is above the threshold.

    Such boxes share over `threshold` times the width of either, so each can lose half of that on both sides.
    """
    shrunk, share = np.empty((len(boxes), 4)), 0.499 * threshold
    for row in range(len(boxes)):
        box = load(boxes, 4 * row, 4)
        store(shrunk, 4 * row, box + (_facing(box, box) - box) * share)
    return shrunk


@bare_kernel
def _keep_rivals(boxes: Floats, scores: Floats, threshold: float, keys: Bits) -> int:
    """Keep and count the pairs above the threshold, as [better, worse]. The lower row wins a tie."""
    is_above, count = local(_BATCH).is_above, uint64(0)
    for start in range(0, len(keys), _AT_ONCE):
        # Fetch, test and keep in loops of their own, so that no step waits for the one before.
        batch = keys[start : start + _AT_ONCE]
        for at in range(len(batch) * (len(boxes) > _MOST_IN_CACHE)):
            for row in halves_of(batch[at]):
                prefetch(boxes, 4 * int64(row)), prefetch(scores, int64(row))
        for at in range(len(batch)):
            first, second = halves_of(batch[at])
            is_above[at] = _iou(boxes, first, boxes, second) > threshold
        first_kept = count
        for at in range(len(batch)):
            keys[count] = batch[at]
            count += uint64(is_above[at])
        for at in range(first_kept, count):
            first, second = halves_of(keys[at])
            swap = (first ^ second) * uint64(scores[second] > scores[first])
            keys[at] ^= swap << uint64(32) | swap
    return int64(count)


@bare_kernel
def _settle_peaks(rivals: Bits, states: Bytes) -> int:
    """Keep each box with no better rival, and suppress its worse ones. Keep and count the pairs left open."""
    for key in rivals:
        states[halves_of(key)[1]] = _UNDECIDED
    for key in rivals:
        better, worse = halves_of(key)
        states[worse] |= _SUPPRESSED * (states[better] == _KEPT)
    count = uint64(0)
    for key in rivals:
        better, worse = halves_of(key)
        rivals[count] = key
        count += uint64((states[better] | states[worse]) == _UNDECIDED)
    return int64(count)


@bare_kernel
def _settle_rest(links: Bits, states: Bytes, heads: Words, waiting: Words) -> None:
    """A box is kept unless a better rival is. Deciding those first spares sorting all boxes by score."""
    # Turn the pairs into a linked list for each box. A link is a better rival, and the place of the next.
    for place in range(len(links)):
        better, worse = halves_of(links[place])
        links[place] = better << uint64(32) | uint64(heads[worse])
        heads[worse] = place

    for row in range(len(states)):
        waiting[0], top = row, int64(states[row] == _UNDECIDED)
        while top:
            # Pass over the rivals that were suppressed.
            box = item(waiting, top - 1)
            link, rival, rival_state = uint64(heads[box]), uint64(0), _SUPPRESSED
            while link != _END:
                rival, following = halves_of(links[link])
                rival_state = states[rival]
                if rival_state != _SUPPRESSED:
                    break
                link = following

            # Wait for an undecided rival, or else decide.
            if rival_state == _UNDECIDED:
                heads[box], waiting[uint64(top)] = link, rival
                top += 1
            else:
                states[box] = _SUPPRESSED if rival_state == _KEPT else _KEPT
                top -= 1


@kernel
def _kept_rows(boxes: Floats, scores: Floats, threshold: float, keys: Bits) -> Ints:
    """The rising rows that are kept, given the `keys` of all pairs that may be above the threshold."""
    states, heads = np.full(len(boxes), _KEPT, np.uint8), np.full(len(boxes), _END, np.uint32)
    rivals = keys[: _keep_rivals(boxes, scores, threshold, keys)]
    _settle_rest(rivals[: _settle_peaks(rivals, states)], states, heads, np.empty(len(boxes), np.uint32))
    kept, count = np.empty(len(boxes), np.int64), uint64(0)
    for row in range(len(boxes)):
        kept[count] = row
        count += uint64(states[row] == _KEPT)
    return kept[:count]


def _best_first(scores: Floats) -> Ints:
    """A stable order. The stable sort is several times slower, so many scores get it only if some tie."""
    if len(scores) > _FEW_SCORES:
        order = (-scores).argsort()
        if np.diff(scores.take(order)).all():
            return order
    return (-scores).argsort(kind="stable")


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou: float = 0.5,
    *,
    arena: ArrayLike | None = None,
    max_pairs: int = MAX_PAIRS,
) -> Ints:
    """Going from the best score down, keep each box unless its IoU with a kept one is above `iou`.

    Parameters
    ----------
    boxes : (n, 4) array_like
        Rows of xmin, ymin, xmax, ymax.
    scores : (n,) array_like
        Higher is better. A tie goes to the lower row.
    iou : float
        From 0 to 1.
    arena : label or (n,) array_like, optional
        The image of each box, or its image and class. Boxes suppress each other only within their arena.
    max_pairs : int
        Raise `TooManyPairs` if more pairs than this overlap deeply enough to be compared.

    Returns
    -------
    (k,) int64 array of the rows that are kept, best first.

    Examples
    --------
    >>> boxes = [[0, 0, 4, 4], [0, 0, 4, 3], [8, 8, 9, 9]]
    >>> non_max_suppression(boxes, [0.7, 0.9, 0.8]).tolist()
    [1, 2]
    >>> non_max_suppression(boxes, [0.7, 0.9, 0.8], arena=["a.png", "b.png", "b.png"]).tolist()
    [1, 2, 0]
    """
    own, threshold = as_boxes(boxes, "boxes"), as_real(iou, "iou")
    if not 0 <= threshold <= 1:
        raise ValueError(f"iou is {threshold}; give a share from 0 to 1")
    values, max_pairs = as_reals(scores, "scores", (len(own),)), as_count(max_pairs, "max_pairs")
    work = filtered_work(_shrunk(own, threshold), NO_BITS, NO_BITS, as_arenas(arena, len(own)))
    keys = collect_pairs(*work, min(max_pairs, _MOST_OVERLAPS), sort=False, unpacks=False)
    kept = _kept_rows(own, values, threshold, keys)
    return kept.take(_best_first(values.take(kept)))
