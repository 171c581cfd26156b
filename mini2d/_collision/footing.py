"""What a character asks about its surroundings: its floor, the step before it, and what it is sunk in.

Nothing here moves it. An `x, y` is a place relative to where it is now.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of
from mini2d._collision.buried import goes_through, has_one_way, is_passed_seam, way_out
from mini2d._collision.casts import cast_body
from mini2d._collision.nearby import (
    CASTER,
    NOBODY,
    SEARCH,
    Pose,
    Touch,
    next_contact,
    no_touch,
    own_filter,
    posed,
    shape_at,
    start_contacts,
    start_free_shape,
)
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.contact import contact_point
from mini2d._geometry.corners import is_corner, normal_cone
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import circle, is_upright
from mini2d._geometry.surfaces import FLUSH, gap_along, is_side, support
from mini2d._runtime.compile import bare_kernel, inline, rare
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Record

SHEER = 1e-6  # a normal that leans less than this toward up is that of an upright wall
NEAR_SNAP = 2.0  # in min extents: a floor is first sought this near

_HAIR = 1e-9  # an overlap under this share of a min extent is left alone
_MOST_DUG = 16  # solids along one axis
_AXES = (0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)


class Feet(NamedTuple):
    up_x: float
    up_y: float
    flat: float  # the cosine of the steepest floor
    step_height: float


@inline
def lift_of(feet: Feet, x: float, y: float) -> float:
    return feet.up_x * x + feet.up_y * y


@inline
def along(dx: float, dy: float, x: float, y: float) -> tuple[float, float]:
    """The part of a move that runs along a surface with the normal `x, y`."""
    run = dy * x - dx * y
    return -run * y, run * x


@inline
def cast_from(bodies: Bodies, caster: Record, x: float, y: float, dx: float, dy: float) -> Touch:
    return cast_body(bodies, bodies.solids, caster, (0.0, x, y), dx, dy)


@inline
def _highest_step(caster: Record, feet: Feet) -> float:
    return feet.step_height * (1 + FLUSH) + FLUSH * caster.extent


@rare
@bare_kernel
def is_step(bodies: Bodies, caster: Record, feet: Feet, hit: Touch, x: float, y: float) -> bool:
    """Whether a wall ends within a step of its foot: a ray at that height finds nothing where it would be."""
    pose, vertices, (up_x, up_y, _, _) = Pose(0.0, x, y, 0.0, 0.0), bodies.vertices, feet
    lift, across = lift_of(feet, hit.x, hit.y), up_y * hit.x - up_x * hit.y
    if lift < -SHEER or across == 0:
        return False
    target, body = shape_at(bodies, hit.shape, 0.0), posed(bodies, caster, hit.own, pose)
    point_x, point_y = contact_point(target, body, hit.x, hit.y, vertices)
    lowest = math.inf
    for own in range(caster.first_own, caster.own_stop):
        shape = posed(bodies, caster, own, pose)
        height = lift_of(feet, shape.x - point_x, shape.y - point_y)
        lowest = min(lowest, height - support(shape, -up_x, -up_y, vertices))
    way_x, way_y = -math.copysign(1.0, across) * up_y, math.copysign(1.0, across) * up_x
    margin, ray = 0.01 * max(caster.extent, feet.step_height), local(CASTER)
    start_free_shape(ray, circle(point_x, point_y, 0.0), 0.0, own_filter(bodies, caster.row))
    ray.skipped, before_x, before_y = caster.row, -margin * way_x, -margin * way_y
    # A round or pointed body stands well back from the wall, where a ramp or a stair is lower.
    if lowest < 0 and (body.radius > 0 or not is_upright(body)):
        ground = cast_from(bodies, ray, before_x, before_y, lowest * up_x, lowest * up_y)
        level = lift_of(feet, ground.x, ground.y)
        if ground.shape >= 0 and level >= max(feet.flat, SHEER):
            lowest = lowest * ground.amount + max(before_x * ground.x + before_y * ground.y, 0.0) / level
    rise = lowest + _highest_step(caster, feet)
    if rise < 0 and lift > SHEER:
        return False
    cone = normal_cone(target, body, hit.x, hit.y, FLUSH * caster.extent, vertices)
    slopes_on = target.radius > 0 or is_corner(cone) or is_side(target, hit.x, hit.y, vertices)
    distance = 2 * margin + slopes_on * max(rise * lift / abs(across), 0.0)
    start_x, start_y = before_x + rise * up_x, before_y + rise * up_y
    return cast_from(bodies, ray, start_x, start_y, distance * way_x, distance * way_y).shape < 0


@inline
def _bears(bodies: Bodies, caster: Record, feet: Feet, hit: Touch, x: float, y: float) -> bool:
    """Whether a surface can be stood on. The edge of a step can, however steeply a round foot meets it."""
    lift = lift_of(feet, hit.x, hit.y)
    return lift >= feet.flat or (
        feet.step_height > 0 and lift > SHEER and is_step(bodies, caster, feet, hit, x, y)
    )


@rare
@bare_kernel
def floor_below(bodies: Bodies, caster: Record, feet: Feet, snap: float, slack: float) -> Touch:
    """The floor within `snap` and its distance, or NOBODY. Two walls that hold it up are a level floor."""
    up_x, up_y, reach = feet.up_x, feet.up_y, min(snap, NEAR_SNAP * caster.extent) + slack
    while True:
        hit = cast_from(bodies, caster, 0.0, 0.0, -reach * up_x, -reach * up_y)
        if hit.shape >= 0:
            break
        if reach >= snap + slack:
            return no_touch()
        reach = snap + slack
    drop = hit.amount * reach
    x, y = -drop * up_x, -drop * up_y
    if _bears(bodies, caster, feet, hit, x, y):
        return Touch(hit.shape, hit.own, drop, hit.x, hit.y)
    down_x, down_y = along(-up_x, -up_y, hit.x, hit.y)
    scale = slack / length(down_x, down_y)
    other = cast_from(bodies, caster, x, y, scale * down_x, scale * down_y)
    if other.shape >= 0 and lift_of(feet, other.x, other.y) >= feet.flat:
        return Touch(other.shape, other.own, drop, other.x, other.y)
    if other.shape >= 0 and (up_y * hit.x - up_x * hit.y) * (up_y * other.x - up_x * other.y) < 0:
        return Touch(hit.shape, hit.own, drop, up_x, up_y)
    return no_touch()


@rare
@bare_kernel
def step_over(bodies: Bodies, caster: Record, feet: Feet, dx: float, dy: float) -> tuple[Touch, float, float]:
    """Go up, on by `dx, dy` and down. Returns the landing, with the share of the stride taken, and its place.

    That share is 0 if there is no way on, or nothing to stand on.
    """
    up_x, up_y, rise = feet.up_x, feet.up_y, _highest_step(caster, feet)
    rise *= cast_from(bodies, caster, 0.0, 0.0, rise * up_x, rise * up_y).amount
    share = cast_from(bodies, caster, rise * up_x, rise * up_y, dx, dy).amount
    if share * length(dx, dy) <= 2 * FLUSH * caster.extent:
        return no_touch(), 0.0, 0.0
    x, y = share * dx, share * dy
    hit = cast_from(bodies, caster, x + rise * up_x, y + rise * up_y, -rise * up_x, -rise * up_y)
    x, y = x + (1 - hit.amount) * rise * up_x, y + (1 - hit.amount) * rise * up_y
    if hit.shape >= 0 and not _bears(bodies, caster, feet, hit, x, y):
        return no_touch(), 0.0, 0.0
    return Touch(hit.shape, hit.own, share, hit.x, hit.y), x, y


@inline
def _hair(bodies: Bodies, caster: Record, pose: Pose, search: Record) -> float:
    slop = rounding_slop(shape_at(bodies, search.shape, 0.0), posed(bodies, caster, search.own, pose))
    return _HAIR * caster.extent + slop


@bare_kernel
def deepest(bodies: Bodies, caster: Record, x: float, y: float, clear_of: BitMask) -> Touch:
    """The deepest overlap that moves a character, or NOBODY. It also finds out whether it `is_outside` all.

    It was outside the one-way bodies on the layers `clear_of`, so any that it is in now has come to it.
    """
    search, found, extent = local(SEARCH), no_touch(), caster.extent
    pose, caster.is_outside = Pose(0.0, x, y, 0.0, 0.0), True
    start_contacts(caster, search)
    while next_contact(bodies, bodies.solids, caster, pose, search):
        touch, row = (
            Touch(search.shape, search.own, -search.gap, search.x, search.y),
            body_of(bodies, search.shape),
        )
        if touch.amount < found.amount or (touch.amount == found.amount and touch.shape >= found.shape):
            continue
        hair = _hair(bodies, caster, pose, search) if touch.amount > _HAIR * extent else math.inf
        if touch.amount <= hair:
            continue
        caster.is_outside = False
        if not bodies.static[row] and bodies.mass[row] < math.inf and bodies.mass[caster.row] == math.inf:
            continue
        if has_one_way(bodies, caster, touch.shape):
            speed = bodies.velocity[row, 0] * touch.x + bodies.velocity[row, 1] * touch.y
            risen = hair + (0.0 if bodies.static[row] else bodies.last_dt * max(speed, 0.0))
            has_come, line = bodies.layer[row] & clear_of, (search.gap, touch.x, touch.y)
            if goes_through(bodies, caster, touch.shape, line, math.inf if has_come else risen):
                continue
            near = Pose(0.0, x, y, 0.0, FLUSH * extent + risen)
            if not has_come and is_passed_seam(bodies, bodies.solids, caster, near, touch, touch.amount):
                continue
        found = touch
    if found.shape < 0:
        return found
    return way_out(bodies, bodies.solids, caster, Pose(0.0, x, y, 0.0, FLUSH * extent), found)


@rare
@bare_kernel
def dig_out(bodies: Bodies, caster: Record) -> Touch:
    """The nearest free spot along an axis, if there is one within a few solids, and the last of those."""
    best = Touch(NOBODY, NOBODY, math.inf, 0.0, 0.0)
    for x, y in _AXES:
        distance, last = 0.0, NOBODY
        for _solid in range(_MOST_DUG):
            solid = deepest(bodies, caster, distance * x, distance * y, uint64(0))
            if solid.amount <= FLUSH * caster.extent:
                # A slanted solid may have ended well before its furthest corner.
                back = cast_from(bodies, caster, distance * x, distance * y, -distance * x, -distance * y)
                distance *= 1 - back.amount if back.shape >= 0 else 1.0
                best = Touch(last, NOBODY, distance, x, y) if distance < best.amount else best
                break
            body = posed(bodies, caster, solid.own, Pose(0.0, 0.0, 0.0, 0.0, 0.0))
            distance = -gap_along(shape_at(bodies, solid.shape, 0.0), body, x, y, bodies.vertices)
            last = solid.shape
    caster.is_outside = False
    return best


@rare
@bare_kernel
def layers_entered(bodies: Bodies, caster: Record) -> int:
    """The layers of the one-way bodies that a character is inside."""
    search, pose, layers = local(SEARCH), Pose(0.0, 0.0, 0.0, 0.0, 0.0), uint64(0)
    start_contacts(caster, search)
    while next_contact(bodies, bodies.solids, caster, pose, search):
        is_inside = -search.gap > FLUSH * caster.extent + _hair(bodies, caster, pose, search)
        if is_inside and has_one_way(bodies, caster, search.shape):
            layers |= bodies.layer[body_of(bodies, search.shape)]
    return int64(layers)
