"""Moves linked bodies through a step, in substeps: bounce, kick, push out, drift, relax."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._runtime.compile import inline, kernel, step
from mini2d._runtime.vector import bits, load, lowest_bit, shuffle, store
from mini2d._world.contact_kernels import rows_of
from mini2d._world.motion.batches import (
    DRAG,
    FIELDS,
    FRICTION,
    GAP,
    LANES,
    NX,
    NY,
    PUSH,
    RECOVERY,
    SHARE,
    TOP_SPEED,
    push_out,
    relax,
)
from mini2d._world.motion.islands import EVERY_ISLAND, FEWEST_SUBSTEPS
from mini2d._world.motion.links import pair_girth
from mini2d._world.motion.movers import Records, pull_of
from mini2d._world.motion.surfaces import SLOWEST_BOUNCE, rebound

_COLOURS = 64  # links that find none free get a batch each
_RUN = 2048  # links whose colours are solved together, so that their bodies stay in the cache
_LENT = 0.01  # the most speed that an overlap lends, in girths a step
# A link may lend more, to bear this many times its island's weight, up to this share of a girth deep.
_RESERVE, _CRUSHED = 1.5, 0.5
# Islands with substeps to spare trade some stiffness for damping, so that a weight lands dead.
_LEAK, _SPARE_LEAK = 0.12, 0.25
_MOST_SHIFTS = 16  # substeps' worth of shifting in a step, so that an overlap never pops
_BOUNCE_SWEEPS = 16

_swapped = shuffle(1, 0)


@step
def _colour(plan: Ints, links: Records, chosen: Ints, taken: Bits, colours: Ints) -> None:
    """Give each chosen link a colour that no other link of its pushable bodies has."""
    for at in range(len(chosen)):
        link = links[uint64(chosen[at])]
        a, b = link.a, link.b
        taken_a, taken_b = taken[a], taken[b]
        free = ~(taken_a | taken_b) & ((taken_a | taken_b) + uint64(1))
        taken_a |= free if plan[a] != EVERY_ISLAND else uint64(0)
        taken_b |= free if plan[b] != EVERY_ISLAND else uint64(0)
        taken[a], taken[b] = taken_a, taken_b
        colours[at] = lowest_bit(free)


@step
def _seat(slots: Ints, starts: Ints, sizes: Ints, batches: int) -> int:
    """Turn colours into slots, batch times LANES plus lane, after `batches` others. Returns the new count."""
    for colour in range(_COLOURS + 1):
        starts[colour] = 0
    for colour in slots:
        starts[uint64(colour)] += 1
    for colour in range(_COLOURS + 1):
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


@step
def _pad(sizes: Ints, still: int, batches: Floats, ends: Ints, pushed: Bits) -> None:
    """Make the lanes that no link takes do nothing."""
    for batch in range(len(batches)):
        pushed[batch] = 0
        for lane in range(sizes[batch], LANES):
            ends[batch, 0, lane] = ends[batch, 1, lane] = 4 * still
            for field in range(FIELDS):
                batches[batch, field, lane] = 0.0


@step
def _fill(
    movers: Records,
    links: Records,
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
        link, (batch, lane) = links[uint64(chosen[at])], _split(slots[at])
        a, b = movers[link.a], movers[link.b]
        ends[batch, 0, lane], ends[batch, 1, lane] = 4 * link.a, 4 * link.b
        batches[batch, NX, lane], batches[batch, NY, lane] = link.nx, link.ny
        batches[batch, SHARE, lane] = a.inverse_mass / (a.inverse_mass + b.inverse_mass)
        batches[batch, FRICTION, lane], batches[batch, GAP, lane] = link.friction, link.gap
        batches[batch, PUSH, lane], batches[batch, DRAG, lane] = link.load * h, link.drag * h
        bearing = _RESERVE * leak * h * max(a.burden, b.burden) * (a.inverse_mass + b.inverse_mass)
        girth = max(pair_girth(a, b), -link.gap)
        batches[batch, TOP_SPEED, lane] = lent * girth + min(bearing, crushed * girth)


@inline
def _jolt(state: Floats, memory: Floats, place: int, x: float, y: float, time: float) -> None:
    """Change a velocity as from `time` into the substep."""
    state[place, 0] += x
    state[place, 1] += y
    memory[place, 0] += x
    memory[place, 1] += y
    state[place, 2] -= x * time
    state[place, 3] -= y * time


@step
def _bounce(
    movers: Records,
    links: Records,
    bouncy: Ints,
    restitution: Floats,
    state: Floats,
    memory: Floats,
    dt: float,
    h: float,
    struck: Flags,
) -> None:
    """Bounce the pairs that meet in this substep, one at a time, which can never add energy."""
    for sweep in range(_BOUNCE_SWEEPS):
        is_quiet = True
        for turn in range(len(bouncy)):
            index = uint64(bouncy[len(bouncy) - 1 - turn if sweep & 1 else turn])
            link = links[index]
            a, b, nx, ny = uint64(link.a), uint64(link.b), link.nx, link.ny
            one, two = movers[a], movers[b]
            vx, vy = state[b, 0] - state[a, 0], state[b, 1] - state[a, 1]
            closing = -(vx * nx + vy * ny)
            pull = max(pull_of(one), pull_of(two))
            if closing <= SLOWEST_BOUNCE * pull * dt:
                continue
            gap = max(link.gap + (state[b, 2] - state[a, 2]) * nx + (state[b, 3] - state[a, 3]) * ny, 0.0)
            if gap > (closing + 2 * pull * h) * h:
                continue
            speed = math.sqrt(closing * closing - 2 * gap * ((two.gx - one.gx) * nx + (two.gy - one.gy) * ny))
            row_a, row_b = rows_of(link.key)
            push = (1 + max(restitution[row_a], restitution[row_b])) * speed
            x, y = rebound(vx, vy, nx, ny, push, link.friction)
            share, time = (
                one.inverse_mass / (one.inverse_mass + two.inverse_mass),
                2 * gap / (closing + speed),
            )
            _jolt(state, memory, a, -share * x, -share * y, time)
            _jolt(state, memory, b, (1 - share) * x, (1 - share) * y, time)
            struck[index], is_quiet = True, False
        if is_quiet:
            return


@step
def _kick(members: Ints, state: Floats, memory: Floats) -> None:
    """Repeat the last substep's change of velocity: gravity and every link's push, without visiting them."""
    for place in members:
        velocity = load(state, 4 * place, 2)
        store(state, 4 * place, velocity + (velocity - load(memory, 4 * place, 2)))
        store(memory, 4 * place, velocity)


@step
def _drift(members: Ints, state: Floats, memory: Floats, h: float) -> None:
    """A body that nothing but gravity has touched follows its parabola exactly."""
    for place in members:
        velocity, fall = load(state, 4 * place, 2), load(memory, 4 * place + 2, 2)
        stray, scale = velocity - load(memory, 4 * place, 2) - fall, fall * fall
        is_free = bits(stray * stray <= (scale + _swapped(scale, scale)) * 1e-12) == 3
        mean = velocity - fall * (0.5 * is_free)
        store(state, 4 * place + 2, load(state, 4 * place + 2, 2) + mean * h)


@step
def _hold_back(movers: Records, links: Records, grounded: Ints) -> None:
    """However hard others press on a body, it goes only so deep into what cannot be pushed."""
    for at in range(len(grounded)):
        link = links[uint64(grounded[at])]
        a, b = movers[link.a], movers[link.b]
        body, sign = (b, 1.0) if b.inverse_mass > 0 else (a, -1.0)
        gap = link.gap + (b.dx - a.dx) * link.nx + (b.dy - a.dy) * link.ny
        excess = min(link.gap, -_CRUSHED * body.girth) - gap
        if excess > 0 and body.girth > 0:
            body.dx += sign * excess * link.nx
            body.dy += sign * excess * link.ny


@kernel
def solve(
    movers: Records,
    links: Records,
    restitution: Floats,
    plan: Ints,
    pushes: Floats,
    substeps: int,
    dt: float,
    struck: Flags,
    room: Floats,
) -> int:
    """Move the islands that take `substeps`, and flag the links that push. Returns the next number, or 0."""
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

    chosen, bouncy = np.empty(len(links), np.int64), np.empty(len(links), np.int64)
    grounded = np.empty(len(links), np.int64)
    size = bounces = grounds = int64(0)
    for index in range(len(links)):
        link = links[index]
        if max(plan[link.a], plan[link.b]) == substeps:
            row_a, row_b = rows_of(link.key)
            chosen[size], struck[index] = index, False
            size += 1
            if min(plan[link.a], plan[link.b]) == EVERY_ISLAND:
                grounded[grounds] = index
                grounds += 1
            if restitution[row_a] + restitution[row_b] > 0:
                bouncy[bounces] = index
                bounces += 1
    chosen, bouncy = chosen[:size], bouncy[:bounces]

    slots, sizes, starts = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(_COLOURS + 1, np.int64),
    )
    _colour(plan, links, chosen, taken, slots)
    total = int64(0)
    for start in range(0, size, _RUN):
        total = _seat(slots[start : start + _RUN], starts, sizes, total)
    words = total * FIELDS * LANES
    batches = (room[:words] if words <= len(room) else np.empty(words)).reshape((total, FIELDS, LANES))
    ends = np.empty((total, 2, LANES), np.uint32)
    pushed, rate = np.empty(total, np.uint64), 1 / h
    _pad(sizes, count - 1, batches, ends, pushed)
    _fill(movers, links, chosen, slots, dt, h, leak, batches, ends)

    pace = rate, leak, h * min(_MOST_SHIFTS / substeps, 1.0)
    for _ in range(substeps):
        _bounce(movers, links, bouncy, restitution, state, memory, dt, h, struck)
        _kick(members, state, memory)
        push_out(batches, ends, state, pace, pushed)
        _drift(members, state, memory, h)
        relax(batches, ends, state, pace, pushed)

    for at in range(size):
        index, (batch, lane) = uint64(chosen[at]), _split(slots[at])
        links[index].load = batches[batch, PUSH, lane] * rate
        links[index].drag = batches[batch, DRAG, lane] * rate
        struck[index] |= (pushed[batch] >> lane) & uint64(1) != 0
    for member in members:
        mover = movers[member]
        if mover.inverse_mass > 0:
            mover.vx, mover.vy = state[member, 0], state[member, 1]
            mover.dx, mover.dy = state[member, 2], state[member, 3]
    _hold_back(movers, links, grounded[:grounds])
    return following
