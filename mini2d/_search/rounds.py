"""Turns points, queries and their arenas into plans: a structure to search, and pieces for the threads."""

import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import one_each
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Ints
from mini2d._search.arenas import all_meet
from mini2d._spatial.points import arenas as arena_kernels
from mini2d._spatial.points import grid, grid_radius, tree_radius
from mini2d._spatial.points.searches import Job, grid_search, tree_search
from mini2d._spatial.sweep.groups import order_by_arena

PLACES_PER_PIECE = 16384
_LARGEST_SMALL_ARENA = 16384  # points and queries; a larger arena is shared among threads


class Plan(NamedTuple):
    kernels: ModuleType
    search: tuple[Any, ...]  # the first argument of every kernel
    pieces: list[tuple[int, int]]

    def run(self, kernel: Callable[..., Any], *rest: Any) -> None:
        run_pieces(lambda piece: kernel(self.search, *piece, *rest), self.pieces)


class Round(NamedTuple):
    """Searches in which no query takes part twice."""

    jobs: list[Job]
    small_arenas: Plan | None = None

    def radius_plans(self, lists_hits: bool) -> list[Plan]:
        plans = [_radius_plan(job, lists_hits) for job in self.jobs]
        return [*plans, self.small_arenas] if self.small_arenas else plans


def tree_plan(search: tuple[Any, ...], piece_size: int) -> Plan:
    return Plan(tree_radius, search, spans(search[1].leaves, max(1, piece_size // LANES)))


def _radius_plan(job: Job, lists_hits: bool) -> Plan:
    search = grid_search(np.empty(grid.room_for_grid(len(job.points))), job, lists_hits, grid.CROWDING)
    if search[0].columns:
        return Plan(grid_radius, search, spans(len(job.queries), PLACES_PER_PIECE))
    return tree_plan(tree_search(job), PLACES_PER_PIECE // 2)


def _picked(job: Job, rows: Ints, query_rows: Ints) -> Job:
    """The job of some of the points and queries. If these are one array, the points ask."""
    own = asking = job.points.take(rows, axis=0), rows.astype(np.int32)
    if query_rows is not rows or not job.skip_self:
        asking = job.queries.take(query_rows, axis=0), query_rows.astype(np.int32)
    limits = job.limits.take(query_rows) if len(job.limits) > 1 else job.limits
    return Job(*own, *asking, job.period, limits, own is asking)


def _within_arenas(job: Job, arenas: Ints, query_arenas: Ints) -> Round:
    order = query_order = order_by_arena(arenas)
    arenas = arenas.take(order)
    bounds = np.concatenate([[0], np.flatnonzero(arenas[1:] != arenas[:-1]) + 1, [len(arenas)]])
    asking = [bounds[:-1], bounds[1:]]
    if not job.skip_self:
        query_order = order_by_arena(query_arenas)
        query_arenas, present = query_arenas.take(query_order), arenas[bounds[:-1]]
        asking = [query_arenas.searchsorted(present, "left"), query_arenas.searchsorted(present, "right")]
    job = _picked(job, order, query_order)
    ranges = np.column_stack([bounds[:-1], bounds[1:], *asking]).astype(np.int64, copy=False)
    points, queries = np.diff(bounds), asking[1] - asking[0]
    has_answers, is_small = (points > job.skip_self) & (queries > 0), points + queries <= _LARGEST_SMALL_ARENA
    large = np.flatnonzero(has_answers & ~is_small).tolist()
    jobs = [arena_kernels.one_arena(job, ranges, arena) for arena in large]
    if not (small := has_answers & is_small).any():
        return Round(jobs)
    piece_of = np.cumsum((points + queries)[small]) // (2 * PLACES_PER_PIECE)
    cuts = [0, *(np.flatnonzero(np.diff(piece_of)) + 1).tolist(), len(piece_of)]
    return Round(
        jobs, Plan(arena_kernels, (job, ranges[small], grid.CROWDING), list(itertools.pairwise(cuts)))
    )


def rounds_of(job: Job, arenas: Ints, query_arenas: Ints, both_ways: bool) -> list[Round]:
    """The searches within each arena, and then any between `ANY_ARENA` and the rest.

    Without `both_ways`, the queries in `ANY_ARENA` do not ask for the other arenas' points.
    """
    if len(job.queries) == 0 or len(job.points) <= job.skip_self:
        return [Round([])]
    if all_meet(arenas, query_arenas):
        return [Round([job])]
    arenas = one_each(arenas, "arena", (len(job.points),))
    query_arenas = one_each(query_arenas, "query_arena", (len(job.queries),))
    roams, query_roams = arenas == ANY_ARENA, query_arenas == ANY_ARENA
    across = [
        _picked(job, np.flatnonzero(points), np.flatnonzero(queries))
        for points, queries in [(roams, ~query_roams), (~roams, query_roams)][: 1 + both_ways]
        if points.any() and queries.any()
    ]
    return [_within_arenas(job, arenas, query_arenas)] + [Round(across)] * bool(across)
