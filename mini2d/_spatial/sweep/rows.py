"""Cuts a job into rows, across either axis, at places that few bodies straddle.

The bodies are counted into thin bins, and a row is a run of bins. A cut is made once the row holds
several times the bodies that it would slice, so rows follow the local size of bodies, and guests add
only a fixed share to the memory.
"""

import numpy as np
from numba import int64, uint16, uint32, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Words
from mini2d._runtime.vector import (
    bits,
    convert,
    count_bits,
    gather,
    lane,
    load,
    maximum,
    pack,
    reinterpret,
    scatter,
    shuffle,
    splat,
    store,
    tally,
)
from mini2d._spatial.blocks import hits_first
from mini2d._spatial.sweep.jobs import (
    DEPTH,
    GUEST_X,
    SECOND,
    SPLIT,
    TRAILER,
    WHOLE,
    clamped_lanes,
    close_job,
    copy_words,
    row_of,
)
from mini2d._spatial.sweep.sample import SAMPLES, take_sample, usual_range

MAX_BINS = 4000

_BODIES_PER_BIN = 6
_BODIES_PER_GUEST = 6
_LEAST_ROW = 200  # repays the fixed cost of a row
_LEAST_ROW_PER_ROOT = 3.0  # of the job's size: tiny bodies would else make a great many thin rows
_LEAST_ISLAND = 24  # a crowd with empty space after it is worth a row sooner
_LUMP = 600  # a bin this full hides detail that finer bins would show

# The lines of the `bins` table. The last is indexed by row, and the others by bin.
_STARTS, _STOPS, _ROW_OF, _CURSOR = range(4)

_corners_swapped = shuffle(2, 3, 0, 1)


@inline
def bins_for(size: int) -> int:
    return min(size // _BODIES_PER_BIN + 4, MAX_BINS - 1)


@inline
def room_to_split(size: int) -> int:
    """The words that `split` uses: the tags, their spans and the rows, each with padding."""
    return 4 * size + TRAILER * bins_for(size) + 3 * LANES


@part
def _locate(boxes: Floats, tags: Words, axis: int, low: float, high: float, spans: Words) -> None:
    """Note each body's first and last bin in the halves of a word. The padding goes to a spare bin."""
    count = bins_for(len(tags))
    scale = min((count - 2) / (high - low), 1e300)
    near, far = uint64(axis), uint64(axis + 2)
    for at in range(uint64(len(tags))):
        row = row_of(tags[at])
        ends = clamped_lanes((pack((boxes[row, near], boxes[row, far])) - low) * scale + 1.0, count - 1.0)
        ends = maximum(ends, lane(ends, 0))  # keeps memory safe even if another thread rewrites the boxes
        store(spans, at, reinterpret(convert(ends, uint16), uint32))
    store(spans, len(tags), splat(uint32(count << 16 | count), LANES))


@part
def _count(spans: Words, size: int, bins: Words) -> None:
    starts, stops = bins[_STARTS], bins[_STOPS]
    for at in range(bins_for(size) + 1):
        starts[at] = stops[at] = 0
    for at in range(0, size, LANES):
        block = load(spans, at, LANES)
        tally(starts, block & 0xFFFF)
        tally(stops, block >> 16)


@part
def _even_cut(bins: Words, size: int) -> int:
    """The bin after which one cut leaves the smallest halves, or -1 if none shrinks them enough."""
    best, smallest = -1, size - size // 8
    before, after = 0, size
    for at in range(bins_for(size) - 1):
        before, after = before + bins[_STARTS, at], after - bins[_STOPS, at]
        if max(before, after) < smallest:
            best, smallest = at, max(before, after)
    return best


@part
def _plan(bins: Words, size: int, state: int, only_cut: int, rows: Words) -> int:
    """Group the bins into rows, and lay those out as jobs. Returns their length, or 0 for a single row."""
    starts, stops, row_of_bin, cursor = bins[_STARTS], bins[_STOPS], bins[_ROW_OF], bins[_CURSOR]
    row = top = guests = own = fullest = straddling = 0
    unplaced, least = size, max(_LEAST_ROW, int(_LEAST_ROW_PER_ROOT * size**0.5))
    for at in range(bins_for(size)):
        row_of_bin[at] = row
        own, unplaced, fullest = own + starts[at], unplaced - starts[at], max(fullest, starts[at])
        straddling += int64(starts[at]) - int64(stops[at])
        if only_cut >= 0:
            cut = at == only_cut
        elif straddling == 0 and starts[at] == 0:
            cut = own >= _LEAST_ISLAND or own == size - unplaced > 0
        else:
            cut = own >= max(least, _BODIES_PER_GUEST * straddling)
        if cut or unplaced == 0:
            lumpy = fullest > max(_LUMP, own // 2)
            cursor[row] = top
            top = close_job(rows, top, top + guests + own, (state & ~(SPLIT | WHOLE) | SPLIT * lumpy) + DEPTH)
            if unplaced == 0:
                for rest in range(at, bins_for(size)):
                    row_of_bin[rest] = row
                break
            row, guests, own, fullest = row + 1, straddling, 0, 0
    row_of_bin[bins_for(size)], cursor[row + 1] = row + 1, top
    return top if row else 0


@part
def _scatter(tags: Words, spans: Words, size: int, bins: Words, guest: int, rows: Words) -> None:
    """Put each body in its first row, and then, in a loop of their own, the few that reach further."""
    row_of_bin, cursor = bins[_ROW_OF], bins[_CURSOR]
    reaching = uint64(0)
    for at in range(0, size, LANES):
        own, block = load(tags, at, LANES), load(spans, at, LANES)
        first, final = gather(row_of_bin, block & 0xFFFF), gather(row_of_bin, block >> 16)
        scatter(rows, tally(cursor, first), own)
        further = bits(first != final)
        store(tags, reaching, hits_first(own, further))
        store(spans, reaching, hits_first(first | final << 16, further))
        reaching += count_bits(further)
    for at in range(reaching):
        span = uint64(spans[at])
        for row in range((span & uint64(0xFFFF)) + uint64(1), (span >> uint64(16)) + uint64(1)):
            rows[cursor[row]] = tags[at] | guest
            cursor[row] += 1


@part
def split(
    boxes: Floats, stack: Words, start: int, size: int, state: int, insist: bool, sample: Floats, bins: Words
) -> int:
    """Replace the top job, whose tags lie at `start`, with its rows. Returns the new top, or 0 if uncut.

    `stack` needs `room_to_split(size)` words from `start` on. With `insist`, a job without
    a cheap cut is halved even if that slices many bodies.
    """
    tags, spans, rows = (
        stack[start : start + size],
        stack[start + size + LANES :],
        stack[start + 2 * (size + LANES) :],
    )
    axis = take_sample(boxes, tags, SAMPLES, sample)
    for attempt in range(2 if state & WHOLE else 0, 4 if insist else 2):
        low, high = usual_range(sample, SAMPLES, axis, 0.125)
        _locate(boxes, tags, axis, low, high, spans)
        _count(spans, size, bins)
        length = _plan(bins, size, state, _even_cut(bins, size) if attempt >= 2 else -1, rows)
        if length:
            _scatter(stack[start:], spans, size, bins, GUEST_X << axis, rows)
            copy_words(stack, start, rows, 0, length)
            return start + length
        axis = 1 - axis
    return 0


@part
def trim(boxes: Floats, stack: Words, start: int, size: int, state: int) -> int:
    """Drop the bodies of a CROSS job that miss the other side's bounds. Returns the new top, or 0 if none do.

    This parts two piles that lie closer together than any bin can show.
    """
    outward = pack((-1.0, -1.0, 1.0, 1.0))  # so that a maximum grows a box on all four sides
    first = second = splat(-np.inf, 4)
    for at in range(start, start + size):
        box = load(boxes, 4 * row_of(stack[at]), 4) * outward
        if stack[at] & SECOND:
            second = maximum(second, box)
        else:
            first = maximum(first, box)
    stop = start
    for at in range(start, start + size):
        box, other = load(boxes, 4 * row_of(stack[at]), 4) * outward, first if stack[at] & SECOND else second
        stack[stop] = stack[at]
        stop += bits(box + _corners_swapped(other, other) >= 0) == 15
    return close_job(stack, start, stop, state + DEPTH & ~WHOLE) if stop < start + size else 0
