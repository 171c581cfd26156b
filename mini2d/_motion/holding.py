"""However hard a body is pressed, it goes only so deep into what cannot be pushed.

The solver's few passes leave an error, and in a wedge that would add up until the body was through. So a move
is cut back to the nearest one that all the body's static lines allow. To stay put is always among those.
"""

import math

from numba import uint64

from mini2d._collision.bodies import Bodies, body_of
from mini2d._geometry.surfaces import SUNK, Line, is_one_way
from mini2d._motion.bounces import restitution_of
from mini2d._motion.islands import CRUSHED
from mini2d._motion.movers import is_with_static
from mini2d._motion.workspace import DEFLECTED, DIGGING, HELD, Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Record
from mini2d._spatial.collect import halves_of

GIVE = 0.03  # the share of a min extent past which the solver takes a wall or a platform as rigid

_DEEPEST = 0.035  # in a static body
_TINY = 1e-150  # as an impulse, it only has a constraint remembered


@inline
def _is_with_one_way(bodies: Bodies, constraint: Record, place: int) -> bool:
    first, second = halves_of(constraint.key)
    return is_one_way(bodies.one_way, body_of(bodies, first if constraint.b == place else second))


@part
def _line(bodies: Bodies, constraint: Record, place: int) -> Line:
    """The least move that a constraint allows a body along its normal, and that normal.

    A one-way lift that was moved by position must raise the body at once, or it would soon be through.
    """
    other, sign = (constraint.a, 1.0) if constraint.b == place else (constraint.b, -1.0)
    ground, x, y = bodies.movers[other], sign * constraint.nx, sign * constraint.ny
    if ground.inverse_mass > 0 or constraint.gap == math.inf:
        return -math.inf, x, y
    extent = bodies.movers[place].min_extent
    least = min(-(_DEEPEST if other == bodies.mover_count else CRUSHED) * extent - constraint.gap, 0.0)
    if constraint.gap < -SUNK * extent and _is_with_one_way(bodies, constraint, place):
        least = -_DEEPEST * extent - constraint.gap
    return least + (ground.dx * x + ground.dy * y), x, y


@inline
def _mark_deflected(work: Workspace, mover: Record, place: int, stray: float) -> None:
    """Only the predicted path is known to be clear of the shapes that have no constraint."""
    if (
        min(stray, abs(mover.dx) + abs(mover.dy)) > SUNK * mover.min_extent
        and not work.marks[place] & DIGGING
    ):
        work.marks[place] |= DEFLECTED
        work.has_deflected = True


@inline
def review(bodies: Bodies, work: Workspace, place: int, stray: float) -> None:
    """Mark a solved body if it is to be held back, or if its move is `stray` off the one predicted."""
    mover, index = bodies.movers[place], work.first[place]
    _mark_deflected(work, mover, place, stray)
    while index >= 0:
        constraint = work.constraints[index]
        least, x, y = _line(bodies, constraint, place)
        if least > -math.inf and _is_with_one_way(bodies, constraint, place):
            constraint.normal_impulse = max(constraint.normal_impulse, _TINY)
        if mover.dx * x + mover.dy * y < least:
            work.marks[place] |= HELD
            work.has_held = True
        index = work.after[index]


@part
def _static_line(bodies: Bodies, constraint: Record, place: int, of_velocity: bool) -> Line:
    """A velocity must not lead into the surfaces that its body has been stopped at, unless it will bounce."""
    least, x, y = _line(bodies, constraint, place)
    if not is_with_static(bodies, constraint):
        return -math.inf, x, y
    if of_velocity:
        mover = bodies.movers[place]
        slack = 0.5 * _DEEPEST * mover.min_extent + 1e-9 * (abs(mover.dx) + abs(mover.dy))
        is_stopped = mover.dx * x + mover.dy * y <= least + slack and restitution_of(bodies, constraint) < 1
        least = 0.0 if is_stopped else -math.inf
    return min(least, 0.0), x, y


@part
def _nearest_allowed(
    bodies: Bodies, work: Workspace, place: int, wish_x: float, wish_y: float, of_velocity: bool
) -> tuple[float, float]:
    """Line by line: if the best so far crosses one, the new best lies on it, between the earlier lines."""
    best_x, best_y, index = wish_x, wish_y, work.first[place]
    while index >= 0:
        least, x, y = _static_line(bodies, work.constraints[index], place, of_velocity)
        if best_x * x + best_y * y < least:
            low, high, earlier = -math.inf, math.inf, work.first[place]
            while earlier != index:
                other, other_x, other_y = _static_line(bodies, work.constraints[earlier], place, of_velocity)
                slope, lack = x * other_y - y * other_x, other - least * (x * other_x + y * other_y)
                if slope > 1e-9:
                    low = max(low, lack / slope)
                elif slope < -1e-9:
                    high = min(high, lack / slope)
                earlier = work.after[earlier]
            along = min(max(x * wish_y - y * wish_x, low), high)
            best_x, best_y = least * x - along * y, least * y + along * x
        index = work.after[index]
    return best_x, best_y


@bare_kernel
def hold_back(bodies: Bodies, work: Workspace) -> None:
    """Cut back the moves of the marked bodies. Static lines go last, so a crushing platform yields."""
    for place in range(bodies.mover_count):
        if not work.marks[place] & HELD:
            continue
        mover, index = bodies.movers[place], work.first[place]
        old_x, old_y = mover.dx, mover.dy
        while index >= 0:
            constraint = work.constraints[index]
            least, x, y = _line(bodies, constraint, uint64(place))
            excess = least - (mover.dx * x + mover.dy * y)
            if excess > 0 and (least > 0 or not is_with_static(bodies, constraint)):
                mover.dx, mover.dy = mover.dx + excess * x, mover.dy + excess * y
            index = work.after[index]
        mover.dx, mover.dy = _nearest_allowed(bodies, work, place, mover.dx, mover.dy, False)
        mover.vx, mover.vy = _nearest_allowed(bodies, work, place, mover.vx, mover.vy, True)
        _mark_deflected(work, mover, place, abs(mover.dx - old_x) + abs(mover.dy - old_y))
