"""Impacts: the pairs that met during a step. They join its contacts, at depth 0, even if they have parted."""

import math

import numpy as np
from numba import int64

from mini2d._collision.bodies import CONTACT, Bodies, body_of, place_of, shape_of
from mini2d._collision.events import was_touching
from mini2d._geometry.cast import Impact, cast_ray
from mini2d._geometry.contact import contact_point
from mini2d._geometry.shape import Shape, shifted
from mini2d._motion.workspace import PUSHED, Workspace
from mini2d._results.report import IMPACT, IS_TIMED, ROOM, report_sections
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Ints, Record, Records
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import halves_of, key_of

_ONE_IMPACT = np.dtype([("impacts", CONTACT, 1)])


@part
def note_impact(
    bodies: Bodies,
    impacts: Records,
    count: int,
    shapes: tuple[int, int],
    a: Shape,
    b: Shape,
    hit: Impact,
    impulse: float,
) -> int:
    """Count an impact whose normal leads from a to b, and store it if there is room."""
    if count < len(impacts):
        impact, (time, x, y), sign = impacts[count], hit, 1.0 if shapes[0] < shapes[1] else -1.0
        impact.key = key_of(body_of(bodies, shapes[0]), body_of(bodies, shapes[1]))
        impact.shapes, impact.nx, impact.ny = key_of(shapes[0], shapes[1]), sign * x + 0.0, sign * y + 0.0
        impact.x, impact.y = contact_point(a, b, x, y, bodies.vertices)
        impact.time, impact.impulse = time, impulse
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


@inline
def _time_of_push(bodies: Bodies, constraint: Record, starts: Floats, dt: float) -> float:
    """When free flight closes a constraint's gap, or else when the moves that were made do."""
    x, y, gap = constraint.nx, constraint.ny, constraint.gap
    if gap <= 0:
        return 0.0
    a, b = bodies.movers[constraint.a], bodies.movers[constraint.b]
    closing = _speed(bodies, starts, constraint.a, x, y) - _speed(bodies, starts, constraint.b, x, y)
    speeds = closing + math.sqrt(closing * closing + 2 * gap * ((a.gx - b.gx) * x + (a.gy - b.gy) * y))
    if speeds * dt >= 2 * gap:
        return 2 * gap / (speeds * dt)
    return gap / max((a.dx - b.dx) * x + (a.dy - b.dy) * y, gap)


@bare_kernel
def _time_of_touch(bodies: Bodies, shapes: int) -> float:
    """When shapes that touch at the end of the step, and have not pushed each other, came to."""
    first, second = halves_of(shapes)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    if was_touching(bodies, row_a, row_b):
        return 0.0
    a, b = bodies.movers[place_of(bodies, row_a)], bodies.movers[place_of(bodies, row_b)]
    if (a.offset_x != 0) | (a.offset_y != 0) | (b.offset_x != 0) | (b.offset_y != 0):
        return 1.0  # a bullet's path was bent, and its impacts tell the time
    dx, dy = b.dx - a.dx, b.dy - a.dy
    start = shifted(shape_of(bodies, second), -dx, -dy)
    return min(cast_ray(start, shape_of(bodies, first), dx, dy, bodies.vertices)[0], 1.0)


@inline
def _list_impact(contacts: Ints, place: int, impact: Record) -> None:
    sections, floats = report_sections(contacts[ROOM]), contacts.view(np.float64)
    store(floats, sections.normals + 2 * place, pack((impact.nx, impact.ny)))
    store(floats, sections.points + 2 * place, pack((impact.x, impact.y)))
    floats[sections.depths + place] = 0.0
    floats[sections.times + place], floats[sections.impulses + place] = impact.time, impact.impulse
    contacts[sections.shapes + place] = int64(impact.shapes)
    contacts.view(np.uint8)[8 * sections.kinds + place] = IMPACT


@bare_kernel
def add_impacts(bodies: Bodies, work: Workspace, touching: int, dt: float) -> int:
    """Time the `touching` contacts. After them, list bullets' impacts and pairs that parted. Count all."""
    contacts, starts, movers, at = bodies.contacts, work.states, bodies.movers, int64(0)
    sections, floats, parted = report_sections(contacts[ROOM]), contacts.view(np.float64), local(_ONE_IMPACT)
    shapes = contacts[sections.shapes :].view(np.uint64)
    times, impulses = floats[sections.times :], floats[sections.impulses :]
    contacts[IS_TIMED] = True
    for index in range(work.impact_count):
        _list_impact(contacts, touching + index, work.impacts[index])
    count = touching + work.impact_count
    for index in range(work.constraint_count + 1):
        is_last = index == work.constraint_count
        if not is_last and work.constraints[index].gap == math.inf:
            continue
        while at < touching and (is_last or shapes[at] < work.constraints[index].key):
            times[at], impulses[at] = _time_of_touch(bodies, shapes[at]), 0.0
            at += 1
        if is_last:
            break
        constraint, time = work.constraints[index], work.times[index]
        is_touching = at < touching and shapes[at] == constraint.key
        if not is_touching and time == math.inf:
            continue
        time = time if time < PUSHED else _time_of_push(bodies, constraint, starts, dt)
        impulse = work.totals[index] / (movers[constraint.a].inverse_mass + movers[constraint.b].inverse_mass)
        if is_touching:
            times[at], impulses[at] = time, impulse
            at += 1
            continue
        one, other = halves_of(constraint.key)
        a = _before(bodies, one, constraint.a, starts, time * dt)
        b = _before(bodies, other, constraint.b, starts, time * dt)
        hit = time, constraint.nx, constraint.ny
        note_impact(bodies, parted.impacts[:], int64(0), (one, other), a, b, hit, impulse)
        _list_impact(contacts, count, parted.impacts[0])
        count += 1
    return count
