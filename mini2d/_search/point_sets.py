"""Plans the searches among points, runs them on threads, and joins the answers of their rounds."""

import functools
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_whole, one_each
from mini2d._results.hits import Hits
from mini2d._results.queries import Nearest
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ANY_ARENA, too_many_pairs
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Floats, Ints
from mini2d._search.arenas import all_meet
from mini2d._spatial.collect import Buffers, collect_pairs, new_pairs
from mini2d._spatial.points import radius_grid, radius_tree
from mini2d._spatial.points import searches as arena_kernels
from mini2d._spatial.points.metric import Period, measure
from mini2d._spatial.points.nearest import copy_to_twins, find_nearest
from mini2d._spatial.points.searches import ArenaSearch, Job, grid_search, rename, tree_search
from mini2d._spatial.points.tree import TreeSearch, sorted_tree, without_stacks
from mini2d._spatial.sweep.jobs import order_by_arena
from mini2d._spatial.union_find import number_groups

PLACES_PER_PIECE = 16384
_LARGEST_SMALL_ARENA = 16384  # points and queries; a larger arena is shared among threads


class Plan(NamedTuple):
    kernels: ModuleType
    search: Any  # the first argument of every kernel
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


def tree_plan(search: TreeSearch, piece_size: int) -> Plan:
    return Plan(radius_tree, search, spans(search.queries.leaves, max(1, piece_size // LANES)))


def _radius_plan(job: Job, lists_hits: bool) -> Plan:
    search = grid_search(
        np.empty(radius_grid.room_for_grid(len(job.points))), job, lists_hits, radius_grid.CROWDING
    )
    if search.grid.is_built:
        return Plan(radius_grid, search, spans(len(job.queries), PLACES_PER_PIECE))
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
        jobs,
        Plan(
            arena_kernels,
            ArenaSearch(job, ranges[small], radius_grid.CROWDING),
            list(itertools.pairwise(cuts)),
        ),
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
    in_any, query_in_any = arenas == ANY_ARENA, query_arenas == ANY_ARENA
    across = [
        _picked(job, np.flatnonzero(points), np.flatnonzero(queries))
        for points, queries in [(in_any, ~query_in_any), (~in_any, query_in_any)][: 1 + both_ways]
        if points.any() and queries.any()
    ]
    return [_within_arenas(job, arenas, query_arenas)] + [Round(across)] * bool(across)


_GRID_ROOMS = Buffers(most=1 << 22)
_NO_LIMIT = 2**62
_STASHED_PER_QUERY = 15  # so that a position in the stash fits 32 bits
_PairPiece = tuple[Callable[..., int], int]  # a function of keys and a limit, and how many points it serves


class PointSets(NamedTuple):
    """Checked and wrapped copies of the input, which a result keeps to measure its vectors."""

    points: Floats
    queries: Floats  # the same array where the points ask
    period: Period

    def vectors(self, result: Hits | Nearest) -> Floats:
        indices = as_whole(result.indices, "indices")
        if isinstance(result, Hits):
            offsets = as_whole(result.offsets, "offsets")
        else:
            offsets = np.arange(len(indices) + 1, dtype=np.int64) * indices.shape[1]
        vectors = np.empty((*indices.shape, 2))
        measure(*self, offsets.reshape(-1), indices.reshape(-1), vectors.reshape(-1, 2))
        return vectors


def _pair_pieces(job: Job, room: Floats) -> list[_PairPiece]:
    limit = job.limits.item()
    structure: Any = radius_grid.grid_in(room, job.points, limit, True, radius_grid.CROWDING)
    kernels: ModuleType = radius_grid
    unit = 1
    if not structure.is_built:
        structure, kernels, unit = sorted_tree(job.points), radius_tree, LANES
    rename(structure.rows, job.rows)
    return [
        (
            functools.partial(kernels.find_pairs, structure, job.period, limit, start, stop),
            unit * (stop - start),
        )
        for start, stop in spans(-(-len(job.points) // unit), PLACES_PER_PIECE // unit)
    ]


def _pair_pieces_of_arenas(plan: Plan) -> list[_PairPiece]:
    ranges = plan.search.spans
    return [
        (
            functools.partial(plan.kernels.find_pairs, plan.search, start, stop),
            int(np.diff(ranges[start:stop, :2]).sum()),
        )
        for start, stop in plan.pieces
    ]


def list_pairs(rounds: list[Round], count: int, max_pairs: int, sort: bool) -> Ints:
    """The pairs among `count` points, from rounds that ask one way only."""
    jobs, pieces = rounds[0].jobs, []
    ends = [0, *itertools.accumulate(radius_grid.room_for_grid(len(job.points)) for job in jobs)]
    room = _GRID_ROOMS.take(ends[-1])
    for job, (start, stop) in zip(jobs, itertools.pairwise(ends), strict=True):
        pieces += _pair_pieces(job, room[start:stop].view(np.float64))
    if rounds[0].small_arenas:
        pieces += _pair_pieces_of_arenas(rounds[0].small_arenas)
    sizes, sorts_now = [size for _, size in pieces], sort and len(rounds) == 1
    pairs = collect_pairs(lambda piece, *rest: pieces[piece][0](*rest), sizes, max_pairs, sorts_now)
    _GRID_ROOMS.give_back(room)
    if len(rounds) == 1:
        return pairs
    across = Hits(*_list_round(rounds[1], count, len(pairs), max_pairs), count).pairs()
    pairs = np.concatenate([pairs, np.sort(across, axis=1)])
    return pairs.take(np.argsort(pairs @ [count, 1]), axis=0) if sort else pairs


def count_hits(rounds: list[Round], queries: int) -> Ints:
    counts = [np.zeros(queries, np.int64) for _ in rounds]
    for searches, own in zip(rounds, counts, strict=True):
        for plan in searches.radius_plans(lists_hits=False):
            plan.run(plan.kernels.count_within, own, _NO_LIMIT)
    return functools.reduce(np.add, counts)


def _list_round(searches: Round, queries: int, listed: int, max_pairs: int) -> tuple[Ints, Ints]:
    """Offsets and indices, if they fit `max_pairs` beside the hits `listed` already.

    Hits are counted first, so that they are written straight to their places. A lone grid stashes them as it
    counts, and only pieces with more hits than the stash holds search twice.
    """
    plans, offsets, totals = searches.radius_plans(lists_hits=True), np.zeros(queries + 1, np.int64), [listed]

    def count(kernel: Callable[..., int], *arguments: Any) -> int:
        totals.append(total := kernel(*arguments, offsets[1:], max_pairs - sum(totals)))
        if sum(totals) > max_pairs:
            raise too_many_pairs(max_pairs)
        return total

    stashes = len(plans) == 1 and plans[0].kernels is radius_grid
    if stashes:
        _, search, pieces = plans[0]
        stash, starts = np.empty(_STASHED_PER_QUERY * queries + LANES, np.int32), np.zeros(queries, np.uint32)
        fitted = run_pieces(
            lambda piece: (
                count(radius_grid.stash_within, search, *piece, _STASHED_PER_QUERY, stash, starts)
                <= _STASHED_PER_QUERY * (piece[1] - piece[0]) - LANES
            ),
            pieces,
        )
        plans = [
            Plan(radius_grid, search, [piece for piece, fits in zip(pieces, fitted, strict=True) if not fits])
        ]
        stashes = any(fitted)
    else:
        for plan in plans:
            plan.run(functools.partial(count, plan.kernels.count_within))
    np.cumsum(offsets, out=offsets)
    indices = np.empty(offsets[-1], np.int64)
    if stashes:
        rows = spans(queries, 4 * PLACES_PER_PIECE)
        run_pieces(lambda span: radius_grid.unstash(stash, starts, *span, offsets, indices), rows)
    for plan in plans:
        plan.run(plan.kernels.list_within, offsets, indices)
    return offsets, indices


def list_hits(rounds: list[Round], queries: int, max_pairs: int) -> tuple[Ints, Ints]:
    offsets, indices = _list_round(rounds[0], queries, 0, max_pairs)
    if len(rounds) == 1:
        return offsets, indices
    more_offsets, more = _list_round(rounds[1], queries, len(indices), max_pairs)
    return offsets + more_offsets, np.insert(indices, offsets[1:].repeat(np.diff(more_offsets)), more)


def _nearest_in_round(searches: Round, queries: int, k: int) -> tuple[Ints, Floats]:
    # Rows are written in no order, so it pays that one block starts on a huge page, and so on a cache line.
    both = new_pairs(queries * k).reshape(2, queries, k)
    indices, distances = both[0], both[1].view(np.float64)
    if sum(len(job.queries) for job in searches.jobs) < queries:
        indices[:], distances[:] = -1, np.inf
    for job in searches.jobs:
        # No answer has a point that k others in the same spot precede, and all such points get one answer.
        search, dropped, twins = without_stacks(tree_search(job), k + job.skip_self)
        tree_plan(search, 4 * PLACES_PER_PIECE // max(k, 8)).run(find_nearest, distances, indices)
        copy_to_twins(dropped, twins, distances, indices)
    if searches.small_arenas:
        searches.small_arenas.run(searches.small_arenas.kernels.find_nearest, distances, indices)
    return indices, distances


def list_nearest(rounds: list[Round], queries: int, k: int) -> tuple[Ints, Floats]:
    answers = [_nearest_in_round(searches, queries, k) for searches in (rounds if k else [Round([])])]
    if len(answers) == 1:
        return answers[0]
    indices, distances = map(np.hstack, zip(*answers, strict=True))
    best = np.lexsort((indices, distances))[:, :k]
    return np.take_along_axis(indices, best, 1), np.take_along_axis(distances, best, 1)


def label_groups(rounds: list[Round], count: int) -> Ints:
    """The linked groups of `count` points. All links go into one forest, so there is one thread."""
    parents = np.arange(count, dtype=np.int32)
    for searches in rounds:
        for plan in searches.radius_plans(lists_hits=False):
            for piece in plan.pieces:
                plan.kernels.link_within(plan.search, *piece, parents)
    return number_groups(parents)
