"""Impacts: the pairs that met during a step. They join its contacts, at depth 0, even if they have parted."""

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, shape_of
from mini2d._geometry.contact import contact_point
from mini2d._geometry.shape import Shape, shifted
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Records
from mini2d._spatial.collect import halves_of, key_of

_RANK = -2.0  # under that of any contact


@part
def note_impact(
    bodies: Bodies,
    impacts: Records,
    count: int,
    rows: tuple[int, int],
    a: Shape,
    b: Shape,
    x: float,
    y: float,
) -> int:
    """Count an impact with the normal `x, y` from a to b, and store it if there is room."""
    if count < len(impacts):
        impact, sign = impacts[count], 1.0 if rows[0] < rows[1] else -1.0
        impact.key, impact.nx, impact.ny = key_of(rows[0], rows[1]), sign * x + 0.0, sign * y + 0.0
        impact.x, impact.y = contact_point(a, b, x, y, bodies.vertices)
        impact.depth, impact.rank = 0.0, _RANK
    return count + 1


@inline
def _before(bodies: Bodies, shape: int, place: int, starts: Floats, time: float) -> Shape:
    """The shape where its velocity at the start of the step would have taken it."""
    now, row = shape_of(bodies, shape), body_of(bodies, shape)
    if place == bodies.mover_count:
        return now
    x, y = starts[place, 0] + time * starts[place, 2], starts[place, 1] + time * starts[place, 3]
    return shifted(now, x - bodies.position[row, 0], y - bodies.position[row, 1])


@inline
def _speed(bodies: Bodies, starts: Floats, place: int, x: float, y: float) -> float:
    return starts[place, 2] * x + starts[place, 3] * y if place < bodies.mover_count else 0.0


@bare_kernel
def add_impacts(bodies: Bodies, work: Workspace, touching: int, dt: float) -> int:
    """After the `touching` contacts, list bullets' impacts and struck pairs that parted. Count all."""
    contacts, starts = bodies.contacts, work.states
    for index in range(work.impact_count):
        contacts[touching + index] = work.impacts[index]
    count, at = touching + work.impact_count, int64(0)
    for index in range(work.constraint_count):
        if not work.struck[index]:
            continue
        constraint = work.constraints[index]
        first, second = halves_of(constraint.key)
        rows = body_of(bodies, first), body_of(bodies, second)
        while at < touching and contacts[uint64(at)].key < key_of(*rows):
            at += 1
        if at < touching and contacts[uint64(at)].key == key_of(*rows):
            continue
        x, y = constraint.nx, constraint.ny
        closing = _speed(bodies, starts, constraint.a, x, y) - _speed(bodies, starts, constraint.b, x, y)
        time = min(max(constraint.gap, 0.0) / closing, dt) if closing > 0 else 0.0
        a, b = (
            _before(bodies, first, constraint.a, starts, time),
            _before(bodies, second, constraint.b, starts, time),
        )
        count = note_impact(bodies, contacts, count, rows, a, b, x, y)
    work.has_impacts = count > touching
    return count
