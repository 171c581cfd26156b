"""Solves batches of joints. Every kind is the same three rows, so that kinds can share a batch.

With u the joint's axis and v at right angles to it, the rows are:

    kind                1       2       3, the joint's position
    revolute, weld      on v    on u    the angle
    mouse               on v    on u    -
    prismatic           on v    angle   on u
    wheel               on v    -       on u
    distance            -       -       on u, which points from anchor to anchor

Rows 1 and 2 are held at zero. The spring, the motor and the limits act on row 3, but a wheel's motor on
row 2. The rows are solved together by an LDL factorisation, so row 3 feels the true mass of what it drives.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, PRISMATIC, WHEEL, Bodies
from mini2d._dynamics.batches import (
    LANES,
    Four,
    Pair,
    clamp,
    ends_of,
    field,
    four_of,
    gather_linear,
    gather_motion,
    get,
    inverse_above,
    is_busy,
    lanes_of,
    scatter_motion,
    set_field,
)
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    field_of,
    gather,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)

# The fields at the start of the step. Anchors are from the centres of mass. The gap leads from a to b.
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
RESPONSE_13, RESPONSE_23, RESPONSE_33, L21, L31, L32, JOINT_FIELDS = range(52, 59)

_STRIDE = JOINT_FIELDS * LANES
_ROUNDER = 1.5 * 2.0**52  # adding it and taking it away rounds to a whole number
_SINGULAR = 1e-12  # the share of a row's own response under which the other rows have taken all of it


@inline
def _rotated(rotation: Pair, x: Vector, y: Vector) -> Pair:
    return rotation[0] * x - rotation[1] * y, rotation[1] * x + rotation[0] * y


@inline
def _prepare_place(
    bodies: Bodies, joints: Four, a: Four, b: Four, slides: Vector, batches: Floats, base: int
) -> None:
    """Fill in where a batch's joints are. A mouse joint's a is the origin of the world."""
    has_a = field_of(joints, "a", 0) != NO_BODY
    rows_a, rows_b = maximum(field_of(joints, "a", 0), 0), field_of(joints, "b", 0)
    cos, sin = gather_linear(bodies.rotation, lanes_of(rows_a * 2))
    rotation_a = where(has_a, cos, 1.0), where(has_a, sin, 0.0)
    ax, ay = _rotated(rotation_a, field_of(joints, "anchor_a", 0), field_of(joints, "anchor_a", 1))
    rotation_b = gather_linear(bodies.rotation, lanes_of(rows_b * 2))
    bx, by = _rotated(rotation_b, field_of(joints, "anchor_b", 0), field_of(joints, "anchor_b", 1))
    axis_x, axis_y = _rotated(rotation_a, field_of(joints, "axis", 0), field_of(joints, "axis", 1))
    (x, y), (other_x, other_y) = (
        gather_linear(bodies.position, lanes_of(rows_a * 2)),
        gather_linear(bodies.position, lanes_of(rows_b * 2)),
    )
    angle = gather(bodies.angle, rows_b) - where(has_a, gather(bodies.angle, rows_a), 0.0)
    set_field(batches, base, ANCHOR_AX, ax - field_of(a, "center_x", 0))
    set_field(batches, base, ANCHOR_AY, ay - field_of(a, "center_y", 0))
    set_field(batches, base, ANCHOR_BX, bx - field_of(b, "center_x", 0))
    set_field(batches, base, ANCHOR_BY, by - field_of(b, "center_y", 0))
    set_field(batches, base, GAP_X, (other_x - where(has_a, x, 0.0)) + (bx - ax))
    set_field(batches, base, GAP_Y, (other_y - where(has_a, y, 0.0)) + (by - ay))
    set_field(batches, base, AXIS_X, where(slides, axis_x, 1.0))
    set_field(batches, base, AXIS_Y, where(slides, axis_y, 0.0))
    set_field(batches, base, ANGLE, angle - field_of(joints, "reference_angle", 0))


@inline
def _as_number(flags: Vector) -> Vector:
    return where(flags, splat(1.0, LANES), 0.0)


@bare_kernel
def prepare_joints(bodies: Bodies, work: Workspace, scratch: Scratch, h: float) -> None:
    batches = scratch.joints.fields
    for batch in range(scratch.joints.count):
        base, indices = batch * _STRIDE, load(scratch.joints.order, batch * LANES, LANES)
        joints, links = four_of(bodies.joints, lanes_of(indices)), gather(work.joint_links, indices)
        a, b = (
            four_of(bodies.movers, lanes_of(links >> 32)),
            four_of(bodies.movers, lanes_of(links & 0xFFFFFFFF)),
        )
        islands = four_of(work.islands, lanes_of(gather(work.joint_islands, indices)))
        busy = _as_number(is_busy(scratch.joints.ends, batch))
        set_field(batches, base, INVERSE_MASS_A, busy * field_of(a, "inverse_mass", 0))
        set_field(batches, base, INVERSE_MASS_B, busy * field_of(b, "inverse_mass", 0))
        set_field(batches, base, INVERSE_INERTIA_A, busy * field_of(a, "inverse_inertia", 0))
        set_field(batches, base, INVERSE_INERTIA_B, busy * field_of(b, "inverse_inertia", 0))

        kind = convert(field_of(joints, "kind", 0), int64)
        slides, is_mouse = (kind == PRISMATIC) | (kind == WHEEL) | (kind == DISTANCE), kind == MOUSE
        set_field(batches, base, SLIDES, _as_number(slides))
        set_field(batches, base, HOLDS_1, _as_number(kind != DISTANCE))
        set_field(batches, base, HOLDS_2, _as_number((kind != DISTANCE) & (kind != WHEEL)))
        set_field(batches, base, IS_SOFT, _as_number(is_mouse))
        _prepare_place(bodies, joints, a, b, slides, batches, base)

        # How firmly it holds. A mouse joint's own spring is on the held rows, as `softness_of` has it.
        radians, damping_ratio = (
            field_of(joints, "hertz", 0) * (2 * math.pi * h),
            field_of(joints, "damping_ratio", 0),
        )
        bias_rate, scale = (
            field_of(islands, "joint_bias_rate", 0),
            field_of(islands, "joint_impulse_scale", 0),
        )
        if bits(is_mouse):
            scale = where(is_mouse, 1.0 / (1.0 + radians * (2.0 * damping_ratio + radians)), scale)
            bias_rate, radians = (
                where(is_mouse, scale * radians * radians / h, bias_rate),
                where(is_mouse, 0.0, radians),
            )
        most, lower, upper = (
            field_of(joints, "max_motor", 0) * h,
            field_of(joints, "limits", 0),
            field_of(joints, "limits", 1),
        )
        set_field(batches, base, BIAS_RATE, bias_rate)
        set_field(batches, base, IMPULSE_SCALE, scale)
        set_field(batches, base, MAX_PULL, where(is_mouse, most, math.inf))
        set_field(batches, base, MAX_WHEEL_MOTOR, where(kind == WHEEL, most, 0.0))
        most = where(is_mouse | (kind == WHEEL), 0.0, most)
        set_field(batches, base, MAX_MOTOR, most)
        set_field(batches, base, MOTOR_SPEED, field_of(joints, "motor_speed", 0))
        set_field(batches, base, LOWER, lower)
        set_field(batches, base, UPPER, upper)

        # A spring's impulse is -m * (w * w * h * x + damping * v), for the speed v after it. A wholly
        # implicit spring would add (w * h) ** 2 to the damping. A soft one is stable without, and swings on.
        implicit = radians * minimum(radians, 1.0)
        damping = 2.0 * damping_ratio * radians + implicit * implicit
        share = 1.0 / (1.0 + damping)
        set_field(batches, base, TARGET, field_of(joints, "target", 0))
        set_field(batches, base, SPRING_RATE, radians * radians * share * (1 / h))
        set_field(batches, base, SPRING_SHARE, damping * share)

        # The warm start. Row 3 has none once its motor, its spring and its limits are all gone.
        is_driven = (most > 0.0) | (radians > 0.0) | (lower > -math.inf) | (upper < math.inf)
        scratch.driven[batch] = bits(is_driven)
        warm_time = busy * field_of(islands, "warm_start_time", 0)
        for row in range(LIMIT_IMPULSE + 1 - IMPULSE_1):
            force = field_of(joints, "row_forces", row)
            set_field(
                batches,
                base,
                IMPULSE_1 + row,
                warm_time * (force if row < 2 else where(is_driven, force, 0.0)),
            )
        for number in range(TOTAL_X, TOTAL_TORQUE + 1):
            set_field(batches, base, number, splat(0.0, LANES))


@inline
def store_joint_forces(result: Record, inverse_h: float, inverse_dt: float, batches: Floats, at: int) -> None:
    for row in range(len(result.row_forces)):
        result.row_forces[row] = get(batches, at, IMPULSE_1 + row) * inverse_h
    result.force[0], result.force[1] = (
        get(batches, at, TOTAL_X) * inverse_dt,
        get(batches, at, TOTAL_Y) * inverse_dt,
    )
    result.torque = get(batches, at, TOTAL_TORQUE) * inverse_dt


@inline
def _taylor_cos_sin(x: Vector) -> tuple[Vector, Vector]:
    """Right to about 1e-9, up to an eighth of pi."""
    square = x * x
    sin = x * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cos = 1.0 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square * (1 / 40320))))
    return cos, sin


@inline
def _cos_sin(angle: Vector) -> tuple[Vector, Vector]:
    """For a large angle, an eighth of it is doubled three times."""
    cos, sin = _taylor_cos_sin(angle)
    is_large = angle * angle > (math.pi / 8) ** 2
    if bits(is_large):
        turns = (angle * (0.5 / math.pi) + _ROUNDER) - _ROUNDER
        x, y = _taylor_cos_sin((angle - turns * (2 * math.pi)) * 0.125)
        for _ in range(3):
            x, y = 1.0 - 2.0 * y * y, 2.0 * y * x
        cos, sin = where(is_large, x, cos), where(is_large, y, sin)
    return cos, sin


@inline
def _turned(
    batches: Floats, base: int, number: int, rotation: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    return _rotated(rotation, field(batches, base, number), field(batches, base, number + 1))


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
def _third_impulse(batches: Floats, base: int) -> Vector:
    driving = field(batches, base, SPRING_IMPULSE) + field(batches, base, MOTOR_IMPULSE)
    return driving + field(batches, base, LIMIT_IMPULSE)


@inline
def _accumulated(batches: Floats, base: int) -> tuple[Vector, Vector, Vector]:
    """The impulses on v, on u and on the angle."""
    third = _third_impulse(batches, base)
    on_u, angular = _by_direction(batches, base, field(batches, base, IMPULSE_2), third)
    return field(batches, base, IMPULSE_1), on_u, angular


@inline
def _apply(scratch: Scratch, rows: Floats, batch: int, impulses: tuple) -> None:
    batches, base, (x, y, on_a, on_b) = scratch.joints.fields, batch * _STRIDE, impulses
    a, b = ends_of(scratch.joints.ends, batch, 0), ends_of(scratch.joints.ends, batch, 1)
    (ax, ay, wa), (bx, by, wb) = gather_motion(rows, a), gather_motion(rows, b)
    inverse_a, inverse_b = field(batches, base, INVERSE_MASS_A), field(batches, base, INVERSE_MASS_B)
    wa -= field(batches, base, INVERSE_INERTIA_A) * on_a
    wb += field(batches, base, INVERSE_INERTIA_B) * on_b
    scatter_motion(rows, a, ax - inverse_a * x, ay - inverse_a * y, wa)
    scatter_motion(rows, b, bx + inverse_b * x, by + inverse_b * y, wb)


@inline
def _factorise(batches: Floats, base: int, is_driven: bool) -> None:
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
    l21 = k12 * mass_1
    mass_2 = field(batches, base, HOLDS_2) * inverse_above(k22 - l21 * k12, _SINGULAR * k22)
    set_field(batches, base, MASS_1, mass_1)
    set_field(batches, base, MASS_2, mass_2)
    set_field(batches, base, RESPONSE_11, k11)
    set_field(batches, base, RESPONSE_12, k12)
    set_field(batches, base, RESPONSE_22, k22)
    set_field(batches, base, L21, l21)

    # Row 3 does nothing without a motor, a spring or limits.
    if is_driven:
        l31 = k13 * mass_1
        l32 = (k23 - l31 * k12) * mass_2
        response_3 = k33 - l31 * k13 - l32 * (k23 - l31 * k12)
        set_field(batches, base, MASS_3, inverse_above(response_3, _SINGULAR * k33))
        set_field(batches, base, RESPONSE_3, response_3)
        set_field(batches, base, RESPONSE_13, k13)
        set_field(batches, base, RESPONSE_23, k23)
        set_field(batches, base, RESPONSE_33, k33)
        set_field(batches, base, L31, l31)
        set_field(batches, base, L32, l32)


@inline
def _update_rows(scratch: Scratch, batch: int) -> None:
    """Work out a batch's rows for the bodies as they now lie."""
    batches, base = scratch.joints.fields, batch * _STRIDE

    # The anchors, and the gap between them.
    ax, ay, turn_a = gather_motion(scratch.displacement, ends_of(scratch.joints.ends, batch, 0))
    bx, by, turn_b = gather_motion(scratch.displacement, ends_of(scratch.joints.ends, batch, 1))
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
        x, y = _rotated(rotation_a, ux, uy)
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
    _factorise(batches, base, scratch.driven[uint64(batch)] != 0)


@inline
def _drive(
    batches: Floats, base: int, speed: Vector, lost: Vector, inverse_h: float, relaxes: bool
) -> Vector:
    """Solve row 3, which has this `speed` once the held rows are met. Returns the change of its impulse.

    `lost` is the speed that a limit gives up by being soft.
    """
    mass, response, position = (
        field(batches, base, MASS_3),
        field(batches, base, RESPONSE_3),
        field(batches, base, POSITION),
    )

    # The motor. It does not feel the limits, or it would wind up against them.
    old, most = field(batches, base, MOTOR_IMPULSE), field(batches, base, MAX_MOTOR)
    new = old + field(batches, base, LIMIT_IMPULSE) + mass * (field(batches, base, MOTOR_SPEED) - speed)
    new = clamp(new, 0.0 - most, most)
    set_field(batches, base, MOTOR_IMPULSE, new)
    change = new - old

    # The spring.
    if not relaxes:
        old = field(batches, base, SPRING_IMPULSE)
        stretch, free_speed = position - field(batches, base, TARGET), speed + response * (change - old)
        new = field(batches, base, SPRING_RATE) * stretch + field(batches, base, SPRING_SHARE) * free_speed
        new = 0.0 - mass * new
        set_field(batches, base, SPRING_IMPULSE, new)
        change += new - old

    # The limits. The way to each may close within the substep, unless the two are one.
    old, bias_rate = field(batches, base, LIMIT_IMPULSE), field(batches, base, BIAS_RATE)
    under, over = field(batches, base, LOWER) - position, field(batches, base, UPPER) - position
    free_speed = speed + response * (change - old) + lost
    if relaxes:
        least = where((old > 0.0) | (under == over), 0.0, minimum(under, 0.0) * inverse_h)
        most = where((old < 0.0) | (under == over), 0.0, maximum(over, 0.0) * inverse_h)
    else:
        least = under * where((under > 0.0) | (under == over), bias_rate, inverse_h)
        most = over * where((over < 0.0) | (under == over), bias_rate, inverse_h)
    new = mass * (clamp(free_speed, least, most) - free_speed)
    set_field(batches, base, LIMIT_IMPULSE, new)
    return change + (new - old)


@inline
def _solve_batch(scratch: Scratch, batch: int, inverse_h: float, relaxes: bool) -> None:
    batches, base = scratch.joints.fields, batch * _STRIDE
    old_1, old_2, is_soft = (
        field(batches, base, IMPULSE_1),
        field(batches, base, IMPULSE_2),
        field(batches, base, IS_SOFT),
    )

    # The speed of each row.
    ax, ay, wa = gather_motion(scratch.velocity, ends_of(scratch.joints.ends, batch, 0))
    bx, by, wb = gather_motion(scratch.velocity, ends_of(scratch.joints.ends, batch, 1))
    ux, uy = field(batches, base, UX), field(batches, base, UY)
    speed_1 = ux * (by - ay) - uy * (bx - ax)
    speed_1 += wb * field(batches, base, ARM_BV) - wa * field(batches, base, ARM_AV)
    on_u = ux * (bx - ax) + uy * (by - ay)
    on_u += wb * field(batches, base, ARM_BU) - wa * field(batches, base, ARM_AU)
    speed_2, speed_3 = _by_direction(batches, base, on_u, wb - wa)

    # What the held rows lack. A mouse joint is a true spring, so it is not relaxed.
    lost_3 = splat(0.0, LANES)
    if relaxes:
        lack_1, lack_2 = (is_soft - 1.0) * speed_1, (is_soft - 1.0) * speed_2
    else:
        bias_rate, scale = field(batches, base, BIAS_RATE), field(batches, base, IMPULSE_SCALE)
        held_2, k12 = old_2 * field(batches, base, HOLDS_2), field(batches, base, RESPONSE_12)
        lost_1 = scale * (field(batches, base, RESPONSE_11) * old_1 + k12 * held_2)
        lost_2 = scale * (field(batches, base, RESPONSE_22) * held_2 + k12 * old_1)
        if scratch.driven[uint64(batch)]:  # at a limit, row 3 is held too
            k13, k23 = field(batches, base, RESPONSE_13), field(batches, base, RESPONSE_23)
            held_3 = _third_impulse(batches, base)
            scale_3 = where(field(batches, base, LIMIT_IMPULSE) == 0.0, 0.0, scale)
            lost_1, lost_2 = lost_1 + scale_3 * k13 * held_3, lost_2 + scale_3 * k23 * held_3
            lost_3 = scale_3 * (k13 * old_1 + k23 * held_2 + field(batches, base, RESPONSE_33) * held_3)
        share = is_soft * scale - 1.0
        lack_1 = share * speed_1 - bias_rate * field(batches, base, ERROR_1) - lost_1
        lack_2 = share * speed_2 - bias_rate * field(batches, base, ERROR_2) - lost_2

    # Substitute forward, solve row 3, and substitute back.
    l21 = field(batches, base, L21)
    lack_2 -= l21 * lack_1
    change_1, change_2 = lack_1 * field(batches, base, MASS_1), lack_2 * field(batches, base, MASS_2)
    change_3 = splat(0.0, LANES)
    if scratch.driven[uint64(batch)]:
        l31, l32 = field(batches, base, L31), field(batches, base, L32)
        change_3 = _drive(batches, base, speed_3 + (l31 * lack_1 + l32 * lack_2), lost_3, inverse_h, relaxes)
        change_1, change_2 = change_1 - l31 * change_3, change_2 - l32 * change_3
    is_wheel = field(batches, base, HOLDS_2) == 0.0
    if bits(is_wheel):
        k22, most = field(batches, base, RESPONSE_22), field(batches, base, MAX_WHEEL_MOTOR)
        new = old_2 + inverse_above(k22, 0.0 * k22) * (field(batches, base, MOTOR_SPEED) - speed_2)
        change_2 = where(is_wheel, clamp(new, 0.0 - most, most) - old_2, change_2)
    new_1, new_2 = old_1 + (change_1 - l21 * change_2), old_2 + change_2
    if bits(is_soft > 0.0):
        pull, most = sqrt(new_1 * new_1 + new_2 * new_2), field(batches, base, MAX_PULL)
        kept = where(pull > most, most / pull, 1.0)
        new_1, new_2 = new_1 * kept, new_2 * kept
    set_field(batches, base, IMPULSE_1, new_1)
    set_field(batches, base, IMPULSE_2, new_2)

    on_u, angular = _by_direction(batches, base, new_2 - old_2, change_3)
    _apply(scratch, scratch.velocity, batch, _on_bodies(batches, base, new_1 - old_1, on_u, angular))


@bare_kernel
def warm_start_joints(scratch: Scratch) -> None:
    """Have the first substep repeat the last step's impulses."""
    batches = scratch.joints.fields
    for batch in range(scratch.joints.count):
        _update_rows(scratch, batch)
        on_v, on_u, angular = _accumulated(batches, batch * _STRIDE)
        _apply(
            scratch,
            scratch.previous,
            batch,
            _on_bodies(batches, batch * _STRIDE, 0.0 - on_v, 0.0 - on_u, 0.0 - angular),
        )


@bare_kernel
def solve_joints(scratch: Scratch, inverse_h: float) -> None:
    for batch in range(scratch.joints.count):
        _solve_batch(scratch, batch, inverse_h, False)


@bare_kernel
def relax_joints(scratch: Scratch, inverse_h: float) -> None:
    """Bring the rows up to date, and take back the speed that undoing an error gave."""
    batches = scratch.joints.fields
    for batch in range(scratch.joints.count):
        # The next substep repeats this one's impulses, but along the new rows.
        base = batch * _STRIDE
        on_v, on_u, angular = _accumulated(batches, base)
        old = _on_bodies(batches, base, on_v, on_u, angular)
        _update_rows(scratch, batch)
        new = _on_bodies(batches, base, on_v, on_u, angular)
        _apply(
            scratch,
            scratch.previous,
            batch,
            (old[0] - new[0], old[1] - new[1], old[2] - new[2], old[3] - new[3]),
        )

        _solve_batch(scratch, batch, inverse_h, True)
        on_v, on_u, angular = _accumulated(batches, base)
        x, y = _on_bodies(batches, base, on_v, on_u, angular)[:2]
        set_field(batches, base, TOTAL_X, field(batches, base, TOTAL_X) + x)
        set_field(batches, base, TOTAL_Y, field(batches, base, TOTAL_Y) + y)
        set_field(batches, base, TOTAL_TORQUE, field(batches, base, TOTAL_TORQUE) + angular)
