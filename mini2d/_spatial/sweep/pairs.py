"""Turns pairs of tags, whose words touch, into keys. A pair is two tags in the halves of 64 bits."""

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Words
from mini2d._runtime.vector import bits, load, maximum, minimum, shuffle, splat, store
from mini2d._spatial.blocks import emit_block, hits_first
from mini2d._spatial.sweep.jobs import GUESTS, ROW, fetch_box, row_of
from mini2d._spatial.sweep.words import halves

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
