"""`Entries`: a list of boxes that is read eight at a time. Tables and pending lists are both made of it.

A tag is a row, by which the owner knows a box, plus flags. A box that reaches into a cell from an earlier
one is a guest there, and a search that began in that earlier cell skips it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ALL, ANY_ARENA, MAX_BODIES
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import NO_BITS, Array, BitMask, Bits, Boxes, Floats, Ints, Words
from mini2d._runtime.vector import bits, load, prefetch, store

ROW = MAX_BODIES - 1
SLANTED, GUEST_X, GUEST_Y = 1 << 28, 1 << 29, 1 << 30
PADDING = LANES  # a block may be loaded from the last entry on

# A slab is a unit normal, and the range along it that a long slanted shape keeps to.
NO_SLAB = 0.0, 0.0, -math.inf, math.inf


class Filter(NamedTuple):
    """Which entries a query may find."""

    arena: int
    mask: Any  # uint64, against their layers
    layer: Any  # uint64, against their masks if `is_mutual`
    is_mutual: bool


@struct
class Entries(Struct):
    """The arrays go on for `PADDING` past `size`. Those after `tags` are empty unless they are needed."""

    size: int
    boxes: Boxes
    tags: Words
    layers: Bits
    masks: Bits
    arenas: Ints
    slabs: Boxes
    has_slanted: bool
    # The bits that all entries have. A filter that these satisfy need not read the others.
    common_layers: BitMask
    common_masks: BitMask


def new_entries(capacity: int, *optional: str) -> Entries:
    """An empty list, with room in `boxes`, `tags` and the `optional` arrays."""
    entries = Entries(common_layers=ALL, common_masks=ALL)
    entries.resize(capacity + PADDING, "boxes", "tags", *optional)
    return entries


def entries_of(boxes: Floats, **filters: Array) -> Entries:
    """Boxes, tagged with their rows, to build a table from. It shares the arrays, so it has no padding."""
    layers, masks = (int(np.bitwise_and.reduce(filters.get(name, NO_BITS))) for name in ("layers", "masks"))
    tags = np.arange(len(boxes), dtype=np.uint32)
    return Entries(
        size=len(boxes), boxes=boxes, tags=tags, common_layers=layers, common_masks=masks, **filters
    )


@inline
def copy_entry(source: Entries, at: int, target: Entries, to: int, flags: int) -> None:
    """Copy all that `target` has arrays for, and add `flags` to the tag."""
    at, to = uint64(at), uint64(to)
    store(target.boxes, 4 * to, load(source.boxes, 4 * at, 4))
    target.tags[to] = source.tags[at] | flags
    if len(target.layers):
        target.layers[to], target.masks[to] = source.layers[at], source.masks[at]
    if len(target.arenas):
        target.arenas[to] = source.arenas[at]
    if len(target.slabs):
        store(target.slabs, 4 * to, load(source.slabs, 4 * at, 4))


@inline
def fetch_block(entries: Entries, start: int) -> None:
    prefetch(entries.tags, start)
    for entry in range(0, LANES + 1, 2):
        prefetch(entries.boxes, 4 * (start + entry))


@inline
def admitted(entries: Entries, at: int, wanted: Filter) -> int:
    """A bit for each entry of a block that passes the filter. Only a pending list mixes arenas."""
    passed = uint64(255)
    if not wanted.mask & entries.common_layers:
        passed &= bits(load(entries.layers, at, LANES) & wanted.mask != 0)
    if wanted.is_mutual and not wanted.layer & entries.common_masks:
        passed &= bits(load(entries.masks, at, LANES) & wanted.layer != 0)
    if len(entries.arenas) and wanted.arena != ANY_ARENA:
        arenas = load(entries.arenas, at, LANES)
        passed &= bits((arenas == wanted.arena) | (arenas == ANY_ARENA))
    return passed
