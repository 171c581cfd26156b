"""Tests of one box against a block of eight, and the branch-free way to keep the hits."""

import numpy as np
from numba import uint32, uint64

from mini2d._runtime.compile import inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    load,
    permute,
    reinterpret,
    shuffle,
    store,
)

# Row `hits` lists the set bits of `hits` first.
_SET_BITS = np.array(
    [sorted(range(LANES), key=lambda lane: not hits >> lane & 1) for hits in range(1 << LANES)], np.uint8
)
_LANE_NUMBERS = np.arange(LANES, dtype=np.uint32)

_interleaved = shuffle(*(lane + half for lane in range(LANES) for half in (0, LANES)))


@inline
def counting_from(first: int) -> Vector:
    """The eight uint32 from `first` up."""
    return load(_LANE_NUMBERS, 0, LANES) + first


@inline
def overlapping(sides: Floats, at: int, stride: int, x0: float, y0: float, x1: float, y1: float) -> int:
    """A bit for each of eight boxes that touches this one. Their sides lie `stride` apart from `at` on."""
    hits = uint64(0)
    for half in (uint64(0), uint64(4)):  # two masks of four are cheaper to extract than one of eight
        first = at + half
        touch = (load(sides, first, 4) <= x1) & (load(sides, first + stride, 4) <= y1)
        first += stride + stride
        hits |= bits(touch & (load(sides, first, 4) >= x0) & (load(sides, first + stride, 4) >= y0)) << half
    return hits


@inline
def meeting(layers: Bits, masks: Bits, at: int, layer: int, mask: int) -> int:
    """A bit for each of eight bodies that this layer and mask let it meet."""
    return bits(((load(layers, at, LANES) & mask) != 0) & ((load(masks, at, LANES) & layer) != 0))


@inline
def hits_first(values: Vector, hits: int) -> Vector:
    """Eight 32-bit values, reordered so that those with a bit in `hits` come first."""
    return permute(values, convert(load(_SET_BITS, hits * uint64(LANES), LANES), uint32))


@inline
def emit_block(keys: Bits, count: int, firsts: Vector, seconds: Vector, hits: int) -> int:
    """`emit` for as many leading lanes of two uint32 vectors as `hits` has bits. `count` is a uint64."""
    at = min(count, uint64(len(keys) - LANES))
    store(keys, at, reinterpret(_interleaved(seconds, firsts), uint64))
    return count + count_bits(hits)
