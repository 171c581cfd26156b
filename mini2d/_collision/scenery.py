"""The shapes near some fans of rays, taken apart into discs and sides.

A ray's radius is added to theirs, so a rounded polygon is a disc at each corner and its sides moved outward.
Each number is kept as `cast_ray` would use it, so that sums of them round alike.
"""

import numpy as np
from numba import float32, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, shape_of
from mini2d._collision.bundles import magnitude
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, bounds, core_bounds, is_circle, is_upright, rotated, unturned_corner
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Box, Floats, Record
from mini2d._runtime.vector import Vector, convert, load, store

MOST_WEIGHT = 2560  # of the shapes that are gathered at once. Each weighs its corners, and 2 more.
FURTHER = 1 + 1e-6  # a ray that grazes a disc may be reported to stop this much short of it
ROUGH_FURTHER = 1 + 3e-6  # and float32 may hide this much more
BLUR = 1e-12  # of a side's coordinates: well over what `cast_ray` takes for a corner

_LEAST_ROUGH = 1e-15  # whose square float32 still holds
_LEAST_RADIUS = 1e-140  # the square of a smaller one may underflow

Pair = tuple[float, float]
Owner = tuple[float, int]  # a shape's number, as a float to go beside distances, and its body's id


def _fields(names: str, dtype: str) -> list[tuple[str, str, int]]:
    return [(name, dtype, MOST_WEIGHT + 2 * LANES) for name in names.split()]


SCENERY = np.dtype(
    [
        *_fields("score", "f8"),
        *_fields("shapes", "u4"),
        # By shape that has sides. A ray that starts outside this box is well clear of it.
        *_fields("xmin ymin xmax ymax hull_shape", "f8"),
        *_fields("hull_id", "i8"),
        # By disc. Its centre is a pivot plus a corner.
        *_fields("disc_x disc_y disc_corner_x disc_corner_y disc_radius disc_shape", "f8"),
        *_fields("disc_id", "i8"),
        # By side, from its start to its end, both taken from the pivot. `dx, dy` runs that way.
        *_fields("side_x side_y start_x start_y end_x end_y dx dy length normal_x normal_y", "f8"),
        *_fields("side_radius side_size side_shape", "f8"),
        *_fields("side_id", "i8"),
        # Rough copies: from the middle of the origins, scaled to under 1, and with room for every error.
        *_fields("rough_x rough_y rough_radius rough_start_x rough_start_y rough_end_x rough_end_y", "f4"),
        *_fields("rough_normal_x rough_normal_y rough_error", "f4"),
        # As the present fan sees them: which discs and sides are in range, and their arcs.
        *_fields("flags side_flags", "u8"),
        *_fields("seen_discs seen_sides", "u4"),
        *_fields("disc_bearing disc_arc side_bearing side_arc", "u2"),
        *[(name, "f8") for name in ("middle_x", "middle_y", "scale")],
        *[(name, "i8") for name in ("hulls", "discs", "sides", "discs_seen", "sides_seen")],
    ],
    align=True,
)


@inline
def margin_of(shape: Shape, ray_radius: float, vertices: Floats) -> float:
    """A ray that starts nearer than this to a shape's surface is left to `cast_ray`."""
    size = shape.half_x + shape.half_y
    if shape.first >= 0:
        left, low, right, high = core_bounds(shape, vertices)
        size = max(-left, right) + max(-low, high)
    return 2e-7 * (size + shape.radius + ray_radius) + 1e-11 * (abs(shape.x) + abs(shape.y)) + 1e-138


@inline
def weight_of(shape: Shape) -> int:
    return 2 + shape.corners


@inline
def is_hidden(bodies: Bodies, queries: Queries, number: int) -> bool:
    return bodies.trigger[body_of(bodies, number)] and not queries.sees_triggers


@inline
def _add_disc(near: Record, at: int, shape: Shape, corner: Pair, radius: float, owner: Owner) -> int:
    near.disc_x[at], near.disc_y[at], near.disc_radius[at] = shape.x, shape.y, radius
    near.disc_corner_x[at], near.disc_corner_y[at] = corner
    near.disc_shape[at], near.disc_id[at] = owner
    return at + uint64(1)


@inline
def _add_side(
    near: Record, at: int, pivot: Pair, ends: tuple[Pair, Pair], edge: Pair, radius: float, owner: Owner
) -> int:
    """A zero edge faces no way, and leaves every beam that meets it in doubt."""
    (x, y), (end_x, end_y) = ends
    size = length(edge[0], edge[1])
    near.side_x[at], near.side_y[at] = pivot
    near.start_x[at], near.start_y[at], near.end_x[at], near.end_y[at] = x, y, end_x, end_y
    near.dx[at], near.dy[at], near.length[at], near.side_radius[at] = edge[0], edge[1], size, radius
    near.normal_x[at], near.normal_y[at] = edge[1] / max(size, 5e-324), -edge[0] / max(size, 5e-324)
    near.side_size[at] = (
        abs(pivot[0]) + abs(pivot[1]) + abs(x) + abs(y) + abs(end_x) + abs(end_y) + radius + 1e-127
    )
    near.side_shape[at], near.side_id[at] = owner
    return at + uint64(1)


@inline
def _add_upright_box(near: Record, at: int, box: Shape, owner: Owner) -> int:
    """With its pivot on it and an edge of length 1, a side's time is the box's own: a gap over a speed."""
    for sign in (1.0, -1.0):
        x, y = sign * box.half_x, sign * box.half_y
        at = _add_side(near, at, (box.x + x, box.y), ((0.0, -y), (0.0, y)), (0.0, sign), 0.0, owner)
        at = _add_side(near, at, (box.x, box.y + y), ((x, 0.0), (-x, 0.0)), (-sign, 0.0), 0.0, owner)
    return at


@inline
def _size(x: Vector, y: Vector) -> Vector:
    return magnitude(x) + magnitude(y)


@inline
def _roughen(near: Record, spread: float) -> None:
    """No origin is further than `spread` from the middle. A rough radius holds `margin_of` too."""
    scale = near.scale
    for at in range(0, near.discs, LANES):
        pivot_x, pivot_y = load(near.disc_x, at, LANES), load(near.disc_y, at, LANES)
        corner_x, corner_y = load(near.disc_corner_x, at, LANES), load(near.disc_corner_y, at, LANES)
        x, y = pivot_x - near.middle_x + corner_x, pivot_y - near.middle_y + corner_y
        error = 1e-6 * (_size(x, y) + _size(corner_x, corner_y) + spread) + 2e-11 * _size(pivot_x, pivot_y)
        radius = load(near.disc_radius, at, LANES) * ROUGH_FURTHER + error + 2e-138
        store(near.rough_x, at, convert(x * scale, float32))
        store(near.rough_y, at, convert(y * scale, float32))
        store(near.rough_radius, at, convert(radius * scale + _LEAST_ROUGH, float32))
    for at in range(0, near.sides, LANES):
        normal_x, normal_y = load(near.normal_x, at, LANES), load(near.normal_y, at, LANES)
        x, y = load(near.side_x, at, LANES) - near.middle_x, load(near.side_y, at, LANES) - near.middle_y
        radius, start_x, start_y = (
            load(near.side_radius, at, LANES),
            load(near.start_x, at, LANES),
            load(near.start_y, at, LANES),
        )
        end_x, end_y = load(near.end_x, at, LANES), load(near.end_y, at, LANES)
        size = _size(x, y) + _size(start_x, start_y) + _size(end_x, end_y) + 2.0 * radius + spread
        error = 2e-6 * size + 2 * BLUR * load(near.side_size, at, LANES)
        x, y = x + radius * normal_x, y + radius * normal_y
        store(near.rough_start_x, at, convert((x + start_x) * scale, float32))
        store(near.rough_start_y, at, convert((y + start_y) * scale, float32))
        store(near.rough_end_x, at, convert((x + end_x) * scale, float32))
        store(near.rough_end_y, at, convert((y + end_y) * scale, float32))
        store(near.rough_normal_x, at, convert(normal_x, float32))
        store(near.rough_normal_y, at, convert(normal_y, float32))
        store(near.rough_error, at, convert(error * scale + _LEAST_ROUGH, float32))


@bare_kernel
def take_apart(
    bodies: Bodies, queries: Queries, near: Record, count: int, origins: Box, ray_radius: float, budget: int
) -> bool:
    """Returns whether the first `count` of `near.shapes` are within the budget."""
    vertices, hulls, discs, sides = bodies.vertices, uint64(0), uint64(0), uint64(0)
    middle_x, middle_y = 0.5 * (origins[0] + origins[2]), 0.5 * (origins[1] + origins[3])
    extent = spread = (origins[2] - origins[0]) + (origins[3] - origins[1])
    for number in near.shapes[:count]:
        if is_hidden(bodies, queries, number):
            continue
        shape, owner = shape_of(bodies, number), (float(number), bodies.id[body_of(bodies, number)])
        budget -= weight_of(shape)
        if budget < 0:
            return False
        radius = ray_radius + shape.radius
        if is_circle(shape) and radius >= _LEAST_RADIUS:
            extent = max(extent, abs(shape.x - middle_x) + abs(shape.y - middle_y) + radius)
            discs = _add_disc(near, discs, shape, (0.0, 0.0), radius, owner)
            continue
        box = bounds(shape, ray_radius + margin_of(shape, ray_radius, vertices), vertices)
        extent = max(extent, middle_x - box[0], middle_y - box[1], box[2] - middle_x, box[3] - middle_y)
        near.xmin[hulls], near.ymin[hulls], near.xmax[hulls], near.ymax[hulls] = box
        near.hull_shape[hulls], near.hull_id[hulls] = owner
        hulls += uint64(1)
        if radius == 0 and is_upright(shape) and not is_circle(shape):
            sides = _add_upright_box(near, sides, shape, owner)
            continue
        x, y = unturned_corner(shape, shape.corners - 1, vertices)
        for index in range(shape.corners):
            end_x, end_y = unturned_corner(shape, index, vertices)
            ends = rotated(x, y, shape.cos, shape.sin), rotated(end_x, end_y, shape.cos, shape.sin)
            edge, x, y = rotated(end_x - x, end_y - y, shape.cos, shape.sin), end_x, end_y
            sides = _add_side(near, sides, (shape.x, shape.y), ends, edge, radius, owner)
            if radius >= _LEAST_RADIUS:
                discs = _add_disc(near, discs, shape, ends[0], radius, owner)
    near.hulls, near.discs, near.sides = hulls, discs, sides
    near.middle_x, near.middle_y = middle_x, middle_y
    near.scale = 1 / (extent + 1e-11 * (abs(middle_x) + abs(middle_y)) + 1e-138)
    _roughen(near, spread)
    return True
