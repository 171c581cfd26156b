"""Kernels for the first shape on each ray."""

import math
from typing import NamedTuple

from numba import int64

from mini2d._collision.bodies import Bodies, Queries, shape_of, vector_of
from mini2d._collision.queries import UNDER, admits, filter_of, record_impact
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shape import Shape, bounds, circle
from mini2d._inputs.aim import aim
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import value_for
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Ints, Record
from mini2d._spatial.heap import NO_ROW, ranks_before
from mini2d._spatial.walk import WALK, next_row, walk_along


class Ray(NamedTuple):
    """A circle that goes `speed` far with each `dx, dy`, up to the distance `reach`."""

    circle: Shape
    dx: float
    dy: float
    speed: float
    reach: float


@inline
def ray_of(queries: Queries, query: int) -> Ray:
    x, y = vector_of(queries.points, query)
    dx, dy, speed = aim(*vector_of(queries.directions, query))
    reach = value_for(queries.reaches, query) if dx != 0 or dy != 0 else 0.0
    return Ray(circle(x, y, value_for(queries.radii, query)), dx, dy, speed, reach)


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
def cast_rays(
    bodies: Bodies,
    queries: Queries,
    start: int,
    stop: int,
    ids: Ints,
    distances: Floats,
    points: Floats,
    normals: Floats,
) -> None:
    walk = local(WALK)
    for query in range(start, stop):
        ray = ray_of(queries, query)
        best, first, first_time, normal_x, normal_y = ray.reach, int64(NO_ROW), 0.0, 0.0, 0.0
        walk_ray(walk, bodies, queries, query, ray)
        while next_row(bodies.space, walk, best, first):
            number = walk.row
            if admits(bodies, queries, query, number):
                time, x, y = cast_ray(ray.circle, shape_of(bodies, number), ray.dx, ray.dy, bodies.vertices)
                if time < math.inf and ranks_before(time * ray.speed, number, best, first):
                    best, first, first_time, normal_x, normal_y = time * ray.speed, number, time, x, y
        point, hit = point_hit(ray, first_time, normal_x, normal_y), first if first != NO_ROW else -1
        record_impact(bodies, (ids, distances, points, normals), query, hit, best, point, normal_x, normal_y)
