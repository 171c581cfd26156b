"""Contacts between characters and the solids that their last slide met.

A slide stops a character on a surface, where rounding decides whether the two overlap. Then the surface may
curve away, or move off in a step before the character follows. So the slide's hits count as contacts for as
long as they stay near.
"""

import math

import numpy as np
from numba import int64

from mini2d._collision.bodies import KEPT_HITS, Bodies, min_extent_of, row_of_id, shape_of, shapes_of
from mini2d._collision.events import new_contact_list
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import SUNK
from mini2d._results.contacts import IMPACT, ROOM, report_sections
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Ints
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import key_of

_NO_ROOM = new_contact_list(0)
_UNDERFOOT = 0.7  # the cosine within which a normal is like that of a character's floor


@inline
def remembered_shape(bodies: Bodies, row: int, slot: int, other: int) -> int:
    """The shape of the body `other` that a character's kept hit names. A saved world may name any."""
    first, stop = shapes_of(bodies, other)
    return min(first + max(bodies.hit_shapes[row, slot], 0), stop - 1)


@inline
def _floor_travel(bodies: Bodies, row: int, floor: int) -> tuple[float, float]:
    position, stance = bodies.position[floor], bodies.stance[row]
    return position[0] - stance[2], position[1] - stance[3]


@inline
def _is_where_left(bodies: Bodies, row: int) -> bool:
    """Whether a character is where its last slide left it, or has since moved only as its floor has."""
    dx, dy = bodies.position[row, 0] - bodies.stance[row, 0], bodies.position[row, 1] - bodies.stance[row, 1]
    if dx == 0 and dy == 0:
        return True
    floor = row_of_id(bodies, bodies.floor[row], int64(row))
    if floor < 0:
        return False
    floor_x, floor_y = _floor_travel(bodies, row, floor)
    return length(floor_x - dx, floor_y - dy) <= 1e-6 * length(dx, dy)


@part
def is_borne(bodies: Bodies, row: int, x: float, y: float) -> bool:
    """Whether a body is a character on loose bodies, and the normal `x, y` into it comes from underfoot.

    Such a character goes where its floor goes. A step must not solve that contact: with its infinite mass,
    the character would hold down a crate that a lift is raising.
    """
    if not bodies.is_character[row] or bodies.mass[row] < math.inf:
        return False
    if bodies.floor_normal[row, 0] * x + bodies.floor_normal[row, 1] * y < _UNDERFOOT:
        return False
    floor = row_of_id(bodies, bodies.floor[row], int64(row))
    is_loose = floor >= 0 and not bodies.static[floor] and bodies.mass[floor] < math.inf
    return is_loose and _is_where_left(bodies, row)


@inline
def _may_meet(bodies: Bodies, row: int, other: int) -> bool:
    arena, other_arena = bodies.arena[row], bodies.arena[other]
    if row == other or (arena != other_arena and arena != ANY_ARENA and other_arena != ANY_ARENA):
        return False
    return bodies.layer[row] & bodies.mask[other] != 0 and bodies.layer[other] & bodies.mask[row] != 0


@part
def widest_separation(bodies: Bodies, row: int, other: int, dt: float) -> float:
    """How far from a character a body that it met may now be, if that has been moving for the time `dt`."""
    extent = min_extent_of(bodies, row)
    widest = SUNK * extent
    if not bodies.static[other]:
        position, other_position = bodies.position[row], bodies.position[other]
        lever = length(position[0] - other_position[0], position[1] - other_position[1])
        speed = length(bodies.velocity[other, 0], bodies.velocity[other, 1])
        widest += dt * (speed + abs(bodies.angular_velocity[other]) * lever)
    if bodies.id[other] == bodies.floor[row]:  # which may have been written, or have taken several steps
        widest += min(length(*_floor_travel(bodies, row, other)), extent)
    return widest


@inline
def _add_hit(bodies: Bodies, row: int, slot: int, other: int, dt: float, contacts: Ints, count: int) -> int:
    """Count a kept hit that has come apart by a little, and list it if there is room."""
    shape, vertices = remembered_shape(bodies, row, slot, other), bodies.vertices
    target = shape_of(bodies, shape)
    nearest, separation, x, y = int64(0), math.inf, 0.0, 0.0
    for own in range(*shapes_of(bodies, row)):
        line = contact_between(target, shape_of(bodies, own), vertices)
        if line[0] < separation:
            nearest = own
            separation, x, y = line
    if separation <= 0:  # the narrow phase has found it
        return count

    body = shape_of(bodies, nearest)
    if separation > widest_separation(bodies, row, other, dt) + 1e4 * rounding_slop(target, body):
        return count
    if count < contacts[ROOM]:
        sections, floats = report_sections(contacts[ROOM]), contacts.view(np.float64)
        sign = 1.0 if other < row else -1.0
        store(floats, sections.normals + 2 * count, pack((sign * x + 0.0, sign * y + 0.0)))
        store(floats, sections.points + 2 * count, pack(contact_point(target, body, x, y, vertices)))
        for section in (sections.depths, sections.times, sections.impulses, sections.tangent_impulses):
            floats[section + count] = 0.0
        contacts[sections.shapes + count] = key_of(nearest, shape)
        contacts.view(np.uint8)[8 * sections.kinds + count] = IMPACT
    return count + 1


@bare_kernel
def list_character_contacts(bodies: Bodies, contacts: Ints, count: int, dt: float) -> int:
    """Append to a list of `count` contacts, in no order, the hits that the narrow phase misses.

    Returns the new count, which goes on when the list is full.
    """
    has_characters = False
    for dynamic_row in bodies.dynamic_rows[: bodies.dynamic_count]:
        row = int64(dynamic_row)
        has_characters |= bodies.is_character[row]
        if bodies.is_character[row] and bodies.alive[row] and _is_where_left(bodies, row):
            for slot in range(KEPT_HITS):
                other = row_of_id(bodies, bodies.hit_ids[row, slot], row)
                if other >= 0 and _may_meet(bodies, row, other):
                    count = _add_hit(bodies, row, slot, other, dt, contacts, count)
    bodies.may_have_characters = has_characters
    return count


def count_character_contacts(bodies: Bodies, dt: float) -> int:
    return list_character_contacts(bodies, _NO_ROOM, 0, dt) if bodies.may_have_characters else 0
