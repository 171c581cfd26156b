"""Bounces, which are resolved pair by pair at their time of impact. That can never add energy."""

import math

from numba import uint64

from mini2d._collision.bodies import Bodies, body_of
from mini2d._geometry.surfaces import SLOWEST_BOUNCE, rebound
from mini2d._motion.movers import pull_of
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Record
from mini2d._spatial.collect import halves_of

_SWEEPS = 16


@inline
def restitution_of(bodies: Bodies, constraint: Record) -> float:
    first, second = halves_of(constraint.key)
    return max(bodies.restitution[body_of(bodies, first)], bodies.restitution[body_of(bodies, second)])


@inline
def _jolt(work: Workspace, seat: int, x: float, y: float, time: float) -> None:
    """Change a velocity as from `time` into the substep."""
    state, memory = work.state, work.memory
    state[seat, 0] += x
    state[seat, 1] += y
    memory[seat, 0] += x
    memory[seat, 1] += y
    state[seat, 2] -= x * time
    state[seat, 3] -= y * time


@inline
def _bounce(bodies: Bodies, work: Workspace, at: int, now: float, h: float, dt: float) -> bool:
    """Bounce a pair if it meets in the substep of length `h` that starts `now`."""
    index, (a, b), state = uint64(work.order[at]), halves_of(work.pairs[at]), work.state
    constraint = work.constraints[index]
    one, two, nx, ny = bodies.movers[constraint.a], bodies.movers[constraint.b], constraint.nx, constraint.ny
    vx, vy = state[b, 0] - state[a, 0], state[b, 1] - state[a, 1]
    closing, pull = -(vx * nx + vy * ny), max(pull_of(one), pull_of(two))
    gap = max(constraint.gap + (state[b, 2] - state[a, 2]) * nx + (state[b, 3] - state[a, 3]) * ny, 0.0)
    if (closing <= SLOWEST_BOUNCE * pull * dt) | (gap > (closing + 2 * pull * h) * h):
        return False
    square = closing * closing - 2 * gap * ((two.gx - one.gx) * nx + (two.gy - one.gy) * ny)
    if square <= 0:  # gravity turns it back first
        return False
    speed = math.sqrt(square)
    push, time = (1 + restitution_of(bodies, constraint)) * speed, 2 * gap / (closing + speed)
    x, y = rebound(vx, vy, nx, ny, push, constraint.friction)
    share = one.inverse_mass / (one.inverse_mass + two.inverse_mass)
    _jolt(work, a, -share * x, -share * y, time)
    _jolt(work, b, (1 - share) * x, (1 - share) * y, time)
    work.totals[index] += push
    work.times[index] = min(work.times[index], (now + time) / dt, 1.0)
    return True


@bare_kernel
def bounce_group(bodies: Bodies, work: Workspace, first: int, substep: int, dt: float) -> None:
    """Sweep to and fro over the bouncy pairs of the group that starts at a block, until none is to meet."""
    stop, h = work.blocks[first].group_stop, dt / work.blocks[first].substeps
    for sweep in range(_SWEEPS):
        is_quiet = True
        for number in range(first, stop):
            block = work.blocks[first + stop - 1 - number if sweep & 1 else number]
            for turn in range(block.bouncy):
                at = work.bouncy[uint64(block.first + (block.bouncy - 1 - turn if sweep & 1 else turn))]
                is_quiet &= not _bounce(bodies, work, uint64(at), substep * h, h, dt)
        if is_quiet:
            return
