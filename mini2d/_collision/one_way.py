"""One-way bodies as a caster meets them: which side is solid, and whether it is already passing through."""

from numba import int64

from mini2d._collision.bodies import Bodies, Queries, body_of
from mini2d._collision.caster import (
    SEARCH,
    Pose,
    Touch,
    next_contact,
    posed,
    shape_at,
    start_contacts,
)
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.contact import contact_between
from mini2d._geometry.surfaces import SUNK, Line, gap_along, hides, is_one_way, passes
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record


@inline
def has_one_way(bodies: Bodies, caster: Record, shape: int) -> bool:
    """Whether the caster or the shape is one-way."""
    one_way = bodies.one_way
    return is_one_way(one_way, body_of(bodies, shape)) or (
        caster.row >= 0 and is_one_way(one_way, caster.row)
    )


@part
def goes_through(bodies: Bodies, caster: Record, shape: int, line: Line, slack: float) -> bool:
    """The rule for one-way bodies, for a `line` that leads out of `shape` to the caster."""
    return passes(bodies.one_way, int64(body_of(bodies, shape)), caster.row, line, caster.extent, slack)


@inline
def is_solid(bodies: Bodies, caster: Record, shape: int, x: float, y: float) -> bool:
    """Whether both are solid where they meet, with the normal `x, y` out of `shape`."""
    return not goes_through(bodies, caster, shape, (0.0, x, y), 0.0)


@inline
def is_passing_through(bodies: Bodies, caster: Record, pose: Pose, search: Record) -> bool:
    """Whether a contact is with a one-way body that the caster is well inside, whichever side it is near."""
    is_sunk = search.gap < -SUNK * caster.extent - pose.skin - pose.slack
    return is_sunk and has_one_way(bodies, caster, search.shape)


@bare_kernel
def adjoins(bodies: Bodies, pose: Pose, shape: int, other: int) -> bool:
    """Whether two shapes touch each other, within the slack."""
    a, b = shape_at(bodies, shape, pose.now), shape_at(bodies, other, pose.now)
    return contact_between(a, b, bodies.vertices)[0] <= pose.slack + 4 * rounding_slop(a, b)


@part
def _is_through(bodies: Bodies, caster: Record, pose: Pose, touch: Touch, other: Touch) -> bool:
    """Whether another piece's contact, with its gap, shows it further than the slack through a surface."""
    if other.own == touch.own or other.amount > pose.slack:
        return False
    if other.amount >= -pose.slack and is_solid(bodies, caster, other.shape, other.x, other.y):
        return False
    target, piece = shape_at(bodies, touch.shape, pose.now), posed(bodies, caster, other.own, pose)
    return gap_along(target, piece, touch.x, touch.y, bodies.vertices) < -pose.slack


@bare_kernel
def has_piece_through(
    bodies: Bodies, queries: Queries, caster: Record, pose: Pose, touch: Touch, depth: float
) -> bool:
    """Whether one piece of a compound meets a one-way surface that another is more than `depth` through."""
    target, vertices, search = shape_at(bodies, touch.shape, pose.now), bodies.vertices, local(SEARCH)
    near = Pose(pose.now, pose.x, pose.y, pose.skin, depth)
    for own in range(caster.first_own, caster.own_stop):
        gap, x, y = contact_between(target, posed(bodies, caster, own, pose), vertices)
        if _is_through(bodies, caster, near, touch, Touch(touch.shape, own, gap, x, y)):
            return True
    start_contacts(caster, search)
    while next_contact(bodies, queries, caster, near, search):
        other = Touch(search.shape, search.own, search.gap, search.x, search.y)
        if is_one_way(bodies.one_way, body_of(bodies, other.shape)) and _is_through(
            bodies, caster, near, touch, other
        ):
            neighbor = shape_at(bodies, other.shape, pose.now)
            is_level = hides(neighbor, touch.x, touch.y, target, caster.extent, vertices)
            if hides(target, touch.x, touch.y, neighbor, caster.extent, vertices) and (
                is_level or adjoins(bodies, pose, touch.shape, other.shape)
            ):
                return True
    return False
