"""The compiled parts of the result types.

Users own a result's arrays and may have written to them, so the reductions check what they read.
"""

import math

import numpy as np
from numba import uint64

from mini2d._runtime.compile import kernel, part
from mini2d._runtime.lanes import LANES, item, value_for
from mini2d._runtime.types import Floats, Ints

_ONES_THEN_ZEROS = np.repeat([1.0, 0.0], LANES)


@part
def _fits(offsets: Ints, indices: Ints, rows: int, per_hit: bool) -> bool:
    sound = offsets[0] >= 0 and offsets[len(offsets) - 1] <= len(indices)
    for query in range(len(offsets) - 1):
        sound &= offsets[query] <= offsets[query + 1]
    if not per_hit:
        for hit in range(len(indices)):
            sound &= uint64(indices[hit]) < uint64(rows)
    return sound


@kernel
def lengths_of(vectors: Floats) -> Floats:
    lengths = np.empty(len(vectors))
    for hit in range(len(vectors)):
        lengths[hit] = math.sqrt(vectors[hit, 0] * vectors[hit, 0] + vectors[hit, 1] * vectors[hit, 1])
    return lengths


@kernel
def add_up(
    offsets: Ints, indices: Ints, values: Floats, per_hit: bool, weights: Floats, average: bool, out: Floats
) -> bool:
    """Sum or average finite `(n, width)` values for each query, with one weight for all hits or one each.

    False if the hits do not fit the values.
    """
    if not _fits(offsets, indices, len(values), per_hit):
        return False
    width = values.shape[1]
    # Two columns a pass, since most values are one number or one x, y.
    for query in range(len(out)):
        start, stop = offsets[query], offsets[query + 1]
        for column in range(0, width, 2):
            left, right = uint64(column), uint64(min(column + 1, width - 1))
            left_sum = right_sum = total = 0.0
            # Whole blocks, padded with a weight of zero, make the loop's end predictable.
            for block in range(start, stop, LANES):
                for step in range(LANES):
                    hit = min(block + step, stop - 1)
                    row = uint64(hit) if per_hit else uint64(item(indices, hit))
                    weight = value_for(weights, hit) * item(
                        _ONES_THEN_ZEROS, step + max(block + LANES - stop, 0)
                    )
                    left_sum += weight * values[row, left]
                    right_sum += weight * values[row, right]
                    total += weight
            divisor = (total if total != 0 else math.inf) if average else 1.0
            out[query, left], out[query, right] = left_sum / divisor + 0.0, right_sum / divisor + 0.0
    return True


@kernel
def pick_best(offsets: Ints, indices: Ints, values: Floats, per_hit: bool, sign: float, out: Ints) -> bool:
    """The body with the greatest `sign * value` for each query and column. False as for `add_up`."""
    if not _fits(offsets, indices, len(values), per_hit):
        return False
    for query in range(len(out)):
        for column in range(values.shape[1]):
            best, winner = -math.inf, -1
            for hit in range(uint64(offsets[query]), uint64(offsets[query + 1])):
                body = indices[hit]
                score = sign * values[uint64(hit) if per_hit else uint64(body), column]
                better = (score > best) | ((score == best) & (body < winner))
                best, winner = (score, body) if better else (best, winner)
            out[query, column] = winner
    return True
