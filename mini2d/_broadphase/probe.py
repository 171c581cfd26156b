"""Finds the static bodies that a batch of boxes touch.

Many boxes go down the table together, a level at a time, so that no branch depends on what a node holds
and the processor can wait for several nodes at once.
"""

import numpy as np
from numba import int64, uint32, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._blocks import LANES, emit_block, hits_first, meeting, overlapping
from mini2d._broadphase.shortcuts import Entries, shortcut
from mini2d._broadphase.table import BODY, MAX_HEIGHT, NO_ROOT, Children, roots_for
from mini2d._pairs import emit
from mini2d._runtime.compile import inline, kernel, step
from mini2d._runtime.vector import bits, load, prefetch, splat

_BATCH = 256


@inline
def _asker_and_lanes(visit: int) -> tuple[int, int]:
    return visit >> uint64(32), (visit & uint64(0xFFFFFFFF)) * uint64(LANES)


@step
def _fetch(sides: Floats, children: Children, visits: Bits, batch: Bits) -> None:
    for turn in range(uint64(len(batch))):
        batch[turn] = visits[turn]
        at = _asker_and_lanes(visits[turn])[1]
        prefetch(children, at)
        for side in range(4):
            prefetch(sides, at * uint64(4) + uint64(side * LANES))


@step
def _test(sides: Floats, boxes: Floats, batch: Bits, hits: Bits) -> None:
    for turn in range(uint64(len(batch))):
        asker, at = _asker_and_lanes(batch[turn])
        x0, y0, x1, y1 = boxes[asker, 0], boxes[asker, 1], boxes[asker, 2], boxes[asker, 3]
        hits[turn] = overlapping(sides, at * uint64(4), uint64(LANES), x0, y0, x1, y1)


@step
def _filter(layers: Bits, masks: Bits, layer: Bits, mask: Bits, batch: Bits, hits: Bits) -> None:
    for turn in range(uint64(len(batch))):
        asker, at = _asker_and_lanes(batch[turn])
        hits[turn] &= meeting(layers, masks, at, layer[asker], mask[asker])


@step
def _descend(
    children: Children, batch: Bits, hits: Bits, keys: Bits, found: int, visits: Bits, waiting: int
) -> tuple[int, int]:
    """Emit the bodies that were hit and queue the nodes. Returns the new `found` and `waiting`."""
    for turn in range(uint64(len(batch))):
        asker, at = _asker_and_lanes(batch[turn])
        below = load(children, at, LANES)
        bodies = bits(below >= BODY)
        askers, below = splat(uint32(asker), LANES), hits_first(below, hits[turn]) & BODY - 1
        found = emit_block(keys, found, askers, below, hits[turn] & bodies)
        waiting = emit_block(visits, waiting, askers, below, hits[turn] & ~bodies)
    return found, waiting


@kernel
def probe(
    table: tuple[Floats, Children, Bits, Bits, Ints, Ints],
    lattice: Floats,
    entries: Entries,
    boxes: Floats,
    layer: Bits,
    mask: Bits,
    arena: Ints,
    filtered: bool,
    start: int,
    stop: int,
    keys: Bits,
    limit: int,
) -> int:
    """Emit [row of `boxes`, static row] for rows `start` to `stop`, and count them.

    `arena` has one value for all or one each. `layer` and `mask` have one each, and are read if `filtered`.
    """
    sides, children, layers, masks, arenas, roots = table
    # A visit is a pair key too: the box's row, then the node.
    visits, batch = np.empty(_BATCH * LANES * (MAX_HEIGHT + 2), np.uint64), np.empty(_BATCH, np.uint64)
    hits, found = np.empty(_BATCH, np.uint64), uint64(0)
    for first in range(start, stop, _BATCH):
        seeds = 0
        for row in range(first, min(first + _BATCH, stop)):
            own, shared = roots_for(arenas, roots, arena[min(row, len(arena) - 1)])
            seeds = emit(visits, seeds, row, shortcut(lattice, entries, boxes, row, own), own != NO_ROOT)
            seeds = emit(
                visits, seeds, row, shortcut(lattice, entries, boxes, row, shared), shared != NO_ROOT
            )
        waiting = uint64(seeds)
        while waiting and found <= uint64(limit):
            taken = min(waiting, uint64(_BATCH))
            waiting -= taken
            _fetch(sides, children, visits[waiting:], batch[:taken])
            _test(sides, boxes, batch[:taken], hits)
            if filtered:
                _filter(layers, masks, layer, mask, batch[:taken], hits)
            found, waiting = _descend(children, batch[:taken], hits, keys, found, visits, waiting)
    return int64(found)
