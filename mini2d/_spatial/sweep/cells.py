"""Counting-sorts a row by the cell of each body's low edge, so that a body's candidates are one run."""

from numba import int16, int32, int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Words
from mini2d._runtime.vector import (
    convert,
    gather,
    lane,
    load,
    maximum,
    minimum,
    pack,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import counting_from
from mini2d._spatial.sweep.jobs import SIDE_SHIFT
from mini2d._spatial.sweep.quantize import (
    EDGE,
    NOTHING,
    ends_along,
    even_parts,
    halves,
    part_of,
    starts_along,
)
from mini2d._spatial.sweep.rows import count_keys, distribute

# The lines of `lists`. By sorted place: the tag and the halves of the packed box. By run: the places of its
# body and its next candidate, in the high and the low 16 bits, and where its candidates end. Two hold the
# offsets.
LISTS = 7
TAGS, LOWS, HIGHS, RUNS, STOPS, _OFFSETS = range(6)

WIDEST_WINDOW = 48  # places after a body that may be read, whatever its run
MOST_IN_CELLS = 65_000  # for the places in runs, which have 16 bits

_shifted_by_1, _shifted_by_2, _shifted_by_4 = (
    shuffle(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4)
)
_front, _back = shuffle(*range(LANES)), shuffle(*range(LANES, 2 * LANES))
_turned = shuffle(4, 5, 6, 7, 0, 1, 2, 3)


@inline
def room_for_cells(size: int) -> int:
    """The length of each line: padded after each side, and odd so that lines share no cache sets."""
    return (size + WIDEST_WINDOW + 4 * LANES) | 9


@bare_kernel
def measure(packed: Bits, size: int) -> tuple[int, int, int, float, float]:
    """The axis along which the packed boxes overlap less, and their first and last start on it.

    Also the length of a body's run and the number of its ties, if the bodies were evenly spread.
    """
    least = most = reinterpret(splat(packed[0], 4), int16)
    sums = splat(int32(0), LANES)  # in a job too large for cells they may wrap, to no harm
    for at in range(0, size, 4):
        block = (
            load(packed, min(at, size - 4), 4)
            if size >= 4
            else pack((packed[0], packed[1], packed[size - 1], packed[0]))
        )
        sides = reinterpret(block, int16)
        least, most = minimum(least, sides), maximum(most, sides)
        sums += convert(_front(sides, sides), int32) + convert(_back(sides, sides), int32)
    low, high = (
        minimum(_front(least, least), _back(least, least)),
        maximum(_front(most, most), _back(most, most)),
    )
    low, high = minimum(low, _turned(low, low)), maximum(high, _turned(high, high))
    sums += _turned(sums, sums)
    wide, tall = lane(high, 0) - lane(low, 0) + 1.0, lane(high, 1) - lane(low, 1) + 1.0
    widths, heights = size + abs(lane(sums, 0) + lane(sums, 2)), size + abs(lane(sums, 1) + lane(sums, 3))
    axis = int(heights * wide < widths * tall)
    run = min(widths / wide, heights / tall)
    return axis, EDGE - lane(high, axis), EDGE - lane(low, axis), run, 2 * (widths + heights) / (wide * tall)


@bare_kernel
def sort_into_cells(
    tags: Words,
    packed: Bits,
    cross: bool,
    axis: int,
    first: int,
    last: int,
    sorted_packed: Bits,
    lists: Words,
) -> int:
    """Lay out a row in `lists`, with a run for each body, and count its candidates. `packed` is padded.

    The second side's cells follow the first's, after one that holds a block of padding. On one side, a run
    begins after the body. Across sides, the body in the earlier cell looks for the other, and the first
    side wins a tie.
    """
    # Find each body's cell.
    size = len(tags)
    count = min(size, last - first + 1)
    parts, cells, offsets = even_parts(first, last, count), lists[RUNS], lists[_OFFSETS:].reshape(-1)
    for at in range(0, size, LANES):
        store(cells, at, part_of(starts_along(halves(load(packed, at, LANES))[0], axis), parts))
    for at in range(uint64(size * cross)):
        cells[at] += (tags[at] >> SIDE_SHIFT & 1) * (count + 1)

    # Count, take running sums and distribute.
    zeros, used = splat(uint32(0), LANES), count + 3 + count * cross
    for cell in range(0, used, LANES):
        store(offsets, cell, zeros)
    offsets[count + 2] = LANES
    count_keys(cells[:size], offsets[2:])
    total = zeros
    for cell in range(0, used, LANES):
        sums = load(offsets, cell, LANES)
        sums += _shifted_by_1(zeros, sums)
        sums += _shifted_by_2(zeros, sums)
        sums += _shifted_by_4(zeros, sums)
        store(offsets, cell, sums + total)
        total += lane(sums, LANES - 1)
    distribute(cells[:size], offsets[1:], tags, packed, lists[TAGS], sorted_packed, False)
    firsts = int64(offsets[count])
    if cross and (firsts == 0 or firsts == size):
        return 0

    # Pad each side with boxes that touch nothing.
    offsets[count + 1] += LANES
    store(sorted_packed, firsts, splat(NOTHING, LANES))
    places = size + LANES + (LANES if cross else WIDEST_WINDOW)
    for at in range(size + LANES, places, LANES):
        store(sorted_packed, at, splat(NOTHING, LANES))

    # Split the packed boxes into halves, and find where each body's run begins and ends.
    lows, highs, runs, stops = lists[LOWS], lists[HIGHS], lists[RUNS], lists[STOPS]
    for at in range(0, places, LANES):
        low, high = halves(load(sorted_packed, at, LANES))
        store(lows, at, low)
        store(highs, at, high)
    work = splat(uint64(0), LANES)
    for side in range(1 + cross):
        across, stop = offsets[count + 1 if cross and not side else 0 :], size if side else firsts
        for run in range(firsts * side, stop, LANES):
            at = run + LANES * side
            begins = counting_from(at + 1)
            if cross:
                begins = gather(across[side:], part_of(starts_along(load(lows, at, LANES), axis), parts))
            ends = gather(across[1:], part_of(ends_along(load(highs, at, LANES), axis), parts))
            store(runs, run, counting_from(at) << 16 | begins)
            store(stops, run, ends)
            work += convert(where(counting_from(run) < stop, maximum(ends, begins) - begins, 0), uint64)
    candidates = 0
    for index in range(LANES):
        candidates += int64(lane(work, index))
    return candidates
