"""A stack of jobs in one uint32 array. A job is its tags, followed by their number and its state.

A tag is a body's row in `boxes` plus flags. A body that reaches into a row from an earlier one is a guest
there. Two guests along the same axis have met before and never pair, which is all the deduplication.
"""

import functools

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Floats, Words
from mini2d._runtime.vector import prefetch

SIDE_SHIFT = 29
SECOND = 1 << SIDE_SHIFT  # the body is on the second side of a CROSS job
ROW = SECOND - 1
GUEST_X = 1 << 30  # shifted left by the axis
GUESTS = 3 * GUEST_X

TRAILER = 2

CROSS = 1  # pairs join the first side to the second, and never one side to itself
FILTERED = 2  # some of the bodies are kept apart by their masks
SPLIT = 4  # cut into rows before trying cells
WHOLE = 8  # there is no cheap cut, so do not look again
PACKED = 16  # the job has words, at the same places in an array of their own
LOSSLESS = 32  # and where two sides of those are equal, so are the coordinates
DEPTH = 64  # added for each cut that led to this job

_MAX_DEPTH = 96


@inline
def may_split(state: int) -> bool:
    return state < _MAX_DEPTH * DEPTH and not state & WHOLE


@inline
def row_of(tag: int) -> int:
    return uint64(tag) & uint64(ROW)


@inline
def fetch_box(boxes: Floats, tag: int) -> None:
    """Start to bring a box into the cache. It may straddle two lines."""
    prefetch(boxes, row_of(tag) * uint64(4))
    prefetch(boxes, row_of(tag) * uint64(4) + uint64(3))


@inline
def close_job(stack: Words, start: int, stop: int, state: int) -> int:
    """Make a job of the tags from `start` to `stop`, and return the new top."""
    stack[stop], stack[stop + 1] = stop - start, state
    return stop + TRAILER


@inline
def copy_words(target: Words, to: int, source: Words, start: int, count: int) -> None:
    for at in range(uint64(count)):
        target[uint64(to) + at] = source[uint64(start) + at]


@kernel
def with_room(stack: Words, used: int, needed: int) -> Words:
    """`stack`, or a copy of its first `used` words that has room for `needed`."""
    if needed <= len(stack):
        return stack
    larger = np.empty(needed + needed // 8, np.uint32)
    copy_words(larger, 0, stack, 0, used)
    return larger


@kernel
def appended(stack: Words, used: int, more: Words) -> Words:
    """The first `used` of `stack` and then `more`, in either's memory if it fits. Even sizes stay even."""
    if not used:
        return more
    whole = stack
    if used + len(more) > len(stack):
        whole = np.empty(used + used // 8 * 2 + len(more), np.uint32)
        copy_words(whole, 0, stack, 0, used)
    copy_words(whole, used, more, 0, len(more))
    return whole


def single_job(count: int, second_from: int | None = None) -> Words:
    """A stack with one job for all bodies, or one across those before and those from `second_from`."""
    stack = np.arange(count + TRAILER, dtype=np.uint32)
    if second_from is not None:
        stack[second_from:] |= SECOND
    stack[count], stack[count + 1] = count, 0 if second_from is None else CROSS
    return stack


_kept_job = functools.lru_cache(maxsize=32)(single_job)


def job_for_all(count: int) -> Words:
    """`single_job`. That of a small frame, whose time is mostly overhead, is shared: never overwrite it."""
    return _kept_job(count) if count <= 2048 else single_job(count)
