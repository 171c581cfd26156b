"""Walks over a world's trees, as steps for kernels. A walk yields rows, roughly nearest first::

    stack = np.empty((STACK, 2))
    for tree in trees:
        depth = start_walk(tree, sieve, stack)
        while depth:
            row, depth = next_near(tree, sieve, box, reach, stack, depth)
            if row >= 0:
                ...  # test the exact shape, and perhaps lower `reach`

Call them from a step or a `bare_kernel`, where the loop over `trees` counts no references.
`next_along` does the same for a moving box. Both test bounding boxes, layers, masks and arenas only.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._blocks import LANES
from mini2d._broadphase.table import BODY, MAX_HEIGHT, NO_ROOT, Children, roots_for
from mini2d._narrow.shape import ROUNDING, Box
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import Vector, bits, lane, load, lowest_bit, maximum, minimum, sqrt, where

# The arrays of a `Table`, then the world's row of each of its bodies. A world has a static and a dynamic one.
Tree = tuple[Floats, Children, Bits, Bits, Ints, Ints, Ints]
Trees = tuple[Tree, Tree]
Path = tuple[float, float, float, float, float, float]  # a box, then 1 / dx and 1 / dy

STACK = LANES * (MAX_HEIGHT + 2)

_UNDER = 1 - 4 * ROUNDING  # keeps a box's score under its body's, however each is rounded
_LARGEST = sys.float_info.max


class Sieve(NamedTuple):
    """Which bodies a walk may yield."""

    arena: int
    mask: int  # uint64, against their layers
    layer: int  # uint64, against their masks if `mutual`
    mutual: bool


@inline
def start_walk(tree: Tree, sieve: Sieve, stack: Floats) -> int:
    depth = 0
    for root in roots_for(tree[4], tree[5], sieve.arena):
        stack[depth, 0], stack[depth, 1] = 0.0, root
        depth += root != NO_ROOT
    return depth


@inline
def _side(sides: Floats, node: int, side: int) -> Vector:
    return load(sides, (4 * node + side) * LANES, LANES)


@inline
def _distances(sides: Floats, node: int, box: Box) -> Vector:
    gap_x = maximum(maximum(_side(sides, node, 0) - box[2], box[0] - _side(sides, node, 2)), 0.0)
    gap_y = maximum(maximum(_side(sides, node, 1) - box[3], box[1] - _side(sides, node, 3)), 0.0)
    return sqrt(gap_x * gap_x + gap_y * gap_y) * _UNDER


@inline
def _slab(sides: Floats, node: int, axis: int, low: float, high: float, slowness: float) -> tuple[Any, Any]:
    """When an interval starts and stops overlapping each child. NaN, for 0 times inf, means no bound."""
    near, far = (axis, axis + 2) if slowness > 0 else (axis + 2, axis)
    front, back = (high, low) if slowness > 0 else (low, high)
    return (_side(sides, node, near) - front) * slowness, (_side(sides, node, far) - back) * slowness


@inline
def _arrivals(sides: Floats, node: int, path: Path) -> Vector:
    enter_x, leave_x = _slab(sides, node, 0, path[0], path[2], path[4])
    enter_y, leave_y = _slab(sides, node, 1, path[1], path[3], path[5])
    enter = maximum(enter_x, maximum(enter_y, 0.0)) * _UNDER
    return where(enter <= minimum(leave_x, minimum(leave_y, _LARGEST)), enter, math.nan)


@inline
def path_of(box: Box, dx: float, dy: float) -> Path:
    return box[0], box[1], box[2], box[3], 1 / np.float64(dx), 1 / np.float64(dy)


def _walker(score: Callable[..., Vector]) -> Callable[..., tuple[int, int]]:
    @inline
    def next_row(tree: Tree, sieve: Sieve, probe: Any, limit: float, stack: Floats, depth: int) -> Any:
        """The next row whose box scores at most `limit`, or -1, and the new depth of the stack."""
        sides, children, layers, masks, _, _, rows = tree
        while depth:
            depth -= 1
            if stack[uint64(depth), 0] > limit:
                continue
            node = int64(stack[uint64(depth), 1])
            if node >= BODY:
                return rows[uint64(node - BODY)], depth
            scores = score(sides, node, probe)
            wanted = bits((scores <= limit) & ((load(layers, LANES * node, LANES) & sieve.mask) != 0))
            if sieve.mutual:
                wanted &= bits((load(masks, LANES * node, LANES) & sieve.layer) != 0)
            base = depth
            while wanted:
                slot = lowest_bit(wanted)
                wanted &= wanted - uint64(1)
                _push(stack, base, depth, lane(scores, slot), children[uint64(node), slot])
                depth += 1
        return -1, 0

    return next_row


@inline
def _push(stack: Floats, base: int, depth: int, score: float, child: int) -> None:
    """Insert among the siblings from `base` on, keeping the lowest score on top."""
    while depth > base and stack[uint64(depth - 1), 0] < score:
        at, below = uint64(depth), uint64(depth - 1)
        stack[at, 0], stack[at, 1] = stack[below, 0], stack[below, 1]
        depth -= 1
    stack[uint64(depth), 0], stack[uint64(depth), 1] = score, child


next_near = _walker(_distances)  # the probe is a box, and the limit a distance
next_along = _walker(_arrivals)  # the probe is `path_of(box, dx, dy)`, and the limit a time
