"""What all queries share: which shapes they see, how a batch is run, and how its hits are collected."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, row_of_id, shapes_of
from mini2d._collision.proxies import refresh
from mini2d._collision.store import Store
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import ALL, ROUNDING, too_many_pairs
from mini2d._runtime.threads import Lazy, run_spans
from mini2d._runtime.types import Bits, Ints, Record
from mini2d._spatial.collect import collect_pairs, halves_of, in_spans
from mini2d._spatial.entries import Filter
from mini2d._spatial.walk import limit_proxies

UNDER = 1 - 4 * ROUNDING  # keeps a box's score under its shape's, however each is rounded

Axes = tuple[int, ...]  # the leading axes of a batch

_MANY_PIECES = 16  # from here on, a walk passes over the parts of a compound that a query has no use for

_QUERIES_PER_PIECE = 2048
_TESTS_PER_PIECE = 1 << 27  # if every query had to test every shape, since Ctrl-C waits for a piece

_HITS_BEFORE_SAMPLING = 1 << 20
_STAKES = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
_ODDS = 1e15  # against refusing a batch whose hits would have fitted


@inline
def filter_of(queries: Queries, query: int) -> Filter:
    return Filter(value_for(queries.arenas, query), value_for(queries.masks, query), uint64(0), False)


@inline
def ignored_span(queries: Queries, query: int) -> tuple[int, int]:
    start = min(query * queries.ignored_each, len(queries.ignored) - queries.ignored_each)
    return start, start + queries.ignored_each


@inline
def hides_trigger(bodies: Bodies, queries: Queries, shape: int) -> bool:
    return bodies.trigger[body_of(bodies, shape)] and not queries.sees_triggers


@inline
def admits(bodies: Bodies, queries: Queries, query: int, shape: int) -> bool:
    """Whether a query sees a shape that has passed its filter: it may be a trigger, or ignored."""
    is_hidden = hides_trigger(bodies, queries, shape)
    for place in range(*ignored_span(queries, query)):
        is_hidden |= queries.ignored[uint64(place)] == bodies.id[body_of(bodies, shape)]
    return not is_hidden


@inline
def limit_compound(walk: Record, bodies: Bodies, row: int, limit: float) -> None:
    """Let the walk pass over a large compound's pieces whose scores are above `limit`."""
    first, stop = shapes_of(bodies, row)
    if stop - first >= _MANY_PIECES:
        limit_proxies(walk, first, stop, limit)


@inline
def skip_body(walk: Record, bodies: Bodies, body: int) -> None:
    """Let a walk that has just started pass over the body of this id, if that is a large compound."""
    row = row_of_id(bodies, body, int64(0)) if bodies.most_shapes >= _MANY_PIECES else -1
    if row >= 0:
        limit_compound(walk, bodies, row, -math.inf)


@inline
def skip_ignored(walk: Record, bodies: Bodies, queries: Queries, query: int) -> None:
    if bodies.most_shapes >= _MANY_PIECES:
        for place in range(*ignored_span(queries, query)):
            skip_body(walk, bodies, queries.ignored[place])


@bare_kernel
def is_ready(bodies: Bodies, queries: Queries) -> bool:
    """Ready the proxies without going back to Python, unless a set is due a table."""
    mask = queries.masks[0] if len(queries.masks) == 1 else uint64(ALL)
    return not refresh(bodies, queries.count, mask, mask)


def _prepared(store: Store, queries: Queries, cost: int) -> int:
    """Ready the proxies, and say how many queries make a piece of work."""
    bodies, masks = store.bodies, queries.masks
    store.prepare(queries.count, masks.item() if len(masks) == 1 else ALL)
    tests = 1 + bodies.shape_count + bodies.vertex_count
    return max(1, min(_QUERIES_PER_PIECE // cost, _TESTS_PER_PIECE // tests))


def run_queries(
    store: Store, kernel: Callable[..., None], queries: Queries, *results: Any, cost: int = 1, ease: int = 1
) -> None:
    """Call `kernel(bodies, queries, start, stop, *results)` until all queries are answered.

    A query takes about `cost / ease` times as long as a ray.
    """
    bodies, count = store.bodies, queries.count
    is_one = count == 1 and is_ready(bodies, queries)
    if is_one or count <= (piece := ease * _prepared(store, queries, cost)) // 16:
        kernel(bodies, queries, 0, count, *results)
        return

    def answer(start: int, stop: int) -> None:
        store.build_wanted_trees()
        kernel(bodies, queries, start, stop, *results)

    run_spans(answer, count, piece)


def _is_flood(count_hits: Callable[[int], int], queries: int, limit: int) -> bool:
    """Whether a random sample of the queries shows that all together have more than `limit` hits.

    Counting that many exactly could take a minute. Instead, bet a share of one's money on each sampled query
    having more than its share of the limit. If the hits fit, no such bet is favourable, so however they are
    spread, the chance of ever multiplying the money by k is at most 1 / k (Ville's inequality).
    """
    allowed, log_winnings, hits = limit / queries, np.zeros(len(_STAKES)), 0
    sample = np.random.default_rng(queries).integers(queries, size=min(queries, 1 << 14)).tolist()
    for drawn, query in enumerate(sample):
        if hits > limit or (drawn > min(queries // 16, 256) and hits <= drawn * allowed):
            break
        found = count_hits(query)
        hits += found
        log_winnings += np.log1p(_STAKES * (found / allowed - 1))
        if log_winnings.max() > math.log(_ODDS * len(_STAKES)):
            return True
    return False


def collect_hits(
    store: Store, kernel: Callable[..., int], queries: Queries, *options: Any, limit: int, cost: int = 1
) -> Bits:
    """The [query, shape] keys that `kernel(bodies, queries, *options, start, stop, keys, limit)` emits."""
    bodies, count = store.bodies, queries.count
    arguments = bodies, queries, *options
    fill, sizes = in_spans(kernel, count, _prepared(store, queries, cost), *arguments)
    if count * bodies.shape_count <= limit:
        return collect_pairs(fill, sizes, limit, sort=False, unpacks=False)

    verdict: Lazy[bool] = Lazy()
    scratch, seen = np.empty(1, np.uint64), 0

    def judge() -> bool:
        return _is_flood(lambda query: kernel(*arguments, query, query + 1, scratch, limit), count, limit)

    def fill_warily(piece: int, keys: Bits, room: int) -> int:
        """`fill`, which pauses once, when the hits have become many, to see whether they will fit."""
        nonlocal seen
        store.build_wanted_trees()
        if (allowance := _HITS_BEFORE_SAMPLING - seen) > 0:
            found = fill(piece, keys, min(room, allowance))
            seen += found
            if found <= allowance or found > room:
                return found
        if verdict.get(judge):
            raise too_many_pairs(limit)
        return fill(piece, keys, room)

    return collect_pairs(fill_warily, sizes, limit, sort=False, unpacks=False)


@inline
def is_new_hit(bodies: Bodies, keys: Bits, place: int) -> bool:
    """Whether a key's query or body differs from that of the last. A compound's pieces follow one another."""
    (query, shape), (last_query, last_shape) = halves_of(keys[place]), halves_of(keys[max(place - 1, 0)])
    return (place == 0) | (query != last_query) | (body_of(bodies, shape) != body_of(bodies, last_shape))


@bare_kernel
def name_hits(bodies: Bodies, keys: Bits, offsets: Ints, ids: Ints) -> int:
    """Write the compressed rows of [query, shape] keys, with the id of each body once. Returns their size."""
    count, next_query = int64(0), int64(0)
    for place in range(len(keys)):
        query, shape = halves_of(keys[place])
        while next_query <= int64(query):
            offsets[next_query] = count
            next_query += 1
        count += is_new_hit(bodies, keys, place)
        ids[count - 1] = bodies.id[body_of(bodies, shape)]
    offsets[next_query:] = count
    return count
