"""Intersection over union, and non-maximum suppression."""

import numpy as np
from numba import int64, uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_count, as_real, as_reals
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.errors import MAX_PAIRS
from mini2d._runtime.lanes import item
from mini2d._runtime.types import NO_BITS, Bits, Bytes, Floats, Ints, Words
from mini2d._search.arenas import as_arenas
from mini2d._search.neighbors import as_row_pairs
from mini2d._spatial.collect import collect_pairs, halves_of
from mini2d._spatial.measures import box_at
from mini2d._spatial.sweep.driver import filtered_work

_UNDECIDED, _KEPT, _SUPPRESSED = range(3)
_END = 2**32 - 1  # of a linked list
_MOST_OVERLAPS = _END - 1


@inline
def _iou(boxes: Floats, row: int, others: Floats, other: int) -> float:
    (left, bottom, right, top), (xmin, ymin, xmax, ymax) = box_at(boxes, row), box_at(others, other)
    shared = max(min(right, xmax) - max(left, xmin), 0.0) * max(min(top, ymax) - max(bottom, ymin), 0.0)
    union = (right - left) * (top - bottom) + (xmax - xmin) * (ymax - ymin) - shared
    return shared / max(union, 5e-324)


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


@bare_kernel
def _list_rivals(boxes: Floats, scores: Floats, threshold: float, keys: Bits, heads: Words) -> None:
    """Give each box a linked list of its rivals: the better boxes that would suppress it if they were kept.

    The `keys` of the overlapping pairs become the links, each a rival and then the place of the next link.
    """
    # Keep the pairs above the threshold, as [better, worse]. A tie goes to the lower row, which comes first.
    count = uint64(0)
    for at in range(len(keys)):
        first, second = halves_of(keys[at])
        swap = (first ^ second) * uint64(scores[second] > scores[first])
        keys[count] = (first ^ swap) << uint64(32) | second ^ swap
        count += uint64(_iou(boxes, first, boxes, second) > threshold)
    for link in range(count):
        better, worse = halves_of(keys[link])
        keys[link] = better << uint64(32) | uint64(heads[worse])
        heads[worse] = link


@kernel
def _decide(links: Bits, heads: Words) -> Bytes:
    """A box is kept unless one of its rivals is. Deciding rivals first spares sorting all boxes by score."""
    states, waiting = np.zeros(len(heads), np.uint8), np.empty(len(heads), np.uint32)
    for row in range(len(heads)):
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
    return states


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
        Raise `TooManyPairs` if more pairs of boxes than this overlap.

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
    work = filtered_work(own, NO_BITS, NO_BITS, as_arenas(arena, len(own)))
    keys = collect_pairs(*work, min(max_pairs, _MOST_OVERLAPS), False, False)
    heads = np.full(len(own), _END, np.uint32)
    _list_rivals(own, values, threshold, keys, heads)
    kept = np.flatnonzero(_decide(keys, heads) == _KEPT).astype(np.int64, copy=False)
    return kept.take(np.argsort(-values.take(kept), kind="stable"))
