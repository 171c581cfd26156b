"""Constraints: the pairs that touch or may within the step, each as a line that the two must not cross."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, is_compound, shape_of
from mini2d._collision.character_contacts import is_borne
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.contact import contact_between
from mini2d._geometry.shape import CIRCLE
from mini2d._geometry.surfaces import Line, is_one_way, way_across
from mini2d._motion.discs import BLOCK, CROWDED, disc_lines, list_discs
from mini2d._motion.one_way import one_way_line
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, part, pasted
from mini2d._runtime.lanes import first_at_least
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Record
from mini2d._runtime.vector import lane, load, lowest_bit
from mini2d._spatial.collect import halves_of

_GRAZE = 0.02  # pushable bodies sag, so they go past corners that they cut by this share of a min extent
_SLOW = 0.5 * _GRAZE  # pairs that move by less than this share of a min extent need no cast


@inline
def pair_extent(a: Record, b: Record) -> float:
    """The min extent of the thinner of the bodies that can be pushed."""
    return min(
        a.min_extent if a.inverse_mass > 0 else math.inf, b.min_extent if b.inverse_mass > 0 else math.inf
    )


@part
def _nearest_line(bodies: Bodies, first: int, second: int, graze: float) -> Line:
    """Corners that overlap by less than `graze` both ways have none, so boxes slide over a row of boxes."""
    a, b, vertices = shape_of(bodies, first), shape_of(bodies, second), bodies.vertices
    gap, x, y = contact_between(a, b, vertices)
    if graze > 0 and gap > -graze and way_across(a, b, x, y, vertices)[0] > -graze:
        gap = math.inf
    return gap, x, y


@inline
def _line_now(bodies: Bodies, first: int, second: int, graze: float) -> Line:
    kind, position, radius = bodies.kind, bodies.position, bodies.radius
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    x, y = position[row_b, 0] - position[row_a, 0], position[row_b, 1] - position[row_a, 1]
    square = x * x + y * y
    if (kind[row_a] | kind[row_b]) != CIRCLE or square < 1e-280:
        return _nearest_line(bodies, first, second, graze)
    distance = math.sqrt(square)
    return distance - (radius[row_a] + radius[row_b]), x / distance, y / distance


@part
def _line_at_impact(bodies: Bodies, first: int, second: int, dx: float, dy: float, graze: float) -> Line:
    """Where b, moving by `dx, dy` against a, will really meet it. The nearest line would stop a near miss."""
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    time, x, y = cast_shape(b, a, dx, dy, graze + rounding_slop(a, b), bodies.vertices)
    return math.inf if time == math.inf else -time * (x * dx + y * dy), x, y


@inline
def _recall(bodies: Bodies, constraint: Record, old: int) -> int:
    """Give a constraint its last impulses, looked for from `old` on. Returns where to look next."""
    while old < uint64(bodies.pressed_count):
        if (
            bodies.pressed[old] >= constraint.key
        ):  # whether it is there is anyone's guess, so that takes no branch
            is_there = bodies.pressed[old] == constraint.key
            found = load(bodies.impulses, 3 * old, 2) * (1.0 * is_there) + 0.0
            constraint.softness = bodies.impulses[old, 2] * is_there
            constraint.normal_impulse, constraint.tangent_impulse = lane(found, 0), lane(found, 1)
            return old + uint64(is_there)
        old += uint64(1)
    constraint.normal_impulse = constraint.tangent_impulse = constraint.softness = 0.0
    return old


@part
def _rounding(bodies: Bodies, first: int, second: int) -> float:
    return 64 * rounding_slop(shape_of(bodies, first), shape_of(bodies, second))


@pasted
def _draw(bodies: Bodies, a: Record, b: Record, dt: float, constraint: Record) -> bool:
    """Fill in the line and the friction of a constraint between any two shapes, unless they need none."""
    trigger, friction, one_way = bodies.trigger, bodies.friction, bodies.one_way
    first, second = halves_of(constraint.key)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    if not (a.is_solved & b.is_solved) or trigger[row_a] | trigger[row_b]:
        return False
    if a.inverse_mass + b.inverse_mass == 0:
        return False
    dx, dy, extent = b.dx - a.dx, b.dy - a.dy, pair_extent(a, b)
    graze = 0.0 if (a.inverse_mass == 0) | (b.inverse_mass == 0) else _GRAZE * min(a.min_extent, b.min_extent)
    gap, x, y = _line_now(bodies, first, second, graze)
    if (gap + x * dx + y * dy < 0) & (gap > 0) & (dx * dx + dy * dy > (_SLOW * extent) ** 2):
        gap, x, y = _line_at_impact(bodies, first, second, dx, dy, graze)
        if gap == math.inf:
            return False
    elif gap + min(x * dx + y * dy, 0.0) > a.reach + b.reach:
        return False
    if is_borne(bodies, row_b, x, y) or is_borne(bodies, row_a, -x, -y):
        return False

    fall = (abs(b.gx - a.gx) + abs(b.gy - a.gy)) * dt * dt
    if is_one_way(one_way, row_a) | is_one_way(one_way, row_b):
        gap, x, y = one_way_line(bodies, constraint, (gap, x, y), dx, dy, extent, fall)
        if gap == math.inf:
            return False
    skin = max(0.25 * fall - extent, 0.0)  # lest a point sag through a line, or be rounded through it
    if extent == 0:
        skin += _rounding(bodies, first, second) + 1e-11 * (abs(dx) + abs(dy))
    constraint.gap = gap - skin
    constraint.nx, constraint.ny, constraint.friction = x, y, math.sqrt(friction[row_a] * friction[row_b])
    return True


_BLOCK_LINES = np.dtype([("ends", "i8", (2, BLOCK)), ("lines", "f8", (4, BLOCK))])


@inline
def _pushed_over_seams(bodies: Bodies, constraint: Record) -> int:
    """The place of the end that may catch on the other's seams, or -1."""
    a, b = int64(constraint.a), int64(constraint.b)
    if (bodies.movers[a].inverse_mass == 0) | (bodies.movers[b].inverse_mass == 0):
        return b if bodies.movers[a].inverse_mass == 0 else a
    return (
        b
        if is_compound(bodies, bodies.mover_rows[a])
        else a
        if is_compound(bodies, bodies.mover_rows[b])
        else -1
    )


@bare_kernel
def start_constraints(bodies: Bodies, work: Workspace) -> None:
    list_discs(bodies, work.discs)
    for place in range(bodies.mover_count + 1):
        work.first[place], work.marks[place] = -1, 0
    work.is_crowded = work.has_held = work.has_deflected = False
    work.impact_count = 0


@bare_kernel
def find_constraints(bodies: Bodies, work: Workspace, keys: Bits, dt: float, start: int, stop: int) -> None:
    """Draw the constraints of the sorted keys from `start` to `stop`, from the place `start` on.

    The last span ends the list. Any other fills its rest with cut constraints, whose keys keep it sorted.
    """
    movers, constraints, block = bodies.movers, work.constraints, local(_BLOCK_LINES)
    ends, lines, count, old = block.ends, block.lines, uint64(start), uint64(0)
    if start:
        old = uint64(first_at_least(bodies.pressed, keys[start], int64(0), bodies.pressed_count))
    for first in range(start, stop, BLOCK):
        some = keys[first : min(first + BLOCK, stop)]
        near, others = disc_lines(bodies, work.discs, some, _SLOW, ends, lines)
        left = near | others
        while left:
            at, constraint = lowest_bit(left), constraints[count]
            left &= left - uint64(1)
            constraint.key, constraint.a, constraint.b = some[at], ends[0, at], ends[1, at]
            old, work.after[count] = _recall(bodies, constraint, old), -1
            if near >> at & uint64(1):
                constraint.gap, constraint.nx, constraint.ny = lines[0, at], lines[1, at], lines[2, at]
                constraint.friction = lines[3, at]
            else:
                a, b = movers[constraint.a], movers[constraint.b]
                if not _draw(bodies, a, b, dt, constraint):
                    continue
                work.after[count] = _pushed_over_seams(bodies, constraint)
                is_deep = constraint.gap < -CROWDED * min(a.min_extent, b.min_extent)
                if is_deep and min(a.inverse_mass, b.inverse_mass) > 0:
                    work.is_crowded = True
            count += uint64(1)
    if stop == len(keys):
        work.constraint_count = count
        return
    for index in range(int64(count), stop):
        constraints[index].a = constraints[index].b = bodies.mover_count
        constraints[index].key, constraints[index].gap, work.after[index] = keys[stop - 1], math.inf, -1
