"""Sums and maxima over the hits of each query: the checks on their values, and their kernels.

Users own a result's arrays and may have written to them, so the kernels check what they read.
"""

import math

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import check_reals, real_array
from mini2d._runtime.compile import kernel, part
from mini2d._runtime.lanes import item, value_for
from mini2d._runtime.types import Array, Floats, Ints
from mini2d._runtime.vector import lane, load, pack, reinterpret, splat, store

_HITS_AT_ONCE = 1024


def as_values(value: ArrayLike, name: str, allow_complex: bool) -> Array:
    """float64 or complex128 of any shape. The numbers themselves are not checked."""
    if getattr(getattr(value, "dtype", None), "kind", "") != "c":
        try:
            return real_array(value, name)
        except TypeError:
            if not np.iscomplexobj(value):
                raise
    if not allow_complex:
        raise TypeError(f"{name} is complex, which has no order; give real numbers, such as abs({name})")
    if np.ma.is_masked(value):
        real_array(value, name)  # names the masked row
    return np.require(value, np.complex128, ["C", "A", "W", "E"])


def check_values(array: Array, name: str, allow_inf: bool) -> Array:
    """Return `array`, or raise for its first NaN or unwanted infinity. Finite numbers have no limit."""
    parts = array[..., None].view(np.float64) if array.dtype.kind == "c" else array
    if not (good := ~np.isnan(parts) if allow_inf else np.isfinite(parts)).all():
        check_reals(np.where(good, 0.0, parts), name)
    return array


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
def lengths_of(vectors: Floats, lengths: Floats) -> Floats:
    flat = vectors.reshape(-1)  # whose known stride lets the loop be vectorised
    for hit in range(len(vectors)):
        x, y = item(flat, 2 * hit), item(flat, 2 * hit + 1)
        lengths[hit] = math.sqrt(x * x + y * y)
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
    width, room = values.shape[1], min(len(indices), _HITS_AT_ONCE) + 1
    # A loop for each query would mispredict its end. So one running sum takes all the hits, and is cleared
    # where a query starts. Its lanes are two columns, since most values have one or two, and the weight.
    keeps, running, carried = np.empty(room, np.int64), np.empty((room, 4)), np.empty((width, 4))
    opened = closed = 0
    start, end = offsets[0], offsets[len(out)]
    while closed < len(out):
        # Mark where queries start in this batch of hits, and find those that end in it.
        stop, first = min(start + _HITS_AT_ONCE, end), closed
        for at in range(stop - start):
            keeps[at] = -1
        while opened < len(out) and item(offsets, opened) < stop:
            keeps[uint64(item(offsets, opened) - start)] = 0
            opened += 1
        closed = max(opened - 1, closed)
        while closed < len(out) and item(offsets, closed + 1) <= stop:
            closed += 1

        # Run the sum over the batch, and read it off at the last hit of each query that ends.
        for column in range(0, width, 2):
            left, right = uint64(column), uint64(min(column + 1, width - 1))
            sums = load(carried, 4 * column, 4)
            for at in range(stop - start):
                row = uint64(start + at) if per_hit else uint64(item(indices, start + at))
                term = pack((values[row, left], values[row, right], 1.0, 1.0)) * value_for(
                    weights, start + at
                )
                sums = reinterpret(reinterpret(sums, np.int64) & keeps[at], np.float64) + term
                store(running, 4 * at + 4, sums)
            store(carried, 4 * column, sums)
            store(running, 0, splat(0.0, 4))
            for query in range(uint64(first), uint64(closed)):
                last = offsets[query + uint64(1)]
                sums = load(running, 4 * (last - start) * (last > offsets[query]), 4)
                if average:
                    sums = sums / lane(sums, 2) if lane(sums, 2) != 0 else splat(0.0, 4)
                out[query, right], out[query, left] = lane(sums, 1), lane(sums, 0)
        start = stop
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
