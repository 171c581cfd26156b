"""Tests each body's packed box against its run of candidates, a block of eight at a time."""

import numpy as np
from numba import float32, int16, int32, int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    gather,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import counting_from, emit_block, hits_first, set_lanes
from mini2d._spatial.sweep.cells import HIGHS, LOWS, RUNS, STOPS, TAGS, WIDEST_WINDOW
from mini2d._spatial.sweep.jobs import GUESTS, ROW, fetch_box, row_of
from mini2d._spatial.sweep.quantize import depths, halves

# Turns pairs of tags, whose packed boxes touch, into keys. A pair is two tags in the halves of 64 bits.

TOUCHING = 15

_MOST_IN_CACHE = 500_000  # boxes
_DROPPED = np.uint64(GUESTS << 32 | GUESTS)  # makes a pair fellow guests

_joined = shuffle(0, 1, 2, 3)


@inline
def reaching_sides(boxes: Floats, one: int, other: int) -> int:
    """A bit for each low side, of the boxes of two tags, that is not past the other's high side."""
    a, b = row_of(one) * uint64(4), row_of(other) * uint64(4)
    lows = _joined(load(boxes, a, 2), load(boxes, b, 2))
    return bits(lows <= _joined(load(boxes, b + uint64(2), 2), load(boxes, a + uint64(2), 2)))


@part
def settle_ties(boxes: Floats, pairs: Bits, reaching: Words) -> int:
    """Drop the pairs that do not touch, and count them."""
    misses = 0
    if len(boxes) > _MOST_IN_CACHE:
        for tag in pairs.view(np.uint32):
            fetch_box(boxes, tag)
    for at in range(uint64(len(pairs))):
        reaching[at] = reaching_sides(boxes, pairs[at], pairs[at] >> uint64(32))
    for at in range(uint64(len(pairs))):
        pairs[at] |= _DROPPED * uint64(reaching[at] != TOUCHING)
        misses += reaching[at] != TOUCHING
    return misses


@part
def _filter(layer: Bits, mask: Bits, pairs: Bits) -> None:
    for at in range(uint64(len(pairs))):
        a, b = row_of(pairs[at]), row_of(pairs[at] >> uint64(32))
        pairs[at] |= _DROPPED * uint64((layer[a] & mask[b] == 0) | (layer[b] & mask[a] == 0))


@part
def emit_pairs(layer: Bits, mask: Bits, pairs: Bits, found: int, keys: Bits, count: int) -> int:
    """Emit the first `found` pairs, but for fellow guests and those that masks, if any, keep apart."""
    if len(layer):
        _filter(layer, mask, pairs[:found])
    store(pairs, found, splat(_DROPPED, LANES))
    for at in range(0, found, LANES):
        own, others = halves(load(pairs, at, LANES))
        kept = bits(own & others & GUESTS == 0)
        own, others = hits_first(own & ROW, kept), hits_first(others & ROW, kept)
        count = emit_block(keys, count, minimum(own, others), maximum(own, others), kept)
    return count


# Tests each body of a sorted row against the next few, eight bodies at a time. That covers most runs.

WINDOW = 16  # places at a time, for the bits of half a lane


@part
def match_window(
    lows: Words, highs: Words, start: int, stop: int, offset: int, width: int, margin: int, masks: Words
) -> None:
    """Note which of the `width` boxes from `offset` places on touch each body, in the low 16 bits of a mask.

    The high 16 say which overlap it by `margin`.
    """
    too_little = reinterpret(splat(uint32(margin - 1 << 16 | 0xFFFF), LANES), int16)
    for at in range(start, stop, LANES):
        low, high, found = load(lows, at, LANES), load(highs, at, LANES), splat(int16(0), 16)
        for other in range(at + offset + width - 1, at + offset - 1, -1):
            deep = depths(load(lows, other, LANES), load(highs, other, LANES), low, high)
            found = found + found - where(deep > too_little, splat(int16(-1), 16), 0)
        store(masks, at - start, reinterpret(found, uint32))


@inline
def _keep_unfinished(entries: Vector, pending: Words, kept: int) -> int:
    unfinished = bits(entries & 0xFFFF != 0)
    store(pending, kept, hits_first(entries, unfinished))
    return kept + count_bits(unfinished)


@part
def list_window(
    masks: Words, start: int, stop: int, offset: int, ties: bool, pending: Words, hits: Words, found: int
) -> int:
    """Append the sure hits of the masks, or the `ties`, to `hits`. Each round takes one from every body."""
    count = uint64(0)
    for at in range(start, stop, LANES):
        both = load(masks, at - start, LANES)
        wanted = (both >> 16) ^ (both & 0xFFFF * ties)
        count = _keep_unfinished(counting_from(at) << 16 | wanted, pending, count)
    while count:
        store(pending, count, splat(uint32(0), LANES))
        kept = uint64(0)
        for at in range(0, int64(count), LANES):
            entries = load(pending, at, LANES)
            lowest = entries & 0 - entries & 0xFFFF
            exponent = reinterpret(convert(reinterpret(lowest, int32), float32), uint32) >> 23
            store(hits, found + uint64(at), (entries >> 16) * 0x10001 + exponent + (offset - 127))
            kept = _keep_unfinished(entries ^ lowest, pending, kept)
        found, count = found + count, kept
    return found


# Tests the rest of each run, a block at a time.

_BATCH = 256  # bodies or runs that are tested at a time
_ENOUGH_HITS = 256  # to be worth emitting
_MOST_HITS = _ENOUGH_HITS + WINDOW * (_BATCH + 1)
_PROBES = 64

# A hit is the places of two bodies in the halves of 32 bits. The sure ones come first, and the ties follow
# from _MOST_HITS on. A pair is the tags of a hit.
_SCRATCH = np.dtype(
    [
        ("pairs", np.uint64, (_MOST_HITS,)),
        ("hits", np.uint32, (2 * _MOST_HITS,)),
        ("lanes", np.uint32, (2 * _BATCH + LANES,)),
    ]
)


@bare_kernel
def mostly_misses(boxes: Floats, lists: Words, work: int) -> bool:
    """Whether few of the `work` candidates touch, going by evenly spaced probes."""
    tags, runs, stops, gap = lists[TAGS], lists[RUNS], lists[STOPS], work // _PROBES
    run, ahead, probes, hits = uint64(0), gap // 2, 0, 0
    while probes < _PROBES:
        first = int64(runs[run] & 0xFFFF)
        length = max(int64(stops[run]) - first, 0)
        if ahead < length:
            hits += reaching_sides(boxes, tags[runs[run] >> 16], tags[first + ahead]) == TOUCHING
            ahead, probes = ahead + gap, probes + 1
        else:
            run, ahead = run + uint64(1), ahead - length
    return hits < _PROBES // 16


@part
def _test_blocks(lows: Words, highs: Words, runs: Words, margin: int, lanes: Words) -> None:
    """Note which of the next block of each run are apart, and which overlap by less than `margin`."""
    for run in range(uint64(len(runs))):
        body, at = uint64(runs[run]) >> uint64(16), uint64(runs[run]) & uint64(0xFFFF)
        low, high = splat(lows[body], LANES), splat(highs[body], LANES)
        deep = reinterpret(depths(load(lows, at, LANES), load(highs, at, LANES), low, high), int32)
        lanes[run], lanes[run + uint64(_BATCH)] = bits(deep < 0), bits(deep < margin << 16)


@part
def _list_hits(runs: Words, lanes: Words, hits: Words, sure: int, tied: int) -> tuple[int, int]:
    """Append each block's hits to the sure ones, or all of them to the ties. Returns the ends of both."""
    for run in range(uint64(len(runs))):
        near, has_tie = uint64(lanes[run]) ^ uint64(255), lanes[run] != lanes[run + uint64(_BATCH)]
        store(hits, tied if has_tie else sure, set_lanes(near) + runs[run])
        doubtful = count_bits(near) * uint64(has_tie)
        sure, tied = sure + count_bits(near) - doubtful, tied + doubtful
    return sure, tied


@part
def _tags_of_hits(tags: Words, hits: Words, count: int, pairs: Bits) -> None:
    store(hits, count, splat(uint32(0), 4))
    places = hits.view(np.uint16)
    for at in range(0, count, 4):
        store(pairs, at, reinterpret(gather(tags, load(places, 2 * at, LANES)), uint64))


@part
def _advance(runs: Words, stops: Words, count: int, step: int) -> int:
    """Move every run on by `step`, and keep the unfinished ones."""
    kept = uint64(0)
    for run in range(0, count, LANES):
        moved, ends = load(runs, run, LANES) + step, load(stops, run, LANES)
        unfinished = bits((moved & 0xFFFF < ends) & (counting_from(run) < count))
        store(runs, kept, hits_first(moved, unfinished))
        store(stops, kept, hits_first(ends, unfinished))
        kept += count_bits(unfinished)
    return int64(kept)


@bare_kernel
def scan(
    boxes: Floats,
    layer: Bits,
    mask: Bits,
    lists: Words,
    size: int,
    window: int,
    is_lossless: bool,
    patience: int,
    keys: Bits,
    count: int,
    limit: int,
) -> tuple[bool, int]:
    """Emit the row's pairs. Returns whether it finished before `patience` ties were misses, and the count.

    The first `window` candidates of all bodies go first. Then each round takes one block of every
    unfinished run, so no branch depends on the boxes.
    """
    scratch = local(_SCRATCH)
    tags, runs, pairs, hits = lists[TAGS], lists[RUNS], scratch.pairs[:], scratch.hits[:]
    lows, highs, lanes, margin = lists[LOWS], lists[HIGHS], scratch.lanes[:], int(not is_lossless)
    start, offset, sure, tied, total = 0, 0, uint64(0), uint64(_MOST_HITS), uint64(count)
    window = min(window, WIDEST_WINDOW)
    while size and total <= uint64(limit):
        # Test a batch of bodies against their window or, once that is done, against their next block.
        stop = min(start + _BATCH, size)
        if offset < window:
            match_window(lows, highs, start, stop, offset + 1, min(window - offset, WINDOW), margin, lanes)
            sure = list_window(lanes, start, stop, offset + 1, False, lanes[_BATCH:], hits, sure)
            if margin:
                tied = list_window(lanes, start, stop, offset + 1, True, lanes[_BATCH:], hits, tied)
        else:
            _test_blocks(lows, highs, runs[start:stop], margin, lanes)
            sure, tied = _list_hits(runs[start:stop], lanes, hits, sure, tied)

        # After a round of all bodies, drop those whose runs are done.
        start = stop
        if stop == size:
            start, step, offset = 0, window if offset < window else LANES, offset + WINDOW
            if offset >= window:
                size = _advance(runs, lists[STOPS], size, step)

        # Settle the ties in float64, and emit them with the sure hits.
        ties = int64(tied) - _MOST_HITS
        found = int64(sure) + ties
        if found > _ENOUGH_HITS or not size:
            _tags_of_hits(tags, hits[_MOST_HITS:], ties, pairs)
            patience -= settle_ties(boxes, pairs[:ties], hits[_MOST_HITS:])
            if patience < 0:
                return False, count
            _tags_of_hits(tags, hits, int64(sure), pairs[ties:])
            total = emit_pairs(layer, mask, pairs, found, keys, total)
            sure, tied = uint64(0), uint64(_MOST_HITS)
    return True, int64(total)
