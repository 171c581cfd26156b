"""Kernels for single queries on an index."""

import math

import numpy as np
from numba import int64

from mini2d._inputs.aim import aim
from mini2d._jit.checks import BOX, DIRECTION, POINT, RADIUS, REACH, check_box, check_length, check_pair
from mini2d._jit.lease import FIRST_ROOM, Lease, before_query
from mini2d._jit.pairs import NEAR
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Ints, Record, Records
from mini2d._search.index_kernels import EVERYTHING, best_of_walk, current_box, step_to_box
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.measures import FARTHEST
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, skip_dynamic, walk_along, walk_around


@inline
def _id_of(lease: Lease, row: int) -> int:
    return item(lease.ids, row) if row < len(lease.ids) else row + lease.skipped


@bare_kernel
def _list_rows(lease: Lease, area: Box, reach: float, rows: Ints) -> int:
    """Count the rows within `reach` of `area`, and list them if they fit."""
    walk, count = local(WALK), int64(0)
    walk_around(walk, area, EVERYTHING, EVERY_ROW, 1.0)
    skip_dynamic(walk)
    while next_row(lease.space, walk, reach, NO_ROW):
        rows[min(count, len(rows) - 1)] = walk.row
        count += 1
    return count


@kernel
def _rows_near(lease: Lease, area: Box, reach: float) -> Ints:
    before_query(lease)
    room = FIRST_ROOM
    while True:
        rows = np.empty(room, np.int64)
        room = _list_rows(lease, area, reach, rows)
        if room <= len(rows):
            return rows[:room]


@kernel
def query_index(lease: Lease, xmin: float, ymin: float, xmax: float, ymax: float) -> Ints:
    check_box(lease.key, BOX, 0, (xmin, ymin, xmax, ymax))
    rows, count = _rows_near(lease, (xmin, ymin, xmax, ymax), 0.0), 0
    for place in range(len(rows)):
        box = current_box(lease.space.static, lease.boxes, rows[place])  # a tiny gap has a distance of 0
        rows[count] = _id_of(lease, rows[place])
        count += (box[0] <= xmax) & (box[1] <= ymax) & (box[2] >= xmin) & (box[3] >= ymin)
    return rows[:count]


@kernel
def within_index(lease: Lease, x: float, y: float, radius: float) -> Records:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, RADIUS, radius)
    rows = _rows_near(lease, (x, y, x, y), radius)
    hits = np.empty(len(rows), NEAR)
    for place in range(len(rows)):
        hit, box = hits[place], current_box(lease.space.static, lease.boxes, rows[place])
        hit.body, (hit.dx, hit.dy) = _id_of(lease, rows[place]), step_to_box(x, y, box)
    return hits


@inline
def _first(lease: Lease, walk: Record, reach: float) -> tuple[int, float]:
    before_query(lease)
    skip_dynamic(walk)
    distance, row = best_of_walk(lease.space, walk, min(reach, FARTHEST), int64(NO_ROW))
    return (_id_of(lease, row), distance) if row != NO_ROW else (-1, math.inf)


@bare_kernel
def nearest_in_index(lease: Lease, x: float, y: float, reach: float) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, REACH, reach)
    walk = local(WALK)
    walk_around(walk, (x, y, x, y), EVERYTHING, int64(1), 1.0)
    return _first(lease, walk, reach)


@bare_kernel
def raycast_index(lease: Lease, x: float, y: float, dx: float, dy: float, reach: float) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_pair(lease.key, DIRECTION, 0, dx, dy)
    check_length(lease.key, REACH, reach)
    walk = local(WALK)
    walk_along(walk, (x, y, x, y), aim(dx, dy), EVERYTHING, 1.0)
    return _first(lease, walk, reach)


KERNELS = {
    "query": query_index,
    "within": within_index,
    "nearest": nearest_in_index,
    "raycast": raycast_index,
}
