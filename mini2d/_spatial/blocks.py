"""The branch-free way to keep the hits among a block of eight."""

import numpy as np
from numba import uint32, uint64

from mini2d._runtime.compile import inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits
from mini2d._runtime.vector import (
    Vector,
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
def set_lanes(hits: int) -> Vector:
    """The numbers of the eight lanes, as uint32, with those that have a bit in `hits` first."""
    return convert(load(_SET_BITS, hits * uint64(LANES), LANES), uint32)


@inline
def hits_first(values: Vector, hits: int) -> Vector:
    """Eight 32-bit values, reordered so that those with a bit in `hits` come first."""
    return permute(values, set_lanes(hits))


@inline
def emit_block(keys: Bits, count: int, firsts: Vector, seconds: Vector, hits: int) -> int:
    """`emit` for as many leading lanes of two uint32 vectors as `hits` has bits. `count` is a uint64."""
    at = min(count, uint64(len(keys) - LANES))
    store(keys, at, reinterpret(_interleaved(seconds, firsts), uint64))
    return count + count_bits(hits)
