"""Cuts a job into rows, across either axis, at places that few bodies straddle.

The bodies are counted into thin bins, and a row is a run of bins. A cut is made once the row holds
several times the bodies that it would slice, so rows follow the local size of bodies, and replicas add
only a fixed share to the memory.
"""

import itertools

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel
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
    CUT_FIRST,
    DEPTH,
    LOSSLESS,
    NO_CUT,
    PACKED,
    REPLICA_X,
    TRAILER,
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
_BODIES_PER_REPLICA = 9
_FULL_ROW = 6000  # a larger one leaves the cache, and so takes twice the replicas
_LEAST_ROW = 200  # repays the fixed cost of a row
_LEAST_ROW_PER_ROOT = 3.0  # of the job's size: tiny bodies would else make a great many thin rows
_LEAST_ISLAND = 24  # a crowd with empty space after it is worth a row sooner
_LUMP = 600  # a bin this full hides detail that finer bins would show

# The lines of a table of `bins`. The last is indexed by row, and the others by bin.
BIN_LINES = 4
STARTS, STOPS, ROW_OF, CURSOR = range(BIN_LINES)

_BATCH = 512
_LOCATED = np.dtype([(name, np.uint32, (_BATCH + LANES,)) for name in ("firsts", "lasts", "reaching")])


@bare_kernel
def count_keys(keys: Words, counts: Words) -> None:
    """The first pass of a counting sort. `distribute` is the second."""
    whole = len(keys) & -LANES
    for at in range(0, whole, LANES):
        tally(counts, load(keys, at, LANES))
    for at in range(whole, len(keys)):
        tally(counts, load(keys, at, 1))


@inline
def distribute(
    keys: Words, cursor: Words, refs: Words, packed: Bits, to_refs: Words, to_packed: Bits, is_far: bool
) -> None:
    """Copy each body to the place that `cursor` has for its key. `is_far` says that this is not in cache."""
    whole = len(keys) & -4
    for at in range(0, whole, 4):
        places = tally(cursor, load(keys, at, 4))
        scatter(to_refs, places, load(refs, at, 4))
        scatter(to_packed, places, load(packed, at, 4))
        for index in range(4 * is_far):
            prefetch(to_refs, lane(places, index) + 16)
            prefetch(to_packed, lane(places, index) + 16)
    for at in range(whole, len(keys)):
        place = cursor[keys[at]]
        to_refs[place], to_packed[place], cursor[keys[at]] = refs[at], packed[at], place + 1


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
    """Count the bodies that start and stop in each bin. The last block of `packed` holds their bounds."""
    located, size, count = local(_LOCATED), len(packed) - LANES, bins.shape[1]
    starts, stops = bins[STARTS], bins[STOPS]
    for at in range(uint64(count)):
        starts[at] = stops[at] = 0
    for start in range(0, size, _BATCH):
        batch = min(_BATCH, size - start)
        _locate(packed[start:], batch, axis, count, located.firsts[:], located.lasts[:])
        count_keys(located.firsts[:batch], starts)
        count_keys(located.lasts[:batch], stops)


@kernel
def plan_rows(bins: Words, size: int, flags: int) -> Words:
    """Group the bins into rows. Returns those as jobs that lack their refs, or none if there is no cut."""
    starts, stops, row_of_bin, cursor = bins[STARTS], bins[STOPS], bins[ROW_OF], bins[CURSOR]
    row = top = largest = replicas = own = fullest = straddling = 0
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
            cut = own >= max(least, _BODIES_PER_REPLICA * straddling >> (own > _FULL_ROW))
        if cut or unplaced == 0:
            cursor[row], sizes[row] = top, replicas + own
            is_lumpy[row] = fullest > max(_LUMP, own // 2)
            top, largest = top + replicas + own + TRAILER, max(largest, replicas + own)
            row, replicas, own, fullest = row + (unplaced > 0), straddling, 0, 0
    if largest > size - size // 5 and top - row * TRAILER > size + size // 32:
        row = 0  # slicing through bodies to peel off a few would go on and on

    # Write each row's trailer.
    rows, flags = np.empty(top if row else 0, np.uint32), (flags & ~CUT_FIRST | PACKED) + DEPTH
    for at in range(row + 1 if row else 0):
        start = int64(cursor[at])
        close_job(rows, start, start + sizes[at], flags | CUT_FIRST * is_lumpy[at])
    return rows


@bare_kernel
def fill_rows(
    refs: Words, packed: Bits, axis: int, row_of_bin: Words, cursor: Words, rows: Words, row_packed: Bits
) -> None:
    """Put each body in its first row, and then, in a loop of their own, the few that reach further."""
    located = local(_LOCATED)
    firsts, lasts, reaching = located.firsts[:], located.lasts[:], located.reaching[:]
    for start in range(0, len(refs), _BATCH):
        # Find the first and the last row of a batch of bodies, and list those for which they differ.
        own_refs, own_packed, replicas = refs[start : start + _BATCH], packed[start:], uint64(0)
        size = len(own_refs)
        _locate(own_packed, size, axis, len(row_of_bin), firsts, lasts)
        for at in range(0, size, LANES):
            store(firsts, at, gather(row_of_bin, load(firsts, at, LANES)))
            store(lasts, at, gather(row_of_bin, load(lasts, at, LANES)))
        for at in range(0, size, LANES):
            further = bits((load(firsts, at, LANES) != load(lasts, at, LANES)) & (counting_from(at) < size))
            store(reaching, replicas, hits_first(counting_from(at), further))
            replicas += count_bits(further)

        distribute(firsts[:size], cursor, own_refs, own_packed, rows, row_packed, True)
        for body in reaching[:replicas]:
            replica, packed_box = own_refs[body] | REPLICA_X << axis, own_packed[body]
            row = uint64(firsts[body])
            while True:  # each reaches at least one more row, and most just one
                row += uint64(1)
                place = cursor[row]
                rows[place], row_packed[place], cursor[row] = replica, packed_box, place + 1
                if row == lasts[body]:
                    break


@kernel
def split(refs: Words, packed: Bits, axis: int, flags: int) -> tuple[Words, Bits]:
    """A job's rows as a stack of jobs, which is empty if no cut is cheap, and their padded packed boxes."""
    bins = np.empty((BIN_LINES, bins_for(len(refs))), np.uint32)
    for _ in range(2):  # either axis
        count_into_bins(packed, axis, bins)
        rows = plan_rows(bins, len(refs), flags)
        if len(rows):
            break
        axis = 1 - axis
    row_packed = np.empty(len(rows) + LANES, np.uint64)
    if len(rows):
        fill_rows(refs, packed, axis, bins[ROW_OF], bins[CURSOR], rows, row_packed)
    return rows, row_packed


# A large stack of jobs is cut into pieces for the threads, which also share the splitting of each large job.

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
    """A number of parts with `least` bodies or more. A power of two divides evenly among threads."""
    return max(min(1 << (size // least >> 1).bit_length(), _MOST_PIECES), size // _LARGEST_PIECE)


def _taken(room: Bits, size: int) -> Bits:
    return room[:size] if len(room) >= size else np.empty(size, np.uint64)


def _split_in_threads(boxes: Floats, refs: Words, flags: int, room: Bits) -> tuple[Words, Bits] | None:
    """`split`, with the bodies shared out to threads. The packed boxes go in `room` if they fit."""
    parts = [refs[start:stop] for start, stop in spans(len(refs), len(refs) // _count_for(len(refs), _SHARE))]
    numbers, (axis, bounds) = range(len(parts)), usual_bounds(boxes, refs, MOST_SAMPLES)
    ends = [0, *itertools.accumulate(len(part) + LANES for part in parts)]
    all_packed = _taken(room, ends[-1])
    packed = [all_packed[start:stop] for start, stop in itertools.pairwise(ends)]
    tables = np.empty((len(parts) + 1, BIN_LINES, bins_for(len(refs))), np.uint32)
    shares, bins = tables[:-1], tables[-1]

    def count(part: int) -> bool:
        is_lossless = pack_boxes(boxes, parts[part], bounds, packed[part])
        count_into_bins(packed[part], axis, shares[part])
        return is_lossless

    def fill(part: int) -> None:
        fill_rows(parts[part], packed[part], axis, bins[ROW_OF], shares[part, CURSOR], rows, row_packed)

    for _ in range(2):  # either axis
        flags = flags & ~LOSSLESS | LOSSLESS * all(run_pieces(count, numbers))
        shares[:, : STOPS + 1].sum(axis=0, out=bins[: STOPS + 1])
        rows = plan_rows(bins, len(refs), flags)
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
            bounds, ready = _bounds(jobs, _count_for(len(jobs), PIECE), large).tolist(), []
            for stop, start in itertools.pairwise(bounds):
                piece = jobs[start:stop]
                if stop - start > large and piece[-TRAILER] > large and may_split(flags := int(piece[-1])):
                    if rows := _split_in_threads(boxes, piece[:-TRAILER], flags, self._first_room(piece)):
                        pending.append(rows)
                        continue
                    piece[-1] = flags | NO_CUT
                ready.append((piece, packed[start : stop + LANES]))
            # A few small rows must not keep the memory of large ones that were split again.
            is_sparse = 2 * sum(len(piece) for piece, _ in ready) < len(jobs)
            self += [(piece.copy(), packed.copy()) for piece, packed in ready] if is_sparse else ready

    def _first_room(self, job: Words) -> Bits:
        """Kept memory for the packed boxes of a job and of its rows, if no other job has it."""
        if len(self._room):
            return NO_BITS
        self._room = _ROOMS.take(2 * len(job) + len(job) // 4)
        return self._room

    def __del__(self) -> None:
        _ROOMS.give_back(self._room)
