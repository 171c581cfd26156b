"""The kernel for lines of sight. `points` has their starts, and `directions` their ends."""

from mini2d._collision.bodies import Bodies, Queries, shape_of, vector_of
from mini2d._collision.queries import admits
from mini2d._collision.rays import Ray, walk_ray
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.contact import contact_between
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, bounds, box, circle
from mini2d._inputs.aim import aim
from mini2d._runtime.compile import bare_kernel, part
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Flags, Floats
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.walk import WALK, next_row

_ON_SURFACE = 1e-12  # of the line and the shape: more than rounding can misplace the point where a ray hit
_RUN = 1e-3  # of the shorter of the two: a line that is still in touch after this runs along the surface


@part
def _separation(shape: Shape, other: Shape, vertices: Floats) -> float:
    return contact_between(shape, other, vertices)[0]


@part
def _blocks(shape: Shape, ray: Ray, end_x: float, end_y: float, vertices: Floats) -> bool:
    """Whether a shape that the line touches does more than hold one of its ends."""
    x, y, sides = ray.circle.x, ray.circle.y, bounds(shape, 0.0, vertices)
    size = max(sides[2] - sides[0], sides[3] - sides[1])
    blur = 4 * ROUNDING * (abs(x) + abs(y) + ray.reach + size)
    slop = _ON_SURFACE * (ray.reach + size) + 4 * blur
    holds_start = _separation(shape, ray.circle, vertices) <= slop
    holds_end = _separation(shape, circle(end_x, end_y, 0.0), vertices) <= slop
    if not (holds_start or holds_end):
        return True
    cos, sin = (ray.dx / ray.speed, ray.dy / ray.speed) if ray.reach > 0 else (1.0, 0.0)
    line = box(0.5 * (x + end_x), 0.5 * (y + end_y), 0.0, 0.5 * ray.reach, 0.0, cos, sin)
    if _separation(shape, line, vertices) < -slop:
        return True
    run = max(_RUN * min(ray.reach, size), 64 * slop)
    if 2 * run >= ray.reach:
        return False
    run_x, run_y = run * cos, run * sin
    past_start, before_end = circle(x + run_x, y + run_y, 0.0), circle(end_x - run_x, end_y - run_y, 0.0)
    return _separation(shape, past_start if holds_start else before_end, vertices) <= blur


@bare_kernel
def find_clear_lines(bodies: Bodies, queries: Queries, start: int, stop: int, is_clear: Flags) -> None:
    walk, vertices = local(WALK), bodies.vertices
    for query in range(start, stop):
        (x, y), (end_x, end_y) = vector_of(queries.points, query), vector_of(queries.directions, query)
        dx, dy, speed = aim(end_x - x, end_y - y)
        ray, is_clear[query] = Ray(circle(x, y, 0.0), dx, dy, speed, length(end_x - x, end_y - y)), True
        walk_ray(walk, bodies, queries, query, ray)
        while is_clear[query] and next_row(bodies.space, walk, ray.reach, NO_ROW):
            if admits(bodies, queries, query, walk.row):
                shape = shape_of(bodies, walk.row)
                if cast_ray(ray.circle, shape, dx, dy, vertices)[0] * speed <= ray.reach:
                    is_clear[query] = not _blocks(shape, ray, end_x, end_y, vertices)
