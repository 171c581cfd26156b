"""Cuts a large stack of jobs into pieces for threads. Large jobs are split into rows by the threads too."""

import itertools

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.compile import kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import NO_BITS, Bits, Floats, Ints, Words
from mini2d._spatial.collect import Buffers
from mini2d._spatial.sweep.jobs import LOSSLESS, TRAILER, WHOLE, may_split
from mini2d._spatial.sweep.rows import (
    BIN_LINES,
    CURSOR,
    ROW_OF,
    STARTS,
    STOPS,
    bins_for,
    count_into_bins,
    fill_rows,
    plan_rows,
)
from mini2d._spatial.sweep.sample import MOST_SAMPLES, usual_bounds
from mini2d._spatial.sweep.words import pack_boxes

PIECE = 12_000  # bodies to a thread at a time, at least

_SHARE = 24_000  # the same while a job is split, which takes less for each
_MOST_PIECES = 64  # since each holds the GIL for a moment
_LARGEST_PIECE = 500_000  # Ctrl-C waits for one

_ROOMS = Buffers(most=1 << 22)


@kernel
def _bounds(jobs: Words, count: int, large: int) -> Ints:
    """Where to cut `jobs`, from the top down, into `count` even runs. A `large` job is a run alone."""
    bounds, found, top = np.empty(count + 2 * (len(jobs) // large) + 2, np.int64), 1, len(jobs)
    bounds[0] = top
    while top:
        length = int64(jobs[top - TRAILER])
        if length > large and top < bounds[found - 1]:
            bounds[found], found = top, found + 1
        above, top = top, top - length - TRAILER
        if length > large or (above * count - 1) // len(jobs) != (top * count - 1) // len(jobs):
            bounds[found], found = top, found + 1
    return bounds[:found]


@kernel
def _add_up(shares: Words, bins: Words) -> None:
    for line in (STARTS, STOPS):
        total = bins[line]
        for share in range(len(shares)):
            counts = shares[share, line]
            for at in range(uint64(len(total))):
                total[at] = counts[at] + total[at] * uint32(share > 0)


@kernel
def _deal_places(shares: Words, bins: Words) -> None:
    """Give each share of a job a cursor into every row, past the places of the shares before it."""
    row_of_bin, cursor = bins[ROW_OF], bins[CURSOR]
    straddling, start = np.zeros(len(shares), np.int64), 0
    for stop in range(1, len(row_of_bin) + 1):
        row = row_of_bin[start]
        if stop < len(row_of_bin) and row_of_bin[stop] == row:
            continue
        for share in range(len(shares)):
            starts, stops, own, gone = shares[share, STARTS], shares[share, STOPS], uint32(0), uint32(0)
            for at in range(uint64(start), uint64(stop)):
                own, gone = uint32(own + starts[at]), uint32(gone + stops[at])
            shares[share, CURSOR, row] = cursor[row]
            cursor[row] += straddling[share] + own
            straddling[share] += int64(own) - int64(gone)
        start = stop


def _count_for(size: int, least: int) -> int:
    """A number of parts of at `least` so many bodies. A power of two divides evenly among threads."""
    return max(min(1 << (size // least >> 1).bit_length(), _MOST_PIECES), size // _LARGEST_PIECE)


def _taken(room: Bits, size: int) -> Bits:
    return room[:size] if len(room) >= size else np.empty(size, np.uint64)


def _split(boxes: Floats, tags: Words, state: int, room: Bits) -> tuple[Words, Bits] | None:
    """`rows.split`, with the bodies shared out to threads. The words go in `room` if they fit."""
    parts = [tags[start:stop] for start, stop in spans(len(tags), len(tags) // _count_for(len(tags), _SHARE))]
    numbers, (axis, bounds) = range(len(parts)), usual_bounds(boxes, tags, MOST_SAMPLES)
    ends = [0, *itertools.accumulate(len(part) + LANES for part in parts)]
    all_words = _taken(room, ends[-1])
    words = [all_words[start:stop] for start, stop in itertools.pairwise(ends)]
    tables = np.empty((len(parts) + 1, BIN_LINES, bins_for(len(tags))), np.uint32)
    shares, bins = tables[:-1], tables[-1]

    def count(part: int) -> bool:
        is_lossless = pack_boxes(boxes, parts[part], bounds, words[part])
        count_into_bins(words[part], axis, shares[part])
        return is_lossless

    def fill(part: int) -> None:
        fill_rows(parts[part], words[part], axis, bins[ROW_OF], shares[part, CURSOR], rows, row_words)

    for _ in range(2):
        state = state & ~LOSSLESS | LOSSLESS * all(run_pieces(count, numbers))
        _add_up(shares, bins)
        rows = plan_rows(bins, len(tags), state)
        if len(rows):
            row_words = _taken(room[ends[-1] :], len(rows) + LANES)
            _deal_places(shares, bins)
            run_pieces(fill, numbers)
            return rows, row_words
        axis = 1 - axis
    return None


class Pieces(list[tuple[Words, Bits]]):
    """Stacks of jobs with their padded words, if they have any. The given `jobs` are overwritten."""

    _room = NO_BITS

    def __init__(self, boxes: Floats, jobs: Words) -> None:
        large = min(max(2 * _SHARE, len(jobs) // 16), _LARGEST_PIECE)
        pending = [(jobs, NO_BITS)]
        while pending:
            jobs, words = pending.pop()
            ready = []
            for stop, start in itertools.pairwise(
                _bounds(jobs, _count_for(len(jobs), PIECE), large).tolist()
            ):
                piece = jobs[start:stop]
                if stop - start > large and piece[-TRAILER] > large and may_split(state := int(piece[-1])):
                    if rows := _split(boxes, piece[:-TRAILER], state, self._first_room(len(piece))):
                        pending.append(rows)
                        continue
                    piece[-1] = state | WHOLE
                ready.append((piece, words[start : stop + LANES]))
            # A few small rows must not keep the memory of large ones that were split again.
            is_sparse = 2 * sum(len(piece) for piece, _ in ready) < len(jobs)
            self += [(piece.copy(), words.copy()) for piece, words in ready] if is_sparse else ready

    def _first_room(self, size: int) -> Bits:
        """Kept memory for the words of a job and of its rows, if no other job has it."""
        if len(self._room):
            return NO_BITS
        self._room = _ROOMS.take(2 * size + size // 4)
        return self._room

    def __del__(self) -> None:
        _ROOMS.give_back(self._room)
