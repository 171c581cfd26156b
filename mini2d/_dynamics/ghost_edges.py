"""Ghost collisions in a step: a body must not catch on the edges between the shapes of a level.

A contact may push only from an exposed part of a surface. A side or a corner that is buried in a neighbouring
shape gives way to the exposed side that passes through the same spot, or to nothing. A shape's neighbours are
the others in the body's list of contacts that move as one with it. For casts, see `internal_edges.py`.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, faces_internal_edge, is_compound, shape_of
from mini2d._collision.one_way import is_solid_side
from mini2d._dynamics.contacts import drop_plane, skin_of
from mini2d._dynamics.integrate import SAFE_TRAVEL
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between
from mini2d._geometry.manifold import facing_side
from mini2d._geometry.shapes import Shape, circle, corner, length, rotated, side_count
from mini2d._geometry.surfaces import FLUSH, SUNK, Line, gap_along, is_one_way, support
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Record
from mini2d._spatial.collect import halves_of

Point = tuple[float, float]

_OUTSIDE = 2.0  # tolerances from a side, at which a probe tells whether the side is exposed,
_INSIDE = 16.0  # and from its ends


class SurfaceContact(NamedTuple):
    """A contact, as seen from the shape that is taken for part of a surface."""

    place: int  # whose list the contact is in
    surface: int  # shapes
    body: int
    is_own: bool  # the surface is that mover's own compound
    tolerance: float  # within which surfaces are level
    dx: float  # the body's predicted move against the surface
    dy: float


@inline
def _shapes_of(contact: Record, place: int, is_own: bool) -> tuple[int, int]:
    """The surface's shape, and then the body's."""
    first, second = halves_of(contact.key)
    return (int64(first), int64(second)) if (contact.b == place) != is_own else (int64(second), int64(first))


@inline
def _is_steady(bodies: Bodies, row: int) -> bool:
    """Whether a body is immovable, and does not turn."""
    return bodies.static[row] or (bodies.mass[row] == math.inf and bodies.angular_velocity[row] == 0)


@inline
def _velocity_of(bodies: Bodies, row: int) -> Point:
    return (0.0, 0.0) if bodies.static[row] else (bodies.velocity[row, 0], bodies.velocity[row, 1])


@part
def _neighbor_in(bodies: Bodies, pair: SurfaceContact, contact: Record) -> int:
    """The shape that another contact of the list adds to the surface, or NOTHING."""
    neighbor, body = _shapes_of(contact, pair.place, pair.is_own)
    if body != pair.body or neighbor == pair.surface:
        return NOTHING
    row, other = body_of(bodies, pair.surface), body_of(bodies, neighbor)
    if row == other:
        return neighbor
    are_steady = _is_steady(bodies, row) and _is_steady(bodies, other)
    if not are_steady or _velocity_of(bodies, row) != _velocity_of(bodies, other):
        return NOTHING
    # A one-way shape that the body is passing through hides nothing solid from it.
    return NOTHING if contact.is_passing and not is_one_way(bodies.one_way, row) else neighbor


@inline
def _front(shape: Shape, origin: Shape, x: float, y: float, vertices: Floats) -> float:
    """How far a shape reaches along `x, y`, from the pivot of `origin`."""
    return (shape.x - origin.x) * x + (shape.y - origin.y) * y + support(shape, x, y, vertices)


@bare_kernel
def _is_covered(
    bodies: Bodies, work: Workspace, pair: SurfaceContact, point: Point, x: float, y: float
) -> bool:
    """Whether a neighbour holds a point, and juts past it along `x, y`. It is from the surface's pivot."""
    surface, vertices = shape_of(bodies, pair.surface), bodies.vertices
    probe, level = circle(surface.x + point[0], surface.y + point[1], 0.0), point[0] * x + point[1] * y
    index = work.nodes[pair.place].first
    while index != NOTHING:
        number, index = _neighbor_in(bodies, pair, work.contacts[index]), work.contacts[index].next
        if number != NOTHING:
            neighbor = shape_of(bodies, number)
            juts = _front(neighbor, surface, x, y, vertices) > level + 0.5 * pair.tolerance
            if juts and contact_between(neighbor, probe, vertices)[0] <= pair.tolerance:
                return True
    return False


@inline
def _is_side_covered(
    bodies: Bodies, work: Workspace, pair: SurfaceContact, along: float, across: float, x: float, y: float
) -> bool:
    point = rotated(along + _OUTSIDE * pair.tolerance, across, x, y)
    return _is_covered(bodies, work, pair, point, x, y)


@part
def _buried_point(
    bodies: Bodies, work: Workspace, pair: SurfaceContact, x: float, y: float
) -> tuple[bool, Point]:
    """Whether the part of the surface that faces the body along `x, y` is buried, and a point of it."""
    surface, body, vertices = shape_of(bodies, pair.surface), shape_of(bodies, pair.body), bodies.vertices
    side = facing_side(surface, x, y, vertices)
    front = max(side.start_along, side.end_along) + surface.radius
    is_tilted = abs(side.end_along - side.start_along) > 1e-9 * (side.end_across - side.start_across)
    if is_tilted or surface.corners == 1:
        tip = side.start_across if side.start_along > side.end_along else side.end_across
        point = rotated(front, tip, x, y)
        return _is_covered(bodies, work, pair, point, x, y), point

    # A side is buried if it is so before the body's middle and before both flanks of its path.
    low, high = -_front(body, surface, y, -x, vertices), _front(body, surface, -y, x, vertices)
    sliding = x * pair.dy - y * pair.dx
    middle, low, high = 0.5 * (low + high), low + min(sliding, 0.0), high + max(sliding, 0.0)
    middle = min(max(middle, side.start_across), side.end_across)
    is_buried, margin = True, min(_INSIDE * pair.tolerance, 0.5 * (side.end_across - side.start_across))
    for across in (middle, low, high):
        across = min(max(across, side.start_across + margin), side.end_across - margin)
        is_buried = is_buried and _is_side_covered(bodies, work, pair, front, across, x, y)
    return is_buried or faces_internal_edge(bodies, surface, x, y), rotated(front, middle, x, y)


@part
def _best_side_through(
    bodies: Bodies, work: Workspace, pair: SurfaceContact, number: int, point: Point, best: Line
) -> Line:
    """Improve on `best` by the exposed sides of a shape that pass through a buried point of the surface."""
    surface, body, vertices = shape_of(bodies, pair.surface), shape_of(bodies, pair.body), bodies.vertices
    shape, tolerance = shape_of(bodies, number), pair.tolerance
    for index in range(side_count(shape)):
        # Find the side, along its normal and across that.
        start_x, start_y = corner(shape, index, vertices)
        end_x, end_y = corner(shape, index + 1 if index + 1 < shape.corners else 0, vertices)
        run = length(end_x - start_x, end_y - start_y)
        x, y = (end_y - start_y) / run, (start_x - end_x) / run
        along, start = rotated(shape.x - surface.x + start_x, shape.y - surface.y + start_y, x, -y)
        along += shape.radius
        point_along, across = rotated(point[0], point[1], x, -y)

        # A rounded corner lies within its radius of the sides that it joins.
        slack = tolerance + 2 * surface.radius
        if abs(point_along - along) > slack or not start - slack <= across <= start + run + slack:
            continue
        is_solid = is_solid_side(bodies, body_of(bodies, number), x, y)
        if not is_solid or support(surface, x, y, vertices) > along + tolerance:
            continue
        gap, margin = gap_along(surface, body, x, y, vertices), min(_INSIDE * tolerance, 0.5 * run)
        across = min(max(across, start + margin), start + run - margin)
        if gap > best[0] and not _is_side_covered(bodies, work, pair, along, across, x, y):
            best = gap, x, y
    return best


@bare_kernel
def _expose(bodies: Bodies, work: Workspace, place: int, contact: Record, is_own: bool) -> None:
    """Apply the rule to one contact of a mover's list."""
    mover, (number, body_number) = bodies.movers[place], _shapes_of(contact, place, is_own)
    surface, body = shape_of(bodies, number), shape_of(bodies, body_number)
    a, b, sign = bodies.movers[contact.a], bodies.movers[contact.b], 1.0 if number < body_number else -1.0
    tolerance = FLUSH * mover.min_extent + 16 * rounding_slop(surface, body)
    dx, dy = sign * (b.dx - a.dx), sign * (b.dy - a.dy)
    pair = SurfaceContact(place, number, body_number, is_own, tolerance, dx, dy)
    is_buried, point = _buried_point(bodies, work, pair, sign * contact.nx, sign * contact.ny)
    if not is_buried:
        return

    # The predicted path is no longer known to be clear of the shape.
    closing = -sign * (dx * contact.nx + dy * contact.ny)
    work.paths[place].is_deflected |= closing - max(contact.separation, 0.0) > SAFE_TRAVEL * mover.min_extent

    # Take the exposed side that the body is furthest out of, be it the surface's own or a neighbour's.
    best = _best_side_through(bodies, work, pair, number, point, (-math.inf, 0.0, 0.0))
    index = work.nodes[place].first
    while index != NOTHING:
        neighbor, index = _neighbor_in(bodies, pair, work.contacts[index]), work.contacts[index].next
        if neighbor != NOTHING:
            best = _best_side_through(bodies, work, pair, neighbor, point, best)

    # A body that is behind that side, and not in the shape, is round a bend from it.
    gap, x, y = best
    may_be_behind = contact.separation < 0 and not is_one_way(bodies.one_way, body_of(bodies, number))
    if gap < (-2.0 if may_be_behind else -SUNK) * mover.min_extent - tolerance:
        drop_plane(contact)
    else:
        skin = max(skin_of(mover), 4 * tolerance * (mover.min_extent == 0))
        contact.separation, contact.nx, contact.ny = gap - skin, sign * x, sign * y


@bare_kernel
def remove_ghost_contacts(bodies: Bodies, work: Workspace, place: int) -> None:
    """Apply the rule to a mover's list: to the surfaces that it meets, and to its own if it is a compound."""
    for side in range(2 if is_compound(bodies, bodies.mover_rows[place]) else 1):
        index = int64(work.nodes[place].first)
        while index != NOTHING:
            contact = work.contacts[uint64(index)]
            if contact.is_solid and not contact.is_lifting:
                _expose(bodies, work, place, contact, side == 1)
            index = int64(contact.next)
