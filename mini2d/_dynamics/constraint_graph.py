"""Sorts the constraints into blocks that fit the cache, and colours each block's into batches.

A block holds whole islands that take the same substeps, so threads can solve blocks side by side. Constraints
of one colour share no movable body, so they can be solved in the lanes of a vector.
"""

import numpy as np
from numba import int64, uint32, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.islands import MOST_SUBSTEPS, link_of
from mini2d._dynamics.workspace import NOTHING, Batches, Scratch, Workspace
from mini2d._runtime.batches import BATCH, Batch, Places, gather_xy, lanes_of, prefetch_record, scatter_xy
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Record, Records, Rows
from mini2d._runtime.vector import Vector, load, lowest_bit, prefetch
from mini2d._spatial.collect import halves_of

BLOCK_SIZE = 512  # constraints, past which a block takes no more islands
BLOCK_KINDS = 2 * (MOST_SUBSTEPS + 1)  # by substeps, with and without rotation
COLOURS = 64  # that fit in a word. A constraint that finds them all taken follows its bodies' others.

_OPEN_BLOCKS = np.dtype([("numbers", "i4", BLOCK_KINDS)])
_AHEAD = 4  # batches between a prefetch and its use
_ANGLE = uint64(2)  # in a solver body's row

Ends = tuple[Places, Places]  # where the rows of a batch's solver bodies start: a's, and b's


@inline
def end_place(slot: int, end: int) -> int:
    """Where in `ends` a slot has its a, for `end` 0, or its b."""
    return uint64((slot >> 2) * (2 * BATCH) + end * BATCH + (slot & 3))


@inline
def ends_of(batches: Batches, number: int) -> Ends:
    ends = batches.ends[uint64(number * (2 * BATCH)) :]
    a = uint64(ends[0]), uint64(ends[1]), uint64(ends[2]), uint64(ends[3])
    return a, (uint64(ends[4]), uint64(ends[5]), uint64(ends[6]), uint64(ends[7]))


@inline
def is_busy(batches: Batches, number: int) -> Vector:
    """Which lanes of a batch have a constraint."""
    start = number * (2 * BATCH)
    return (load(batches.ends, start, BATCH) | load(batches.ends, start + BATCH, BATCH)) != 0


@inline
def fetch_ahead(bodies: Bodies, batches: Batches, number: int, records: Records, links: Bits) -> None:
    """Start loading the constraints and movers of a later batch, which lie far apart in memory."""
    for index in lanes_of(load(batches.order, min(number + _AHEAD, batches.count - 1) * BATCH, BATCH)):
        prefetch_record(records[index])
        prefetch(links, int64(index))
    for index in lanes_of(load(batches.order, min(number + _AHEAD // 2, batches.count - 1) * BATCH, BATCH)):
        for place in halves_of(links[index]):
            prefetch(bodies.movers, int64(place))


@inline
def _angles_at(at: Places) -> Places:
    return at[0] + _ANGLE, at[1] + _ANGLE, at[2] + _ANGLE, at[3] + _ANGLE


@inline
def gather_angles(rows: Floats, at: Places) -> Vector:
    return gather_xy(rows, _angles_at(at))[0]


@inline
def scatter_angles(rows: Floats, at: Places, angles: Vector) -> None:
    """The spare beside each angle gets a copy, which nothing reads."""
    scatter_xy(rows, _angles_at(at), angles, angles)


@inline
def shift_rows(rows: Floats, ends: Ends, batch: Batch, x: Vector, y: Vector) -> None:
    """Apply an impulse to each b, and its opposite to a."""
    (ax, ay), (bx, by) = gather_xy(rows, ends[0]), gather_xy(rows, ends[1])
    inverse_a, inverse_b = batch.inverse_mass_a, batch.inverse_mass_b
    scatter_xy(rows, ends[0], ax - inverse_a * x, ay - inverse_a * y)
    scatter_xy(rows, ends[1], bx + inverse_b * x, by + inverse_b * y)


@inline
def turn_rows(rows: Floats, ends: Ends, batch: Batch, on_a: Vector, on_b: Vector) -> None:
    """Apply angular impulses, that turn each a back and each b on."""
    a = gather_angles(rows, ends[0]) - batch.inverse_inertia_a * on_a
    b = gather_angles(rows, ends[1]) + batch.inverse_inertia_b * on_b
    scatter_angles(rows, ends[0], a)
    scatter_angles(rows, ends[1], b)


@inline
def _choose_block(work: Workspace, island: Record, open_blocks: Rows) -> None:
    kind = 2 * island.substeps + island.rotates
    block = work.blocks[max(open_blocks[kind], 0)]
    if open_blocks[kind] == NOTHING or block.contacts + block.joints >= BLOCK_SIZE:
        open_blocks[kind], block = work.block_count, work.blocks[work.block_count]
        block.substeps, block.rotates = island.substeps, island.rotates
        block.bodies = block.contacts = block.joints = 0
        work.block_count += 1
    island.block = open_blocks[kind]
    block.bodies += island.bodies
    block.contacts += island.contacts
    block.joints += island.joints


@bare_kernel
def form_blocks(bodies: Bodies, work: Workspace) -> None:
    """Put each island in a block, and counting-sort the bodies, contacts and joints by block."""
    blocks, islands, open_blocks = work.blocks, work.islands, local(_OPEN_BLOCKS).numbers
    for kind in range(BLOCK_KINDS):
        open_blocks[kind] = NOTHING
    work.block_count = 0
    for root in work.island_roots[: work.island_count]:
        _choose_block(work, islands[uint64(root)], open_blocks[:])

    # Give each block its share of the three lists.
    body_count = contact_count = joint_count = work.largest_block = 0
    for block in blocks[: work.block_count]:
        block.first_body, block.first_contact, block.first_joint = body_count, contact_count, joint_count
        body_count += block.bodies
        contact_count += block.contacts
        joint_count += block.joints
        work.largest_block = max(work.largest_block, block.bodies + block.contacts + block.joints)
        block.bodies = block.contacts = block.joints = 0

    # Fill them.
    for place in range(uint64(bodies.mover_count)):
        if work.nodes[place].is_constrained:
            block = blocks[uint64(islands[uint64(work.roots[place])].block)]
            work.bodies_by_block[uint64(block.first_body + block.bodies)] = place
            block.bodies += 1
            work.nodes[place].solver_index = block.bodies
    nowhere = link_of(bodies.mover_count, bodies.mover_count)
    for index in range(uint64(work.contact_count)):
        if work.links[index] != nowhere:
            a, b = halves_of(work.links[index])
            root = work.roots[a if work.nodes[a].is_movable else b]
            block = blocks[uint64(islands[uint64(root)].block)]
            work.contacts_by_block[uint64(block.first_contact + block.contacts)] = index
            block.contacts += 1
    for index in range(uint64(bodies.joint_count)):
        if work.joint_islands[index] != NOTHING:
            block = blocks[uint64(islands[uint64(work.joint_islands[index])].block)]
            work.joints_by_block[uint64(block.first_joint + block.joints)] = index
            block.joints += 1


@bare_kernel
def colour_constraints(scratch: Scratch, indices: Rows, batches: Batches) -> bool:
    """Give each of `scratch.pairs` a slot, greedily. Returns False if `batches.count` batches do not fit."""
    taken, levels, starts, count = scratch.taken, scratch.levels, scratch.starts, int64(0)
    pairs, colours = scratch.pairs[: len(indices)], batches.slots[: len(indices)]
    for body in range(scratch.body_count if len(indices) else 0):
        taken[body], levels[body] = 0, COLOURS

    # Take the lowest colour that neither body has. Solver body 0 never moves, so it may be in every lane.
    for at in range(len(pairs)):
        a, b = halves_of(pairs[at])
        taken_a, taken_b = taken[a], taken[b]
        free = ~(taken_a | taken_b) & ((taken_a | taken_b) + uint64(1))
        taken[a], taken[b], colour = taken_a | free, taken_b | free, int64(lowest_bit(free))
        if not free:
            colour = int64(max(levels[a], levels[b]))
            levels[a] = levels[b] = colour + 1
            levels[0] = COLOURS
        taken[0] = 0
        colours[at], count = colour, max(count, colour + 1)

    # Count each colour, and round it up to whole batches.
    for colour in range(count):
        starts[colour] = 0
    for at in range(len(colours)):
        starts[uint64(colours[at])] += 1
    batches.count = 0
    for colour in range(count):
        size, starts[colour] = starts[colour], batches.count * BATCH
        batches.count += (size + BATCH - 1) // BATCH
    if batches.count * BATCH > len(batches.order):
        return False

    # Hand out the slots, and fill the idle ones.
    for at in range(len(colours)):
        colour = int64(colours[at])
        colours[at] = starts[uint64(colour)]
        starts[uint64(colour)] += 1
    for at in range(len(colours)):
        slot, (a, b) = int64(uint32(colours[at])), halves_of(pairs[at])
        batches.order[slot] = indices[at]
        batches.ends[end_place(slot, 0)] = int64(a) * scratch.width
        batches.ends[end_place(slot, 1)] = int64(b) * scratch.width
    for colour in range(count):
        idle = int64(starts[colour])
        for slot in range(idle, (idle + BATCH - 1) & -BATCH):
            batches.order[slot] = batches.order[idle & -BATCH]
            batches.ends[end_place(slot, 0)] = batches.ends[end_place(slot, 1)] = 0
    return True
