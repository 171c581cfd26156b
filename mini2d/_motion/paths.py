"""After the solver, finds the few paths that must be traced hit by hit, and what straight paths cross.

Two kinds of body may yet pass through a solid: bullets, and bodies that the solver has deflected toward
static shapes which had no constraint. The candidates of their paths' boxes rule out nearly all of them.
"""

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, faces_seam, place_of, shape_of, shapes_of
from mini2d._collision.events import was_touching
from mini2d._collision.nearby import mover_of, own_filter, shape_at
from mini2d._collision.queries import UNDER
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.contact import contact_between
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import bounds
from mini2d._geometry.surfaces import SUNK
from mini2d._motion.impacts import note_impact
from mini2d._motion.movers import SAFE_TRAVEL, holds, path_box
from mini2d._motion.workspace import BENT, DEFLECTED, UNSURE, Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits
from mini2d._runtime.vector import load, store
from mini2d._spatial.collect import halves_of
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.walk import WALK, next_row, walk_along

_TINY = 5e-324  # as a negative slop, it makes a graze count


@bare_kernel
def launch(bodies: Bodies, work: Workspace) -> None:
    """Set flying the slow bullets that the solver might have put through a solid."""
    movers, bullet, rows = bodies.movers, bodies.bullet, bodies.mover_rows
    for index in range(work.constraint_count):
        constraint = work.constraints[index]
        a, b = movers[constraint.a], movers[constraint.b]
        depth = -(constraint.gap + (b.dx - a.dx) * constraint.nx + (b.dy - a.dy) * constraint.ny)
        if a.inverse_mass == 0 and depth > SAFE_TRAVEL * b.min_extent:
            b.is_flying = bullet[rows[constraint.b]]
        if b.inverse_mass == 0 and depth > SAFE_TRAVEL * a.min_extent:
            a.is_flying = bullet[rows[constraint.a]]
    for place in range(bodies.mover_count):
        mover = movers[place]
        if bullet[rows[place]] and length(mover.dx, mover.dy) > SAFE_TRAVEL * mover.min_extent:
            mover.is_flying = True
    work.has_triggers = False
    for row in range(bodies.count):
        work.has_triggers |= bodies.trigger[row]


@bare_kernel
def cover_paths(bodies: Bodies, work: Workspace) -> bool:
    """Give a new box to each solved shape whose path has left the predicted one, and say if any has."""
    swept, has_strays = bodies.swept, False
    for at in range(swept.size):
        mover = mover_of(bodies, swept.tags[at])
        if mover.is_solved:
            sides = path_box(bodies, swept.tags[at], mover.dx, mover.dy, 0.0)
            if not holds(load(swept.boxes, 4 * at, 4), sides):
                margin = SUNK * mover.min_extent  # so that the box holds its end, however that is rounded
                store(swept.boxes, 4 * at, path_box(bodies, swept.tags[at], mover.dx, mover.dy, margin))
                has_strays = True
    return has_strays


@inline
def _may_hit(bodies: Bodies, place: int, work: Workspace, is_static: bool) -> bool:
    if place == bodies.mover_count:
        return False
    return bodies.movers[place].is_flying or (is_static and work.marks[place] & DEFLECTED != 0)


@bare_kernel
def screen_paths(bodies: Bodies, work: Workspace, keys: Bits) -> int:
    """Mark the movers that may hit a solid as unsure, and count them. Those then fly, if they did not."""
    movers, still, vertices = bodies.movers, uint64(bodies.mover_count), bodies.vertices
    for key in keys:
        first, second = halves_of(key)
        row_a, row_b = body_of(bodies, first), body_of(bodies, second)
        a, b = place_of(bodies, row_a), place_of(bodies, row_b)
        hits_a, hits_b = _may_hit(bodies, a, work, b == still), _may_hit(bodies, b, work, a == still)
        if not (hits_a | hits_b) or bodies.trigger[row_a] | bodies.trigger[row_b]:
            continue
        one, two = shape_of(bodies, first), shape_of(bodies, second)
        dx, dy = movers[b].dx - movers[a].dx, movers[b].dy - movers[a].dy
        gap, x, y = contact_between(one, two, vertices)
        nearest, slop = gap + min(dx * x + dy * y, 0.0), rounding_slop(one, two)
        if movers[a].is_flying | movers[b].is_flying:
            if nearest > 256 * slop + 1e-9 * (abs(dx) + abs(dy)):
                continue
        else:
            depth = SUNK * (movers[a].min_extent + movers[b].min_extent) + slop
            if nearest >= min(gap - slop, -depth) or cast_shape(two, one, dx, dy, depth, vertices)[0] > 1:
                continue
        work.marks[a] |= UNSURE * hits_a
        work.marks[b] |= UNSURE * hits_b
    count = 0
    for place in range(bodies.mover_count):
        if movers[place].is_flying and not (work.lists_flights or bodies.trigger[bodies.mover_rows[place]]):
            work.marks[place] |= UNSURE
        if work.marks[place] & UNSURE:
            movers[place].is_flying, count = True, count + 1
    return count


@bare_kernel
def _cross(
    bodies: Bodies, work: Workspace, own: int, other: int, start: float, stop: float, count: int
) -> int:
    """Note an impact if a bullet's shape goes into another between two times."""
    mover, target_mover, vertices = mover_of(bodies, own), mover_of(bodies, other), bodies.vertices
    shape, target, time = shape_at(bodies, own, start), shape_at(bodies, other, start), 0.0
    dx, dy = mover.dx - target_mover.dx, mover.dy - target_mover.dy
    gap, x, y = contact_between(target, shape, vertices)
    if gap > 0:
        if gap + 1.000001 * (x * dx + y * dy) > 0:
            return count
        time, x, y = cast_shape(shape, target, dx, dy, -_TINY, vertices)
        if time > stop - start or faces_seam(bodies, target, x, y) or faces_seam(bodies, shape, -x, -y):
            return count
    elif start > 0 or was_touching(bodies, body_of(bodies, own), body_of(bodies, other)):
        return count
    a, b = shape_at(bodies, other, start + time), shape_at(bodies, own, start + time)
    return note_impact(bodies, work.impacts, count, (other, own), a, b, (start + time, x, y), 0.0)


@inline
def _reports(bodies: Bodies, work: Workspace, row: int, other: int) -> bool:
    """Whether it falls to a bullet with a straight path to report a crossing, and not to the other body."""
    if not bodies.bullet[other] or bodies.static[other]:
        return True
    return row < other and not work.marks[place_of(bodies, other)] & BENT


@bare_kernel
def cross_leg(bodies: Bodies, work: Workspace, place: int, start: float, stop: float, count: int) -> int:
    """Note what a bullet goes into between two times: triggers, or everything if it is one itself."""
    walk, mover, row = local(WALK), bodies.movers[place], uint64(bodies.mover_rows[place])
    is_straight = not work.marks[place] & BENT
    for own in range(*shapes_of(bodies, row)):
        area = bounds(shape_at(bodies, own, start), 0.0, bodies.vertices)
        walk_along(walk, area, (mover.dx + 0.0, mover.dy + 0.0, 1.0), own_filter(bodies, row), UNDER)
        while next_row(bodies.space, walk, stop - start, NO_ROW):
            other = body_of(bodies, walk.row)
            is_crossed = other != row and bodies.trigger[other] | bodies.trigger[row]
            if is_crossed and (not is_straight or _reports(bodies, work, row, other)):
                count = _cross(bodies, work, own, walk.row, start, stop, count)
    return count


@bare_kernel
def cross_last_legs(bodies: Bodies, work: Workspace, limit: int) -> int:
    """Add the crossings of the bullets whose last legs have no candidates, and count all impacts."""
    count = work.impact_count
    for place in range(bodies.mover_count):
        is_bent = work.marks[place] & BENT != 0
        if bodies.bullet[bodies.mover_rows[place]] and (is_bent or not work.lists_flights) and count <= limit:
            count = cross_leg(bodies, work, place, work.flights[place].since if is_bent else 0.0, 1.0, count)
    return count


@bare_kernel
def cross_candidates(bodies: Bodies, work: Workspace, keys: Bits) -> int:
    """Add the crossings of the bullets that flew straight, and count all impacts."""
    count = work.impact_count
    for key in keys:
        first, second = halves_of(key)
        if not bodies.trigger[body_of(bodies, first)] | bodies.trigger[body_of(bodies, second)]:
            continue
        for own, other in ((first, second), (second, first)):
            row = body_of(bodies, own)
            is_straight = bodies.bullet[row] and not (
                bodies.static[row] or work.marks[place_of(bodies, row)] & BENT
            )
            if is_straight and _reports(bodies, work, row, body_of(bodies, other)):
                count = _cross(bodies, work, int64(own), int64(other), 0.0, 1.0, count)
    return count
