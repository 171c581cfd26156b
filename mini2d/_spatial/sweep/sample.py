"""Looks at a few bodies of a job, which tells its shape better than sums do: outliers do not sway it."""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Words
from mini2d._runtime.vector import bits, convert, count_bits, lane, load, splat
from mini2d._spatial.sweep.jobs import row_of

SAMPLES = 32


@part
def take_sample(boxes: Floats, tags: Words, count: int, sample: Floats) -> int:
    """Fill `count` columns of the `(4, SAMPLES)` sample. Returns the axis along which they overlap less."""
    stride = (len(tags) << 16) // count
    for at in range(count):
        jitter = at * at * 40503 & 0xFFFF  # or a lattice in row order would give a single column
        row = row_of(tags[uint64(at * stride + (jitter * stride >> 16) >> 16)])
        for side in range(4):
            sample[side, at] = boxes[row, side]
    x_lead = splat(0, 4)
    for block in range(0, count, 4):
        lefts, bottoms = load(sample, block, 4), load(sample, SAMPLES + block, 4)
        for at in range(count):
            x_lead += convert(lefts > sample[2, at], int64) - convert(bottoms > sample[3, at], int64)
    return 0 if lane(x_lead, 0) + lane(x_lead, 1) + lane(x_lead, 2) + lane(x_lead, 3) >= 0 else 1


@part
def usual_range(sample: Floats, count: int, axis: int, widening: float) -> tuple[float, float]:
    """Where most bodies begin, going by the sample, with a share `widening` added at each end."""
    lows, highs = sample[axis, :count], sample[axis + 2, :count]
    least = inner_low = np.inf
    most = inner_high = -np.inf
    strays = uint64(count // 8)
    for low in lows:
        under = over = uint64(0)
        for block in range(0, count, LANES):
            under += count_bits(bits(load(lows, block, LANES) <= low))
            over += count_bits(bits(load(lows, block, LANES) >= low))
        least, most = min(least, low), max(most, low)
        inner_low = min(inner_low, low if under > strays else np.inf)
        inner_high = max(inner_high, low if over > strays else -np.inf)
    fence = 4 * (inner_high - inner_low)
    if fence > 0:
        least, most = max(least, inner_low - fence), min(most, inner_high + fence)
    first_end, last_end = np.inf, -np.inf
    for high in highs:
        first_end, last_end = min(first_end, high), max(last_end, high)
    if first_end >= most:  # a pile: take in its far edge, to tell it from what lies beyond
        most = last_end
    margin = (most - least) * widening
    return least - margin, most + margin
