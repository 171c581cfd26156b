"""Makes a contact of each candidate pair, and finds the plane that solid shapes must not cross in the step.

A pair that is still apart has a plane too, if it may meet. That is a speculative contact: the solver lets
the gap close, and no more.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import NO_FEATURES, Bodies, body_of, is_compound, place_of, shape_of
from mini2d._collision.character_contacts import is_borne
from mini2d._dynamics.integrate import is_where_left, swing_of, turns_fast
from mini2d._dynamics.islands import pair_extent
from mini2d._dynamics.one_way import one_way_plane
from mini2d._dynamics.penetration_clamp import DEEPEST
from mini2d._dynamics.restitution import plane_between_circles
from mini2d._dynamics.sleep import ask_to_wake
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.manifold import contact_plane
from mini2d._geometry.minkowski import LEAST_SQUARE
from mini2d._geometry.shape import CIRCLE, Shape, rotated
from mini2d._geometry.surfaces import Line, gap_along, is_one_way, support
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Bits, Floats, Record, Records
from mini2d._spatial.collect import halves_of

CROWDED = 0.75  # the share of a min extent past which shapes that overlap may be nearly concentric
_GRAZE = 0.02  # movable bodies sag, so they go past corners that they cut by this share of a min extent
_SLOW = 0.5 * _GRAZE  # a pair that moves by less than this share of a min extent needs no cast,
_HEAD_ON = 0.05  # nor do sides that slide by less than this
_ROD_SKIN = 0.02  # a body that rotates is at least this share of its radius thick


@inline
def first_record_from(records: Records, count: int, key: int) -> int:
    """The first of some records, sorted by key, whose key is at least `key`."""
    low, high = int64(0), count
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
    """A thin rod's ends swing round curves, which contact planes cannot follow, so it is given some thickness."""
    return max(_ROD_SKIN * mover.core_radius - mover.min_extent, 0.0) if mover.inverse_inertia > 0 else 0.0


@part
def _swing_toward(bodies: Bodies, number: int, mover: Record, x: float, y: float) -> float:
    """How much further along `x, y` a shape could reach at any angle."""
    row, shape = body_of(bodies, number), shape_of(bodies, number)
    ahead = (shape.x - bodies.position[row, 0] - mover.center_x) * x + (
        shape.y - bodies.position[row, 1] - mover.center_y
    ) * y
    return mover.core_radius + shape.radius - ahead - support(shape, x, y, bodies.vertices)


@part
def _plane_at_impact(a: Shape, b: Shape, dx: float, dy: float, graze: float, vertices: Floats) -> Line:
    """Where b, moving by `dx, dy` against a, will really meet it. The nearest plane would stop a near miss."""
    time, x, y = cast_shape(b, a, dx, dy, graze + rounding_slop(a, b), vertices)
    return math.inf if time == math.inf else -time * (x * dx + y * dy), x, y


@inline
def _nearest_plane(bodies: Bodies, first: int, second: int) -> tuple[Line, float]:
    row_a, row_b, position = body_of(bodies, first), body_of(bodies, second), bodies.position
    x, y = position[row_b, 0] - position[row_a, 0], position[row_b, 1] - position[row_a, 1]
    square = x * x + y * y
    if (bodies.kind[row_a] | bodies.kind[row_b]) != CIRCLE or square < LEAST_SQUARE:
        return contact_plane(shape_of(bodies, first), shape_of(bodies, second), bodies.vertices)
    distance = math.sqrt(square)
    return (distance - (bodies.radius[row_a] + bodies.radius[row_b]), x / distance, y / distance), math.inf


@part
def _is_lifting(bodies: Bodies, contact: Record, extent: float) -> bool:
    """Whether a platform has been written to a place inside what it held, by the last step's normal."""
    first, second = halves_of(contact.key)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    platform, rider = (row_a, row_b) if bodies.movers[contact.a].inverse_mass == 0 else (row_b, row_a)
    if not bodies.is_written[platform] or not is_where_left(bodies, rider) or contact.nx == contact.ny == 0:
        return False
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    contact.separation = gap_along(a, b, contact.nx, contact.ny, bodies.vertices)
    return contact.separation < -DEEPEST * extent


@inline
def _find_plane(bodies: Bodies, work: Workspace, contact: Record, a: Record, b: Record) -> bool:
    """Fill in the plane of two solid shapes, unless they need none. `is_solid` still tells of the last step."""
    first, second = halves_of(contact.key)
    row_a, row_b = body_of(bodies, first), body_of(bodies, second)
    dx, dy, extent = b.dx - a.dx, b.dy - a.dy, pair_extent(a, b)
    are_movable = min(a.inverse_mass, b.inverse_mass) > 0
    graze = _GRAZE * extent if are_movable else 0.0
    (gap, x, y), overlap = _nearest_plane(bodies, first, second)
    if contact.is_solid and not are_movable and gap < 0 and _is_lifting(bodies, contact, extent):
        contact.is_lifting = work.has_lifts = True
        return True

    # Is it in reach? Sharp corners that barely cut each other are not, so that boxes slide over a row of boxes.
    parting, sliding = rotated(dx, dy, x, -y)
    is_turning = turns_fast(a) | turns_fast(b)
    needs_cast = (gap > 0) & (gap + parting < 0) & (dx * dx + dy * dy > (_SLOW * extent) ** 2)
    are_circles = (bodies.kind[row_a] | bodies.kind[row_b]) == CIRCLE
    radius = bodies.radius[row_a] + bodies.radius[row_b]
    if needs_cast and are_circles and radius > 0:
        nearest = gap
        gap, x, y = plane_between_circles((gap + radius) * x, (gap + radius) * y, radius, dx, dy)
        is_miss = gap + (dx * x + dy * y) >= 0
        if is_miss and (nearest > a.reach + b.reach or not are_movable or max(bodies.restitution[row_a], bodies.restitution[row_b]) == 0):
            return False
    elif needs_cast and not is_turning and (overlap <= graze or abs(sliding) > _HEAD_ON * extent):
        gap, x, y = _plane_at_impact(
            shape_of(bodies, first), shape_of(bodies, second), dx, dy, graze, bodies.vertices
        )
        if gap == math.inf:
            return False
    else:
        reach = a.reach + b.reach
        if is_turning and gap > 0:
            reach -= max(swing_of(a) - _swing_toward(bodies, first, a, x, y), 0.0)
            reach -= max(swing_of(b) - _swing_toward(bodies, second, b, -x, -y), 0.0)
        is_grazing = are_movable & (overlap < graze) & (gap > -graze) & (not is_turning)
        if gap + min(parting, 0.0) > reach or (
            is_grazing and radius == 0
        ):
            return False
    if not are_movable and (is_borne(bodies, row_b, x, y) or is_borne(bodies, row_a, -x, -y)):
        return False

    fall = (abs(b.gx - a.gx) + abs(b.gy - a.gy)) * work.dt**2
    if is_one_way(bodies.one_way, row_a) | is_one_way(bodies.one_way, row_b):
        gap, x, y = one_way_plane(bodies, contact, (gap, x, y), dx, dy, extent, fall)
        if gap == math.inf:
            contact.is_passing = True
            return False

    # Thin bodies keep their distance, lest they sag through a line, or be rounded through it.
    skin = max(0.25 * fall - extent, skin_of(a), skin_of(b))
    if extent == 0:
        skin += 64 * rounding_slop(shape_of(bodies, first), shape_of(bodies, second)) + 1e-11 * (
            abs(dx) + abs(dy)
        )
    contact.separation, contact.nx, contact.ny = gap - skin, x, y
    if are_movable and gap < -CROWDED * extent:
        work.is_crowded = True
    return True


@inline
def _owner_of(bodies: Bodies, contact: Record, a: Record, b: Record) -> int:
    """The place of the end that meets a surface, which may have internal edges, or NOTHING."""
    if min(a.inverse_mass, b.inverse_mass) == 0:
        return int64(contact.b if a.inverse_mass == 0 else contact.a)
    if is_compound(bodies, bodies.mover_rows[contact.a]):
        return int64(contact.b)
    return int64(contact.a) if is_compound(bodies, bodies.mover_rows[contact.b]) else int64(NOTHING)


@part
def _wake_if_near(bodies: Bodies, work: Workspace, contact: Record, a: Record, b: Record) -> None:
    first, second = halves_of(contact.key)
    (gap, x, y), _ = _nearest_plane(bodies, first, second)
    if gap + min((b.dx - a.dx) * x + (b.dy - a.dy) * y, 0.0) <= a.reach + b.reach:
        ask_to_wake(bodies, work, body_of(bodies, first))
        ask_to_wake(bodies, work, body_of(bodies, second))


@bare_kernel
def find_contacts(bodies: Bodies, work: Workspace, keys: Bits, start: int, stop: int) -> None:
    """Fill in the contacts, links and owners of a span of the sorted keys."""
    cached, still = bodies.cached, uint64(bodies.mover_count)
    old = first_record_from(cached, bodies.cached_count, keys[start]) if start < stop else 0
    for index in range(uint64(start), uint64(stop)):
        contact, key = work.contacts[index], keys[index]
        start_contact(bodies, contact, key)
        work.links[index], work.owners[index] = still << uint64(32) | still, NOTHING

        # Find it in the cache. Between two movers' contacts there may be many of sleepers.
        if old + 8 < bodies.cached_count and cached[uint64(old + 8)].key < key:
            old = first_record_from(cached, bodies.cached_count, key)
        while old < bodies.cached_count and cached[uint64(old)].key < key:
            old += 1

        first, second = halves_of(key)
        row_a, row_b = body_of(bodies, first), body_of(bodies, second)
        a, b = bodies.movers[contact.a], bodies.movers[contact.b]
        if bodies.trigger[row_a] | bodies.trigger[row_b]:
            work.has_triggers = True
        elif not (a.is_solved & b.is_solved):
            continue
        elif bodies.asleep[row_a] | bodies.asleep[row_b]:
            _wake_if_near(bodies, work, contact, a, b)
        elif a.inverse_mass + b.inverse_mass > 0:
            if old < bodies.cached_count and cached[uint64(old)].key == key:
                copy_cached(cached[uint64(old)], contact)
            contact.is_solid = _find_plane(bodies, work, contact, a, b)
            work.owners[index] = _owner_of(bodies, contact, a, b)
            if contact.is_solid:
                work.links[index] = uint64(contact.a) << uint64(32) | uint64(contact.b)
            else:
                drop_plane(contact)


@bare_kernel
def keep_new_keys(work: Workspace, keys: Bits) -> int:
    """Move the sorted keys that have no contact yet to the front, and count them."""
    old, new = int64(0), int64(0)
    for key in keys:
        while old < work.contact_count and work.contacts[uint64(old)].key < key:
            old += 1
        keys[uint64(new)] = key
        new += old == work.contact_count or work.contacts[uint64(old)].key != key
    return new


@bare_kernel
def add_contacts(bodies: Bodies, work: Workspace, keys: Bits) -> None:
    """After the solver, merge in contacts for new keys. It goes from the back, so that none moves twice."""
    contacts, old, new = work.contacts, work.contact_count, len(keys)
    work.contact_count += new
    while new:
        if old and contacts[uint64(old - 1)].key > keys[uint64(new - 1)]:
            contacts[uint64(old + new - 1)] = contacts[uint64(old - 1)]
            old -= 1
        else:
            start_contact(bodies, contacts[uint64(old + new - 1)], keys[uint64(new - 1)])
            first, second = halves_of(keys[uint64(new - 1)])
            work.has_triggers |= (
                bodies.trigger[body_of(bodies, first)] | bodies.trigger[body_of(bodies, second)]
            )
            new -= 1
