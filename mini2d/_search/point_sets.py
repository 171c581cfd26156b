"""Chooses a structure for each search, and shares its queries among threads."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_integers
from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest
from mini2d._runtime.errors import too_many_pairs
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Floats, Ints, Rows
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.points import grid_radius, tree_radius
from mini2d._spatial.points.grid import build_grid
from mini2d._spatial.points.metric import Period, measure
from mini2d._spatial.points.tree import PointTree, build_tree, without_stacks
from mini2d._spatial.points.tree_nearest import find_nearest

_PLACES_PER_PIECE = 16384
_MOST_AREA_RATIO = 8  # of the widest query to the average, since a grid scans as far for every one
_NO_LIMIT = 2**62


class PointSets(NamedTuple):
    """Checked and wrapped copies of the input, which a result keeps to measure its vectors."""

    points: Floats
    queries: Floats  # the same array where the points ask
    period: Period

    def asks_itself(self) -> bool:
        return self.queries is self.points

    def has_no_answers(self) -> bool:
        return len(self.queries) == 0 or len(self.points) <= self.asks_itself()

    def vectors(self, result: Hits | Nearest) -> Floats:
        indices = as_integers(result.indices, "indices")
        if isinstance(result, Hits):
            offsets = as_integers(result.offsets, "offsets")
        else:
            offsets = np.arange(len(indices) + 1, dtype=np.int64) * indices.shape[1]
        vectors = np.zeros((*indices.shape, 2))
        measure(*self, offsets.reshape(-1), indices.reshape(-1), vectors.reshape(-1, 2))
        return vectors


class _Plan(NamedTuple):
    kernels: ModuleType
    search: tuple[Any, ...]  # the first argument of every kernel
    pieces: list[tuple[int, int]]

    def run(self, kernel: Callable[..., Any], *rest: Any) -> None:
        run_pieces(lambda piece: kernel(self.search, *piece, *rest), self.pieces)


def _by_place(limits: Floats, rows: Rows, count: int) -> Floats:
    """The limit of each query in the order of `rows`, and a negative one for padding."""
    placed = np.empty(len(rows))
    placed[:count] = limits if len(limits) == 1 else limits[rows[:count]]
    placed[count:] = -1.0
    return placed


def _tree_plan(sets: PointSets, tree: PointTree, limits: Floats, piece_size: int) -> _Plan:
    queries = tree if sets.asks_itself() else build_tree(sets.queries)
    limits = _by_place(limits, queries.rows, queries.stops[queries.root])
    pieces = spans(queries.leaves, max(1, piece_size // LANES))
    return _Plan(tree_radius, (tree, queries, sets.period, limits, sets.asks_itself()), pieces)


def _radius_plan(sets: PointSets, limits: Floats, lists_hits: bool) -> _Plan:
    lists_all_pairs = lists_hits and sets.asks_itself() and len(limits) == 1
    widest = float(limits.max())
    alike = len(limits) == 1 or widest <= _MOST_AREA_RATIO * limits.mean()
    grid = build_grid(sets.points, widest, lists_all_pairs) if alike else None
    if grid is None:
        return _tree_plan(sets, build_tree(sets.points), limits, _PLACES_PER_PIECE // 2)
    # In any order that keeps neighbours together, queries find their cells in the cache.
    queries, count = grid if sets.asks_itself() else build_tree(sets.queries), len(sets.queries)
    if len(limits) > 1:
        limits = _by_place(limits, queries.rows, count)
    search = grid, (queries.xs, queries.ys, queries.rows), sets.period, limits, sets.asks_itself()
    return _Plan(grid_radius, search, spans(count, _PLACES_PER_PIECE))


def list_pairs(points: Floats, period: Period, limit: float, max_pairs: int, sort: bool) -> Ints:
    if len(points) < 2:
        return np.empty((0, 2), np.int64)
    grid = build_grid(points, limit, lists_all_pairs=True)
    structure: Any = grid or build_tree(points)
    kernels, unit = (grid_radius, 1) if grid else (tree_radius, LANES)
    pieces = spans(-(-len(points) // unit), _PLACES_PER_PIECE // unit)
    return collect_pairs(
        lambda piece, keys, most: kernels.find_pairs(structure, period, limit, *pieces[piece], keys, most),
        [unit * (stop - start) for start, stop in pieces],
        max_pairs,
        sort,
    )


def count_hits(sets: PointSets, limits: Floats) -> Ints:
    counts = np.zeros(len(sets.queries), np.int64)
    if not sets.has_no_answers():
        plan = _radius_plan(sets, limits, lists_hits=False)
        plan.run(plan.kernels.count_within, counts, _NO_LIMIT)
    return counts


def list_hits(sets: PointSets, limits: Floats, max_pairs: int) -> tuple[Ints, Ints]:
    """Offsets and indices. Hits are counted first, so that they are written straight to their places."""
    offsets = np.zeros(len(sets.queries) + 1, np.int64)
    if sets.has_no_answers():
        return offsets, np.empty(0, np.int64)
    plan = _radius_plan(sets, limits, lists_hits=True)
    totals: list[int] = []

    def count(*arguments: Any) -> None:
        totals.append(plan.kernels.count_within(*arguments, max_pairs - sum(totals)))
        if sum(totals) > max_pairs:
            raise too_many_pairs(max_pairs)

    plan.run(count, offsets[1:])
    np.cumsum(offsets, out=offsets)
    indices = np.empty(offsets[-1], np.int64)
    plan.run(plan.kernels.list_within, offsets, indices)
    return offsets, indices


def list_nearest(sets: PointSets, limits: Floats, k: int) -> tuple[Ints, Floats]:
    shape = len(sets.queries), k
    if sets.has_no_answers() or k == 0:
        return np.full(shape, -1, np.int64), np.full(shape, np.inf)
    indices, distances = np.empty(shape, np.int64), np.empty(shape)
    # No answer has a point that k others in the same spot precede, and all such points get the same answer.
    tree, dropped, twins = without_stacks(build_tree(sets.points), k + sets.asks_itself())
    plan = _tree_plan(sets, tree, limits, 2 * _PLACES_PER_PIECE // max(k, 8))
    plan.run(find_nearest, distances, indices)
    if sets.asks_itself() and len(dropped):
        indices[dropped], distances[dropped] = indices.take(twins, axis=0), 0.0
    return indices, distances
