"""Kernels for every body on a ray, nearest first."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, shape_of
from mini2d._collision.queries import admits
from mini2d._collision.rays import point_hit, ray_of, walk_ray
from mini2d._geometry.cast import cast_ray
from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import value_for
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._spatial.collect import emit, halves_of
from mini2d._spatial.heap import NO_ROW, clear_heap, offer, sort_heap
from mini2d._spatial.walk import WALK, next_row

_FIRST_ROOM = 16


@inline
def _stops_ray(bodies: Bodies, queries: Queries, query: int, shape: int) -> bool:
    return bodies.layer[body_of(bodies, shape)] & value_for(queries.stops, query) != 0


@part
def _nearest_on_ray(bodies: Bodies, queries: Queries, query: int, distances: Floats, shapes: Ints) -> None:
    """Fill `shapes` with the first that the ray hits, in order, and then with NO_ROW. Some may repeat."""
    walk, ray = local(WALK), ray_of(queries, query)
    end = ray.reach
    clear_heap(distances, shapes, end)
    walk_ray(walk, bodies, queries, query, ray)
    while next_row(bodies.space, walk, min(distances[0], end), NO_ROW):
        number = walk.row
        if admits(bodies, queries, query, number):
            time = cast_ray(ray.circle, shape_of(bodies, number), ray.dx, ray.dy, bodies.vertices)[0]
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
def find_pierced(
    bodies: Bodies, queries: Queries, max_hits: int, start: int, stop: int, keys: Bits, limit: int
) -> int:
    """Emit [query, shape] for the first shape of each body on each ray, in order."""
    distances, shapes, seen = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
    total, room = int64(0), int64(_FIRST_ROOM)
    for query in range(start, stop):
        before, is_done = total, max_hits == 0
        while not is_done:  # if the heap was too small, the ray is cast again
            if len(shapes) < room:
                distances, shapes, seen = (
                    np.empty(room),
                    np.empty(room, np.int64),
                    np.empty(2 * room, np.int64),
                )
            wanted, total = min(room, max_hits) if room == _FIRST_ROOM else room, before
            _nearest_on_ray(bodies, queries, query, distances[:wanted], shapes[:wanted])
            for slot in range(2 * room):
                seen[slot] = -1
            for shape in shapes[:wanted]:
                if shape != NO_ROW:
                    total = emit(keys, total, query, shape, _is_new(seen[: 2 * room], body_of(bodies, shape)))
                is_done = shape == NO_ROW or total - before == max_hits
                is_done = is_done or _stops_ray(bodies, queries, query, shape)
                if is_done:
                    break
            room *= 1 if is_done else 4
        # The next ray is likely to find about as many.
        while room > _FIRST_ROOM and room > 8 * (total - before):
            room //= 4
        if total > limit:
            break
    return total


@bare_kernel
def name_pierced(bodies: Bodies, queries: Queries, keys: Bits, offsets: Ints, ids: Ints, ways: Floats) -> int:
    """As `name_hits`. Distances run along the ray, and vectors from its origin to the points hit."""
    filled = int64(0)
    for place in range(len(keys)):
        query, number = halves_of(keys[place])
        while filled <= int64(query):
            offsets[filled], filled = place, filled + 1
        ray = ray_of(queries, int64(query))
        time, x, y = cast_ray(ray.circle, shape_of(bodies, number), ray.dx, ray.dy, bodies.vertices)
        (x, y), vector = point_hit(ray, time, x, y), len(keys) + 2 * place
        ids[place], ways[place] = bodies.id[body_of(bodies, number)], time * ray.speed
        ways[vector], ways[vector + 1] = x - ray.circle.x, y - ray.circle.y
    for rest in range(filled, len(offsets)):
        offsets[rest] = len(keys)
    return len(keys)
