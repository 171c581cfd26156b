"""The movers: their free flight through a step, the boxes round their paths, and their landing.

A body turns about its centre of mass, whose velocity is the body's. One of infinite mass turns about its
position.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import (
    NO_EDGE,
    Bodies,
    body_of,
    center_offset,
    inertia_of,
    is_compound,
    place_of,
    shape_of,
    shapes_of,
    size_of,
    start_movers,
)
from mini2d._collision.proxies import clear_list, note_change, set_filters
from mini2d._dynamics.restitution import pull_of
from mini2d._dynamics.workspace import ANGLE, COS, MOST_ESCAPED, NOTHING, SIN, SPIN, VX, VY, Workspace, X, Y
from mini2d._geometry.shapes import bounds_vector, length, rotated
from mini2d._geometry.surfaces import SUNK, gap_along, is_one_way
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import MAX_COORDINATE, ROUNDING
from mini2d._runtime.types import Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    lane,
    load,
    maximum,
    minimum,
    pack,
    reinterpret,
    shuffle,
    splat,
    store,
)
from mini2d._spatial.collect import halves_of
from mini2d._spatial.entries import Entries, copy_entry

SAFE_TRAVEL = 0.45  # of a min extent: a body that moves less cannot get through a solid
ROD_SKIN = 0.02  # a body that rotates is at least this share of its radius thick
_SLOW_BULLET = 16.0  # min extents a step
_MARGIN = 0.02  # of a min extent. Bodies at rest are constrained only if they are this near.
_BOUNCY_MARGIN = 0.3  # a hit may send a body that bounces any way, however slow it is

_MIXER = uint64(0x9E3779B97F4A7C15)
_lows_and_highs = shuffle(0, 1, 6, 7)


@inline
def checksum_of(bodies: Bodies, row: int) -> int:
    words = reinterpret(load(bodies.position, 2 * row, 2), uint64)
    return (lane(words, 0) * _MIXER + lane(words, 1)) * _MIXER + bodies.mask[row] + uint64(1)


@inline
def is_where_left(bodies: Bodies, row: int) -> bool:
    """Whether nothing has moved a dynamic body, or changed its mask, since the last step."""
    return bodies.checksum[uint64(row)] == checksum_of(bodies, uint64(row))


@inline
def swing_of(mover: Record) -> float:
    """How far its turn may take a point of its surface from where it would be without."""
    return min(abs(mover.turn), 2.0) * mover.core_radius


@inline
def turns_fast(mover: Record) -> bool:
    return swing_of(mover) > SUNK * mover.min_extent


@inline
def is_slow_bullet(mover: Record) -> bool:
    """Whether the solver could do the work of its casts."""
    return mover.is_flying & (abs(mover.dx) + abs(mover.dy) <= _SLOW_BULLET * mover.min_extent)


@inline
def holds(outer: Vector, inner: Vector) -> bool:
    outward = pack((-1.0, -1.0, 1.0, 1.0))
    return bits(outer * outward >= inner * outward) == 15


@inline
def _box_of_moves(dx: float, dy: float, margin: float) -> Vector:
    return pack((min(dx, 0.0) - margin, min(dy, 0.0) - margin, max(dx, 0.0) + margin, max(dy, 0.0) + margin))


@inline
def _path_box(bodies: Bodies, shape: int, moves: Vector) -> Vector:
    """The box round a shape that may make any of these moves, however its new place is rounded."""
    sides = bounds_vector(shape_of(bodies, shape), 0.0, bodies.vertices) + moves
    blur = (maximum(sides, 0.0 - sides) + maximum(moves, 0.0 - moves)) * (8 * ROUNDING)
    return minimum(maximum(sides + blur * pack((-1.0, -1.0, 1.0, 1.0)), -MAX_COORDINATE), MAX_COORDINATE)


@part
def _damped_flight(rate: float, dt: float) -> tuple[float, float, float]:
    """What is left of a velocity after dt, and how far a unit of velocity and one of acceleration go."""
    lost = rate * dt
    if lost < 1e-4:
        return (
            math.exp(-lost),
            dt * (1 - lost / 2 + lost * lost / 6),
            dt * dt * (0.5 - lost / 6 + lost * lost / 24),
        )
    coasting = -math.expm1(-lost) / rate
    return math.exp(-lost), coasting, (dt - coasting) / rate


@inline
def _flight(rate: float, dt: float) -> tuple[float, float, float]:
    return _damped_flight(rate, dt) if rate > 0 else (1.0, dt, 0.5 * dt * dt)


@inline
def _start_mover(bodies: Bodies, work: Workspace, row: int, mover: Record) -> None:
    size, inverse_mass, dt = size_of(bodies, row), 1 / bodies.mass[row], work.dt
    is_movable = inverse_mass > 0
    scale = bodies.gravity_scale[row] if is_movable else 0.0
    gx = scale * work.gravity_x + inverse_mass * bodies.force[row, 0]
    gy = scale * work.gravity_y + inverse_mass * bodies.force[row, 1]
    vx, vy, spin = bodies.velocity[row, 0], bodies.velocity[row, 1], bodies.angular_velocity[row]
    kept, coasting, falling = _flight(bodies.damping[row] * is_movable, dt)
    mover.dx, mover.dy = vx * coasting + gx * falling, vy * coasting + gy * falling
    mover.vx, mover.vy = vx * kept + gx * coasting, vy * kept + gy * coasting
    mover.gx, mover.gy, mover.offset_x, mover.offset_y = gx, gy, 0.0, 0.0
    mover.min_extent, mover.inverse_mass, mover.core_radius = size.min_extent, inverse_mass, size.core_radius

    # The same for its turn.
    mover.inverse_inertia = mover.angular_acceleration = mover.spin = mover.turn = 0.0
    mover.center_x = mover.center_y = 0.0
    if (bodies.rotates[row] & is_movable) | (spin != 0):
        if not is_movable:
            mover.core_radius += length(size.center_x, size.center_y)
        else:
            mover.center_x, mover.center_y = center_offset(bodies, row)
            inertia = inertia_of(bodies, row) if bodies.rotates[row] else 0.0
            mover.inverse_inertia = 1 / inertia if inertia > 0 else 0.0
        torque = mover.angular_acceleration = mover.inverse_inertia * bodies.torque[row]
        kept, coasting, falling = _flight(bodies.angular_damping[row] * is_movable, dt)
        mover.turn, mover.spin = spin * coasting + torque * falling, spin * kept + torque * coasting


@inline
def _start_path(path: Record, mover: Record, moves: Vector) -> None:
    store(path.box, 0, moves)
    path.predicted_x, path.predicted_y, path.lift_x, path.lift_y = mover.dx, mover.dy, 0.0, 0.0
    path.is_deflected = path.is_depenetrating = path.may_hit = path.is_bent = False
    path.is_carried = path.is_sunken = path.is_stopped = False
    path.bend_time = 1.0


@inline
def _plan_path(bodies: Bodies, work: Workspace, row: int, mover: Record) -> Vector:
    """Decide how a mover is kept out of solids, and return the box of moves that its contacts cover."""
    extent, dx, dy, is_movable = mover.min_extent, mover.dx, mover.dy, mover.inverse_mass > 0
    travel, fall = abs(dx) + abs(dy), pull_of(mover) * work.dt * work.dt
    margin = _MARGIN * extent + fall + swing_of(mover)
    if bodies.restitution[row] > 0:
        margin += min(_BOUNCY_MARGIN * extent + travel, extent)
    mover.reach = margin + min(travel, extent)
    mover.per_size = 0.5 / extent if (extent > 0) & is_movable else 0.0

    # Casts can follow neither a turn nor a joint, so such a bullet is left to the solver.
    mover.is_flying = False
    if bodies.bullet[row] and (travel >= SAFE_TRAVEL * extent or not is_movable):
        mover.is_flying = not turns_fast(mover) and bodies.first_edge[row] == NO_EDGE
    mover.is_solved = not (mover.is_flying | bodies.trigger[row])
    is_odd = turns_fast(mover) | is_one_way(bodies.one_way, row) | is_compound(bodies, row)
    mover.is_plain = (
        mover.is_solved & is_movable & (extent > max(fall, ROD_SKIN * mover.core_radius)) & (not is_odd)
    )
    if mover.is_flying:  # casts give a bullet a skin
        margin += 1e-9 * travel + 1e-12 * (abs(bodies.position[row, 0]) + abs(bodies.position[row, 1]))
        if not (work.lists_flights or is_slow_bullet(mover)):
            dx = dy = 0.0
        work.bullet_count += 1
    return _box_of_moves(dx, dy, margin)


@inline
def _is_written_lift(bodies: Bodies, row: int) -> bool:
    is_written = bodies.is_written[row] & bodies.alive[row]
    return is_written and (bodies.static[row] or bodies.mass[row] == math.inf)


@part
def distance_passed(bodies: Bodies, contact: Record) -> float:
    """How far a lift has been written along the last step's normal, if wholly past its rider, or else 0."""
    first, second = halves_of(contact.key)
    a, b, x, y = body_of(bodies, first), body_of(bodies, second), contact.nx, contact.ny
    lift, rider, sign = (a, b, 1.0) if _is_written_lift(bodies, a) else (b, a, -1.0)
    if not (_is_written_lift(bodies, lift) and is_where_left(bodies, rider)):
        return 0.0
    mover, vertices = bodies.movers[place_of(bodies, rider)], bodies.vertices
    one, two = shape_of(bodies, first), shape_of(bodies, second)
    was_under = sign * (mover.gx * x + mover.gy * y) < 0
    is_beside = max(gap_along(one, two, -y, x, vertices), gap_along(one, two, y, -x, vertices)) > 0
    is_past = was_under and not is_beside and gap_along(one, two, -x, -y, vertices) >= 0
    return -gap_along(one, two, x, y, vertices) if is_past else 0.0


@bare_kernel
def _reach_for_lifts(bodies: Bodies, work: Workspace) -> None:
    """Stretch the boxes of the riders that a written lift has passed, so that they keep their contacts."""
    has_writes = False
    for row in range(uint64(bodies.count)):
        has_writes |= bodies.is_written[row]
    for contact in bodies.cached[: bodies.cached_count if has_writes else 0]:
        first, second = halves_of(contact.key)
        a, b = body_of(bodies, first), body_of(bodies, second)
        is_a_lift = _is_written_lift(bodies, a)
        if not (contact.is_solid and (is_a_lift or _is_written_lift(bodies, b))):
            continue
        way = distance_passed(bodies, contact) * (1.0 if is_a_lift else -1.0)
        if way != 0:
            box = work.paths[place_of(bodies, b if is_a_lift else a)].box
            store(box, 0, load(box, 0, 4) + _box_of_moves(way * contact.nx, way * contact.ny, 0.0))
            work.has_lifts = True


@bare_kernel
def predict(bodies: Bodies, work: Workspace) -> None:
    """Set the awake bodies in free flight, and list the boxes round their paths in `bodies.swept`."""
    work.has_triggers = work.is_crowded = work.has_lifts = work.has_depenetration = work.has_broken = False
    work.bullet_count, work.impact_count, work.lists_flights = 0, 0, work.bullet_pause == 0
    count, asleep, mover_rows = uint64(0), bodies.asleep, bodies.mover_rows
    for row in bodies.dynamic_rows[: bodies.dynamic_count]:
        mover_rows[count] = row
        count += uint64(not asleep[uint64(row)])
    start_movers(bodies, int64(count))
    work.nodes[count].is_movable, work.nodes[count].first = False, NOTHING
    _start_path(work.paths[count], bodies.movers[count], splat(0.0, 4))
    for place in range(count):
        row, mover, node = uint64(mover_rows[place]), bodies.movers[place], work.nodes[place]
        _start_mover(bodies, work, row, mover)
        _start_path(work.paths[place], mover, _plan_path(bodies, work, row, mover))
        node.is_movable, node.first = mover.inverse_mass > 0, NOTHING
    for place in range(count):
        bodies.places[uint64(mover_rows[place])] = place
    _reach_for_lifts(bodies, work)

    # A few sleepers are listed where they lie. For many, it is cheaper to look them up.
    work.sleeper_count = bodies.dynamic_count - int64(count)
    work.probes_sleepers = work.sleeper_count > int64(count) + 32
    rows = (
        mover_rows[:count]
        if work.probes_sleepers or not count
        else bodies.dynamic_rows[: bodies.dynamic_count]
    )
    swept, size, place = bodies.swept, uint64(0), uint64(0)
    clear_list(swept)
    for signed_row in rows:
        row = uint64(signed_row)
        path = work.paths[count if asleep[row] else place]
        moves, path.first_swept = load(path.box, 0, 4), size
        place += uint64(not asleep[row])
        for shape in range(*shapes_of(bodies, row)):
            store(swept.boxes, 4 * size, _path_box(bodies, shape, moves))
            swept.refs[size] = shape
            set_filters(bodies, row, swept, size)
            size += uint64(1)
    swept.size = size


@bare_kernel
def leave_bullets_to_solver(bodies: Bodies, work: Workspace) -> None:
    """Leave to the solver each slow bullet near a body that has joints or turns fast, such as a flipper."""
    for key in work.keys[: work.key_count]:
        first, second = halves_of(key)
        for own, other in ((first, second), (second, first)):
            row, other_row = body_of(bodies, own), body_of(bodies, other)
            if bodies.static[other_row] or bodies.trigger[row] or bodies.trigger[other_row]:
                break
            bullet, target = bodies.movers[place_of(bodies, row)], bodies.movers[place_of(bodies, other_row)]
            may_swing = bodies.first_edge[other_row] != NO_EDGE or turns_fast(target)
            if may_swing and is_slow_bullet(bullet) and min(bullet.inverse_mass, target.inverse_mass) > 0:
                bullet.is_flying, bullet.is_solved = False, True
                work.bullet_count -= 1


@inline
def note_escaped(swept: Entries, at: int, escaped: Entries) -> None:
    if escaped.size < MOST_ESCAPED:
        copy_entry(swept, at, escaped, escaped.size, 0)
    escaped.size += 1


@bare_kernel
def cover_paths(bodies: Bodies, work: Workspace, have_flown: bool) -> bool:
    """Give new boxes to the movers that have left theirs, and say whether any has.

    A bullet's own casts follow its path, so once it has flown, it needs a box round its end alone.
    """
    swept, escaped = bodies.swept, work.kept.escaped
    escaped.size, work.needs_guard = 0, False
    for place in range(uint64(bodies.mover_count)):
        mover, path = bodies.movers[place], work.paths[place]
        work.needs_guard |= path.is_deflected | turns_fast(mover)
        swing, box = swing_of(mover), load(path.box, 0, 4)
        moves = _box_of_moves(mover.dx, mover.dy, swing)
        if mover.is_flying:
            moves = pack((mover.dx - swing, mover.dy - swing, mover.dx + swing, mover.dy + swing))
        if holds(box, moves) or (mover.is_flying and not have_flown):
            continue
        if not mover.is_flying:
            moves = _lows_and_highs(minimum(box, moves), maximum(box, moves))
        store(path.box, 0, moves)
        first, stop = shapes_of(bodies, bodies.mover_rows[place])
        for shape in range(first, stop):
            at = path.first_swept + shape - first
            store(swept.boxes, 4 * at, _path_box(bodies, shape, moves))
            note_escaped(swept, at, escaped)
    return escaped.size > 0


@inline
def _exact(value: float) -> float:
    """As `rotations` has it, so that quarter turns leave boxes flush."""
    return value if abs(value) >= 1e-15 else 0.0


@bare_kernel
def exchange_states(bodies: Bodies, work: Workspace) -> None:
    """Swap the movers' states in the world with `work.states`, so that a second call undoes the first."""
    for place in range(bodies.mover_count):
        row, state = uint64(bodies.mover_rows[place]), work.states[place]
        for column, at in ((bodies.position, X), (bodies.velocity, VX), (bodies.rotation, COS)):
            pair = load(column, 2 * row, 2)
            store(column, 2 * row, load(state, at, 2))
            store(state, at, pair)
        bodies.angle[row], state[ANGLE] = state[ANGLE], bodies.angle[row]
        bodies.angular_velocity[row], state[SPIN] = state[SPIN], bodies.angular_velocity[row]
    bodies.is_trial = not bodies.is_trial

    # Among many sleepers, the dynamic layer is worth keeping.
    layer = bodies.space.dynamic
    layer.is_outdated |= bodies.is_padded | ((bodies.mover_count > 0) & (not work.probes_sleepers))
    bodies.is_padded = False
    for place in range(0 if layer.is_outdated else bodies.mover_count):
        note_change(bodies, int64(bodies.mover_rows[place]), bodies.mover_count)


@bare_kernel
def land(bodies: Bodies, work: Workspace) -> bool:
    """Put the movers' ends in the world, on trial, unless one would be out of range."""
    for place in range(bodies.mover_count):
        row, mover, state = uint64(bodies.mover_rows[place]), bodies.movers[place], work.states[place]
        dx, dy, cos, sin = mover.dx, mover.dy, bodies.rotation[row, 0], bodies.rotation[row, 1]
        angle = bodies.angle[row] + mover.turn
        if angle != bodies.angle[row]:
            cos, sin = _exact(math.cos(angle)), _exact(math.sin(angle))
            if mover.inverse_mass > 0:  # its position swings round its centre of mass
                center_x, center_y = rotated(bodies.size[row].center_x, bodies.size[row].center_y, cos, sin)
                dx, dy = dx + (mover.center_x - center_x), dy + (mover.center_y - center_y)
        state[X], state[Y] = bodies.position[row, 0] + dx, bodies.position[row, 1] + dy
        state[VX], state[VY], state[COS], state[SIN] = mover.vx, mover.vy, cos, sin
        state[ANGLE], state[SPIN] = angle, mover.spin
        mover.swing = (
            swing_of(mover) + 1e-6 * mover.min_extent + 64 * ROUNDING * (abs(state[X]) + abs(state[Y]))
        )
        values = load(state, 0, 8)
        if bits((values <= MAX_COORDINATE) & (values >= -MAX_COORDINATE)) != 255:
            work.refused_row = row
            return False
    exchange_states(bodies, work)
    return True
