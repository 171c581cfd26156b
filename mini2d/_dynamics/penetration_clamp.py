"""However hard a body is pressed, it goes only so deep into an immovable one.

The solver's few passes leave an error, and in a wedge that would add up until the body was through. So a move
is cut back to the nearest one that all the planes of still bodies allow. To stay put is always among those.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.contact_solver import contact_slot
from mini2d._dynamics.islands import is_moving, rows_of
from mini2d._dynamics.workspace import NOTHING, Scratch, Workspace
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Record

DEEPEST = 0.035  # the share of a min extent
_PARALLEL = 1e-9

# The columns of a plane. A move is allowed if `normal . move + arm * turn` is at least LEAST.
_NX, _NY, _ARM, _LEAST, _IS_STILL, _BOUNCES, _BOUND = range(7)


@inline
def _list_planes(bodies: Bodies, work: Workspace, scratch: Scratch, place: int) -> tuple[int, bool]:
    """List a plane for each point of contact with an immovable body. Also says whether one is crossed."""
    mover, planes, rotates = bodies.movers[place], scratch.planes, scratch.rotates
    count, is_crossed, index = int64(0), False, int64(work.nodes[place].first)
    while index != NOTHING:
        contact = work.contacts[uint64(index)]
        index, is_second = int64(contact.next), contact.b == place
        ground, sign = bodies.movers[contact.a if is_second else contact.b], 1.0 if is_second else -1.0
        if ground.inverse_mass > 0 or not contact.is_solid:
            continue
        fields, x, y = contact_slot(scratch, int64(contact.slot)), sign * contact.nx, sign * contact.ny
        row_a, row_b = rows_of(bodies, contact)
        for point in range(2 if rotates and fields.mass_2 > 0 else 1):
            separation = fields.separation_2 if point else fields.separation_1
            arm_a = (fields.arm_a2 if point else fields.arm_a1) if rotates else 0.0
            arm_b = (fields.arm_b2 if point else fields.arm_b1) if rotates else 0.0
            arm, ground_arm = (arm_b, arm_a) if is_second else (-arm_a, -arm_b)
            least = -DEEPEST * mover.min_extent - separation
            least = least if contact.is_lifting else min(least, 0.0)
            least += ground.dx * x + ground.dy * y + ground.turn * ground_arm
            plane, count = planes[uint64(count)], count + 1
            plane[_NX], plane[_NY], plane[_ARM], plane[_LEAST] = x, y, arm, least
            plane[_IS_STILL] = not (is_moving(ground) | contact.is_lifting)
            plane[_BOUNCES] = max(bodies.restitution[row_a], bodies.restitution[row_b]) >= 1
            is_crossed |= mover.dx * x + mover.dy * y + mover.turn * arm < least
    return count, is_crossed


@part
def _nearest_allowed(planes: Floats, wish_x: float, wish_y: float) -> tuple[float, float, bool]:
    """The nearest vector whose part along each normal is at least BOUND, and whether there is one.

    Plane by plane: if the best so far crosses one, the new best lies on it, between the earlier planes.
    """
    best_x, best_y, exists = wish_x, wish_y, True
    for at in range(len(planes)):
        x, y, bound = planes[at, _NX], planes[at, _NY], planes[at, _BOUND]
        if best_x * x + best_y * y >= bound:
            continue
        low, high = -math.inf, math.inf
        for earlier in range(at):
            other_x, other_y = planes[earlier, _NX], planes[earlier, _NY]
            slope, cosine = x * other_y - y * other_x, x * other_x + y * other_y
            lack = planes[earlier, _BOUND] - bound * cosine
            if slope > _PARALLEL:
                low = max(low, lack / slope)
            elif slope < -_PARALLEL:
                high = min(high, lack / slope)
            elif cosine < 0 and lack > 0:
                exists = False
        exists &= low <= high
        along = min(max(x * wish_y - y * wish_x, low), high)
        best_x, best_y = bound * x - along * y, bound * y + along * x
    return best_x, best_y, exists


@part
def _cut_back(mover: Record, planes: Floats) -> None:
    # Moving platforms push first, so that one which crushes a body against a wall yields.
    for at in range(len(planes)):
        x, y = planes[at, _NX], planes[at, _NY]
        lack = planes[at, _LEAST] - (mover.dx * x + mover.dy * y + mover.turn * planes[at, _ARM])
        if lack > 0 and not planes[at, _IS_STILL]:
            mover.dx, mover.dy = mover.dx + lack * x, mover.dy + lack * y

    # Cut back the move. If no move makes room for the turn, the body does not turn.
    for _attempt in range(2):
        for at in range(len(planes)):
            bound = planes[at, _LEAST] - mover.turn * planes[at, _ARM]
            planes[at, _BOUND] = bound if planes[at, _IS_STILL] else -math.inf
        x, y, exists = _nearest_allowed(planes, mover.dx, mover.dy)
        is_far = abs(x - mover.dx) + abs(y - mover.dy) > abs(mover.dx) + abs(mover.dy) + mover.core_radius
        if mover.turn == 0 or (exists and not is_far):
            break
        mover.turn = 0.0
        mover.spin *= mover.inverse_inertia == 0
    mover.dx, mover.dy = x, y

    # Its velocity must not lead into the surfaces that it has been stopped at, unless it will bounce.
    slack = 0.5 * DEEPEST * mover.min_extent + 1e-9 * (abs(x) + abs(y))
    for at in range(len(planes)):
        is_stopped = x * planes[at, _NX] + y * planes[at, _NY] <= planes[at, _BOUND] + slack
        bound = min(-mover.spin * planes[at, _ARM], 0.0)
        planes[at, _BOUND] = bound if is_stopped and not planes[at, _BOUNCES] else -math.inf
    mover.vx, mover.vy, _ = _nearest_allowed(planes, mover.vx, mover.vy)


@bare_kernel
def clamp_penetration(bodies: Bodies, work: Workspace, scratch: Scratch, place: int) -> None:
    count, is_crossed = _list_planes(bodies, work, scratch, place)
    if is_crossed:
        _cut_back(bodies.movers[place], scratch.planes[:count])
