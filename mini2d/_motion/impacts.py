"""Impacts: the pairs that met during a step. They join its contacts, at depth 0, even if they have parted."""

import math
from bisect import bisect_left

from numba import uint64

from mini2d._collision.bodies import Bodies, body_of, place_of, shape_of
from mini2d._collision.contacts import keep_contacts, make_room, spans_of
from mini2d._collision.events import Runs, report_runs, was_touching
from mini2d._collision.variety import variety_of
from mini2d._geometry.cast import Impact, cast_ray
from mini2d._geometry.contact import contact_point
from mini2d._geometry.shape import Shape, shifted
from mini2d._motion.workspace import PUSHED, Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.threads import run_pieces
from mini2d._runtime.types import Bits, Floats, Ints, Record, Records
from mini2d._spatial.collect import halves_of, key_of

_RANK = -2.0  # under that of any contact. The earliest impact ranks highest.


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
        impact.depth, impact.rank, impact.time, impact.impulse = 0.0, _RANK - time, time, impulse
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
def _time_of_touch(bodies: Bodies, contact: Record) -> float:
    """When shapes that touch at the end of the step, and have not pushed each other, came to."""
    first, second = halves_of(contact.shapes)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    if was_touching(bodies, row_a, row_b):
        return 0.0
    a, b = bodies.movers[place_of(bodies, row_a)], bodies.movers[place_of(bodies, row_b)]
    if (a.offset_x != 0) | (a.offset_y != 0) | (b.offset_x != 0) | (b.offset_y != 0):
        return 1.0  # a bullet's path was bent, and its impacts tell the time
    dx, dy = b.dx - a.dx, b.dy - a.dy
    start = shifted(shape_of(bodies, second), -dx, -dy)
    return min(cast_ray(start, shape_of(bodies, first), dx, dy, bodies.vertices)[0], 1.0)


@bare_kernel
def _time_contacts(
    bodies: Bodies, work: Workspace, dt: float, first: int, touching: int, count: int, start: int, stop: int
) -> int:
    """Give the contacts from `first` to `touching` the times and impulses of a span of constraints.

    Struck pairs that parted are listed from the place `count` on. Returns the place after them.
    """
    contacts, starts, movers, at = bodies.contacts, work.states, bodies.movers, uint64(first)
    for index in range(start, stop + 1):
        is_last = index == stop
        if not is_last and work.constraints[index].gap == math.inf:
            continue
        while at < uint64(touching) and (is_last or contacts[at].shapes < work.constraints[index].key):
            contacts[at].time = _time_of_touch(bodies, contacts[at])
            at += uint64(1)
        if is_last:
            break
        constraint, time = work.constraints[index], work.times[index]
        is_touching = at < uint64(touching) and contacts[at].shapes == constraint.key
        if not is_touching and time == math.inf:
            continue
        time = time if time < PUSHED else _time_of_push(bodies, constraint, starts, dt)
        impulse = work.totals[index] / (movers[constraint.a].inverse_mass + movers[constraint.b].inverse_mass)
        if is_touching:
            contacts[at].time, contacts[at].impulse = time, impulse
            at += uint64(1)
            continue
        one, other = halves_of(constraint.key)
        a = _before(bodies, one, constraint.a, starts, time * dt)
        b = _before(bodies, other, constraint.b, starts, time * dt)
        hit = time, constraint.nx, constraint.ny
        count = note_impact(bodies, contacts, count, (one, other), a, b, hit, impulse)
    return count


@bare_kernel
def add_impacts(bodies: Bodies, work: Workspace, touching: int, dt: float) -> int:
    """Time the `touching` contacts. After them, list bullets' impacts and pairs that parted. Count all."""
    for index in range(work.impact_count):
        bodies.contacts[touching + index] = work.impacts[index]
    count = touching + work.impact_count
    count = _time_contacts(bodies, work, dt, 0, touching, count, 0, work.constraint_count)
    work.has_impacts = count > touching
    return count


def report_in_pieces(bodies: Bodies, work: Workspace, keys: Bits, dt: float) -> tuple[Ints, int]:
    """A report and its count, where a pair of bodies has one contact at most. Threads take ranges of keys."""
    make_room(bodies, len(keys) + work.constraint_count)
    pieces, variety = spans_of(bodies, keys), variety_of(bodies, len(keys))
    pressed = work.constraints["key"][: work.constraint_count]
    bounds = [0, *(bisect_left(pressed, keys[start]) for start, _ in pieces[1:]), len(pressed)]

    def describe(at: int) -> Runs:
        (start, stop), first = pieces[at], pieces[at][0] + bounds[at]
        touching = keep_contacts(bodies, keys[start:stop], variety, first)
        return (
            first,
            touching,
            _time_contacts(bodies, work, dt, first, touching, touching, *bounds[at : at + 2]),
        )

    return report_runs(bodies, variety, run_pieces(describe, range(len(pieces))))
