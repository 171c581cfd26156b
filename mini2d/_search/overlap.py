"""All overlapping pairs of boxes, in one call."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_count
from mini2d._runtime.errors import MAX_PAIRS
from mini2d._runtime.types import Ints
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.sweep.driver import sweep_work
from mini2d._spatial.sweep.jobs import job_for_all, single_job


def overlap_pairs(
    boxes: ArrayLike, others: ArrayLike | None = None, *, sort: bool = False, max_pairs: int = MAX_PAIRS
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

    Returns
    -------
    (m, 2) int64 array of rows `i < j`, or of [row of `boxes`, row of `others`].

    Examples
    --------
    >>> overlap_pairs([[0, 0, 2, 2], [5, 5, 6, 6], [2, 2, 3, 3]]).tolist()
    [[0, 2]]
    >>> overlap_pairs([[0, 0, 2, 2], [5, 5, 6, 6]], others=[[5.5, 5.5]]).tolist()
    [[1, 0]]
    """
    first, max_pairs = as_boxes(boxes, "boxes"), as_count(max_pairs, "max_pairs")
    if others is None:
        return collect_pairs(*sweep_work(first, job_for_all(len(first))), max_pairs, sort)
    both = np.concatenate([first, as_boxes(others, "others")])
    pairs = collect_pairs(*sweep_work(both, single_job(len(both), second_from=len(first))), max_pairs, sort)
    pairs[:, 1] -= len(first)
    return pairs
