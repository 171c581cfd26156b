"""Skips through the long runs of a job that cannot be cut, such as bundles of walls that block each other.

Each eight sorted words get a word that encloses them, and so on upward. A body tests its run at the level
where that is one block, and goes down only where it touches. Searches wait in a queue for each level and
are taken in batches, so no branch depends on the boxes.
"""

import numpy as np
from numba import int16, int32, int64, uint32, uint64

from mini2d._runtime.compile import kernel, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Box, Floats, Words
from mini2d._runtime.vector import (
    bits,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    store,
)
from mini2d._spatial.blocks import set_lanes
from mini2d._spatial.sweep.cells import (
    HIGHS,
    LISTS,
    LOWS,
    STOPS,
    TAGS,
    measure,
    room_for_cells,
    sort_into_cells,
)
from mini2d._spatial.sweep.jobs import CROSS, SECOND, TRAILER, row_of
from mini2d._spatial.sweep.pairs import emit_pairs, settle_ties
from mini2d._spatial.sweep.sample import MOST_SAMPLES, usual_bounds
from mini2d._spatial.sweep.words import EDGE, NOTHING, depths, pack_boxes

_MOST_BODIES = 1_000_000  # words tell no more apart, and Ctrl-C must be heard
_LEVELS = 7
_BATCH = 128
_PATIENCE = 40  # blocks and false ties for each body, which cost about as much as the plane sweep

_swap_1, _swap_2, _swap_4 = (shuffle(*(i ^ flip for i in range(2 * LANES))) for flip in (2, 4, 8))


@part
def _enclose(line: Words, starts: Words) -> None:
    """Fill the levels of a line of halves, which begin at `starts`, and pad each."""
    for level in range(_LEVELS - 1):
        place = starts[level + 1]
        for at in range(starts[level], starts[level + 1] - LANES, LANES):
            most = reinterpret(load(line, at, LANES), int16)
            most = maximum(most, _swap_1(most, most))
            most = maximum(most, _swap_2(most, most))
            line[place], place = lane(reinterpret(maximum(most, _swap_4(most, most)), uint32), 0), place + 1
        line[place : starts[level + 2]] = uint32(NOTHING)


@part
def _descend(
    lists: Words, start: int, level: int, floor: int, bodies: Words, nodes: Words, below: Words, count: int
) -> int:
    """Test each body against a block of a level, and queue its hits `below`."""
    lows, highs, lanes = lists[LOWS], lists[HIGHS], below[2]
    for search in range(uint64(len(bodies))):
        body, at = uint64(bodies[search]), int64(nodes[search])
        low, high = splat(lows[body], LANES), splat(highs[body], LANES)
        deep = depths(load(lows, start + at, LANES), load(highs, start + at, LANES), low, high)
        behind = max((max(int64(body) + 1, floor) >> 3 * level) - at, 0)
        lanes[search] = bits(reinterpret(deep, int32) >= 0) & uint64(255) << uint64(behind)
    for search in range(uint64(len(bodies))):
        near = uint64(lanes[search])
        store(below[0], count, splat(bodies[search], LANES))
        store(below[1], count, set_lanes(near) + nodes[search] << (3 if level else 0))
        count += int64(count_bits(near))
    return count


@part
def _bounds_of(boxes: Floats, tags: Words) -> Box:
    """The usual bounds, widened to all bodies that are no outliers. Those past an edge would all tie."""
    x0, y0, x1, y1 = usual_bounds(boxes, tags, MOST_SAMPLES)[1]
    least = most = load(boxes, row_of(tags[0]) * uint64(4), 4)
    for tag in tags:
        box = load(boxes, row_of(tag) * uint64(4), 4)
        least, most = minimum(least, box), maximum(most, box)
    left, bottom = max(lane(least, 0), x0 - (x1 - x0)), max(lane(least, 1), y0 - (y1 - y0))
    return left, bottom, min(lane(most, 2), x1 + (x1 - x0)), min(lane(most, 3), y1 + (y1 - y0))


@kernel
def sweep_by_skipping(
    boxes: Floats, layer: Bits, mask: Bits, job: Words, keys: Bits, count: int, limit: int
) -> int:
    """Emit the pairs of one job and return the new count, or -1 if the plane sweep would be quicker."""
    size, cross = len(job) - TRAILER, job[-1] & CROSS != 0
    if size > _MOST_BODIES:
        return -1
    starts, length = np.zeros(_LEVELS + 1, np.uint32), size + LANES * cross
    for level in range(_LEVELS):
        length = (length + LANES - 1) // LANES
        starts[level + 1] = starts[level] + (length + 1) * LANES
    room = room_for_cells(int64(starts[-1]))
    words, lists = np.empty((2, room), np.uint64), np.empty((LISTS, room), np.uint32)
    is_lossless = pack_boxes(boxes, job[:size], _bounds_of(boxes, job[:size]), words[0])
    axis, first, last, _, _ = measure(words[0], size)
    # Sort across first, so that the bodies of one cell lie beside their neighbours too.
    sort_into_cells(job[:size], words[0], False, 1 - axis, int64(0), int64(2 * EDGE), words[1], lists)
    if not sort_into_cells(lists[TAGS, :size].copy(), words[1], cross, axis, first, last, words[0], lists):
        return count
    searchers = size
    for tag in job[: size * cross]:
        searchers -= tag & SECOND != 0
    floor, tags = (searchers + LANES) * cross, lists[TAGS]
    for line in (LOWS, HIGHS):
        lists[line, size + LANES * cross : starts[1]] = uint32(NOTHING)
        _enclose(lists[line], starts)

    # Queue 0 holds hits, and queue 1 the searches at level 0. Its lines are bodies, places and scratch.
    queues, waiting = (
        np.empty((_LEVELS + 1, 3, (LANES + 2) * _BATCH), np.uint32),
        np.zeros(_LEVELS + 2, np.int64),
    )
    pairs, started, patience, total = np.empty(_BATCH + LANES, np.uint64), 0, 100 * _BATCH, uint64(count)
    while total <= uint64(limit):
        queue = 0
        while queue <= _LEVELS and waiting[queue] < _BATCH:
            queue += 1
        if queue > _LEVELS and started < searchers:
            for body in range(started, min(started + _BATCH, searchers)):
                at, end, queue = max(body + 1, floor), size + LANES if cross else int64(lists[STOPS, body]), 1
                while end - at > LANES:
                    at, end, queue = at >> 3, end + LANES - 1 >> 3, queue + 1
                queues[queue, 0, waiting[queue]], queues[queue, 1, waiting[queue]] = body, at
                waiting[queue] += end > at
            started, patience = started + _BATCH, patience + _PATIENCE * _BATCH
            continue
        while queue >= 0 and not waiting[queue]:
            queue -= 1
        if queue < 0:
            break
        stop = waiting[queue]
        waiting[queue] = rest = max(stop - _BATCH, 0)
        bodies, nodes = queues[queue, 0, rest:stop], queues[queue, 1, rest:stop]
        if queue:
            level, below = queue - 1, queues[queue - 1]
            waiting[level] = _descend(
                lists, int64(starts[level]), level, floor, bodies, nodes, below, waiting[level]
            )
            patience -= stop - rest
        else:
            for hit in range(uint64(stop - rest)):
                pairs[hit] = uint64(tags[bodies[hit]]) << uint64(32) | uint64(tags[nodes[hit]])
            misses = 0 if is_lossless else settle_ties(boxes, pairs[: stop - rest], nodes)
            total = emit_pairs(layer, mask, pairs, stop - rest, keys, total)
            patience += _LEVELS * (stop - rest - misses) - misses
        if patience < 0:
            return -1
    return int64(total)
