"""The table of a static layer: a packed tree with eight children to a node, and a root for each arena.

Node `i` describes its children in rows `i` of four arrays, so one vector test covers them all:

    sides     (nodes, 4, 8) float64   xmin, ymin, xmax, ymax; an unused lane is (inf, inf, -inf, -inf)
    children  (nodes, 8) uint32       a node, or `BODY | row`; the children of a node are all of one kind
    layers    (nodes, 8) uint64       every layer bit below the child (0 in an unused lane)
    masks     (nodes, 8) uint64       every mask bit below the child

A body's lane holds its exact box, layer and mask. Every body is below one root of `roots_for`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mini2d._arrays import ANY_ARENA, Bits, Floats, Ints
from mini2d._blocks import LANES
from mini2d._runtime.compile import inline, kernel, step
from mini2d._runtime.vector import lane, load, maximum, minimum

BODY = 1 << 31
NO_ROOT = -1
MAX_HEIGHT = 10  # so a depth-first stack needs at most 7 * MAX_HEIGHT + 2 places

Children = NDArray[np.uint32]


class Table(NamedTuple):
    """Hand kernels `table[:]` or `*table`: numba types a named tuple slowly."""

    sides: Floats
    children: Children
    layers: Bits
    masks: Bits
    arenas: Ints  # sorted, without repeats
    roots: Ints  # one for each of `arenas`, then one for the bodies in ANY_ARENA, then one for all bodies


@inline
def roots_for(arenas: Ints, roots: Ints, arena: int) -> tuple[int, int]:
    """The two trees that hold what a body in `arena` can meet. Either may be NO_ROOT."""
    if arena == ANY_ARENA:
        return roots[len(roots) - 1], NO_ROOT
    low, size = 0, len(arenas)
    while size > 1:
        half = size >> 1
        low += half if arenas[uint64(low + half)] <= arena else 0
        size -= half
    own = roots[low] if size and arenas[low] == arena else NO_ROOT
    return own, roots[len(roots) - 2]


@inline
def _partition(keys: Floats, order: Ints, start: int, stop: int, pivot: float) -> int:
    """Move the entries under `pivot` to the front without a branch, and say where the rest begin."""
    split = uint64(start)
    for at in range(uint64(start), uint64(stop)):
        key, row = keys[at], order[at]
        keys[at], order[at] = keys[split], order[split]
        keys[split], order[split] = key, row
        split += uint64(key < pivot)
    return int64(split)


@step
def _select(keys: Floats, order: Ints, start: int, stop: int, rank: int) -> None:
    """Reorder so that no key before `rank` is above a key from `rank` on."""
    state = uint64(stop)
    while start < rank < stop:
        state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
        pivot = keys[uint64(start) + ((state >> uint64(32)) * uint64(stop - start) >> uint64(32))]
        split = _partition(keys, order, start, stop, pivot)
        if split == start:  # the pivot is the least key: peel off its copies
            split = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if rank <= split:
                return
        if rank < split:
            stop = split
        else:
            start = split


@step
def _choose_keys(boxes: Floats, layer: Bits, mask: Bits, order: Ints, keys: Floats) -> None:
    """Key by the side that varies most, which parts long bodies from short ones too."""
    low = high = load(boxes, 4 * order[0], 4)
    for row in order:
        box = load(boxes, 4 * row, 4)
        low, high = minimum(low, box), maximum(high, box)
    widest = 0
    for side in range(1, 4):
        if lane(high - low, side) > lane(high - low, widest):
            widest = side
    piled = lane(high, 0) <= lane(low, 2) and lane(high, 1) <= lane(low, 3)
    if piled:  # place cannot tell these apart, but layers may
        for at in range(len(order)):
            row = uint64(order[at])
            keys[at] = (layer[row] * uint64(0x9E3779B97F4A7C15) + mask[row]) % uint64(2**53 - 111)
        for key in keys:
            if key != keys[0]:
                return
    for at in range(len(order)):
        keys[at] = boxes[uint64(order[at]), uint64(widest)]


@step
def _arrange(boxes: Floats, layer: Bits, mask: Bits, order: Ints, keys: Floats, stack: Ints) -> None:
    """Order the bodies so that each aligned run of 8, 64, 512 ... lies close together."""
    stack[0], stack[1], depth = 0, len(order), 2
    while depth:
        depth -= 2
        start, stop = stack[depth], stack[depth + 1]
        if stop - start > LANES:
            run = LANES
            while run * LANES < stop - start:
                run *= LANES
            middle = start + (stop - start + 2 * run - 1) // (2 * run) * run
            _choose_keys(boxes, layer, mask, order[start:stop], keys[start:stop])
            _select(keys, order, start, stop, middle)
            stack[depth + 1], stack[depth + 2], stack[depth + 3] = middle, middle, stop
            depth += 4


@inline
def clear_lane(sides: Floats, layers: Bits, masks: Bits, node: int, slot: int) -> None:
    sides[node, 0, slot] = sides[node, 1, slot] = np.inf
    sides[node, 2, slot] = sides[node, 3, slot] = -np.inf
    layers[node, slot] = masks[node, slot] = 0


@step
def _summarise(sides: Floats, layers: Bits, masks: Bits, node: int, slot: int, child: int) -> None:
    clear_lane(sides, layers, masks, node, slot)
    for below in range(LANES):
        for low in range(2):
            sides[node, low, slot] = min(sides[node, low, slot], sides[child, low, below])
            sides[node, low + 2, slot] = max(sides[node, low + 2, slot], sides[child, low + 2, below])
        layers[node, slot] |= layers[child, below]
        masks[node, slot] |= masks[child, below]


@kernel
def _build(
    boxes: Floats,
    layer: Bits,
    mask: Bits,
    order: Ints,
    starts: Ints,
    keys: Floats,
    stack: Ints,
    nodes: tuple[Floats, Children, Bits, Bits],
    roots: Ints,
) -> None:
    """Pack a tree, level by level from the leaves, over each span of `order` between `starts`."""
    sides, children, layers, masks = nodes
    used = 0
    for tree in range(len(roots)):
        rows = order[starts[tree] : starts[tree + 1]]
        _arrange(boxes, layer, mask, rows, keys, stack)
        count, below = len(rows), -1
        while count > 1 or below < 0:
            parents = (count + LANES - 1) // LANES
            for at in range(parents * LANES):
                node, slot = used + at // LANES, at % LANES
                if at >= count:
                    clear_lane(sides, layers, masks, node, slot)
                    children[node, slot] = children[node, 0]
                elif below >= 0:
                    _summarise(sides, layers, masks, node, slot, below + at)
                    children[node, slot] = below + at
                else:
                    row = rows[at]
                    for side in range(4):
                        sides[node, side, slot] = boxes[row, side]
                    children[node, slot], layers[node, slot], masks[node, slot] = (
                        BODY | row,
                        layer[row],
                        mask[row],
                    )
            count, below, used = parents, used, used + parents
        roots[tree] = used - 1


def _count_nodes(sizes: Ints) -> int:
    total = 0
    while len(sizes):
        sizes = -(-sizes // LANES)
        total += int(sizes.sum())
        sizes = sizes[sizes > 1]
    return total


def _on_cache_lines(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def empty_nodes(count: int) -> tuple[Floats, Children, Bits, Bits]:
    lanes = (count, LANES)
    sides, children = _on_cache_lines((count, 4, LANES), np.float64), _on_cache_lines(lanes, np.uint32)
    return sides, children, _on_cache_lines(lanes, np.uint64), _on_cache_lines(lanes, np.uint64)


def build_table(boxes: Floats, layer: Bits, mask: Bits, arena: Ints) -> Table:
    """A table over checked `(n, 4)` boxes, each with its layer, mask and arena. It keeps none of them."""
    n = len(boxes)
    order = np.argsort(arena, kind="stable")
    ordered = arena[order]
    firsts = np.flatnonzero(np.concatenate([[n > 0], ordered[1:] != ordered[:-1]]))
    arenas, starts = ordered[firsts], np.append(firsts, n)
    if len(arenas) > 1:  # one more tree, over everything, for those who ask from ANY_ARENA
        order, starts = np.concatenate([order, order]), np.append(starts, 2 * n)
    nodes, roots = empty_nodes(_count_nodes(np.diff(starts))), np.empty(len(starts) - 1, np.int64)
    _build(boxes, layer, mask, order, starts, np.empty(n), np.empty(128, np.int64), nodes, roots)
    everywhere = roots[: len(arenas)][arenas == ANY_ARENA]
    special = [everywhere[0] if len(everywhere) else NO_ROOT, roots[-1] if n else NO_ROOT]
    return Table(*nodes, arenas, np.append(roots[: len(arenas)], special))
