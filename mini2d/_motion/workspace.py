"""`Workspace`: motion's working memory, kept for the next call. It holds nothing that a save needs."""

from typing import Annotated

import numpy as np

from mini2d._collision.bodies import ContactRecords
from mini2d._motion.batches import FIELDS
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import Array, BitMask, Bits, Boxes, Bytes, Floats, Ints, Layout, Records, Rows

# Two shapes that touch, or may within the step, as a line that their bodies must not cross. Its impulses are
# per unit of reduced mass and of time, so they start the next step's search whatever its length.
CONSTRAINT = np.dtype(
    [
        ("key", "u8"),  # of the shapes
        ("a", "u4"),  # places in `movers`
        ("b", "u4"),
        ("nx", "f8"),  # from a to b
        ("ny", "f8"),
        ("gap", "f8"),  # inf once it is cut
        ("friction", "f8"),
        ("normal_impulse", "f8"),
        ("tangent_impulse", "f8"),
        ("softness", "f8"),  # its depth at rest over its impulse, or 0 if it is new
    ],
    align=True,
)

# What the solver knows of a mover, in one cache line.
MEMBER = np.dtype(
    [
        ("root", "u4"),  # the place of its island's first member
        ("degree", "u4"),  # its constraints
        ("block", "i4"),  # or -1 if it is free or cannot be pushed
        ("seat", "i4"),
        ("inverse_mass", "f8"),
        ("min_extent", "f8"),  # inf if it cannot be pushed
        ("push_x", "f8"),  # its acceleration from the old impulses
        ("push_y", "f8"),
        ("load", "f8"),  # the greatest of those
        ("softness", "f8"),  # of the constraint that has that
    ],
    align=True,
)
ISLAND = np.dtype(
    [
        *[(name, "f8") for name in ("constraints", "weight", "lightest", "heaviest", "min_extent", "load")],
        ("stir", "f8"),  # about how far its members' predicted moves differ
        ("shove", "f8"),  # the same, of those that do not bounce
        ("strain", "f8"),  # the sum of mass times the square of the acceleration from the old impulses,
        ("allowance", "f8"),  # and what gravity and speed could explain of that
        ("trust", "f8"),  # the share of its old impulses that it starts from
        ("pull", "f8"),  # the square of the strongest gravity
        ("softness", "f8"),  # that its constraints tend to
        ("natural", "f8"),  # the softness that its substeps would give
        ("ease", "f8"),  # how much a change of softness may change a depth in this step
        ("temper", "i8"),
        ("substeps", "i8"),
    ],
    align=True,
)
BLOCK = np.dtype(
    [
        *[
            (name, "i8")
            for name in ("substeps", "group_stop", "first_seat", "seats", "first_batch", "batches")
        ],
        ("guests", "i8"),  # the last of its seats, which hold platforms
        ("first", "i8"),  # of its constraints in `order`
        ("count", "i8"),
        ("bouncy", "i8"),
        ("temper", "i8"),
        ("size", "f8"),  # about its constraints, before they are counted
    ],
    align=True,
)

# A flying body's next hit, which stands only while its target has been hit `target_hits` times.
FLIGHT = np.dtype(
    [
        ("since", "f8"),  # when it set out on its present path
        ("time", "f8"),
        ("nx", "f8"),
        ("ny", "f8"),
        ("sunk", "f8"),  # how far it may have sagged into a floor
        ("target", "i8"),  # a shape, and the bullet's own that meets it
        ("own", "i8"),
        ("target_hits", "i8"),
        ("hits", "i8"),
        ("is_spent", "i8"),
    ]
)

# The marks of a mover: to be held back, off its predicted path, to be traced, bent by a hit, deep in a
# static shape, and on its way out through others.
HELD, DEFLECTED, UNSURE, BENT, DEEP, DIGGING = 1, 2, 4, 8, 16, 32

PUSHED = 2.0  # in place of a time that is not known

Constraints = Annotated[Records, Layout(CONSTRAINT)]
Members = Annotated[Records, Layout(MEMBER)]
Islands = Annotated[Records, Layout(ISLAND)]
Blocks = Annotated[Records, Layout(BLOCK)]
Flights = Annotated[Records, Layout(FLIGHT)]
Batches = Annotated[Array, Layout(np.float64, (FIELDS, LANES))]
Ends = Annotated[Array, Layout(np.uint32, (2, LANES))]


@struct
class Workspace(Struct):
    mover_room: int  # the numbers of movers and of candidate pairs that the arrays are fit for
    pair_room: int
    substeps: int  # that every island takes, or 0 to choose

    # By mover.
    discs: Floats
    first: Rows  # of its chain of constraints with what may have seams: compounds, and all that is not pushed
    marks: Bytes
    members: Members
    islands: Islands
    states: Boxes  # x, y, vx, vy, first at the end of the step, and once it is on trial at its start
    is_crowded: bool
    has_held: bool
    has_deflected: bool

    # By constraint. Some are cut.
    constraint_count: int
    constraints: Constraints
    after: Rows  # the next in a chain, or -1
    links: Bits  # its two places as a key
    times: Floats  # the share of the step at which it first bounced, or PUSHED, or inf
    totals: Floats  # the change of speed along the normal that it has made in this step

    # The constraints by block, and the bodies by seat.
    block_count: int
    blocks: Blocks
    order: Rows
    pairs: Bits  # the two seats as a key
    slots: Rows
    bouncy: Rows  # places in `order`
    starts: Rows  # of colours
    seat_count: int
    seated: Rows  # places
    taken: Bits  # colours
    levels: Rows  # the first colour past those that is free
    state: Boxes  # vx, vy, dx, dy
    memory: Boxes
    batch_count: int
    batches: Batches
    ends: Ends
    pushed: Bits  # by batch: the lanes that have pushed

    # Flights, by mover.
    lists_flights: bool  # the candidates are those of whole paths, also for bullets
    has_triggers: bool
    flights: Flights
    heats: Ints  # a tournament for the earliest hit
    impact_count: int
    impacts: ContactRecords  # of flights

    masks: BitMask  # every mask bit of the bullets
