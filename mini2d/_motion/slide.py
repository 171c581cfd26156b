"""A slide: characters become movers, move one after another, and are then written to the world at once."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    Bodies,
    min_extent_of,
    place_of,
    rest_mover,
    row_of_id,
    start_movers,
    vector_of,
)
from mini2d._collision.layers import note_change
from mini2d._collision.store import Store
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import SUNK
from mini2d._motion.characters import slide_characters
from mini2d._motion.movers import end_of, is_in_range, out_of_range
from mini2d._motion.workspace import Workspace
from mini2d._results.motion import Slide
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Flags, Floats, Ints, Record
from mini2d._runtime.vector import pack, store
from mini2d._spatial.measures import box_at

_CHARACTERS_PER_PIECE = 1 << 12
_SLACK = 1.01


@inline
def _mount(bodies: Bodies, character: Record, extent: float) -> None:
    """Fill in the floor that a character still stands on, and how far that has left it behind."""
    row, position = character.row, bodies.position
    character.floor, character.carry[0], character.carry[1] = -1, 0.0, 0.0
    floor = row_of_id(bodies, bodies.floor[row], row)
    if floor >= 0:
        own_x, own_y, floor_x, floor_y = box_at(bodies.stance, row)
        own_x, own_y = position[row, 0] - own_x, position[row, 1] - own_y
        ride_x, ride_y = position[floor, 0] - floor_x, position[floor, 1] - floor_y
        # `step` may have taken a character part of the way. One that has gone further was put elsewhere.
        if length(own_x, own_y) <= length(ride_x, ride_y) + SUNK * extent:
            character.floor = floor
            if ride_x != 0 or ride_y != 0:
                character.carry[0], character.carry[1] = ride_x - own_x, ride_y - own_y


@bare_kernel
def _begin(bodies: Bodies, work: Workspace, rows: Ints, wishes: Floats, ups: Floats, snap: float) -> int:
    """Make a mover of each row. Returns the first place whose row is static or repeated, or -1."""
    start_movers(bodies, int64(0))
    work.masks = 0
    for place in range(len(rows)):
        row = rows[place]
        if bodies.static[row] or place_of(bodies, row) < uint64(place):
            bodies.mover_count = 0
            return place
        character, mover = work.characters[place], bodies.movers[place]
        bodies.mover_rows[place], bodies.places[row], bodies.mover_count = row, place, place + 1
        rest_mover(mover)
        mover.min_extent, character.row = min_extent_of(bodies, row), row
        character.wish[0], character.wish[1] = vector_of(wishes, place)
        up_x, up_y = vector_of(ups, place)
        scale = max(math.hypot(up_x, up_y), 5e-324)
        character.up[0], character.up[1] = up_x / scale, up_y / scale
        _mount(bodies, character, mover.min_extent)
        travel = length(character.wish[0], character.wish[1]) + length(character.carry[0], character.carry[1])
        mover.padding = _SLACK * travel + min(snap, travel + mover.min_extent) + SUNK * mover.min_extent
        work.masks |= bodies.mask[row]
    rest_mover(bodies.movers[len(rows)])
    bodies.is_padded = True
    for row in rows:
        note_change(bodies, row, len(rows))
    return -1


@bare_kernel
def _finish(bodies: Bodies, work: Workspace, moved: Floats, ids: Ints, normals: Floats, flags: Flags) -> int:
    """Write the world and the result, unless a row would be out of range. Returns that row, or -1."""
    position = bodies.position
    for place in range(bodies.mover_count):
        if not is_in_range(end_of(bodies, place)):
            return int64(bodies.mover_rows[place])
    bodies.is_padded = False
    for place in range(bodies.mover_count):
        character, (x, y, _, _) = work.characters[place], end_of(bodies, place)
        row = character.row
        moved[place, 0], moved[place, 1] = x - position[row, 0], y - position[row, 1]
        position[row, 0], position[row, 1] = x, y
        note_change(bodies, row, bodies.mover_count)
        ids[place] = bodies.id[character.hit] if character.hit >= 0 else -1
        normals[place, 0], normals[place, 1] = character.normal[0], character.normal[1]
        flags[0, place], flags[1, place], flags[2, place] = (
            character.on_floor,
            character.on_wall,
            character.on_ceiling,
        )
    for place in range(bodies.mover_count):  # after all have moved, since one may stand on another
        row, floor = work.characters[place].row, work.characters[place].floor
        bodies.floor[row] = bodies.id[floor] if floor >= 0 else -1
        floor = floor if floor >= 0 else row
        store(
            bodies.stance,
            4 * row,
            pack((position[row, 0], position[row, 1], position[floor, 0], position[floor, 1])),
        )
    return -1


def slide(
    store: Store, work: Workspace, rows: Ints, wishes: Floats, ups: Floats, max_slope: float, snap: float
) -> Slide:
    """`wishes` and `ups` have one row for all or one each."""
    bodies, count = store.bodies, len(rows)
    if count > len(work.characters):
        work.resize(count, "characters")
    if (place := _begin(bodies, work, rows, wishes, ups, snap)) >= 0:
        row = rows[place]
        mend = (
            "that body is static, so write its position instead"
            if bodies.static[row]
            else "name each body once"
        )
        raise ValueError(f"ids row {place} is {bodies.id[row]}; {mend}")
    store.prepare(4 * count, work.masks)
    flat = math.cos(max_slope) * (1 - 1e-9)
    for start in range(0, count, _CHARACTERS_PER_PIECE):
        slide_characters(bodies, work, start, min(start + _CHARACTERS_PER_PIECE, count), flat, snap)
    moved, ids, normals = np.empty((count, 2)), np.empty(count, np.int64), np.empty((count, 2))
    flags = np.empty((3, count), np.bool_)
    result = Slide(moved, ids, normals, flags[0], flags[1], flags[2])
    if (row := _finish(bodies, work, moved, ids, normals, flags)) >= 0:
        raise out_of_range(bodies, row, "displacement")
    return result
