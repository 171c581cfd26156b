"""Sorts the constraints into blocks that fit the cache, and colours each block's into batches.

A block holds whole islands that take the same substeps, so threads can solve blocks side by side. Constraints
of one colour share no movable body, so they can be solved in the lanes of a vector.
"""

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.batches import LANES
from mini2d._dynamics.islands import is_constrained, joint_places
from mini2d._dynamics.softness import MOST_SUBSTEPS
from mini2d._dynamics.workspace import NOTHING, Scratch, Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Record, Rows
from mini2d._runtime.vector import lowest_bit
from mini2d._spatial.collect import halves_of

BLOCK_SIZE = 512  # constraints, past which a block takes no more islands
BLOCK_KINDS = 2 * (MOST_SUBSTEPS + 1)  # by substeps, with and without rotation
COLOURS = 64  # that fit in a word. A constraint that finds them all taken follows its bodies' others.

_OPEN_BLOCKS = np.dtype([("numbers", "i4", BLOCK_KINDS)])


@inline
def _block_for(work: Workspace, island: Record, open_blocks: Rows) -> int:
    kind = 2 * island.substeps + island.rotates
    if open_blocks[kind] == NOTHING or work.blocks[open_blocks[kind]].size >= BLOCK_SIZE:
        open_blocks[kind], block = work.block_count, work.blocks[work.block_count]
        block.substeps, block.rotates, block.size = island.substeps, island.rotates, 0.0
        block.bodies = block.contacts = block.joints = 0
        work.block_count += 1
    work.blocks[open_blocks[kind]].size += island.constraints
    return int64(open_blocks[kind])


@bare_kernel
def form_blocks(bodies: Bodies, work: Workspace) -> None:
    """Put each island in a block, and counting-sort the bodies, contacts and joints by block."""
    nodes, blocks, open_blocks = work.nodes, work.blocks, local(_OPEN_BLOCKS).numbers
    for kind in range(BLOCK_KINDS):
        open_blocks[kind] = NOTHING

    # Count what each block holds. Of a constraint's two ends, at least one is in a block.
    work.block_count, nodes[bodies.mover_count].block = 0, NOTHING
    for place in range(bodies.mover_count):
        node, root = nodes[place], uint64(work.roots[place])
        node.block = NOTHING
        if is_constrained(bodies, work, place):
            is_root = root == uint64(place)
            node.block = _block_for(work, work.islands[root], open_blocks) if is_root else nodes[root].block
            blocks[uint64(node.block)].bodies += 1
    for index in range(work.contact_count):
        a, b = halves_of(work.links[index])
        work.owners[index] = max(nodes[a].block, nodes[b].block)
    for index in range(work.contact_count):
        if work.owners[index] != NOTHING:
            blocks[uint64(work.owners[index])].contacts += 1
    for index in range(bodies.joint_count):
        one, other = joint_places(bodies, bodies.joints[index])
        work.joint_blocks[index] = number = max(nodes[one].block, nodes[other].block)
        if number != NOTHING:
            blocks[number].joints += 1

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
    for place in range(bodies.mover_count):
        if nodes[place].block != NOTHING:
            block = blocks[uint64(nodes[place].block)]
            work.bodies_by_block[uint64(block.first_body + block.bodies)] = place
            block.bodies += 1
            nodes[place].solver_index = block.bodies
    for index in range(work.contact_count):
        if work.owners[index] != NOTHING:
            block = blocks[uint64(work.owners[index])]
            work.contacts_by_block[uint64(block.first_contact + block.contacts)] = index
            block.contacts += 1
    for index in range(bodies.joint_count):
        if work.joint_blocks[index] != NOTHING:
            block = blocks[uint64(work.joint_blocks[index])]
            work.joints_by_block[uint64(block.first_joint + block.joints)] = index
            block.joints += 1


@bare_kernel
def colour_constraints(scratch: Scratch, pairs: Bits, slots: Rows) -> int:
    """Give each pair of solver bodies a slot, greedily, and return the number of batches."""
    taken, levels, starts, colours = scratch.taken, scratch.levels, scratch.starts, int64(0)
    for body in range(scratch.body_count):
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
        slots[at], colours = colour, max(colours, colour + 1)

    # Counting-sort by colour, with each colour rounded up to whole batches.
    for colour in range(colours):
        starts[colour] = 0
    for at in range(len(slots)):
        starts[uint64(slots[at])] += 1
    batches = int64(0)
    for colour in range(colours):
        size, starts[colour] = starts[colour], batches * LANES
        batches += (size + LANES - 1) // LANES
    for at in range(len(slots)):
        own = uint64(slots[at])
        slots[at] = starts[own]
        starts[own] += 1
    scratch.colour_count = colours
    return batches
