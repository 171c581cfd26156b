"""A packed tree over points in curve order.

Nodes are numbered level by level, from the leaves up to the root, and each level is padded to a multiple of
eight with empty nodes. Leaf `i` holds places `8 * i` to `8 * i + 7` of the point columns.
"""

from typing import NamedTuple

import numpy as np

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import LANES, greatest, item, least
from mini2d._runtime.types import Floats, Rows
from mini2d._runtime.vector import Vector, load, where
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.points.curve import RANKS, sort_along_curve

_TALL_STACK = 32  # lower stacks cost less than dropping them does


class PointTree(NamedTuple):
    xs: Floats  # for each place; NaN past the last point
    ys: Floats
    rows: Rows  # NO_ROW past the last point
    boxes: Floats  # for each eight siblings: eight xmin, eight ymin, eight xmax, eight ymax
    children: Rows  # for each node, its first child
    starts: Rows  # its first place
    stops: Rows  # the place after its last point
    lowest: Rows  # its lowest row, which settles ties
    leaves: int
    root: int


@inline
def _box_position(node: int) -> int:
    return 4 * node - 3 * (node & (LANES - 1))


@inline
def node_box(boxes: Floats, node: int) -> tuple[float, float, float, float]:
    at = _box_position(node)
    return item(boxes, at), item(boxes, at + LANES), item(boxes, at + 2 * LANES), item(boxes, at + 3 * LANES)


@inline
def sibling_boxes(boxes: Floats, first: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The boxes of the eight nodes from `first` on."""
    return (
        load(boxes, 4 * first, LANES),
        load(boxes, 4 * first + LANES, LANES),
        load(boxes, 4 * first + 2 * LANES, LANES),
        load(boxes, 4 * first + 3 * LANES, LANES),
    )


@inline
def _set_box(boxes: Floats, node: int, xmin: float, ymin: float, xmax: float, ymax: float) -> None:
    at = _box_position(node)
    boxes[at], boxes[at + LANES], boxes[at + 2 * LANES], boxes[at + 3 * LANES] = xmin, ymin, xmax, ymax


@kernel
def _enclose(tree: PointTree, count: int) -> None:
    """Pad the last leaf, and fill in the nodes."""
    xs, ys, rows, boxes, children, starts, stops, lowest, leaves, root = tree
    for place in range(count, len(rows)):
        xs[place], ys[place], rows[place] = np.nan, np.nan, NO_ROW
    node, child, level_stop = 0, 0, leaves
    while node <= root:
        first = node
        for node in range(first, level_stop):
            if node < leaves:
                start = LANES * node
                x, y = load(xs, start, LANES), load(ys, start, LANES)
                xmin = xmax = where(x == x, x, xs[start])
                ymin = ymax = where(y == y, y, ys[start])
                low_rows, stop = load(rows, start, LANES), min(start + LANES, count)
            else:
                xmin, ymin, xmax, ymax = sibling_boxes(boxes, child)
                start, stop, low_rows = starts[child], stops[child + LANES - 1], load(lowest, child, LANES)
            _set_box(boxes, node, least(xmin), least(ymin), greatest(xmax), greatest(ymax))
            children[node], starts[node], stops[node], lowest[node] = child, start, stop, least(low_rows)
            child += LANES * (node >= leaves)
        node = level_stop
        while node % LANES:
            _set_box(boxes, node, np.inf, np.inf, -np.inf, -np.inf)
            children[node], starts[node], stops[node], lowest[node] = 0, count, count, NO_ROW
            node += 1
        level_stop = node + (node - first) // LANES


@inline
def _groups(count: int) -> int:
    return -(-count // LANES)


@kernel
def _blank_tree(count: int) -> PointTree:
    """Room for `count` points. The root is never a leaf."""
    leaves = width = _groups(count)
    root = 0
    while width > 1 or root == 0:
        width = _groups(width)
        root += LANES * width
    places, nodes = LANES * leaves, root + LANES
    xs, ys, rows = np.empty(places), np.empty(places), np.empty(places, np.int32)
    links = np.empty((4, nodes), np.int32)
    return PointTree(xs, ys, rows, np.empty(4 * nodes), links[0], links[1], links[2], links[3], leaves, root)


@kernel
def sorted_tree(points: Floats) -> PointTree:
    """The tree of at least one point."""
    tree = _blank_tree(len(points))
    sort_along_curve(points, RANKS, tree.rows, tree.xs, tree.ys)
    _enclose(tree, len(points))
    return tree


def without_stacks(tree: PointTree, most: int) -> tuple[PointTree, Rows, Rows]:
    """`tree` with only the lowest `most` rows of each stack of equal points.

    Also return the rows that were dropped, and for each the last row that its stack kept.
    """
    xs, ys, rows = tree.xs, tree.ys, tree.rows
    stride = max(most, _TALL_STACK)
    if not ((xs[stride::stride] == xs[:-stride:stride]) & (ys[stride::stride] == ys[:-stride:stride])).any():
        return tree, rows[:0], rows[:0]
    count = tree.stops[tree.root]
    places, is_new = np.arange(count), np.ones(count, bool)
    is_new[1:] = (xs[1:count] != xs[: count - 1]) | (ys[1:count] != ys[: count - 1])
    last_kept = np.maximum.accumulate(places * is_new) + (most - 1)  # the curve keeps a stack in row order
    kept, dropped = np.flatnonzero(places <= last_kept), np.flatnonzero(places > last_kept)
    thin, size = _blank_tree(len(kept)), len(kept)
    thin.xs[:size], thin.ys[:size], thin.rows[:size] = xs[kept], ys[kept], rows[kept]
    _enclose(thin, size)
    return thin, rows[dropped], rows[last_kept[dropped]]
