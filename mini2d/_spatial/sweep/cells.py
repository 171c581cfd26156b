"""Counting-sorts a row by the cell of each body's low edge, so that a body's candidates are one run."""

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Words
from mini2d._runtime.vector import (
    Vector,
    convert,
    gather,
    lane,
    load,
    maximum,
    minimum,
    prefetch,
    scatter,
    shuffle,
    splat,
    store,
    tally,
    where,
)
from mini2d._spatial.blocks import counting_from
from mini2d._spatial.sweep.jobs import SIDE_SHIFT, clamped_lanes, row_of
from mini2d._spatial.sweep.sample import take_sample, usual_range

# The rows of `sides`: the sorted xmin, ymin, xmax and ymax, then four of scratch.
SIDES = 8
# The rows of `lists`: the sorted tags, then each run's body, first place and end, then two of scratch.
LISTS = 6
TAGS, BODIES, FIRSTS, STOPS, SCRATCH = range(5)

_AHEAD = 32
_SAMPLES = 16

_even_lanes, _odd_lanes = shuffle(0, 4, 2, 6), shuffle(1, 5, 3, 7)
_low_halves, _high_halves = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)
_shifted_by_1, _shifted_by_2, _shifted_by_4 = (
    shuffle(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4)
)


@inline
def room_for_cells(size: int) -> int:
    """The length of each column: padded after each side, and odd so that columns share no cache sets."""
    return (size + 4 * LANES) | 9


@part
def _copy(boxes: Floats, tags: Words, copies: Floats) -> tuple[Vector, Vector]:
    """Bring the row's boxes together, and return the least and the greatest of each side."""
    size = uint64(len(tags))
    least, most = splat(np.inf, 4), splat(-np.inf, 4)
    for at in range(size):
        coming = row_of(tags[min(at + uint64(_AHEAD), size - uint64(1))]) * uint64(4)
        prefetch(boxes, coming)
        prefetch(boxes, coming + uint64(3))
        box = load(boxes, row_of(tags[at]) * uint64(4), 4)
        store(copies, at * uint64(4), box)
        least, most = minimum(least, box), maximum(most, box)
    store(copies, size * uint64(4), splat(np.inf, 4))  # the box that pads the columns: it touches nothing
    return least, most


@part
def _locate(
    copies: Floats, tags: Words, size: int, axis: int, low: float, scale: float, cells: Words
) -> None:
    """Note each body's cell. The second side's cells follow the first's, after a gap of one."""
    for at in range(0, size, LANES):
        lows = gather(copies[4 * at + axis :], counting_from(0) * 4)
        side = load(tags, at, LANES) >> SIDE_SHIFT & 1
        store(cells, at, clamped_lanes((lows - low) * scale, size - 1.0) + side * (size + 1))


@part
def _sort(cells: Words, size: int, last: int, offsets: Words, order: Words) -> None:
    """List the bodies by cell in `order`, with a block of padding after each side.

    Afterwards cell `c` is `order[offsets[c] : offsets[c + 1]]`. Cell `last` takes the padding of `cells`.
    """
    store(cells, size, splat(uint32(last), LANES))
    zeros = splat(uint32(0), LANES)
    for cell in range(0, last + 3, LANES):
        store(offsets, cell, zeros)
    ends, counts = offsets[1:], offsets[2:]
    counts[size] = LANES
    for at in range(0, size, LANES):
        tally(counts, load(cells, at, LANES))
    total = zeros
    for cell in range(0, last + 3, LANES):
        sums = load(offsets, cell, LANES)
        sums += _shifted_by_1(zeros, sums)
        sums += _shifted_by_2(zeros, sums)
        sums += _shifted_by_4(zeros, sums)
        store(offsets, cell, sums + total)
        total += lane(sums, LANES - 1)
    for at in range(0, size, LANES):
        scatter(order, tally(ends, load(cells, at, LANES)), minimum(counting_from(at), size))
    store(order, offsets[size], splat(uint32(size), LANES))
    offsets[size + 1] += LANES
    store(order, size + LANES, splat(uint32(size), 16))


@part
def _gather(copies: Floats, tags: Words, order: Words, count: int, sides: Floats, sorted_tags: Words) -> None:
    """Turn the boxes, in `order`, into four columns."""
    stride = sides.shape[1]
    for at in range(0, count, 4):
        picks = load(order, at, 4)
        a, b = load(copies, uint64(lane(picks, 0)) * 4, 4), load(copies, uint64(lane(picks, 1)) * 4, 4)
        c, d = load(copies, uint64(lane(picks, 2)) * 4, 4), load(copies, uint64(lane(picks, 3)) * 4, 4)
        xs, ys, more_xs, more_ys = _even_lanes(a, b), _odd_lanes(a, b), _even_lanes(c, d), _odd_lanes(c, d)
        store(sorted_tags, at, gather(tags, picks))
        store(sides, at, _low_halves(xs, more_xs))
        store(sides, at + stride, _low_halves(ys, more_ys))
        store(sides, at + 2 * stride, _high_halves(xs, more_xs))
        store(sides, at + 3 * stride, _high_halves(ys, more_ys))


@part
def _find_runs(
    sides: Floats, offsets: Words, axis: int, low: float, scale: float, size: int, lists: Words
) -> int:
    """Give each body its run of candidates, and return their total length.

    On one side, a run begins after the body. Across sides, the body in the earlier cell looks for the
    other, and the first side wins a tie.
    """
    nears, fars, last, firsts = sides[axis], sides[axis + 2], size - 1.0, int64(offsets[size])
    work = splat(uint64(0), LANES)
    for side in range(1 if firsts == size else 2):
        across = offsets if side or firsts == size else offsets[size + 1 :]
        stop = size if side else firsts
        for run in range(firsts * side, stop, LANES):
            at = run + LANES * side
            begins = counting_from(at + 1)
            if firsts < size:
                begins = gather(across[side:], clamped_lanes((load(nears, at, LANES) - low) * scale, last))
            ends = gather(across[1:], clamped_lanes((load(fars, at, LANES) - low) * scale, last))
            store(lists[BODIES], run, counting_from(at))
            store(lists[FIRSTS], run, begins)
            store(lists[STOPS], run, ends)
            work += convert(where(counting_from(run) < stop, maximum(ends, begins) - begins, 0), uint64)
    total = uint64(0)
    for index in range(LANES):
        total += lane(work, index)
    return int64(total)


@part
def sort_into_cells(
    boxes: Floats, tags: Words, size: int, cross: bool, sample: Floats, sides: Floats, lists: Words
) -> int:
    """Lay out the row of `size` padded `tags` in `sides` and `lists`, and count its candidate pairs."""
    if size < 2:
        return 0
    copies, offsets = sides[4:].reshape(-1), lists[SCRATCH:].reshape(-1)
    cells, order = lists[FIRSTS], lists[STOPS]  # no longer needed when the runs are written
    least, most = _copy(boxes, tags[:size], copies)
    axis = int(lane(most - least, 1) > lane(most - least, 0))
    low, high = lane(least, axis), lane(most, axis)
    if size > 2 * _SAMPLES:
        axis = take_sample(boxes, tags[:size], _SAMPLES, sample)
        low, high = usual_range(sample, _SAMPLES, axis, 1.0)
        low, high = max(low, lane(least, axis)), min(high, lane(most, axis))
    scale = min(size / (high - low), 1e300)
    _locate(copies, tags, size, axis, low, scale, cells)
    _sort(cells, size, size + 1 + size * cross, offsets, order)
    if cross and (offsets[size] == 0 or offsets[size] == size):
        return 0
    _gather(copies, tags, order, size + LANES + LANES * cross, sides, lists[TAGS])
    return _find_runs(sides, offsets, axis, low, scale, size, lists)
