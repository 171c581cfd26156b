"""Copies of the shapes that fans have hit, from which points and normals are worked out later, if ever."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, shape_of
from mini2d._collision.fans import Fans, beam_of, fan_at
from mini2d._collision.rays import record_surface
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shape import Shape, circle, is_circle
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.types import Floats, Ints, Rows
from mini2d._runtime.vector import pack, store
from mini2d._spatial.measures import box_at

_BEAMS_PER_COPY = 8  # with more beams than this for each shape of the world, it is quicker to copy them all


Copies = tuple[Floats, Floats]  # rows of x, y, radius and corners; and the rest of each shape but a circle


@kernel
def copy_struck(bodies: Bodies, shapes: Rows) -> tuple[Copies, Ints]:
    """The copies, and their ids with a last one of -1. From then on `shapes` names copies."""
    count, copies_all = bodies.shape_count, _BEAMS_PER_COPY * bodies.shape_count <= len(shapes)
    numbers = np.empty(1 if copies_all else len(shapes) + 1, np.int32)
    if not copies_all:  # a run of beams on one shape shares a copy
        count, last = 0, int64(-1)
        for beam in range(len(shapes)):
            number = numbers[count] = shapes[beam]
            count += (number != last) & (number >= 0)
            shapes[beam], last = count - 1 if number >= 0 else -1, number
    pivots, cores, ids = np.empty((count, 4)), np.empty((count, 5)), np.empty(count + 1, np.int64)
    for place in range(count):
        number = place if copies_all else numbers[place]
        shape, ids[place] = shape_of(bodies, number), bodies.id[body_of(bodies, number)]
        store(pivots, 4 * place, pack((shape.x, shape.y, shape.radius, float(shape.corners))))
        if not is_circle(shape):
            store(cores, 5 * place, pack((shape.half_x, shape.half_y, shape.cos, shape.sin)))
            cores[place, 4] = shape.first
    ids[count] = -1
    return (pivots, cores), ids


@inline
def _copied(copies: Copies, place: int) -> Shape:
    (x, y, radius, corners), core = box_at(copies[0], place), copies[1][uint64(place)]
    if corners == 1:
        return circle(x, y, radius)
    return Shape(x, y, radius, core[0], core[1], core[2], core[3], int64(core[4]), int64(corners))


@bare_kernel
def find_surfaces(
    queries: Queries,
    start: int,
    stop: int,
    fans: Fans,
    places: Rows,
    copies: Copies,
    vertices: Floats,
    points: Floats,
    normals: Floats,
) -> None:
    """Cast the beams from `start` to `stop` again, each at the copy of the one shape that it hit."""
    for fan in range(fan_at(fans, start), fan_at(fans, stop - 1) + 1):
        before = fans.starts[fan] - fans.starts[fan] % len(fans.directions)
        for beam in range(max(fans.starts[fan], start), min(fans.starts[fan + 1], stop)):
            ray, impact = beam_of(queries, fans, fan, beam - before), (math.inf, 0.0, 0.0)
            if places[beam] >= 0:
                impact = cast_ray(ray.circle, _copied(copies, places[beam]), ray.dx, ray.dy, vertices)
            record_surface(ray, impact, beam, points, normals)
