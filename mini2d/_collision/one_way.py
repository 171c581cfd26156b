"""The rule for one-way bodies: a pair passes, unless it meets on solid sides and is not yet well inside.

A compound is inside if any of its pieces is, and a surface that is cut into shapes counts as one.
"""

from mini2d._collision.bodies import Bodies, Queries, body_of
from mini2d._collision.cast_search import (
    SEARCH,
    Pose,
    Touch,
    adjoins,
    next_contact,
    posed,
    shape_at,
    start_contacts,
    touch_of,
)
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import SUNK, gap_along, hides, is_one_way
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

_SIDEWAYS = 0.45  # the cosine past which a normal is on the flank of a one-way body


@part
def is_solid_side(bodies: Bodies, row: int, x: float, y: float) -> bool:
    """Whether a body is solid where its outward normal is `x, y`."""
    side_x, side_y = bodies.one_way[row, 0], bodies.one_way[row, 1]
    return not is_one_way(bodies.one_way, row) or side_x * x + side_y * y > _SIDEWAYS * length(side_x, side_y)


@inline
def has_one_way(bodies: Bodies, cast: Record, shape: int) -> bool:
    """Whether the shape or the cast's body is one-way."""
    one_way = bodies.one_way
    return is_one_way(one_way, body_of(bodies, shape)) or (cast.row >= 0 and is_one_way(one_way, cast.row))


@part
def is_solid(bodies: Bodies, cast: Record, touch: Touch) -> bool:
    """Whether both are solid where they meet."""
    is_own_solid = cast.row < 0 or is_solid_side(bodies, cast.row, -touch.x, -touch.y)
    return is_own_solid and is_solid_side(bodies, body_of(bodies, touch.shape), touch.x, touch.y)


@inline
def is_inside(bodies: Bodies, cast: Record, shape: int, gap: float, slack: float) -> bool:
    """Whether a one-way pair is too deep to be held. `slack` allows for rounding, or for an unseen move."""
    return gap < -SUNK * cast.extent - slack and has_one_way(bodies, cast, shape)


@inline
def passes(bodies: Bodies, cast: Record, touch: Touch, gap: float, slack: float) -> bool:
    return is_inside(bodies, cast, touch.shape, gap, slack) or not is_solid(bodies, cast, touch)


@part
def _is_through(bodies: Bodies, cast: Record, pose: Pose, touch: Touch, other: Touch, gap: float) -> bool:
    """Whether another piece's contact, with its gap, shows it further than the slack through a surface."""
    if other.own == touch.own or gap > pose.slack or (gap >= -pose.slack and is_solid(bodies, cast, other)):
        return False
    target, piece = shape_at(bodies, touch.shape, pose.now), posed(bodies, cast, other.own, pose)
    return gap_along(target, piece, touch.x, touch.y, bodies.vertices) < -pose.slack


@bare_kernel
def has_piece_through(
    bodies: Bodies, queries: Queries, cast: Record, pose: Pose, touch: Touch, depth: float
) -> bool:
    """Whether one piece of a compound meets a one-way surface that another is more than `depth` through."""
    target, vertices, search = shape_at(bodies, touch.shape, pose.now), bodies.vertices, local(SEARCH)
    near = Pose(pose.now, pose.x, pose.y, pose.skin, depth)
    for own in range(cast.first_own, cast.own_stop):
        gap, x, y = contact_between(target, posed(bodies, cast, own, pose), vertices)
        if _is_through(bodies, cast, near, touch, Touch(touch.shape, own, x, y), gap):
            return True

    # That piece may be in another shape of the surface: one that is level with it, or adjoins it from below.
    start_contacts(cast, search)
    while next_contact(bodies, queries, cast, near, search):
        is_other_one_way = is_one_way(bodies.one_way, body_of(bodies, search.shape))
        if is_other_one_way and _is_through(bodies, cast, near, touch, touch_of(search), search.gap):
            neighbor = shape_at(bodies, search.shape, pose.now)
            if hides(target, touch.x, touch.y, neighbor, cast.extent, vertices):
                is_level = hides(neighbor, touch.x, touch.y, target, cast.extent, vertices)
                if is_level or adjoins(bodies, pose.now, touch.shape, search.shape, pose.slack):
                    return True
    return False
