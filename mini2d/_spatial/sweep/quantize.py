"""Quantises a box into 64 bits: -xmin, -ymin, xmax and ymax in 16 bits each, on a monotone scale.

Add each side of one packed box to the facing side of another. If a sum is negative the boxes are apart, and
if all are positive they overlap. Only a tie goes back to float64, and not even that if packing lost nothing.
"""

import numpy as np
from numba import float64, int16, int32, int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Box, Floats, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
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
from mini2d._spatial.sweep.jobs import box_of, fetch_box, index_of

EDGE = 32767  # of the scale, either way
NOTHING = np.uint64(0x8000_8000_8000_8000)  # a packed box that touches no other

_EXPONENT = 0x7FF << 52
_MOST_IN_CACHE = 10_000  # boxes
_AHEAD = 24

_swapped = shuffle(*(lane ^ 1 for lane in range(2 * LANES)))
_evens, _odds = shuffle(*range(0, 2 * LANES, 2)), shuffle(*range(1, 2 * LANES, 2))


@bare_kernel
def pack_boxes(boxes: Floats, refs: Words, bounds: Box, packed: Bits) -> bool:
    """Pack each ref's box, and the `bounds` after them. Returns whether equal sides mean equal coordinates.

    They do for boxes on a lattice, since bounds that look like one get a power of two as their scale.
    """
    # Choose the scale and its origin.
    x0, y0, x1, y1 = bounds
    width, height, x, y = abs(x1 - x0), abs(y1 - y0), (x0 + x1) / 2, (y0 + y1) / 2
    scale = minimum((2.0 * EDGE - 8) / pack((width, height, width, height)), 1e300)
    origin, coarser = pack((x, y, x, y)), reinterpret(reinterpret(scale, uint64) & _EXPONENT, float64)
    eighths = pack(bounds) * coarser * 8.0
    if bits(_whole(eighths) == eighths) == 15:
        scale, origin = coarser, where(coarser < 1e299, _whole(origin * coarser) / coarser, origin)
    scale *= pack((-1.0, -1.0, 1.0, 1.0))
    step = 1.0 / scale

    size, is_lossless = uint64(len(refs)), True
    spread = abs(int64(index_of(refs[-1]) - index_of(refs[0])))
    is_scattered = len(boxes) > _MOST_IN_CACHE and spread >= len(refs)  # or the processor prefetches them
    for at in range(size):
        if is_scattered:
            fetch_box(boxes, refs[min(at + uint64(_AHEAD), size - uint64(1))])
        box = box_of(boxes, refs[at])
        sides = scaled_sides(box, origin, scale)
        store(packed, at, reinterpret(convert(sides, int16), uint64))
        if is_lossless:
            is_lossless = bits(convert(sides, float64) * step + origin == box) == 15
    store(packed, len(refs), reinterpret(convert(scaled_sides(pack(bounds), origin, scale), int16), uint64))
    return is_lossless


@inline
def _whole(values: Vector) -> Vector:
    """Rounded toward zero."""
    return where(values * values < 1e30, convert(convert(values, int64), float64), values)


@inline
def scaled_sides(box: Vector, origin: Vector, scale: Vector) -> Vector:
    return convert(minimum(maximum((box - origin) * scale, -EDGE), EDGE), int32)


@inline
def halves(packed: Vector) -> tuple[Vector, Vector]:
    """The low and the high 32 bits of eight packed boxes."""
    both = reinterpret(packed, uint32)
    return _evens(both, both), _odds(both, both)


@inline
def starts_along(lows: Vector, axis: int) -> Vector:
    """Where the low halves of packed boxes lie along an axis, counted from the start of the scale."""
    return EDGE - (lows >> 16 * axis) & 0xFFFF


@inline
def ends_along(highs: Vector, axis: int) -> Vector:
    """`starts_along` for the high halves."""
    return EDGE + (highs >> 16 * axis) & 0xFFFF


@inline
def even_parts(first: int, last: int, count: int) -> tuple[int, int, int]:
    """What `part_of` needs to divide the scale from `first` to `last` into `count` parts."""
    return first, last, (count << 16) // (last - first + 1)


@inline
def part_of(places: Vector, parts: tuple[int, int, int]) -> Vector:
    first, last, factor = parts
    return (minimum(maximum(places, first), last) - first) * factor >> 16


@inline
def _sum(first: Vector, second: Vector) -> Vector:
    """The sums of 16-bit lanes, held at their limits. Processors have one instruction for this."""
    wide = convert(reinterpret(first, int16), int32) + convert(reinterpret(second, int16), int32)
    return convert(minimum(maximum(wide, -EDGE - 1), EDGE), int16)


@inline
def depths(lows: Vector, highs: Vector, other_lows: Vector, other_highs: Vector) -> Vector:
    """How deep each of eight packed boxes overlaps another, as two equal int16."""
    both = minimum(_sum(lows, other_highs), _sum(highs, other_lows))
    return minimum(both, _swapped(both, both))


# The scale is chosen from a sample of the bodies, so that outliers do not sway it.

MOST_SAMPLES = 32

_WIDENING = 4  # at each end, in gaps between samples, so that only outliers lie beyond

_SAMPLE = np.dtype([("sides", np.float64, (4 * MOST_SAMPLES,))])

_facing = shuffle(2, 3, 0, 1)


@bare_kernel
def usual_bounds(boxes: Floats, refs: Words, count: int) -> tuple[int, Box]:
    """The axis along which the bodies overlap less, and where most begin, going by `count` of them.

    All of a few bodies are simply enclosed.
    """
    least, most = splat(np.inf, 4), splat(-np.inf, 4)
    if len(refs) <= MOST_SAMPLES:
        for ref in refs:
            box = box_of(boxes, ref)
            least, most = minimum(least, box), maximum(most, box)
        return 0, (lane(least, 0), lane(least, 1), lane(most, 2), lane(most, 3))

    # Take an evenly spaced sample.
    sample, stride = local(_SAMPLE).sides, (len(refs) << 16) // count
    for at in range(count):
        jitter = at * at * 40503 & 0xFFFF  # or a lattice in row order would give a single column
        store(sample, 4 * at, box_of(boxes, refs[uint64(at * stride + (jitter * stride >> 16) >> 16)]))

    # Rank each side among the sample's, and count the pairs that are apart along each axis.
    inner_low, inner_high, clear, strays = least, most, splat(0, 4), count // 8
    for at in range(count):
        box = load(sample, 4 * at, 4)
        under = over = splat(0, 4)
        for other in range(count):
            sides = load(sample, 4 * other, 4)
            under, over = under + convert(sides <= box, int64), over + convert(sides >= box, int64)
            clear += convert(sides > _facing(box, box), int64)
        least, most = minimum(least, box), maximum(most, box)
        inner_low = minimum(inner_low, where(under > strays, box, np.inf))
        inner_high = maximum(inner_high, where(over > strays, box, -np.inf))

    # Leave out what lies far beyond the inner bounds.
    fence = 4 * (inner_high - inner_low)
    low = where(fence > 0, maximum(least, inner_low - fence), least)
    high = where(fence > 0, minimum(most, inner_high + fence), most)
    # Of a pile, take in the far edge, to tell it from what lies beyond.
    high = where(_facing(least, least) >= high, _facing(most, most), high)
    margin = (high - low) * (_WIDENING / count)
    low, high = low - margin, high + margin
    return int(lane(clear, 1) > lane(clear, 0)), (lane(low, 0), lane(low, 1), lane(high, 0), lane(high, 1))
