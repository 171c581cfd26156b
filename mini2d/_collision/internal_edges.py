"""Ghost collisions in casts: tells the true surface of a level from the internal edges between its shapes.

Each shape that touches a body blocks a wedge of the body's moves. The union of those wedges does not depend
on how the level was cut, so its two ends are true surfaces, and any end that lies inside it is an internal
edge. A body that has sunk into a surface is judged as if it had been lifted out.
"""

import math
from typing import NamedTuple

from mini2d._collision.bodies import Bodies, Queries, body_of, faces_seam, has_compounds
from mini2d._collision.caster import (
    NOBODY,
    SEARCH,
    Pose,
    Touch,
    adjoins,
    has_one_way,
    has_piece_through,
    is_passing_through,
    is_solid,
    mover_of,
    next_contact,
    no_touch,
    posed,
    shape_at,
    start_contacts,
)
from mini2d._geometry.cast import PARALLEL, rounding_slop
from mini2d._geometry.shapes import is_circle, length
from mini2d._geometry.surfaces import (
    SUNK,
    NormalCone,
    blocks,
    gap_along,
    is_corner,
    is_one_way,
    is_side,
    normal_cone,
    spans,
)
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

_IN_LINE = 1e-9  # the angle within which the sides of two shapes are one
_MOST_LIFTS = 2  # out of a floor and a wall
_MOST_MERGES = 3
_SAFE_LIFT = 0.1  # of a min extent. A greater lift out of a wedge might go through its other side.

Move = tuple[float, float]


class Lifted(NamedTuple):
    """A caster once it has been lifted out of a surface."""

    pose: Pose
    cover: Touch  # that surface, or NOBODY
    cone: NormalCone  # of the shape that it hit


@inline
def _is_fixed(bodies: Bodies, shape: int) -> bool:
    return bodies.static[body_of(bodies, shape)] or bodies.mass[body_of(bodies, shape)] == math.inf


@part
def _is_one_surface(bodies: Bodies, caster: Record, pose: Pose, shape: int, other: int) -> bool:
    """Whether two shapes move as one. For an exact cast they must also touch, and be unable to part."""
    if caster.is_exact:
        is_rigid = body_of(bodies, shape) == body_of(bodies, other)
        is_rigid = is_rigid or (_is_fixed(bodies, shape) and _is_fixed(bodies, other))
        return is_rigid and adjoins(bodies, Pose(pose.now, 0.0, 0.0, 0.0, 0.0), shape, other)
    one, two = mover_of(bodies, shape), mover_of(bodies, other)
    return (one.dx == two.dx) & (one.dy == two.dy)


@inline
def _is_neighbor(bodies: Bodies, caster: Record, pose: Pose, touch: Touch, search: Record) -> bool:
    """Whether a contact is another than `touch`, and may be part of the same surface."""
    is_other = (search.shape != touch.shape) | (search.own != touch.own)
    return is_other and _is_one_surface(bodies, caster, pose, touch.shape, search.shape)


@bare_kernel
def is_passed_seam(
    bodies: Bodies, queries: Queries, caster: Record, pose: Pose, touch: Touch, depth: float
) -> bool:
    """Whether a contact is at a seam, of the caster or of a one-way surface that it is inside."""
    if caster.own_stop - caster.first_own > 1 and is_one_way(bodies.one_way, body_of(bodies, touch.shape)):
        sunk = SUNK * caster.extent + pose.skin + pose.slack
        if has_piece_through(bodies, queries, caster, pose, touch, sunk):
            return True
    if is_side(shape_at(bodies, touch.shape, pose.now), touch.x, touch.y, bodies.vertices):
        return False
    search, is_passing, is_seam = local(SEARCH), False, False
    start_contacts(caster, search)
    while next_contact(bodies, queries, caster, pose, search):
        if -search.gap > depth and _is_neighbor(bodies, caster, pose, touch, search):
            is_passing |= is_passing_through(bodies, caster, pose, search)
            is_seam |= has_one_way(bodies, caster, search.shape) and adjoins(
                bodies, pose, touch.shape, search.shape
            )
    return is_passing and is_seam


@bare_kernel
def _cone_of(bodies: Bodies, caster: Record, pose: Pose, touch: Touch) -> NormalCone:
    target, body = shape_at(bodies, touch.shape, pose.now), posed(bodies, caster, touch.own, pose)
    slack = pose.slack + 4 * rounding_slop(target, body)
    return normal_cone(target, body, touch.x, touch.y, slack, bodies.vertices)


@bare_kernel
def _lies_under(bodies: Bodies, caster: Record, pose: Pose, touch: Touch, cover: Touch) -> bool:
    """Whether a shape is wholly behind a surface that the caster is on, and cannot be told from that.

    Sides tell for themselves, unless the caster had to be lifted off them. A round corner has none.
    """
    target, body = shape_at(bodies, touch.shape, pose.now), posed(bodies, caster, touch.own, pose)
    slack, vertices = pose.slack + 4 * rounding_slop(target, body), bodies.vertices
    if gap_along(target, body, cover.x, cover.y, vertices) < -slack:
        return False
    return cover.amount > 0 or (
        target.radius + body.radius > 0 and not is_side(target, touch.x, touch.y, vertices)
    )


@inline
def _further(best: Touch, end: Touch, search: Record, x: float, y: float) -> Touch:
    """Whichever turns further from `end`, of `best` and the contact's normal `x, y`. Ties go to the lower."""
    cosine = end.x * x + end.y * y
    is_better = cosine < best.amount or (cosine == best.amount and search.shape < best.shape)
    return Touch(search.shape, search.own, cosine, x, y) if is_better else best


@bare_kernel
def _true_ends(
    bodies: Bodies, queries: Queries, caster: Record, pose: Pose, touch: Touch, cover: Touch, cone: NormalCone
) -> tuple[Touch, Touch]:
    """The surfaces to the right and the left of a corner, once its neighbours have hidden what they can."""
    search = local(SEARCH)
    right = Touch(touch.shape, touch.own, math.inf, cone.right_x, cone.right_y)
    left = Touch(touch.shape, touch.own, math.inf, cone.left_x, cone.left_y)
    # Between wedges that only abut is a gap that fits exactly, or for a point a seam.
    margin = _IN_LINE if caster.extent > 0 else -_IN_LINE
    for _merge in range(_MOST_MERGES):
        # Widen the wedge by each neighbour's that overlaps one of its ends, until none does.
        new_right, new_left = right, left
        start_contacts(caster, search)
        while next_contact(bodies, queries, caster, pose, search):
            if not _is_neighbor(bodies, caster, pose, touch, search) or is_passing_through(
                bodies, caster, pose, search
            ):
                continue
            contact = Touch(search.shape, search.own, 0.0, search.x, search.y)
            other = _cone_of(bodies, caster, pose, contact)
            if (
                cover.shape >= 0
                and not is_corner(other)
                and _lies_under(bodies, caster, pose, contact, cover)
            ):
                other = NormalCone(cover.x, cover.y, cover.x, cover.y)
            right_x, right_y, left_x, left_y = other
            if blocks(other, right.y, -right.x, margin) and is_solid(
                bodies, caster, search.shape, right_x, right_y
            ):
                new_right = _further(new_right, right, search, right_x, right_y)
            if blocks(other, -left.y, left.x, margin) and is_solid(
                bodies, caster, search.shape, left_x, left_y
            ):
                new_left = _further(new_left, left, search, left_x, left_y)
        if min(new_right.amount, new_left.amount) == math.inf:
            break
        right = Touch(new_right.shape, new_right.own, math.inf, new_right.x, new_right.y)
        left = Touch(new_left.shape, new_left.own, math.inf, new_left.x, new_left.y)
    return right, left


@bare_kernel
def way_out(bodies: Bodies, queries: Queries, caster: Record, pose: Pose, touch: Touch) -> Touch:
    """The depth and the normal of an overlap, given that the shortest way out may lead into a neighbour."""
    reach = pose.slack + touch.amount + min(3 * touch.amount, caster.extent)
    wide = Pose(pose.now, pose.x, pose.y, pose.skin, reach)
    cone = _cone_of(bodies, caster, wide, touch)
    if not is_corner(cone):
        return touch
    right, left = _true_ends(bodies, queries, caster, wide, touch, no_touch(), cone)
    if spans(NormalCone(right.x, right.y, left.x, left.y), touch.x, touch.y):
        return touch
    target, body = shape_at(bodies, touch.shape, pose.now), posed(bodies, caster, touch.own, pose)
    for end in (right, left):
        depth = -gap_along(target, body, end.x, end.y, bodies.vertices)
        if depth < reach:
            touch, reach = Touch(touch.shape, touch.own, depth, end.x, end.y), depth
    return touch


@bare_kernel
def _cover_of(bodies: Bodies, queries: Queries, caster: Record, pose: Pose, hit: Touch) -> Touch:
    """The part of a hit's surface that the caster is deepest in, or touches, and the lift out of it."""
    search, cover = local(SEARCH), Touch(NOBODY, hit.own, -math.inf, 0.0, 0.0)
    is_static = bodies.static[body_of(bodies, hit.shape)]
    start_contacts(caster, search)
    while next_contact(bodies, queries, caster, pose, search):
        depth, shape = -search.gap, search.shape
        if depth < cover.amount or (depth == cover.amount and shape >= cover.shape):
            continue
        if is_passing_through(bodies, caster, pose, search) or not _is_one_surface(
            bodies, caster, pose, hit.shape, shape
        ):
            continue
        # Being deep in a crowd must not open a wall.
        if (
            is_static
            and depth > SUNK * caster.extent + pose.skin
            and not bodies.static[body_of(bodies, shape)]
        ):
            continue
        if is_solid(bodies, caster, shape, search.x, search.y):
            cover = Touch(shape, search.own, depth, search.x, search.y)
    if cover.shape < 0 or cover.amount > (SUNK if caster.is_exact else 1.0) * caster.extent + 2 * pose.skin:
        return no_touch()
    if cover.amount <= 0.25 * pose.slack:
        return Touch(cover.shape, cover.own, 0.0, cover.x, cover.y)
    return way_out(bodies, queries, caster, pose, cover)


@inline
def _blocking_end(
    bodies: Bodies, caster: Record, hit: Touch, ends: tuple[Touch, Touch], dx: float, dy: float
) -> Touch:
    """The solid end that takes the least from a move, or in a hollow, where both block, the most.

    Ties go to the normal that is nearer to the x axis.
    """
    speed, best = length(dx, dy), -math.inf
    sign = -1.0 if ends[0].x * ends[1].y - ends[0].y * ends[1].x < -_IN_LINE else 1.0
    for end in ends:
        closing = end.x * dx + end.y * dy
        rank = sign * closing + 1e-6 * speed * abs(end.x)
        if closing < -PARALLEL * speed and rank > best and is_solid(bodies, caster, end.shape, end.x, end.y):
            hit, best = Touch(end.shape, end.own, hit.amount, end.x, end.y), rank
    return hit


@inline
def _corner_hit(
    bodies: Bodies, queries: Queries, caster: Record, at: Lifted, hit: Touch, is_round: bool, move: Move
) -> Touch:
    """A hit on a corner, turned to the true surface that blocks the move."""
    cone = at.cone
    right, left = _true_ends(bodies, queries, caster, at.pose, hit, at.cover, cone)
    if is_round and spans(NormalCone(right.x, right.y, left.x, left.y), hit.x, hit.y):
        return hit

    # Where neighbours hem the caster in, neither end blocks, and the corner's own sides must do.
    one = Touch(hit.shape, hit.own, 0.0, cone.right_x, cone.right_y)
    other = Touch(hit.shape, hit.own, 0.0, cone.left_x, cone.left_y)
    for ends in ((one, other), (right, left)):
        hit = _blocking_end(bodies, caster, hit, ends, move[0], move[1])
    return hit


@bare_kernel
def true_hit(
    bodies: Bodies, queries: Queries, caster: Record, pose: Pose, hit: Touch, dx: float, dy: float
) -> Touch:
    """The surface that a caster has really met, when a move by `dx, dy` brings it to a shape, or NOBODY."""
    target, body = shape_at(bodies, hit.shape, pose.now), posed(bodies, caster, hit.own, pose)
    is_round = target.radius + body.radius > 0
    is_thin = pose.skin > caster.extent
    is_loose = is_circle(target) and not bodies.static[body_of(bodies, hit.shape)]  # so part of no surface
    meets_one_way = has_one_way(bodies, caster, hit.shape)
    if meets_one_way and is_passed_seam(bodies, queries, caster, pose, hit, 0.0):
        return no_touch()

    # Lift the caster out of the surfaces that it has sunk into, and see what the shape blocks from there.
    cover, lifted, cone = no_touch(), pose, NormalCone(hit.x, hit.y, hit.x, hit.y)
    margin = PARALLEL * length(dx, dy)
    for lifts in range(0 if is_loose else _MOST_LIFTS + 1):
        cone = _cone_of(bodies, caster, lifted, hit)
        if is_corner(cone) and not blocks(cone, dx, dy, margin):
            return no_touch()
        is_plain = caster.is_outside and not (is_thin or meets_one_way)
        if lifts == _MOST_LIFTS or (
            is_plain and (not is_round or is_side(target, hit.x, hit.y, bodies.vertices))
        ):
            break
        found = _cover_of(bodies, queries, caster, lifted, hit)
        if found.shape < 0 or (found.amount == 0 and (lifts or not is_round)):
            break
        x, y = lifted.x + found.amount * found.x, lifted.y + found.amount * found.y
        raised = Pose(pose.now, x, y, pose.skin, pose.slack)

        # A shape that lies under that surface blocks only as the surface does.
        is_itself = found.shape == hit.shape and found.amount == 0
        if not is_itself and _lies_under(bodies, caster, raised, hit, found):
            if found.x * dx + found.y * dy >= (0.0 if is_thin else -margin):
                return no_touch()
            hit = Touch(found.shape, found.own, hit.amount, found.x, found.y)
            cone = NormalCone(hit.x, hit.y, hit.x, hit.y)
            break
        if found.x * hit.x + found.y * hit.y < -_IN_LINE and found.amount >= _SAFE_LIFT * caster.extent:
            break
        cover, lifted = found, raised
        if found.amount == 0:
            break

    # A corner's neighbours may hide its sides. A compound knows which of its own sides are internal.
    if is_corner(cone):
        hit = _corner_hit(bodies, queries, caster, Lifted(lifted, cover, cone), hit, is_round, (dx, dy))
    elif has_compounds(bodies) and (
        faces_seam(bodies, shape_at(bodies, hit.shape, pose.now), hit.x, hit.y)
        or faces_seam(bodies, posed(bodies, caster, hit.own, pose), -hit.x, -hit.y)
    ):
        return no_touch()
    return hit if is_solid(bodies, caster, hit.shape, hit.x, hit.y) else no_touch()
