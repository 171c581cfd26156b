"""`Workspace`: motion's working memory, kept for the next call. It holds nothing that a save needs."""

from typing import Annotated

import numpy as np

from mini2d._collision.bodies import ContactRecords
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import BitMask, Boxes, Floats, Ints, Layout, Records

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
        ("total", "f8"),  # the change of speed along the normal that it has made in this step
    ],
    align=True,
)

PUSHED = 2.0  # in place of a time that is not known

# What one character is to do, and then what came of it.
CHARACTER = np.dtype(
    [
        ("row", "i8"),
        ("floor", "i8"),  # the row that it stands on, or -1: before the call, and then after it
        ("hit", "i8"),
        ("wish", "f8", 2),
        ("up", "f8", 2),
        ("carry", "f8", 2),  # how far its floor has gone since the last call
        ("normal", "f8", 2),
        ("on_floor", "?"),
        ("on_wall", "?"),
        ("on_ceiling", "?"),
    ],
    align=True,
)
Constraints = Annotated[Records, Layout(CONSTRAINT)]
Characters = Annotated[Records, Layout(CHARACTER)]


@struct
class Workspace(Struct):
    mover_room: int  # the numbers of movers and of candidate pairs that the arrays are fit for
    pair_room: int
    substeps: int  # that every island takes, or 0 to choose
    constraint_count: int
    constraints: Constraints
    times: Floats  # by constraint: the share of the step at which it first bounced, or PUSHED, or inf
    room: Floats  # for the discs, and then the solver's batches
    chains: Ints
    states: (
        Boxes  # by mover: x, y, vx, vy, first at the end of the step, and once it is on trial at its start
    )
    has_impacts: bool  # among the contacts, which are then out of order
    impact_count: int
    impacts: ContactRecords  # of bullets, in order of time
    characters: Characters
    masks: BitMask  # every mask bit of the bullets or the characters
