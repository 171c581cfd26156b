"""The nearest points of one query, by a heap. It is exact for any `k` and any number of ties.

Points, and nodes by their gap and lowest row, rank by distance first and row second.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Ints, Rows
from mini2d._runtime.vector import Vector, bits, lane, load, lowest_bit, sqrt
from mini2d._spatial.heap import clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.points.metric import Period, squared_gap, squared_length
from mini2d._spatial.points.tree import PointTree, sibling_boxes

STACK_SIZE = 12 * LANES  # no tree has more than ten levels


class Seeker(NamedTuple):
    x: float
    y: float
    limit: float  # squared
    skipped_row: int


@inline
def to_leaf(tree: PointTree, period: Period, seeker: Seeker, leaf: int) -> Vector:
    """The squared distance to each point of `leaf`; NaN for padding."""
    dx, dy = load(tree.xs, LANES * leaf, LANES) - seeker.x, load(tree.ys, LANES * leaf, LANES) - seeker.y
    return squared_length(dx, dy, period)


@inline
def _push(lowest: Rows, nodes: Rows, gaps: Floats, bottom: int, top: int, node: int, gap: float) -> None:
    """Add a node among its siblings from `bottom` to `top`, keeping the most promising on top."""
    while top > bottom and ranks_before(gaps[top - 1], lowest[nodes[top - 1]], gap, lowest[node]):
        nodes[top], gaps[top] = nodes[top - 1], gaps[top - 1]
        top -= 1
    nodes[top], gaps[top] = node, gap


@part
def search_one(
    tree: PointTree, period: Period, seeker: Seeker, nodes: Rows, gaps: Floats, distances: Floats, rows: Ints
) -> int:
    """Fill `distances` and `rows` from the nearest points within the limit, and say how many there are."""
    x, y, reach = seeker.x, seeker.y, math.sqrt(seeker.limit)
    clear_heap(distances, rows, reach)
    nodes[0], gaps[0] = tree.root, 0.0
    top, found = 1, 0
    while top:
        top -= 1
        node, bottom = nodes[top], top
        if not ranks_before(gaps[top], tree.lowest[node], distances[0], rows[0]):
            continue
        if node < tree.leaves:
            first = LANES * node
            squares = to_leaf(tree, period, seeker, node)
        else:
            first = tree.children[node]
            squares = squared_gap((x, y, x, y), sibling_boxes(tree.boxes, first), period)
        lengths = sqrt(squares)
        near = bits((lengths <= distances[0]) & (lengths < math.inf))
        while near:
            which = lowest_bit(near)
            near &= near - uint64(1)
            entry, length = first + int64(which), lane(lengths, which)
            if node >= tree.leaves:
                _push(tree.lowest, nodes, gaps, bottom, top, entry, length)
                top += 1
                continue
            row = int64(tree.rows[entry])
            found += row != seeker.skipped_row and offer(distances, rows, length, row)
    sort_heap(distances, rows)
    return min(found, len(rows))
