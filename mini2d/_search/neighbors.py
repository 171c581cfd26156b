"""The public searches, and the checks on their input."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_real, as_reals, real_array
from mini2d._results.hits import Hits, sorted_hits
from mini2d._results.nearest import Nearest, as_k, one_per_reach
from mini2d._runtime.errors import MAX_PAIRS
from mini2d._runtime.types import Floats, Ints
from mini2d._search.point_sets import PointSets, count_hits, list_hits, list_nearest, list_pairs
from mini2d._spatial.points.metric import Period, squared_limits, wrapped


def _as_period(period: ArrayLike | None) -> Period:
    if period is None:
        return math.inf, math.inf
    lengths = real_array(period, "period")
    if lengths.size not in (1, 2) or not (lengths > 0).all():
        given = f"is {lengths.tolist()}" if lengths.size < 5 else f"has shape {lengths.shape}"
        raise ValueError(f"period {given}; give a positive width and height, or inf to leave an axis open")
    return float(lengths.flat[0]), float(lengths.flat[-1])


def _as_search(
    points: ArrayLike, queries: ArrayLike | None, period: ArrayLike | None, reach: ArrayLike, name: str
) -> tuple[PointSets, Floats]:
    """The sets, and the squares of `reach`: one for all queries, or one each."""
    lengths, radii = _as_period(period), real_array(reach, name)
    own = askers = wrapped(as_points(points, "points"), lengths)
    if queries is not None:
        askers = wrapped(one_per_reach(as_points(queries, "queries"), radii), lengths)
    shape = radii.shape if radii.size == 1 else (len(askers),)
    radii = as_reals(radii, name, shape, 0, allow_inf=name == "max_distance")
    return PointSets(own, askers, lengths), squared_limits(radii.reshape(-1))


def radius_pairs(
    points: ArrayLike,
    radius: float,
    *,
    period: ArrayLike | None = None,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
) -> Ints:
    """Every pair of points within `radius` of each other, once.

    Parameters
    ----------
    points : (n, 2) array_like
    radius : float
        A pair at exactly this distance counts.
    period : (width, height), optional
        Wraps the world; `inf` leaves an axis open. Points may lie anywhere, and a pair counts once, by its
        shortest way round.
    sort : bool
        Put the pairs in lexicographic order. Either way, the order is the same on every run.
    max_pairs : int
        Raise `TooManyPairs` rather than return more than this.

    Returns
    -------
    (m, 2) int64 array of rows i < j.

    Examples
    --------
    >>> radius_pairs([[0, 0], [3, 4], [19, 0]], 5).tolist()
    [[0, 1]]
    >>> radius_pairs([[0, 0], [3, 4], [19, 0]], 5, period=(20, 20), sort=True).tolist()
    [[0, 1], [0, 2]]
    """
    checked, lengths = as_points(points, "points"), _as_period(period)
    limit = squared_limits(np.array([as_real(radius, "radius", 0)])).item()
    if period is not None:
        checked = wrapped(checked, lengths)
    return list_pairs(checked, lengths, limit, as_count(max_pairs, "max_pairs"), sort)


def neighbors(
    points: ArrayLike,
    radius: ArrayLike,
    *,
    queries: ArrayLike | None = None,
    period: ArrayLike | None = None,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
) -> Hits:
    """The points within `radius` of each query.

    Parameters
    ----------
    points : (n, 2) array_like
    radius : float or (q,) array_like
        One for all queries, or one each. A point at exactly this distance counts.
    queries : (q, 2) array_like, optional
        By default every point asks, and is left out of its own answer.
    period : (width, height), optional
        Wraps the world, as in `radius_pairs`.
    sort : bool
        Put each query's points in row order.
    max_pairs : int
        Raise `TooManyPairs` rather than return more hits than this.

    Returns
    -------
    Hits
        Rows of `points` for each query, with their `distances` and `vectors`.

    Examples
    --------
    Two towers each pick the enemy in reach that is furthest along its route:

    >>> enemies, progress = [[0, 0], [2, 0], [9, 0]], [0.1, 0.3, 0.9]
    >>> neighbors(enemies, [3, 1], queries=[[1, 1], [5, 5]]).argmax(progress).tolist()
    [1, -1]
    """
    sets, limits = _as_search(points, queries, period, radius, "radius")
    offsets, indices = list_hits(sets, limits, as_count(max_pairs, "max_pairs"))
    hits = Hits(offsets, indices, len(sets.points), vectors=sets.vectors, by_row=True)
    return sorted_hits(hits) if sort else hits


def count_neighbors(
    points: ArrayLike, radius: ArrayLike, *, queries: ArrayLike | None = None, period: ArrayLike | None = None
) -> Ints:
    """How many points are within `radius` of each query. It stores no pairs, so any radius is safe.

    The arguments are those of `neighbors`.

    Returns
    -------
    (q,) int64 array.

    Examples
    --------
    >>> count_neighbors([[0, 0], [1, 0], [2, 0]], 1).tolist()
    [1, 2, 1]
    """
    return count_hits(*_as_search(points, queries, period, radius, "radius"))


def nearest_neighbors(
    points: ArrayLike,
    k: int,
    *,
    queries: ArrayLike | None = None,
    period: ArrayLike | None = None,
    max_distance: ArrayLike = math.inf,
    max_pairs: int = MAX_PAIRS,
) -> Nearest:
    """The `k` nearest points of each query, nearest first. Ties go to the lower row.

    Parameters
    ----------
    points : (n, 2) array_like
    k : int
        Where fewer points are found, the rest have index -1 and distance `inf`.
    queries : (q, 2) array_like, optional
        By default every point asks, and is left out of its own answer.
    period : (width, height), optional
        Wraps the world, as in `radius_pairs`.
    max_distance : float or (q,) array_like
        Leave out points further away than this.
    max_pairs : int
        Raise `TooManyPairs` if `q * k` is more than this.

    Returns
    -------
    Nearest
        `(q, k)` `indices`, `distances` and `found`, and `(q, k, 2)` `vectors`.

    Examples
    --------
    >>> near = nearest_neighbors([[0, 0], [1, 0], [5, 0]], 1)
    >>> near.indices.tolist(), near.distances.tolist()
    ([[1], [0], [1]], [[1.0], [1.0], [4.0]])
    """
    sets, limits = _as_search(points, queries, period, max_distance, "max_distance")
    return Nearest(*list_nearest(sets, limits, as_k(k, len(sets.queries), max_pairs)), sets.vectors)
