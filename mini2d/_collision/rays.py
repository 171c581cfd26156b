"""Kernels for the first shape on each ray."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, shape_of, vector_of
from mini2d._collision.layers import refresh
from mini2d._collision.queries import UNDER, admits, filter_of
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shape import Shape, bounds, circle
from mini2d._inputs.aim import aim
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import pack, store
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_ROW, ranks_before
from mini2d._spatial.walk import WALK, next_row, walk_along

Hit = tuple[int, float, float, float]  # the shape or -1, the time or inf, and the normal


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
def ray_of(queries: Queries, query: int) -> Ray:
    direction, reach = vector_of(queries.directions, query), value_for(queries.reaches, query)
    return aimed_ray(start_of(queries, query), direction, reach)


@inline
def walk_ray(walk: Record, bodies: Bodies, queries: Queries, query: int, ray: Ray) -> None:
    start = bounds(ray.circle, 0.0, bodies.vertices)
    walk_along(walk, start, (ray.dx, ray.dy, ray.speed), filter_of(queries, query), UNDER)


@inline
def point_hit(ray: Ray, time: float, normal_x: float, normal_y: float) -> tuple[float, float]:
    start = ray.circle
    return (
        start.x + time * ray.dx - start.radius * normal_x,
        start.y + time * ray.dy - start.radius * normal_y,
    )


@bare_kernel
def first_hit(bodies: Bodies, queries: Queries, query: int, ray: Ray, wanted: Filter, ignored: int) -> Hit:
    """What one ray meets first, of the shapes that `wanted` and the query admit, but for the id `ignored`.

    Its distance is the time times `ray.speed`. A caller that has no queries passes `bodies.solids`.
    """
    walk, best = local(WALK), ray.reach
    first, first_time, normal_x, normal_y = int64(NO_ROW), math.inf, 0.0, 0.0
    walk_along(walk, bounds(ray.circle, 0.0, bodies.vertices), (ray.dx, ray.dy, ray.speed), wanted, UNDER)
    while next_row(bodies.space, walk, best, first):
        number = walk.row
        if admits(bodies, queries, query, number) and (
            ignored < 0 or bodies.id[body_of(bodies, number)] != ignored
        ):
            time, x, y = cast_ray(ray.circle, shape_of(bodies, number), ray.dx, ray.dy, bodies.vertices)
            if time < math.inf and ranks_before(time * ray.speed, number, best, first):
                best, first, first_time, normal_x, normal_y = time * ray.speed, number, time, x, y
    return first if first != NO_ROW else -1, first_time, normal_x, normal_y


@inline
def record_surface(
    ray: Ray, impact: tuple[float, float, float], at: int, points: Floats, normals: Floats
) -> None:
    """Write the point and the normal of a time and a normal, as the pairs `at` of flat arrays."""
    time, x, y = impact
    store(points, 2 * at, pack(point_hit(ray, time, x, y) if time < math.inf else (math.nan, math.nan)))
    store(normals, 2 * at, pack((x, y)) + 0.0)


@bare_kernel
def cast_rays(bodies: Bodies, queries: Queries, start: int, stop: int, words: Floats) -> None:
    """`words` gets the ids of all queries, then their distances, their points and their normals."""
    count = queries.count
    ids, points, normals = words.view(np.int64), words[2 * count :], words[4 * count :]
    for query in range(start, stop):
        ray = ray_of(queries, query)
        shape, time, x, y = first_hit(bodies, queries, query, ray, filter_of(queries, query), -1)
        ids[query] = bodies.id[body_of(bodies, shape)] if shape >= 0 else -1
        words[count + query] = time * ray.speed
        record_surface(ray, (time, x, y), query, points, normals)


@bare_kernel
def cast_few_rays(bodies: Bodies, queries: Queries, words: Floats) -> bool:
    """`cast_rays` for all, unless a layer is due a table or an origin is out of range."""
    for query in range(len(queries.points)):
        x, y = vector_of(queries.points, query)
        if not (abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE):
            return False
    mask = queries.masks[0] if len(queries.masks) == 1 else uint64(ALL)
    if refresh(bodies, queries.count, mask, mask):
        return False
    cast_rays(bodies, queries, 0, queries.count, words)
    return True
