"""The layout of a report: one int64 array that a kernel fills, and from which `Contacts` cuts its arrays.

It begins with the number of contacts that it has room for, then the numbers of contacts, begins and ends.
A pair table has four columns: the ids a and b, and the bits of their layers.
"""

import numpy as np

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Ints


@inline
def report_sections(room: int) -> tuple[int, int, int, int, int, int, int, int, int]:
    """Where these start: pairs, normals, points, depths, times, impulses, trigger flags, begins, ends."""
    depths, began = 4 + 8 * room, 5 + 11 * room + room // 8
    times, impulses, triggers = depths + room, depths + 2 * room, depths + 3 * room
    return 4, 4 + 4 * room, 4 + 6 * room, depths, times, impulses, triggers, began, began + 4 * room


@inline
def _turn_for(report: Ints, pair: int, layer_a: int, layer_b: int) -> int:
    """0 if the pair that starts at this word is between the layers as it is, 1 if once turned, or else -1."""
    one, other = report[pair + 2], report[pair + 3]
    return 0 if one & layer_a and other & layer_b else 1 if other & layer_a and one & layer_b else -1


@kernel
def pick_layers(report: Ints, layer_a: int, layer_b: int) -> Ints:
    """A report of the pairs between two sets of layers, turned to match."""
    old = report_sections(report[0])
    tables, counts = (old[0], old[7], old[8]), np.zeros(3, np.int64)
    for table in range(3):
        for place in range(report[1 + table]):
            counts[table] += _turn_for(report, tables[table] + 4 * place, layer_a, layer_b) >= 0
    room = max(counts[0], counts[1])
    new = report_sections(room)
    picked = np.empty(new[8] + 4 * counts[2], np.int64)
    picked[0], picked[1], picked[2], picked[3] = room, counts[0], counts[1], counts[2]
    floats, new_floats = report.view(np.float64), picked.view(np.float64)
    flags, new_flags = report[old[6] :].view(np.uint8), picked[new[6] :].view(np.uint8)
    for table, start in enumerate((new[0], new[7], new[8])):
        count = 0
        for place in range(report[1 + table]):
            turn = _turn_for(report, tables[table] + 4 * place, layer_a, layer_b)
            if turn < 0:
                continue
            for word in range(4):
                picked[start + 4 * count + word] = report[tables[table] + 4 * place + (word ^ turn)]
            if table == 0:
                for axis in range(2):
                    new_floats[new[1] + 2 * count + axis] = (
                        floats[old[1] + 2 * place + axis] * (1 - 2 * turn) + 0.0
                    )
                    new_floats[new[2] + 2 * count + axis] = floats[old[2] + 2 * place + axis]
                for section in range(3, 6):
                    new_floats[new[section] + count] = floats[old[section] + place]
                new_flags[count] = flags[place]
            count += 1
    return picked
