"""Cuts a job into rows, across either axis, at places that few bodies straddle.

The bodies are counted into thin bins, and a row is a run of bins. A cut is made once the row holds
several times the bodies that it would slice, so rows follow the local size of bodies, and guests add
only a fixed share to the memory.
"""

import itertools

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._runtime.vector import (
    bits,
    count_bits,
    gather,
    lane,
    load,
    maximum,
    prefetch,
    scatter,
    splat,
    store,
    tally,
)
from mini2d._spatial.collect import Buffers, counting_from, hits_first
from mini2d._spatial.sweep.jobs import (
    DEPTH,
    GUEST_X,
    LOSSLESS,
    PACKED,
    SPLIT,
    TRAILER,
    WHOLE,
    close_job,
    may_split,
)
from mini2d._spatial.sweep.quantize import (
    EDGE,
    MOST_SAMPLES,
    ends_along,
    even_parts,
    halves,
    pack_boxes,
    part_of,
    starts_along,
    usual_bounds,
)

_MAX_BINS = 4000
_BODIES_PER_BIN = 8
_BINS_PER_ROOT = 8
_BODIES_PER_GUEST = 9
_FULL_ROW = 6000  # a larger one leaves the cache, and so takes twice the guests
_LEAST_ROW = 200  # repays the fixed cost of a row
_LEAST_ROW_PER_ROOT = 3.0  # of the job's size: tiny bodies would else make a great many thin rows
_LEAST_ISLAND = 24  # a crowd with empty space after it is worth a row sooner
_LUMP = 600  # a bin this full hides detail that finer bins would show

# The lines of a table of `bins`. The last is indexed by row, and the others by bin.
BIN_LINES = 4
STARTS, STOPS, ROW_OF, CURSOR = range(BIN_LINES)

_BATCH = 512
_SPANS = np.dtype([(name, np.uint32, (_BATCH + LANES,)) for name in ("firsts", "lasts", "reaching")])


@inline
def bins_for(size: int) -> int:
    return min(size // _BODIES_PER_BIN + 4, int(_BINS_PER_ROOT * size**0.5), _MAX_BINS)


@bare_kernel
def _locate(packed: Bits, size: int, axis: int, count: int, firsts: Words, lasts: Words) -> None:
    """Note the first and the last bin of `size` boxes. The bins reach just past the bounds that follow."""
    low, high = halves(splat(packed[-LANES], LANES))
    start, end = int64(lane(starts_along(low, axis), 0)), int64(lane(ends_along(high, axis), 0))
    parts = even_parts(max(min(start, end) - 1, 0), min(max(start, end) + 1, 2 * EDGE), count)
    for at in range(0, size, LANES):
        low, high = halves(load(packed, at, LANES))
        first = part_of(starts_along(low, axis), parts)
        store(firsts, at, first)
        # The last bin is never before the first, even if a thread rewrites the boxes.
        store(lasts, at, maximum(first, part_of(ends_along(high, axis), parts)))


@bare_kernel
def count_into_bins(packed: Bits, axis: int, bins: Words) -> None:
    """Count the bodies that start and stop in each bin. A block, led by their bounds, ends `packed`."""
    spans, size, count = local(_SPANS), len(packed) - LANES, bins.shape[1]
    starts, stops = bins[STARTS], bins[STOPS]
    for at in range(uint64(count)):
        starts[at] = stops[at] = 0
    for start in range(0, size, _BATCH):
        batch = min(_BATCH, size - start)
        _locate(packed[start:], batch, axis, count, spans.firsts[:], spans.lasts[:])
        count_keys(spans.firsts[:batch], starts)
        count_keys(spans.lasts[:batch], stops)


@kernel
def plan_rows(bins: Words, size: int, state: int) -> Words:
    """Group the bins into rows. Returns those as jobs that lack their tags, or none if there is no cut."""
    starts, stops, row_of_bin, cursor = bins[STARTS], bins[STOPS], bins[ROW_OF], bins[CURSOR]
    row = top = largest = guests = own = fullest = straddling = 0
    unplaced, least = size, max(_LEAST_ROW, int(_LEAST_ROW_PER_ROOT * size**0.5))
    layout = np.empty((2, len(starts)), np.uint32)
    sizes, is_lumpy = layout[0], layout[1]
    for at in range(uint64(len(starts))):
        # Add the bin to the row, and end the row if few bodies straddle a cut here.
        row_of_bin[at] = row
        if unplaced == 0:
            continue
        own, unplaced, fullest = own + starts[at], unplaced - starts[at], max(fullest, starts[at])
        straddling += int64(starts[at]) - int64(stops[at])
        if straddling == 0 and starts[at] == 0:
            cut = own >= _LEAST_ISLAND or own == size - unplaced > 0
        else:
            cut = own >= max(least, _BODIES_PER_GUEST * straddling >> (own > _FULL_ROW))
        if cut or unplaced == 0:
            cursor[row], sizes[row] = top, guests + own
            is_lumpy[row] = fullest > max(_LUMP, own // 2)
            top, largest = top + guests + own + TRAILER, max(largest, guests + own)
            row, guests, own, fullest = row + (unplaced > 0), straddling, 0, 0
    if largest > size - size // 5 and top - row * TRAILER > size + size // 32:
        row = 0  # slicing through bodies to peel off a few would go on and on

    # Write each row's trailer.
    rows, state = np.empty(top if row else 0, np.uint32), (state & ~SPLIT | PACKED) + DEPTH
    for at in range(row + 1 if row else 0):
        start = int64(cursor[at])
        close_job(rows, start, start + sizes[at], state | SPLIT * is_lumpy[at])
    return rows


@bare_kernel
def fill_rows(
    tags: Words, packed: Bits, axis: int, row_of_bin: Words, cursor: Words, rows: Words, row_packed: Bits
) -> None:
    """Put each body in its first row, and then, in a loop of their own, the few that reach further."""
    spans = local(_SPANS)
    firsts, lasts, reaching = spans.firsts[:], spans.lasts[:], spans.reaching[:]
    for start in range(0, len(tags), _BATCH):
        own_tags, own_packed, guests = tags[start : start + _BATCH], packed[start:], uint64(0)
        size = len(own_tags)
        _locate(own_packed, size, axis, len(row_of_bin), firsts, lasts)
        for at in range(0, size, LANES):
            store(firsts, at, gather(row_of_bin, load(firsts, at, LANES)))
            store(lasts, at, gather(row_of_bin, load(lasts, at, LANES)))
        for at in range(0, size, LANES):
            further = bits((load(firsts, at, LANES) != load(lasts, at, LANES)) & (counting_from(at) < size))
            store(reaching, guests, hits_first(counting_from(at), further))
            guests += count_bits(further)
        distribute(firsts[:size], cursor, own_tags, own_packed, rows, row_packed, True)
        for body in reaching[:guests]:
            row, guest, packed_box = uint64(firsts[body]), own_tags[body] | GUEST_X << axis, own_packed[body]
            while True:
                row += uint64(1)
                place = cursor[row]
                rows[place], row_packed[place], cursor[row] = guest, packed_box, place + 1
                if row == lasts[body]:
                    break


@kernel
def split(tags: Words, packed: Bits, axis: int, state: int) -> tuple[Words, Bits]:
    """A job's rows as a stack of jobs, which is empty if no cut is cheap, and their padded packed boxes."""
    bins = np.empty((BIN_LINES, bins_for(len(tags))), np.uint32)
    for _ in range(2):
        count_into_bins(packed, axis, bins)
        rows = plan_rows(bins, len(tags), state)
        if len(rows):
            break
        axis = 1 - axis
    row_packed = np.empty(len(rows) + LANES, np.uint64)
    if len(rows):
        fill_rows(tags, packed, axis, bins[ROW_OF], bins[CURSOR], rows, row_packed)
    return rows, row_packed


# The two passes of a counting sort, which rows and cells share.


@bare_kernel
def count_keys(keys: Words, counts: Words) -> None:
    whole = len(keys) & -LANES
    for at in range(0, whole, LANES):
        tally(counts, load(keys, at, LANES))
    for at in range(whole, len(keys)):
        tally(counts, load(keys, at, 1))


@inline
def distribute(
    keys: Words, cursor: Words, tags: Words, packed: Bits, to_tags: Words, to_packed: Bits, is_far: bool
) -> None:
    """Copy each body to the place that `cursor` has for its key, which `is_far` if it is not in the cache."""
    whole = len(keys) & -4
    for at in range(0, whole, 4):
        places = tally(cursor, load(keys, at, 4))
        scatter(to_tags, places, load(tags, at, 4))
        scatter(to_packed, places, load(packed, at, 4))
        for index in range(4 * is_far):
            prefetch(to_tags, lane(places, index) + 16)
            prefetch(to_packed, lane(places, index) + 16)
    for at in range(whole, len(keys)):
        place = cursor[keys[at]]
        to_tags[place], to_packed[place], cursor[keys[at]] = tags[at], packed[at], place + 1


# Cuts a large stack of jobs into pieces for threads. Large jobs are split into rows by the threads too.

PIECE = 12_000  # bodies to a thread at a time, at least

_SHARE = 24_000  # the same while a job is split, which takes less for each
_MOST_PIECES = 64  # since each holds the GIL for a moment
_LARGEST_PIECE = 500_000  # Ctrl-C waits for one

_ROOMS = Buffers(most=1 << 22)


@kernel
def _bounds(jobs: Words, count: int, large: int) -> Ints:
    """Where to cut `jobs`, from the top down, into `count` even runs. A `large` job is a run alone."""
    bounds, found, top = np.empty(count + 2 * (len(jobs) // large) + 2, np.int64), 1, len(jobs)
    bounds[0] = top
    while top:
        length = int64(jobs[top - TRAILER])
        if length > large and top < bounds[found - 1]:
            bounds[found], found = top, found + 1
        above, top = top, top - length - TRAILER
        if length > large or (above * count - 1) // len(jobs) != (top * count - 1) // len(jobs):
            bounds[found], found = top, found + 1
    return bounds[:found]


@kernel
def _add_up(shares: Words, bins: Words) -> None:
    for line in (STARTS, STOPS):
        total = bins[line]
        for share in range(len(shares)):
            counts = shares[share, line]
            for at in range(uint64(len(total))):
                total[at] = counts[at] + total[at] * uint32(share > 0)


@kernel
def _deal_places(shares: Words, bins: Words) -> None:
    """Give each share of a job a cursor into every row, past the places of the shares before it."""
    row_of_bin, cursor = bins[ROW_OF], bins[CURSOR]
    straddling, start = np.zeros(len(shares), np.int64), 0
    for stop in range(1, len(row_of_bin) + 1):
        row = row_of_bin[start]
        if stop < len(row_of_bin) and row_of_bin[stop] == row:
            continue
        for share in range(len(shares)):
            starts, stops, own, gone = shares[share, STARTS], shares[share, STOPS], uint32(0), uint32(0)
            for at in range(uint64(start), uint64(stop)):
                own, gone = uint32(own + starts[at]), uint32(gone + stops[at])
            shares[share, CURSOR, row] = cursor[row]
            cursor[row] += straddling[share] + own
            straddling[share] += int64(own) - int64(gone)
        start = stop


def _count_for(size: int, least: int) -> int:
    """A number of parts of at `least` so many bodies. A power of two divides evenly among threads."""
    return max(min(1 << (size // least >> 1).bit_length(), _MOST_PIECES), size // _LARGEST_PIECE)


def _taken(room: Bits, size: int) -> Bits:
    return room[:size] if len(room) >= size else np.empty(size, np.uint64)


def _split(boxes: Floats, tags: Words, state: int, room: Bits) -> tuple[Words, Bits] | None:
    """`rows.split`, with the bodies shared out to threads. The packed boxes go in `room` if they fit."""
    parts = [tags[start:stop] for start, stop in spans(len(tags), len(tags) // _count_for(len(tags), _SHARE))]
    numbers, (axis, bounds) = range(len(parts)), usual_bounds(boxes, tags, MOST_SAMPLES)
    ends = [0, *itertools.accumulate(len(part) + LANES for part in parts)]
    all_packed = _taken(room, ends[-1])
    packed = [all_packed[start:stop] for start, stop in itertools.pairwise(ends)]
    tables = np.empty((len(parts) + 1, BIN_LINES, bins_for(len(tags))), np.uint32)
    shares, bins = tables[:-1], tables[-1]

    def count(part: int) -> bool:
        is_lossless = pack_boxes(boxes, parts[part], bounds, packed[part])
        count_into_bins(packed[part], axis, shares[part])
        return is_lossless

    def fill(part: int) -> None:
        fill_rows(parts[part], packed[part], axis, bins[ROW_OF], shares[part, CURSOR], rows, row_packed)

    for _ in range(2):
        state = state & ~LOSSLESS | LOSSLESS * all(run_pieces(count, numbers))
        _add_up(shares, bins)
        rows = plan_rows(bins, len(tags), state)
        if len(rows):
            row_packed = _taken(room[ends[-1] :], len(rows) + LANES)
            _deal_places(shares, bins)
            run_pieces(fill, numbers)
            return rows, row_packed
        axis = 1 - axis
    return None


class Pieces(list[tuple[Words, Bits]]):
    """Stacks of jobs with their padded packed boxes, if they have any. The given `jobs` are overwritten."""

    _room = NO_BITS

    def __init__(self, boxes: Floats, jobs: Words) -> None:
        large = min(max(2 * _SHARE, len(jobs) // 16), _LARGEST_PIECE)
        pending = [(jobs, NO_BITS)]
        while pending:
            jobs, packed = pending.pop()
            ready = []
            for stop, start in itertools.pairwise(
                _bounds(jobs, _count_for(len(jobs), PIECE), large).tolist()
            ):
                piece = jobs[start:stop]
                if stop - start > large and piece[-TRAILER] > large and may_split(state := int(piece[-1])):
                    if rows := _split(boxes, piece[:-TRAILER], state, self._first_room(len(piece))):
                        pending.append(rows)
                        continue
                    piece[-1] = state | WHOLE
                ready.append((piece, packed[start : stop + LANES]))
            # A few small rows must not keep the memory of large ones that were split again.
            is_sparse = 2 * sum(len(piece) for piece, _ in ready) < len(jobs)
            self += [(piece.copy(), packed.copy()) for piece, packed in ready] if is_sparse else ready

    def _first_room(self, size: int) -> Bits:
        """Kept memory for the packed boxes of a job and of its rows, if no other job has it."""
        if len(self._room):
            return NO_BITS
        self._room = _ROOMS.take(2 * size + size // 4)
        return self._room

    def __del__(self) -> None:
        _ROOMS.give_back(self._room)
