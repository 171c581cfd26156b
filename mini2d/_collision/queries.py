"""Kernels for overlap queries and distances on exact shapes. Each answers queries `start` to `stop`."""

import math

from numba import int64, uint64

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
from mini2d._collision.layers import refresh
from mini2d._geometry.contact import contact_between, touches_box, way_to
from mini2d._geometry.sector import touches_sector
from mini2d._geometry.shape import bounds, circle, is_upright
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import ALL, ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import emit, halves_of, sort_few
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_ROW, clear_heap, offer, ranks_before, replace, sort_heap
from mini2d._spatial.measures import box_at
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, walk_around

UNDER = 1 - 4 * ROUNDING  # keeps a box's score under its shape's, however each is rounded


@inline
def filter_of(queries: Queries, query: int) -> Filter:
    return Filter(value_for(queries.arenas, query), value_for(queries.masks, query), uint64(0), False)


@inline
def admits(bodies: Bodies, queries: Queries, query: int, shape: int) -> bool:
    row = body_of(bodies, shape)
    is_hidden = bodies.trigger[row] and not queries.sees_triggers
    start = min(query * queries.ignored_each, len(queries.ignored) - queries.ignored_each)
    for place in range(start, start + queries.ignored_each):
        is_hidden |= queries.ignored[uint64(place)] == bodies.id[row]
    return not is_hidden


@bare_kernel
def find_overlaps(bodies: Bodies, queries: Queries, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit [query, shape] for the shapes that touch each box or outline, or each point's disc or sector."""
    walk, total, vertices = local(WALK), int64(0), bodies.vertices
    for query in range(start, stop):
        own, reach = circle(0.0, 0.0, 0.0), 0.0
        if len(queries.boxes):
            area = box_at(queries.boxes, min(query, len(queries.boxes) - 1))
        elif len(queries.outlines):
            own = query_shape(bodies, queries, query)
            area = bounds(own, 0.0, vertices)
        else:
            x, y = vector_of(queries.points, query)
            area, reach = (x, y, x, y), value_for(queries.reaches, query)
        walk_around(walk, area, filter_of(queries, query), EVERY_ROW, UNDER)
        while next_row(bodies.space, walk, reach, NO_ROW):
            number = walk.row
            if admits(bodies, queries, query, number):
                shape = shape_of(bodies, number)
                if len(queries.outlines):
                    is_hit = contact_between(shape, own, vertices)[0] <= 0
                elif len(queries.half_angles):
                    (dx, dy), half = (
                        vector_of(queries.directions, query),
                        value_for(queries.half_angles, query),
                    )
                    is_hit = touches_sector(shape, area[0], area[1], reach, dx, dy, half, vertices)
                elif area[0] == area[2] and area[1] == area[3]:
                    is_hit = way_to(shape, area[0], area[1], vertices)[0] <= reach
                else:
                    is_hit = touches_box(shape, area, vertices)
                total = emit(keys, total, query, number, is_hit)
        if total > limit:
            break
    return total


@bare_kernel
def find_few_overlaps(bodies: Bodies, queries: Queries, keys: Bits) -> int:
    """`find_overlaps`, sorted. It returns -1 if the keys do not fit, or a layer is due a table."""
    mask = queries.masks[0] if len(queries.masks) == 1 else uint64(ALL)
    if refresh(bodies, queries.count, mask, mask):
        return -1
    count = find_overlaps(bodies, queries, 0, queries.count, keys, len(keys))
    if count >= len(keys):
        return -1
    sort_few(keys[:count])
    return count


@bare_kernel
def name_hits(bodies: Bodies, queries: Queries, keys: Bits, offsets: Ints, ids: Ints, ways: Floats) -> int:
    """Turn sorted [query, shape] keys into compressed rows that name each body once, and count the hits.

    If there is room in `ways`, it gets the distances to the bodies' nearest points, and then the vectors.
    """
    count, last, filled = int64(0), ~uint64(0), int64(0)
    for key in keys:
        query, number = halves_of(key)
        while filled <= int64(query):
            offsets[filled], filled = count, filled + 1
        row = body_of(bodies, number)
        is_new = query << uint64(32) | row != last
        last, count = query << uint64(32) | row, count + is_new
        ids[count - 1] = bodies.id[row]
        if not len(ways):
            continue
        x, y = vector_of(queries.points, int64(query))
        # A compound's nearest piece may lie outside the sector.
        first, end = (
            shapes_of(bodies, row) if len(queries.half_angles) else (int64(number), int64(number) + 1)
        )
        for shape in range(first, end if is_new or not len(queries.half_angles) else first):
            distance, dx, dy = way_to(shape_of(bodies, shape), x, y, bodies.vertices)
            if (is_new and shape == first) or distance < ways[count - 1]:
                ways[count - 1] = distance
                store(ways, len(keys) + 2 * (count - 1), pack((dx, dy)) + 0.0)
    for query in range(filled, len(offsets)):
        offsets[query] = count
    return count


@inline
def _offer_shape(
    bodies: Bodies, distances: Floats, shapes: Ints, distance: float, shape: int, may_repeat: bool
) -> None:
    """`offer`, which keeps one shape of a body."""
    if not ranks_before(distance, shape, distances[0], shapes[0]):
        return
    for place in range(len(shapes) * may_repeat):
        if shapes[place] != NO_ROW and body_of(bodies, shapes[place]) == body_of(bodies, shape):
            if ranks_before(distance, shape, distances[place], shapes[place]):
                replace(distances, shapes, place, len(shapes), distance, shape)
            return
    offer(distances, shapes, distance, shape)


@bare_kernel
def find_nearest(
    bodies: Bodies, queries: Queries, start: int, stop: int, ids: Ints, distances: Floats, vectors: Floats
) -> None:
    """Fill the `(q, k)` results, for a k of at least 1."""
    walk, has_slanted = local(WALK), bodies.space.static.table.entries.has_slanted
    for query in range(start, stop):
        (x, y), nearest, shapes = vector_of(queries.points, query), distances[query], ids[query]
        clear_heap(nearest, shapes, value_for(queries.reaches, query))
        walk_around(walk, (x, y, x, y), filter_of(queries, query), len(shapes), UNDER)
        while next_row(bodies.space, walk, nearest[0], shapes[0]):
            number = walk.row
            if admits(bodies, queries, query, number):
                shape = shape_of(bodies, number)
                may_repeat = is_compound(bodies, body_of(bodies, number)) or (
                    has_slanted and not is_upright(shape)
                )
                _offer_shape(
                    bodies, nearest, shapes, way_to(shape, x, y, bodies.vertices)[0], number, may_repeat
                )
        sort_heap(nearest, shapes)
        for place in range(len(shapes)):
            way, number, shapes[place] = (math.inf, 0.0, 0.0), shapes[place], -1
            if number != NO_ROW:
                way, shapes[place] = (
                    way_to(shape_of(bodies, number), x, y, bodies.vertices),
                    bodies.id[body_of(bodies, number)],
                )
            nearest[place], vectors[query, place, 0], vectors[query, place, 1] = (
                way[0],
                way[1] + 0.0,
                way[2] + 0.0,
            )


@bare_kernel
def find_few_nearest(bodies: Bodies, queries: Queries, ids: Ints, distances: Floats, vectors: Floats) -> bool:
    """`find_nearest` for one query, unless a layer is due a table."""
    if refresh(bodies, 1, queries.masks[0], queries.masks[0]):
        return False
    find_nearest(bodies, queries, 0, 1, ids, distances, vectors)
    return True


Impacts = tuple[Ints, Floats, Floats, Floats]  # ids, times or distances, points and normals


@inline
def record_impact(
    bodies: Bodies,
    impacts: Impacts,
    query: int,
    shape: int,
    time: float,
    point: tuple[float, float],
    x: float,
    y: float,
) -> None:
    """`shape` is -1 for a miss."""
    ids, times, points, normals = impacts
    ids[query], times[query] = (bodies.id[body_of(bodies, shape)], time) if shape >= 0 else (-1, math.inf)
    points[query, 0], points[query, 1] = point if shape >= 0 else (math.nan, math.nan)
    normals[query, 0], normals[query, 1] = x + 0.0, y + 0.0
