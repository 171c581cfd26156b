"""`overlap_pairs` and `radius_pairs` on Dask arrays, for input that outgrows one machine's memory.

They need the `dask` extra, and run on Dask's current scheduler: `Client()` locally, or `Client(address)`.
"""

from typing import Any

from numpy.typing import ArrayLike

from mini2d._dask.arenas import read_arenas
from mini2d._dask.searches import BoxSearch, PointSearch
from mini2d._dask.shuffle import lazy_pairs
from mini2d._dask.sources import read_source
from mini2d._inputs.arrays import as_boxes, as_count, as_points, as_real
from mini2d._runtime.limits import MAX_PAIRS, import_extra
from mini2d._search.arenas import check_both_sets, check_one_set
from mini2d._search.neighbors import as_period

__all__ = ["overlap_pairs", "radius_pairs"]


def _as_sizes(rows_per_part: int, max_pairs: int) -> tuple[int, int]:
    for module in ("dask.array", "pandas", "pyarrow", "dask.dataframe"):
        import_extra(module, "dask", "mini2d.dask")
    return as_count(rows_per_part, "rows_per_part", 1), as_count(max_pairs, "max_pairs")


def overlap_pairs(
    boxes: Any,
    others: Any = None,
    *,
    rows_per_part: int = 500_000,
    max_pairs: int = MAX_PAIRS,
    arena: Any = None,
    other_arena: Any = None,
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
    arena, other_arena : label, or (n,) and (k,) Dask array, Dask Series or array_like, optional
        The frame, image or world of each of `boxes` and of `others`, as in `mini2d.overlap_pairs`.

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
    if others is None:
        check_one_set(other_arena, "other_arena", "others")
        sets, labels = {"boxes": boxes}, {"arena": arena}
    else:
        check_both_sets(arena, other_arena, "other_arena")
        sets, labels = {"boxes": boxes, "others": others}, {"arena": arena, "other_arena": other_arena}
    sources = [read_source(value, name, as_boxes) for name, value in sets.items()]
    arenas = [] if any(value is None for value in labels.values()) else read_arenas(labels, sources)
    return lazy_pairs(
        sources, arenas, BoxSearch(max_pairs), rows_per_part, [boxes, others, arena, other_arena]
    )


def radius_pairs(
    points: Any,
    radius: float,
    *,
    rows_per_part: int = 500_000,
    max_pairs: int = MAX_PAIRS,
    period: ArrayLike | None = None,
    arena: Any = None,
) -> Any:
    """Every pair of `(n, 2)` points within `radius` of each other, once, as a lazy Dask array.

    `period` wraps the world, as in `mini2d.radius_pairs`. The input, the other arguments and the result are
    as for `overlap_pairs`.

    Examples
    --------
    >>> import dask.array as da
    >>> radius_pairs(da.from_array([[0, 0], [19, 0], [3, 4]], chunks=(2, 2)), 5).compute().tolist()
    [[0, 2]]
    """
    rows_per_part, max_pairs = _as_sizes(rows_per_part, max_pairs)
    search = PointSearch(as_real(radius, "radius", 0), as_period(period), max_pairs)
    sources = [read_source(points, "points", as_points)]
    arenas = [] if arena is None else read_arenas({"arena": arena}, sources)
    return lazy_pairs(sources, arenas, search, rows_per_part, [points, arena])
