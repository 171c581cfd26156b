"""The public searches: they check their input, build the trees and share the packets among threads."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, as_count, as_integers, as_points, as_real, as_reals, real_array
from mini2d._errors import MAX_PAIRS, too_many_pairs
from mini2d._pairs import collect_pairs
from mini2d._results.collect import sorted_hits
from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest, as_k
from mini2d._runtime.threads import run_pieces, spans
from mini2d._search.lanes import LANES
from mini2d._search.metric import Period, measure, squared_limits, wrapped
from mini2d._search.nearest import find_nearest
from mini2d._search.radius import count_within, find_pairs, list_within
from mini2d._search.tree import Tree, build_tree

_OPEN = (math.inf, math.inf)
_PACKETS_PER_PIECE = 1024


def _as_period(period: ArrayLike | None) -> Period:
    if period is None:
        return _OPEN
    width, height = as_reals(period, "period", (2,), minimum=0, allow_inf=True).tolist()
    if width == 0 or height == 0:
        raise ValueError(f"period is {(width, height)}; give positive lengths, or inf to leave an axis open")
    return width, height


class _Scene(NamedTuple):
    """Checked copies of the points and the queries, which a result keeps to measure its vectors."""

    points: Floats
    queries: Floats
    period: Period

    def limits(self, radius: ArrayLike, name: str, allow_inf: bool = False) -> Floats:
        """Squared radii: one for all queries, or one each."""
        radii = real_array(radius, name)
        shape = radii.shape if radii.size == 1 else (len(self.queries),)
        return squared_limits(as_reals(radii, name, shape, 0, allow_inf).reshape(-1))

    def has_no_answers(self) -> bool:
        return len(self.queries) == 0 or len(self.points) <= (self.queries is self.points)

    def vectors(self, result: Hits | Nearest) -> Floats:
        indices = as_integers(result.indices, "indices")
        if isinstance(result, Hits):
            offsets = as_integers(result.offsets, "offsets")
        else:
            offsets = np.arange(len(indices) + 1, dtype=np.int64) * indices.shape[1]
        vectors = np.zeros((*indices.shape, 2))
        measure(*self, offsets, indices.reshape(-1), vectors.reshape(-1, 2))
        return vectors


def _as_scene(points: ArrayLike, queries: ArrayLike | None, period: ArrayLike | None) -> _Scene:
    lengths = _as_period(period)
    own = wrapped(as_points(points, "points"), lengths)
    return _Scene(own, own if queries is None else wrapped(as_points(queries, "queries"), lengths), lengths)


class _Search(NamedTuple):
    """The leading arguments of every kernel that answers queries."""

    tree: Tree
    queries: Tree
    period: Period
    limits: Floats
    skip_self: bool

    def run(self, kernel: Any, *outputs: Any, piece_size: int = _PACKETS_PER_PIECE) -> None:
        run_pieces(lambda piece: kernel(*self, *piece, *outputs), spans(self.queries.leaves, piece_size))


def _prepare(scene: _Scene, limits: Floats) -> _Search:
    skip_self = scene.queries is scene.points
    tree = build_tree(scene.points)
    queries = tree if skip_self else build_tree(scene.queries)
    count = len(scene.queries)
    by_place = np.empty(len(queries.rows))
    by_place[:count] = limits if len(limits) == 1 else limits[queries.rows[:count]]
    by_place[count:] = -1.0
    return _Search(tree, queries, scene.period, by_place, skip_self)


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
    max_pairs = as_count(max_pairs, "max_pairs")
    if len(checked) < 2:
        return np.empty((0, 2), np.int64)
    tree = build_tree(checked if lengths == _OPEN else wrapped(checked, lengths))
    pieces = spans(tree.leaves, 2 * _PACKETS_PER_PIECE)
    return collect_pairs(
        lambda piece, keys, most: find_pairs(tree, lengths, limit, *pieces[piece], keys, most),
        [LANES * (stop - start) for start, stop in pieces],
        max_pairs,
        sort,
    )


def _list_hits(search: _Search, offsets: Ints, max_pairs: int) -> Ints:
    """Count the hits into `offsets`, and only then take the memory to list them."""
    totals = []

    def count(*arguments: Any) -> None:
        totals.append(count_within(*arguments))
        if sum(totals) > max_pairs:
            raise too_many_pairs(max_pairs)

    search.run(count, offsets[1:])
    np.cumsum(offsets, out=offsets)
    indices = np.empty(offsets[-1], np.int64)
    search.run(list_within, offsets, indices)
    return indices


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
    scene = _as_scene(points, queries, period)
    limits, max_pairs = scene.limits(radius, "radius"), as_count(max_pairs, "max_pairs")
    offsets = np.zeros(len(scene.queries) + 1, np.int64)
    if scene.has_no_answers():
        indices = np.empty(0, np.int64)
    else:
        indices = _list_hits(_prepare(scene, limits), offsets, max_pairs)
    hits = Hits(offsets, indices, len(scene.points), vectors=scene.vectors, by_row=True)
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
    scene = _as_scene(points, queries, period)
    limits = scene.limits(radius, "radius")
    counts = np.zeros(len(scene.queries), np.int64)
    if not scene.has_no_answers():
        _prepare(scene, limits).run(count_within, counts)
    return counts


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
    scene = _as_scene(points, queries, period)
    limits = scene.limits(max_distance, "max_distance", allow_inf=True)
    shape = len(scene.queries), as_k(k, len(scene.queries), max_pairs)
    if scene.has_no_answers() or shape[1] == 0:
        return Nearest(np.full(shape, -1, np.int64), np.full(shape, math.inf), scene.vectors)
    indices, distances = np.empty(shape, np.int64), np.empty(shape)
    piece_size = max(1, 4 * _PACKETS_PER_PIECE // max(shape[1], 8))
    _prepare(scene, limits).run(find_nearest, distances, indices, piece_size=piece_size)
    return Nearest(indices, distances, scene.vectors)
