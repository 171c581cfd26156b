"""Cuts a job into rows, across either axis, at places that few bodies straddle.

The bodies are counted into thin bins, and a row is a run of bins. A cut is made once the row holds
several times the bodies that it would slice, so rows follow the local size of bodies, and guests add
only a fixed share to the memory.
"""

import numpy as np
from numba import uint64

from mini2d._arrays import Floats
from mini2d._blocks import LANES
from mini2d._runtime.compile import inline, step
from mini2d._runtime.vector import bits, count_bits, load
from mini2d._sweep.jobs import DEPTH, GUEST_X, SPLIT, TRAILER, Words, clamped, close_job, copy_words, row_of

SAMPLES = 32
MAX_BINS = 4096

_BODIES_PER_BIN = 8
_BODIES_PER_GUEST = 6
_LEAST_ROW = 128  # repays the fixed cost of a row
_LEAST_ISLAND = 24  # a crowd with empty space after it is worth a row sooner
_LUMP = 400  # a bin this full hides detail that finer bins would show

# The rows of the `bins` table. The last two are indexed by row, not by bin.
_STARTS, _STOPS, _ROW_OF, _CURSOR = range(4)


@inline
def bins_for(size: int) -> int:
    return min(size // _BODIES_PER_BIN + 4, MAX_BINS)


@inline
def room_to_split(size: int) -> int:
    """The most words that the rows of a job can take."""
    return 2 * size + TRAILER * bins_for(size)


@step
def _take_sample(boxes: Floats, tags: Words, sample: Floats) -> int:
    """Fill the `(4, SAMPLES)` sample, and return the axis along which its bodies overlap less."""
    for at in range(SAMPLES):
        jitter = at * at * 40503 & 0xFFFF  # or a lattice in row order would give a single column
        row = row_of(tags[uint64((at << 16 | jitter) * len(tags) // (SAMPLES << 16))])
        for side in range(4):
            sample[side, at] = boxes[row, side]
    x_lead = 0
    for at in range(SAMPLES):
        for block in range(0, SAMPLES, LANES):
            x_lead += np.int64(count_bits(bits(load(sample, block, LANES) > sample[2, at])))
            x_lead -= np.int64(count_bits(bits(load(sample, SAMPLES + block, LANES) > sample[3, at])))
    return 0 if x_lead >= 0 else 1


@step
def _usual_range(lows: Floats) -> tuple[float, float]:
    """Where most bodies begin, going by a sample. Outliers are left to the first and last bin."""
    least = inner_low = np.inf
    most = inner_high = -np.inf
    for low in lows:
        under = over = uint64(0)
        for block in range(0, SAMPLES, LANES):
            under += count_bits(bits(load(lows, block, LANES) <= low))
            over += count_bits(bits(load(lows, block, LANES) >= low))
        least, most = min(least, low), max(most, low)
        inner_low = min(inner_low, low if under > SAMPLES // 8 else np.inf)
        inner_high = max(inner_high, low if over > SAMPLES // 8 else -np.inf)
    fence = 4 * (inner_high - inner_low)
    if fence > 0:
        least, most = max(least, inner_low - fence), min(most, inner_high + fence)
    margin = (most - least) / 8
    return least - margin, most + margin


@step
def _count(boxes: Floats, tags: Words, axis: int, low: float, high: float, spans: Words, bins: Words) -> None:
    """Note each body's first and last bin in `spans`, and count the starts and stops in each bin."""
    count = bins_for(len(tags))
    starts, stops = bins[_STARTS], bins[_STOPS]
    for at in range(count):
        starts[at] = stops[at] = 0
    scale, last = min((count - 2) / (high - low), 1e300), count - 1.0
    near, far = uint64(axis), uint64(axis + 2)
    for at in range(uint64(len(tags))):
        row = row_of(tags[at])
        first = clamped((boxes[row, near] - low) * scale + 1.0, last)
        final = max(first, clamped((boxes[row, far] - low) * scale + 1.0, last))
        spans[at] = first | final << uint64(16)
        starts[first] += 1
        stops[final] += 1


@step
def _even_cut(bins: Words, size: int) -> int:
    """The bin after which one cut leaves the smallest halves, or -1 if none shrinks them enough."""
    best, smallest = -1, size - size // 8
    before, after = 0, size
    for at in range(bins_for(size) - 1):
        before, after = before + bins[_STARTS, at], after - bins[_STOPS, at]
        if max(before, after) < smallest:
            best, smallest = at, max(before, after)
    return best


@step
def _plan(bins: Words, size: int, state: int, only_cut: int, rows: Words) -> int:
    """Group the bins into rows, and lay those out as jobs. Returns their length, or 0 for a single row."""
    starts, stops, row_of_bin, cursor = bins[_STARTS], bins[_STOPS], bins[_ROW_OF], bins[_CURSOR]
    row = top = guests = own = fullest = straddling = 0
    unplaced = size
    for at in range(bins_for(size)):
        row_of_bin[at] = row
        own, unplaced, fullest = own + starts[at], unplaced - starts[at], max(fullest, starts[at])
        straddling += np.int64(starts[at]) - np.int64(stops[at])
        if only_cut >= 0:
            cut = at == only_cut
        elif straddling == 0 and starts[at] == 0:
            cut = own >= _LEAST_ISLAND or own == size - unplaced > 0
        else:
            cut = own >= max(_LEAST_ROW, _BODIES_PER_GUEST * straddling)
        if cut or unplaced == 0:
            lumpy = fullest > max(_LUMP, own // 2)
            cursor[row] = top
            top = close_job(rows, top, top + guests + own, (state & ~SPLIT | SPLIT * lumpy) + DEPTH)
            if unplaced == 0:
                for rest in range(at, bins_for(size)):
                    row_of_bin[rest] = row
                break
            row, guests, own, fullest = row + 1, straddling, 0, 0
    return top if row else 0


@step
def _scatter(tags: Words, spans: Words, bins: Words, guest: int, rows: Words) -> None:
    """Put each body in its first row, and then, in a loop of their own, the few that reach further."""
    row_of_bin, cursor = bins[_ROW_OF], bins[_CURSOR]
    reaching = uint64(0)
    for at in range(uint64(len(tags))):
        tag, span = tags[at], uint64(spans[at])
        first, final = row_of_bin[span & uint64(0xFFFF)], row_of_bin[span >> uint64(16)]
        rows[cursor[first]] = tag
        cursor[first] += 1
        tags[reaching], spans[reaching] = tag, first | final << 16
        reaching += uint64(first != final)
    for at in range(reaching):
        span = uint64(spans[at])
        for row in range((span & uint64(0xFFFF)) + uint64(1), (span >> uint64(16)) + uint64(1)):
            rows[cursor[row]] = tags[at] | guest
            cursor[row] += 1


@step
def split(
    boxes: Floats, stack: Words, start: int, size: int, state: int, insist: bool, sample: Floats, bins: Words
) -> int:
    """Replace the top job, whose tags lie at `start`, with its rows. Returns the new top, or -1 if uncut.

    `stack` needs `size + room_to_split(size)` words above the tags. With `insist`, a job without
    a cheap cut is halved even if that slices many bodies.
    """
    tags, spans, rows = stack[start : start + size], stack[start + size :], stack[start + 2 * size :]
    axis = _take_sample(boxes, tags, sample)
    for attempt in range(4 if insist else 2):
        low, high = _usual_range(sample[axis])
        _count(boxes, tags, axis, low, high, spans, bins)
        length = _plan(bins, size, state, _even_cut(bins, size) if attempt >= 2 else -1, rows)
        if length:
            _scatter(tags, spans, bins, GUEST_X << axis, rows)
            copy_words(stack, start, rows, 0, length)
            return start + length
        axis = 1 - axis
    return -1
