"""The working copy of the dynamic bodies. The world is written only when a whole call has succeeded.

A body's place in `movers` is its place in the dynamic rows. All static bodies share one more, the last.
"""

from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from mini2d._arrays import MAX_COORDINATE, Flags, Floats, Ints
from mini2d._narrow.shape import POOL, Shapes, bounds, clamped, shape_of
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._world.motion.surfaces import girth_of

Record = Any
Records = NDArray[Any]
# The columns static, trigger, bullet, velocity, mass, gravity_scale, restitution, friction and one_way.
Traits = tuple[Flags, Flags, Flags, Floats, Floats, Floats, Floats, Floats, Floats]
TRAITS = (
    "static",
    "trigger",
    "bullet",
    "velocity",
    "mass",
    "gravity_scale",
    "restitution",
    "friction",
    "one_way",
)

# At the share t of a step, a body is `offset + t * d` from where the world has it.
MOVER = np.dtype(
    [
        ("dx", "f8"),
        ("dy", "f8"),
        ("girth", "f8"),
        ("reach", "f8"),  # it is linked to what is this near, whichever way they are heading
        ("inverse_mass", "f8"),
        ("vx", "f8"),  # at the end of the step
        ("vy", "f8"),
        ("burden", "f8"),  # the weight of its island
        ("gx", "f8"),
        ("gy", "f8"),
        ("offset_x", "f8"),
        ("offset_y", "f8"),
        ("is_flying", "?"),  # a bullet that casts, and not the solver, keep out of solids
        ("is_linkable", "?"),
    ],
    align=True,
)

SAFE_TRAVEL = 0.45  # a body that is less than this share of its girth in a solid, and moves as far, stays out
_MARGIN = 0.02  # of a girth. Bodies at rest are linked only if they are this near.


@inline
def place_of(places: Ints, static: Flags, row: int) -> int:
    return uint64(places[uint64(len(places) - 1) if static[row] else uint64(row)])


@inline
def pull_of(mover: Record) -> float:
    """At least the strength of its gravity."""
    return abs(mover.gx) + abs(mover.gy)


@bare_kernel
def predict(
    shapes: Shapes,
    traits: Traits,
    rows: Ints,
    gravity_x: float,
    gravity_y: float,
    dt: float,
    movers: Records,
    places: Ints,
    boxes: Floats,
) -> int:
    """Fill in each body's free flight, its row's place and a box round its path, and count the bullets."""
    _, trigger, bullet, velocity, mass, gravity_scale, _, _, _ = traits
    places[len(places) - 1], bullets = len(rows), 0
    for place in range(len(rows)):
        row, mover = uint64(rows[place]), movers[place]
        shape, inverse_mass = shape_of(shapes, row), 1 / mass[row]
        girth, scale = girth_of(shape, shapes[POOL]), gravity_scale[row] if inverse_mass > 0 else 0.0
        vx, vy, gx, gy = velocity[row, 0], velocity[row, 1], scale * gravity_x, scale * gravity_y
        dx, dy = (vx + 0.5 * dt * gx) * dt, (vy + 0.5 * dt * gy) * dt
        travel = abs(dx) + abs(dy)
        is_flying = bullet[row] and (travel >= SAFE_TRAVEL * girth or inverse_mass == 0)
        mover.dx, mover.dy, mover.offset_x, mover.offset_y = dx, dy, 0.0, 0.0
        mover.vx, mover.vy, mover.gx, mover.gy = vx + dt * gx, vy + dt * gy, gx, gy
        mover.girth, mover.inverse_mass = girth, inverse_mass
        mover.is_flying, mover.is_linkable = is_flying, not (is_flying or trigger[row])
        margin = _MARGIN * girth + pull_of(mover) * dt * dt
        mover.reach = margin + min(travel, girth)
        if is_flying:
            dx = dy = 0.0
        left, low, right, high = bounds(shape, margin, shapes[POOL])
        boxes[place, 0], boxes[place, 1] = clamped(left + min(dx, 0.0)), clamped(low + min(dy, 0.0))
        boxes[place, 2], boxes[place, 3] = clamped(right + max(dx, 0.0)), clamped(high + max(dy, 0.0))
        places[row] = place
        bullets += bullet[row]
    still = movers[len(rows)]
    still.dx = still.dy = still.offset_x = still.offset_y = still.vx = still.vy = still.gx = still.gy = 0.0
    still.girth = still.reach = still.inverse_mass = 0.0
    still.is_flying, still.is_linkable = False, True
    return bullets


@bare_kernel
def arrive(movers: Records, rows: Ints, position: Floats, ends: Floats) -> int:
    """Fill `ends` with x, y, vx, vy at the end of the step. Returns a row that is out of range, or -1."""
    for place in range(len(rows)):
        row, mover = uint64(rows[place]), movers[place]
        x, y = position[row, 0] + (mover.offset_x + mover.dx), position[row, 1] + (mover.offset_y + mover.dy)
        if not abs(x) + abs(y) + abs(mover.vx) + abs(mover.vy) <= MAX_COORDINATE:
            for value in (x, y, mover.vx, mover.vy):
                if not abs(value) <= MAX_COORDINATE:
                    return rows[place]
        ends[place, 0], ends[place, 1], ends[place, 2], ends[place, 3] = x, y, mover.vx, mover.vy
    return -1


@bare_kernel
def exchange(rows: Ints, position: Floats, velocity: Floats, states: Floats) -> None:
    """Swap the rows' x, y, vx, vy with `states`, so that a second call undoes the first."""
    for place in range(len(rows)):
        row = uint64(rows[place])
        for axis in range(2):
            position[row, axis], states[place, axis] = states[place, axis], position[row, axis]
            velocity[row, axis], states[place, 2 + axis] = states[place, 2 + axis], velocity[row, axis]


@bare_kernel
def encloses(outer: Floats, inner: Floats) -> bool:
    """Whether each box of `outer` holds its box of `inner`."""
    inside = True
    for place in range(len(outer)):
        inside &= (outer[place, 0] <= inner[place, 0]) & (outer[place, 1] <= inner[place, 1])
        inside &= (outer[place, 2] >= inner[place, 2]) & (outer[place, 3] >= inner[place, 3])
    return inside
