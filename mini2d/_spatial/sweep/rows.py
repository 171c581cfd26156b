"""Cuts a job into rows, across either axis, at places that few bodies straddle.

The bodies are counted into thin bins, and a row is a run of bins. A cut is made once the row holds
several times the bodies that it would slice, so rows follow the local size of bodies, and guests add
only a fixed share to the memory.
"""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Words
from mini2d._runtime.vector import bits, count_bits, gather, lane, load, maximum, splat, store
from mini2d._spatial.blocks import counting_from, hits_first
from mini2d._spatial.sweep.counting import count_keys, distribute
from mini2d._spatial.sweep.jobs import DEPTH, GUEST_X, PACKED, SPLIT, TRAILER, close_job
from mini2d._spatial.sweep.words import EDGE, ends_along, even_parts, halves, part_of, starts_along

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
def _locate(words: Bits, size: int, axis: int, count: int, firsts: Words, lasts: Words) -> None:
    """Note the first and the last bin of `size` words. The bins reach just past the bounds that follow."""
    low, high = halves(splat(words[-LANES], LANES))
    start, end = int64(lane(starts_along(low, axis), 0)), int64(lane(ends_along(high, axis), 0))
    parts = even_parts(max(min(start, end) - 1, 0), min(max(start, end) + 1, 2 * EDGE), count)
    for at in range(0, size, LANES):
        low, high = halves(load(words, at, LANES))
        first = part_of(starts_along(low, axis), parts)
        store(firsts, at, first)
        store(
            lasts, at, maximum(first, part_of(ends_along(high, axis), parts))
        )  # even if a thread rewrites the boxes


@bare_kernel
def count_into_bins(words: Bits, axis: int, bins: Words) -> None:
    """Count the bodies that start and stop in each bin. A block, led by their bounds, follows the words."""
    spans, size, count = local(_SPANS), len(words) - LANES, bins.shape[1]
    starts, stops = bins[STARTS], bins[STOPS]
    for at in range(uint64(count)):
        starts[at] = stops[at] = 0
    for start in range(0, size, _BATCH):
        batch = min(_BATCH, size - start)
        _locate(words[start:], batch, axis, count, spans.firsts[:], spans.lasts[:])
        count_keys(spans.firsts[:batch], starts)
        count_keys(spans.lasts[:batch], stops)


@kernel
def plan_rows(bins: Words, size: int, state: int) -> Words:
    """Group the bins into rows. Returns those as jobs that lack their tags, or none if there is no cut."""
    starts, stops, row_of_bin, cursor = bins[STARTS], bins[STOPS], bins[ROW_OF], bins[CURSOR]
    row = top = largest = guests = own = fullest = straddling = 0
    unplaced, least = size, max(_LEAST_ROW, int(_LEAST_ROW_PER_ROOT * size**0.5))
    layout = np.empty(2 * len(starts), np.uint32)
    for at in range(uint64(len(starts))):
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
            cursor[row], layout[2 * row], layout[2 * row + 1] = (
                top,
                guests + own,
                fullest > max(_LUMP, own // 2),
            )
            top, largest = top + guests + own + TRAILER, max(largest, guests + own)
            row, guests, own, fullest = row + (unplaced > 0), straddling, 0, 0
    if largest > size - size // 5 and top - row * TRAILER > size + size // 32:
        row = 0  # slicing through bodies to peel off a few would go on and on
    rows, state = np.empty(top if row else 0, np.uint32), (state & ~SPLIT | PACKED) + DEPTH
    for at in range(row + 1 if row else 0):
        start = int64(cursor[at])
        close_job(rows, start, start + layout[2 * at], state | SPLIT * layout[2 * at + 1])
    return rows


@bare_kernel
def fill_rows(
    tags: Words, words: Bits, axis: int, row_of_bin: Words, cursor: Words, rows: Words, row_words: Bits
) -> None:
    """Put each body in its first row, and then, in a loop of their own, the few that reach further."""
    spans = local(_SPANS)
    firsts, lasts, reaching = spans.firsts[:], spans.lasts[:], spans.reaching[:]
    for start in range(0, len(tags), _BATCH):
        own_tags, own_words, guests = tags[start : start + _BATCH], words[start:], uint64(0)
        size = len(own_tags)
        _locate(own_words, size, axis, len(row_of_bin), firsts, lasts)
        for at in range(0, size, LANES):
            store(firsts, at, gather(row_of_bin, load(firsts, at, LANES)))
            store(lasts, at, gather(row_of_bin, load(lasts, at, LANES)))
        for at in range(0, size, LANES):
            further = bits((load(firsts, at, LANES) != load(lasts, at, LANES)) & (counting_from(at) < size))
            store(reaching, guests, hits_first(counting_from(at), further))
            guests += count_bits(further)
        distribute(firsts[:size], cursor, own_tags, own_words, rows, row_words, True)
        for body in reaching[:guests]:
            row, guest, word = uint64(firsts[body]), own_tags[body] | GUEST_X << axis, own_words[body]
            while True:
                row += uint64(1)
                place = cursor[row]
                rows[place], row_words[place], cursor[row] = guest, word, place + 1
                if row == lasts[body]:
                    break


@kernel
def split(tags: Words, words: Bits, axis: int, state: int) -> tuple[Words, Bits]:
    """A job's rows as a stack of jobs, which is empty if no cut is cheap, and their padded words."""
    bins = np.empty((BIN_LINES, bins_for(len(tags))), np.uint32)
    for _ in range(2):
        count_into_bins(words, axis, bins)
        rows = plan_rows(bins, len(tags), state)
        if len(rows):
            break
        axis = 1 - axis
    row_words = np.empty(len(rows) + LANES, np.uint64)
    if len(rows):
        fill_rows(tags, words, axis, bins[ROW_OF], bins[CURSOR], rows, row_words)
    return rows, row_words
