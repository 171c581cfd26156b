"""Gathers the pairs or hits that kernels find into one array of exactly the right size, and sorts them.

A kernel writes each pair as one 64-bit key with `emit`, and goes on counting when its buffer is full.
Pieces that fitted are then unpacked into the result, and the others run again straight into it. So no
buffer ever grows, and `max_pairs` is enforced before the memory is taken.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, descending, lane_numbers
from mini2d._runtime.limits import too_many_pairs
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import NO_BITS, Array, Bits, Ints
from mini2d._runtime.vector import (
    Vector,
    convert,
    count_bits,
    load,
    permute,
    prefetch,
    reinterpret,
    scatter,
    shuffle,
    store,
    tally,
    where,
)

# fill(piece, keys, limit) emits a piece's pairs and counts them. It may stop once the count passes limit.
Fill = Callable[[int, Bits, int], int]
Work = tuple[Fill, Sequence[int]]  # and the number of bodies or queries in each piece

_KEYS_PER_BODY = 8
_SPARE_KEYS = 1 << 15
_SLACK = 8  # kernels may write this many keys past the last real one
_MOST_KEYS_KEPT = 1 << 24
_HUGE_PAGE = 1 << 21  # bytes

# Row `hits` lists the set bits of `hits` first.
_SET_BITS = np.array(
    [sorted(range(LANES), key=lambda lane: not hits >> lane & 1) for hits in range(1 << LANES)], np.uint8
)

_interleaved = shuffle(*(lane + half for lane in range(LANES) for half in (0, LANES)))
_high_half_first = shuffle(1, 0, 3, 2, 5, 4, 7, 6)


class Buffers(list[Bits]):
    """Keeps four buffers of up to `most` words between calls, since fresh memory costs page faults."""

    def __init__(self, most: int) -> None:
        self._most = most

    def take(self, size: int, spare: int = 0) -> Bits:
        """A buffer of at least `size` words. A new one has `spare` more."""
        try:
            buffer = self.pop()
        except IndexError:
            buffer = NO_BITS
        return buffer if len(buffer) >= size else np.empty(size + spare, np.uint64)

    def give_back(self, buffer: Bits) -> None:
        if 0 < len(buffer) <= self._most and len(self) < 4:
            self.append(buffer)


KEY_BUFFERS = Buffers(_MOST_KEYS_KEPT)


@inline
def key_of(row: int, other: int) -> int:
    """Two rows as one word, the lower in the high half, so that sorted keys are in lexicographic order."""
    return uint64(min(row, other)) << uint64(32) | uint64(max(row, other))


@inline
def halves_of(key: int) -> tuple[int, int]:
    return key >> uint64(32), key & uint64(0xFFFFFFFF)


@inline
def emit(keys: Bits, count: int, first: int, second: int, keep: bool) -> int:
    """Append the pair if `keep`, without a branch, and return the new count."""
    keys[min(uint64(count), uint64(len(keys) - 1))] = uint64(first) << uint64(32) | uint64(second)
    return count + keep


@inline
def counting_from(first: int) -> Vector:
    """The eight uint32 from `first` up."""
    return reinterpret(lane_numbers(), uint32) + first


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


@kernel
def unpack(keys: Bits, count: int, pairs: Ints) -> None:
    """Split keys into rows of `pairs`, last first, so that they may lie at the start of `pairs` itself."""
    while count & 3:
        count -= 1
        pairs[count, 0], pairs[count, 1] = keys[count] >> uint64(32), keys[count] & uint64(0xFFFFFFFF)
    for row in range(count - 4, -1, -4):
        prefetch(keys, row - 128)
        prefetch(pairs, 2 * row - 256)
        halves = reinterpret(load(keys, row, 4), uint32)
        store(pairs, 2 * row, convert(_high_half_first(halves, halves), int64))


def in_spans(kernel: Callable[..., int], count: int, size: int, *arguments: Any) -> Work:
    """The work of `kernel(*arguments, start, stop, keys, limit)` on `count` queries, about `size` a piece."""
    if count < 2 * size:
        return lambda _, keys, limit: kernel(*arguments, 0, count, keys, limit), (count,)
    pieces = spans(count, size)
    sizes = [stop - start for start, stop in pieces]
    return lambda piece, keys, limit: kernel(*arguments, *pieces[piece], keys, limit), sizes


def keys_for(bodies: int, pieces: int) -> int:
    return _KEYS_PER_BODY * bodies + 2 * _SLACK * pieces + _SPARE_KEYS


def new_pairs(count: int) -> Ints:
    """Room for `count` pairs. Many lie on whole huge pages, which spares a page fault for every 256."""
    size = 16 * count
    if size < _HUGE_PAGE:
        return np.empty((count, 2), np.int64)
    raw = np.empty(size + -size % _HUGE_PAGE + _HUGE_PAGE, np.uint8)  # numpy asks for them from two pages up
    return raw[-raw.ctypes.data % _HUGE_PAGE :][:size].view(np.int64).reshape(count, 2)


def _words(pairs: Ints) -> Bits:
    return pairs.reshape(-1).view(np.uint64)


def _refilled(fill: Fill, piece: int, count: int, share: Array) -> Bits:
    """The keys of a piece that did not fit its buffer. Pairs are large enough to hold their own keys."""
    keys = _words(share) if share.ndim == 2 else np.empty(count + _SLACK, np.uint64)
    if fill(piece, keys, count) != count:
        raise RuntimeError("the input changed during the call; give each thread its own copy")
    return keys


def _densely(fill: Fill, whole: Bits, buffers: list[Bits]) -> Fill:
    """A `fill` that moves each piece's keys to the front of `whole`, so that few fresh pages are touched."""
    lock, used = threading.Lock(), 0

    def fill_and_move(piece: int, keys: Bits, limit: int) -> int:
        nonlocal used
        scratch = KEY_BUFFERS.take(len(keys))
        count = fill(piece, scratch[: len(keys)], limit)
        if count + _SLACK <= len(keys):
            with lock:
                start, used = used, used + count + _SLACK
            buffers[piece] = whole[start : start + count + _SLACK]
            buffers[piece][:count] = scratch[:count]
        KEY_BUFFERS.give_back(scratch)
        return count

    return fill_and_move


def _collect_many(fill: Fill, sizes: Sequence[int], max_pairs: int, sort: bool, unpacks: bool) -> Array:
    # Give each piece a part of one buffer, and let the threads fill those.
    whole = KEY_BUFFERS.take(keys_for(sum(sizes), len(sizes)))
    spare = 2 * _SLACK + _SPARE_KEYS // max(len(sizes), 1)
    ends = [0, *itertools.accumulate(_KEYS_PER_BODY * size + spare for size in sizes)]
    pieces, buffers = range(len(sizes)), [whole[start:stop] for start, stop in itertools.pairwise(ends)]
    first_fill = fill if len(whole) <= _MOST_KEYS_KEPT else _densely(fill, whole, buffers)
    counts = [0] * len(buffers)
    allowance = [max_pairs]

    def count_piece(piece: int) -> None:
        count = counts[piece] = first_fill(piece, buffers[piece], max(allowance[0], 0))
        allowance[0] -= count  # a lost update only delays the error
        if allowance[0] < 0:
            raise too_many_pairs(max_pairs)

    run_pieces(count_piece, pieces)
    starts = [0, *itertools.accumulate(counts)]
    if starts[-1] > max_pairs:
        raise too_many_pairs(max_pairs)

    # Move the keys of each piece to its share of the result.
    result: Array = new_pairs(starts[-1]) if unpacks else np.empty(starts[-1], np.uint64)

    def place_piece(piece: int) -> None:
        share, keys = result[starts[piece] : starts[piece + 1]], buffers[piece]
        if len(share) + _SLACK > len(keys):
            keys = _refilled(fill, piece, len(share), share)
        if not unpacks:
            share[:] = keys[: len(share)]
        elif sort:
            buffers[piece] = keys
        else:
            unpack(keys, len(share), share)

    run_pieces(place_piece, pieces)
    if sort:
        keys = _words(result)[: len(result)]
        for piece in pieces if unpacks else ():
            keys[starts[piece] : starts[piece + 1]] = buffers[piece][: counts[piece]]
        keys.sort()
        if unpacks:
            unpack(keys, len(result), result)
    KEY_BUFFERS.give_back(whole)
    return result


def collect_pairs(
    fill: Fill, sizes: Sequence[int], max_pairs: int, sort: bool, unpacks: bool = True
) -> Array:
    """The `(m, 2)` pairs of all pieces, in order. Without `unpacks`, their `(m,)` keys."""
    if len(sizes) != 1:
        return _collect_many(fill, sizes, max_pairs, sort, unpacks)
    keys = buffer = KEY_BUFFERS.take(keys_for(sizes[0], 1))
    count = fill(0, keys, max_pairs)
    if count > max_pairs:
        raise too_many_pairs(max_pairs)
    result: Array = new_pairs(count) if unpacks else keys
    if count + _SLACK > len(keys):
        keys = _refilled(fill, 0, count, result)
    if sort and count > 1:
        keys[:count].sort()
    if not unpacks:
        result = keys[:count].copy() if keys is buffer else keys[:count]
    elif count:
        unpack(keys, count, result)
    KEY_BUFFERS.give_back(buffer)
    return result


def refuse_flood(work: Work, max_pairs: int) -> None:
    """Raise if `work` has more than `max_pairs`, which it counts without storing them."""
    (fill, sizes), scratch, count = work, np.empty(2 * _SLACK, np.uint64), 0
    for piece in range(len(sizes)):
        count += fill(piece, scratch, max_pairs - count)
        if count > max_pairs:
            raise too_many_pairs(max_pairs)


@kernel
def group_keys(keys: Bits, offsets: Ints, rows: Ints) -> None:
    """Counting-sort [query, row] keys into compressed rows. `offsets` starts as zeros, with two to spare."""
    for key in keys:
        offsets[halves_of(key)[0] + uint64(2)] += 1
    for query in range(2, len(offsets)):
        offsets[query] += offsets[query - 1]
    for key in keys:
        query, row = halves_of(key)
        rows[uint64(offsets[query + uint64(1)])] = row
        offsets[query + uint64(1)] += 1


# Sorting keys. Most rows have few pairs, so a counting sort by the first row leaves little to do.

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

    # Count the keys of each row, and find where each row begins.
    for at in range(0, whole, 4):
        tally(counts, load(keys, at, 4) >> 32)
    for at in range(whole, len(keys)):
        tally(counts, load(keys, at, 1) >> 32)
    total = crowded = uint64(0)
    for row in range(uint64(rows)):
        count, counts[row] = uint64(counts[row]), total
        total += count
        crowded += count * uint64(count > LANES)
    if crowded > len(keys) // 4 or total > _LOW:
        return False

    # Distribute the second halves by row, and sort each row's.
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
