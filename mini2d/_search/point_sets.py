"""Runs the searches among points, and joins the answers of their rounds."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.values import as_whole
from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest
from mini2d._runtime.errors import too_many_pairs
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Floats, Ints
from mini2d._search.rounds import PLACES_PER_PIECE, Plan, Round, tree_plan
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.points import grid, grid_radius, tree_radius
from mini2d._spatial.points.links import number_groups
from mini2d._spatial.points.metric import Period, measure
from mini2d._spatial.points.searches import Job, rename, tree_search
from mini2d._spatial.points.tree import sorted_tree, without_stacks
from mini2d._spatial.points.tree_nearest import find_nearest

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


def _pair_pieces(job: Job) -> list[_PairPiece]:
    limit, room = job.limits.item(), np.empty(grid.room_for_grid(len(job.points)))
    structure: Any = grid.grid_in(room, job.points, limit, True, grid.CROWDING)
    kernels, unit = (grid_radius, 1) if structure.columns else (tree_radius, LANES)
    if not structure.columns:
        structure = sorted_tree(job.points)
    rename(structure.rows, job.rows)
    return [
        (
            functools.partial(kernels.find_pairs, structure, job.period, limit, start, stop),
            unit * (stop - start),
        )
        for start, stop in spans(-(-len(job.points) // unit), PLACES_PER_PIECE // unit)
    ]


def _pair_pieces_of_arenas(plan: Plan) -> list[_PairPiece]:
    ranges = plan.search[1]
    return [
        (
            functools.partial(plan.kernels.find_pairs, plan.search, start, stop),
            int(np.diff(ranges[start:stop, :2]).sum()),
        )
        for start, stop in plan.pieces
    ]


def list_pairs(rounds: list[Round], count: int, max_pairs: int, sort: bool) -> Ints:
    """The pairs among `count` points, from rounds that ask one way only."""
    pieces = [piece for job in rounds[0].jobs for piece in _pair_pieces(job)]
    if rounds[0].small_arenas:
        pieces += _pair_pieces_of_arenas(rounds[0].small_arenas)
    sizes, sorts_now = [size for _, size in pieces], sort and len(rounds) == 1
    pairs = collect_pairs(lambda piece, *rest: pieces[piece][0](*rest), sizes, max_pairs, sorts_now)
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

    stashes = len(plans) == 1 and plans[0].kernels is grid_radius
    if stashes:
        _, search, pieces = plans[0]
        stash, starts = np.empty(_STASHED_PER_QUERY * queries + LANES, np.int32), np.zeros(queries, np.uint32)
        fitted = run_pieces(
            lambda piece: (
                count(grid_radius.stash_within, search, *piece, _STASHED_PER_QUERY, stash, starts)
                <= _STASHED_PER_QUERY * (piece[1] - piece[0]) - LANES
            ),
            pieces,
        )
        plans = [
            Plan(grid_radius, search, [piece for piece, fits in zip(pieces, fitted, strict=True) if not fits])
        ]
        stashes = any(fitted)
    else:
        for plan in plans:
            plan.run(functools.partial(count, plan.kernels.count_within))
    np.cumsum(offsets, out=offsets)
    indices = np.empty(offsets[-1], np.int64)
    if stashes:
        rows = spans(queries, 4 * PLACES_PER_PIECE)
        run_pieces(lambda span: grid_radius.unstash(stash, starts, *span, offsets, indices), rows)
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
    indices, distances = np.empty((queries, k), np.int64), np.empty((queries, k))
    if sum(len(job.queries) for job in searches.jobs) < queries:
        indices[:], distances[:] = -1, np.inf
    for job in searches.jobs:
        whole, asking, period, limits, skip_self = tree_search(job)
        # No answer has a point that k others in the same spot precede, and all such points get one answer.
        tree, dropped, twins = without_stacks(whole, k + skip_self)
        if skip_self and len(dropped):
            padding = np.full(-tree.stops[tree.root] % LANES, -1.0)
            asking, limits = (
                tree,
                np.append(limits[np.isin(whole.rows, tree.rows[: tree.stops[tree.root]])], padding),
            )
        plan = tree_plan((tree, asking, period, limits, skip_self), 2 * PLACES_PER_PIECE // max(k, 8))
        plan.run(find_nearest, distances, indices)
        if skip_self and len(dropped):
            indices[dropped], distances[dropped] = indices.take(twins, axis=0), 0.0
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
