"""The bodies that touch a box, an outline, a disc or a sector, and those that are nearest to a point."""

import math

import numpy as np
from numba import int64

from mini2d._collision.bodies import (
    Bodies,
    Queries,
    body_of,
    is_compound,
    query_shape,
    shape_of,
    shapes_of,
    vector_of,
)
from mini2d._collision.queries.batch import (
    UNDER,
    Axes,
    admits,
    collect_hits,
    filter_of,
    is_new_hit,
    is_ready,
    limit_compound,
    name_hits,
    run_queries,
    skip_ignored,
)
from mini2d._collision.queries.compounds import closes_gap, way_to_shape
from mini2d._collision.store import Store
from mini2d._geometry.cast import touches_sector
from mini2d._geometry.distance import contact_between, touches_box
from mini2d._geometry.shapes import Shape, bounds, circle, is_upright
from mini2d._results.hits import Hits
from mini2d._results.queries import Nearest
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import MAX_PAIRS, too_many_pairs
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Box, Floats, Ints
from mini2d._spatial.collect import emit, halves_of, sort_few
from mini2d._spatial.entries import box_at
from mini2d._spatial.heap import NO_HIT, clear_heap, offer, ranks_before, replace, sort_heap
from mini2d._spatial.walk import EVERY_PROXY, WALK, next_proxy, walk_around

_INT = np.dtype(np.int64)  # which numpy takes sooner than the type
_FEW_QUERIES = 16
_FEW_HITS = 1024  # the scratch of a store holds this many ids, and then as many keys


@inline
def _touches(
    bodies: Bodies, queries: Queries, query: int, number: int, area: Box, reach: float, own: Shape
) -> bool:
    """The exact test of one shape. `own` is the query's outline, if it has one."""
    vertices, (x, y) = bodies.vertices, area[:2]
    if len(queries.outlines):
        shape = shape_of(bodies, number)
        return closes_gap(bodies, number, shape, contact_between(shape, own, vertices)[0])
    if x != area[2] or y != area[3]:
        return touches_box(shape_of(bodies, number), area, vertices)
    distance = way_to_shape(bodies, number, x, y)[0]
    if not len(queries.half_angles) or distance == 0 or distance > reach:
        return distance <= reach
    (dx, dy), half_angle = vector_of(queries.directions, query), value_for(queries.half_angles, query)
    return touches_sector(shape_of(bodies, number), x, y, reach, dx, dy, half_angle, vertices)


@bare_kernel
def _find_overlaps(bodies: Bodies, queries: Queries, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit [query, shape] for the shapes that touch each box or outline, or each point's disc or sector."""
    walk, total = local(WALK), int64(0)
    for query in range(start, stop):
        # Every kind of query lies within a reach of a box.
        own, reach = circle(0.0, 0.0, 0.0), 0.0
        if len(queries.boxes):
            area = box_at(queries.boxes, min(query, len(queries.boxes) - 1))
        elif len(queries.outlines):
            own = query_shape(bodies, queries, query)
            area = bounds(own, 0.0, bodies.vertices)
        else:
            x, y = vector_of(queries.points, query)
            area, reach = (x, y, x, y), value_for(queries.reaches, query)

        walk_around(walk, area, filter_of(queries, query), EVERY_PROXY, UNDER)
        skip_ignored(walk, bodies, queries, query)
        while next_proxy(bodies.space, walk, reach, NO_HIT):
            if admits(bodies, queries, query, walk.proxy):
                is_hit = _touches(bodies, queries, query, walk.proxy, area, reach, own)
                total = emit(keys, total, query, walk.proxy, is_hit)
        if total > limit:
            break
    return total


@bare_kernel
def _name_few_overlaps(
    bodies: Bodies, queries: Queries, scratch: Bits, offsets: Ints
) -> tuple[bool, int, int]:
    """Find, sort and name the hits in one call. Returns whether it could, and the counts of keys and ids."""
    if queries.count > _FEW_QUERIES or not is_ready(bodies, queries):
        return False, 0, 0
    keys = scratch[_FEW_HITS:]
    found = _find_overlaps(bodies, queries, 0, queries.count, keys, _FEW_HITS)
    if found >= _FEW_HITS:
        return False, 0, 0
    sort_few(keys[:found])
    return True, found, name_hits(bodies, keys[:found], offsets, scratch.view(np.int64))


@bare_kernel
def _measure_overlaps(
    bodies: Bodies, queries: Queries, keys: Bits, distances: Floats, vectors: Floats
) -> None:
    """The way from each query's point to the nearest point of each of its bodies."""
    hit = -1
    for place in range(len(keys)):
        (query, number), is_new = halves_of(keys[place]), is_new_hit(bodies, keys, place)
        if is_new:
            hit += 1
            distances[hit] = math.inf

        # Keep the nearest piece that was found. For a sector, that of all pieces, which may lie outside it.
        first, stop = int64(number), int64(number) + 1
        if len(queries.half_angles):
            first, stop = shapes_of(bodies, body_of(bodies, number)) if is_new else (first, first)
        x, y = vector_of(queries.points, int64(query))
        for shape in range(first, stop):
            distance, dx, dy = way_to_shape(bodies, shape, x, y)
            if distance < distances[hit]:
                distances[hit] = distance
                vectors[hit, 0], vectors[hit, 1] = dx, dy


def overlapped_bodies(
    store: Store, queries: Queries, shape: Axes, max_pairs: int, has_distances: bool
) -> Hits:
    """The hits are sorted, or their order would depend on which tables were at hand."""
    bodies, scratch, offsets = store.bodies, store.few_keys, np.empty(queries.count + 1, _INT)
    are_few, found, count = _name_few_overlaps(bodies, queries, scratch, offsets)
    if are_few:
        ids = scratch[:count].astype(_INT)
    else:  # a compound may be found once for each of its shapes
        most_keys = max(max_pairs, min(max_pairs * bodies.most_shapes, MAX_PAIRS))
        keys = collect_hits(store, _find_overlaps, queries, limit=most_keys)
        keys.sort()
        ids = np.empty(len(keys), _INT)
        count = name_hits(bodies, keys, offsets, ids)
        ids = ids[:count]
    if count > max_pairs:
        raise too_many_pairs(max_pairs)

    distances = vectors = None
    if has_distances:
        distances, vectors = np.empty(count), np.empty((count, 2))
        keys = scratch[_FEW_HITS : _FEW_HITS + found] if are_few else keys
        _measure_overlaps(bodies, queries, keys, distances, vectors)
    return Hits(offsets, ids, bodies.next_id, distances, vectors, shape, True)  # keywords would be slower


@inline
def _offer_shape(
    bodies: Bodies, distances: Floats, shapes: Ints, distance: float, shape: int, may_repeat: bool
) -> float:
    """`offer`, which keeps one shape of a body. Returns the distance that its other shapes have to beat."""
    if not ranks_before(distance, shape, distances[0], shapes[0]):
        return math.inf
    for place in range(len(shapes) * may_repeat):
        if shapes[place] != NO_HIT and body_of(bodies, shapes[place]) == body_of(bodies, shape):
            if not ranks_before(distance, shape, distances[place], shapes[place]):
                return distances[place]
            replace(distances, shapes, place, len(shapes), distance, shape)
            return distance
    offer(distances, shapes, distance, shape)
    return distance


@bare_kernel
def _find_nearest(
    bodies: Bodies, queries: Queries, start: int, stop: int, ids: Ints, distances: Floats, vectors: Floats
) -> None:
    """Fill the `(q, k)` results, for a k of at least 1."""
    walk, has_slanted = local(WALK), bodies.space.static.table.entries.has_slanted
    for query in range(start, stop):
        # The query's rows of the results serve as its heap of shapes.
        (x, y), nearest, shapes = vector_of(queries.points, query), distances[query], ids[query]
        clear_heap(nearest, shapes, value_for(queries.reaches, query))
        walk_around(walk, (x, y, x, y), filter_of(queries, query), len(shapes), UNDER)
        skip_ignored(walk, bodies, queries, query)
        while next_proxy(bodies.space, walk, nearest[0], shapes[0]):
            number, row = walk.proxy, body_of(bodies, walk.proxy)
            if admits(bodies, queries, query, number):
                is_piece, distance = is_compound(bodies, row), way_to_shape(bodies, number, x, y)[0]
                may_repeat = is_piece or (has_slanted and not is_upright(shape_of(bodies, number)))
                to_beat = _offer_shape(bodies, nearest, shapes, distance, number, may_repeat)
                if is_piece and to_beat < math.inf:
                    limit_compound(walk, bodies, row, to_beat)

        # Turn the shapes into ids and vectors, nearest first.
        sort_heap(nearest, shapes)
        for place in range(len(shapes)):
            number = shapes[place]
            body, distance, dx, dy = -1, math.inf, 0.0, 0.0
            if number != NO_HIT:
                body = bodies.id[body_of(bodies, number)]
                distance, dx, dy = way_to_shape(bodies, number, x, y)
            ids[query, place], distances[query, place] = body, distance
            vectors[query, place, 0], vectors[query, place, 1] = dx, dy


@bare_kernel
def _find_one_nearest(
    bodies: Bodies, queries: Queries, ids: Ints, distances: Floats, vectors: Floats
) -> bool:
    """`_find_nearest` for one query, unless a table is due."""
    if not is_ready(bodies, queries):
        return False
    _find_nearest(bodies, queries, 0, 1, ids, distances, vectors)
    return True


def nearest_bodies(store: Store, queries: Queries, shape: Axes, k: int) -> Nearest:
    count = queries.count
    ids: Ints = np.empty((count, k), _INT)
    distances: Floats = np.empty((count, k))
    vectors: Floats = np.empty((count, k, 2))
    if k and not (count == 1 and _find_one_nearest(store.bodies, queries, ids, distances, vectors)):
        run_queries(store, _find_nearest, queries, ids, distances, vectors, cost=k)
    if len(shape) > 1:
        ids, distances = ids.reshape(*shape, k), distances.reshape(*shape, k)
        vectors = vectors.reshape(*shape, k, 2)
    return Nearest(ids, distances, vectors, store.bodies.next_id, of_world=True)
