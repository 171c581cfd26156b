"""Makes a contact of each candidate pair, and finds the plane that solid shapes must not cross in the step.

A pair that is still apart has a plane too, if it may meet. That is a speculative contact: the solver lets
the gap close, and no more.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    NO_FEATURES,
    Bodies,
    body_of,
    four_shapes,
    is_compound,
    place_of,
    shape_of,
)
from mini2d._collision.cast_search import CAST, Touch, mover_of, own_filter, pose_at, start_body
from mini2d._collision.character_contacts import is_borne
from mini2d._collision.events import was_touching
from mini2d._collision.one_way import has_piece_through, is_solid_side
from mini2d._dynamics.integrate import ROD_SKIN, distance_passed, is_where_left, swing_of, turns_fast
from mini2d._dynamics.islands import link_of, pair_extent, rows_of
from mini2d._dynamics.penetration_clamp import DEEPEST
from mini2d._dynamics.restitution import plane_between_circles
from mini2d._dynamics.sleep import ask_to_wake
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.manifold import Plane, contact_planes
from mini2d._geometry.shapes import CIRCLE, length, shifted
from mini2d._geometry.surfaces import SUNK, Line, gap_along, is_one_way, support
from mini2d._runtime.batches import BATCH, zeros
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record, Records
from mini2d._runtime.vector import load, prefetch, splat, store
from mini2d._spatial.collect import halves_of

CROWDED = 0.75  # the share of a min extent past which shapes that overlap may be nearly concentric
_GRAZE = 0.02  # movable bodies sag, so they go past corners that they cut by this share of a min extent
_SLOW = 0.5 * _GRAZE  # a pair that moves by less than this share of a min extent needs no cast,
_HEAD_ON = 0.05  # nor do sides that slide by less than this

_NEAR = 8  # records that are tried in turn, before a binary search

PAIRS_PER_CHUNK = 64

# Some contacts, and their planes. The move is b's against a.
PLANES = np.dtype(
    [
        ("index", "u8", PAIRS_PER_CHUNK),
        ("key", "u8", PAIRS_PER_CHUNK + BATCH),
        *[(name, "f8", PAIRS_PER_CHUNK + BATCH) for name in ("move_x", "move_y")],
        *[(name, "f8", PAIRS_PER_CHUNK) for name in ("separation", "x", "y", "overlap", "error")],
    ]
)


@bare_kernel
def find_planes(bodies: Bodies, planes: Record, count: int) -> None:
    """Fill in the planes of the first `count` keys and moves."""
    store(planes.key, count, splat(planes.key[0], BATCH))
    store(planes.move_x, count, zeros())
    store(planes.move_y, count, zeros())
    for start in range(0, count, BATCH):
        keys = load(planes.key, start, BATCH)
        a, b = four_shapes(bodies, keys >> 32), four_shapes(bodies, keys & 0xFFFFFFFF)
        move = load(planes.move_x, start, BATCH), load(planes.move_y, start, BATCH)
        plane, error = contact_planes(a, b, move, bodies.vertices)
        store(planes.separation, start, plane.separation)
        store(planes.x, start, plane.x)
        store(planes.y, start, plane.y)
        store(planes.overlap, start, plane.overlap)
        store(planes.error, start, error)


@inline
def next_record_from(records: Records, low: int, high: int, key: int) -> int:
    """The first place from `low` up to `high` in records sorted by key whose key is at least `key`."""
    near = min(low + _NEAR, high)
    while low < near and records[uint64(low)].key < key:
        low += 1
    high = high if low == near else low
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if records[middle].key < key else (low, middle)
    return low


@inline
def start_contact(bodies: Bodies, contact: Record, key: int) -> None:
    first, second = halves_of(key)
    contact.key, contact.features = key, NO_FEATURES
    contact.a, contact.b = place_of(bodies, body_of(bodies, first)), place_of(bodies, body_of(bodies, second))
    contact.nx = contact.ny = contact.tangent_force = contact.rolling_torque = 0.0
    contact.normal_forces[0] = contact.normal_forces[1] = contact.impulse = contact.tangent_impulse = 0.0
    contact.is_touching = contact.is_solid = contact.is_passing = contact.is_lifting = False
    contact.separation = contact.time = math.inf
    contact.known_gap = 0.0


@inline
def copy_cached(source: Record, target: Record) -> None:
    """Copy what the cache keeps, from or to a contact."""
    target.key, target.nx, target.ny, target.features = source.key, source.nx, source.ny, source.features
    target.normal_forces[0], target.normal_forces[1] = source.normal_forces[0], source.normal_forces[1]
    target.tangent_force, target.rolling_torque = source.tangent_force, source.rolling_torque
    target.is_touching, target.is_solid = source.is_touching, source.is_solid


@inline
def drop_plane(contact: Record) -> None:
    contact.is_solid = False
    contact.normal_forces[0] = contact.normal_forces[1] = contact.tangent_force = contact.rolling_torque = 0.0


@inline
def skin_of(mover: Record) -> float:
    """A thin rod's ends swing round curves, which planes cannot follow, so it is given some thickness."""
    return max(ROD_SKIN * mover.core_radius - mover.min_extent, 0.0) if mover.inverse_inertia > 0 else 0.0


@part
def _swing_toward(bodies: Bodies, number: int, mover: Record, x: float, y: float) -> float:
    """How much further along `x, y` a shape could reach at any angle."""
    row, shape = body_of(bodies, number), shape_of(bodies, number)
    ahead = (shape.x - bodies.position[row, 0] - mover.center_x) * x + (
        shape.y - bodies.position[row, 1] - mover.center_y
    ) * y
    return max(mover.core_radius + shape.radius - ahead - support(shape, x, y, bodies.vertices), 0.0)


@part
def _is_lifting(bodies: Bodies, contact: Record, extent: float) -> bool:
    """Whether a platform has been written into or past what it held, by the last step's normal."""
    first, second = halves_of(contact.key)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    platform, rider = (row_a, row_b) if bodies.movers[contact.a].inverse_mass == 0 else (row_b, row_a)
    if not bodies.is_written[platform] or not is_where_left(bodies, rider) or contact.nx == contact.ny == 0:
        return False
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    contact.separation = gap_along(a, b, contact.nx, contact.ny, bodies.vertices)
    return contact.separation < -DEEPEST * extent


@bare_kernel
def _plane_for_hit(bodies: Bodies, contact: Record, plane: Plane, graze: float) -> Line:
    """The plane at which a pair that will cross its nearest one really meets. Its gap may be inf."""
    (first, second), (row_a, row_b) = halves_of(contact.key), rows_of(bodies, contact)
    a, b, (gap, x, y, overlap) = bodies.movers[contact.a], bodies.movers[contact.b], plane
    dx, dy, radius = b.dx - a.dx, b.dy - a.dy, bodies.radius[row_a] + bodies.radius[row_b]
    if (bodies.kind[row_a] | bodies.kind[row_b]) == CIRCLE and radius > 0:
        # Circles that miss keep a plane if they bounce, since another hit may yet turn them.
        line = plane_between_circles((gap + radius) * x, (gap + radius) * y, radius, dx, dy)
        bounces = max(bodies.restitution[row_a], bodies.restitution[row_b]) > 0
        may_turn = bounces and graze > 0 and gap <= a.reach + b.reach
        return line if may_turn or line[0] + (dx * line[1] + dy * line[2]) < 0 else (math.inf, x, y)
    if overlap > graze and abs(x * dy - y * dx) <= _HEAD_ON * pair_extent(a, b):
        return gap, x, y
    one, two = shape_of(bodies, first), shape_of(bodies, second)
    time, x, y = cast_shape(two, one, dx, dy, graze + rounding_slop(one, two), bodies.vertices)
    return math.inf if time == math.inf else -time * (x * dx + y * dy), x, y


@bare_kernel
def _is_straddled(bodies: Bodies, shape: int, piece: int, x: float, y: float, depth: float) -> bool:
    """Whether a piece meets a one-way shape that another piece of its compound is through."""
    cast, row = local(CAST), int64(body_of(bodies, piece))
    start_body(bodies, cast, row, mover_of(bodies, piece).min_extent, own_filter(bodies, row))
    cast.meets_dynamic = False  # that layer is not kept up in a step
    touch = Touch(shape, piece, x, y)
    return has_piece_through(bodies, bodies.solids, cast, pose_at(0.0, 0.0, 0.0), touch, depth)


@part
def _passes(bodies: Bodies, shape: int, other: int, line: Line, closing: float, depth: float) -> bool:
    """Whether the shape `other` goes through `shape`. Its body is inside if it is more than `depth` deep.

    But if the last step left it outside, just where it is now, then a lift has come up to it.
    """
    (gap, x, y), row, other_row = line, body_of(bodies, shape), body_of(bodies, other)
    if not is_one_way(bodies.one_way, row):
        return False
    is_leaving = -depth <= gap < 0 and depth < math.inf and closing < 0
    if is_leaving or not is_solid_side(bodies, row, x, y):
        return True
    if gap < -depth:
        return not is_where_left(bodies, other_row) or was_touching(bodies, row, other_row)
    may_straddle = depth < math.inf and is_compound(bodies, other_row)
    return may_straddle and _is_straddled(bodies, shape, other, x, y, depth)


@part
def _onto_solid_side(bodies: Bodies, first: int, second: int, line: Line, move: Line, was_held: bool) -> Line:
    """In place of a one-way body's flank, the plane that the other would meet if it had not sagged.

    `move` is that sag, and the second shape's way. What a lift held is on top, however far that has jumped.
    """
    is_first, vertices = is_one_way(bodies.one_way, body_of(bodies, first)), bodies.vertices
    own, other, sign = (first, second, 1.0) if is_first else (second, first, -1.0)
    row, (lift, dx, dy) = body_of(bodies, own), move
    if is_solid_side(bodies, row, sign * line[1], sign * line[2]):
        return line
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    side_x, side_y = bodies.one_way[row, 0], bodies.one_way[row, 1]
    up_x, up_y = sign * side_x / length(side_x, side_y), sign * side_y / length(side_x, side_y)
    if was_held and line[0] < 0 and is_where_left(bodies, body_of(bodies, other)):
        lift -= gap_along(a, b, up_x, up_y, vertices)
        dx, dy = -lift * up_x, -lift * up_y
    time, x, y = cast_shape(shifted(b, lift * up_x, lift * up_y), a, dx, dy, rounding_slop(a, b), vertices)
    return line if time == math.inf else (gap_along(a, b, x, y, vertices), x, y)


@bare_kernel
def _one_way_plane(
    bodies: Bodies, contact: Record, line: Line, dx: float, dy: float, extent: float, fall: float
) -> Line:
    """The plane of a pair with a one-way body. The second moves by `dx, dy`. A gap of inf lets it pass."""
    first, second = int64(halves_of(contact.key)[0]), int64(halves_of(contact.key)[1])
    was_held = contact.is_solid
    gap, x, y = _onto_solid_side(bodies, first, second, line, (SUNK * extent, dx, dy), was_held)
    closing = swing_of(bodies.movers[contact.a]) + swing_of(bodies.movers[contact.b]) - (x * dx + y * dy)
    depth = math.inf if was_held else SUNK * extent + fall
    passes = _passes(bodies, first, second, (gap, x, y), closing, depth)
    return math.inf if passes or _passes(bodies, second, first, (gap, -x, -y), closing, depth) else gap, x, y


@bare_kernel
def _fit_odd_pair(bodies: Bodies, work: Workspace, contact: Record, line: Line) -> Line:
    """Revise the plane of a pair with an immovable, one-way, thin or turning body. Its gap may be inf."""
    (first, second), (row_a, row_b), (gap, x, y) = halves_of(contact.key), rows_of(bodies, contact), line
    a, b = bodies.movers[contact.a], bodies.movers[contact.b]
    dx, dy, extent = b.dx - a.dx, b.dy - a.dy, pair_extent(a, b)
    has_immovable = min(a.inverse_mass, b.inverse_mass) == 0
    if has_immovable and (is_borne(bodies, row_b, x, y) or is_borne(bodies, row_a, -x, -y)):
        return math.inf, x, y

    # The solver takes a turn for a straight move. That must not stop a shape which cannot reach at any angle.
    if gap > 0 and turns_fast(a) | turns_fast(b):
        reach = a.reach - max(swing_of(a) - _swing_toward(bodies, first, a, x, y), 0.0)
        reach += b.reach - max(swing_of(b) - _swing_toward(bodies, second, b, -x, -y), 0.0)
        if gap + min(dx * x + dy * y, 0.0) > reach:
            return math.inf, x, y

    fall = (abs(b.gx - a.gx) + abs(b.gy - a.gy)) * work.dt**2
    if is_one_way(bodies.one_way, row_a) | is_one_way(bodies.one_way, row_b):
        gap, x, y = _one_way_plane(bodies, contact, (gap, x, y), dx, dy, extent, fall)
        contact.is_passing = gap == math.inf

    # Thin bodies keep their distance, lest they sag through a line, or be rounded through it.
    skin = max(0.25 * fall - extent, skin_of(a), skin_of(b))
    if extent == 0:
        slop = rounding_slop(shape_of(bodies, first), shape_of(bodies, second))
        skin += 64 * slop + 1e-11 * (abs(dx) + abs(dy))
    return gap - skin, x, y


@inline
def _owner_of(bodies: Bodies, contact: Record, a: Record, b: Record) -> int:
    """The place of the end that meets a surface, which may have internal edges, or NOTHING."""
    row_a, row_b = rows_of(bodies, contact)
    if bodies.asleep[row_a] | bodies.asleep[row_b]:
        return int64(NOTHING)
    if min(a.inverse_mass, b.inverse_mass) == 0:
        return int64(contact.b if a.inverse_mass == 0 else contact.a)
    if is_compound(bodies, row_a):
        return int64(contact.b)
    return int64(contact.a) if is_compound(bodies, row_b) else int64(NOTHING)


@inline
def _fit_plane(bodies: Bodies, work: Workspace, contact: Record, plane: Plane) -> bool:
    """Give two solid shapes their plane, if they need one. `is_solid` still tells of the last step."""
    a, b, (gap, x, y, overlap) = bodies.movers[contact.a], bodies.movers[contact.b], plane
    dx, dy, reach, is_plain = b.dx - a.dx, b.dy - a.dy, a.reach + b.reach, a.is_plain & b.is_plain
    parting, (row_a, row_b) = dx * x + dy * y, rows_of(bodies, contact)
    is_near = gap + min(parting, 0.0) <= reach
    if not is_plain and bodies.asleep[row_a] | bodies.asleep[row_b]:
        if is_near:
            ask_to_wake(bodies, work, row_a)
            ask_to_wake(bodies, work, row_b)
        return False

    are_movable = is_plain or min(a.inverse_mass, b.inverse_mass) > 0
    extent = min(a.min_extent, b.min_extent) if are_movable else pair_extent(a, b)
    graze = _GRAZE * extent if are_movable else 0.0
    contact.known_gap = gap
    was_held = contact.is_solid and not are_movable
    may_lift = was_held and (gap < 0 or (work.has_lifts and distance_passed(bodies, contact) > 0))
    if may_lift and _is_lifting(bodies, contact, extent):
        contact.is_lifting = work.has_lifts = True
        return True

    # The nearest plane would stop a near miss. And sharp corners that barely cut each other get none, so that
    # a box slides over a row of boxes.
    is_straight = is_plain or not (turns_fast(a) | turns_fast(b))
    is_grazing = (overlap < graze) & (gap > -graze) & is_straight & are_movable
    if (gap > 0) & (gap + parting < 0) & (dx * dx + dy * dy > (_SLOW * extent) ** 2) & is_straight:
        gap, x, y = _plane_for_hit(bodies, contact, plane, graze)
    elif not is_near or (is_grazing and bodies.radius[row_a] + bodies.radius[row_b] == 0):
        return False
    if not is_plain and gap < math.inf:
        gap, x, y = _fit_odd_pair(bodies, work, contact, (gap, x, y))
    contact.separation, contact.nx, contact.ny = gap, x, y
    if are_movable & (gap < -CROWDED * extent):
        work.is_crowded = True
    return gap < math.inf


@inline
def _are_solid(bodies: Bodies, work: Workspace, contact: Record, a: Record, b: Record) -> bool:
    """Whether it is for the solver to keep two bodies apart, once both are awake."""
    row_a, row_b = rows_of(bodies, contact)
    if bodies.trigger[row_a] | bodies.trigger[row_b]:
        work.has_triggers = True
        return False
    may_move = (a.inverse_mass + b.inverse_mass > 0) | bodies.asleep[row_a] | bodies.asleep[row_b]
    return a.is_solved & b.is_solved & may_move


@bare_kernel
def find_contacts(bodies: Bodies, work: Workspace, start: int, stop: int) -> None:
    """Fill in the contacts, links and owners of a span of `work.keys`."""
    keys, cached, still, planes = work.keys, bodies.cached, uint64(bodies.mover_count), local(PLANES)
    old = int64(0)
    for first in range(start, stop, PAIRS_PER_CHUNK):
        # Start a chunk of contacts.
        chunk, count = range(uint64(first), uint64(min(first + PAIRS_PER_CHUNK, stop))), uint64(0)
        for index in chunk:
            start_contact(bodies, work.contacts[index], keys[index])
            work.links[index], work.owners[index] = link_of(still, still), NOTHING
            prefetch(bodies.movers, work.contacts[index].b)

        # List the solid ones.
        for index in chunk:
            contact, key = work.contacts[index], keys[index]
            a, b = bodies.movers[contact.a], bodies.movers[contact.b]
            if not (a.is_plain & b.is_plain):
                if not _are_solid(bodies, work, contact, a, b):
                    continue
                work.owners[index] = _owner_of(bodies, contact, a, b)
            planes.index[count], planes.key[count] = index, key
            planes.move_x[count], planes.move_y[count] = b.dx - a.dx, b.dy - a.dy
            count += uint64(1)

            # Find it in the cache. Between two movers' contacts there may be many of sleepers.
            old = next_record_from(cached, old, bodies.cached_count, key)
            if old < bodies.cached_count and cached[uint64(old)].key == key:
                copy_cached(cached[uint64(old)], contact)
                old += 1

        # Find their planes, and keep those that may be needed.
        find_planes(bodies, planes, int64(count))
        for at in range(count):
            index = planes.index[at]
            plane = Plane(planes.separation[at], planes.x[at], planes.y[at], planes.overlap[at])
            contact = work.contacts[index]
            if _fit_plane(bodies, work, contact, plane):
                contact.is_solid, work.links[index] = True, link_of(contact.a, contact.b)
            else:
                drop_plane(contact)


@bare_kernel
def keep_new_keys(work: Workspace) -> None:
    """Drop those of `work.keys` that have a contact."""
    keys, old, new = work.keys, int64(0), int64(0)
    for key in keys[: work.key_count]:
        old = next_record_from(work.contacts, old, work.contact_count, key)
        keys[uint64(new)] = key
        new += old == work.contact_count or work.contacts[uint64(old)].key != key
    work.key_count = new


@bare_kernel
def add_contacts(bodies: Bodies, work: Workspace) -> None:
    """After the solver, merge in contacts for `work.keys`. It goes from the back, so none moves twice."""
    contacts, keys, old, new = work.contacts, work.keys, work.contact_count, work.key_count
    work.contact_count += new
    while new:
        last = uint64(old + new - 1)
        if old and contacts[uint64(old - 1)].key > keys[uint64(new - 1)]:
            contacts[last] = contacts[uint64(old - 1)]
            old -= 1
        else:
            start_contact(bodies, contacts[last], keys[uint64(new - 1)])
            row_a, row_b = rows_of(bodies, contacts[last])
            work.has_triggers |= bodies.trigger[row_a] | bodies.trigger[row_b]
            new -= 1
