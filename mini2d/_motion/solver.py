"""Moves the blocks' bodies through a step, in substeps: bounce, kick, push out, drift, relax."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from numba import uint64

from mini2d._collision.bodies import Bodies
from mini2d._motion.batches import (
    DAMPED_LEAK,
    FIELDS,
    FRICTION,
    GAP,
    LEAK,
    NORMAL_IMPULSE,
    NX,
    NY,
    RECOVERY,
    RESERVE,
    SHARE,
    STIFFNESS,
    TANGENT_IMPULSE,
    TOP_SPEED,
    TOTAL,
    push_out,
    relax,
)
from mini2d._motion.blocks import colour_block
from mini2d._motion.bounces import bounce_group, restitution_of
from mini2d._motion.holding import GIVE, review
from mini2d._motion.islands import CRUSHED, DAMPED, WEIGHTLESS, eased, firmness_of
from mini2d._motion.workspace import PUSHED, Workspace
from mini2d._runtime.compile import bare_kernel, inline, pasted
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import bits, load, pack, shuffle, splat, store
from mini2d._spatial.collect import halves_of

_LENT = 0.01  # the speed that an overlap may lend, in min extents a step, beyond what bears a weight
_MOST_SHIFTS = 16  # substeps' worth of shifting in a step, so that a pile never pops
_BRISK = 3  # without weight, overlaps are undone this much faster, since there is no spring to ring
_NEVER = -1e300  # as a top speed, it leaves a pair's velocities to its bounces
_BLOCKS_PER_PIECE = 4
_MANY = 3 * _BLOCKS_PER_PIECE  # blocks of a giant that repay a hand-over in each phase

# The phases, as bits.
_COLOUR, _FILL, _KICK, _PUSH, _RELAX, _FINISH = 1, 2, 4, 8, 16, 32

_swapped = shuffle(1, 0)


@inline
def _leak(block: Record) -> float:
    return DAMPED_LEAK if block.temper & DAMPED else LEAK


@inline
def _split(block: Record, slot: int) -> tuple[int, int]:
    return uint64(block.first_batch) + uint64(slot) // uint64(LANES), uint64(slot) % uint64(LANES)


@pasted
def _fill_seats(bodies: Bodies, work: Workspace, block: Record, dt: float) -> None:
    """`memory` has the velocity before the last kick, then what gravity adds in a substep."""
    h = dt / block.substeps
    for seat in range(block.first_seat, block.first_seat + block.seats):
        member, mover = work.members[uint64(work.seated[seat])], bodies.movers[uint64(work.seated[seat])]
        trust = work.islands[member.root].trust if member.inverse_mass > 0 else 0.0
        vx, vy = mover.vx - dt * mover.gx, mover.vy - dt * mover.gy
        before = vx - (mover.gx + trust * member.push_x) * h, vy - (mover.gy + trust * member.push_y) * h
        store(work.state, 4 * seat, pack((vx, vy, 0.0, 0.0)))
        store(work.memory, 4 * seat, pack((before[0], before[1], mover.gx * h, mover.gy * h)))


@pasted
def _fill_batches(bodies: Bodies, work: Workspace, block: Record, dt: float) -> None:
    batches, ends, h = work.batches, work.ends, dt / block.substeps
    for empty in range(block.first_batch, block.first_batch + block.batches):  # idle lanes do nothing
        work.pushed[empty] = 0
        for field in range(FIELDS):
            store(batches, (empty * FIELDS + field) * LANES, splat(0.0, LANES))
        for idle in range(LANES):
            ends[empty, 0, idle] = ends[empty, 1, idle] = 4 * block.first_seat
    bouncy, rate, leak = block.first, 1 / h, _leak(block)
    for at in range(block.first, block.first + block.count):
        index, (batch, lane) = uint64(work.order[uint64(at)]), _split(block, work.slots[uint64(at)])
        constraint, (seat_a, seat_b) = work.constraints[index], halves_of(work.pairs[uint64(at)])
        a, b = work.members[constraint.a], work.members[constraint.b]
        island, inverse_mass = (
            work.islands[a.root if a.inverse_mass > 0 else b.root],
            a.inverse_mass + b.inverse_mass,
        )
        if constraint.softness != island.softness:
            constraint.softness = eased(
                island, constraint.softness, constraint.normal_impulse, island.softness
            )
        firmness = firmness_of(island, constraint.softness)
        stiffness, restitution = RECOVERY * rate * firmness, restitution_of(bodies, constraint)
        extent = max(min(a.min_extent, b.min_extent), -constraint.gap)
        if island.weight > 0:
            lent = _LENT * extent * min(firmness, 1.0) / dt
            give = CRUSHED if min(a.inverse_mass, b.inverse_mass) > 0 else GIVE
            bearing = RESERVE * leak * h * island.weight * inverse_mass
            top = max(lent, min(lent + bearing, give * extent * stiffness))
        else:  # nothing would take a lent speed away, so overlaps are only undone in place
            top, stiffness = 0.0 if restitution < 1 else _NEVER, _BRISK * stiffness
        ends[batch, 0, lane], ends[batch, 1, lane] = 4 * seat_a, 4 * seat_b
        batches[batch, NX, lane], batches[batch, NY, lane] = constraint.nx, constraint.ny
        batches[batch, SHARE, lane], batches[batch, GAP, lane] = a.inverse_mass / inverse_mass, constraint.gap
        batches[batch, FRICTION, lane] = constraint.friction
        batches[batch, NORMAL_IMPULSE, lane] = constraint.normal_impulse * (island.trust * h)
        batches[batch, TANGENT_IMPULSE, lane] = constraint.tangent_impulse * (island.trust * h)
        batches[batch, TOP_SPEED, lane], batches[batch, STIFFNESS, lane] = top, stiffness
        work.times[index], work.totals[index] = math.inf, 0.0
        if restitution > 0:
            work.bouncy[uint64(bouncy)], bouncy = at, bouncy + 1
    block.bouncy = bouncy - block.first


@inline
def _kick(state: Floats, memory: Floats) -> None:
    """Repeat the last substep's change of velocity: gravity and every push, without visiting them."""
    for seat in range(len(state)):
        velocity = load(state, 4 * seat, 2)
        store(state, 4 * seat, velocity + (velocity - load(memory, 4 * seat, 2)))
        store(memory, 4 * seat, velocity)


@inline
def _drift(state: Floats, memory: Floats, h: float) -> None:
    """A body that nothing but gravity has touched follows its parabola exactly."""
    for seat in range(len(state)):
        velocity, fall = load(state, 4 * seat, 2), load(memory, 4 * seat + 2, 2)
        stray, scale = velocity - load(memory, 4 * seat, 2) - fall, fall * fall
        is_free = bits(stray * stray <= (scale + _swapped(scale, scale)) * 1e-12) == 3
        mean = velocity - fall * (0.5 * is_free)
        store(state, 4 * seat + 2, load(state, 4 * seat + 2, 2) + mean * h)


@pasted
def _finish(bodies: Bodies, work: Workspace, block: Record, dt: float) -> None:
    batches, state, rate = work.batches, work.state, block.substeps / dt
    for at in range(block.first, block.first + block.count):
        index, (batch, lane) = uint64(work.order[uint64(at)]), _split(block, work.slots[uint64(at)])
        constraint = work.constraints[index]
        constraint.normal_impulse = batches[batch, NORMAL_IMPULSE, lane] * rate
        constraint.tangent_impulse = batches[batch, TANGENT_IMPULSE, lane] * rate
        work.totals[index] += batches[batch, TOTAL, lane]
        has_pushed = work.pushed[batch] >> lane & uint64(1)
        work.times[index] = min(work.times[index], PUSHED if has_pushed else math.inf)
    for seat in range(block.first_seat + 1, block.first_seat + block.seats - block.guests):
        place = uint64(work.seated[seat])
        mover = bodies.movers[place]
        stray = abs(state[seat, 2] - mover.dx) + abs(state[seat, 3] - mover.dy)
        mover.vx, mover.vy, mover.dx, mover.dy = (
            state[seat, 0],
            state[seat, 1],
            state[seat, 2],
            state[seat, 3],
        )
        review(bodies, work, place, stray)


@bare_kernel
def _run(bodies: Bodies, work: Workspace, dt: float, phases: int, first: int, stop: int) -> None:
    """Take each of some blocks through some phases."""
    for number in range(first, stop):
        block = work.blocks[number]
        h, seats = dt / block.substeps, slice(block.first_seat, block.first_seat + block.seats)
        own = slice(block.first_batch, block.first_batch + block.batches)
        shifting = h if block.temper & WEIGHTLESS else h * min(_MOST_SHIFTS / block.substeps, 1.0)
        pace = 1 / h, _leak(block), shifting
        if phases & _COLOUR:
            colour_block(bodies, work, number)
        if phases & _FILL:
            _fill_seats(bodies, work, block, dt)
            _fill_batches(bodies, work, block, dt)
        if phases & _KICK:
            _kick(work.state[seats], work.memory[seats])
        if phases & _PUSH:
            push_out(work.batches[own], work.ends[own], work.state, pace, work.pushed[own])
        if phases & _RELAX:
            _drift(work.state[seats], work.memory[seats], h)
            relax(work.batches[own], work.ends[own], work.state, pace, work.pushed[own])
        if phases & _FINISH:
            _finish(bodies, work, block, dt)


@inline
def colour_blocks(bodies: Bodies, work: Workspace) -> None:
    _run(bodies, work, 1.0, _COLOUR, 0, work.block_count)


@bare_kernel
def solve_groups(bodies: Bodies, work: Workspace, dt: float, first: int, stop: int) -> None:
    """Solve the groups from one block up to another, each from start to finish.

    A border is pushed before its tiles and relaxed after them, so a tile is fetched once a substep.
    """
    while first < stop:
        end = work.blocks[first].group_stop
        _run(bodies, work, dt, _FILL, first, end)
        is_bouncy = end > first + 1 or work.blocks[first].bouncy > 0
        for substep in range(work.blocks[first].substeps):
            if is_bouncy:
                bounce_group(bodies, work, first, substep, dt)
            _run(bodies, work, dt, _KICK, first, end - 1)
            _run(bodies, work, dt, _KICK | _PUSH, end - 1, end)
            _run(bodies, work, dt, _PUSH | _RELAX, first, end - 1)
            _run(bodies, work, dt, _RELAX, end - 1, end)
        _run(bodies, work, dt, _FINISH, first, end)
        first = end


def _share(job: Callable[[int, int], None], first: int, stop: int) -> None:
    pieces = spans(stop - first, _BLOCKS_PER_PIECE)
    run_pieces(lambda span: job(first + span[0], first + span[1]), pieces)


def _giants(work: Workspace) -> tuple[int, list[tuple[int, int]]]:
    """The number of blocks of small islands, which come first, and the span of each giant's blocks."""
    stops = work.blocks["group_stop"][: work.block_count].tolist()
    groups = [(first, stop) for first, stop in pairwise([0, *sorted(set(stops))]) if stop > first + 1]
    return groups[0][0] if groups else len(stops), groups


def colour_on_threads(bodies: Bodies, work: Workspace) -> None:
    (small, giants), colour = _giants(work), partial(_run, bodies, work, 1.0, _COLOUR)
    _share(colour, 0, small)
    for first, stop in giants:
        _share(colour, first, stop - 1)
        colour(stop - 1, stop)  # the border has bodies of all the tiles


def _solve_in_lockstep(bodies: Bodies, work: Workspace, dt: float, first: int, stop: int) -> None:
    run = partial(_run, bodies, work, dt)
    _share(partial(run, _FILL), first, stop)
    for substep in range(work.blocks["substeps"][first]):
        bounce_group(bodies, work, first, substep, dt)
        _share(partial(run, _KICK), first, stop)
        run(_PUSH, stop - 1, stop)
        _share(partial(run, _PUSH | _RELAX), first, stop - 1)
        run(_RELAX, stop - 1, stop)
    _share(partial(run, _FINISH), first, stop)


def solve_on_threads(bodies: Bodies, work: Workspace, dt: float) -> None:
    """`solve_groups` for all blocks, to the same bits."""
    (small, giants), solve = _giants(work), partial(solve_groups, bodies, work, dt)
    _share(solve, 0, small)
    run_pieces(lambda group: solve(*group), [(first, stop) for first, stop in giants if stop - first < _MANY])
    for first, stop in giants:
        if stop - first >= _MANY:
            _solve_in_lockstep(bodies, work, dt, first, stop)
