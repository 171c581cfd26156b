"""Tests of one box against a block of eight, and the branch-free way to keep the hits."""

import numpy as np
from numba import uint32, uint64

from mini2d._arrays import Bits, Floats
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import Vector, bits, convert, count_bits, load, permute, store

LANES = 8

# Row `hits` lists the set bits of `hits` first.
_SET_BITS = np.array(
    [sorted(range(LANES), key=lambda lane: not hits >> lane & 1) for hits in range(1 << LANES)], np.uint8
)


@inline
def overlapping(sides: Floats, at: int, stride: int, x0: float, y0: float, x1: float, y1: float) -> Vector:
    """Which of eight boxes touch this one. Their xmin, ymin, xmax and ymax lie `stride` apart from `at`."""
    return (
        (load(sides, at, LANES) <= x1)
        & (load(sides, at + stride, LANES) <= y1)
        & (load(sides, at + stride + stride, LANES) >= x0)
        & (load(sides, at + stride + stride + stride, LANES) >= y0)
    )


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
    store(keys, at, convert(firsts, uint64) << 32 | convert(seconds, uint64))
    return count + count_bits(hits)
