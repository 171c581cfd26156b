"""Collects pairs from kernels into one array of exactly the right size.

A kernel writes each pair as one 64-bit key with `emit`, and goes on counting when its buffer is full.
Pieces that fitted are then unpacked into the result, and the others run again straight into it. So no
buffer ever grows, and `max_pairs` is enforced before the memory is taken.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numba import int64, uint32, uint64

from mini2d._arrays import Bits, Ints
from mini2d._errors import too_many_pairs
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.threads import run_pieces
from mini2d._runtime.vector import convert, load, reinterpret, shuffle, store

# fill(piece, keys, limit) emits a piece's pairs and counts them. It may stop once the count passes limit.
Fill = Callable[[int, Bits, int], int]

_KEYS_PER_BODY = 8
_SPARE_KEYS = 1 << 15
_SLACK = 8  # kernels may write this many keys past the last real one
_MOST_KEYS_KEPT = 1 << 24

# Fresh memory costs a page fault per 512 keys, so a buffer waits here for the next call.
_idle_buffers: list[Bits] = []

_high_half_first = shuffle(1, 0, 3, 2, 5, 4, 7, 6)


@inline
def emit(keys: Bits, count: int, first: int, second: int, keep: bool) -> int:
    """Append the pair if `keep`, without a branch, and return the new count."""
    keys[min(uint64(count), uint64(len(keys) - 1))] = uint64(first) << uint64(32) | uint64(second)
    return count + keep


@kernel
def unpack(keys: Bits, count: int, pairs: Ints) -> None:
    """Split keys into rows of `pairs`, last first, so that they may lie at the start of `pairs` itself."""
    while count & 3:
        count -= 1
        pairs[count, 0], pairs[count, 1] = keys[count] >> uint64(32), keys[count] & uint64(0xFFFFFFFF)
    for row in range(count - 4, -1, -4):
        halves = reinterpret(load(keys, row, 4), uint32)
        store(pairs, 2 * row, convert(_high_half_first(halves, halves), int64))


def _borrow(size: int) -> Bits:
    try:
        buffer = _idle_buffers.pop()
    except IndexError:
        return np.empty(size, np.uint64)
    return buffer if len(buffer) >= size else np.empty(size, np.uint64)


def _words(pairs: Ints) -> Bits:
    return pairs.reshape(-1).view(np.uint64)


def _collect_one(fill: Fill, keys: Bits, max_pairs: int, sort: bool) -> Ints:
    """`_collect_many` for a single piece, in a few microseconds."""
    count = fill(0, keys, max_pairs)
    if count > max_pairs:
        raise too_many_pairs(max_pairs)
    pairs = np.empty((count, 2), np.int64)
    if count + _SLACK > len(keys):
        keys = _words(pairs)
        _refill(fill, 0, keys, count)
    if sort:
        keys[:count].sort()
    unpack(keys, count, pairs)
    return pairs


def pairs_if_few(keys: Bits, count: int) -> Ints | None:
    """The pairs that a kernel has emitted into a buffer of the caller's, or None if they did not fit."""
    if count + _SLACK > len(keys):
        return None
    pairs = np.empty((count, 2), np.int64)
    if count:
        unpack(keys, count, pairs)
    return pairs


def _refill(fill: Fill, piece: int, keys: Bits, count: int) -> None:
    if fill(piece, keys, count) != count:
        raise RuntimeError("the input changed during the call; give each thread its own copy")


def _collect_many(fill: Fill, buffers: list[Bits], max_pairs: int, sort: bool) -> Ints:
    pieces = range(len(buffers))
    counts = [0] * len(buffers)
    allowance = [max_pairs]

    def count_piece(piece: int) -> None:
        count = counts[piece] = fill(piece, buffers[piece], allowance[0])
        allowance[0] -= count  # a lost update only delays the error
        if allowance[0] < 0:
            raise too_many_pairs(max_pairs)

    run_pieces(count_piece, pieces)
    starts = [0, *itertools.accumulate(counts)]
    if starts[-1] > max_pairs:
        raise too_many_pairs(max_pairs)
    pairs = np.empty((starts[-1], 2), np.int64)

    def place_piece(piece: int) -> None:
        share = pairs[starts[piece] : starts[piece + 1]]
        if len(share) + _SLACK > len(buffers[piece]):
            buffers[piece] = _words(share)
            _refill(fill, piece, buffers[piece], len(share))
        if not sort:
            unpack(buffers[piece], len(share), share)

    run_pieces(place_piece, pieces)
    if sort:
        keys = _words(pairs)[: len(pairs)]
        for piece in pieces:
            keys[starts[piece] : starts[piece + 1]] = buffers[piece][: counts[piece]]
        keys.sort()
        unpack(keys, len(pairs), pairs)
    return pairs


def collect_pairs(fill: Fill, sizes: Sequence[int], max_pairs: int, sort: bool) -> Ints:
    """The `(m, 2)` pairs of all pieces, in order. `sizes` has the number of bodies in each piece."""
    buffer = _borrow(_KEYS_PER_BODY * sum(sizes) + 2 * _SLACK * len(sizes) + _SPARE_KEYS)
    if len(sizes) == 1:
        pairs = _collect_one(fill, buffer, max_pairs, sort)
    else:
        spare = 2 * _SLACK + _SPARE_KEYS // max(len(sizes), 1)
        ends = [0, *itertools.accumulate(_KEYS_PER_BODY * size + spare for size in sizes)]
        pairs = _collect_many(fill, [buffer[a:b] for a, b in itertools.pairwise(ends)], max_pairs, sort)
    if len(buffer) <= _MOST_KEYS_KEPT and len(_idle_buffers) < 4:
        _idle_buffers.append(buffer)
    return pairs
