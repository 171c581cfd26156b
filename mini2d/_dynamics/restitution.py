"""Bounces. They are resolved pair by pair at their time of impact, which can never add energy."""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.constraint_graph import end_place
from mini2d._dynamics.contact_solver import contact_slot
from mini2d._dynamics.islands import rows_of
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._geometry.shapes import CIRCLE, length, rotated
from mini2d._geometry.surfaces import SLOWEST_BOUNCE, Line
from mini2d._runtime.batches import Batch
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Record

_MOST_SWEEPS = 16
_AT_ONCE = 0.01  # two points meet at once if their times differ by less than this share of a substep


class Arms(NamedTuple):
    """The arms of an impulse along the normal, and of one across it, about each centre of mass."""

    normal_a: float
    normal_b: float
    tangent_a: float
    tangent_b: float


@inline
def pull_of(mover: Record) -> float:
    """At least the strength of its gravity."""
    return abs(mover.gx) + abs(mover.gy)


@inline
def is_too_slow_to_bounce(a: Record, b: Record, speed: float, dt: float) -> bool:
    return speed <= SLOWEST_BOUNCE * max(pull_of(a), pull_of(b)) * dt


@part
def impact_impulses(
    linear: float, turns: tuple[float, float], arms: Arms, push: float, sliding: float, friction: float
) -> tuple[float, float]:
    """The impulses along the normal and across it that add `push` to the speed at which a point parts.

    `linear` is the sum of the inverse masses, and `turns` has the inverse inertias. Friction follows the
    normal impulse, and at most stops the `sliding` that is left, so it adds no energy either.
    """
    along = linear + turns[0] * arms.normal_a**2 + turns[1] * arms.normal_b**2
    across = linear + turns[0] * arms.tangent_a**2 + turns[1] * arms.tangent_b**2
    impulse = push / along
    sliding += impulse * (
        turns[0] * arms.normal_a * arms.tangent_a + turns[1] * arms.normal_b * arms.tangent_b
    )
    return impulse, min(max(-sliding / across, -friction * impulse), friction * impulse)


@inline
def _relative(
    rows: Floats, a: int, b: int, x: float, y: float, arm_a: float, arm_b: float, rotates: bool
) -> float:
    """The velocity or the displacement of b's point against a's, along `x, y`."""
    linear = (rows[b] - rows[a]) * x + (rows[b + 1] - rows[a + 1]) * y
    return linear + (rows[b + 2] * arm_b - rows[a + 2] * arm_a) if rotates else linear


@inline
def _jolt(scratch: Scratch, at: int, change: float, time: float) -> None:
    """Change one component of a velocity as from `time` into the substep."""
    scratch.velocity[uint64(at)] += change
    scratch.previous[uint64(at)] += change
    scratch.displacement[uint64(at)] -= change * time


@inline
def _meeting(gap: float, closing: float, opening: float, h: float) -> tuple[float, float]:
    """When and how fast a gap closes, if it is `opening` at this acceleration. The time may be inf."""
    gap = max(gap, 0.0)
    square = closing * closing - 2 * gap * opening
    if closing <= 0 or square <= 0:
        return math.inf, 0.0
    speed = math.sqrt(square)
    time = 2 * gap / (closing + speed)
    return time if gap <= (closing + 2 * abs(opening) * h) * h else math.inf, speed


@part
def plane_between_circles(x: float, y: float, radius: float, vx: float, vy: float) -> Line:
    """The contact plane for a circle at `x, y` from another, which moves by `vx, vy` against it.

    It lies where the two will meet, or else where they will be nearest, so a near miss does not cross it.
    """
    distance, speed = length(x, y), length(vx, vy)
    normal_x, normal_y = x / distance, y / distance
    if distance > radius and x * vx + y * vy < 0:
        way_x, way_y = vx / speed, vy / speed
        aside = way_x * y - way_y * x
        sine = min(max(aside / radius, -1.0), 1.0)
        normal_x, normal_y = rotated(-math.sqrt((1 - sine) * (1 + sine)), sine, way_x, way_y)
    return x * normal_x + y * normal_y - radius, normal_x, normal_y


@inline
def _aim_at_circle(bodies: Bodies, scratch: Scratch, contact: Record, fields: Batch, a: int, b: int) -> None:
    """Another hit may have turned one of two circles, so that they will no longer meet at their plane."""
    (row_a, row_b), moved, velocity = rows_of(bodies, contact), scratch.displacement, scratch.velocity
    if (bodies.kind[row_a] | bodies.kind[row_b]) != CIRCLE or fields.impulse_1 > 0:
        return
    dx = moved[b] - moved[a]
    dy = moved[b + 1] - moved[a + 1]
    radius = bodies.radius[row_a] + bodies.radius[row_b]
    x = bodies.position[row_b, 0] - bodies.position[row_a, 0] + dx
    y = bodies.position[row_b, 1] - bodies.position[row_a, 1] + dy
    if length(x, y) > 0.5 * radius > 0:
        gap, x, y = plane_between_circles(
            x, y, radius, velocity[b] - velocity[a], velocity[b + 1] - velocity[a + 1]
        )
        fields.nx, fields.ny = x, y
        fields.separation_1 = gap - (dx * x + dy * y)


@inline
def _bounce(bodies: Bodies, work: Workspace, scratch: Scratch, slot: int, now: float, h: float) -> bool:
    """Bounce a pair if it meets in the substep of length `h` that starts `now`."""
    fields, velocity, rotates = contact_slot(scratch, slot), scratch.velocity, scratch.rotates
    contact = work.contacts[uint64(scratch.contacts.order[uint64(slot)])]
    a, b = int64(scratch.contacts.ends[end_place(slot, 0)]), int64(scratch.contacts.ends[end_place(slot, 1)])
    one, two = bodies.movers[contact.a], bodies.movers[contact.b]
    x, y = fields.nx, fields.ny
    if not rotates or fields.mass_2 == 0:
        gap = fields.separation_1 + _relative(scratch.displacement, a, b, x, y, 0.0, 0.0, False)
        if (
            gap + h * _relative(velocity, a, b, x, y, 0.0, 0.0, False) < 0
            and min(one.inverse_mass, two.inverse_mass) > 0
        ):
            _aim_at_circle(bodies, scratch, contact, fields, a, b)
            x, y = fields.nx, fields.ny
    opening = (two.gx - one.gx) * x + (two.gy - one.gy) * y

    # Find the point that meets first.
    arm_a, arm_b = (fields.arm_a1, fields.arm_b1) if rotates else (0.0, 0.0)
    gap = fields.separation_1 + _relative(scratch.displacement, a, b, x, y, arm_a, arm_b, rotates)
    closing = -_relative(velocity, a, b, x, y, arm_a, arm_b, rotates)
    time, speed = _meeting(gap, closing, opening, h)
    if rotates and fields.mass_2 > 0:
        arm_a2, arm_b2 = fields.arm_a2, fields.arm_b2
        gap = fields.separation_2 + _relative(scratch.displacement, a, b, x, y, arm_a2, arm_b2, True)
        closing_2 = -_relative(velocity, a, b, x, y, arm_a2, arm_b2, True)
        time_2, speed_2 = _meeting(gap, closing_2, opening, h)
        share = 1.0 * (time_2 < time)
        turning = one.inverse_inertia + two.inverse_inertia
        if abs(time_2 - time) < _AT_ONCE * h and turning > 0 and arm_a2 != arm_a:
            # Sides that meet flat are hit at the point between the two that turns the bodies least.
            lever = (one.inverse_inertia * arm_a + two.inverse_inertia * arm_b) / turning
            share = min(max(lever / (arm_a - arm_a2), 0.0), 1.0)
        arm_a, arm_b = arm_a + share * (arm_a2 - arm_a), arm_b + share * (arm_b2 - arm_b)
        closing, speed = closing + share * (closing_2 - closing), speed + share * (speed_2 - speed)
        time = min(time, time_2)
    if time == math.inf or is_too_slow_to_bounce(one, two, closing, work.dt):
        return False

    # Work out the impulses.
    arms, surface_speed = Arms(0.0, 0.0, 0.0, 0.0), 0.0
    if rotates:
        arms = Arms(arm_a, arm_b, fields.tangent_arm_a, fields.tangent_arm_b)
        surface_speed = fields.surface_speed
    row_a, row_b = rows_of(bodies, contact)
    impulse, tangent = impact_impulses(
        one.inverse_mass + two.inverse_mass,
        (one.inverse_inertia, two.inverse_inertia),
        arms,
        (1 + max(bodies.restitution[row_a], bodies.restitution[row_b])) * speed,
        _relative(velocity, a, b, -y, x, arms.tangent_a, arms.tangent_b, rotates) + surface_speed,
        fields.friction,
    )

    # Apply them.
    for axis, change in enumerate((impulse * x - tangent * y, impulse * y + tangent * x)):
        _jolt(scratch, a + axis, -one.inverse_mass * change, time)
        _jolt(scratch, b + axis, two.inverse_mass * change, time)
    if rotates:
        _jolt(scratch, a + 2, -one.inverse_inertia * (impulse * arm_a + tangent * arms.tangent_a), time)
        _jolt(scratch, b + 2, two.inverse_inertia * (impulse * arm_b + tangent * arms.tangent_b), time)
    fields.total_impulse += impulse
    fields.total_tangent_impulse += tangent
    if contact.time == math.inf:
        contact.time, contact.nx, contact.ny = min((now + time) / work.dt, 1.0), x, y
    return True


@bare_kernel
def bounce_contacts(bodies: Bodies, work: Workspace, scratch: Scratch, now: float, h: float) -> None:
    """Sweep to and fro over a block's bouncy contacts, until none is to meet in this substep."""
    count = scratch.bouncy_count
    for sweep in range(_MOST_SWEEPS):
        is_quiet = True
        for turn in range(count):
            slot = int64(scratch.bouncy[uint64(count - 1 - turn if sweep & 1 else turn)])
            is_quiet &= not _bounce(bodies, work, scratch, slot, now, h)
        if is_quiet:
            return
