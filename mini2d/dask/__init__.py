"""`overlap_pairs` and `radius_pairs` on Dask arrays, for input that outgrows one machine's memory.

They need the `dask` extra, and run on Dask's current scheduler: `Client()` locally, or `Client(address)`.
"""

from typing import Any

from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_real
from mini2d._runtime.limits import MAX_PAIRS, import_extra
from mini2d._search.arenas import check_both_sets, check_one_set
from mini2d._search.neighbors import as_period
from mini2d.dask._partition import BoxSearch, PointSearch, Search

__all__ = ["overlap_pairs", "radius_pairs"]


def _pairs(search: Search, sets: dict[str, Any], arenas: dict[str, Any], rows_per_part: int) -> Any:
    for module in ("dask.array", "pandas", "pyarrow", "dask.dataframe"):
        import_extra(module, "dask", "mini2d.dask")
    from mini2d.dask._graph import lazy_pairs

    return lazy_pairs(search, sets, arenas, as_count(rows_per_part, "rows_per_part", 1))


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
    search = BoxSearch(as_count(max_pairs, "max_pairs"))
    if others is None:
        check_one_set(other_arena, "other_arena", "others")
        return _pairs(search, {"boxes": boxes}, {"arena": arena}, rows_per_part)
    check_both_sets(arena, other_arena, "other_arena")
    arenas = {"arena": arena, "other_arena": other_arena}
    return _pairs(search, {"boxes": boxes, "others": others}, arenas, rows_per_part)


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
    search = PointSearch(as_real(radius, "radius", 0), as_period(period), as_count(max_pairs, "max_pairs"))
    return _pairs(search, {"points": points}, {"arena": arena}, rows_per_part)
