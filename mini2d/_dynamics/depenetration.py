"""Bodies that start deep in each other: sunk in a level, born in one spot, or met by a written platform."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, shape_of
from mini2d._collision.cast_search import CAST, start_mover
from mini2d._collision.casts import deepest_overlap, nearest_free_spot
from mini2d._dynamics.contacts import CROWDED, drop_plane
from mini2d._dynamics.penetration_clamp import DEEPEST
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.shapes import core_bounds, length
from mini2d._geometry.surfaces import SUNK, Line, gap_along
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record
from mini2d._spatial.collect import halves_of

SUNKEN = 0.5  # of a min extent: no weight presses a body so deep
_INSIDE = 0.9  # one that is less deep may be between two thin walls, so it is never taken far
_MOST_EXITS = 4
_JITTER = 0.25  # of a min extent
_STRIDES = 0.7548776662466927, 0.5698402909980532  # whose multiples fill a square evenly
_TALLEST_STACK = 256  # that a written platform lifts at once


@inline
def is_with_static(bodies: Bodies, contact: Record) -> bool:
    return max(contact.a, contact.b) == bodies.mover_count


@inline
def _by_nearest_exits(bodies: Bodies, cast: Record) -> Line:
    """How far and which way it gets free by leaving one solid after another. The distance is inf if never."""
    x = y = 0.0
    for _exit in range(_MOST_EXITS):
        depth, solid = deepest_overlap(bodies, cast, x, y, uint64(0))
        if depth <= SUNK * cast.extent:
            distance = length(x, y)
            return distance, x / max(distance, 1e-300), y / max(distance, 1e-300)
        x, y = x + depth * solid.x, y + depth * solid.y
    return math.inf, 0.0, 0.0


@bare_kernel
def raise_sunken(bodies: Bodies, work: Workspace, place: int) -> None:
    """Have a body that lies deep in a level rise as it would from one solid, and not into the next tile.

    One plane, which leads to a free spot, takes the place of the static ones that might hold it back.
    """
    cast = local(CAST)
    start_mover(bodies, cast, place)
    cast.meets_dynamic = False
    distance, x, y = _by_nearest_exits(bodies, cast)
    along_axis, way = nearest_free_spot(bodies, cast)
    if way.shape >= 0 and along_axis < distance:
        distance, x, y = along_axis, way.x, way.y
    is_inside = deepest_overlap(bodies, cast, 0.0, 0.0, uint64(0)).depth > _INSIDE * cast.extent
    if not 0 < distance < (math.inf if is_inside else 1.2 * cast.extent):
        return

    # The first plane that is in the way becomes the new one, and the others go.
    work.has_depenetration = work.paths[place].is_depenetrating = True
    has_plane, index = False, int64(work.nodes[place].first)
    while index != NOTHING:
        contact = work.contacts[index]
        index = int64(contact.next)
        sign = 1.0 if contact.b == place else -1.0
        closing = -sign * (contact.nx * x + contact.ny * y) * distance
        is_in_way = contact.separation < (closing if closing > 0 else -SUNK * cast.extent)
        if contact.is_solid and is_in_way and is_with_static(bodies, contact):
            if has_plane:
                drop_plane(contact)
            contact.separation, contact.nx, contact.ny = -distance, sign * x, sign * y
            has_plane = True


@inline
def _is_opposed(work: Workspace, place: int, contact: Record, depth: float) -> bool:
    """Whether a mover's list has another deep contact of the same two bodies, which pushes the other way."""
    index = int64(work.nodes[place].first)
    while index != NOTHING:
        other = work.contacts[index]
        is_rival = other.is_solid and other.a == contact.a and other.b == contact.b
        if is_rival and other.separation < -depth and other.nx * contact.nx + other.ny * contact.ny < 0:
            return True
        index = int64(other.next)
    return False


@bare_kernel
def part_locked_compounds(bodies: Bodies, work: Workspace, place: int) -> None:
    """Pieces that have hooked into each other would push both ways, so they part along the pivots."""
    index, depth = int64(work.nodes[place].first), SUNK * bodies.movers[place].min_extent
    while index != NOTHING:
        contact = work.contacts[index]
        index = int64(contact.next)
        if not contact.is_solid or contact.separation > -depth or is_with_static(bodies, contact):
            continue
        a, b = bodies.mover_rows[contact.a], bodies.mover_rows[contact.b]
        x, y = bodies.position[b, 0] - bodies.position[a, 0], bodies.position[b, 1] - bodies.position[a, 1]
        if (x != 0 or y != 0) and _is_opposed(work, place, contact, depth):
            first, second = halves_of(contact.key)
            one, two = shape_of(bodies, first), shape_of(bodies, second)
            contact.nx, contact.ny = x / length(x, y), y / length(x, y)
            contact.separation = gap_along(one, two, contact.nx, contact.ny, bodies.vertices)


@inline
def _center(bodies: Bodies, number: int) -> tuple[float, float]:
    shape = shape_of(bodies, number)
    left, low, right, high = core_bounds(shape, bodies.vertices)
    return shape.x + 0.5 * (left + right), shape.y + 0.5 * (low + high)


@inline
def _are_movable(bodies: Bodies, contact: Record) -> bool:
    a, b = bodies.movers[contact.a], bodies.movers[contact.b]
    return contact.is_solid and min(a.inverse_mass, b.inverse_mass) > 0


@kernel
def scatter_normals(bodies: Bodies, work: Workspace) -> None:
    """Bodies that were born in one spot have no reason to part one way or another, and would end in a line.

    So in a crowd, nearly concentric shapes part along the line of their centres, jittered. The jitter comes
    from counting each body's contacts, so it does not depend on ids or other arenas.
    """
    degrees, seen = np.zeros(bodies.mover_count + 1, np.int64), np.zeros(bodies.mover_count + 1, np.int64)
    for contact in work.contacts[: work.contact_count]:
        if _are_movable(bodies, contact):
            degrees[contact.a] += 1
            degrees[contact.b] += 1
    for contact in work.contacts[: work.contact_count]:
        if not _are_movable(bodies, contact):
            continue
        seen[contact.a] += 1
        seen[contact.b] += 1
        extent = min(bodies.movers[contact.a].min_extent, bodies.movers[contact.b].min_extent)
        if degrees[contact.a] + degrees[contact.b] == 2 or contact.separation >= -CROWDED * extent:
            continue
        first, second = halves_of(contact.key)
        (x, y), (other_x, other_y) = _center(bodies, first), _center(bodies, second)
        if length(other_x - x, other_y - y) < (2 - CROWDED) * extent:
            turn = (7 * seen[contact.a] + seen[contact.b]) * (seen[contact.b] + 1) + degrees[contact.a]
            x = other_x - x + _JITTER * extent * (2 * (turn * _STRIDES[0] % 1) - 1)
            y = other_y - y + _JITTER * extent * (2 * (turn * _STRIDES[1] % 1) - 1)
            if length(x, y) > 0:
                contact.nx, contact.ny = x / length(x, y), y / length(x, y)


@inline
def _pass_lift_on(bodies: Bodies, work: Workspace, contact: Record) -> bool:
    """Lift the end of a contact that the other end has been lifted into. Says whether there was one."""
    a, b, x, y = work.paths[contact.a], work.paths[contact.b], contact.nx, contact.ny
    rise_a, rise_b = a.lift_x * x + a.lift_y * y, -(b.lift_x * x + b.lift_y * y)
    is_b = bodies.movers[contact.b].inverse_mass > 0 if contact.is_lifting else rise_a > rise_b
    path, mover, sign = (b, bodies.movers[contact.b], 1.0) if is_b else (a, bodies.movers[contact.a], -1.0)
    slop = 0.1 * DEEPEST * mover.min_extent
    room = contact.separation + slop if contact.is_lifting else max(contact.separation, 0.0)
    depth = rise_a + rise_b - room
    if depth <= slop or mover.inverse_mass == 0:
        return False
    path.lift_x, path.lift_y = path.lift_x + sign * depth * x, path.lift_y + sign * depth * y
    return True


@inline
def _turn_to_lift(bodies: Bodies, work: Workspace, contact: Record) -> None:
    """A written platform may land in or above the upper bodies of a stack. Once lifted, they lie over it."""
    is_b = bodies.movers[contact.b].inverse_mass > 0
    path, sign = (work.paths[contact.b], 1.0) if is_b else (work.paths[contact.a], -1.0)
    x, y, rise = sign * path.lift_x, sign * path.lift_y, length(path.lift_x, path.lift_y)
    first, second = halves_of(contact.key)
    if rise > 0 and bodies.is_written[body_of(bodies, first if is_b else second)]:
        x, y = x / rise, y / rise
        gap = gap_along(shape_of(bodies, first), shape_of(bodies, second), x, y, bodies.vertices)
        if gap + rise >= 0:
            contact.separation, contact.nx, contact.ny = gap, x, y
            contact.is_lifting = True


@bare_kernel
def lift_riders(bodies: Bodies, work: Workspace) -> None:
    """Move what lies on a written platform, and all that lies on that, out of its way, with no speed."""
    for sweep in range(_TALLEST_STACK):
        has_lifted = False
        for turn in range(work.contact_count):
            contact = work.contacts[work.contact_count - 1 - turn if sweep & 1 else turn]
            if contact.is_solid:
                has_lifted |= _pass_lift_on(bodies, work, contact)
        if not has_lifted:
            break
    for contact in work.contacts[: work.contact_count]:
        if contact.is_solid and not (contact.is_lifting or _are_movable(bodies, contact)):
            _turn_to_lift(bodies, work, contact)
