"""Queries along a line: the first body on a ray, every body on it, lines of sight, and sweeps of shapes."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    Bodies,
    Queries,
    body_of,
    is_compound,
    min_extent_of,
    query_shape,
    shape_of,
    start_movers,
    vector_of,
)
from mini2d._collision.cast_search import CAST, own_shape, start_body, start_free_shape
from mini2d._collision.casts import cast_body
from mini2d._collision.queries.batch import (
    UNDER,
    Axes,
    admits,
    collect_hits,
    filter_of,
    is_ready,
    name_hits,
    run_queries,
    skip_ignored,
)
from mini2d._collision.queries.compounds import cast_at_shape, exposed_normal, surface_normal
from mini2d._collision.store import Store
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, bounds, box, circle, length, shifted
from mini2d._geometry.surfaces import min_extent
from mini2d._inputs.rays import aim
from mini2d._results.hits import Hits
from mini2d._results.queries import Sweep, in_shape
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import MAX_COORDINATE, ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Flags, Floats, Ints, Record
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import emit, halves_of
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_HIT, clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.walk import WALK, next_proxy, walk_along

_FIRST_ROOM = 16  # for the hits of one ray
_ON_SURFACE = 1e-12  # of the line and the shape: more than rounding can misplace the point where a ray hit
_RUN = 1e-3  # of the shorter of the two: a line that is still in touch after this runs along the surface


class Hit(NamedTuple):
    shape: int  # or -1
    time: float  # or inf. The distance is this times the ray's speed.
    normal_x: float
    normal_y: float


class Ray(NamedTuple):
    """A circle that goes `speed` far with each `dx, dy`, up to the distance `reach`."""

    circle: Shape
    dx: float
    dy: float
    speed: float
    reach: float


@inline
def aimed_ray(start: Shape, direction: tuple[float, float], reach: float) -> Ray:
    dx, dy, speed = aim(*direction)
    return Ray(start, dx, dy, speed, reach if dx != 0 or dy != 0 else 0.0)


@inline
def start_of(queries: Queries, query: int) -> Shape:
    x, y = vector_of(queries.points, query)
    return circle(x, y, value_for(queries.radii, query))


@inline
def _ray_of(queries: Queries, query: int) -> Ray:
    direction, reach = vector_of(queries.directions, query), value_for(queries.reaches, query)
    return aimed_ray(start_of(queries, query), direction, reach)


@inline
def _walk_ray(walk: Record, bodies: Bodies, queries: Queries, query: int, ray: Ray) -> None:
    start = bounds(ray.circle, 0.0, bodies.vertices)
    walk_along(walk, start, (ray.dx, ray.dy, ray.speed), filter_of(queries, query), UNDER)
    skip_ignored(walk, bodies, queries, query)


@inline
def _point_hit(ray: Ray, time: float, normal_x: float, normal_y: float) -> tuple[float, float]:
    start = ray.circle
    return (
        start.x + time * ray.dx - start.radius * normal_x,
        start.y + time * ray.dy - start.radius * normal_y,
    )


# The first hit.


@bare_kernel
def first_hit(bodies: Bodies, queries: Queries, query: int, ray: Ray) -> Hit:
    """What one ray meets first, of the shapes that a query sees."""
    walk, best = local(WALK), ray.reach
    first, first_time, normal_x, normal_y = int64(NO_HIT), math.inf, 0.0, 0.0
    _walk_ray(walk, bodies, queries, query, ray)
    while next_proxy(bodies.space, walk, best, first):
        number = walk.proxy
        if admits(bodies, queries, query, number):
            time, x, y = cast_at_shape(bodies, number, ray.circle, ray.dx, ray.dy, walk.score == 0)
            if time < math.inf and ranks_before(time * ray.speed, number, best, first):
                best, first = time * ray.speed, number
                first_time, normal_x, normal_y = time, x, y
    if first == NO_HIT:
        return Hit(int64(-1), math.inf, 0.0, 0.0)

    # At a joint of a compound, that may be the normal of an internal edge.
    row, start = body_of(bodies, first), ray.circle
    if is_compound(bodies, row) and first_time > 0 and start.radius + bodies.radius[row] == 0:
        wanted, impact = filter_of(queries, query), (first_time, normal_x, normal_y)
        normal_x, normal_y = surface_normal(
            bodies, wanted, first, (start.x, start.y), (ray.dx, ray.dy), impact
        )
    return Hit(first, first_time, normal_x, normal_y)


@inline
def record_surface(
    ray: Ray, impact: tuple[float, float, float], at: int, points: Floats, normals: Floats
) -> None:
    """Write the point and the normal of a time and a normal, as the pairs `at` of flat arrays."""
    time, x, y = impact
    store(points, 2 * at, pack(_point_hit(ray, time, x, y) if time < math.inf else (math.nan, math.nan)))
    store(normals, 2 * at, pack((x, y)) + 0.0)


@bare_kernel
def cast_rays(bodies: Bodies, queries: Queries, start: int, stop: int, block: Floats) -> None:
    """`block` gets the ids of all queries, then their distances, their points and their normals."""
    count = queries.count
    ids, points, normals = block.view(np.int64), block[2 * count :], block[4 * count :]
    for query in range(start, stop):
        ray = _ray_of(queries, query)
        shape, time, x, y = first_hit(bodies, queries, query, ray)
        ids[query] = bodies.id[body_of(bodies, shape)] if shape >= 0 else -1
        block[count + query] = time * ray.speed
        record_surface(ray, (time, x, y), query, points, normals)


@bare_kernel
def cast_few_rays(bodies: Bodies, queries: Queries, block: Floats) -> bool:
    """`cast_rays` for all. It declines if a set of proxies is due a table or an origin is out of range."""
    for query in range(len(queries.points)):
        x, y = vector_of(queries.points, query)
        if not (abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE):
            return False
    if not is_ready(bodies, queries):
        return False
    cast_rays(bodies, queries, 0, queries.count, block)
    return True


# Every hit, nearest first.


@inline
def _stops_ray(bodies: Bodies, queries: Queries, query: int, shape: int) -> bool:
    return bodies.layer[body_of(bodies, shape)] & value_for(queries.stops, query) != 0


@part
def _nearest_on_ray(bodies: Bodies, queries: Queries, query: int, distances: Floats, shapes: Ints) -> None:
    """Fill `shapes` with the first that the ray hits, in order, and then with NO_HIT. Some may repeat."""
    walk, ray = local(WALK), _ray_of(queries, query)
    end = ray.reach
    clear_heap(distances, shapes, end)
    _walk_ray(walk, bodies, queries, query, ray)
    while next_proxy(bodies.space, walk, min(distances[0], end), NO_HIT):
        number = walk.proxy
        if admits(bodies, queries, query, number):
            time = cast_at_shape(bodies, number, ray.circle, ray.dx, ray.dy, walk.score == 0)[0]
            if time < math.inf and time * ray.speed <= end:
                offer(distances, shapes, time * ray.speed, number)
                end = time * ray.speed if _stops_ray(bodies, queries, query, number) else end
    sort_heap(distances, shapes)


@inline
def _is_new(seen: Ints, row: int) -> bool:
    """Add a row to a hash set whose size is a power of two, and say whether it was missing."""
    slot = uint64(row) * uint64(0x9E3779B97F4A7C15) >> uint64(32)
    while seen[slot & uint64(len(seen) - 1)] not in (-1, int64(row)):
        slot += uint64(1)
    slot &= uint64(len(seen) - 1)
    was_missing, seen[slot] = seen[slot] < 0, row
    return was_missing


@kernel
def _find_all_hits(
    bodies: Bodies, queries: Queries, max_hits: int, start: int, stop: int, keys: Bits, limit: int
) -> int:
    """Emit [query, shape] for the first shape of each body on each ray, in order."""
    distances, shapes, seen = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
    total, room = int64(0), int64(_FIRST_ROOM)
    for query in range(start, stop):
        before, is_done = total, max_hits == 0
        while not is_done:
            # Find as many of the nearest shapes as the heap has room for.
            if len(shapes) < room:
                distances, shapes = np.empty(room), np.empty(room, np.int64)
                seen = np.empty(2 * room, np.int64)
            wanted = min(room, max_hits) if room == _FIRST_ROOM else room
            _nearest_on_ray(bodies, queries, query, distances[:wanted], shapes[:wanted])

            # Emit each body once, up to the ray's last hit.
            total = before
            for slot in range(2 * room):
                seen[slot] = -1
            for shape in shapes[:wanted]:
                if shape != NO_HIT:
                    total = emit(keys, total, query, shape, _is_new(seen[: 2 * room], body_of(bodies, shape)))
                is_done = shape == NO_HIT or total - before == max_hits
                is_done = is_done or _stops_ray(bodies, queries, query, shape)
                if is_done:
                    break

            # If the heap did not reach that far, cast the ray again with a larger one.
            room *= 1 if is_done else 4

        # The next ray is likely to find about as many.
        while room > _FIRST_ROOM and room > 8 * (total - before):
            room //= 4
        if total > limit:
            break
    return total


@bare_kernel
def _measure_all_hits(
    bodies: Bodies, queries: Queries, keys: Bits, distances: Floats, vectors: Floats
) -> None:
    """Distances run along the ray, and vectors from its origin to the points hit."""
    for hit in range(len(keys)):
        query, number = halves_of(keys[hit])
        ray = _ray_of(queries, int64(query))
        time, normal_x, normal_y = cast_at_shape(bodies, int64(number), ray.circle, ray.dx, ray.dy, True)
        x, y = _point_hit(ray, time, normal_x, normal_y)
        distances[hit] = time * ray.speed
        vectors[hit, 0], vectors[hit, 1] = x - ray.circle.x, y - ray.circle.y


def all_hits(store: Store, queries: Queries, max_hits: int, max_pairs: int) -> Hits:
    keys = collect_hits(store, _find_all_hits, queries, max_hits, limit=max_pairs, cost=4)
    offsets, ids = np.empty(queries.count + 1, np.int64), np.empty(len(keys), np.int64)
    distances, vectors = np.empty(len(keys)), np.empty((len(keys), 2))
    name_hits(store.bodies, keys, offsets, ids)
    _measure_all_hits(store.bodies, queries, keys, distances, vectors)
    return Hits(offsets, ids, store.bodies.next_id, distances, vectors, of_world=True)


# Lines of sight.


@part
def _separation(shape: Shape, other: Shape, vertices: Floats) -> float:
    return contact_between(shape, other, vertices)[0]


@part
def _blocks(bodies: Bodies, wanted: Filter, number: int, ray: Ray, end_x: float, end_y: float) -> bool:
    """Whether a shape that the line touches does more than hold one of its ends."""
    shape, row, vertices = shape_of(bodies, number), int64(body_of(bodies, number)), bodies.vertices
    x, y, sides = ray.circle.x, ray.circle.y, bounds(shape, 0.0, vertices)
    size = max(sides[2] - sides[0], sides[3] - sides[1])
    blur = 4 * ROUNDING * (abs(x) + abs(y) + ray.reach + size)
    slop = _ON_SURFACE * (ray.reach + size) + 4 * blur
    holds_start = _separation(shape, ray.circle, vertices) <= slop
    holds_end = _separation(shape, circle(end_x, end_y, 0.0), vertices) <= slop
    if not (holds_start or holds_end):
        return True

    # It blocks a line that goes into it.
    cos, sin = (ray.dx / ray.speed, ray.dy / ray.speed) if ray.reach > 0 else (1.0, 0.0)
    line = box(0.5 * (x + end_x), 0.5 * (y + end_y), 0.0, 0.5 * ray.reach, 0.0, cos, sin)
    if _separation(shape, line, vertices) < -slop:
        return True

    # A line with no length to speak of is blocked only on an internal edge of a compound.
    run = max(_RUN * min(ray.reach, size), 64 * slop)
    if 2 * run >= ray.reach:
        if not is_compound(bodies, row) or shape.radius > 0 or shape.corners < 3:
            return False
        return exposed_normal(bodies, wanted, row, (x, y), 2 * slop + ray.reach, (1.0, 0.0)) == (0.0, 0.0)

    # Any other is blocked if it runs along the surface.
    run_x, run_y = run * cos, run * sin
    past_start, before_end = circle(x + run_x, y + run_y, 0.0), circle(end_x - run_x, end_y - run_y, 0.0)
    return _separation(shape, past_start if holds_start else before_end, vertices) <= blur


@bare_kernel
def _find_clear_lines(bodies: Bodies, queries: Queries, start: int, stop: int, is_clear: Flags) -> None:
    walk = local(WALK)
    for query in range(start, stop):
        (x, y), (end_x, end_y) = vector_of(queries.points, query), vector_of(queries.ends, query)
        dx, dy, speed = aim(end_x - x, end_y - y)
        ray = Ray(circle(x, y, 0.0), dx, dy, speed, length(end_x - x, end_y - y))
        is_blocked = False
        _walk_ray(walk, bodies, queries, query, ray)
        while not is_blocked and next_proxy(bodies.space, walk, ray.reach, NO_HIT):
            if admits(bodies, queries, query, walk.proxy):
                time = cast_at_shape(bodies, walk.proxy, ray.circle, dx, dy, walk.score == 0)[0]
                if time * speed <= ray.reach:
                    is_blocked = _blocks(bodies, filter_of(queries, query), walk.proxy, ray, end_x, end_y)
        is_clear[query] = not is_blocked


def clear_lines(store: Store, queries: Queries, shape: Axes) -> Flags:
    is_clear = np.empty(queries.count, np.bool_)
    run_queries(store, _find_clear_lines, queries, is_clear)
    return is_clear.reshape(shape)


# Sweeps and shape casts: what would first block a body or an outline, while all others stand still.


@bare_kernel
def _sweep(
    bodies: Bodies,
    queries: Queries,
    start: int,
    stop: int,
    ids: Ints,
    fractions: Floats,
    points: Floats,
    normals: Floats,
) -> None:
    """Without masks or arenas, a body meets what it would collide with. Nothing may be in flight."""
    cast = local(CAST)
    for query in range(start, stop):
        # The cast moves a body, or an outline that is not in the world.
        row, (dx, dy) = value_for(queries.rows, query), vector_of(queries.directions, query)
        arena = value_for(queries.arenas, query) if len(queries.arenas) else bodies.arena[row]
        mask = value_for(queries.masks, query) if len(queries.masks) else bodies.mask[row]
        if len(queries.outlines):
            shape = query_shape(bodies, queries, query)
            wanted = Filter(arena, mask, mask, False)
            start_free_shape(cast, shape, min_extent(shape, bodies.vertices), wanted)
        else:
            wanted = Filter(arena, mask, bodies.layer[row], len(queries.masks) == 0)
            start_body(bodies, cast, row, min_extent_of(bodies, row), wanted)
        cast.query, cast.is_exact = query, True

        time, hit = cast_body(bodies, queries, cast, (0.0, 0.0, 0.0), dx, dy)
        body, fraction, point = -1, math.inf, (math.nan, math.nan)
        if hit.shape >= 0:
            body, fraction = bodies.id[body_of(bodies, hit.shape)], time
            moved = shifted(own_shape(bodies, cast, hit.own, 0.0), fraction * dx, fraction * dy)
            point = contact_point(shape_of(bodies, hit.shape), moved, hit.x, hit.y, bodies.vertices)
        ids[query], fractions[query] = body, fraction
        points[query, 0], points[query, 1] = point
        normals[query, 0], normals[query, 1] = hit.x + 0.0, hit.y + 0.0


@bare_kernel
def _land_movers(bodies: Bodies) -> None:
    start_movers(bodies, int64(0))


def first_impacts(store: Store, queries: Queries, shape: Axes) -> Sweep:
    count = queries.count
    results = np.empty(count, np.int64), np.empty(count), np.empty((count, 2)), np.empty((count, 2))
    _land_movers(store.bodies)
    run_queries(store, _sweep, queries, *results)
    return Sweep(*(results if len(shape) == 1 else in_shape(shape, *results)))
