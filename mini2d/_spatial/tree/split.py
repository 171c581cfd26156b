"""Kernels that build trees. The trees differ only in the rule by which a node is split."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.types import Floats, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    count_bits,
    lane,
    load,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
)
from mini2d._spatial.heap import NO_ROW

QUADRANTS, MEDIAN, SURFACE_AREA = range(3)  # the rules
LEAF_SIZE = 8  # for every rule but QUADRANTS

_MEDIAN_SAMPLE = 16
_COST_SAMPLE = 32
_BINS = 8
_X, _Y = int64(0), int64(1)  # plain constants would each compile a part anew

_low_and_high = shuffle(0, 1, 6, 7)


@inline
def _union(first: Vector, second: Vector) -> Vector:
    return _low_and_high(minimum(first, second), maximum(first, second))


@inline
def _nothing() -> Vector:
    """The box that leaves any other as it is in a union."""
    return _low_and_high(splat(math.inf, 4), splat(-math.inf, 4))


@inline
def _half_perimeter(box: Vector) -> float:
    return (lane(box, 2) - lane(box, 0)) + (lane(box, 3) - lane(box, 1))


@part
def _partition(centers: Floats, rows: Rows, start: int, stop: int, axis: int, pivot: float) -> int:
    """Move the bodies whose centres are below `pivot` to the front, and return where the others begin."""
    middle = uint64(start)
    for at in range(uint64(start), uint64(stop)):
        center, row, below = load(centers, at + at, 2), rows[at], centers[at, uint64(axis)] < pivot
        store(centers, at + at, load(centers, middle + middle, 2))
        store(centers, middle + middle, center)
        rows[at], rows[middle] = rows[middle], row
        middle += uint64(below)
    return int64(middle)


@inline
def _median(centers: Floats, start: int, stride: int, count: int, axis: int, scratch: Floats) -> float:
    store(scratch, 0, splat(math.inf, _MEDIAN_SAMPLE))
    for taken in range(count):
        scratch[taken] = centers[uint64(start + taken * stride), uint64(axis)]
    sample, median = load(scratch, 0, _MEDIAN_SAMPLE), -math.inf
    for taken in range(count):
        rank = int64(count_bits(bits(sample < scratch[taken])))
        median = max(median, scratch[taken] if 2 * rank <= count else -math.inf)
    return median


@inline
def _cheapest_cut(scratch: Floats) -> int:
    """How many bins to put on the low side, so that perimeter times bodies, over both sides, is least."""
    box, bodies = _nothing(), 0.0
    for cut in range(_BINS - 1, 0, -1):
        box, bodies = _union(box, load(scratch, 6 * cut, 4)), bodies + scratch[6 * cut + 4]
        scratch[6 * cut + 5] = bodies * _half_perimeter(box)
    box, bodies, least, cheapest = _nothing(), 0.0, math.inf, _BINS // 2
    for cut in range(1, _BINS):
        box, bodies = _union(box, load(scratch, 6 * cut - 6, 4)), bodies + scratch[6 * cut - 2]
        cost = bodies * _half_perimeter(box) + scratch[6 * cut + 5]
        least, cheapest = (cost, cut) if cost < least else (least, cheapest)
    return cheapest


@part
def _halve(
    boxes: Floats, centers: Floats, rows: Rows, start: int, stop: int, rule: int, scratch: Floats
) -> int:
    """Split a run across its longer side, at a place judged from a sample. A leaf's run stays whole."""
    if stop - start <= LEAF_SIZE:
        return stop
    count = min(stop - start, _MEDIAN_SAMPLE if rule == MEDIAN else _COST_SAMPLE)
    stride = (stop - start) // count
    low = high = load(centers, 2 * start, 2)
    for taken in range(count):
        center = load(centers, 2 * (start + taken * stride), 2)
        low, high = minimum(low, center), maximum(high, center)
    axis = int64(lane(high - low, 1) > lane(high - low, 0))
    if rule == MEDIAN:
        pivot = _median(centers, start, stride, count, axis, scratch)
    else:
        origin, width = lane(low, axis), max(lane(high - low, axis) / _BINS, 1e-300)
        for bin_ in range(_BINS):  # a bin is a box, a number of bodies, and the cost of it and those above
            store(scratch, 6 * bin_, _nothing())
            scratch[6 * bin_ + 4] = 0.0
        for taken in range(count):
            at = uint64(start + taken * stride)
            place = 6 * min(int64((centers[at, uint64(axis)] - origin) * (1 / width)), _BINS - 1)
            store(scratch, place, _union(load(scratch, place, 4), load(boxes, 4 * rows[at], 4)))
            scratch[uint64(place + 4)] += 1
        pivot = origin + width * _cheapest_cut(scratch)
    # Equal centres can leave one side empty. Then cut just below or just above one of them, on either axis.
    for attempt in range(5):
        middle = _partition(centers, rows, start, stop, axis, pivot)
        if start < middle < stop:
            return middle
        axis = attempt >> 1 & 1
        pivot = centers[start, axis]
        pivot += (attempt & 1) * (abs(pivot) * 2.0**-52 + 5e-324)
    return start + stop >> 1


@kernel
def split(
    boxes: Floats,
    centers: Floats,
    rows: Rows,
    runs: Rows,
    depths: Rows,
    rules: Rows,
    regions: Floats,
    nodes: int,
    max_items: int,
    max_depth: int,
) -> int:
    """Split the first `nodes` nodes, and in turn their children, reordering `centers` and `rows`.

    Each node has a depth, a rule and, under QUADRANTS, a region. Returns the number of nodes.
    """
    scratch = np.empty(6 * _BINS)
    node = 0
    while node < nodes:
        start, stop, rule = int64(runs[node, 0]), int64(runs[node, 1]), int64(rules[node])
        xmin, ymin, xmax, ymax = regions[node, 0], regions[node, 1], regions[node, 2], regions[node, 3]
        x, y = (xmin + xmax) / 2, (ymin + ymax) / 2
        is_leaf = stop - start <= (max_items if rule == SURFACE_AREA else LEAF_SIZE)
        if rule == QUADRANTS:
            is_leaf = stop - start <= max_items or depths[node] >= max_depth
        if is_leaf or start >= len(rows):
            node += 1
            continue
        if rule == QUADRANTS:
            middle = _partition(centers, rows, start, stop, _Y, y)
            early = _partition(centers, rows, start, middle, _X, x)
            late = _partition(centers, rows, middle, stop, _X, x)
        else:
            middle = _halve(boxes, centers, rows, start, stop, rule, scratch)
            early = _halve(boxes, centers, rows, start, middle, rule, scratch)
            late = _halve(boxes, centers, rows, middle, stop, rule, scratch)
        cuts, first_child, depth = (start, early, middle, late, stop), nodes, depths[node] + 1
        for quarter in range(4):
            size = cuts[quarter + 1] - cuts[quarter]
            if size:
                # An only child takes its parent's place, so that there are under two nodes for each body.
                child, nodes = (node, nodes) if size == stop - start else (nodes, nodes + 1)
                runs[child, 0], runs[child, 1] = cuts[quarter], cuts[quarter + 1]
                depths[child], rules[child] = depth, rule
                regions[child, 0], regions[child, 2] = (x, xmax) if quarter & 1 else (xmin, x)
                regions[child, 1], regions[child, 3] = (y, ymax) if quarter & 2 else (ymin, y)
        if nodes > first_child:
            runs[node, 0], runs[node, 1] = len(rows) + first_child, len(rows) + nodes
            node += 1
    return nodes


@kernel
def fit(bodies: Floats, size: int, runs: Rows, boxes: Floats, rows: Rows) -> None:
    """Fill in a tree's entries, given the rows of its `size` bodies. Children come after their parents."""
    for entry in range(size):
        store(boxes, 4 * entry, load(bodies, 4 * rows[entry], 4))
    for node in range(len(runs) - 1, -1, -1):
        box, lowest = _nothing(), NO_ROW
        for entry in range(runs[node, 0], runs[node, 1]):
            box, lowest = _union(box, load(boxes, 4 * entry, 4)), min(lowest, rows[uint64(entry)])
        store(boxes, 4 * (size + node), box)
        rows[size + node] = lowest
