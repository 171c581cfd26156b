"""Finds the pairs in one row: sorts its bodies into cells, and tests each against its run of candidates.

Bodies are counting-sorted by the cell of their low edge, so the candidates of each are one contiguous run.
Most runs are short, so all bodies are first tested against a window of the next few, eight bodies at a time.
What is left of each run is then tested a block of eight at a time. No branch depends on the boxes.
"""

import numpy as np
from numba import float32, int16, int32, int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    gather,
    lane,
    load,
    maximum,
    minimum,
    pack,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import counting_from, emit_block, hits_first, set_lanes
from mini2d._spatial.sweep.jobs import (
    CROSS,
    FILTERED,
    INDEX,
    LOSSLESS,
    REPLICAS,
    SIDE_SHIFT,
    Search,
    fetch_box,
    index_of,
)
from mini2d._spatial.sweep.quantize import (
    EDGE,
    NOTHING,
    depths,
    ends_along,
    even_parts,
    halves,
    part_of,
    starts_along,
)
from mini2d._spatial.sweep.rows import count_keys, distribute

# A sorted row is kept in the lines of one array, `lists`.
LISTS = 7
REFS, LOWS, HIGHS = range(3)  # by sorted place: the ref, and the halves of the packed box
RUNS = 3  # by run: the places of its body and of its next candidate, in the high and the low 16 bits
STOPS = 4  # by run: where its candidates end
_OFFSETS = 5  # by cell, in two lines: where it starts

Extent = tuple[int, int, int]  # an axis, and the first and the last place on its scale where a body starts

WIDEST_WINDOW = 48  # places after a body that may be read, whatever its run
MOST_IN_CELLS = 65_000  # for the places in runs, which have 16 bits

_shifted_by_1, _shifted_by_2, _shifted_by_4 = (
    shuffle(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4)
)
_front, _back = shuffle(*range(LANES)), shuffle(*range(LANES, 2 * LANES))
_turned = shuffle(4, 5, 6, 7, 0, 1, 2, 3)


@inline
def room_for_cells(size: int) -> int:
    """The length of each line: padded after each side, and odd so that lines share no cache sets."""
    return (size + WIDEST_WINDOW + 4 * LANES) | 9


@bare_kernel
def measure(packed: Bits, size: int) -> tuple[Extent, float, float]:
    """The extent of the packed boxes along the axis on which they overlap less.

    Also the length of a body's run and the number of its ties, if the bodies were evenly spread.
    """
    # Take the least, the greatest and the sum of each side, four boxes at a time.
    least = most = reinterpret(splat(packed[0], 4), int16)
    sums = splat(int32(0), LANES)  # in a job too large for cells they may wrap, to no harm
    for at in range(0, size, 4):
        if size >= 4:
            sides = reinterpret(load(packed, min(at, size - 4), 4), int16)
        else:
            sides = reinterpret(pack((packed[0], packed[1], packed[size - 1], packed[0])), int16)
        least, most = minimum(least, sides), maximum(most, sides)
        sums += convert(_front(sides, sides), int32) + convert(_back(sides, sides), int32)

    # Fold the four into one.
    low = minimum(_front(least, least), _back(least, least))
    high = maximum(_front(most, most), _back(most, most))
    low, high = minimum(low, _turned(low, low)), maximum(high, _turned(high, high))
    sums += _turned(sums, sums)

    wide, tall = lane(high, 0) - lane(low, 0) + 1.0, lane(high, 1) - lane(low, 1) + 1.0
    widths, heights = size + abs(lane(sums, 0) + lane(sums, 2)), size + abs(lane(sums, 1) + lane(sums, 3))
    axis = int(heights * wide < widths * tall)
    extent = axis, EDGE - lane(high, axis), EDGE - lane(low, axis)
    return extent, min(widths / wide, heights / tall), 2 * (widths + heights) / (wide * tall)


@bare_kernel
def sort_into_cells(
    refs: Words, packed: Bits, cross: bool, extent: Extent, sorted_packed: Bits, lists: Words
) -> int:
    """Lay out a row in `lists`, with a run for each body, and count its candidates. `packed` is padded.

    The second side's cells follow the first's, after one that holds a block of padding. On one side, a run
    begins after the body. Across sides, the body in the earlier cell looks for the other, and the first
    side wins a tie.
    """
    # Find each body's cell.
    size, (axis, first, last) = len(refs), extent
    count = min(size, last - first + 1)
    parts, cells, offsets = even_parts(first, last, count), lists[RUNS], lists[_OFFSETS:].reshape(-1)
    for at in range(0, size, LANES):
        store(cells, at, part_of(starts_along(halves(load(packed, at, LANES))[0], axis), parts))
    for at in range(uint64(size * cross)):
        cells[at] += (refs[at] >> SIDE_SHIFT & 1) * (count + 1)

    # Count, take running sums and distribute.
    zeros, used = splat(uint32(0), LANES), count + 3 + count * cross
    for cell in range(0, used, LANES):
        store(offsets, cell, zeros)
    offsets[count + 2] = LANES
    count_keys(cells[:size], offsets[2:])
    total = zeros
    for cell in range(0, used, LANES):
        sums = load(offsets, cell, LANES)
        sums += _shifted_by_1(zeros, sums)
        sums += _shifted_by_2(zeros, sums)
        sums += _shifted_by_4(zeros, sums)
        store(offsets, cell, sums + total)
        total += lane(sums, LANES - 1)
    distribute(cells[:size], offsets[1:], refs, packed, lists[REFS], sorted_packed, False)
    firsts = int64(offsets[count])
    if cross and (firsts == 0 or firsts == size):
        return 0

    # Pad each side with boxes that touch nothing.
    offsets[count + 1] += LANES
    store(sorted_packed, firsts, splat(NOTHING, LANES))
    places = size + LANES + (LANES if cross else WIDEST_WINDOW)
    for at in range(size + LANES, places, LANES):
        store(sorted_packed, at, splat(NOTHING, LANES))

    # Split the packed boxes into halves, and find where each body's run begins and ends.
    lows, highs, runs, stops = lists[LOWS], lists[HIGHS], lists[RUNS], lists[STOPS]
    for at in range(0, places, LANES):
        low, high = halves(load(sorted_packed, at, LANES))
        store(lows, at, low)
        store(highs, at, high)
    work = splat(uint64(0), LANES)
    for side in range(1 + cross):
        across, stop = offsets[count + 1 if cross and not side else 0 :], size if side else firsts
        for run in range(firsts * side, stop, LANES):
            at = run + LANES * side
            begins = counting_from(at + 1)
            if cross:
                begins = gather(across[side:], part_of(starts_along(load(lows, at, LANES), axis), parts))
            ends = gather(across[1:], part_of(ends_along(load(highs, at, LANES), axis), parts))
            store(runs, run, counting_from(at) << 16 | begins)
            store(stops, run, ends)
            work += convert(where(counting_from(run) < stop, maximum(ends, begins) - begins, 0), uint64)
    candidates = 0
    for index in range(LANES):
        candidates += int64(lane(work, index))
    return candidates


# A pair is the refs of two bodies whose packed boxes touch, in the halves of 64 bits.

_TOUCHING = 15
_DROPPED = np.uint64(REPLICAS << 32 | REPLICAS)  # makes both bodies replicas, so that the pair is not emitted
_MOST_IN_CACHE = 500_000  # boxes

_joined = shuffle(0, 1, 2, 3)


@inline
def _reaching_sides(boxes: Floats, one: int, other: int) -> int:
    """A bit for each low side, of the boxes of two refs, that is not past the other's high side."""
    a, b = index_of(one) * uint64(4), index_of(other) * uint64(4)
    lows = _joined(load(boxes, a, 2), load(boxes, b, 2))
    return bits(lows <= _joined(load(boxes, b + uint64(2), 2), load(boxes, a + uint64(2), 2)))


@part
def settle_ties(boxes: Floats, pairs: Bits, reaching: Words) -> int:
    """Test pairs in float64. Drop those that do not touch, and count them. `reaching` is scratch."""
    misses = 0
    if len(boxes) > _MOST_IN_CACHE:
        for ref in pairs.view(np.uint32):
            fetch_box(boxes, ref)
    for at in range(uint64(len(pairs))):
        reaching[at] = _reaching_sides(boxes, pairs[at], pairs[at] >> uint64(32))
    for at in range(uint64(len(pairs))):
        pairs[at] |= _DROPPED * uint64(reaching[at] != _TOUCHING)
        misses += reaching[at] != _TOUCHING
    return misses


@part
def emit_pairs(search: Search, flags: int, pairs: Bits, found: int, count: int) -> int:
    """Emit the first `found` pairs of a job, except those of two replicas or that masks keep apart."""
    layer, mask = search.layer, search.mask
    for at in range(uint64(found if flags & FILTERED else 0)):
        a, b = index_of(pairs[at]), index_of(pairs[at] >> uint64(32))
        pairs[at] |= _DROPPED * uint64((layer[a] & mask[b] == 0) | (layer[b] & mask[a] == 0))
    store(pairs, found, splat(_DROPPED, LANES))
    for at in range(0, found, LANES):
        own, others = halves(load(pairs, at, LANES))
        kept = bits(own & others & REPLICAS == 0)
        own, others = hits_first(own & INDEX, kept), hits_first(others & INDEX, kept)
        count = emit_block(search.keys, count, minimum(own, others), maximum(own, others), kept)
    return count


# The window. A hit is the sorted places of two bodies, in the halves of 32 bits.

_WINDOW = 16  # places at a time, for the bits of half a lane


@part
def _match_window(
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
def _list_window(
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
            exponent = reinterpret(convert(reinterpret(lowest, int32), float32), uint32) >> 23  # 127 + log2
            store(hits, found + uint64(at), (entries >> 16) * 0x10001 + exponent + (offset - 127))
            kept = _keep_unfinished(entries ^ lowest, pending, kept)
        found, count = found + count, kept
    return found


# The rest of each run.

_BATCH = 256  # bodies or runs that are tested at a time
_ENOUGH_HITS = 256  # to be worth emitting
_MOST_HITS = _ENOUGH_HITS + _WINDOW * (_BATCH + 1)
_PROBES = 64

_SCRATCH = np.dtype(
    [
        ("pairs", np.uint64, (_MOST_HITS,)),
        ("hits", np.uint32, (2 * _MOST_HITS,)),  # the sure ones, and from _MOST_HITS on the ties
        ("lanes", np.uint32, (2 * _BATCH + LANES,)),
    ]
)


@bare_kernel
def mostly_misses(boxes: Floats, lists: Words, work: int) -> bool:
    """Whether few of the `work` candidates touch, going by evenly spaced probes."""
    refs, runs, stops, gap = lists[REFS], lists[RUNS], lists[STOPS], work // _PROBES
    run, ahead, probes, hits = uint64(0), gap // 2, 0, 0
    while probes < _PROBES:
        first = int64(runs[run] & 0xFFFF)
        length = max(int64(stops[run]) - first, 0)
        if ahead < length:
            hits += _reaching_sides(boxes, refs[runs[run] >> 16], refs[first + ahead]) == _TOUCHING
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
def _refs_of_hits(refs: Words, hits: Words, count: int, pairs: Bits) -> None:
    store(hits, count, splat(uint32(0), 4))
    places = hits.view(np.uint16)
    for at in range(0, count, 4):
        store(pairs, at, reinterpret(gather(refs, load(places, 2 * at, LANES)), uint64))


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
    search: Search, flags: int, lists: Words, size: int, work: int, budget: int, count: int
) -> tuple[bool, int]:
    """Emit the pairs of a sorted row, which has `work` candidates. Returns whether it did, and the count.

    It gives up, and emits nothing, once more than `budget` ties have turned out to be misses.
    """
    scratch = local(_SCRATCH)
    pairs, hits, lanes = scratch.pairs[:], scratch.hits[:], scratch.lanes[:]
    refs, runs, lows, highs = lists[REFS], lists[RUNS], lists[LOWS], lists[HIGHS]
    margin = int(not flags & LOSSLESS)  # by which packed boxes must overlap to be sure
    window = 0 if flags & CROSS else min((work + work // 2) // size + 3, WIDEST_WINDOW)
    start = offset = 0
    sure, tied, total = uint64(0), uint64(_MOST_HITS), uint64(count)
    while size and total <= uint64(search.limit):
        # Test a batch of bodies against their window or, once that is done, against their next block.
        stop = min(start + _BATCH, size)
        if offset < window:
            _match_window(lows, highs, start, stop, offset + 1, min(window - offset, _WINDOW), margin, lanes)
            sure = _list_window(lanes, start, stop, offset + 1, False, lanes[_BATCH:], hits, sure)
            if margin:
                tied = _list_window(lanes, start, stop, offset + 1, True, lanes[_BATCH:], hits, tied)
        else:
            _test_blocks(lows, highs, runs[start:stop], margin, lanes)
            sure, tied = _list_hits(runs[start:stop], lanes, hits, sure, tied)

        # After a round of all bodies, drop those whose runs are done.
        start = stop
        if stop == size:
            start, step, offset = 0, window if offset < window else LANES, offset + _WINDOW
            if offset >= window:
                size = _advance(runs, lists[STOPS], size, step)

        # Settle the ties in float64, and emit them with the sure hits.
        ties = int64(tied) - _MOST_HITS
        found = int64(sure) + ties
        if found > _ENOUGH_HITS or not size:
            _refs_of_hits(refs, hits[_MOST_HITS:], ties, pairs)
            budget -= settle_ties(search.boxes, pairs[:ties], hits[_MOST_HITS:])
            if budget < 0:
                return False, count
            _refs_of_hits(refs, hits, int64(sure), pairs[ties:])
            total = emit_pairs(search, flags, pairs, found, total)
            sure, tied = uint64(0), uint64(_MOST_HITS)
    return True, int64(total)
