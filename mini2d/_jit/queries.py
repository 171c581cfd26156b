"""Kernels for single queries. Each checks its numbers, and then asks a world or an index.

They end with a mask and an arena, which an index does not use, and one id to ignore.
"""

import inspect
import math
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, shape_of
from mini2d._collision.queries.batch import UNDER, skip_body
from mini2d._collision.queries.compounds import cast_at_shape, way_to_shape
from mini2d._geometry.distance import touches_box
from mini2d._geometry.shapes import circle
from mini2d._inputs.rays import aim
from mini2d._jit import checks
from mini2d._jit.checks import check, check_box, check_length, check_pair, warn_from_prange
from mini2d._jit.spaces import Handle, before_query, close, handle_of, new_handle
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Box, Ints, Records
from mini2d._search.index_kernels import (
    EVERYTHING,
    FIRST_ROOM,
    NEAR,
    current_box,
    id_of,
    list_within,
    offer_nearest,
)
from mini2d._spatial.collect import sort_few
from mini2d._spatial.entries import FARTHEST, Filter
from mini2d._spatial.heap import NO_HIT, clear_heap, ranks_before
from mini2d._spatial.walk import EVERY_PROXY, WALK, next_proxy, skip_dynamic, walk_along, walk_around

_HEAP_OF_ONE = np.dtype([("distances", "f8", 1), ("rows", "i8", 1)])


@inline
def _ready(handle: Handle, mask: Any, arena: int, ignore: int) -> Filter:
    """Check `ignore`, and ready the space for a walk with the filter that this returns."""
    next_id = handle.bodies.next_id if handle.is_world else handle.index.next_id
    check(-1 <= ignore < next_id, handle.key, checks.IGNORE, ignore, 0.0, 0.0)
    before_query(handle)
    return Filter(arena, mask, uint64(0), False) if handle.is_world else EVERYTHING


@inline
def _check_open_space(handle: Handle) -> None:
    check(handle.is_world or not handle.index.wraps, handle.key, checks.WRAPS, 0, 0.0, 0.0)


@inline
def _narrow(handle: Handle, walk: Any, ignore: int) -> None:
    """Spare a walk that has begun what it need not visit."""
    if handle.is_world:
        skip_body(walk, handle.bodies, ignore)
    else:
        skip_dynamic(walk)


@inline
def _id_of(handle: Handle, row: int) -> int:
    """A row is a world's shape, or an index's box."""
    return handle.bodies.id[body_of(handle.bodies, row)] if handle.is_world else id_of(handle.index, row)


@inline
def _answer(handle: Handle, row: int, distance: float) -> tuple[int, float]:
    return (_id_of(handle, row), distance) if row != NO_HIT else (-1, math.inf)


@bare_kernel
def _way(bodies: Bodies, shape: int, x: float, y: float) -> tuple[float, float, float]:
    """The distance and the step from a point to a shape."""
    return way_to_shape(bodies, shape, x, y)


@bare_kernel
def _list_rows(handle: Handle, area: Box, reach: float, wanted: Filter, ignore: int, rows: Ints) -> int:
    """Count the rows whose boxes are within `reach` of `area`, and list them if that leaves a place spare."""
    walk, count = local(WALK), int64(0)
    walk_around(walk, area, wanted, EVERY_PROXY, UNDER if handle.is_world else 1.0)
    _narrow(handle, walk, ignore)
    while next_proxy(handle.space, walk, reach, NO_HIT):
        rows[min(count, len(rows) - 1)] = walk.proxy
        is_near = True
        if not handle.is_world:  # no exact test follows, and a tiny gap has a distance of 0
            box = current_box(handle.index, walk.proxy)
            is_near = (box[0] <= area[2]) & (box[1] <= area[3]) & (box[2] >= area[0]) & (box[3] >= area[1])
        count += is_near & (_id_of(handle, walk.proxy) != ignore)
    return count


@kernel
def _rows_near(handle: Handle, area: Box, reach: float, wanted: Filter, ignore: int) -> Ints:
    """A world's rows rise, so that the shapes of one body are together."""
    count = FIRST_ROOM
    while True:
        rows = np.empty(count + 1, np.int64)
        count = _list_rows(handle, area, reach, wanted, ignore, rows)
        if count < len(rows):
            if handle.is_world:
                sort_few(rows[:count].view(np.uint64))
            return rows[:count]


@kernel
def query(
    handle: Handle, xmin: float, ymin: float, xmax: float, ymax: float, mask: BitMask, arena: int, ignore: int
) -> Ints:
    area, count = (xmin, ymin, xmax, ymax), 0
    check_box(handle.key, checks.BOX, 0, area)
    _check_open_space(handle)
    rows = ids = _rows_near(handle, area, 0.0, _ready(handle, mask, arena, ignore), ignore)
    if not handle.is_world:
        for at in range(len(rows) if handle.index.skipped else 0):
            ids[at] = id_of(handle.index, rows[at])
        return ids

    # A body of several shapes is listed once. The ids overwrite the shapes that are done with.
    for at in range(len(rows)):
        row = rows[at]
        ids[count] = _id_of(handle, row)
        if count and ids[count - 1] == ids[count]:
            continue
        if xmin == xmax and ymin == ymax:
            count += _way(handle.bodies, row, xmin, ymin)[0] <= 0
        else:
            count += touches_box(shape_of(handle.bodies, row), area, handle.bodies.vertices)
    return ids[:count]


@kernel
def within(
    handle: Handle, x: float, y: float, radius: float, mask: BitMask, arena: int, ignore: int
) -> Records:
    check_pair(handle.key, checks.POINT, x, y)
    check_length(handle.key, checks.RADIUS, radius)
    wanted = _ready(handle, mask, arena, ignore)
    if not handle.is_world:
        hits = np.empty(FIRST_ROOM, NEAR)
        count = list_within(handle.index, x, y, radius, ignore, hits)
        if count >= len(hits):
            hits = np.empty(count + 1, NEAR)
            list_within(handle.index, x, y, radius, ignore, hits)
        for at in range(count if handle.index.skipped else 0):
            hits[at].body = id_of(handle.index, hits[at].body)
        return hits[:count]

    # A body of several shapes is hit once, at the nearest.
    shapes = _rows_near(handle, (x, y, x, y), radius, wanted, ignore)
    hits, count, least = np.empty(len(shapes), NEAR), 0, 0.0
    for shape in shapes:
        body, (distance, dx, dy) = _id_of(handle, shape), _way(handle.bodies, shape, x, y)
        is_new = not count or hits[count - 1].body != body
        if distance <= radius and (is_new or distance < least):
            count += is_new
            hit, least = hits[count - 1], distance
            hit.body, hit.dx, hit.dy = body, dx, dy
    return hits[:count]


@bare_kernel
def nearest(
    handle: Handle, x: float, y: float, reach: float, mask: BitMask, arena: int, ignore: int
) -> tuple[int, float]:
    check_pair(handle.key, checks.POINT, x, y)
    check_length(handle.key, checks.MAX_DISTANCE, reach)
    wanted, walk = _ready(handle, mask, arena, ignore), local(WALK)
    if not handle.is_world:
        heap = local(_HEAP_OF_ONE)
        distances, rows = heap.distances[:], heap.rows[:]
        clear_heap(distances, rows, min(reach, FARTHEST))
        offer_nearest(handle.index, walk, x, y, ignore, distances, rows)
        return _answer(handle, rows[0], distances[0])

    best = int64(NO_HIT)
    walk_around(walk, (x, y, x, y), wanted, int64(1), UNDER)
    _narrow(handle, walk, ignore)
    while next_proxy(handle.space, walk, reach, best):
        if _id_of(handle, walk.proxy) != ignore:
            distance = _way(handle.bodies, walk.proxy, x, y)[0]
            if ranks_before(distance, walk.proxy, reach, best):
                reach, best = distance, walk.proxy
    return _answer(handle, best, reach)


@bare_kernel
def raycast(
    handle: Handle,
    x: float,
    y: float,
    dx: float,
    dy: float,
    reach: float,
    mask: BitMask,
    arena: int,
    ignore: int,
) -> tuple[int, float]:
    check_pair(handle.key, checks.POINT, x, y)
    check_pair(handle.key, checks.DIRECTION, dx, dy)
    check_length(handle.key, checks.MAX_DISTANCE, reach)
    _check_open_space(handle)
    wanted, walk, best = _ready(handle, mask, arena, ignore), local(WALK), int64(NO_HIT)
    dx, dy, speed = aim(dx, dy)
    reach = min(reach, FARTHEST) if dx != 0 or dy != 0 else 0.0
    walk_along(walk, (x, y, x, y), (dx, dy, speed), wanted, UNDER if handle.is_world else 1.0)
    _narrow(handle, walk, ignore)
    while next_proxy(handle.space, walk, reach, best):
        row, distance = walk.proxy, walk.score  # to its box
        if _id_of(handle, row) == ignore:
            continue
        if handle.is_world:
            if handle.bodies.trigger[body_of(handle.bodies, row)]:
                continue
            time = cast_at_shape(handle.bodies, row, circle(x, y, 0.0), dx, dy, distance == 0)[0]
            distance = time * speed if time < math.inf else math.inf
        if ranks_before(distance, row, reach, best):
            reach, best = distance, row
    return _answer(handle, best, reach)


QUERIES: dict[str, Any] = {"query": query, "within": within, "nearest": nearest, "raycast": raycast}


def ask_once(space: Any, name: str, *numbers: Any) -> Any:
    """One query from Python, with a handle of its own."""
    *geometry, mask, arena, ignore = numbers
    handle = new_handle(space, True)
    try:
        return QUERIES[name](handle, *geometry, np.uint64(mask), arena, ignore)
    finally:
        close(handle)


def ask_again(name: str, key: int, *numbers: Any) -> Any:
    """One query on a space that has outlived its call, as it does in a generator or a typed list."""
    try:
        return ask_once(handle_of(key).owner, name, *numbers)
    except (KeyError, ValueError) as error:
        if inspect.currentframe().f_back:  # type: ignore[union-attr]
            raise
        warn_from_prange(error)  # with no caller in Python, this is one of numba's threads
        return {"query": np.empty(0, np.int64), "within": np.empty(0, NEAR)}.get(name, (-1, math.inf))
