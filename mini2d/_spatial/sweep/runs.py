"""Tests each body's word against its run of candidates, a block of eight at a time."""

import numpy as np
from numba import int32, int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Words
from mini2d._runtime.vector import (
    bits,
    count_bits,
    gather,
    load,
    reinterpret,
    splat,
    store,
)
from mini2d._spatial.blocks import counting_from, hits_first, set_lanes
from mini2d._spatial.sweep.cells import HIGHS, LOWS, RUNS, STOPS, TAGS, WIDEST_WINDOW
from mini2d._spatial.sweep.pairs import TOUCHING, emit_pairs, reaching_sides, settle_ties
from mini2d._spatial.sweep.window import WINDOW, list_window, match_window
from mini2d._spatial.sweep.words import depths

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
def _test(lows: Words, highs: Words, runs: Words, margin: int, lanes: Words) -> None:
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
def _name(tags: Words, hits: Words, count: int, pairs: Bits) -> None:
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
) -> int:
    """Emit the row's pairs, and return the new count, or -1 once more than `patience` ties were misses.

    The first `window` candidates of all bodies go first. Then each round takes one block of every
    unfinished run, so no branch depends on the boxes.
    """
    scratch = local(_SCRATCH)
    tags, runs, pairs, hits = lists[TAGS], lists[RUNS], scratch.pairs[:], scratch.hits[:]
    lows, highs, lanes, margin = lists[LOWS], lists[HIGHS], scratch.lanes[:], int(not is_lossless)
    start, offset, sure, tied, total = 0, 0, uint64(0), uint64(_MOST_HITS), uint64(count)
    window = min(window, WIDEST_WINDOW)
    while size and total <= uint64(limit):
        stop = min(start + _BATCH, size)
        if offset < window:
            match_window(lows, highs, start, stop, offset + 1, min(window - offset, WINDOW), margin, lanes)
            sure = list_window(lanes, start, stop, offset + 1, False, lanes[_BATCH:], hits, sure)
            if margin:
                tied = list_window(lanes, start, stop, offset + 1, True, lanes[_BATCH:], hits, tied)
        else:
            _test(lows, highs, runs[start:stop], margin, lanes)
            sure, tied = _list_hits(runs[start:stop], lanes, hits, sure, tied)
        start = stop
        if stop == size:
            start, step, offset = 0, window if offset < window else LANES, offset + WINDOW
            if offset >= window:
                size = _advance(runs, lists[STOPS], size, step)
        ties = int64(tied) - _MOST_HITS
        found = int64(sure) + ties
        if found > _ENOUGH_HITS or not size:
            _name(tags, hits[_MOST_HITS:], ties, pairs)
            patience -= settle_ties(boxes, pairs[:ties], hits[_MOST_HITS:])
            if patience < 0:
                return -1
            _name(tags, hits, int64(sure), pairs[ties:])
            sure, tied, total = (
                uint64(0),
                uint64(_MOST_HITS),
                emit_pairs(layer, mask, pairs, found, keys, total),
            )
    return int64(total)
