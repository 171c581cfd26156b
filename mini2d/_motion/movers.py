"""Sets the dynamic bodies in flight, and lands them. The world is written only when all can land."""

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, min_extent_of, shape_of, shapes_of, start_movers
from mini2d._collision.layers import clear_list, regroup, set_filters
from mini2d._geometry.shape import bounds_vector
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Box, Floats, Record, Rows
from mini2d._runtime.vector import Vector, bits, lane, load, maximum, minimum, pack, reinterpret, store

SAFE_TRAVEL = (
    0.45  # a body that is less than this share of its min extent in a solid, and moves as far, stays out
)
_MARGIN = 0.02  # of a min extent. Bodies at rest are constrained only if they are this near.

_MIXER = uint64(0x9E3779B97F4A7C15)

# What `land` says, unless it names a row that would be out of range.
AS_PREDICTED, ASTRAY = -1, -2


@inline
def pull_of(mover: Record) -> float:
    """At least the strength of its gravity."""
    return abs(mover.gx) + abs(mover.gy)


@inline
def is_with_static(bodies: Bodies, constraint: Record) -> bool:
    return max(constraint.a, constraint.b) == bodies.mover_count


@inline
def checksum_of(bodies: Bodies, row: int) -> int:
    words = reinterpret(load(bodies.position, 2 * row, 2), uint64)
    return (lane(words, 0) * _MIXER + lane(words, 1)) * _MIXER + bodies.mask[row] + uint64(1)


@inline
def path_box(bodies: Bodies, shape: int, dx: float, dy: float, margin: float) -> Vector:
    path = pack((min(dx, 0.0), min(dy, 0.0), max(dx, 0.0), max(dy, 0.0)))
    sides = bounds_vector(shape_of(bodies, shape), margin, bodies.vertices) + path
    return minimum(maximum(sides, -MAX_COORDINATE), MAX_COORDINATE)


@bare_kernel
def predict(bodies: Bodies, gravity_x: float, gravity_y: float, dt: float, lists_flights: bool) -> int:
    """Set each dynamic body in free flight, list the boxes round its path, and count the bullets.

    Unless it `lists_flights`, the boxes of flying bullets are those of their starts.
    """
    regroup(bodies)
    start_movers(bodies, bodies.dynamic_count)
    swept, size, bullets = bodies.swept, uint64(0), 0
    clear_list(swept)
    for place in range(bodies.dynamic_count):
        row, mover = uint64(bodies.dynamic_rows[place]), bodies.movers[place]
        bodies.mover_rows[place], bodies.places[row] = row, place
        extent, inverse_mass = min_extent_of(bodies, row), 1 / bodies.mass[row]
        scale = bodies.gravity_scale[row] if inverse_mass > 0 else 0.0
        vx, vy, gx, gy = (
            bodies.velocity[row, 0],
            bodies.velocity[row, 1],
            scale * gravity_x,
            scale * gravity_y,
        )
        dx, dy = (vx + 0.5 * dt * gx) * dt, (vy + 0.5 * dt * gy) * dt
        travel = abs(dx) + abs(dy)
        is_flying = bodies.bullet[row] and (travel >= SAFE_TRAVEL * extent or inverse_mass == 0)
        mover.dx, mover.dy, mover.offset_x, mover.offset_y = dx, dy, 0.0, 0.0
        mover.vx, mover.vy, mover.gx, mover.gy = vx + dt * gx, vy + dt * gy, gx, gy
        mover.min_extent, mover.inverse_mass = extent, inverse_mass
        mover.is_flying, mover.is_solved = is_flying, not (is_flying or bodies.trigger[row])
        margin = _MARGIN * extent + pull_of(mover) * dt * dt
        mover.reach, bullets = margin + min(travel, extent), bullets + bodies.bullet[row]
        if is_flying:  # casts give a bullet a skin
            margin += 1e-9 * travel + 1e-12 * (abs(bodies.position[row, 0]) + abs(bodies.position[row, 1]))
            dx, dy = dx * lists_flights, dy * lists_flights
        for shape in range(*shapes_of(bodies, row)):
            store(swept.boxes, 4 * size, path_box(bodies, shape, dx, dy, margin))
            swept.tags[size] = shape
            set_filters(bodies, row, swept, size)
            size += uint64(1)
    swept.size = size
    return bullets


@inline
def end_of(bodies: Bodies, place: int) -> Box:
    """A mover's x, y, vx, vy at the end of its flight."""
    row, mover = uint64(bodies.mover_rows[place]), bodies.movers[place]
    x, y = (
        bodies.position[row, 0] + (mover.offset_x + mover.dx),
        bodies.position[row, 1] + (mover.offset_y + mover.dy),
    )
    return x, y, mover.vx, mover.vy


@inline
def is_in_range(state: Box) -> bool:
    return bits((pack(state) <= MAX_COORDINATE) & (pack(state) >= -MAX_COORDINATE)) == 15


@bare_kernel
def exchange(bodies: Bodies, rows: Rows, states: Floats) -> None:
    """Swap the rows' x, y, vx, vy with `states`, so that a second call undoes the first."""
    position, velocity = bodies.position, bodies.velocity
    for place in range(len(rows)):
        row = uint64(rows[place])
        for axis in range(2):
            position[row, axis], states[place, axis] = states[place, axis], position[row, axis]
            velocity[row, axis], states[place, 2 + axis] = states[place, 2 + axis], velocity[row, axis]
    bodies.space.dynamic.is_outdated, bodies.is_padded, bodies.is_trial = True, False, False


@inline
def holds(outer: Vector, inner: Vector) -> bool:
    outward = pack((-1.0, -1.0, 1.0, 1.0))
    return bits(outer * outward >= inner * outward) == 15


@bare_kernel
def land(bodies: Bodies, work: Workspace) -> int:
    """Put the movers' ends on trial, and say whether each stayed in the box that was predicted."""
    for place in range(bodies.mover_count):
        state = end_of(bodies, place)
        if not is_in_range(state):
            return int64(bodies.mover_rows[place])
        store(work.states, 4 * place, pack(state))
    exchange(bodies, bodies.mover_rows[: bodies.mover_count], work.states)
    bodies.is_trial = is_held = True
    swept = bodies.swept
    for place in range(swept.size):
        sides = bounds_vector(shape_of(bodies, swept.tags[place]), 0.0, bodies.vertices)
        is_held &= holds(load(swept.boxes, 4 * place, 4), sides)
        store(swept.boxes, 4 * place, sides)
    return AS_PREDICTED if is_held else ASTRAY


def out_of_range(bodies: Bodies, row: int, cause: str) -> ValueError:
    return ValueError(
        f"{cause} would take the position or velocity of body {bodies.id[row]} beyond "
        f"±{MAX_COORDINATE:g}; give a smaller one, or slow that body down"
    )
