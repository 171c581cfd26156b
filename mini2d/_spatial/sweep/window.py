"""Tests each body of a sorted row against the next few, eight bodies at a time. That covers most runs."""

from numba import float32, int16, int32, int64, uint32, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Words
from mini2d._runtime.vector import Vector, bits, convert, count_bits, load, reinterpret, splat, store, where
from mini2d._spatial.blocks import counting_from, hits_first
from mini2d._spatial.sweep.words import depths

WINDOW = 16  # places at a time, for the bits of half a lane


@part
def match_window(
    lows: Words, highs: Words, start: int, stop: int, offset: int, width: int, margin: int, masks: Words
) -> None:
    """Note which of the `width` words from `offset` places on touch each body, in the low 16 bits of a mask.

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
