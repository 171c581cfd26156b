"""The public searches among points, and the checks on their input."""

import math

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import (
    as_count,
    as_points,
    as_real,
    as_reals,
    as_whole,
    coordinate_array,
    real_array,
)
from mini2d._results.hits import Hits, sorted_hits
from mini2d._results.queries import Nearest, as_k, one_per_reach
from mini2d._runtime.kernels import bare_kernel
from mini2d._runtime.limits import MAX_PAIRS
from mini2d._runtime.types import Floats, Ints
from mini2d._search.arenas import as_arenas, check_one_set, labels_of_sets, per_row
from mini2d._search.point_sets import (
    PointSets,
    Rounds,
    count_hits,
    label_groups,
    list_hits,
    list_nearest,
    list_pairs,
    rounds_of,
)
from mini2d._spatial.points.metric import OPEN, Period, measure_pairs, squared_limits, wrapped


def as_period(period: ArrayLike | None) -> Period:
    if period is None:
        return OPEN
    lengths = coordinate_array(period, "period")
    if lengths.size not in (1, 2) or not (lengths > 0).all():
        given = f"is {lengths.tolist()}" if lengths.size < 5 else f"has shape {lengths.shape}"
        raise ValueError(f"period {given}; give a positive width and height, or inf to leave an axis open")
    return float(lengths.flat[0]), float(lengths.flat[-1])


@bare_kernel
def _first_stray_pair(pairs: Ints, firsts: int, seconds: int) -> int:
    for pair in range(len(pairs)):
        if (uint64(pairs[pair, 0]) >= uint64(firsts)) | (uint64(pairs[pair, 1]) >= uint64(seconds)):
            return pair
    return -1


def as_row_pairs(pairs: ArrayLike, counts: dict[str, int]) -> Ints:
    """Checked `(m, 2)` rows of one named set or of two, which have `counts` rows."""
    rows, sizes = as_whole(pairs, "pairs"), list(counts.values())
    if rows.shape[1:] != (2,) and rows.shape not in [(0,), (2,)]:
        raise ValueError(f"pairs has shape {rows.shape}; give (m, 2) rows of {' and '.join(counts)}")
    rows = rows.reshape(-1, 2)
    if (bad := _first_stray_pair(rows, sizes[0], sizes[-1])) >= 0:
        sets = " and ".join(f"the {count:,} {name}" for name, count in counts.items())
        raise ValueError(f"pairs row {bad} is {rows[bad].tolist()}; give rows of {sets}, from 0")
    return rows


def _as_search(
    points: ArrayLike,
    queries: ArrayLike | None,
    period: ArrayLike | None,
    reach: ArrayLike,
    name: str,
    arena: ArrayLike | None,
    query_arena: ArrayLike | None,
) -> tuple[PointSets, Rounds]:
    """Checked copies of the sets, and the searches that find each query's points within `reach`."""
    lengths, radii = as_period(period), real_array(reach, name)
    own = askers = wrapped(as_points(points, "points"), lengths).copy()
    if queries is None:
        check_one_set(query_arena, "query_arena", "queries")
        arenas = query_arenas = as_arenas(arena, len(own))
    else:
        labels, query_labels = labels_of_sets(arena, query_arena, "query_arena")
        askers = one_per_reach(as_points(queries, "queries"), radii)
        askers = wrapped(one_per_reach(askers, query_labels), lengths).copy()
        arenas = per_row(labels, "arena", len(own))
        query_arenas = per_row(query_labels, "query_arena", len(askers))
    shape = radii.shape if radii.size == 1 else (len(askers),)
    limits = squared_limits(as_reals(radii, name, shape, 0, allow_inf=name == "max_distance").reshape(-1))
    sets = PointSets(own, askers, lengths)
    return sets, rounds_of(sets, limits, arenas, query_arenas, both_ways=True)


def _as_pair_search(
    points: ArrayLike, radius: float, period: ArrayLike | None, arena: ArrayLike | None
) -> tuple[Rounds, int]:
    """The searches that find each pair within `radius`, and the number of points."""
    own, lengths = as_points(points, "points"), as_period(period)
    limits = squared_limits(np.array([as_real(radius, "radius", 0)]))
    own = wrapped(own, lengths)
    arenas = as_arenas(arena, len(own))
    return rounds_of(PointSets(own, own, lengths), limits, arenas, arenas, both_ways=False), len(own)


def radius_pairs(
    points: ArrayLike,
    radius: float,
    *,
    period: ArrayLike | None = None,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
    arena: ArrayLike | None = None,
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
    arena : label or (n,) array_like, optional
        The frame, image or world of each point, as numbers, text, times or any other labels. Two points meet
        if their arenas are equal or one is `ANY_ARENA`.

    Returns
    -------
    (m, 2) int64 array of rows i < j.

    Examples
    --------
    >>> radius_pairs([[0, 0], [3, 4], [19, 0]], 5).tolist()
    [[0, 1]]
    >>> radius_pairs([[0, 0], [3, 4], [19, 0]], 5, period=(20, 20), sort=True).tolist()
    [[0, 1], [0, 2]]
    >>> radius_pairs([[0, 0], [1, 0], [2, 0]], 5, arena=[7, 8, 7]).tolist()
    [[0, 2]]
    """
    rounds, _ = _as_pair_search(points, radius, period, arena)
    return list_pairs(rounds, as_count(max_pairs, "max_pairs"), sort)


def pair_vectors(points: ArrayLike, pairs: ArrayLike, *, period: ArrayLike | None = None) -> Floats:
    """The step from the first to the second point of each pair.

    Parameters
    ----------
    points : (n, 2) array_like
    pairs : (m, 2) array_like
        Rows of `points`, as `radius_pairs` and `circle_pairs` give them.
    period : (width, height), optional
        Wraps the world, as in `radius_pairs`. Each step then goes the short way round.

    Returns
    -------
    (m, 2) float64 array.

    Examples
    --------
    >>> pair_vectors([[0, 0], [3, 4], [19, 0]], [[0, 1], [0, 2]], period=20).tolist()
    [[3.0, 4.0], [-1.0, 0.0]]
    """
    own, lengths = as_points(points, "points"), as_period(period)
    rows = as_row_pairs(pairs, {"points": len(own)})
    vectors = np.empty(rows.shape)
    measure_pairs(wrapped(own, lengths), lengths, rows, vectors)
    return vectors


def clusters(
    points: ArrayLike, radius: float, *, period: ArrayLike | None = None, arena: ArrayLike | None = None
) -> Ints:
    """Label the groups of points that chains of steps within `radius` link.

    These are the connected components of `radius_pairs`, whose arguments it takes. It stores no pairs, so any
    radius is safe.

    Returns
    -------
    (n,) int64 array. Groups are numbered from 0, in the order of their first members.

    Examples
    --------
    >>> clusters([[0, 0], [9, 0], [2, 0], [1, 0]], 1).tolist()
    [0, 1, 0, 0]
    """
    return label_groups(*_as_pair_search(points, radius, period, arena))


def neighbors(
    points: ArrayLike,
    radius: ArrayLike,
    *,
    queries: ArrayLike | None = None,
    period: ArrayLike | None = None,
    sort: bool = False,
    max_pairs: int = MAX_PAIRS,
    arena: ArrayLike | None = None,
    query_arena: ArrayLike | None = None,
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
    arena, query_arena : label, or (n,) and (q,) array_like, optional
        The arena of each of `points` and of `queries`, as in `radius_pairs`. Give both or neither.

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
    sets, rounds = _as_search(points, queries, period, radius, "radius", arena, query_arena)
    offsets, indices = list_hits(rounds, len(sets.queries), as_count(max_pairs, "max_pairs"))
    hits = Hits(offsets, indices, len(sets.points), vectors=sets.vectors, by_row=True)
    return sorted_hits(hits) if sort else hits


def count_neighbors(
    points: ArrayLike,
    radius: ArrayLike,
    *,
    queries: ArrayLike | None = None,
    period: ArrayLike | None = None,
    arena: ArrayLike | None = None,
    query_arena: ArrayLike | None = None,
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
    sets, rounds = _as_search(points, queries, period, radius, "radius", arena, query_arena)
    return count_hits(rounds, len(sets.queries))


def nearest_neighbors(
    points: ArrayLike,
    k: int,
    *,
    queries: ArrayLike | None = None,
    period: ArrayLike | None = None,
    max_distance: ArrayLike = math.inf,
    max_pairs: int = MAX_PAIRS,
    arena: ArrayLike | None = None,
    query_arena: ArrayLike | None = None,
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
    arena, query_arena : label, or (n,) and (q,) array_like, optional
        The arena of each of `points` and of `queries`, as in `radius_pairs`. Give both or neither.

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
    sets, rounds = _as_search(points, queries, period, max_distance, "max_distance", arena, query_arena)
    found = list_nearest(rounds, len(sets.queries), as_k(k, len(sets.queries), max_pairs))
    return Nearest(*found, sets.vectors, len(sets.points), by_row=True)
