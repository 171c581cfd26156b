"""The layout of a report: one int64 array that a kernel fills, and from which `Contacts` cuts its arrays.

It begins with the number of contacts that it has room for, then the numbers of contacts, begins and ends.
A pair table has four columns: the ids a and b, and the bits of their layers.
"""

from mini2d._runtime.compile import inline


@inline
def report_sections(room: int) -> tuple[int, int, int, int, int, int, int]:
    """Where the pair table, the normals, points, depths and trigger flags, the begins and the ends start."""
    began = 5 + 9 * room + room // 8
    return 4, 4 + 4 * room, 4 + 6 * room, 4 + 8 * room, 4 + 9 * room, began, began + 4 * room
