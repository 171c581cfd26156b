"""Runs the searches among points: cuts them up by arena and for threads, and joins the answers."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_whole, one_each
from mini2d._results.hits import Hits
from mini2d._results.queries import Nearest
from mini2d._runtime.kernels import kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ANY_ARENA, too_many_pairs
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Bits, Floats, Ints, Layout, Records, Rows, Vectors
from mini2d._search.arenas import all_meet
from mini2d._spatial.collect import Buffers, collect_pairs, new_pairs
from mini2d._spatial.points.metric import Period, measure
from mini2d._spatial.points.nearest import copy_to_twins, find_nearest
from mini2d._spatial.points.radius import count_within, find_pairs, link_within, stash_hits, unstash
from mini2d._spatial.points.search import Job, Search, nearest_search, radius_search, room_for
from mini2d._spatial.sweep.jobs import order_by_arena
from mini2d._spatial.union_find import number_groups

PLACES_PER_PIECE = 16384
GRID_TOLERANCE = 1.0  # see `Job.tolerance`; tests force a grid or a tree with it
_STASHED_PER_QUERY = 15  # hits; with more, the search runs a second time

_ROOMS = Buffers(most=1 << 22)


class PointSets(NamedTuple):
    """The checked and wrapped input. A result keeps a copy, to measure its vectors."""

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


# Where an arena's points and queries start, and how many it has.
ARENA = np.dtype([(name, "i8") for name in ("first_point", "points", "first_query", "queries")])


@struct
class Arenas(Struct):
    """The jobs of some arenas, end to end. Python passes a struct to a kernel far faster than a `Job`."""

    arenas: Annotated[Records, Layout(ARENA)]
    points: Vectors
    rows: Rows
    queries: Vectors
    query_rows: Rows
    limits: Floats
    width: float  # the period
    height: float
    skip_self: bool
    tolerance: float


Rounds = list[list[Arenas]]  # within a round, no query takes part twice


@kernel
def _job_of(source: Arenas, number: int) -> Job:
    arena = source.arenas[number]
    own = slice(arena.first_point, arena.first_point + arena.points)
    asking = slice(arena.first_query, arena.first_query + arena.queries)
    return Job(
        source.points[own],
        source.rows[own],
        source.queries[asking],
        source.query_rows[asking],
        (source.width, source.height),
        source.limits[asking] if len(source.limits) > 1 else source.limits,
        source.skip_self,
        source.tolerance,
    )


@kernel
def _radius_search(source: Arenas, number: int, room: Floats, lists_hits: bool) -> Search:
    return radius_search(_job_of(source, number), room, lists_hits)


@kernel
def _nearest_search(source: Arenas, number: int, room: Floats, k: int) -> tuple[Search, Rows]:
    return nearest_search(_job_of(source, number), room, k)


# Small arenas. One call builds and runs the searches of those from `start` to `stop`, in the same `room`.


@kernel
def _find_pairs_in(source: Arenas, start: int, stop: int, room: Floats, keys: Bits, most: int) -> int:
    total = 0
    while start < stop and total <= most:
        search = radius_search(_job_of(source, start), room, True)
        free_keys = keys[min(total, len(keys) - LANES) :]
        total += find_pairs(search, 0, search.queries.size, free_keys, most - total)
        start += 1
    return total


@kernel
def _stash_hits_in(
    source: Arenas, start: int, stop: int, room: Floats, stash: Rows, hit_spans: Ints, at: int, most: int
) -> int:
    while start < stop and at <= most:
        search = radius_search(_job_of(source, start), room, True)
        at = stash_hits(search, 0, search.queries.size, stash, hit_spans, at, most)
        start += 1
    return at


@kernel
def _count_within_in(source: Arenas, start: int, stop: int, room: Floats, totals: Ints) -> None:
    for arena in range(start, stop):
        search = radius_search(_job_of(source, arena), room, False)
        count_within(search, 0, search.queries.size, totals)


@kernel
def _link_within_in(source: Arenas, start: int, stop: int, room: Floats, parents: Rows) -> None:
    for arena in range(start, stop):
        search = radius_search(_job_of(source, arena), room, False)
        link_within(search, 0, search.queries.size, parents)


@kernel
def _find_nearest_in(
    source: Arenas, start: int, stop: int, room: Floats, distances: Floats, indices: Ints
) -> None:
    for arena in range(start, stop):
        search, twins = _nearest_search(source, arena, room, indices.shape[1])
        find_nearest(search, 0, search.queries.size, distances, indices)
        copy_to_twins(twins, distances, indices)


_IN_ARENAS: dict[Callable[..., Any], Callable[..., Any]] = {
    find_pairs: _find_pairs_in,
    stash_hits: _stash_hits_in,
    count_within: _count_within_in,
    link_within: _link_within_in,
    find_nearest: _find_nearest_in,
}


# Pieces: what a thread takes at a time.


class _SmallArenas(NamedTuple):
    source: Arenas
    start: int
    stop: int
    most_points: int  # in any of them
    queries: int  # in all

    def run(self, search_kernel: Callable[..., Any], *arguments: Any) -> Any:
        buffer, own_kernel = _ROOMS.take(room_for(self.most_points)), _IN_ARENAS[search_kernel]
        result = own_kernel(self.source, self.start, self.stop, buffer.view(np.float64), *arguments)
        _ROOMS.give_back(buffer)
        return result


class _SomeQueries(NamedTuple):
    """Part of a large arena, whose search is built once and shared."""

    source: Arenas  # which the search points into
    search: Search
    start: int
    queries: int

    def run(self, search_kernel: Callable[..., Any], *arguments: Any) -> Any:
        return search_kernel(self.search, self.start, self.start + self.queries, *arguments)


Piece = _SmallArenas | _SomeQueries


def _groups(source: Arenas, size: int) -> Iterator[_SmallArenas]:
    """Runs of arenas with about `size` points and as many queries. A larger arena is a run by itself."""
    points, queries = source.arenas["points"], source.arenas["queries"]
    if len(points) == 1:
        yield _SmallArenas(source, 0, 1, points.item(), queries.item())
        return
    is_first = np.diff(np.cumsum(points + queries) // (2 * size), prepend=-1) != 0
    is_first[1:] |= (points + queries > 2 * size)[:-1]
    for start, stop in itertools.pairwise([*np.flatnonzero(is_first).tolist(), len(points)]):
        yield _SmallArenas(source, start, stop, int(points[start:stop].max()), int(queries[start:stop].sum()))


@contextlib.contextmanager
def _pieces(sources: list[Arenas], size: int, build: Callable[..., Search]) -> Iterator[list[Piece]]:
    """Pieces of about `size` queries, or half as many in a large tree.

    A large arena's search is `build(source, number, room)`, in a buffer that later calls use again.
    """
    pieces: list[Piece] = []
    buffers = []
    for source in sources:
        for group in _groups(source, size):
            if group.stop - group.start > 1 or group.most_points + group.queries <= 2 * size:
                pieces.append(group)
                continue
            buffers.append(_ROOMS.take(room_for(group.most_points)))
            search = build(source, group.start, buffers[-1].view(np.float64))
            count, packets = search.queries.size, size // LANES if search.has_grid else size // (2 * LANES)
            for first, last in spans(-(-count // LANES), max(packets, 1)):
                start, stop = LANES * first, min(LANES * last, count)
                pieces.append(_SomeQueries(source, search, start, stop - start))
    yield pieces
    for buffer in buffers:
        _ROOMS.give_back(buffer)


# Rounds.


def _new_arenas(sets: PointSets, limits: Floats, arenas: Records) -> Arenas:
    source = Arenas(skip_self=sets.queries is sets.points, tolerance=GRID_TOLERANCE)
    source.points, source.queries, (source.width, source.height) = sets
    source.limits, source.arenas = limits, arenas
    return source


def _one_arena(points: int, queries: int) -> Records:
    return np.array([(0, points, 0, queries)], ARENA)


def _picked(sets: PointSets, limits: Floats, arenas: Records, rows: Ints, query_rows: Ints) -> Arenas:
    """Some of the points and queries. If `rows` and `query_rows` are one array, the points ask."""
    points = sets.points.take(rows, axis=0)
    queries = points if query_rows is rows else sets.queries.take(query_rows, axis=0)
    limits = limits.take(query_rows) if len(limits) > 1 else limits
    source = _new_arenas(PointSets(points, queries, sets.period), limits, arenas)
    source.rows = rows.astype(np.int32)
    source.query_rows = source.rows if source.skip_self else query_rows.astype(np.int32)
    return source


def _within_arenas(sets: PointSets, limits: Floats, labels: Ints, query_labels: Ints) -> Arenas:
    order = query_order = order_by_arena(labels)
    labels, skip_self = labels.take(order), sets.queries is sets.points
    bounds = np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1, [len(labels)]])
    arenas = np.empty(len(bounds) - 1, ARENA)
    arenas["first_point"] = arenas["first_query"] = bounds[:-1]
    arenas["points"] = arenas["queries"] = np.diff(bounds)
    if not skip_self:
        query_order = order_by_arena(query_labels)
        query_labels, present = query_labels.take(query_order), labels[bounds[:-1]]
        arenas["first_query"] = query_labels.searchsorted(present, "left")
        arenas["queries"] = query_labels.searchsorted(present, "right") - arenas["first_query"]
    has_answers = (arenas["points"] > skip_self) & (arenas["queries"] > 0)
    return _picked(sets, limits, arenas.compress(has_answers), order, query_order)


def rounds_of(sets: PointSets, limits: Floats, labels: Ints, query_labels: Ints, both_ways: bool) -> Rounds:
    """The searches within each arena, and then any between `ANY_ARENA` and the rest.

    Without `both_ways`, the queries in `ANY_ARENA` do not ask for the other arenas' points.
    """
    points, queries = len(sets.points), len(sets.queries)
    if queries == 0 or points <= (sets.queries is sets.points):
        return [[]]
    if all_meet(labels, query_labels):
        return [[_new_arenas(sets, limits, _one_arena(points, queries))]]
    labels = one_each(labels, "arena", (points,))
    query_labels = one_each(query_labels, "query_arena", (queries,))
    in_any, query_in_any = labels == ANY_ARENA, query_labels == ANY_ARENA
    sides = [(in_any, ~query_in_any), (~in_any, query_in_any)] if both_ways else [(in_any, ~query_in_any)]
    across = []
    for is_picked, is_asking in sides:
        if is_picked.any() and is_asking.any():
            rows, query_rows = np.flatnonzero(is_picked), np.flatnonzero(is_asking)
            across.append(_picked(sets, limits, _one_arena(len(rows), len(query_rows)), rows, query_rows))
    within = [_within_arenas(sets, limits, labels, query_labels)]
    return [within, across] if across else [within]


# Answers.


def _radius_pieces(sources: list[Arenas], lists_hits: bool) -> contextlib.AbstractContextManager[list[Piece]]:
    def build(source: Arenas, number: int, room: Floats) -> Search:
        return _radius_search(source, number, room, lists_hits)

    return _pieces(sources, PLACES_PER_PIECE, build)


def list_pairs(rounds: Rounds, max_pairs: int, sort: bool) -> Ints:
    """The pairs of rounds that ask one way only."""
    with _radius_pieces([source for sources in rounds for source in sources], lists_hits=True) as pieces:

        def fill(piece: int, keys: Bits, most: int) -> int:
            return pieces[piece].run(find_pairs, keys, most)

        return collect_pairs(fill, [piece.queries for piece in pieces], max_pairs, sort)


def label_groups(rounds: Rounds, count: int) -> Ints:
    """The linked groups of `count` points. All links go into one forest, so there is one thread."""
    parents = np.arange(count, dtype=np.int32)
    for sources in rounds:
        with _radius_pieces(sources, lists_hits=False) as pieces:
            for piece in pieces:
                piece.run(link_within, parents)
    return number_groups(parents)


def count_hits(rounds: Rounds, queries: int) -> Ints:
    counts = np.zeros(queries, np.int64)
    for sources in rounds:
        with _radius_pieces(sources, lists_hits=False) as pieces:
            run_pieces(lambda piece: piece.run(count_within, counts), pieces)
    return counts


def _stash(pieces: list[Piece], shares: list[int], hit_spans: Ints, most: int) -> tuple[Rows, list[int]]:
    """Give each piece a share of one stash, and count their hits. Past `most` in all, they stop counting."""
    starts = [0, *itertools.accumulate(share + LANES for share in shares)]
    stash, counts = np.empty(starts[-1], np.int32), [0] * len(pieces)

    def fill(piece: int) -> None:
        start, stop = starts[piece], starts[piece + 1]
        end = pieces[piece].run(stash_hits, stash[:stop], hit_spans, start, start + most - sum(counts))
        counts[piece] = end - start

    run_pieces(fill, range(len(pieces)))
    return stash, counts


def _list_round(sources: list[Arenas], queries: int, listed: int, max_pairs: int) -> tuple[Ints, Ints]:
    """Offsets and indices, if they fit `max_pairs` beside the hits `listed` already.

    Hits are stashed in the order of the search, and then copied in the order of the rows.
    """
    hit_spans = np.zeros((queries, 2), np.int64)  # each query's start in the stash, and its count
    with _radius_pieces(sources, lists_hits=True) as pieces:
        shares = [_STASHED_PER_QUERY * piece.queries for piece in pieces]
        stash, counts = _stash(pieces, shares, hit_spans, max_pairs - listed)
        if listed + sum(counts) > max_pairs:
            raise too_many_pairs(max_pairs)
        if any(count > share for count, share in zip(counts, shares, strict=True)):
            stash, _ = _stash(pieces, counts, hit_spans, max_pairs)
    offsets, indices = np.zeros(queries + 1, np.int64), np.empty(sum(counts), np.int64)
    np.cumsum(hit_spans[:, 1], out=offsets[1:])
    if len(indices):
        rows = spans(queries, 4 * PLACES_PER_PIECE)
        run_pieces(lambda span: unstash(stash, hit_spans, *span, offsets, indices), rows)
    return offsets, indices


def list_hits(rounds: Rounds, queries: int, max_pairs: int) -> tuple[Ints, Ints]:
    offsets, indices = _list_round(rounds[0], queries, 0, max_pairs)
    if len(rounds) == 1:
        return offsets, indices
    more_offsets, more = _list_round(rounds[1], queries, len(indices), max_pairs)
    return offsets + more_offsets, np.insert(indices, offsets[1:].repeat(np.diff(more_offsets)), more)


def _nearest_in_round(sources: list[Arenas], queries: int, k: int) -> tuple[Ints, Floats]:
    # Rows are written in no order, so it pays that one block starts on a huge page, and so on a cache line.
    both = new_pairs(queries * k).reshape(2, queries, k)
    indices, distances = both[0], both[1].view(np.float64)
    all_twins = []

    def build(source: Arenas, number: int, room: Floats) -> Search:
        search, twins = _nearest_search(source, number, room, k)
        all_twins.append(twins)
        return search

    if sum(source.arenas["queries"].sum() for source in sources) < queries:
        indices[:], distances[:] = -1, np.inf
    with _pieces(sources, 8 * PLACES_PER_PIECE // max(k, 8) + 1, build) as pieces:
        run_pieces(lambda piece: piece.run(find_nearest, distances, indices), pieces)
        for twins in all_twins:
            copy_to_twins(twins, distances, indices)
    return indices, distances


def list_nearest(rounds: Rounds, queries: int, k: int) -> tuple[Ints, Floats]:
    answers = [_nearest_in_round(sources, queries, k) for sources in (rounds if k else [[]])]
    if len(answers) == 1:
        return answers[0]
    indices, distances = map(np.hstack, zip(*answers, strict=True))
    best = np.lexsort((indices, distances))[:, :k]
    return np.take_along_axis(indices, best, 1), np.take_along_axis(distances, best, 1)
