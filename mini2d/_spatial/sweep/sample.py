"""Looks at a few bodies of a job, which tells its shape better than sums do: outliers do not sway it."""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Floats, Words
from mini2d._runtime.vector import convert, lane, load, maximum, minimum, shuffle, splat, store, where
from mini2d._spatial.sweep.jobs import row_of

MOST_SAMPLES = 32

_WIDENING = 4  # at each end, in gaps between samples, so that only outliers lie beyond

_SAMPLE = np.dtype([("sides", np.float64, (4 * MOST_SAMPLES,))])

_facing = shuffle(2, 3, 0, 1)


@bare_kernel
def usual_bounds(boxes: Floats, tags: Words, count: int) -> tuple[int, Box]:
    """The axis along which the bodies overlap less, and where most begin, going by `count` of them.

    All of a few bodies are simply enclosed.
    """
    least, most = splat(np.inf, 4), splat(-np.inf, 4)
    if len(tags) <= MOST_SAMPLES:
        for tag in tags:
            box = load(boxes, row_of(tag) * uint64(4), 4)
            least, most = minimum(least, box), maximum(most, box)
        return 0, (lane(least, 0), lane(least, 1), lane(most, 2), lane(most, 3))

    sample, stride = local(_SAMPLE).sides, (len(tags) << 16) // count
    for at in range(count):
        jitter = at * at * 40503 & 0xFFFF  # or a lattice in row order would give a single column
        row = row_of(tags[uint64(at * stride + (jitter * stride >> 16) >> 16)])
        store(sample, 4 * at, load(boxes, row * uint64(4), 4))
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
    fence = 4 * (inner_high - inner_low)
    low = where(fence > 0, maximum(least, inner_low - fence), least)
    high = where(fence > 0, minimum(most, inner_high + fence), most)
    # Of a pile, take in the far edge, to tell it from what lies beyond.
    high = where(_facing(least, least) >= high, _facing(most, most), high)
    margin = (high - low) * (_WIDENING / count)
    low, high = low - margin, high + margin
    return int(lane(clear, 1) > lane(clear, 0)), (lane(low, 0), lane(low, 1), lane(high, 0), lane(high, 1))
