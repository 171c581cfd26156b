"""The ground probe: the floor under a character, and the step in front of it.

Nothing here moves it. An `x, y` is a place relative to where it is now.
"""

import math
from typing import NamedTuple

from mini2d._collision.bodies import Bodies, body_of, is_compound, shapes_of
from mini2d._collision.caster import (
    CASTER,
    SEARCH,
    Pose,
    Touch,
    is_solid,
    next_shape,
    no_touch,
    own_filter,
    posed,
    shape_at,
    start_free_shape,
    start_search,
)
from mini2d._collision.casts import cast_from
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, bounds, circle, is_upright, length
from mini2d._geometry.surfaces import FLUSH, SAME_WAY, is_corner, is_side, normal_cone, support
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

UPRIGHT = 1e-6  # a normal that leans less than this toward up is that of an upright wall
NEAR_SNAP = 2.0  # in min extents: a floor is first sought this near
_LEAST_PRESS = 1e-3  # the sine of the angle under which only a cast tells whether a move meets a floor


class Feet(NamedTuple):
    up_x: float
    up_y: float
    floor_cosine: float  # the cosine of the steepest floor
    step_height: float


@inline
def along_up(feet: Feet, x: float, y: float) -> float:
    """The part of a vector that points up."""
    return feet.up_x * x + feet.up_y * y


@inline
def along_surface(dx: float, dy: float, x: float, y: float) -> tuple[float, float]:
    """The part of a move that runs along a surface with the normal `x, y`."""
    run = dy * x - dx * y
    return -run * y, run * x


@inline
def ground_slack(bodies: Bodies, extent: float, floor: int, dx: float, dy: float) -> float:
    """The gap within which a character is on a floor. It last stood on `floor`, and moves by `dx, dy`."""
    slack = max(FLUSH * extent, 1e-9 * length(dx, dy))
    if extent == 0 and floor >= 0:  # casts keep a point or a line a little off the surface
        shape = shape_at(bodies, shapes_of(bodies, floor)[0], 0.0)
        left, low, right, high = bounds(shape, 0.0, bodies.vertices)
        slack += 1e-9 * (right - left + high - low) + 512 * rounding_slop(shape, shape)
    return slack


@inline
def _highest_step(caster: Record, feet: Feet) -> float:
    return feet.step_height * (1 + FLUSH) + FLUSH * caster.extent


@bare_kernel
def is_step(bodies: Bodies, caster: Record, feet: Feet, hit: Touch, x: float, y: float) -> bool:
    """Whether a wall ends within a step of its foot: a ray at that height finds nothing where it would be."""
    pose, vertices = Pose(0.0, x, y, 0.0, 0.0), bodies.vertices
    up_x, up_y = feet.up_x, feet.up_y
    upward, across = along_up(feet, hit.x, hit.y), up_y * hit.x - up_x * hit.y
    if upward < -UPRIGHT or across == 0:
        return False

    # Find the height of the character's lowest point, from where it meets the wall.
    target, body = shape_at(bodies, hit.shape, 0.0), posed(bodies, caster, hit.own, pose)
    point_x, point_y = contact_point(target, body, hit.x, hit.y, vertices)
    lowest = math.inf
    for own in range(caster.first_own, caster.own_stop):
        shape = posed(bodies, caster, own, pose)
        height = along_up(feet, shape.x - point_x, shape.y - point_y)
        lowest = min(lowest, height - support(shape, -up_x, -up_y, vertices))

    # Rays start a margin before that point.
    way_x, way_y = -math.copysign(1.0, across) * up_y, math.copysign(1.0, across) * up_x
    margin = 0.01 * max(caster.extent, feet.step_height)
    before_x, before_y = -margin * way_x, -margin * way_y
    ray = local(CASTER)
    start_free_shape(ray, circle(point_x, point_y, 0.0), 0.0, own_filter(bodies, caster.row))
    ray.skipped = caster.row

    # A round or pointed body stands well back from the wall, where a ramp or a stair is lower.
    if lowest < 0 and (body.radius > 0 or not is_upright(body)):
        ground = cast_from(bodies, ray, before_x, before_y, lowest * up_x, lowest * up_y)
        level = along_up(feet, ground.x, ground.y)
        if ground.shape >= 0 and level >= max(feet.floor_cosine, UPRIGHT):
            lowest = lowest * ground.amount + max(before_x * ground.x + before_y * ground.y, 0.0) / level
    rise = lowest + _highest_step(caster, feet)
    if rise < 0 and upward > UPRIGHT:
        return False

    # Cast at the height of the highest step, far enough to meet a wall that slopes on away.
    cone = normal_cone(target, body, hit.x, hit.y, FLUSH * caster.extent, vertices)
    slopes_on = target.radius > 0 or is_corner(cone) or is_side(target, hit.x, hit.y, vertices)
    distance = 2 * margin + slopes_on * max(rise * upward / abs(across), 0.0)
    start_x, start_y = before_x + rise * up_x, before_y + rise * up_y
    return cast_from(bodies, ray, start_x, start_y, distance * way_x, distance * way_y).shape < 0


@inline
def _bears(bodies: Bodies, caster: Record, feet: Feet, hit: Touch, x: float, y: float) -> bool:
    """Whether a surface can be stood on. The edge of a step can, however steeply a round foot meets it."""
    upward = along_up(feet, hit.x, hit.y)
    return upward >= feet.floor_cosine or (
        feet.step_height > 0 and upward > UPRIGHT and is_step(bodies, caster, feet, hit, x, y)
    )


@inline
def _is_on_side(bodies: Bodies, floor: Shape, body: Shape, x: float, y: float, margin: float) -> bool:
    """Whether a body meets a floor on a straight side, more than `margin` from slipping off its ends."""
    if not is_side(floor, x, y, bodies.vertices):
        return False
    slack = margin + 8 * rounding_slop(floor, body)
    return not is_corner(normal_cone(floor, body, x, y, slack, bodies.vertices))


@inline
def floor_pressed(bodies: Bodies, caster: Record, feet: Feet, dx: float, dy: float) -> Touch:
    """The floor that a move presses on, if `deepest_overlap` has found the character to touch no more.

    With no neighbours it has no internal edges, so no cast is needed to tell its normal.
    """
    if not (caster.is_outside and caster.touch_count == 1 and caster.extent > 0):
        return no_touch()
    shape, x, y = caster.touched, caster.touched_normal[0], caster.touched_normal[1]
    if is_compound(bodies, caster.row) or is_compound(bodies, body_of(bodies, shape)):
        return no_touch()
    if along_up(feet, x, y) < feet.floor_cosine or not is_solid(bodies, caster, shape, x, y):
        return no_touch()
    floor, body = shape_at(bodies, shape, 0.0), shape_at(bodies, caster.first_own, 0.0)
    closing = -(dx * x + dy * y)
    if closing <= _LEAST_PRESS * length(dx, dy):
        return no_touch()
    graze = FLUSH * caster.extent * length(dx, dy) / closing  # a cast passes an edge that is this near
    if not _is_on_side(bodies, floor, body, x, y, graze):
        return no_touch()
    return Touch(shape, caster.first_own, 0.0, x, y)


@inline
def rests_on(bodies: Bodies, caster: Record, shape: int, x: float, y: float) -> bool:
    """Whether a character still lies flush on the floor whose normal was `x, y`, and near nothing else."""
    if is_compound(bodies, caster.row):
        return False
    floor, body = shape_at(bodies, shape, 0.0), shape_at(bodies, caster.first_own, 0.0)
    search, margin = local(SEARCH), FLUSH * caster.extent
    start_search(caster, search, bounds(body, 2 * margin, bodies.vertices), 0.0, 0.0, False)
    while next_shape(bodies, bodies.solids, caster, search, 0.0):
        if search.shape != shape:
            return False
    gap, normal_x, normal_y = contact_between(floor, body, bodies.vertices)
    is_flush = abs(gap) <= rounding_slop(floor, body) and normal_x * x + normal_y * y >= SAME_WAY
    return is_flush and _is_on_side(bodies, floor, body, x, y, margin)


@bare_kernel
def floor_below(bodies: Bodies, caster: Record, feet: Feet, snap: float, slack: float) -> Touch:
    """The floor within `snap` and its distance, or NOBODY. Two walls that hold it up are a level floor."""
    up_x, up_y = feet.up_x, feet.up_y

    # A short cast is cheap and usually enough.
    reach = min(snap, NEAR_SNAP * caster.extent) + slack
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

    # It is too steep to stand on, but a floor or a second wall may keep the character from slipping down it.
    down_x, down_y = along_surface(-up_x, -up_y, hit.x, hit.y)
    scale = slack / length(down_x, down_y)
    other = cast_from(bodies, caster, x, y, scale * down_x, scale * down_y)
    if other.shape >= 0 and along_up(feet, other.x, other.y) >= feet.floor_cosine:
        return Touch(other.shape, other.own, drop, other.x, other.y)
    if other.shape >= 0 and (up_y * hit.x - up_x * hit.y) * (up_y * other.x - up_x * other.y) < 0:
        return Touch(hit.shape, hit.own, drop, up_x, up_y)
    return no_touch()


@bare_kernel
def step_over(bodies: Bodies, caster: Record, feet: Feet, dx: float, dy: float) -> tuple[Touch, float, float]:
    """Go up, on by `dx, dy` and down. Returns the landing, with the share of the stride taken, and its place.

    That share is 0 if there is no way on, or nothing to stand on.
    """
    up_x, up_y = feet.up_x, feet.up_y
    rise = _highest_step(caster, feet)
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
