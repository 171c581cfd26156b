"""Runs a batch of checked `Queries` on a store: at once if it is small, or else on threads and paced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mini2d._collision.bodies import Bodies, Queries
from mini2d._collision.piercing import find_pierced, name_pierced
from mini2d._collision.queries import (
    Impacts,
    find_few_nearest,
    find_few_overlaps,
    find_nearest,
    find_overlaps,
    name_hits,
)
from mini2d._collision.sight import find_clear_lines
from mini2d._collision.store import Store
from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest
from mini2d._results.rays import in_shape
from mini2d._runtime.errors import MAX_PAIRS, too_many_pairs
from mini2d._runtime.limits import ALL
from mini2d._runtime.threads import run_spans
from mini2d._runtime.types import Bits, Flags
from mini2d._spatial.collect import collect_pairs, in_spans

_QUERIES_PER_PIECE = 2048
_TESTS_PER_PIECE = 1 << 27  # if every query had to test every shape, since Ctrl-C waits for a piece
_FEW_QUERIES = 16
_NO_WAYS = np.empty(0)


def _prepared(store: Store, queries: Queries, cost: int = 1) -> int:
    """Ready the layers, and say how many queries make a piece of work."""
    bodies, masks = store.bodies, queries.masks
    store.prepare(queries.count, masks.item() if len(masks) == 1 else ALL)
    return max(
        1, min(_QUERIES_PER_PIECE // cost, _TESTS_PER_PIECE // (1 + bodies.shape_count + bodies.vertex_count))
    )


def run_queries(
    store: Store, kernel: Callable[..., None], queries: Queries, *results: Any, cost: int = 1, ease: int = 1
) -> None:
    """Call `kernel(bodies, queries, start, stop, *results)` until all queries are answered.

    A query takes about `cost / ease` times as long as a ray.
    """
    count = queries.count
    if count == 1:
        store.prepare(1, queries.masks.item() if len(queries.masks) else ALL)
    if count == 1 or count <= (piece := ease * _prepared(store, queries, cost)) // 16:
        kernel(store.bodies, queries, 0, count, *results)
        return

    def answer(start: int, stop: int) -> None:
        store.settle_debts()
        kernel(store.bodies, queries, start, stop, *results)

    run_spans(answer, count, piece)


def first_impacts(
    store: Store, kernel: Callable[..., None], queries: Queries, shape: tuple[int, ...]
) -> Impacts:
    """The arrays of a `RayHits` or a `Sweep`."""
    count = queries.count
    impacts = np.empty(count, np.int64), np.empty(count), np.empty((count, 2)), np.empty((count, 2))
    run_queries(store, kernel, queries, *impacts)
    return impacts if len(shape) == 1 else in_shape(shape, *impacts)


def nearest_bodies(store: Store, queries: Queries, k: int) -> Nearest:
    count = queries.count
    results = np.empty((count, k), np.int64), np.empty((count, k)), np.empty((count, k, 2))
    if k and not (count == 1 and find_few_nearest(store.bodies, queries, *results)):
        run_queries(store, find_nearest, queries, *results, cost=k)
    return Nearest(*results, store.bodies.next_id)


def _collect_overlaps(store: Store, queries: Queries, max_pairs: int) -> Bits:
    work = in_spans(find_overlaps, queries.count, _prepared(store, queries), store.bodies, queries)
    # A compound may be found once for each of its shapes.
    most_keys = max(max_pairs, min(max_pairs * store.bodies.most_shapes, MAX_PAIRS))
    return collect_pairs(*work, most_keys, True, False)


def overlapped_bodies(store: Store, queries: Queries, max_pairs: int, measures: bool) -> Hits:
    """The hits are sorted, or their order would depend on which tables were at hand."""
    bodies = store.bodies
    room = find_few_overlaps(bodies, queries, store.few_keys) if queries.count <= _FEW_QUERIES else -1
    keys = store.few_keys[:room] if room >= 0 else _collect_overlaps(store, queries, max_pairs)
    return _hits_of(bodies, queries, keys, name_hits, max_pairs, measures)


def pierced_bodies(store: Store, queries: Queries, max_hits: int, max_pairs: int) -> Hits:
    work = in_spans(
        find_pierced, queries.count, _prepared(store, queries, 4), store.bodies, queries, max_hits
    )
    return _hits_of(
        store.bodies, queries, collect_pairs(*work, max_pairs, False, False), name_pierced, max_pairs, True
    )


def clear_lines(store: Store, queries: Queries, shape: tuple[int, ...]) -> Flags:
    is_clear = np.empty(queries.count, np.bool_)
    run_queries(store, find_clear_lines, queries, is_clear)
    return is_clear.reshape(shape)


def _hits_of(
    bodies: Bodies, queries: Queries, keys: Bits, name: Callable[..., int], max_pairs: int, measures: bool
) -> Hits:
    room = len(keys)
    offsets, ids = np.empty(queries.count + 1, np.int64), np.empty(room, np.int64)
    ways = np.empty(3 * room) if measures else _NO_WAYS
    count = name(bodies, queries, keys, offsets, ids, ways)
    if count > max_pairs:
        raise too_many_pairs(max_pairs)
    if not measures:
        return Hits(offsets, ids if count == room else ids[:count], bodies.next_id)
    return Hits(
        offsets, ids[:count], bodies.next_id, ways[:count], ways[room : room + 2 * count].reshape(-1, 2)
    )
