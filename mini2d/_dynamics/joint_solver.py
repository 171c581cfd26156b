"""Solves batches of joints. Every kind is the same three rows, so that kinds can share a batch.

With u the joint's axis and v at right angles to it, the rows are:

    kind                1       2       3, the joint's position
    revolute, weld      on v    on u    the angle
    mouse               on v    on u    -
    prismatic           on v    angle   on u
    wheel               on v    -       on u
    distance            -       -       on u, which points from anchor to anchor

Rows 1 and 2 are held at zero. The spring, the motor and the limits act on row 3, but a wheel's motor on row 2.
The rows are solved together by an LDL factorisation, so row 3 feels the true mass of what it drives.
"""

import math
from collections.abc import Callable

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, PRISMATIC, WHEEL, Bodies
from mini2d._dynamics.batches import (
    LANES,
    clamp,
    ends_of,
    field,
    gather_motion,
    get,
    inverse_above,
    put,
    scatter_motion,
    set_field,
)
from mini2d._dynamics.softness import JOINT_DAMPING_RATIO, JOINT_HERTZ_RATIO, softness_of
from mini2d._dynamics.workspace import Scratch
from mini2d._geometry.shape import rotated
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import Vector, bits, maximum, minimum, sqrt, where

# The fields at the start of the step. Anchors are from the centres of mass, and the gap leads from a's to b's.
INVERSE_MASS_A, INVERSE_MASS_B, INVERSE_INERTIA_A, INVERSE_INERTIA_B = range(4)
ANCHOR_AX, ANCHOR_AY, ANCHOR_BX, ANCHOR_BY, GAP_X, GAP_Y, AXIS_X, AXIS_Y, ANGLE = range(4, 13)
# What the kind has, as 1 or 0.
SLIDES, HOLDS_1, HOLDS_2, IS_SOFT = range(13, 17)
# Its settings, for one substep.
BIAS_RATE, IMPULSE_SCALE, MAX_PULL, LOWER, UPPER, TARGET, SPRING_RATE, SPRING_SHARE = range(17, 25)
MOTOR_SPEED, MAX_MOTOR, MAX_WHEEL_MOTOR = range(25, 28)
# The accumulated impulses, in the order of `row_forces`, and what they have summed to in this step.
IMPULSE_1, IMPULSE_2, SPRING_IMPULSE, MOTOR_IMPULSE, LIMIT_IMPULSE, TOTAL_X, TOTAL_Y, TOTAL_TORQUE = range(
    28, 36
)
# As the bodies now lie: the axis, the arms of the rows on v and u, and the errors.
UX, UY, ARM_AV, ARM_BV, ARM_AU, ARM_BU, ERROR_1, ERROR_2, POSITION = range(36, 45)
# The factors of the rows' response to impulses.
MASS_1, MASS_2, MASS_3, RESPONSE_11, RESPONSE_12, RESPONSE_22, RESPONSE_3 = range(45, 52)
L21, L31, L32, JOINT_FIELDS = range(52, 56)

_STRIDE = JOINT_FIELDS * LANES
_ROUNDER = 1.5 * 2.0**52  # adding it and taking it away rounds to a whole number
_SINGULAR = 1e-12  # the share of a row's own response under which the other rows have taken all of it


@inline
def _anchor(bodies: Bodies, row: int, local: Floats) -> tuple[float, float, float, float]:
    """A body's position, and the way from there to its anchor."""
    if row == NO_BODY:
        return local[0], local[1], 0.0, 0.0
    x, y = rotated(local[0], local[1], bodies.rotation[row, 0], bodies.rotation[row, 1])
    return bodies.position[row, 0], bodies.position[row, 1], x, y


@part
def prepare_joint(
    bodies: Bodies, joint: Record, a: Record, b: Record, island: Record, h: float, batches: Floats, at: int
) -> None:
    kind = joint.kind
    slides = (kind == PRISMATIC) | (kind == WHEEL) | (kind == DISTANCE)
    put(batches, at, INVERSE_MASS_A, a.inverse_mass)
    put(batches, at, INVERSE_MASS_B, b.inverse_mass)
    put(batches, at, INVERSE_INERTIA_A, a.inverse_inertia)
    put(batches, at, INVERSE_INERTIA_B, b.inverse_inertia)
    put(batches, at, SLIDES, 1.0 * slides)
    put(batches, at, HOLDS_1, 1.0 * (kind != DISTANCE))
    put(batches, at, HOLDS_2, 1.0 * ((kind != DISTANCE) & (kind != WHEEL)))
    put(batches, at, IS_SOFT, 1.0 * (kind == MOUSE))

    # Where it is.
    x, y, anchor_x, anchor_y = _anchor(bodies, joint.a, joint.anchor_a)
    other_x, other_y, other_anchor_x, other_anchor_y = _anchor(bodies, joint.b, joint.anchor_b)
    axis_x, axis_y, angle = 1.0, 0.0, bodies.angle[joint.b] - joint.reference_angle
    if joint.a != NO_BODY:
        angle -= bodies.angle[joint.a]
    if slides:
        axis_x, axis_y = _anchor(bodies, joint.a, joint.axis)[2:]
    put(batches, at, ANCHOR_AX, anchor_x - a.center_x)
    put(batches, at, ANCHOR_AY, anchor_y - a.center_y)
    put(batches, at, ANCHOR_BX, other_anchor_x - b.center_x)
    put(batches, at, ANCHOR_BY, other_anchor_y - b.center_y)
    put(batches, at, GAP_X, (other_x - x) + (other_anchor_x - anchor_x))
    put(batches, at, GAP_Y, (other_y - y) + (other_anchor_y - anchor_y))
    put(batches, at, AXIS_X, axis_x)
    put(batches, at, AXIS_Y, axis_y)
    put(batches, at, ANGLE, angle)

    # How firmly it holds. A mouse joint's own spring is on the held rows.
    radians = 2 * math.pi * joint.hertz * h
    soft = softness_of(island.compliance / JOINT_HERTZ_RATIO**2, JOINT_DAMPING_RATIO, h)
    max_pull, max_motor = math.inf, joint.max_motor * h
    if kind == MOUSE:
        if radians > 0:
            soft = softness_of((h / radians) ** 2, joint.damping_ratio, h)
        max_pull, max_motor, radians = max_motor, 0.0, 0.0
    put(batches, at, BIAS_RATE, soft.bias_rate)
    put(batches, at, IMPULSE_SCALE, soft.impulse_scale)
    put(batches, at, MAX_PULL, max_pull)
    put(batches, at, LOWER, joint.limits[0])
    put(batches, at, UPPER, joint.limits[1])
    put(batches, at, MOTOR_SPEED, joint.motor_speed)
    put(batches, at, MAX_MOTOR, 0.0 if kind == WHEEL else max_motor)
    put(batches, at, MAX_WHEEL_MOTOR, max_motor if kind == WHEEL else 0.0)

    # A spring's impulse is -m * (w * w * h * x + damping * v), for the speed v after it. A wholly implicit
    # spring would add (w * h) ** 2 to the damping. A soft one is stable without, and then swings on undamped.
    damping = 2 * joint.damping_ratio * radians + (radians * min(radians, 1.0)) ** 2
    put(batches, at, TARGET, joint.target)
    put(batches, at, SPRING_RATE, radians * radians / h / (1 + damping))
    put(batches, at, SPRING_SHARE, damping / (1 + damping))

    for row in range(len(joint.row_forces)):
        put(batches, at, IMPULSE_1 + row, joint.row_forces[row] * island.warm_start_scale * h)
    for number in range(TOTAL_X, ERROR_1):
        put(batches, at, number, 0.0)


@inline
def store_joint_forces(result: Record, h: float, dt: float, batches: Floats, at: int) -> None:
    for row in range(len(result.row_forces)):
        result.row_forces[row] = get(batches, at, IMPULSE_1 + row) / h
    result.force[0], result.force[1] = get(batches, at, TOTAL_X) / dt, get(batches, at, TOTAL_Y) / dt
    result.torque = get(batches, at, TOTAL_TORQUE) / dt


@inline
def _cos_sin(angle: Vector) -> tuple[Vector, Vector]:
    """Taylor series of an eighth of the angle, doubled three times. They are right to about 1e-9."""
    turns = (angle * (0.5 / math.pi) + _ROUNDER) - _ROUNDER
    x = (angle - turns * (2 * math.pi)) * 0.125
    square = x * x
    sin = x * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cos = 1.0 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square * (1 / 40320))))
    for _ in range(3):
        cos, sin = 1.0 - 2.0 * sin * sin, 2.0 * sin * cos
    return cos, sin


@inline
def _turned(
    batches: Floats, base: int, number: int, rotation: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    x, y = field(batches, base, number), field(batches, base, number + 1)
    return rotation[0] * x - rotation[1] * y, rotation[1] * x + rotation[0] * y


@inline
def _by_direction(batches: Floats, base: int, second: Vector, third: Vector) -> tuple[Vector, Vector]:
    """Of two values for rows 2 and 3, the one on u and the angular one. The same swap leads back."""
    slides = field(batches, base, SLIDES) > 0.0
    return where(slides, third, second), where(slides, second, third)


@inline
def _on_bodies(batches: Floats, base: int, on_v: Vector, on_u: Vector, angular: Vector) -> tuple:
    """The linear impulse on b, and the angular ones that a loses and b gains."""
    ux, uy = field(batches, base, UX), field(batches, base, UY)
    on_a = on_v * field(batches, base, ARM_AV) + on_u * field(batches, base, ARM_AU) + angular
    on_b = on_v * field(batches, base, ARM_BV) + on_u * field(batches, base, ARM_BU) + angular
    return on_u * ux - on_v * uy, on_u * uy + on_v * ux, on_a, on_b


@inline
def _accumulated(batches: Floats, base: int) -> tuple[Vector, Vector, Vector]:
    """The impulses on v, on u and on the angle."""
    third = field(batches, base, SPRING_IMPULSE) + field(batches, base, MOTOR_IMPULSE)
    third += field(batches, base, LIMIT_IMPULSE)
    on_u, angular = _by_direction(batches, base, field(batches, base, IMPULSE_2), third)
    return field(batches, base, IMPULSE_1), on_u, angular


@inline
def _apply(scratch: Scratch, rows: Floats, batch: int, impulses: tuple) -> None:
    batches, base, (x, y, on_a, on_b) = scratch.joint_batches, batch * _STRIDE, impulses
    a, b = ends_of(scratch.joint_ends, batch, 0), ends_of(scratch.joint_ends, batch, 1)
    (ax, ay, wa), (bx, by, wb) = gather_motion(rows, a), gather_motion(rows, b)
    inverse_a, inverse_b = field(batches, base, INVERSE_MASS_A), field(batches, base, INVERSE_MASS_B)
    wa -= field(batches, base, INVERSE_INERTIA_A) * on_a
    wb += field(batches, base, INVERSE_INERTIA_B) * on_b
    scatter_motion(rows, a, ax - inverse_a * x, ay - inverse_a * y, wa)
    scatter_motion(rows, b, bx + inverse_b * x, by + inverse_b * y, wb)


@inline
def _factorise(batches: Floats, base: int) -> None:
    """Work out how the rows respond to impulses. A row that is not held, or cannot move, gets no mass."""
    turn_a, turn_b = field(batches, base, INVERSE_INERTIA_A), field(batches, base, INVERSE_INERTIA_B)
    linear = field(batches, base, INVERSE_MASS_A) + field(batches, base, INVERSE_MASS_B)
    av, bv = field(batches, base, ARM_AV), field(batches, base, ARM_BV)
    au, bu = field(batches, base, ARM_AU), field(batches, base, ARM_BU)
    k11 = linear + (turn_a * av * av + turn_b * bv * bv)
    k12, k13 = _by_direction(batches, base, turn_a * av * au + turn_b * bv * bu, turn_a * av + turn_b * bv)
    k22, k33 = _by_direction(batches, base, linear + (turn_a * au * au + turn_b * bu * bu), turn_a + turn_b)
    k23 = turn_a * au + turn_b * bu

    mass_1 = field(batches, base, HOLDS_1) * inverse_above(k11, 0.0 * k11)
    l21, l31 = k12 * mass_1, k13 * mass_1
    mass_2 = field(batches, base, HOLDS_2) * inverse_above(k22 - l21 * k12, _SINGULAR * k22)
    l32 = (k23 - l31 * k12) * mass_2
    response_3 = k33 - l31 * k13 - l32 * (k23 - l31 * k12)
    set_field(batches, base, MASS_1, mass_1)
    set_field(batches, base, MASS_2, mass_2)
    set_field(batches, base, MASS_3, inverse_above(response_3, _SINGULAR * k33))
    set_field(batches, base, RESPONSE_11, k11)
    set_field(batches, base, RESPONSE_12, k12)
    set_field(batches, base, RESPONSE_22, k22)
    set_field(batches, base, RESPONSE_3, response_3)
    set_field(batches, base, L21, l21)
    set_field(batches, base, L31, l31)
    set_field(batches, base, L32, l32)


@bare_kernel
def update_joints(scratch: Scratch) -> None:
    """Work out the rows for the bodies as they now lie, and turn the next warm start with them."""
    batches = scratch.joint_batches
    for batch in range(scratch.joint_batch_count):
        base = batch * _STRIDE
        on_v, on_u, angular = _accumulated(batches, base)
        old = _on_bodies(batches, base, on_v, on_u, angular * (1.0 * scratch.has_joint_rows))

        # The anchors, and the gap between them.
        ax, ay, turn_a = gather_motion(scratch.displacement, ends_of(scratch.joint_ends, batch, 0))
        bx, by, turn_b = gather_motion(scratch.displacement, ends_of(scratch.joint_ends, batch, 1))
        rotation_a = _cos_sin(turn_a)
        rax, ray = _turned(batches, base, ANCHOR_AX, rotation_a)
        rbx, rby = _turned(batches, base, ANCHOR_BX, _cos_sin(turn_b))
        swing_x = (rbx - field(batches, base, ANCHOR_BX)) - (rax - field(batches, base, ANCHOR_AX))
        swing_y = (rby - field(batches, base, ANCHOR_BY)) - (ray - field(batches, base, ANCHOR_AY))
        gap_x = field(batches, base, GAP_X) + (bx - ax) + swing_x
        gap_y = field(batches, base, GAP_Y) + (by - ay) + swing_y

        # A sliding joint's axis turns with a, or follows the gap. It pushes a where b's anchor is.
        ux, uy = field(batches, base, AXIS_X), field(batches, base, AXIS_Y)
        slides = field(batches, base, SLIDES) > 0.0
        if bits(slides):
            x, y = _turned(batches, base, AXIS_X, rotation_a)
            distance = sqrt(gap_x * gap_x + gap_y * gap_y)
            follows = (field(batches, base, HOLDS_1) == 0.0) & (distance > 0.0)
            ux = where(follows, gap_x / distance, where(slides, x, ux))
            uy = where(follows, gap_y / distance, where(slides, y, uy))
            rax, ray = where(slides, rax + gap_x, rax), where(slides, ray + gap_y, ray)

        angle = field(batches, base, ANGLE) + (turn_b - turn_a)
        error_2, position = _by_direction(batches, base, ux * gap_x + uy * gap_y, angle)
        set_field(batches, base, UX, ux)
        set_field(batches, base, UY, uy)
        set_field(batches, base, ARM_AV, rax * ux + ray * uy)
        set_field(batches, base, ARM_BV, rbx * ux + rby * uy)
        set_field(batches, base, ARM_AU, rax * uy - ray * ux)
        set_field(batches, base, ARM_BU, rbx * uy - rby * ux)
        set_field(batches, base, ERROR_1, ux * gap_y - uy * gap_x)
        set_field(batches, base, ERROR_2, error_2)
        set_field(batches, base, POSITION, position)
        _factorise(batches, base)

        new = _on_bodies(batches, base, on_v, on_u, angular)
        _apply(
            scratch,
            scratch.previous,
            batch,
            (old[0] - new[0], old[1] - new[1], old[2] - new[2], old[3] - new[3]),
        )
    scratch.has_joint_rows = True


def _joint_pass(relaxes: bool) -> Callable[[Scratch, float], None]:
    @inline
    def joint_pass(scratch: Scratch, inverse_h: float) -> None:
        batches = scratch.joint_batches
        for batch in range(scratch.joint_batch_count):
            base = batch * _STRIDE
            old_1, old_2 = field(batches, base, IMPULSE_1), field(batches, base, IMPULSE_2)
            bias_rate, scale = field(batches, base, BIAS_RATE), field(batches, base, IMPULSE_SCALE)
            motor_speed, is_soft = field(batches, base, MOTOR_SPEED), field(batches, base, IS_SOFT)

            # The speed of each row.
            ax, ay, wa = gather_motion(scratch.velocity, ends_of(scratch.joint_ends, batch, 0))
            bx, by, wb = gather_motion(scratch.velocity, ends_of(scratch.joint_ends, batch, 1))
            ux, uy = field(batches, base, UX), field(batches, base, UY)
            speed_1 = ux * (by - ay) - uy * (bx - ax)
            speed_1 += wb * field(batches, base, ARM_BV) - wa * field(batches, base, ARM_AV)
            on_u = ux * (bx - ax) + uy * (by - ay)
            on_u += wb * field(batches, base, ARM_BU) - wa * field(batches, base, ARM_AU)
            speed_2, speed_3 = _by_direction(batches, base, on_u, wb - wa)

            # What the held rows lack. A mouse joint is a true spring, so it is not relaxed.
            if relaxes:
                lack_1, lack_2 = (is_soft - 1.0) * speed_1, (is_soft - 1.0) * speed_2
            else:
                held_2, k12 = old_2 * field(batches, base, HOLDS_2), field(batches, base, RESPONSE_12)
                lost_1 = scale * (field(batches, base, RESPONSE_11) * old_1 + k12 * held_2)
                lost_2 = scale * (field(batches, base, RESPONSE_22) * held_2 + k12 * old_1)
                share = is_soft * scale - 1.0
                lack_1 = share * speed_1 - bias_rate * field(batches, base, ERROR_1) - lost_1
                lack_2 = share * speed_2 - bias_rate * field(batches, base, ERROR_2) - lost_2

            # Forward substitution gives row 3's speed once those are met.
            l21, l31, l32 = field(batches, base, L21), field(batches, base, L31), field(batches, base, L32)
            lack_2 -= l21 * lack_1
            speed_3 += l31 * lack_1 + l32 * lack_2
            mass_3, response_3 = field(batches, base, MASS_3), field(batches, base, RESPONSE_3)
            position = field(batches, base, POSITION)

            # The motor.
            old, most = field(batches, base, MOTOR_IMPULSE), field(batches, base, MAX_MOTOR)
            new = clamp(old + mass_3 * (motor_speed - speed_3), 0.0 - most, most)
            set_field(batches, base, MOTOR_IMPULSE, new)
            change_3 = new - old

            # The spring.
            if not relaxes:
                old = field(batches, base, SPRING_IMPULSE)
                free_speed = speed_3 + response_3 * (change_3 - old)
                stretch = position - field(batches, base, TARGET)
                new = (
                    field(batches, base, SPRING_RATE) * stretch
                    + field(batches, base, SPRING_SHARE) * free_speed
                )
                new = 0.0 - mass_3 * new
                set_field(batches, base, SPRING_IMPULSE, new)
                change_3 += new - old

            # The limits. The way to each may close within the substep, unless the two are one.
            old = field(batches, base, LIMIT_IMPULSE)
            under, over = field(batches, base, LOWER) - position, field(batches, base, UPPER) - position
            if relaxes:
                free_speed = speed_3 + response_3 * (change_3 - old)
                least = where((old > 0.0) | (under == over), 0.0 * old, minimum(under, 0.0) * inverse_h)
                most = where((old < 0.0) | (under == over), 0.0 * old, maximum(over, 0.0) * inverse_h)
            else:
                free_speed = speed_3 + response_3 * (change_3 - old * (1.0 - scale))
                least = under * where((under > 0.0) | (under == over), bias_rate, inverse_h)
                most = over * where((over < 0.0) | (under == over), bias_rate, inverse_h)
            new = mass_3 * (clamp(free_speed, least, most) - free_speed)
            set_field(batches, base, LIMIT_IMPULSE, new)
            change_3 += new - old

            # Back substitution.
            change_2 = lack_2 * field(batches, base, MASS_2) - l32 * change_3
            most = field(batches, base, MAX_WHEEL_MOTOR)
            is_wheel = (field(batches, base, HOLDS_2) == 0.0) & ((most > 0.0) | (old_2 != 0.0))
            if bits(is_wheel):
                k22 = field(batches, base, RESPONSE_22)
                new = clamp(old_2 + inverse_above(k22, 0.0 * k22) * (motor_speed - speed_2), 0.0 - most, most)
                change_2 = where(is_wheel, new - old_2, change_2)
            change_1 = lack_1 * field(batches, base, MASS_1) - l21 * change_2 - l31 * change_3
            new_1, new_2 = old_1 + change_1, old_2 + change_2
            if bits(is_soft > 0.0):
                pull, most = sqrt(new_1 * new_1 + new_2 * new_2), field(batches, base, MAX_PULL)
                is_over = pull > most
                new_1, new_2 = (
                    where(is_over, new_1 * (most / pull), new_1),
                    where(is_over, new_2 * (most / pull), new_2),
                )
            set_field(batches, base, IMPULSE_1, new_1)
            set_field(batches, base, IMPULSE_2, new_2)

            on_u, angular = _by_direction(batches, base, new_2 - old_2, change_3)
            _apply(scratch, scratch.velocity, batch, _on_bodies(batches, base, new_1 - old_1, on_u, angular))
            if relaxes:
                on_v, on_u, angular = _accumulated(batches, base)
                set_field(batches, base, TOTAL_X, field(batches, base, TOTAL_X) + (on_u * ux - on_v * uy))
                set_field(batches, base, TOTAL_Y, field(batches, base, TOTAL_Y) + (on_u * uy + on_v * ux))
                set_field(batches, base, TOTAL_TORQUE, field(batches, base, TOTAL_TORQUE) + angular)

    return joint_pass


_solve, _relax = _joint_pass(False), _joint_pass(True)


@bare_kernel
def solve_joints(scratch: Scratch, inverse_h: float) -> None:
    _solve(scratch, inverse_h)


@bare_kernel
def relax_joints(scratch: Scratch, inverse_h: float) -> None:
    _relax(scratch, inverse_h)
