"""Sorts keys. Most rows have few pairs, so a counting sort by the first row leaves little to do."""

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.lanes import LANES, descending
from mini2d._runtime.types import Bits
from mini2d._runtime.vector import convert, load, scatter, store, tally, where
from mini2d._spatial.blocks import counting_from

_FEWEST_TO_COUNT = 1024  # keys
_LOW = uint64(0xFFFFFFFF)


@bare_kernel
def sort_few(keys: Bits) -> None:
    """Shell's sort, which spares a small job the way back to numpy."""
    gap = count = len(keys)
    while gap > 1:
        gap = gap * 5 // 11 if gap > 4 else 1
        for end in range(gap, count):
            key, at = keys[end], end
            while at >= gap and keys[at - gap] > key:
                keys[at], at = keys[at - gap], at - gap
            keys[at] = key


@kernel
def _sort_by_counting(keys: Bits, rows: int) -> bool:
    """Returns False, with nothing changed, if too many keys are in runs longer than a vector."""
    ends, seconds = np.zeros(rows + 1, np.uint32), np.empty(len(keys) + LANES, np.uint32)
    whole, counts = len(keys) & -4, ends[1:]
    for at in range(0, whole, 4):
        tally(counts, load(keys, at, 4) >> 32)
    for at in range(whole, len(keys)):
        tally(counts, load(keys, at, 1) >> 32)
    total = crowded = uint64(0)
    for row in range(uint64(rows)):
        count = uint64(counts[row])
        counts[row], total, crowded = total, total + count, crowded + count * uint64(count > LANES)
    if crowded > len(keys) // 4 or total > _LOW:
        return False
    for at in range(0, whole, 4):
        some = load(keys, at, 4)
        scatter(seconds, tally(counts, some >> 32), convert(some, uint32))
    for at in range(whole, len(keys)):
        some_one = load(keys, at, 1)
        scatter(seconds, tally(counts, some_one >> 32), convert(some_one, uint32))
    for row in range(uint64(rows)):
        start, stop, first = int64(ends[row]), int64(counts[row]), row << uint64(32)
        if stop - start <= LANES and start + LANES <= len(keys):  # the next rows overwrite what is too much
            flipped = where(counting_from(0) < stop - start, load(seconds, start, LANES) ^ _LOW, 0)
            store(keys, start, convert(descending(flipped) ^ _LOW, uint64) | first)
        else:
            for at in range(uint64(start), uint64(stop)):
                keys[at] = first | uint64(seconds[at])
            sort_few(keys[start:stop])
    return True


def sort_keys(keys: Bits, rows: int) -> None:
    """Sort keys whose first halves are less than `rows`. Counting pays from about 1.5 keys a row."""
    if len(keys) < max(rows + rows // 2, _FEWEST_TO_COUNT) or not _sort_by_counting(keys, rows):
        keys.sort()
