"""A report: one int64 array that kernels fill with contacts and events, and from which `Contacts` cuts views.

One allocation and one kernel argument keep a small frame cheap. A header is followed by a section for each
field. A report also serves as a working list of contacts, whose pair tables are then left unwritten.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Ints
from mini2d._runtime.vector import load, store

# The header: how many contacts fit; the numbers of contacts, begins and ends; and whether the times and
# impulses have been written. If they have not, they count as zero.
ROOM, COUNT, BEGINS, ENDS, IS_TIMED = range(5)
_HEADER = 8

# The kinds of contact. Of those between two bodies, one of the lowest kind is reported.
TOUCH, UNMEASURED, INTERNAL_EDGE, IMPACT = range(4)

_SPARE = 4  # rows, since a vector store may run past the last contact


class Sections(NamedTuple):
    """The word at which each section starts. A pair table has rows of two ids and their layers' bits."""

    pairs: int  # a pair table
    normals: int
    points: int
    depths: int
    times: int
    impulses: int
    tangent_impulses: int
    arenas: int
    shapes: int  # the key of the two shapes that touch
    kinds: int  # a byte each
    triggers: int  # a byte each
    began: int  # a pair table
    ended: int  # a pair table, of any length


@inline
def report_sections(room: int) -> Sections:
    rows = room + _SPARE
    normals = _HEADER + 4 * rows
    points = normals + 2 * rows
    depths = points + 2 * rows
    times = depths + rows
    impulses = times + rows
    tangent_impulses = impulses + rows
    arenas = tangent_impulses + rows
    shapes = arenas + rows
    kinds = shapes + rows
    triggers = kinds + rows // 8 + 1
    began = triggers + rows // 8 + 1
    return Sections(
        _HEADER,
        normals,
        points,
        depths,
        times,
        impulses,
        tangent_impulses,
        arenas,
        shapes,
        kinds,
        triggers,
        began,
        began + 4 * room,
    )


@inline
def copy_contact(source: Ints, at: int, target: Ints, place: int) -> None:
    """Copy all that was measured of a contact. `close_report` writes its pair, arena and trigger flag."""
    old, new = report_sections(source[ROOM]), report_sections(target[ROOM])
    store(target, new.normals + 2 * place, load(source, old.normals + 2 * at, 2))
    store(target, new.points + 2 * place, load(source, old.points + 2 * at, 2))
    target[uint64(new.depths + place)] = source[uint64(old.depths + at)]
    target[uint64(new.shapes + place)] = source[uint64(old.shapes + at)]
    target.view(np.uint8)[uint64(8 * new.kinds + place)] = source.view(np.uint8)[uint64(8 * old.kinds + at)]
    if source[IS_TIMED]:
        target[uint64(new.times + place)] = source[uint64(old.times + at)]
        target[uint64(new.impulses + place)] = source[uint64(old.impulses + at)]
        target[uint64(new.tangent_impulses + place)] = source[uint64(old.tangent_impulses + at)]


@inline
def _fits(report: Ints, pair: int, layer_a: int, layer_b: int) -> tuple[bool, bool]:
    """Whether the pair that starts at this word is between the layers, and whether it must be turned."""
    one, other = report[pair + 2], report[pair + 3]
    fits_as_it_is = (one & layer_a != 0) & (other & layer_b != 0)
    fits_turned = (other & layer_a != 0) & (one & layer_b != 0)
    return fits_as_it_is | fits_turned, not fits_as_it_is


@kernel
def pick_layers(report: Ints, layer_a: int, layer_b: int) -> Ints:
    """A report of the pairs between two sets of layers, turned to match."""
    # Count the rows that each pair table keeps.
    old = report_sections(report[ROOM])
    tables, lengths = (old.pairs, old.began, old.ended), (COUNT, BEGINS, ENDS)
    counts = np.zeros(3, np.int64)
    for table in range(3):
        for at in range(report[lengths[table]]):
            counts[table] += _fits(report, tables[table] + 4 * at, layer_a, layer_b)[0]

    contacts, begins, ends = counts[0], counts[1], counts[2]
    new = report_sections(max(contacts, begins))
    picked = np.empty(new.ended + 4 * ends, np.int64)
    picked[ROOM], picked[IS_TIMED] = max(contacts, begins), report[IS_TIMED]
    picked[COUNT], picked[BEGINS], picked[ENDS] = contacts, begins, ends

    # Copy those rows, and the contacts beside the first table's.
    normals = picked[new.normals :].view(np.float64)
    triggers, new_triggers = report[old.triggers :].view(np.uint8), picked[new.triggers :].view(np.uint8)
    for table, start in enumerate((new.pairs, new.began, new.ended)):
        place = 0
        for at in range(report[lengths[table]]):
            fits, is_turned = _fits(report, tables[table] + 4 * at, layer_a, layer_b)
            if not fits:
                continue
            for word in range(4):
                picked[start + 4 * place + word] = report[tables[table] + 4 * at + (word ^ is_turned)]
            if start == new.pairs:
                copy_contact(report, at, picked, place)
                new_triggers[place] = triggers[at]
                picked[new.arenas + place] = report[old.arenas + at]
                if is_turned:
                    store(normals, 2 * place, 0.0 - load(normals, 2 * place, 2))
            place += 1
    return picked
