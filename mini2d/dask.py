"""`overlap_pairs` and `radius_pairs` on Dask arrays, for input that outgrows one machine's memory.

They need the `dask` extra, and run on Dask's current scheduler: `Client()` locally, or `Client(address)`.
"""

import functools
from typing import Any

import numpy as np

from mini2d._dask.shuffle import lazy_pairs
from mini2d._dask.sources import read_source
from mini2d._inputs.arrays import as_boxes, as_count, as_points, as_real
from mini2d._runtime.errors import MAX_PAIRS, import_extra
from mini2d._runtime.types import ARENA_0, Bytes, Floats, Ints
from mini2d._search import neighbors
from mini2d._search.arenas import marked_work
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.points.metric import widened

__all__ = ["overlap_pairs", "radius_pairs"]


def _as_sizes(rows_per_part: int, max_pairs: int) -> tuple[int, int]:
    for module in ("dask.array", "pandas", "pyarrow", "dask.dataframe"):
        import_extra(module, "dask", "mini2d.dask")
    return as_count(rows_per_part, "rows_per_part", 1), as_count(max_pairs, "max_pairs")


def _overlaps_in_part(max_pairs: int, boxes: Floats, marks: Bytes) -> Ints:
    return collect_pairs(*marked_work(boxes, marks, ARENA_0), max_pairs, False)


def _neighbors_in_part(radius: float, max_pairs: int, points: Floats, marks: Bytes) -> Ints:
    pairs = neighbors.radius_pairs(points, radius, max_pairs=max_pairs)
    both = marks.take(pairs)
    return pairs.compress(both[:, 0] & both[:, 1] == 0, axis=0)


def _squares(radius: float, points: Floats) -> Floats:
    """A square from each point up. Those of two points within `radius` overlap."""
    return np.hstack([points, points + widened(radius)])


def overlap_pairs(
    boxes: Any, others: Any = None, *, rows_per_part: int = 500_000, max_pairs: int = MAX_PAIRS
) -> Any:
    """Every pair of boxes that overlap or touch, each once, as a lazy Dask array.

    The call reads the input once, to check and sample it. Computing the result reads it again.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) Dask array, Dask DataFrame or array_like
        Rows of xmin, ymin, xmax, ymax, or points. The sizes of its chunks may be unknown.
    others : (k, 4) or (k, 2), optional
        A second set. With it, only pairs of one from each set are found.
    rows_per_part : int
        About how many rows one task searches. The result has a chunk for each part.
    max_pairs : int
        A part with more pairs raises `TooManyPairs`. The whole result has no limit.

    Returns
    -------
    (m, 2) int64 Dask array of global rows `i < j`, or of [row of `boxes`, row of `others`].

    Examples
    --------
    >>> import dask.array as da
    >>> boxes = da.from_array([[0, 0, 2, 2], [5, 5, 6, 6], [2, 2, 3, 3]], chunks=(2, 4))
    >>> overlap_pairs(boxes).compute().tolist()
    [[0, 2]]
    """
    rows_per_part, max_pairs = _as_sizes(rows_per_part, max_pairs)
    sources = [read_source(boxes, "boxes", as_boxes)]
    if others is not None:
        sources.append(read_source(others, "others", as_boxes))
    return lazy_pairs(sources, np.asarray, functools.partial(_overlaps_in_part, max_pairs), rows_per_part)


def radius_pairs(
    points: Any, radius: float, *, rows_per_part: int = 500_000, max_pairs: int = MAX_PAIRS
) -> Any:
    """Every pair of `(n, 2)` points within `radius` of each other, once, as a lazy Dask array.

    The input, the other arguments and the result are as for `overlap_pairs`.

    Examples
    --------
    >>> import dask.array as da
    >>> radius_pairs(da.from_array([[0, 0], [19, 0], [3, 4]], chunks=(2, 2)), 5).compute().tolist()
    [[0, 2]]
    """
    (rows_per_part, max_pairs), radius = _as_sizes(rows_per_part, max_pairs), as_real(radius, "radius", 0)
    bounds, search = (
        functools.partial(_squares, radius),
        functools.partial(_neighbors_in_part, radius, max_pairs),
    )
    return lazy_pairs([read_source(points, "points", as_points)], bounds, search, rows_per_part)
