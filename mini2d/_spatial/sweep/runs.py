"""Tests each body of a sorted row against its run of candidates, a block of eight at a time."""

from numba import int64, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Words
from mini2d._runtime.vector import bits, count_bits, load, maximum, minimum, splat, store
from mini2d._spatial.blocks import counting_from, emit_block, hits_first, meeting, overlapping
from mini2d._spatial.sweep.cells import BODIES, FIRSTS, SCRATCH, STOPS, TAGS
from mini2d._spatial.sweep.jobs import GUESTS, ROW, row_of

_USUAL_RUN = 24  # runs longer than this, on average, are worth a look
_PROBES = 32


@inline
def _touching(sides: Floats, body: int, at: int) -> int:
    stride = uint64(sides.shape[1])
    return overlapping(sides, at, stride, sides[0, body], sides[1, body], sides[2, body], sides[3, body])


@part
def is_wasteful(sides: Floats, lists: Words, size: int, work: int) -> bool:
    """Whether the runs are long and, going by a few probes, mostly misses."""
    if work <= _USUAL_RUN * size:
        return False
    hits, gap = uint64(0), work // _PROBES
    ahead = gap // 2
    for run in range(size):
        first = int64(lists[FIRSTS, run])
        length = max(int64(lists[STOPS, run]) - first, 0)
        while ahead < length:
            hits += count_bits(_touching(sides, uint64(lists[BODIES, run]), uint64(first + ahead)))
            ahead += gap
        ahead -= length
    return hits < _PROBES // 2


@part
def _gather_filters(layer: Bits, mask: Bits, lists: Words, size: int, filters: Bits) -> None:
    for at in lists[BODIES, :size]:
        row = row_of(lists[TAGS, at])
        filters[0, at], filters[1, at] = layer[row], mask[row]


@part
def _test(sides: Floats, lists: Words, runs: int, hits: Words, allowed: Words) -> None:
    """Note which lanes touch, and apart from that, since it compiles better, which are not fellow guests."""
    tags, bodies, firsts = lists[TAGS], lists[BODIES], lists[FIRSTS]
    for run in range(runs):
        body, at = uint64(bodies[run]), uint64(firsts[run])
        strangers = load(tags, at, LANES) & splat(tags[body], LANES) & GUESTS == 0
        hits[run], allowed[run] = _touching(sides, body, at), bits(strangers)


@part
def _filter(filters: Bits, lists: Words, runs: int, allowed: Words) -> None:
    layers, masks = filters[0], filters[1]
    for run in range(runs):
        body = lists[BODIES, run]
        allowed[run] &= meeting(layers, masks, lists[FIRSTS, run], layers[body], masks[body])


@part
def _emit(lists: Words, runs: int, hits: Words, allowed: Words, keys: Bits, found: int) -> int:
    tags, bodies, firsts = lists[TAGS], lists[BODIES], lists[FIRSTS]
    for run in range(runs):
        own, kept = splat(tags[bodies[run]], LANES) & ROW, uint64(hits[run] & allowed[run])
        others = hits_first(load(tags, firsts[run], LANES), kept) & ROW
        found = emit_block(keys, found, minimum(own, others), maximum(own, others), kept)
    return found


@part
def _advance(lists: Words, runs: int) -> int:
    """Move every run on by a block, and keep the unfinished ones."""
    bodies, firsts, stops = lists[BODIES], lists[FIRSTS], lists[STOPS]
    kept = uint64(0)
    for run in range(0, runs, LANES):
        own, begins, ends = (
            load(bodies, run, LANES),
            load(firsts, run, LANES) + LANES,
            load(stops, run, LANES),
        )
        unfinished = bits((begins < ends) & (counting_from(run) < runs))
        store(bodies, kept, hits_first(own, unfinished))
        store(firsts, kept, hits_first(begins, unfinished))
        store(stops, kept, hits_first(ends, unfinished))
        kept += count_bits(unfinished)
    return int64(kept)


@part
def scan(
    sides: Floats,
    lists: Words,
    runs: int,
    filtered: bool,
    layer: Bits,
    mask: Bits,
    filters: Bits,
    keys: Bits,
    count: int,
    limit: int,
) -> int:
    """Emit the row's pairs. Each round takes one block of every run, so no branch depends on the boxes."""
    hits, allowed, found = lists[SCRATCH], lists[SCRATCH + 1], uint64(count)
    if filtered:
        _gather_filters(layer, mask, lists, runs, filters)
    while runs and found <= uint64(limit):
        _test(sides, lists, runs, hits, allowed)
        if filtered:
            _filter(filters, lists, runs, allowed)
        found = _emit(lists, runs, hits, allowed, keys, found)
        runs = _advance(lists, runs)
    return int64(found)
