"""What blocks one body among others that move in straight lines. Sweeps, bullets and characters share it."""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import (
    Bodies,
    Queries,
    body_of,
    faces_seam,
    min_extent_of,
    place_of,
    query_shape,
    shape_of,
    shapes_of,
    start_movers,
    vector_of,
)
from mini2d._collision.queries import UNDER, admits, record_impact
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.contact import contact_between, contact_point
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, bounds, is_upright, shifted
from mini2d._geometry.surfaces import (
    FLUSH,
    SAME_WAY,
    SUNK,
    Line,
    faces,
    gap_along,
    hides,
    is_one_way,
    is_side,
    min_extent,
    out_of_seam,
    way_across,
)
from mini2d._runtime.compile import bare_kernel, inline, part, pasted
from mini2d._runtime.lanes import value_for
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Ints, Record
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, skip_dynamic, walk_along, walk_around

NOBODY = int64(-1)
ADRIFT = 0.0, 0.0, 0.0  # the footing of a body that has met no surface
_ASKEW = 1e-15  # of a speed: more than rounding turns a move that runs along a surface


class Touch(NamedTuple):
    shape: int  # or NOBODY
    own: int  # the moving body's shape
    amount: float  # a time or a depth
    x: float  # the normal out of `shape`
    y: float


class Cast(NamedTuple):
    """A body that goes by `dx, dy` a step, from the time `now` to 1."""

    row: int  # the first spare row, for a shape that is not in the world
    now: float
    dx: float
    dy: float
    footing: Line  # how deep it is sunk in the surface that it last met, and that surface's normal
    skipped: int  # a body that does not block it, or NOBODY
    meets_dynamic: bool


@inline
def own_filter(bodies: Bodies, row: int) -> Filter:
    return Filter(bodies.arena[row], bodies.mask[row], bodies.layer[row], True)


@inline
def mover_of(bodies: Bodies, shape: int) -> Record:
    return bodies.movers[place_of(bodies, body_of(bodies, shape))]


@part
def shape_at(bodies: Bodies, shape: int, time: float) -> Shape:
    mover = mover_of(bodies, shape)
    return shifted(
        shape_of(bodies, shape), mover.offset_x + time * mover.dx, mover.offset_y + time * mover.dy
    )


@inline
def _skin(slop: float, dx: float, dy: float) -> float:
    """Far more than rounding can move a body that goes by `dx, dy` a step."""
    return 64 * slop + 1e-11 * (abs(dx) + abs(dy))


@inline
def _thickened(shape: Shape, extent: float, skin: float) -> Shape:
    """A point or a line gets a radius, or rounding could put it on either side of another."""
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x, y, radius + max(skin - extent, 0.0), half_x, half_y, cos, sin, first, corners)


@pasted
def _side_normal(
    body: Shape, target: Shape, dx: float, dy: float, hit: Line, vertices: Floats
) -> tuple[float, float]:
    """A hit on a corner of the target is on a side, if a small shift makes it so: a ramp, not its foot."""
    tolerance, x, y = hit
    if is_side(target, x, y, vertices):
        return x, y
    scale = tolerance / length(dx, dy)
    for side in (-scale, scale):
        time, other_x, other_y = cast_shape(
            shifted(body, -side * dy, side * dx), target, dx, dy, 0.0, vertices
        )
        if time < math.inf and is_side(target, other_x, other_y, vertices):
            return other_x, other_y
    return x, y


@inline
def _is_solid(one_way: Floats, row: int, own_row: int, x: float, y: float) -> bool:
    """Whether both bodies are solid where they meet, with the normal `x, y` out of `row`."""
    return faces(one_way, row, x, y) and faces(one_way, own_row, -x, -y)


@bare_kernel
def _cast(bodies: Bodies, cast: Cast, wanted: Filter, queries: Queries, query: int, is_exact: bool) -> Touch:
    """The first shape in the way. Unless `is_exact`, it passes corners no higher than its footing."""
    walk, vertices, one_way, own_row = local(WALK), bodies.vertices, bodies.one_way, uint64(cast.row)
    is_free = len(queries.outlines) > 0
    if is_free:
        extent = min_extent(query_shape(bodies, queries, query), vertices)
    elif is_exact:
        extent = min_extent_of(bodies, own_row)
    else:
        extent = bodies.movers[place_of(bodies, own_row)].min_extent
    first_own, own_stop = (int64(0), int64(1)) if is_free else shapes_of(bodies, own_row)
    (sunk, up_x, up_y), now, dx, dy = cast.footing, cast.now, cast.dx + 0.0, cast.dy + 0.0
    first, best = Touch(NOBODY, NOBODY, 1 - now, 0.0, 0.0), 1 - now
    for own in range(first_own, own_stop):
        shape = query_shape(bodies, queries, query) if is_free else shape_at(bodies, own, now)
        skin = 0.0 if is_exact else _skin(rounding_slop(shape, shape), dx, dy)
        walk_along(walk, bounds(shape, skin, vertices), (dx, dy, 1.0), wanted, UNDER)
        if not cast.meets_dynamic:
            skip_dynamic(walk)
        while next_row(bodies.space, walk, best, NO_ROW):
            number = walk.row
            row = body_of(bodies, number)
            if (row == own_row) | (int64(row) == cast.skipped) or not admits(bodies, queries, query, number):
                continue
            other = mover_of(bodies, number)
            target, x, y = shape_at(bodies, number, now), dx - other.dx, dy - other.dy
            slop = rounding_slop(shape, target)
            body = shape if is_exact else _thickened(shape, extent, _skin(slop, x, y))
            graze = slop if is_exact else slop + FLUSH * extent + sunk
            time, out_x, out_y = cast_shape(body, target, x, y, graze, vertices)
            thickening = body.radius - shape.radius
            if thickening > 0 and time == math.inf:  # a cast allows a drift that a point has no room for
                gap, out_x, out_y = contact_between(target, shape, vertices)
                if 0 <= gap <= thickening and out_x * x + out_y * y < -_ASKEW * length(x, y):
                    time = 0.0
            # No hit ranks before the walk's arrival at its box, or the table's layout would pick the winner.
            rank = max(time, walk.score)
            is_later = time > first.amount or (time == first.amount and uint64(number) >= uint64(first.shape))
            if rank > best or (rank == best and is_later):
                continue
            if faces_seam(bodies, target, out_x, out_y) or faces_seam(bodies, shape, -out_x, -out_y):
                continue
            if thickening > 0 and (up_x != 0 or up_y != 0):  # its skin must not catch on a seam
                dip = min(x * up_x + y * up_y, 0.0) * (1 - now)
                if gap_along(target, shape, up_x, up_y, vertices) + dip >= -slop:
                    continue
            if is_one_way(one_way, row) | is_one_way(one_way, own_row):
                is_leaving = one_way[row, 0] * x + one_way[row, 1] * y > 0
                is_inside = time == 0 and contact_between(target, shape, vertices)[0] < -SUNK * extent - slop
                if is_inside or is_leaving or not _is_solid(one_way, row, own_row, out_x, out_y):
                    continue
            if not (is_exact or (is_upright(body) and is_upright(target))):
                out_x, out_y = _side_normal(body, target, x, y, (graze, out_x, out_y), vertices)
            first, best = Touch(number, own, time, out_x, out_y), rank
    return Touch(first.shape, first.own, now + first.amount, first.x, first.y)


@inline
def first_hit(bodies: Bodies, cast: Cast) -> Touch:
    """The first solid that blocks a mover."""
    return _cast(bodies, cast, own_filter(bodies, cast.row), bodies.solids, 0, False)


@bare_kernel
def sweep_bodies(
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
    for query in range(start, stop):
        row, (dx, dy) = value_for(queries.rows, query), vector_of(queries.directions, query)
        arena = value_for(queries.arenas, query) if len(queries.arenas) else bodies.arena[row]
        mask = value_for(queries.masks, query) if len(queries.masks) else bodies.mask[row]
        wanted = Filter(arena, mask, bodies.layer[row], len(queries.masks) == 0)
        hit, point = (
            _cast(bodies, Cast(row, 0.0, dx, dy, ADRIFT, NOBODY, True), wanted, queries, query, True),
            (0.0, 0.0),
        )
        if hit.shape >= 0:
            own = query_shape(bodies, queries, query) if len(queries.outlines) else shape_of(bodies, hit.own)
            moved = shifted(own, hit.amount * dx, hit.amount * dy)
            point = contact_point(shape_of(bodies, hit.shape), moved, hit.x, hit.y, bodies.vertices)
        record_impact(
            bodies, (ids, fractions, points, normals), query, hit.shape, hit.amount, point, hit.x, hit.y
        )


@bare_kernel
def land_movers(bodies: Bodies) -> None:
    start_movers(bodies, int64(0))


@bare_kernel
def deepest(bodies: Bodies, cast: Cast, hit: Touch, lag: float) -> Touch:
    """The solid that a mover is deepest in, or touches as it goes, or NOBODY.

    Given a `hit`, only solids that move with its shape and hide it count: the mover has met the inside of a
    seam, and this is the true surface. A one-way body may have risen into the mover for the time `lag`.
    """
    walk, vertices, one_way, own_row = local(WALK), bodies.vertices, bodies.one_way, uint64(cast.row)
    extent, now, dx, dy = bodies.movers[place_of(bodies, own_row)].min_extent, cast.now, cast.dx, cast.dy
    found = Touch(NOBODY, NOBODY, -math.inf, 0.0, 0.0)
    for own in range(*shapes_of(bodies, own_row)):
        if hit.shape >= 0 and own != hit.own:
            continue
        shape = shape_at(bodies, own, now)
        area = bounds(shape, FLUSH * extent + 2 * _skin(rounding_slop(shape, shape), dx, dy), vertices)
        walk_around(walk, area, own_filter(bodies, own_row), EVERY_ROW, UNDER)
        while next_row(bodies.space, walk, 0.0, NO_ROW):
            number = walk.row
            row = body_of(bodies, number)
            if (row == own_row) | (number == hit.shape) or bodies.trigger[row]:
                continue
            target = shape_at(bodies, number, now)
            gap, x, y = contact_between(target, shape, vertices)
            slop, is_later = rounding_slop(shape, target), -gap == found.amount and number >= found.shape
            if gap > FLUSH * extent + 2 * _skin(slop, dx, dy) or -gap < found.amount or is_later:
                continue
            if gap > -SUNK * extent and (
                faces_seam(bodies, target, x, y) or faces_seam(bodies, shape, -x, -y)
            ):
                continue
            if is_one_way(one_way, row) | is_one_way(one_way, own_row):
                speed = (
                    0.0 if bodies.static[row] else bodies.velocity[row, 0] * x + bodies.velocity[row, 1] * y
                )
                if -gap > SUNK * extent + slop + lag * max(speed, 0.0) or not _is_solid(
                    one_way, row, own_row, x, y
                ):
                    continue
            if hit.shape >= 0:
                behind, other = mover_of(bodies, hit.shape), mover_of(bodies, number)
                if (behind.dx != other.dx) | (behind.dy != other.dy):
                    continue
                tile = shape_at(bodies, hit.shape, now)
                # A corner that the body only brushes is no surface: the tile under the foot of a ramp.
                is_flat_on = is_side(target, x, y, vertices)
                is_flat_on = is_flat_on and way_across(target, shape, x, y, vertices)[0] <= -SUNK * extent
                if not (is_flat_on and hides(target, x, y, tile, extent, vertices)):
                    gap, x, y = out_of_seam(target, tile, shape, x, y, extent, vertices)
                    if gap > 0:
                        continue
            found = Touch(number, own, -gap, x, y)
    return found


@inline
def no_touch() -> Touch:
    return Touch(NOBODY, NOBODY, 0.0, 0.0, 0.0)


@inline
def true_surface(bodies: Bodies, cast: Cast, hit: Touch) -> Touch:
    """What a mover that has arrived at a `hit` has really met, and how deep it is in that."""
    cover = deepest(bodies, cast, hit, 0.0)
    if cover.shape >= 0 and cover.x * hit.x + cover.y * hit.y < SAME_WAY:
        return Touch(cover.shape, cover.own, max(cover.amount, 0.0), cover.x, cover.y)
    return Touch(hit.shape, hit.own, 0.0, hit.x, hit.y)
