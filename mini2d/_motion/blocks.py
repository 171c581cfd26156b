"""Blocks: shares of the solver's work that fit the cache, and that threads can take side by side.

Small islands with the same substeps are packed into a block, whole. A giant island is cut into tiles by where
its bodies lie, and the constraints between tiles make one more block, its border. Together those are a group,
which goes through the substeps in lockstep. A block's bodies sit side by side in the solver's state.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._motion.islands import is_member
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record
from mini2d._runtime.vector import lowest_bit
from mini2d._spatial.collect import halves_of

COLOURS = 64
PACKED, _TILE, _GIANT = 2048, 3072, 8192  # constraints
_SIDE = 64  # cells along a giant's longer side

_OPEN = np.dtype([("blocks", "i8", (4, 9))])  # by temper and by the logarithm of the substeps


@part
def _new_block(work: Workspace, island: Record) -> int:
    number, block = work.block_count, work.blocks[work.block_count]
    block.substeps, block.temper, block.size = island.substeps, island.temper, 0.0
    block.group_stop = work.block_count = number + 1
    block.seats, block.count = 1, 0  # the first seat is for all static bodies
    return number


@bare_kernel
def pack_islands(bodies: Bodies, work: Workspace) -> int:
    """Put the small islands in blocks. Count the giants, whose blocks are given as -2, -3 and so on."""
    filling, giants, work.block_count = local(_OPEN).blocks, 0, 0
    for kind in range(filling.size):
        filling[kind & 3, kind >> 2] = -1
    for place in range(bodies.mover_count):
        member = work.members[place]
        if not is_member(member):
            continue
        island = work.islands[member.root]
        if member.root != place:
            member.block = work.members[member.root].block
        elif island.constraints > _GIANT:
            member.block, giants = -2 - giants, giants + 1
        else:
            pace = island.temper, int64(lowest_bit(uint64(island.substeps)))
            if filling[pace] < 0 or work.blocks[filling[pace]].size >= PACKED:
                filling[pace] = _new_block(work, island)
            member.block = filling[pace]
            work.blocks[member.block].size += island.constraints
    return giants


@inline
def _spread_bits(cell: int) -> int:
    cell = (cell | cell << 4) & 0x0F0F
    cell = (cell | cell << 2) & 0x3333
    return (cell | cell << 1) & 0x5555


@kernel
def cut_giants(bodies: Bodies, work: Workspace, giants: int) -> None:
    """A tile is a run of cells in Z order."""
    members, position, rows = work.members, bodies.position, bodies.mover_rows
    bounds, roots = np.full((giants, 4), math.inf), np.empty(giants, np.int64)
    for place in range(bodies.mover_count):
        giant = -2 - members[place].block
        if giant >= 0:
            roots[giant], box = members[place].root, bounds[giant]
            x, y = position[uint64(rows[place]), 0], position[uint64(rows[place]), 1]
            box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), min(box[2], -x), min(box[3], -y)
    for giant in range(giants):
        side = max(-bounds[giant, 2] - bounds[giant, 0], -bounds[giant, 3] - bounds[giant, 1], 1e-290)
        bounds[giant, 2] = (_SIDE - 0.5) / side

    cells = np.zeros((giants, _SIDE * _SIDE), np.int32)  # first the ends of constraints, and then the block
    for place in range(bodies.mover_count):
        member, row = members[place], uint64(rows[place])
        giant = -2 - member.block
        if giant >= 0:
            column = int64((position[row, 0] - bounds[giant, 0]) * bounds[giant, 2])
            line = int64((position[row, 1] - bounds[giant, 1]) * bounds[giant, 2])
            member.seat = _spread_bits(column) | _spread_bits(line) << 1
            cells[giant, member.seat] += member.degree
    for giant in range(giants):
        island, first, ends = work.islands[roots[giant]], work.block_count, 2 * _TILE
        for cell in range(_SIDE * _SIDE):
            if ends >= 2 * _TILE and cells[giant, cell]:
                _new_block(work, island)
                ends = 0
            ends, cells[giant, cell] = ends + cells[giant, cell], work.block_count - 1
        for number in range(first, _new_block(work, island)):
            work.blocks[number].group_stop = work.block_count
    for place in range(bodies.mover_count):
        member = members[place]
        if member.block < -1:
            member.block = cells[-2 - member.block, member.seat]


@bare_kernel
def seat_members(bodies: Bodies, work: Workspace) -> bool:
    """Sort bodies and constraints by block, unless the state has too few seats for `work.seat_count`."""
    members, blocks, still = work.members, work.blocks, uint64(bodies.mover_count)
    for place in range(bodies.mover_count):
        member = members[place]
        if member.block >= 0:
            member.seat = blocks[member.block].seats
            blocks[member.block].seats += 1
    for number in range(work.block_count):
        blocks[number].guests = 0
    for index in range(work.constraint_count):
        a, b = halves_of(work.links[index])
        one, two = members[a].block, members[b].block
        home = max(one, two)
        if one != two:
            if min(one, two) >= 0:
                home = blocks[home].group_stop - 1
            elif max(a, b) != still:  # each constraint has its own copy of a platform
                blocks[home].guests += 1
        work.slots[index] = home
    for index in range(work.constraint_count):
        if work.slots[index] >= 0:
            blocks[work.slots[index]].count += 1

    seats = constraints = int64(0)
    for number in range(work.block_count):
        block = blocks[number]
        block.first_seat, block.first = seats, constraints
        seats, constraints, block.count = seats + block.seats + block.guests, constraints + block.count, 0
    work.seat_count = seats
    if seats > len(work.seated):
        return False
    for place in range(bodies.mover_count):
        member = members[place]
        if member.block >= 0:
            member.seat += blocks[member.block].first_seat
            work.seated[member.seat] = place
    for index in range(work.constraint_count):
        if work.slots[index] >= 0:
            block = blocks[work.slots[index]]
            work.order[uint64(block.first + block.count)] = index
            block.count += 1
    return True


@inline
def _seat_of(work: Workspace, block: Record, place: int, still: int) -> int:
    if work.members[place].block >= 0:
        return uint64(work.members[place].seat)
    if place == still:
        return uint64(block.first_seat)
    seat = uint64(block.first_seat + block.seats)
    work.seated[seat], block.seats = place, block.seats + 1
    return seat


@bare_kernel
def colour_block(bodies: Bodies, work: Workspace, number: int) -> None:
    """Give each constraint a slot, batch times LANES plus lane, so no batch has a pushable body twice."""
    block, still, taken, levels = work.blocks[number], uint64(bodies.mover_count), work.taken, work.levels
    first, stop, ground = block.first, block.first + block.count, uint64(block.first_seat)
    order, pairs, slots = work.order[first:stop], work.pairs[first:stop], work.slots[first:stop]
    work.seated[ground], used = still, int64(0)
    for at in range(len(order)):
        a, b = halves_of(work.links[uint64(order[at])])
        a, b = _seat_of(work, block, a, still), _seat_of(work, block, b, still)
        pairs[at] = a << uint64(32) | b
    for pair in pairs:
        for seat in halves_of(pair):
            taken[seat], levels[seat] = 0, COLOURS
    for at in range(len(pairs)):
        a, b = halves_of(pairs[at])
        taken_a, taken_b = taken[a], taken[b]
        free = ~(taken_a | taken_b) & ((taken_a | taken_b) + uint64(1))
        taken[a], taken[b], colour = taken_a | free, taken_b | free, int64(lowest_bit(free))
        if not free:  # it follows all that its bodies have so far
            colour = int64(max(levels[a], levels[b]))
            levels[a] = levels[b] = colour + 1
        taken[ground], levels[ground] = 0, COLOURS
        slots[at], used = colour, max(used, colour + 1)

    starts = work.starts[first + COLOURS * number :]
    for colour in range(used):
        starts[colour] = 0
    for at in range(len(slots)):
        starts[uint64(slots[at])] += 1
    block.batches = 0
    for colour in range(used):
        size, starts[colour] = starts[colour], block.batches * LANES
        block.batches += (size + LANES - 1) // LANES
    for at in range(len(slots)):
        own = uint64(slots[at])
        slots[at] = starts[own]
        starts[own] += 1


@bare_kernel
def place_batches(work: Workspace) -> bool:
    """Give each coloured block its batches, and say whether there is room for `work.batch_count`."""
    work.batch_count = 0
    for number in range(work.block_count):
        work.blocks[number].first_batch = work.batch_count
        work.batch_count += work.blocks[number].batches
    return work.batch_count <= len(work.batches)
