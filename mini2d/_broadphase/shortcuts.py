"""A grid of entry points into a table, which makes a small query cost the same however large the level is.

Each cell gets a node of its own, whose children are the smallest subtrees that hold everything in or
near the cell. A box that begins in the cell and is no larger than a third of it starts from there.
"""

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Floats
from mini2d._blocks import LANES
from mini2d._broadphase.table import BODY, Children, Table, clear_lane, empty_nodes
from mini2d._runtime.compile import inline, kernel, step
from mini2d._sweep.jobs import clamped

Entries = Children  # (rows, columns): the node to start from

_BODIES_PER_CELL = 48
_LEAST_BODIES = 4096  # a smaller table is at most four levels deep anyway
_PARTS = 3  # a cell's node reaches one part in this many beyond the cell

# A lattice is the x and y of the grid's corner, the parts of a cell per unit, and the root that it serves.
_NO_GRID = np.array([0.0, 0.0, 0.0, -2.0]), np.zeros((1, 1), np.uint32)


@inline
def _part(lattice: Floats, entries: Entries, axis: int, position: float) -> int:
    return clamped((position - lattice[axis]) * lattice[2], entries.shape[1 - axis] * _PARTS - 1.0)


@inline
def shortcut(lattice: Floats, entries: Entries, boxes: Floats, row: int, root: int) -> int:
    """The node from which `boxes[row]` finds all that it would find from `root`."""
    if root != lattice[3]:
        return root
    parts = uint64(_PARTS)
    column, line = (
        _part(lattice, entries, 0, boxes[row, 0]) // parts,
        _part(lattice, entries, 1, boxes[row, 1]) // parts,
    )
    right, top = _part(lattice, entries, 0, boxes[row, 2]), _part(lattice, entries, 1, boxes[row, 3])
    fits = (right <= column * parts + parts) & (top <= line * parts + parts)
    return int64(entries[line, column]) if fits else root


@step
def _near_children(
    sides: Floats,
    lattice: Floats,
    entries: Entries,
    node: int,
    cell: tuple[int, int],
    near: Children,
    count: int,
) -> int:
    """Append the lanes of `node` that reach the cell. Comparing parts, not coordinates, avoids rounding."""
    for slot in range(LANES):
        reaches = sides[node, 0, slot] < np.inf
        for axis in range(2):
            reaches &= (
                int64(_part(lattice, entries, axis, sides[node, axis, slot])) <= (cell[axis] + 1) * _PARTS
            )
            reaches &= (
                int64(_part(lattice, entries, axis, sides[node, axis + 2, slot])) >= cell[axis] * _PARTS
            )
        near[count] = node * LANES + slot
        count += reaches
    return count


@kernel
def _fill(nodes: tuple[Floats, Children, Bits, Bits], lattice: Floats, entries: Entries) -> None:
    sides, children, layers, masks = nodes
    near, root = np.empty(2 * LANES + 1, np.uint32), int64(lattice[3])
    for line in range(entries.shape[0]):
        for column in range(entries.shape[1]):
            count, turn = _near_children(sides, lattice, entries, root, (column, line), near, 0), 0
            while turn < count:  # open each subtree in turn, if its children still fit one node
                child = int64(children[near[turn] // LANES, near[turn] % LANES])
                opened = LANES + 2
                if not children[child, 0] & BODY:
                    opened = _near_children(sides, lattice, entries, child, (column, line), near, count)
                if opened > LANES + 1:
                    turn += 1
                else:
                    count = opened - 1
                    for later in range(turn, count):
                        near[later] = near[later + 1]
            node = int64(entries[line, column])
            for slot in range(LANES):
                clear_lane(sides, layers, masks, node, slot)
                children[node, slot] = root
            for slot in range(count):
                parent, source = near[slot] // LANES, near[slot] % LANES
                for side in range(4):
                    sides[node, side, slot] = sides[parent, side, source]
                children[node, slot] = children[parent, source]
                layers[node, slot], masks[node, slot] = layers[parent, source], masks[parent, source]


def add_shortcuts(table: Table, boxes: Floats, cell_size: float) -> tuple[Table, Floats, Entries]:
    """The table with a node for each cell added, then the lattice and the entries that `shortcut` takes."""
    if len(boxes) < _LEAST_BODIES or len(table.arenas) > 1:
        return table, *_NO_GRID
    # Outliers fall in the border cells.
    low, high = np.quantile(boxes[:: len(boxes) // 1021, :2], [0.002, 0.998], axis=0)
    (width, height), most = (high - low).tolist(), len(boxes) // _BODIES_PER_CELL
    side = max(cell_size, (width * height / most) ** 0.5, max(width, height) / most, 1e-200)
    columns, lines = int(width / side) + 1, int(height / side) + 1
    entries = np.arange(len(table.sides), len(table.sides) + lines * columns, dtype=np.uint32).reshape(
        lines, -1
    )
    lattice = np.array([*low, _PARTS / side, table.roots[-1]])
    nodes = empty_nodes(len(table.sides) + entries.size)
    sides, children, layers, masks = nodes
    used = len(table.sides)
    sides[:used], children[:used], layers[:used], masks[:used] = table[:4]
    _fill(nodes, lattice, entries)
    return Table(*nodes, table.arenas, table.roots), lattice, entries
