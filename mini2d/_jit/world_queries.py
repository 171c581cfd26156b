"""Kernels for single queries on a world. Each ends with the mask, the arena and one id to ignore."""

import math
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, shape_of
from mini2d._collision.queries.batch import UNDER, skip_body
from mini2d._collision.queries.compounds import cast_at_shape, way_to_shape
from mini2d._geometry.distance import touches_box
from mini2d._geometry.shapes import circle
from mini2d._inputs.rays import aim
from mini2d._jit.checks import (
    BOX,
    DIRECTION,
    IGNORE,
    POINT,
    RADIUS,
    REACH,
    check_box,
    check_length,
    check_pair,
    refuse,
)
from mini2d._jit.lease import Lease, before_query
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Bits, Box, Ints, Records
from mini2d._search.index_kernels import FIRST_ROOM, NEAR
from mini2d._spatial.collect import sort_few
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_ROW, ranks_before
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, walk_along, walk_around


@inline
def _ready(lease: Lease, mask: Any, arena: int, ignore: int) -> Filter:
    if not -1 <= ignore < lease.bodies.next_id:
        refuse(lease.key, IGNORE, ignore, 0, 0, 0, 0)
    before_query(lease)
    return Filter(arena, mask, uint64(0), False)


@inline
def _id_of(bodies: Bodies, shape: int) -> int:
    return bodies.id[body_of(bodies, shape)]


@bare_kernel
def _way(bodies: Bodies, shape: int, x: float, y: float) -> tuple[float, float, float]:
    return way_to_shape(bodies, shape, x, y)


@bare_kernel
def _list_shapes(bodies: Bodies, area: Box, reach: float, wanted: Filter, ignore: int, shapes: Bits) -> int:
    """Count the shapes whose boxes are within `reach` of `area`, and list them if they fit."""
    walk, count = local(WALK), int64(0)
    walk_around(walk, area, wanted, EVERY_ROW, UNDER)
    skip_body(walk, bodies, ignore)
    while next_row(bodies.space, walk, reach, NO_ROW):
        shapes[min(count, len(shapes) - 1)] = walk.row
        count += _id_of(bodies, walk.row) != ignore
    return count


@kernel
def _shapes_near(bodies: Bodies, area: Box, reach: float, wanted: Filter, ignore: int) -> Ints:
    """They rise, so those of one body are together."""
    count = FIRST_ROOM
    while True:
        shapes = np.empty(count + 1, np.uint64)
        count = _list_shapes(bodies, area, reach, wanted, ignore, shapes)
        if count < len(shapes):
            sort_few(shapes[:count])
            return shapes[:count].view(np.int64)


@kernel
def query_world(
    lease: Lease, xmin: float, ymin: float, xmax: float, ymax: float, mask: BitMask, arena: int, ignore: int
) -> Ints:
    area, bodies, count = (xmin, ymin, xmax, ymax), lease.bodies, 0
    check_box(lease.key, BOX, 0, area)
    found = _shapes_near(bodies, area, 0.0, _ready(lease, mask, arena, ignore), ignore)
    for place in range(len(found)):
        shape = found[place]
        if count and found[count - 1] == _id_of(bodies, shape):
            continue
        found[count] = _id_of(bodies, shape)
        if xmin == xmax and ymin == ymax:
            count += _way(bodies, shape, xmin, ymin)[0] <= 0
        else:
            count += touches_box(shape_of(bodies, shape), area, bodies.vertices)
    return found[:count]


@kernel
def within_world(
    lease: Lease, x: float, y: float, radius: float, mask: BitMask, arena: int, ignore: int
) -> Records:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, RADIUS, radius)
    bodies, count, nearest = lease.bodies, 0, 0.0
    shapes = _shapes_near(bodies, (x, y, x, y), radius, _ready(lease, mask, arena, ignore), ignore)
    hits = np.empty(len(shapes), NEAR)
    for shape in shapes:
        body, (distance, dx, dy) = _id_of(bodies, shape), _way(bodies, shape, x, y)
        is_new = not count or hits[count - 1].body != body
        if distance <= radius and (is_new or distance < nearest):
            hit, count, nearest = hits[count - 1 + is_new], count + is_new, distance
            hit.body, hit.dx, hit.dy = body, dx, dy
    return hits[:count]


@bare_kernel
def nearest_in_world(
    lease: Lease, x: float, y: float, reach: float, mask: BitMask, arena: int, ignore: int
) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, REACH, reach)
    bodies, walk, first = lease.bodies, local(WALK), int64(NO_ROW)
    walk_around(walk, (x, y, x, y), _ready(lease, mask, arena, ignore), int64(1), UNDER)
    skip_body(walk, bodies, ignore)
    while next_row(bodies.space, walk, reach, first):
        if _id_of(bodies, walk.row) != ignore:
            distance = _way(bodies, walk.row, x, y)[0]
            if ranks_before(distance, walk.row, reach, first):
                reach, first = distance, walk.row
    return (_id_of(bodies, first), reach) if first != NO_ROW else (-1, math.inf)


@bare_kernel
def raycast_world(
    lease: Lease,
    x: float,
    y: float,
    dx: float,
    dy: float,
    reach: float,
    mask: BitMask,
    arena: int,
    ignore: int,
) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_pair(lease.key, DIRECTION, 0, dx, dy)
    check_length(lease.key, REACH, reach)
    bodies, walk, first, (dx, dy, speed) = lease.bodies, local(WALK), int64(NO_ROW), aim(dx, dy)
    reach = reach if dx != 0 or dy != 0 else 0.0
    walk_along(walk, (x, y, x, y), (dx, dy, speed), _ready(lease, mask, arena, ignore), UNDER)
    skip_body(walk, bodies, ignore)
    while next_row(bodies.space, walk, reach, first):
        if _id_of(bodies, walk.row) != ignore and not bodies.trigger[body_of(bodies, walk.row)]:
            time = cast_at_shape(bodies, walk.row, circle(x, y, 0.0), dx, dy, walk.score == 0)[0]
            if time < math.inf and ranks_before(time * speed, walk.row, reach, first):
                reach, first = time * speed, walk.row
    return (_id_of(bodies, first), reach) if first != NO_ROW else (-1, math.inf)


KERNELS = {
    "query": query_world,
    "within": within_world,
    "nearest": nearest_in_world,
    "raycast": raycast_world,
}
