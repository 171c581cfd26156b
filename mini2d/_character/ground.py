"""The ground probe: the floor under an actor, and the step in front of it.

Nothing here moves it. An `x, y` is a place relative to where it is now.
"""

import math

from mini2d._character.actor import dot, get_pair
from mini2d._collision.bodies import Bodies, body_of, is_compound, shapes_of
from mini2d._collision.cast_search import (
    CAST,
    SEARCH,
    Touch,
    is_static,
    next_shape,
    no_touch,
    own_filter,
    pose_at,
    posed,
    shape_at,
    shapes_in,
    start_free_shape,
    start_search,
)
from mini2d._collision.casts import cast_from
from mini2d._collision.one_way import is_solid
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, bounds, circle, is_upright, length
from mini2d._geometry.surfaces import FLUSH, SAME_WAY, gap_along, is_corner, is_side, normal_cone, support
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

UPRIGHT = 1e-6  # a normal that leans less than this toward up is that of an upright wall
NEAR_SNAP = 2.0  # in min extents: a floor is first sought this near
_LEAST_PRESS = 1e-3  # the sine of the angle under which only a cast tells whether a move meets a floor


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
def _highest_step(actor: Record) -> float:
    return actor.step_height * (1 + FLUSH) + FLUSH * actor.cast.extent


@bare_kernel
def is_step(bodies: Bodies, actor: Record, hit: Touch, x: float, y: float) -> bool:
    """Whether a wall ends within a step of its foot: a ray at that height finds nothing where it would be."""
    cast, pose, vertices = actor.cast, pose_at(x, y, 0.0), bodies.vertices
    up_x, up_y = get_pair(actor.up)
    upward, across = dot(actor.up, hit.x, hit.y), up_y * hit.x - up_x * hit.y
    if upward < -UPRIGHT or across == 0:
        return False

    # Find the height of the character's lowest point, from where it meets the wall.
    target, body = shapes_in(bodies, cast, pose, hit)
    point_x, point_y = contact_point(target, body, hit.x, hit.y, vertices)
    lowest = math.inf
    for own in range(cast.first_own, cast.own_stop):
        shape = posed(bodies, cast, own, pose)
        height = dot(actor.up, shape.x - point_x, shape.y - point_y)
        lowest = min(lowest, height - support(shape, -up_x, -up_y, vertices))

    # Rays start a margin before that point.
    way_x, way_y = -math.copysign(1.0, across) * up_y, math.copysign(1.0, across) * up_x
    margin = 0.01 * max(cast.extent, actor.step_height)
    before_x, before_y = -margin * way_x, -margin * way_y
    ray = local(CAST)
    start_free_shape(ray, circle(point_x, point_y, 0.0), 0.0, own_filter(bodies, cast.row))
    ray.skipped = cast.row

    # A round or pointed body stands well back from the wall, where a ramp or a stair is lower.
    if lowest < 0 and (body.radius > 0 or not is_upright(body)):
        time, ground = cast_from(bodies, ray, before_x, before_y, lowest * up_x, lowest * up_y)
        level = dot(actor.up, ground.x, ground.y)
        if ground.shape >= 0 and level >= max(actor.floor_cosine, UPRIGHT):
            lowest = lowest * time + max(before_x * ground.x + before_y * ground.y, 0.0) / level
    rise = lowest + _highest_step(actor)
    if rise < 0 and upward > UPRIGHT:
        return False

    # Cast at the height of the highest step, far enough to meet a wall that slopes on away.
    cone = normal_cone(target, body, hit.x, hit.y, FLUSH * cast.extent, vertices)
    slopes_on = target.radius > 0 or is_corner(cone) or is_side(target, hit.x, hit.y, vertices)
    distance = 2 * margin + slopes_on * max(rise * upward / abs(across), 0.0)
    start_x, start_y = before_x + rise * up_x, before_y + rise * up_y
    return cast_from(bodies, ray, start_x, start_y, distance * way_x, distance * way_y).touch.shape < 0


@inline
def _bears(bodies: Bodies, actor: Record, hit: Touch, x: float, y: float) -> bool:
    """Whether a surface can be stood on. The edge of a step can, however steeply a round foot meets it."""
    upward = dot(actor.up, hit.x, hit.y)
    may_be_step = actor.step_height > 0 and upward > UPRIGHT
    return upward >= actor.floor_cosine or (may_be_step and is_step(bodies, actor, hit, x, y))


@inline
def _is_on_side(bodies: Bodies, floor: Shape, body: Shape, x: float, y: float, margin: float) -> bool:
    """Whether a body meets a floor on a straight side, more than `margin` from slipping off its ends."""
    if not is_side(floor, x, y, bodies.vertices):
        return False
    slack = margin + 8 * rounding_slop(floor, body)
    return not is_corner(normal_cone(floor, body, x, y, slack, bodies.vertices))


@inline
def floor_pressed(bodies: Bodies, actor: Record, dx: float, dy: float) -> Touch:
    """The floor that a move presses on, if `deepest_overlap` has found the character to touch no more.

    On a level surface, no cast is needed to tell the true normal.
    """
    cast, (x, y) = actor.cast, get_pair(actor.cast.touched_normal)
    if not (cast.is_outside and cast.touches_one_plane and cast.extent > 0):
        return no_touch()
    if is_compound(bodies, cast.row) or is_compound(bodies, body_of(bodies, cast.touched)):
        return no_touch()
    touch, closing = Touch(cast.touched, cast.first_own, x, y), -(dx * x + dy * y)
    is_pressed = closing > _LEAST_PRESS * length(dx, dy) and is_solid(bodies, cast, touch)
    if not is_pressed or dot(actor.up, x, y) < actor.floor_cosine:
        return no_touch()
    floor, body = shape_at(bodies, touch.shape, 0.0), shape_at(bodies, touch.own, 0.0)
    graze = FLUSH * cast.extent * length(dx, dy) / closing  # a cast passes an edge that is this near
    return touch if _is_on_side(bodies, floor, body, x, y, graze) else no_touch()


@inline
def rests_on_floor(bodies: Bodies, actor: Record) -> bool:
    """Whether a character still lies flush on the floor that it has met, and a cast would find no other."""
    cast, (x, y), vertices = actor.cast, get_pair(actor.floor_normal), bodies.vertices
    if is_compound(bodies, cast.row):
        return False
    floor, body = shape_at(bodies, actor.floor_shape, 0.0), shape_at(bodies, cast.first_own, 0.0)

    # A static neighbour that is no higher could only tie, and a tie goes to the lower shape.
    search, margin = local(SEARCH), FLUSH * cast.extent
    start_search(cast, search, bounds(body, 2 * margin, vertices), 0.0, 0.0, False)
    while next_shape(bodies, bodies.solids, cast, search, 0.0):
        if search.shape != actor.floor_shape:
            is_later = search.shape > actor.floor_shape and is_static(bodies, search.shape)
            if not is_later or gap_along(shape_at(bodies, search.shape, 0.0), body, x, y, vertices) < 0:
                return False
    gap, normal_x, normal_y = contact_between(floor, body, vertices)
    is_flush = abs(gap) <= rounding_slop(floor, body) and normal_x * x + normal_y * y >= SAME_WAY
    return is_flush and _is_on_side(bodies, floor, body, x, y, margin)


@bare_kernel
def floor_below(bodies: Bodies, actor: Record, snap: float, slack: float) -> tuple[float, Touch]:
    """The drop to the floor within `snap`, and that floor or NOBODY. Two walls that hold it up are one."""
    cast, (up_x, up_y) = actor.cast, get_pair(actor.up)

    # A short cast is cheap and usually enough.
    reach = min(snap, NEAR_SNAP * cast.extent) + slack
    time, hit = cast_from(bodies, cast, 0.0, 0.0, -reach * up_x, -reach * up_y)
    if hit.shape < 0 and reach < snap + slack:
        reach = snap + slack
        time, hit = cast_from(bodies, cast, 0.0, 0.0, -reach * up_x, -reach * up_y)
    drop = time * reach
    x, y = -drop * up_x, -drop * up_y
    if hit.shape < 0 or _bears(bodies, actor, hit, x, y):
        return drop, hit

    # It is too steep to stand on, but a floor or a second wall may keep the character from slipping down it.
    down_x, down_y = along_surface(-up_x, -up_y, hit.x, hit.y)
    scale = slack / length(down_x, down_y)
    other = cast_from(bodies, cast, x, y, scale * down_x, scale * down_y).touch
    if other.shape < 0 or dot(actor.up, other.x, other.y) >= actor.floor_cosine:
        return drop, other
    are_opposite = (up_y * hit.x - up_x * hit.y) * (up_y * other.x - up_x * other.y) < 0
    return drop, Touch(hit.shape, hit.own, up_x, up_y) if are_opposite else no_touch()


@bare_kernel
def step_over(bodies: Bodies, actor: Record, dx: float, dy: float) -> tuple[float, Touch, float, float]:
    """Go up, on by `dx, dy` and down. Returns the share of the stride taken, the landing and its `x, y`.

    That share is 0 if there is no way on, or nothing to stand on.
    """
    cast, (up_x, up_y) = actor.cast, get_pair(actor.up)
    rise = _highest_step(actor)
    rise *= cast_from(bodies, cast, 0.0, 0.0, rise * up_x, rise * up_y).time
    share = cast_from(bodies, cast, rise * up_x, rise * up_y, dx, dy).time
    if share * length(dx, dy) <= 2 * FLUSH * cast.extent:
        return 0.0, no_touch(), 0.0, 0.0
    x, y = share * dx, share * dy
    time, landing = cast_from(bodies, cast, x + rise * up_x, y + rise * up_y, -rise * up_x, -rise * up_y)
    x, y = x + (1 - time) * rise * up_x, y + (1 - time) * rise * up_y
    may_land = landing.shape < 0 or _bears(bodies, actor, landing, x, y)
    return share if may_land else 0.0, landing, x, y
