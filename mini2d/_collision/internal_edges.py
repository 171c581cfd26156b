"""Ghost collisions in casts: tells the true surface of a level from the internal edges between its shapes.

Each shape that touches a body blocks a wedge of the body's moves. The union of those wedges does not depend
on how the level was cut, so its two ends are true surfaces, and any end that lies inside it is an internal
edge. A body that has sunk into a surface is judged as if it had been lifted out.

This needs the body at the place of its hit. The step's contacts are made before it gets there, so
`_dynamics/ghost_edges.py` asks of the level alone whether a side is buried.
"""

import math
from typing import NamedTuple

from mini2d._collision.bodies import Bodies, Queries, body_of, faces_internal_edge, has_compounds
from mini2d._collision.cast_search import (
    SEARCH,
    Pose,
    Touch,
    adjoins,
    is_static,
    mover_of,
    next_contact,
    no_touch,
    shape_at,
    shapes_in,
    start_contacts,
    touch_of,
)
from mini2d._collision.one_way import has_one_way, has_piece_through, is_inside, is_solid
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
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

_IN_LINE = 1e-9  # the angle within which the sides of two shapes are one
_MOST_LIFTS = 2  # out of a floor and a wall
_MOST_MERGES = 3
_SAFE_LIFT = 0.1  # of a min extent. A greater lift out of a wedge might go through its other side.

Ends = tuple[Touch, Touch]  # of a wedge: the right, and the left


class Overlap(NamedTuple):
    depth: float
    touch: Touch


@inline
def no_overlap() -> Overlap:
    return Overlap(0.0, no_touch())


@inline
def _is_immovable(bodies: Bodies, shape: int) -> bool:
    return is_static(bodies, shape) or bodies.mass[body_of(bodies, shape)] == math.inf


@part
def _is_one_surface(bodies: Bodies, cast: Record, pose: Pose, shape: int, other: int) -> bool:
    """Whether two shapes move as one. For an exact cast they must also touch, and be unable to part."""
    if cast.is_exact:
        is_rigid = body_of(bodies, shape) == body_of(bodies, other)
        is_rigid = is_rigid or (_is_immovable(bodies, shape) and _is_immovable(bodies, other))
        return is_rigid and adjoins(bodies, pose.now, shape, other, 0.0)
    one, two = mover_of(bodies, shape), mover_of(bodies, other)
    return (one.dx == two.dx) & (one.dy == two.dy)


@inline
def _is_neighbor(bodies: Bodies, cast: Record, pose: Pose, touch: Touch, search: Record) -> bool:
    """Whether a contact is another than `touch`, and may be part of the same surface."""
    is_other = (search.shape != touch.shape) | (search.own != touch.own)
    return is_other and _is_one_surface(bodies, cast, pose, touch.shape, search.shape)


@inline
def _is_passing(bodies: Bodies, cast: Record, pose: Pose, search: Record) -> bool:
    return is_inside(bodies, cast, search.shape, search.gap, pose.skin + pose.slack)


@bare_kernel
def is_passed_seam(
    bodies: Bodies, queries: Queries, cast: Record, pose: Pose, touch: Touch, depth: float
) -> bool:
    """Whether a contact is at a seam, of the body or of a one-way surface that it is deeper in."""
    if cast.own_stop - cast.first_own > 1 and is_one_way(bodies.one_way, body_of(bodies, touch.shape)):
        sunk = SUNK * cast.extent + pose.skin + pose.slack
        if has_piece_through(bodies, queries, cast, pose, touch, sunk):
            return True
    if is_side(shape_at(bodies, touch.shape, pose.now), touch.x, touch.y, bodies.vertices):
        return False
    search = local(SEARCH)
    is_passing = is_internal_edge = False
    start_contacts(cast, search)
    while next_contact(bodies, queries, cast, pose, search):
        is_deeper = -search.gap > depth and has_one_way(bodies, cast, search.shape)
        if is_deeper and _is_neighbor(bodies, cast, pose, touch, search):
            is_passing |= _is_passing(bodies, cast, pose, search)
            is_internal_edge |= adjoins(bodies, pose.now, touch.shape, search.shape, pose.slack)
    return is_passing and is_internal_edge


@bare_kernel
def _cone_of(bodies: Bodies, cast: Record, pose: Pose, touch: Touch) -> NormalCone:
    target, body = shapes_in(bodies, cast, pose, touch)
    slack = pose.slack + 4 * rounding_slop(target, body)
    return normal_cone(target, body, touch.x, touch.y, slack, bodies.vertices)


@inline
def _ends_of(touch: Touch, cone: NormalCone) -> Ends:
    right = Touch(touch.shape, touch.own, cone.right_x, cone.right_y)
    return right, Touch(touch.shape, touch.own, cone.left_x, cone.left_y)


@inline
def _cone_between(right: Touch, left: Touch) -> NormalCone:
    return NormalCone(right.x, right.y, left.x, left.y)


@bare_kernel
def _lies_under(bodies: Bodies, cast: Record, pose: Pose, touch: Touch, cover: Overlap) -> bool:
    """Whether a shape is wholly behind a surface that the body is on, and cannot be told from that.

    Sides tell for themselves, unless the body had to be lifted off them. A round corner has none.
    """
    target, body = shapes_in(bodies, cast, pose, touch)
    slack, vertices = pose.slack + 4 * rounding_slop(target, body), bodies.vertices
    if gap_along(target, body, cover.touch.x, cover.touch.y, vertices) < -slack:
        return False
    is_round = target.radius + body.radius > 0
    return cover.depth > 0 or (is_round and not is_side(target, touch.x, touch.y, vertices))


@inline
def _further(best: Touch, least_cosine: float, end: Touch, other: Touch) -> tuple[Touch, float]:
    """Whichever normal turns further from that of `end`, and its cosine. Ties go to the lower shape."""
    cosine = end.x * other.x + end.y * other.y
    is_further = cosine < least_cosine or (cosine == least_cosine and other.shape < best.shape)
    return (other, cosine) if is_further else (best, least_cosine)


@bare_kernel
def _true_ends(
    bodies: Bodies, queries: Queries, cast: Record, pose: Pose, touch: Touch, cone: NormalCone, cover: Overlap
) -> Ends:
    """The surfaces to the right and the left of a corner, once its neighbours have hidden what they can."""
    search, (right, left) = local(SEARCH), _ends_of(touch, cone)
    # Between wedges that only abut is a gap that fits exactly, or for a point a seam.
    margin = _IN_LINE if cast.extent > 0 else -_IN_LINE
    for _merge in range(_MOST_MERGES):
        # Widen the wedge by each neighbour's that overlaps one of its ends, until none does.
        new_right, new_left = right, left
        right_cosine = left_cosine = math.inf
        start_contacts(cast, search)
        while next_contact(bodies, queries, cast, pose, search):
            if not _is_neighbor(bodies, cast, pose, touch, search) or _is_passing(bodies, cast, pose, search):
                continue
            neighbor = touch_of(search)
            wedge = _cone_of(bodies, cast, pose, neighbor)
            may_be_covered = cover.touch.shape >= 0 and not is_corner(wedge)
            if may_be_covered and _lies_under(bodies, cast, pose, neighbor, cover):
                wedge = _cone_between(cover.touch, cover.touch)
            its_right, its_left = _ends_of(neighbor, wedge)
            if blocks(wedge, right.y, -right.x, margin) and is_solid(bodies, cast, its_right):
                new_right, right_cosine = _further(new_right, right_cosine, right, its_right)
            if blocks(wedge, -left.y, left.x, margin) and is_solid(bodies, cast, its_left):
                new_left, left_cosine = _further(new_left, left_cosine, left, its_left)
        if min(right_cosine, left_cosine) == math.inf:
            break
        right, left = new_right, new_left
    return right, left


@bare_kernel
def way_out(bodies: Bodies, queries: Queries, cast: Record, pose: Pose, overlap: Overlap) -> Overlap:
    """An overlap's true depth and normal, given that the shortest way out may lead into a neighbour."""
    depth, touch = overlap
    reach = pose.slack + depth + min(3 * depth, cast.extent)
    wide = Pose(pose.now, pose.x, pose.y, pose.skin, reach)
    cone = _cone_of(bodies, cast, wide, touch)
    if not is_corner(cone):
        return overlap
    right, left = _true_ends(bodies, queries, cast, wide, touch, cone, no_overlap())
    if spans(_cone_between(right, left), touch.x, touch.y):
        return overlap
    target, body = shapes_in(bodies, cast, pose, touch)
    for end in (right, left):
        depth = -gap_along(target, body, end.x, end.y, bodies.vertices)
        if depth < reach:
            overlap = Overlap(depth, Touch(touch.shape, touch.own, end.x, end.y))
            reach = depth
    return overlap


@bare_kernel
def _cover_of(bodies: Bodies, queries: Queries, cast: Record, pose: Pose, hit: Touch) -> Overlap:
    """The part of a hit's surface that the body is deepest in, or touches, and the lift out of it."""
    search, cover, deepest = local(SEARCH), no_touch(), -math.inf
    start_contacts(cast, search)
    while next_contact(bodies, queries, cast, pose, search):
        depth, shape = -search.gap, search.shape
        if depth < deepest or (depth == deepest and shape >= cover.shape):
            continue
        # Being deep in a crowd must not open a wall.
        is_deep = depth > SUNK * cast.extent + pose.skin
        if is_deep and is_static(bodies, hit.shape) and not is_static(bodies, shape):
            continue
        is_held = not _is_passing(bodies, cast, pose, search) and is_solid(bodies, cast, touch_of(search))
        if is_held and _is_one_surface(bodies, cast, pose, hit.shape, shape):
            cover, deepest = touch_of(search), depth
    if cover.shape < 0 or deepest > (SUNK if cast.is_exact else 1.0) * cast.extent + 2 * pose.skin:
        return no_overlap()
    if deepest <= 0.25 * pose.slack:
        return Overlap(0.0, cover)
    return way_out(bodies, queries, cast, pose, Overlap(deepest, cover))


@inline
def _blocking_end(bodies: Bodies, cast: Record, hit: Touch, ends: Ends, dx: float, dy: float) -> Touch:
    """The solid end that takes the least from a move, or in a hollow, where both block, the most.

    Ties go to the normal that is nearer to the x axis. If neither end blocks, it is still `hit`.
    """
    (right, left), speed, best = ends, length(dx, dy), -math.inf
    sign = -1.0 if right.x * left.y - right.y * left.x < -_IN_LINE else 1.0
    for end in ends:
        closing = end.x * dx + end.y * dy
        rank = sign * closing + 1e-6 * speed * abs(end.x)
        if closing < -PARALLEL * speed and rank > best and is_solid(bodies, cast, end):
            hit, best = end, rank
    return hit


@bare_kernel
def true_hit(
    bodies: Bodies, queries: Queries, cast: Record, pose: Pose, hit: Touch, dx: float, dy: float
) -> Touch:
    """The surface that a body has really met, when a move by `dx, dy` brings it to a shape, or NOBODY."""
    target, body = shapes_in(bodies, cast, pose, hit)
    is_round = target.radius + body.radius > 0
    is_thin = pose.skin > cast.extent
    is_loose = is_circle(target) and not is_static(bodies, hit.shape)  # so part of no surface
    meets_one_way = has_one_way(bodies, cast, hit.shape)
    if meets_one_way and is_passed_seam(bodies, queries, cast, pose, hit, 0.0):
        return no_touch()

    # Lift the body out of the surfaces that it has sunk into, and see what the shape blocks from there.
    cover, lifted, cone = no_overlap(), pose, _cone_between(hit, hit)
    margin = PARALLEL * length(dx, dy)
    for lifts in range(0 if is_loose else _MOST_LIFTS + 1):
        cone = _cone_of(bodies, cast, lifted, hit)
        if is_corner(cone) and not blocks(cone, dx, dy, margin):
            return no_touch()
        is_plain = cast.is_outside and not (is_thin or meets_one_way)
        is_plain = is_plain and (not is_round or is_side(target, hit.x, hit.y, bodies.vertices))
        if is_plain or lifts == _MOST_LIFTS:
            break
        depth, surface = found = _cover_of(bodies, queries, cast, lifted, hit)
        if surface.shape < 0 or (depth == 0 and (lifts or not is_round)):
            break
        x, y = lifted.x + depth * surface.x, lifted.y + depth * surface.y
        raised = Pose(pose.now, x, y, pose.skin, pose.slack)

        # A shape that lies under that surface blocks only as the surface does.
        is_itself = surface.shape == hit.shape and depth == 0
        if not is_itself and _lies_under(bodies, cast, raised, hit, found):
            if surface.x * dx + surface.y * dy >= (0.0 if is_thin else -margin):
                return no_touch()
            hit, cone = surface, _cone_between(surface, surface)
            break
        if surface.x * hit.x + surface.y * hit.y < -_IN_LINE and depth >= _SAFE_LIFT * cast.extent:
            break
        cover, lifted = found, raised
        if depth == 0:
            break

    # A corner's neighbours may hide its sides. Where they hem the body in, its own sides must do.
    if is_corner(cone):
        right, left = _true_ends(bodies, queries, cast, lifted, hit, cone, cover)
        if not (is_round and spans(_cone_between(right, left), hit.x, hit.y)):
            for ends in (_ends_of(hit, cone), (right, left)):
                hit = _blocking_end(bodies, cast, hit, ends, dx, dy)

    # A compound knows which of its own sides are internal.
    elif has_compounds(bodies):
        target, body = shapes_in(bodies, cast, pose, hit)
        if faces_internal_edge(bodies, target, hit.x, hit.y) or faces_internal_edge(
            bodies, body, -hit.x, -hit.y
        ):
            return no_touch()
    return hit if is_solid(bodies, cast, hit) else no_touch()
