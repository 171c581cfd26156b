"""Moves constrained bodies through a step, in substeps: bounce, kick, push out, drift, relax."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of
from mini2d._geometry.surfaces import SLOWEST_BOUNCE, rebound
from mini2d._motion.batches import (
    FIELDS,
    FRICTION,
    GAP,
    NORMAL_IMPULSE,
    NX,
    NY,
    RECOVERY,
    SHARE,
    TANGENT_IMPULSE,
    TOP_SPEED,
    TOTAL,
    push_out,
    relax,
)
from mini2d._motion.constraints import pair_extent
from mini2d._motion.islands import EVERY_ISLAND, FEWEST_SUBSTEPS
from mini2d._motion.movers import pull_of
from mini2d._motion.workspace import PUSHED, Workspace
from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Ints, Record, Records
from mini2d._runtime.vector import bits, load, lowest_bit, shuffle, store
from mini2d._spatial.collect import halves_of

_COLOURS = 64  # constraints that find none free get a batch each
_RUN = 2048  # constraints whose colours are solved together, so that their bodies stay in the cache
_LENT = 0.01  # the most speed that an overlap lends, in min extents a step
# It may lend more, to bear this many times its island's weight, up to this share of a min extent deep.
_RESERVE, _CRUSHED = 1.5, 0.5
# Islands with substeps to spare trade some stiffness for damping, so that a weight lands dead.
_LEAK, _SPARE_LEAK = 0.12, 0.25
_MOST_SHIFTS = 16  # substeps' worth of shifting in a step, so that an overlap never pops
_BOUNCE_SWEEPS = 16

_swapped = shuffle(1, 0)


@part
def _colour(plan: Ints, constraints: Records, chosen: Ints, taken: Bits, colours: Ints) -> None:
    """Give each chosen constraint a colour that no other constraint of its pushable bodies has."""
    for at in range(len(chosen)):
        constraint = constraints[uint64(chosen[at])]
        a, b = constraint.a, constraint.b
        taken_a, taken_b = taken[a], taken[b]
        free = ~(taken_a | taken_b) & ((taken_a | taken_b) + uint64(1))
        taken_a |= free if plan[a] != EVERY_ISLAND else uint64(0)
        taken_b |= free if plan[b] != EVERY_ISLAND else uint64(0)
        taken[a], taken[b] = taken_a, taken_b
        colours[at] = lowest_bit(free)


@part
def _seat(slots: Ints, starts: Ints, sizes: Ints, batches: int) -> int:
    """Turn colours into slots, batch times LANES plus lane, after `batches` others. Returns the new count."""
    used = 0
    for colour in slots:
        used = max(used, colour + 1)
    for colour in range(used):
        starts[colour] = 0
    for colour in slots:
        starts[uint64(colour)] += 1
    for colour in range(used):
        left, starts[colour] = starts[colour], batches * LANES
        while left:
            sizes[batches] = 1 if colour == _COLOURS else min(left, LANES)
            left, batches = left - sizes[batches], batches + 1
    for at in range(len(slots)):
        colour = uint64(slots[at])
        slots[at] = starts[colour]
        starts[colour] += LANES if colour == _COLOURS else 1
    return batches


@inline
def _split(slot: int) -> tuple[int, int]:
    return uint64(slot) // uint64(LANES), uint64(slot) % uint64(LANES)


@part
def _pad(sizes: Ints, still: int, batches: Floats, ends: Ints, pushed: Bits) -> None:
    """Make the lanes that no constraint takes do nothing."""
    for batch in range(len(batches)):
        pushed[batch] = 0
        for lane in range(sizes[batch], LANES):
            ends[batch, 0, lane] = ends[batch, 1, lane] = 4 * still
            for field in range(FIELDS):
                batches[batch, field, lane] = 0.0


@part
def _fill(
    movers: Records,
    constraints: Records,
    chosen: Ints,
    slots: Ints,
    dt: float,
    h: float,
    leak: float,
    batches: Floats,
    ends: Ints,
) -> None:
    lent, crushed = _LENT / dt, _CRUSHED * RECOVERY / h
    for at in range(len(chosen)):
        constraint, (batch, lane) = constraints[uint64(chosen[at])], _split(slots[at])
        a, b = movers[constraint.a], movers[constraint.b]
        ends[batch, 0, lane], ends[batch, 1, lane] = 4 * constraint.a, 4 * constraint.b
        batches[batch, NX, lane], batches[batch, NY, lane] = constraint.nx, constraint.ny
        batches[batch, SHARE, lane] = a.inverse_mass / (a.inverse_mass + b.inverse_mass)
        batches[batch, FRICTION, lane], batches[batch, GAP, lane] = constraint.friction, constraint.gap
        batches[batch, NORMAL_IMPULSE, lane], batches[batch, TANGENT_IMPULSE, lane] = (
            constraint.normal_impulse * h,
            constraint.tangent_impulse * h,
        )
        batches[batch, TOTAL, lane] = 0.0
        bearing = _RESERVE * leak * h * max(a.burden, b.burden) * (a.inverse_mass + b.inverse_mass)
        extent = max(pair_extent(a, b), -constraint.gap)
        batches[batch, TOP_SPEED, lane] = lent * extent + min(bearing, crushed * extent)


@inline
def _jolt(state: Floats, memory: Floats, place: int, x: float, y: float, time: float) -> None:
    """Change a velocity as from `time` into the substep."""
    state[place, 0] += x
    state[place, 1] += y
    memory[place, 0] += x
    memory[place, 1] += y
    state[place, 2] -= x * time
    state[place, 3] -= y * time


@inline
def _restitution(bodies: Bodies, constraint: Record) -> float:
    first, second = halves_of(constraint.key)
    return max(bodies.restitution[body_of(bodies, first)], bodies.restitution[body_of(bodies, second)])


@part
def _bounce(
    bodies: Bodies,
    constraints: Records,
    bouncy: Ints,
    state: Floats,
    memory: Floats,
    dt: float,
    h: float,
    now: float,
    times: Floats,
) -> None:
    """Bounce the pairs that meet in this substep, one at a time, which can never add energy."""
    movers = bodies.movers
    for sweep in range(_BOUNCE_SWEEPS):
        is_quiet = True
        for turn in range(len(bouncy)):
            index = uint64(bouncy[len(bouncy) - 1 - turn if sweep & 1 else turn])
            constraint = constraints[index]
            a, b, nx, ny = uint64(constraint.a), uint64(constraint.b), constraint.nx, constraint.ny
            one, two = movers[a], movers[b]
            vx, vy = state[b, 0] - state[a, 0], state[b, 1] - state[a, 1]
            closing = -(vx * nx + vy * ny)
            pull = max(pull_of(one), pull_of(two))
            if closing <= SLOWEST_BOUNCE * pull * dt:
                continue
            gap = max(
                constraint.gap + (state[b, 2] - state[a, 2]) * nx + (state[b, 3] - state[a, 3]) * ny, 0.0
            )
            if gap > (closing + 2 * pull * h) * h:
                continue
            speed = math.sqrt(closing * closing - 2 * gap * ((two.gx - one.gx) * nx + (two.gy - one.gy) * ny))
            push = (1 + _restitution(bodies, constraint)) * speed
            x, y = rebound(vx, vy, nx, ny, push, constraint.friction)
            share, time = (
                one.inverse_mass / (one.inverse_mass + two.inverse_mass),
                2 * gap / (closing + speed),
            )
            _jolt(state, memory, a, -share * x, -share * y, time)
            _jolt(state, memory, b, (1 - share) * x, (1 - share) * y, time)
            constraint.total += push
            times[index], is_quiet = min(times[index], (now + time) / dt, 1.0), False
        if is_quiet:
            return


@part
def _kick(members: Ints, state: Floats, memory: Floats) -> None:
    """Repeat the last substep's change of velocity: gravity and every push, without visiting them."""
    for place in members:
        velocity = load(state, 4 * place, 2)
        store(state, 4 * place, velocity + (velocity - load(memory, 4 * place, 2)))
        store(memory, 4 * place, velocity)


@part
def _drift(members: Ints, state: Floats, memory: Floats, h: float) -> None:
    """A body that nothing but gravity has touched follows its parabola exactly."""
    for place in members:
        velocity, fall = load(state, 4 * place, 2), load(memory, 4 * place + 2, 2)
        stray, scale = velocity - load(memory, 4 * place, 2) - fall, fall * fall
        is_free = bits(stray * stray <= (scale + _swapped(scale, scale)) * 1e-12) == 3
        mean = velocity - fall * (0.5 * is_free)
        store(state, 4 * place + 2, load(state, 4 * place + 2, 2) + mean * h)


@part
def _hold_back(movers: Records, constraints: Records, grounded: Ints) -> None:
    """However hard others press on a body, it goes only so deep into what cannot be pushed."""
    for at in range(len(grounded)):
        constraint = constraints[uint64(grounded[at])]
        a, b = movers[constraint.a], movers[constraint.b]
        body, sign = (b, 1.0) if b.inverse_mass > 0 else (a, -1.0)
        gap = constraint.gap + (b.dx - a.dx) * constraint.nx + (b.dy - a.dy) * constraint.ny
        excess = min(constraint.gap, -_CRUSHED * body.min_extent) - gap
        if excess > 0 and body.min_extent > 0:
            body.dx += sign * excess * constraint.nx
            body.dy += sign * excess * constraint.ny


@kernel
def solve(bodies: Bodies, work: Workspace, plan: Ints, pushes: Floats, substeps: int, dt: float) -> int:
    """Move the islands that take `substeps`, and flag what pushes. Returns the next number, or 0."""
    movers, constraints = bodies.movers[: bodies.mover_count + 1], work.constraints[: work.constraint_count]
    times, room = work.times, work.room
    h, count, leak = dt / substeps, len(movers), _LEAK if substeps == FEWEST_SUBSTEPS else _SPARE_LEAK
    # `memory` has the velocity before the last kick, then what gravity adds in a substep.
    state, memory = np.empty((count, 4)), np.empty((count, 4))
    members, taken = np.empty(count, np.int64), np.empty(count, np.uint64)
    size = following = int64(0)
    for place in range(count):
        mover, wanted = movers[place], plan[place]
        if wanted > substeps and (following == 0 or wanted < following):
            following = wanted
        if wanted == substeps or wanted == EVERY_ISLAND or place == count - 1:  # noqa: SIM109
            state[place, 0], state[place, 1] = mover.vx - dt * mover.gx, mover.vy - dt * mover.gy
            state[place, 2] = state[place, 3] = 0.0
            memory[place, 0] = state[place, 0] - (mover.gx + pushes[place, 0]) * h
            memory[place, 1] = state[place, 1] - (mover.gy + pushes[place, 1]) * h
            memory[place, 2], memory[place, 3] = mover.gx * h, mover.gy * h
            members[size], taken[place] = place, 0
            size += 1
    members = members[:size]

    chosen, bouncy = np.empty(len(constraints), np.int64), np.empty(len(constraints), np.int64)
    grounded = np.empty(len(constraints), np.int64)
    size = bounces = grounds = int64(0)
    for index in range(len(constraints)):
        constraint = constraints[index]
        if max(plan[constraint.a], plan[constraint.b]) == substeps:
            chosen[size], times[index], constraint.total = index, math.inf, 0.0
            size += 1
            if min(plan[constraint.a], plan[constraint.b]) == EVERY_ISLAND:
                grounded[grounds] = index
                grounds += 1
            if _restitution(bodies, constraint) > 0:
                bouncy[bounces] = index
                bounces += 1
    chosen, bouncy = chosen[:size], bouncy[:bounces]

    slots, sizes, starts = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(_COLOURS + 1, np.int64),
    )
    _colour(plan, constraints, chosen, taken, slots)
    total = int64(0)
    for start in range(0, size, _RUN):
        total = _seat(slots[start : start + _RUN], starts, sizes, total)
    words = total * FIELDS * LANES
    batches = (room[:words] if words <= len(room) else np.empty(words)).reshape((total, FIELDS, LANES))
    ends = np.empty((total, 2, LANES), np.uint32)
    pushed, rate = np.empty(total, np.uint64), 1 / h
    _pad(sizes, count - 1, batches, ends, pushed)
    _fill(movers, constraints, chosen, slots, dt, h, leak, batches, ends)

    pace = rate, leak, h * min(_MOST_SHIFTS / substeps, 1.0)
    for substep in range(substeps):
        _bounce(bodies, constraints, bouncy, state, memory, dt, h, substep * h, times)
        _kick(members, state, memory)
        push_out(batches, ends, state, pace, pushed)
        _drift(members, state, memory, h)
        relax(batches, ends, state, pace, pushed)

    for at in range(size):
        index, (batch, lane) = uint64(chosen[at]), _split(slots[at])
        constraints[index].normal_impulse = batches[batch, NORMAL_IMPULSE, lane] * rate
        constraints[index].tangent_impulse = batches[batch, TANGENT_IMPULSE, lane] * rate
        constraints[index].total += batches[batch, TOTAL, lane]
        times[index] = min(times[index], PUSHED if (pushed[batch] >> lane) & uint64(1) else math.inf)
    for member in members:
        mover = movers[member]
        if mover.inverse_mass > 0:
            mover.vx, mover.vy = state[member, 0], state[member, 1]
            mover.dx, mover.dy = state[member, 2], state[member, 3]
    _hold_back(movers, constraints, grounded[:grounds])
    return following
