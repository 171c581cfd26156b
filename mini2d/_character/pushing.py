"""The bodies that a character moves: those that it pushes, and the loads that lie on it or on them.

Loose bodies slide as the character does. A cast knows nothing of joints, so a jointed body is shoved instead:
it stays in the way and gains speed, and the next step moves it as far as its joints allow.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._character.actor import (
    RIDING,
    SQUEEZED,
    WALKING,
    SlideBatch,
    add_mover,
    dot,
    get_pair,
    has_up,
    is_overhead,
    offset_of,
    position_now,
    progress_of,
    set_out,
    set_pair,
    start_actor,
)
from mini2d._character.ground import floor_below
from mini2d._collision.bodies import (
    NO_BODY,
    NO_EDGE,
    Bodies,
    body_of,
    center_offset,
    inertia_of,
    is_compound,
    min_extent_of,
    place_of,
)
from mini2d._collision.cast_search import CAST, SEARCH, Touch, next_shape, shape_at, start_mover, start_search
from mini2d._collision.casts import deepest_overlap
from mini2d._collision.proxies import update_body
from mini2d._geometry.distance import contact_between, contact_point, has_side
from mini2d._geometry.shapes import CIRCLE, bounds, clamped, length, shifted
from mini2d._geometry.surfaces import SUNK, support
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import local
from mini2d._runtime.types import Ints, Record
from mini2d._spatial.collect import sort_few

# What becomes of a body in an actor's way.
BLOCKS, IS_PUSHED, IS_IGNORED = range(3)

LARGEST_ASSEMBLY = 256  # of jointed bodies that a shove speeds up as a whole
_MOST_REPEATS = 256  # pushes, in one move, of bodies that it has pushed before
_TURN_OVERLAP = 1e-3  # of a min extent: how far a pushed body may turn into its surroundings
_TURN_TRIES = 3  # each with half the angle of the last
_GIVING_WAY = 0.25  # of the speed of a shove: a body that already has so much is no wall
_LONGEST_SHOVE = 2.0  # in min extents a step, so that a character's leap does not tear joints apart


@inline
def _is_character(bodies: Bodies, batch: SlideBatch, row: int) -> bool:
    return bodies.is_character[row] or place_of(bodies, row) < uint64(len(batch.ids))


@inline
def is_platform(bodies: Bodies, batch: SlideBatch, row: int) -> bool:
    """Whether nothing that a character does can move a body."""
    return bodies.static[row] or (bodies.mass[row] == math.inf and not _is_character(bodies, batch, row))


@inline
def _is_jointed(bodies: Bodies, batch: SlideBatch, row: int) -> bool:
    """Whether joints decide where a body can go. They do not for a character."""
    return bodies.first_edge[row] != NO_EDGE and not _is_character(bodies, batch, row)


@inline
def _may_push(bodies: Bodies, batch: SlideBatch, actor: Record, row: int, is_load: bool) -> bool:
    """Whether a body in an actor's way must give way. What a platform drives has the platform's strength."""
    if is_platform(bodies, batch, row):
        return False
    if batch.cause == SQUEEZED or (is_load and batch.cause == RIDING):
        return True
    mass = bodies.mass[row]
    is_light = mass < math.inf and mass <= bodies.mass[batch.actors[0].cast.row]
    return actor.may_push and (is_light or (is_load and _is_character(bodies, batch, row)))


@inline
def _is_in_chain(batch: SlideBatch, depth: int, row: int) -> bool:
    """Whether a body is one of those that are moving the actor at `depth`."""
    earlier = 0
    while earlier < depth and batch.actors[earlier].cast.row != row:
        earlier += 1
    return earlier < depth


@inline
def _has_pushes_left(batch: SlideBatch, depth: int) -> bool:
    batch.is_overloaded |= depth + 1 == len(batch.actors) or batch.moved_count == len(batch.moved)
    return not batch.is_overloaded and (depth == 0 or batch.repeats < _MOST_REPEATS)


@inline
def response_to(bodies: Bodies, batch: SlideBatch, depth: int, hit: Touch, time: float) -> int:
    """Whether a dynamic body blocks the actor at `depth`, or is pushed, or is left for the next step."""
    actor, row = batch.actors[depth], int64(body_of(bodies, hit.shape))
    dx, dy = get_pair(actor.stride)
    if time == 1 and _is_jointed(bodies, batch, row):  # one that keeps pace is met as the move ends
        dx, dy = progress_of(bodies, actor)
    is_ahead = abs(dot(actor.up, hit.x, hit.y)) < actor.floor_cosine and dx * hit.x + dy * hit.y < 0
    is_load = is_overhead(actor, hit.x, hit.y) and (depth > 0 or actor.has_feet or batch.cause != WALKING)
    if not ((is_ahead or is_load) and _may_push(bodies, batch, actor, row, is_load)):
        return BLOCKS
    if _is_jointed(bodies, batch, row) or _has_pushes_left(batch, depth):
        return BLOCKS if row == actor.pushed or _is_in_chain(batch, depth, row) else IS_PUSHED

    # In a crowd, pushes branch without end. Its outer bodies are pressed together, and the step parts them.
    actor.cast.ignored_mass = min(bodies.mass[batch.actors[0].cast.row], MAX_COORDINATE)
    return IS_IGNORED if bodies.mass[row] <= actor.cast.ignored_mass else BLOCKS


@bare_kernel
def list_loads(bodies: Bodies, batch: SlideBatch, actor: Record) -> None:
    """Find the loose bodies that lie on an actor. Characters are not among them: they ride by themselves."""
    cast, search = actor.cast, local(SEARCH)
    near, vertices = SUNK * cast.extent, bodies.vertices
    for own in range(cast.first_own, cast.own_stop):
        shape = shape_at(bodies, own, 0.0)
        start_search(cast, search, bounds(shape, near, vertices), 0.0, 0.0, False)
        while next_shape(bodies, bodies.solids, cast, search, 0.0):
            row = int64(body_of(bodies, search.shape))
            if _is_character(bodies, batch, row) or is_platform(bodies, batch, row):
                continue
            gap, x, y = contact_between(shape_at(bodies, search.shape, 0.0), shape, vertices)
            if gap <= near and is_overhead(actor, x, y):
                if actor.load_stop == len(batch.loads):
                    batch.is_overloaded = True
                    return
                batch.loads[actor.load_stop] = row
                actor.load_stop += 1
    sort_few(batch.loads[actor.first_load : actor.load_stop].view(np.uint64))  # or the table would decide


@inline
def _add_to_set(rows: Ints, count: int, row: int) -> int:
    """Append a row to the first `count`, unless it is among them. Returns the new count."""
    for known in rows[:count]:
        if known == row:
            return count
    rows[count] = row
    return count + 1


@bare_kernel
def _start_next(bodies: Bodies, batch: SlideBatch, depth: int, row: int, dx: float, dy: float) -> None:
    """Set a body out as the actor after the one at `depth`."""
    count = _add_to_set(batch.moved, batch.moved_count, row)
    batch.repeats += count == batch.moved_count
    batch.moved_count = count

    before, actor, place = batch.actors[depth], batch.actors[depth + 1], int64(place_of(bodies, row))
    mover = add_mover(bodies, row) if place == bodies.mover_count else bodies.movers[place]
    reach = length(mover.offset_x, mover.offset_y) + 1.1 * length(dx, dy) + SUNK * mover.min_extent
    start_actor(bodies, batch, actor, place, get_pair(before.up), 0.0, reach)
    actor.first_load = before.load_stop
    set_out(bodies, actor, dx, dy)
    actor.may_push = before.may_push
    if has_up(actor):
        list_loads(bodies, batch, actor)


@inline
def _speed_at(bodies: Bodies, row: int, x: float, y: float, lever: float) -> float:
    """A body's speed along the direction `x, y`, at a lever from its centre of mass."""
    return dot(bodies.velocity[row], x, y) + bodies.angular_velocity[row] * lever


@bare_kernel
def _note_shove(
    bodies: Bodies,
    batch: SlideBatch,
    actor: Record,
    row: int,
    x: float,
    y: float,
    lever: float,
    travel: float,
) -> bool:
    """Ask a jointed body to keep up with an actor's `travel` along `x, y`. Returns whether it is moving."""
    if bodies.last_dt == 0 or travel <= 0:
        return False
    character = batch.actors[0].cast
    speed = travel / max(bodies.time_since_slide[character.row], bodies.last_dt)
    speed += max(_speed_at(bodies, actor.cast.row, x, y, 0.0), 0.0)  # steps move a pushed crate too
    extent = max(character.extent, min_extent_of(bodies, row))
    if extent > 0:
        speed = min(speed, _LONGEST_SHOVE * extent / bodies.last_dt)
    if batch.shove_count < len(batch.shoves):
        shove = batch.shoves[batch.shove_count]
        shove.row, shove.lever, shove.speed = row, lever, min(speed, MAX_COORDINATE)
        shove.strength = bodies.mass[character.row] if batch.cause == WALKING else math.inf
        set_pair(shove.direction, x, y)
    batch.shove_count += 1
    return _speed_at(bodies, row, x, y, lever) >= _GIVING_WAY * speed


@inline
def _shove(bodies: Bodies, batch: SlideBatch, pusher: Record, is_load: bool) -> None:
    """Shove the jointed body in an actor's way, at the point where the two meet."""
    (x, y), (dx, dy) = get_pair(pusher.normal), get_pair(pusher.move if is_load else pusher.stride)

    # The pace is that of the whole move. Of a squeeze, which comes all at once, only what is left counts.
    if batch.cause != SQUEEZED:
        done_x, done_y = progress_of(bodies, pusher)
        dx, dy = dx + done_x, dy + done_y
    lever, travel = _lever_of(bodies, pusher, 0.0, 0.0), -(dx * x + dy * y)
    pusher.has_given_way = _note_shove(bodies, batch, pusher, pusher.pushed, -x, -y, lever, travel)


@bare_kernel
def start_push(bodies: Bodies, batch: SlideBatch, depth: int) -> bool:
    """Start the body that an actor pushes: along the ground, or straight away if it is on top or seen so.

    Returns False if it is jointed, and so stays where it is.
    """
    pusher = batch.actors[depth]
    (x, y), (dx, dy) = get_pair(pusher.normal), get_pair(pusher.stride)
    is_load = is_overhead(pusher, x, y)
    if _is_jointed(bodies, batch, pusher.pushed):
        _shove(bodies, batch, pusher, is_load)
        return False
    if is_load or not has_up(pusher):
        closing = dot(pusher.move, x, y)
        dx, dy = closing * x, closing * y
    _start_next(bodies, batch, depth, pusher.pushed, dx, dy)
    actor = batch.actors[depth + 1]
    actor.has_feet = actor.is_falling = not is_load
    return True


@inline
def _remainder(wanted: float, moved: float) -> float:
    """`wanted`, held between 0 and `moved`."""
    return min(max(wanted, min(moved, 0.0)), max(moved, 0.0))


@bare_kernel
def start_carry(bodies: Bodies, batch: SlideBatch, depth: int) -> bool:
    """Start the next load after the actor that it lay on. Returns False if none has to move."""
    carrier = batch.actors[depth]
    (up_x, up_y), (dx, dy) = get_pair(carrier.up), progress_of(bodies, carrier)
    x, y = offset_of(bodies, carrier.cast.row)
    while carrier.load_stop > carrier.first_load and _has_pushes_left(batch, depth):
        carrier.load_stop -= 1
        row = batch.loads[carrier.load_stop]

        # It may have been lifted or pushed already, or carried by another body that it also lies on.
        load_x, load_y = offset_of(bodies, row)
        lag_x, lag_y = x - load_x, y - load_y
        rise = _remainder(lag_x * up_x + lag_y * up_y, dx * up_x + dy * up_y)
        run = _remainder(lag_x * up_y - lag_y * up_x, dx * up_y - dy * up_x)
        move_x, move_y, travel = rise * up_x + run * up_y, rise * up_y - run * up_x, length(rise, run)
        if travel <= 1e-9 * length(dx, dy) or _is_in_chain(batch, depth, row):
            continue
        if _is_jointed(bodies, batch, row):
            _note_shove(bodies, batch, carrier, row, move_x / travel, move_y / travel, 0.0, travel)
        else:
            _start_next(bodies, batch, depth, row, move_x, move_y)
            batch.actors[depth + 1].is_carried = True
            return True
    return False


@inline
def _lever_of(bodies: Bodies, pusher: Record, dx: float, dy: float) -> float:
    """The torque of a unit push, on a body that has since gone by `dx, dy`, about its centre of mass."""
    (x, y), vertices = get_pair(pusher.normal), bodies.vertices
    own, target = shape_at(bodies, pusher.pushing_shape, 0.0), shape_at(bodies, pusher.pushed_shape, 0.0)
    body_x, body_y = position_now(bodies, pusher.pushed)
    center_x, center_y = center_offset(bodies, pusher.pushed)
    center_x, center_y = center_x + body_x - dx, center_y + body_y - dy

    # Side against side, the push acts at the point of the pusher that is nearest to that centre.
    if has_side(own, -x, -y, vertices) and has_side(target, x, y, vertices):
        middle = (own.y - center_y) * x - (own.x - center_x) * y
        low = middle - support(own, y, -x, vertices) + own.radius
        high = middle + support(own, -y, x, vertices) - own.radius
        return min(max(0.0, low), high)
    point_x, point_y = contact_point(shifted(target, -dx, -dy), own, x, y, vertices)
    return (point_y - center_y) * x - (point_x - center_x) * y


@inline
def _note_spin(bodies: Bodies, batch: SlideBatch, pusher: Record, actor: Record) -> None:
    """Work out how a push turns a body that rotates. Casts cannot turn, so `_apply_spin` does that later."""
    row, (dx, dy), (x, y) = actor.cast.row, progress_of(bodies, actor), get_pair(pusher.normal)
    gyration = inertia_of(bodies, row) / bodies.mass[row]
    if not 0 < gyration < math.inf:
        return
    angle = lag = 0.0
    if bodies.kind[row] != CIRCLE:
        # An impulse j at the lever r moves the centre by j, and turns it by j r / gyration. The point that is
        # pushed then moves by j (1 + r² / gyration), which must be as far as the whole body has just slid.
        lever, travel = _lever_of(bodies, pusher, dx, dy), -(dx * x + dy * y)
        angle = travel * lever / (gyration + lever * lever)
        lag = angle * lever
    elif has_up(actor):
        # A ball rolls on a floor that it grips.
        _, floor = floor_below(bodies, actor, 0.0, SUNK * bodies.radius[row])
        if floor.shape >= 0 and bodies.friction[row] * bodies.friction[body_of(bodies, floor.shape)] > 0:
            angle = (floor.x * dy - floor.y * dx) / max(bodies.radius[row], 1e-300)
    if abs(angle) > 1e-12:
        spin = batch.spins[min(batch.spin_count, len(batch.spins) - 1)]
        spin.row, spin.pusher = row, pusher.cast.row
        spin.angle = angle
        set_pair(spin.shift, lag * x, lag * y)
        batch.spin_count += 1


@bare_kernel
def end_push(bodies: Bodies, batch: SlideBatch, pusher: Record, actor: Record) -> None:
    """Tell a pusher how far the body in its way has gone."""
    row, (dx, dy), (x, y) = actor.cast.row, progress_of(bodies, actor), get_pair(pusher.normal)
    pusher.has_given_way = not actor.on_wall
    if bodies.rotates[row] and actor.has_feet:
        _note_spin(bodies, batch, pusher, actor)

    # If it has kept its distance, it cannot block the pusher, though the two may overlap as they did before.
    has_kept_distance = dx * x + dy * y <= (1 - 1e-9) * dot(pusher.move, x, y)
    if has_kept_distance and not (is_compound(bodies, row) or is_compound(bodies, pusher.cast.row)):
        pusher.cast.skipped = row


@inline
def _apply_spin(bodies: Bodies, spin: Record) -> None:
    """Turn a body as far as there is room for. One that lies flat on the floor just slides."""
    row, cast, place = spin.row, local(CAST), place_of(bodies, spin.row)
    mover = bodies.movers[place]
    start_mover(bodies, cast, place)
    cast.skipped = spin.pusher
    allowed = max(deepest_overlap(bodies, cast, 0.0, 0.0, uint64(0)).depth, _TURN_OVERLAP * cast.extent)
    angle, (cos, sin) = bodies.angle[row], get_pair(bodies.rotation[row])
    center_x, center_y = center_offset(bodies, row)
    for attempt in range(_TURN_TRIES):
        share = 0.5**attempt
        turned = angle + share * spin.angle
        set_pair(bodies.rotation[row], math.cos(turned), math.sin(turned))
        turned_x, turned_y = center_offset(bodies, row)
        dx = share * spin.shift[0] + center_x - turned_x
        dy = share * spin.shift[1] + center_y - turned_y
        if bodies.kind[row] == CIRCLE or deepest_overlap(bodies, cast, dx, dy, uint64(0)).depth <= allowed:
            bodies.angle[row] = turned
            bodies.is_written[row] = True
            mover.offset_x, mover.offset_y = mover.offset_x + dx, mover.offset_y + dy
            mover.anchor_x, mover.anchor_y = mover.offset_x, mover.offset_y
            update_body(bodies, row)
            return
    set_pair(bodies.rotation[row], cos, sin)


@inline
def _add_speed(bodies: Bodies, row: int, x: float, y: float, speed: float) -> None:
    vx, vy = get_pair(bodies.velocity[row])
    set_pair(bodies.velocity[row], clamped(vx + speed * x), clamped(vy + speed * y))
    bodies.is_written[row] = True


@bare_kernel
def _list_assembly(bodies: Bodies, batch: SlideBatch, row: int) -> int:
    """List a body and all that joints link to it. Returns how many, or 0 if they are anchored or too many."""
    rows, count, done = batch.assembly, int64(1), 0
    rows[0] = row
    while done < count:
        edge = bodies.first_edge[rows[done]]
        while edge != NO_EDGE:
            joint = bodies.joints[edge >> 1]
            other = int64(joint.a if edge & 1 else joint.b)
            if other == NO_BODY or is_platform(bodies, batch, other) or _is_character(bodies, batch, other):
                return 0
            count = _add_to_set(rows, count, other)
            if count > LARGEST_ASSEMBLY:
                return 0
            edge = bodies.joint_edges[edge].next
        done += 1
    return count


@inline
def _shove_assembly(bodies: Bodies, batch: SlideBatch, shove: Record, lack: float) -> float:
    """Speed a free assembly up as a whole, by `lack` at most. Returns by how much.

    An impulse on a ragdoll's light hand alone would not overcome the friction of its trunk.
    """
    rows, (x, y) = batch.assembly[: _list_assembly(bodies, batch, shove.row)], get_pair(shove.direction)
    mass = momentum = 0.0
    for row in rows:
        mass += bodies.mass[row]
        momentum += bodies.mass[row] * _speed_at(bodies, row, x, y, 0.0)
    if not 0 < mass <= shove.strength:
        return 0.0
    gain = min(max(shove.speed - momentum / mass, 0.0), lack)
    for row in rows:
        _add_speed(bodies, row, x, y, gain)
    return gain


@inline
def _apply_shove(bodies: Bodies, batch: SlideBatch, shove: Record) -> None:
    """Give a body the impulse that brings it up to the speed of a shove, and wake it."""
    row, lever, (x, y) = shove.row, shove.lever, get_pair(shove.direction)
    lack = shove.speed - _speed_at(bodies, row, x, y, lever)
    if lack <= 0:
        return
    lack -= _shove_assembly(bodies, batch, shove, lack)
    gyration = inertia_of(bodies, row) / bodies.mass[row]
    if bodies.rotates[row] and 0 < gyration < math.inf:
        spin = lack * lever / (gyration + lever * lever)
        bodies.angular_velocity[row] = clamped(bodies.angular_velocity[row] + spin)
        lack -= spin * lever
    _add_speed(bodies, row, x, y, lack)


@bare_kernel
def apply_pushes(bodies: Bodies, batch: SlideBatch) -> None:
    """Apply the shoves and the spins. This writes the world, so nothing may fail after it."""
    for index in range(batch.shove_count):
        _apply_shove(bodies, batch, batch.shoves[index])
    for index in range(batch.spin_count):
        _apply_spin(bodies, batch.spins[index])
