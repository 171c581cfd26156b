"""A slide: characters become movers, move one after another, and are then written to the world at once."""

import numpy as np
from numba import int64, uint64

from mini2d._character.controller import move_character
from mini2d._character.walker import Batch, add_mover, reach_of, start_walker
from mini2d._collision.bodies import Bodies, fetch_body, place_of, row_of_id, start_movers, vector_of
from mini2d._collision.layers import note_change, refresh
from mini2d._collision.store import Store
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import SUNK
from mini2d._results.motion import Slide, slide_of, slide_sections
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.errors import MAX_PAIRS, TooManyPairs
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.types import Box
from mini2d._runtime.vector import pack, prefetch, store
from mini2d._spatial.collect import sort_few
from mini2d._spatial.measures import box_at
from mini2d._spatial.walk import fetch_around

_DONE, _PAUSED, _FULL, _REFUSED, _OUT_OF_RANGE = range(5)
_NOT_BEGUN = -1
_CHECKED_EVERY = 64  # characters, for whether a layer is due a new table
_FEW, _AHEAD = 256, 2  # in a larger batch, a character's surroundings are fetched before its turn
_WIDEST_PADDING = 16  # min extents. One that goes further is listed anew once it has moved.
_MOST_WORK = 1 << 21  # in tests of two corners, between two chances for Ctrl-C


@inline
def _position_now(bodies: Bodies, row: int) -> tuple[float, float]:
    mover = bodies.movers[place_of(bodies, row)]
    return bodies.position[row, 0] + mover.offset_x, bodies.position[row, 1] + mover.offset_y


@inline
def _is_in_range(x: float, y: float) -> bool:
    return abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE


@part
def _mount(bodies: Bodies, row: int, extent: float) -> tuple[int, float, float]:
    """The row of the floor that a character still stands on or -1, and how far that has left it behind."""
    floor = row_of_id(bodies, bodies.floor[row], row)
    if floor < 0:
        return floor, 0.0, 0.0
    stance, (x, y), (floor_x, floor_y) = (
        box_at(bodies.stance, row),
        _position_now(bodies, row),
        _position_now(bodies, floor),
    )
    own_x, own_y, ride_x, ride_y = x - stance[0], y - stance[1], floor_x - stance[2], floor_y - stance[3]
    # `step` may have taken a character part of the way. One that has gone further was put elsewhere.
    if length(own_x, own_y) > length(ride_x, ride_y) + SUNK * extent:
        return int64(-1), 0.0, 0.0
    return (floor, ride_x - own_x, ride_y - own_y) if ride_x != 0 or ride_y != 0 else (floor, 0.0, 0.0)


@inline
def _begin(bodies: Bodies, batch: Batch) -> bool:
    """Make a mover of each character, unless the one at `batch.next` is missing, static, repeated or lost."""
    start_movers(bodies, int64(0))
    row, count = int64(0), len(batch.ids)
    batch.masks = uint64(ALL) if batch.push else uint64(0)
    for place in range(count):
        row, (dx, dy) = row_of_id(bodies, batch.ids[place], row), vector_of(batch.displacements, place)
        is_wrong = row < 0 or bodies.static[row] or place_of(bodies, row) < uint64(place)
        if is_wrong or not _is_in_range(dx, dy):
            batch.next = place
            start_movers(bodies, int64(0))
            return False
        mover = add_mover(bodies, row)
        _, carry_x, carry_y = _mount(bodies, row, mover.min_extent)
        mover.reach = reach_of(batch, length(dx, dy) + length(carry_x, carry_y), mover.min_extent)
        mover.padding = 0.0 if mover.reach > _WIDEST_PADDING * mover.min_extent > 0 else mover.reach
        batch.masks |= bodies.mask[row]
    bodies.is_padded = True
    for place in range(count):
        note_change(bodies, bodies.mover_rows[place], count)
    batch.next = batch.trigger_count = 0
    return True


@inline
def _tidy_triggers(batch: Batch, first: int) -> None:
    """Sort the triggers of one character, and keep each once."""
    ids = batch.report[batch.trigger_start + first : batch.trigger_start + batch.trigger_count]
    if len(ids) > 1 and batch.trigger_start + batch.trigger_count < len(batch.report):
        sort_few(ids.view(np.uint64))
        kept = 1
        for index in range(1, len(ids)):
            ids[kept] = ids[index]
            kept += ids[index] != ids[kept - 1]
        batch.trigger_count = first + kept


@bare_kernel
def _take_turn(bodies: Bodies, batch: Batch, place: int) -> None:
    """Move one character, and report all but where it ends: a later one may yet push it."""
    row, mover, walker = int64(bodies.mover_rows[place]), bodies.movers[place], batch.walkers[0]
    (up_x, up_y), first_trigger = vector_of(batch.ups, place), batch.trigger_count
    floor, carry_x, carry_y = _mount(bodies, row, mover.min_extent)
    is_unmoved = _position_now(bodies, row) == (bodies.stance[row, 0], bodies.stance[row, 1])
    scale = max(length(up_x, up_y), 5e-324)
    start_walker(bodies, walker, place, up_x / scale, up_y / scale, mover.reach)
    clear_of = bodies.clear_of[row] if is_unmoved else uint64(0)
    batch.clearances[place] = move_character(
        bodies, batch, vector_of(batch.displacements, place), floor, (carry_x, carry_y), clear_of
    )
    _tidy_triggers(batch, first_trigger)
    stance: Box = _position_now(bodies, row) + _position_now(
        bodies, walker.floor if walker.floor >= 0 else row
    )
    store(batch.stances, 4 * place, pack(stance))

    report, count = batch.report, len(batch.ids)
    floats, flags = report.view(np.float64), report.view(np.uint8)
    indices, floors, _, normals, floor_normals, kinds, offsets, _ = slide_sections(count)
    report[indices + place] = bodies.id[walker.hit] if walker.hit >= 0 else -1
    report[floors + place] = bodies.id[walker.floor] if walker.floor >= 0 else -1
    report[offsets + place + 1] = batch.trigger_count
    for axis in range(2):
        floats[normals + 2 * place + axis] = walker.normal[axis]
        floats[floor_normals + 2 * place + axis] = walker.floor_normal[axis]
    at = 8 * kinds + place
    flags[at], flags[at + count], flags[at + 2 * count] = walker.on_floor, walker.on_wall, walker.on_ceiling


@bare_kernel
def _fetch_ahead(bodies: Bodies, place: int) -> None:
    row = uint64(bodies.mover_rows[place])
    for layer in (bodies.space.static, bodies.space.dynamic):
        fetch_around(layer, bodies.position[row, 0], bodies.position[row, 1])
    floor = max(bodies.floor[row], 0)  # an id, which is near its row unless many bodies were removed
    prefetch(bodies.id, floor)
    fetch_body(bodies, floor)


@inline
def _finish(bodies: Bodies, batch: Batch) -> bool:
    """Write the world, unless the mover at `batch.next` would be out of range."""
    position, report, count = bodies.position, batch.report, len(batch.ids)
    for place in range(bodies.mover_count):
        if not _is_in_range(*_position_now(bodies, bodies.mover_rows[place])):
            batch.next = place
            return False
    _, floors, moved, _, _, _, offsets, _ = slide_sections(count)
    floats, bodies.is_padded = report.view(np.float64), False
    report[0], report[offsets] = bodies.next_id, 0
    for place in range(bodies.mover_count):
        row = int64(bodies.mover_rows[place])
        x, y = _position_now(bodies, row)
        if place < count:
            floats[moved + 2 * place], floats[moved + 2 * place + 1] = (
                x - position[row, 0],
                y - position[row, 1],
            )
            bodies.floor[row], bodies.clear_of[row] = report[floors + place], batch.clearances[place]
            bodies.is_character[row] = True
            store(bodies.stance, 4 * row, pack(box_at(batch.stances, place)))
        position[row, 0], position[row, 1] = x, y
        note_change(bodies, row, bodies.mover_count)
    return True


@bare_kernel
def _slide_on(bodies: Bodies, batch: Batch) -> int:
    """Go on with a slide until it is done, or needs Python: for a table, for room, or to hear Ctrl-C."""
    count, work = len(batch.ids), int64(0)
    if batch.next == _NOT_BEGUN:
        if not _begin(bodies, batch):
            return _REFUSED
        if refresh(bodies, 2 * count, batch.masks, batch.masks):
            return _PAUSED
    while batch.next < count:
        if count > _FEW:
            _fetch_ahead(bodies, min(batch.next + _AHEAD, count - 1))
        _take_turn(bodies, batch, batch.next)
        batch.next += 1
        work += batch.walkers[0].caster.work * bodies.most_corners
        if batch.trigger_count > MAX_PAIRS:
            return _FULL
        is_check_due = batch.next % _CHECKED_EVERY == 0
        if work > _MOST_WORK or (is_check_due and refresh(bodies, _CHECKED_EVERY, batch.masks, batch.masks)):
            return _PAUSED
    if batch.trigger_start + batch.trigger_count >= len(batch.report):
        return _FULL
    return _DONE if _finish(bodies, batch) else _OUT_OF_RANGE


def slide(store: Store, batch: Batch, trigger_room: int) -> Slide | None:
    """Slide a batch whose arguments are filled in. It returns None if the character at `next` is refused."""
    bodies, count = store.bodies, len(batch.ids)
    if count > len(batch.clearances):
        batch.resize(count, "stances", "clearances")
    sections = slide_sections(count)
    start = batch.trigger_start = sections[-1]
    while True:
        batch.report = report = np.empty(start + trigger_room, np.int64)
        batch.next, result = _NOT_BEGUN, slide_of(report, count, sections)
        while (status := _slide_on(bodies, batch)) == _PAUSED:
            store.prepare(0, batch.masks)
        if status == _DONE:
            return result
        if status == _REFUSED:
            return None
        if status == _OUT_OF_RANGE:
            raise ValueError(
                f"displacement would take the position of body {bodies.id[bodies.mover_rows[batch.next]]} "
                f"beyond ±{MAX_COORDINATE:g}; give a smaller one"
            )
        if batch.trigger_count > MAX_PAIRS:
            raise TooManyPairs(f"the characters meet more than {MAX_PAIRS:,} triggers; slide fewer at a time")
        trigger_room = batch.trigger_count + 1
