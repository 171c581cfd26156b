"""Finds the pairs in one row: counting-sort by the cell of the low edge, then test each body's run."""

import numpy as np
from numba import uint64

from mini2d._arrays import Bits, Floats
from mini2d._blocks import LANES, emit_block, hits_first, meeting, overlapping
from mini2d._runtime.compile import inline, step
from mini2d._runtime.vector import (
    bits,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    prefetch,
    shuffle,
    splat,
    store,
)
from mini2d._sweep.jobs import GUESTS, ROW, SIDE_SHIFT, Words, clamped, row_of

_USUAL_RUN = 24  # longer runs than this, on average, are worth a look
_PROBES = 32
_AHEAD = 24

LISTS = 4
_TAGS, _FIRSTS, _STOPS, _PENDING = range(LISTS)  # the rows of the `lists` table

_corners_swapped = shuffle(2, 3, 0, 1)


@inline
def room_for_cells(size: int) -> int:
    """The length of each column: padded after each side, and odd so that columns share no cache sets."""
    return (size + 3 * LANES) | 9


@step
def _survey(boxes: Floats, tags: Words) -> tuple[int, float, float, int]:
    """The axis with the shorter runs, its map from coordinate to cell, and the size of the second side."""
    low = high = load(boxes, 4 * row_of(tags[0]), 4)
    lengths = splat(0.0, 4)
    seconds, last = uint64(0), uint64(len(tags) - 1)
    for at in range(uint64(len(tags))):
        prefetch(boxes, row_of(tags[min(at + uint64(_AHEAD), last)]) * uint64(4))
        box = load(boxes, row_of(tags[at]) * uint64(4), 4)
        low, high = minimum(low, box), maximum(high, box)
        lengths += _corners_swapped(box, box) - box
        seconds += uint64(tags[at]) >> uint64(SIDE_SHIFT) & uint64(1)
    ranges = high - low
    shares = (lengths + ranges * 1e-9) / ranges  # NaN or inf along an axis where all bodies begin together
    axis = 1 if lane(shares, 1) < lane(shares, 0) or lane(ranges, 0) == 0 else 0
    return axis, lane(low, axis), min(len(tags) / lane(ranges, axis), 1e300), np.int64(seconds)


@step
def _count(
    boxes: Floats, tags: Words, axis: int, low: float, scale: float, cross: bool, cells: Words, offsets: Words
) -> None:
    """Note each body's cell, and turn the counts into offsets. The second side's cells follow the first's."""
    size = len(tags)
    for cell in range(uint64(size + size * cross + 3)):
        offsets[cell] = 0
    offsets[size + 1] = LANES
    for at in range(uint64(size)):
        side = uint64(tags[at]) >> uint64(SIDE_SHIFT) & uint64(1)
        cell = clamped((boxes[row_of(tags[at]), uint64(axis)] - low) * scale, size - 1.0)
        cell += side * uint64(size + 1) + uint64(1)
        cells[at] = cell
        offsets[cell] += 1
    total = uint64(0)
    for cell in range(uint64(size + size * cross + 3)):
        offsets[cell], total = total, total + offsets[cell]


@step
def _scatter(
    boxes: Floats, tags: Words, cells: Words, offsets: Words, sides: Floats, sorted_tags: Words
) -> None:
    """Copy the bodies into columns in cell order. Afterwards `offsets[cell]` is where the cell begins."""
    for at in range(uint64(len(tags))):
        tag, cell = tags[at], cells[at]
        place = offsets[cell]
        offsets[cell] = place + 1
        sorted_tags[place] = tag
        for side in range(4):
            sides[side, place] = boxes[row_of(tag), side]


@step
def _find_runs(
    sides: Floats, lists: Words, offsets: Words, axis: int, low: float, scale: float, size: int, seconds: int
) -> int:
    """Give each body its run of candidates, and return their total length."""
    firsts, stops, pending = lists[_FIRSTS], lists[_STOPS], lists[_PENDING]
    nears, fars, last = sides[axis], sides[axis + 2], size - 1.0
    work = 0
    if seconds == 0:
        for at in range(uint64(size)):
            stop = offsets[clamped((fars[at] - low) * scale, last) + uint64(1)]
            firsts[at], stops[at], pending[at] = at + uint64(1), stop, at
            work += stop
        return work - size * (size + 1) // 2
    # Across sides, the body in the earlier cell looks for the other, and the first side wins a tie.
    offsets[size + 1] += LANES
    for entry in range(size):
        side = entry >= size - seconds
        at, across = uint64(entry + LANES * side), uint64(0 if side else size + 1)
        first = offsets[across + clamped((nears[at] - low) * scale, last) + uint64(side)]
        stop = offsets[across + clamped((fars[at] - low) * scale, last) + uint64(1)]
        firsts[at], stops[at], pending[entry] = first, stop, at
        work += np.int64(stop) - np.int64(first)
    return work


@step
def sort_into_cells(
    boxes: Floats, tags: Words, cross: bool, sides: Floats, lists: Words, offsets: Words
) -> int:
    """Lay a row out for `scan`, and return the number of candidate pairs."""
    size = len(tags)
    axis, low, scale, seconds = _survey(boxes, tags)
    if cross and (seconds == 0 or seconds == size):
        return 0
    _count(boxes, tags, axis, low, scale, cross, lists[_PENDING], offsets)
    _scatter(boxes, tags, lists[_PENDING], offsets, sides, lists[_TAGS])
    # A block may run past its side's end, so padding that touches nothing follows each side.
    store(sides, size - seconds, splat(np.inf, LANES))
    store(sides, size + LANES, splat(np.inf, LANES))
    return _find_runs(sides, lists, offsets, axis, low, scale, size, seconds)


@inline
def _touching(sides: Floats, body: int, at: int) -> int:
    stride = uint64(sides.shape[1])
    return bits(
        overlapping(sides, at, stride, sides[0, body], sides[1, body], sides[2, body], sides[3, body])
    )


@step
def is_wasteful(sides: Floats, lists: Words, size: int, work: int) -> bool:
    """Whether the runs are long and, going by a few probes, mostly misses."""
    if work <= _USUAL_RUN * size:
        return False
    hits, gap = uint64(0), work // _PROBES
    ahead = gap // 2
    for body in lists[_PENDING, :size]:
        length = np.int64(lists[_STOPS, body]) - np.int64(lists[_FIRSTS, body])
        while ahead < length:
            hits += count_bits(_touching(sides, body, uint64(lists[_FIRSTS, body] + ahead)))
            ahead += gap
        ahead -= length
    return hits < _PROBES // 2


@step
def gather_filters(layer: Bits, mask: Bits, lists: Words, size: int, layers: Bits, masks: Bits) -> None:
    for at in lists[_PENDING, :size]:
        row = row_of(lists[_TAGS, at])
        layers[at], masks[at] = layer[row], mask[row]


@step
def scan(
    sides: Floats,
    lists: Words,
    size: int,
    filtered: bool,
    layers: Bits,
    masks: Bits,
    keys: Bits,
    count: int,
    limit: int,
) -> int:
    """Emit the row's pairs. Each round tests one block of every unfinished run, to avoid branches."""
    tags, firsts, stops, pending = lists[_TAGS], lists[_FIRSTS], lists[_STOPS], lists[_PENDING]
    unfinished, done, found = uint64(size), uint64(0), uint64(count)
    while unfinished and found <= uint64(limit):
        still = uint64(0)
        for turn in range(unfinished):
            body = uint64(pending[turn])
            at = firsts[body] + done
            own, others = splat(tags[body], LANES), load(tags, at, LANES)
            hits = _touching(sides, body, at) & bits(own & others & GUESTS == 0)
            if filtered:
                hits &= meeting(layers, masks, at, layers[body], masks[body])
            own, others = own & ROW, hits_first(others & ROW, hits)
            found = emit_block(keys, found, minimum(own, others), maximum(own, others), hits)
            pending[still] = body
            still += uint64(at + uint64(LANES) < stops[body])
        unfinished, done = still, done + uint64(LANES)
    return np.int64(found)
