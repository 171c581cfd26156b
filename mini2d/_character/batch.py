"""One call: characters become movers, move one after another, and are then written to the world at once."""

import numpy as np
from numba import int64, uint64

from mini2d._character.actor import SlideBatch, add_mover, get_pair, position_now, set_pair, start_actor
from mini2d._character.controller import move_character, remaining_ride, ride_of, take_ride
from mini2d._character.ground import NEAR_SNAP
from mini2d._character.pushing import LARGEST_ASSEMBLY, apply_pushes
from mini2d._collision.bodies import (
    KEPT_HITS,
    Bodies,
    body_of,
    fetch_body,
    place_of,
    row_of_id,
    shapes_of,
    start_movers,
    vector_of,
)
from mini2d._collision.cast_search import fetch_offset
from mini2d._collision.proxies import note_change, refresh
from mini2d._collision.store import Store
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import SUNK
from mini2d._results.motion import SLIDE_ROW, Slide, new_slide
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import ALL, MAX_COORDINATE, MAX_PAIRS, TooManyPairs
from mini2d._runtime.types import Record
from mini2d._runtime.vector import prefetch
from mini2d._spatial.collect import sort_few
from mini2d._spatial.walk import fetch_around

_DONE, _PAUSED, _FULL, _REFUSED, _OUT_OF_RANGE = range(5)
_LISTS = "triggers", "hits", "spins", "shoves"
_CHECKED_EVERY = 64  # characters, for whether a layer is due a new table
_FEW, _AHEAD = 256, 2  # in a larger batch, a character's surroundings are fetched before its turn
_WIDEST_PADDING = 16  # min extents. One that goes further is listed anew once it has moved.
_TALLEST_STACK = 64  # of characters that catch up with their floors in one call. Others do in the next.
_MOST_WORK = 1 << 21  # in tests of two corners, between two chances for Ctrl-C


@inline
def _is_in_range(x: float, y: float) -> bool:
    return abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE


@inline
def _unit_up(batch: SlideBatch, place: int) -> tuple[float, float]:
    x, y = vector_of(batch.ups, place)
    scale = max(length(x, y), 5e-324)
    return x / scale, y / scale


@inline
def _begin(bodies: Bodies, batch: SlideBatch) -> bool:
    """Make a mover of each character, unless the one at `batch.next` is missing, static, repeated or lost."""
    start_movers(bodies, int64(0))
    row, count = int64(0), len(batch.ids)
    batch.masks = uint64(0)
    for place in range(count):
        row = row_of_id(bodies, batch.ids[place], row)
        dx, dy = vector_of(batch.displacements, place)
        if row < 0 or bodies.static[row] or place_of(bodies, row) < uint64(place) or not _is_in_range(dx, dy):
            batch.next = place
            start_movers(bodies, int64(0))
            return False

        # Guess how far it will stray from the part of its move that runs along `up`.
        mover, (up_x, up_y) = add_mover(bodies, row), _unit_up(batch, place)
        extent, rise = mover.min_extent, dx * up_x + dy * up_y
        ride = ride_of(bodies, row, extent)
        travel = length(dx - rise * up_x, dy - rise * up_y) + length(ride.x, ride.y) + batch.step_height
        mover.reach = 1.01 * travel + min(batch.snap, NEAR_SNAP * extent) + SUNK * extent

        # Its proxy is padded for the whole move, so that others find it wherever it ends.
        padding = mover.reach + 0.5 * abs(rise)
        if extent == 0 or padding <= _WIDEST_PADDING * extent:
            mover.anchor_x, mover.anchor_y, mover.padding = 0.5 * rise * up_x, 0.5 * rise * up_y, padding
        batch.masks |= bodies.mask[row]
    bodies.is_padded = True
    for place in range(count):
        note_change(bodies, bodies.mover_rows[place], count)
    batch.next = batch.trigger_count = batch.hit_count = batch.rider_count = 0
    batch.spin_count = batch.shove_count = 0
    batch.is_overloaded = False
    return True


@inline
def _tidy_triggers(batch: SlideBatch, first: int) -> None:
    """Sort the triggers of one character, and keep each once."""
    if first + 1 < batch.trigger_count <= len(batch.triggers):
        ids = batch.triggers[first : batch.trigger_count]
        sort_few(ids.view(np.uint64))
        kept = 1
        for index in range(1, len(ids)):
            ids[kept] = ids[index]
            kept += ids[index] != ids[kept - 1]
        batch.trigger_count = first + kept


@inline
def _note_stance(bodies: Bodies, outcome: Record, row: int) -> None:
    floor = int64(body_of(bodies, outcome.floor_shape)) if outcome.floor_shape >= 0 else row
    set_pair(outcome.position, *position_now(bodies, row))
    set_pair(outcome.floor_position, *position_now(bodies, floor))


@bare_kernel
def _take_turn(bodies: Bodies, batch: SlideBatch, place: int) -> None:
    """Move one character, and report all but where it ends: a later one may yet move it."""
    actor, outcome, result = batch.actors[0], batch.outcomes[place], batch.results[place]
    (dx, dy), up = vector_of(batch.displacements, place), _unit_up(batch, place)
    start_actor(bodies, batch, actor, place, up, dx * up[0] + dy * up[1], bodies.movers[place].reach)
    actor.is_reported = True
    first_trigger, batch.first_hit = batch.trigger_count, batch.hit_count

    outcome.clear_of = move_character(bodies, batch, dx, dy)
    outcome.floor_shape = actor.floor_shape
    _note_stance(bodies, outcome, actor.cast.row)
    _tidy_triggers(batch, first_trigger)

    result.indices = bodies.id[actor.hit] if actor.hit >= 0 else -1
    result.floor = -1
    if actor.floor_shape >= 0:
        result.floor = bodies.id[body_of(bodies, actor.floor_shape)]
        batch.riders[batch.rider_count] = place
        batch.rider_count += not bodies.static[body_of(bodies, actor.floor_shape)]
    set_pair(result.normals, *get_pair(actor.normal))
    set_pair(result.floor_normals, *get_pair(actor.floor_normal))
    result.on_floor, result.on_wall, result.on_ceiling = actor.on_floor, actor.on_wall, actor.on_ceiling
    result.crushed = actor.is_crushed
    result.trigger_stop, result.hit_stop = batch.trigger_count, batch.hit_count


@bare_kernel
def _catch_up(bodies: Bodies, batch: SlideBatch) -> None:
    """Carry the characters whose floors were moved after their turns, so that a stack rides in any order."""
    for _level in range(_TALLEST_STACK):
        has_moved = False
        for place in batch.riders[: batch.rider_count]:
            outcome, mover, row = batch.outcomes[place], bodies.movers[place], int64(bodies.mover_rows[place])
            floor = int64(body_of(bodies, outcome.floor_shape))
            (x, y), (floor_x, floor_y) = position_now(bodies, row), position_now(bodies, floor)
            dx, dy = floor_x - outcome.floor_position[0], floor_y - outcome.floor_position[1]
            if dx == 0 and dy == 0:
                continue
            own_x, own_y = x - outcome.position[0], y - outcome.position[1]
            ride = remaining_ride(floor, dx, dy, own_x, own_y, mover.min_extent)
            if ride.floor < 0:
                continue
            if ride.x != 0 or ride.y != 0:
                strayed = max(abs(mover.offset_x), abs(mover.offset_y))
                reach = strayed + 1.01 * length(ride.x, ride.y) + SUNK * mover.min_extent
                start_actor(bodies, batch, batch.actors[0], place, _unit_up(batch, place), 0.0, reach)
                take_ride(bodies, batch, ride.x, ride.y)
                has_moved = True
            _note_stance(bodies, outcome, row)
        if not has_moved:
            return


@bare_kernel
def _fetch_ahead(bodies: Bodies, place: int) -> None:
    """Start loading a character's own state, its floor and the cells round it."""
    row = uint64(bodies.mover_rows[place])
    fetch_offset(bodies, place)
    prefetch(bodies.stance, 4 * int64(row))
    for layer in (bodies.space.static, bodies.space.dynamic):
        fetch_around(layer, bodies.position[row, 0], bodies.position[row, 1])
    floor = max(bodies.floor[row], 0)  # an id, which is near its row unless many bodies were removed
    prefetch(bodies.id, floor)
    prefetch(bodies.surface_speed, floor)
    fetch_body(bodies, floor)


@inline
def _keep_hit(bodies: Bodies, row: int, slot: int, other_id: int, shape: int) -> None:
    bodies.hit_ids[row, slot] = other_id
    bodies.hit_shapes[row, slot] = shape - shapes_of(bodies, body_of(bodies, shape))[0]


@inline
def _remember(bodies: Bodies, batch: SlideBatch, place: int) -> None:
    """Write what a character's next slide needs, and the steps before that."""
    row, outcome, result = int64(bodies.mover_rows[place]), batch.outcomes[place], batch.results[place]
    floor, stance = result.floor, bodies.stance[row]
    is_unchanged = floor == bodies.floor[row] and get_pair(outcome.position) == get_pair(stance)
    bodies.is_character[row] = True
    bodies.floor[row] = floor
    bodies.clear_of[row] = outcome.clear_of
    bodies.time_since_slide[row] = 0.0
    stance[0], stance[1] = get_pair(outcome.position)
    stance[2], stance[3] = get_pair(outcome.floor_position)
    set_pair(bodies.floor_normal[row], *get_pair(result.floor_normals))
    set_pair(bodies.platform_push[row], 0.0, 0.0)

    # Keep the floor and the last other hits. One that has not moved still touches those of its last slide.
    kept = 0
    if floor >= 0:
        set_pair(bodies.floor_rotation[row], *get_pair(bodies.rotation[body_of(bodies, outcome.floor_shape)]))
        _keep_hit(bodies, row, 0, floor, outcome.floor_shape)
        kept = 1
    first = batch.results[place - 1].hit_stop if place else 0
    if is_unchanged and result.hit_stop - first <= kept:
        return
    for index in range(result.hit_stop - 1, first - 1, -1):
        hit = batch.hits[index]
        if kept < KEPT_HITS and hit.id != floor:
            _keep_hit(bodies, row, kept, hit.id, hit.shape)
            kept += 1
    for slot in range(kept, KEPT_HITS):
        bodies.hit_ids[row, slot] = -1


@inline
def _finish(bodies: Bodies, batch: SlideBatch) -> bool:
    """Write the world, unless the mover at `batch.next` would be out of range."""
    for place in range(bodies.mover_count):
        if not _is_in_range(*position_now(bodies, bodies.mover_rows[place])):
            batch.next = place
            return False
    if batch.spin_count or batch.shove_count:
        apply_pushes(bodies, batch)

    bodies.is_padded = False
    bodies.may_have_characters = True
    for place in range(bodies.mover_count):
        row = int64(bodies.mover_rows[place])
        (x, y), position = position_now(bodies, row), bodies.position[row]
        if place < len(batch.ids):
            set_pair(batch.results[place].moved, x - position[0], y - position[1])
            _remember(bodies, batch, place)
        set_pair(position, x, y)
        note_change(bodies, row, bodies.mover_count)
    return True


@inline
def _is_full(batch: SlideBatch) -> bool:
    is_full = batch.trigger_count > len(batch.triggers) or batch.hit_count > len(batch.hits)
    return is_full or batch.spin_count > len(batch.spins) or batch.shove_count > len(batch.shoves)


@bare_kernel
def _run(bodies: Bodies, batch: SlideBatch) -> int:
    """Go on with a call until it is done, or needs Python: for a table, for room, or to hear Ctrl-C."""
    count, work = len(batch.ids), int64(0)
    if not batch.has_begun:
        if not _begin(bodies, batch):
            return _REFUSED
        batch.has_begun = True
        if refresh(bodies, 2 * count, uint64(ALL), batch.masks):
            return _PAUSED
    while batch.next < count:
        if count > _FEW:
            _fetch_ahead(bodies, min(batch.next + _AHEAD, count - 1))
        _take_turn(bodies, batch, batch.next)
        batch.next += 1
        work += batch.actors[0].cast.work * bodies.most_corners
        if batch.is_overloaded or batch.trigger_count > MAX_PAIRS:
            return _FULL
        is_check_due = batch.next % _CHECKED_EVERY == 0
        if work > _MOST_WORK or (is_check_due and refresh(bodies, _CHECKED_EVERY, uint64(ALL), batch.masks)):
            return _PAUSED
    if batch.rider_count and count > 1:
        _catch_up(bodies, batch)
    if batch.is_overloaded or _is_full(batch):
        return _FULL
    return _DONE if _finish(bodies, batch) else _OUT_OF_RANGE


def _fit_actors(batch: SlideBatch, count: int) -> None:
    batch.resize(count, "actors")
    batch.resize(16 * count, "loads", "moved")


def new_batch() -> SlideBatch:
    batch = SlideBatch()
    _fit_actors(batch, 8)
    batch.resize(LARGEST_ASSEMBLY + 1, "assembly")
    return batch


def _make_room(batch: SlideBatch) -> None:
    if batch.trigger_count > MAX_PAIRS:
        raise TooManyPairs(f"the characters meet more than {MAX_PAIRS:,} triggers; slide fewer at a time")
    if batch.is_overloaded:
        _fit_actors(batch, 2 * len(batch.actors))
    counts = batch.trigger_count, batch.hit_count, batch.spin_count, batch.shove_count
    for name, count in zip(_LISTS, counts, strict=True):
        if count > len(getattr(batch, name)):
            batch.resize(2 * count, name)


def slide(store: Store, batch: SlideBatch) -> Slide | None:
    """Slide a batch that has its arguments. Returns None if the character at `batch.next` is refused."""
    bodies, count = store.bodies, len(batch.ids)
    if count > len(batch.outcomes):
        batch.resize(2 * count + 16, *_LISTS)
        batch.resize(count, "riders", "outcomes")
    batch.results = results = np.empty(count, SLIDE_ROW)
    batch.has_begun = False
    while (status := _run(bodies, batch)) != _DONE:
        if status == _PAUSED:
            store.prepare(0, batch.masks)
        elif status == _FULL:
            _make_room(batch)
            batch.has_begun = False
        elif status == _REFUSED:
            return None
        else:
            body = bodies.id[bodies.mover_rows[batch.next]]
            raise ValueError(
                f"displacement would take the position of body {body} beyond ±{MAX_COORDINATE:g}; "
                "give a smaller one"
            )
    triggers, hits = batch.triggers[: batch.trigger_count], batch.hits[: batch.hit_count]
    return new_slide(results, triggers, hits, bodies.next_id)
