"""The step's working memory. It is kept for the next step, and holds nothing that a saved world needs.

A mover is a dynamic body that is awake, and its place is its index in `bodies.movers`. The place
`bodies.mover_count` stands for every other body. A body is immovable if it is static or has infinite mass.
"""

from typing import Annotated

import numpy as np

from mini2d._collision.bodies import CACHED_CONTACT, CachedContacts
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import (
    Array,
    BitMask,
    Bits,
    Boxes,
    Flags,
    Floats,
    Ints,
    Layout,
    Records,
    Rows,
    Words,
)
from mini2d._spatial.entries import Entries
from mini2d._spatial.table import ProxySet

NOTHING = -1  # in place of an index
MOST_ESCAPED = 96  # shapes to look up. Each scans all boxes, so more would cost as much as a search.

# A pair of shapes whose boxes overlap somewhere on their paths. If it `is_solid`, it has a contact plane that
# the two must not cross. The fields that the cache has too hold the last step's values until it is solved.
CONTACT = np.dtype(
    [
        *[(name, CACHED_CONTACT[name]) for name in CACHED_CONTACT.names or ()],
        ("is_passing", "?"),  # through a one-way body
        ("is_lifting", "?"),  # a platform whose position was written has come up into its rider
        ("a", "u4"),  # places
        ("b", "u4"),
        ("next", "i4"),  # in the list of a mover's contacts with surfaces
        ("slot", "i4"),  # its batch times BATCH, plus its lane
        ("separation", "f8"),  # at the start of the step
        ("known_gap", "f8"),  # the separation was then at least this far from 0, or 0 if that is not known
        ("island", "i4"),  # its root
        ("time", "f8"),  # the share of the step at which the two first pushed each other, or inf
        ("impulse", "f8"),  # summed over the step
        ("tangent_impulse", "f8"),
    ],
    align=True,
)

# What the constraint graph knows of a mover.
NODE = np.dtype(
    [
        ("first", "i4"),  # of its contacts with surfaces: immovable bodies, and compounds
        ("solver_index", "i4"),  # 0 if it has no constraint, or is immovable
        ("tension", "f8"),  # the greatest product of a joint's force and its arm
        ("is_movable", "?"),
        ("is_constrained", "?"),  # and movable
    ],
    align=True,
)

# A mover's way through the step, beyond what casts need to know.
PATH = np.dtype(
    [
        ("predicted_x", "f8"),  # its move in free flight
        ("predicted_y", "f8"),
        ("box", "f8", 4),  # the moves that its shapes' boxes have room for
        ("lift_x", "f8"),  # by a platform whose position was written
        ("lift_y", "f8"),
        ("bend_time", "f8"),  # when it was first pushed
        ("first_swept", "i4"),  # where its shapes start in `bodies.swept`
        ("is_deflected", "?"),  # off the predicted path
        ("is_carried", "?"),  # by a platform that moves, or a conveyor belt
        ("is_sunken", "?"),  # deep in a static shape,
        ("is_depenetrating", "?"),  # and on its way out through others
        ("is_stopped", "?"),  # the guard has found it a hit, which is in its flight
        ("may_hit", "?"),  # a bullet that may hit something
        ("is_bent", "?"),  # a bullet that has
    ],
    align=True,
)

# A strain, times the compliance, is the share of a body by which a constraint gives.
ISLAND = np.dtype(
    [
        *[(name, "i8") for name in ("bodies", "contacts", "joints", "block", "substeps")],
        *[(name, "f8") for name in ("weight", "lightest", "heaviest", "min_extent")],
        ("weight_x", "f8"),  # the sum of its bodies' weights as vectors,
        ("weight_y", "f8"),
        ("support_x", "f8"),  # and that of the forces from immovable bodies
        ("support_y", "f8"),
        ("top", "f8"),  # the range of its bodies' heights, times gravity
        ("bottom", "f8"),
        ("overlaps", "i8"),  # the number of contacts that overlap,
        ("strain", "f8"),  # and the sum of all strains
        ("pushes", "i8"),  # the number of contacts that push,
        ("depth", "f8"),  # and the sum of their depths, as shares of a body
        ("greatest_strain", "f8"),
        ("greatest_load", "f8"),
        ("shove", "f8"),  # the furthest that one movable body would push into another in this step
        ("joint_give", "f8"),  # the greatest strain that a unit of force puts on a joint
        ("joint_load", "f8"),  # the sum of the joints' forces,
        ("joint_strain", "f8"),  # and that of their strains, each times its force
        ("known_mass", "f8"),  # of the bodies that remember a compliance
        ("compliance", "f8"),  # 1 / (2 pi hertz) ** 2
        ("rest", "f8"),  # the least of its bodies'
        ("imbalance", "f8"),  # the sum of mass times the square of the acceleration from the warm start,
        ("allowance", "f8"),  # and how much of that gravity and speed could explain
        # For the solver.
        ("warm_start_time", "f8"),  # the last step's forces are taken to have acted so long
        *[(name, "f8") for name in ("bias_rate", "impulse_scale", "joint_bias_rate", "joint_impulse_scale")],
        ("weight_impulse", "f8"),  # what a contact under all the weight gives up in a substep
        ("rotates", "?"),  # it needs the solver with rotation
    ],
    align=True,
)

# Whole islands that are solved together. The firsts are places in the `by_block` lists.
BLOCK = np.dtype(
    [
        *[(name, "i8") for name in ("first_body", "bodies", "first_contact", "contacts")],
        *[(name, "i8") for name in ("first_joint", "joints", "substeps")],
        ("rotates", "?"),
    ],
    align=True,
)

JOINT_RESULT = np.dtype([("row_forces", "f8", 5), ("force", "f8", 2), ("torque", "f8")])

# A bullet's next hit, which stands only while its target has been hit `target_hits` times.
FLIGHT = np.dtype(
    [
        ("since", "f8"),  # when it set out on its present path
        ("time", "f8"),
        ("nx", "f8"),
        ("ny", "f8"),
        ("target", "i8"),  # a shape, and the bullet's own that meets it
        ("own", "i8"),
        ("target_hits", "i8"),
        ("hits", "i8"),
        ("is_spent", "?"),
    ],
    align=True,
)

# A meeting that continuous collision has found. The normal leads from the lower shape to the higher.
IMPACT = np.dtype(
    [("key", "u8"), *[(name, "f8") for name in ("nx", "ny", "x", "y", "time", "impulse", "tangent_impulse")]]
)

# The columns of a state.
X, Y, VX, VY, COS, SIN, ANGLE, SPIN = range(8)

Contacts = Annotated[Records, Layout(CONTACT)]
Nodes = Annotated[Records, Layout(NODE)]
Paths = Annotated[Records, Layout(PATH)]
Islands = Annotated[Records, Layout(ISLAND)]
Blocks = Annotated[Records, Layout(BLOCK)]
JointResults = Annotated[Records, Layout(JOINT_RESULT)]
Flights = Annotated[Records, Layout(FLIGHT)]
Impacts = Annotated[Records, Layout(IMPACT)]
States = Annotated[Array, Layout(np.float64, (8,))]


@struct
class Batches(Struct):
    """A block's contacts or joints, by slot: its batch times BATCH, plus its lane."""

    count: int
    fields: Floats
    slots: Rows  # of each constraint. While they are handed out, its colour.
    order: Rows  # each slot's constraint. An idle slot repeats the first of its batch, and has no bodies.
    ends: Words  # for each batch, where the rows of its lanes' solver bodies start: first a's, then b's


@struct
class Scratch(Struct):
    """The memory in which one thread solves one block after another, so that it stays in the cache.

    A solver body has a row in each of the first five arrays: x, y, and with rotation an angle and a spare.
    Solver body 0 stands for all that is at rest and immovable.
    """

    velocity: Floats
    displacement: Floats  # since the start of the step
    previous: Floats  # the velocity at the start of the last substep
    fall: Floats  # what gravity and forces add to the velocity in a substep
    drag: Floats  # the share of the velocity that damping leaves after a substep
    rotates: bool
    width: int  # of those rows
    body_count: int
    has_drag: bool

    # Colouring.
    pairs: Bits  # the solver bodies of each constraint, as a key
    taken: Bits  # by solver body: its colours
    levels: Rows  # and the first free one past those
    starts: Rows  # by colour: its next free slot

    contacts: Batches
    features: Words  # by slot
    joints: Batches
    is_driven: Flags  # by batch: a joint has a motor, a spring or limits,
    has_axis: Flags  # or is of another kind than revolute and weld
    bouncy_count: int
    bouncy: Rows  # slots
    planes: States  # that hold one body


@struct
class KeptPairs(Struct):
    """The candidates of fattened boxes, which serve for several steps."""

    revision: int  # of the bodies when they were found, or NOTHING
    uses: int
    pause: int  # searches until pairs are kept again
    near: Bits
    fat: Boxes  # in the order of `bodies.swept`
    boxes: Boxes  # the true ones, by shape
    has_slanted: bool  # a static shape among them has a slab
    escaped: Entries  # the swept shapes that have left their boxes. Past MOST_ESCAPED, they are only counted.
    swept: ProxySet  # `bodies.swept`, for look-ups
    found: Bits  # by look-ups


@struct
class Workspace(Struct):
    # The arguments of the step.
    dt: float
    gravity_x: float
    gravity_y: float
    substeps: int  # that every island takes, or 0 to choose
    max_pairs: int
    has_threads: bool

    # How many the arrays are fit for.
    body_room: int
    joint_room: int
    contact_room: int

    # Sleep, by row.
    sleeper_count: int
    probes_sleepers: bool  # they are too many to list among the movers' boxes
    has_waking: bool
    is_waking: Flags
    woken_count: int
    woken: Rows  # the rows that this step has woken
    seen_revision: int

    # By place. `roots` is by row while islands are woken.
    roots: Rows
    nodes: Nodes
    paths: Paths
    islands: Islands  # at the place of each one's root
    island_count: int
    island_roots: Rows
    states: States  # first at the end of the step, and once that is on trial, at its start
    bullet_count: int
    has_triggers: bool  # among the contacts
    is_crowded: bool
    has_lifts: bool
    has_depenetration: bool
    needs_guard: bool  # a body is deflected, or turns fast

    kept: KeptPairs

    # By rising key.
    key_count: int
    keys: Bits  # the last search's candidates
    contact_count: int
    contacts: Contacts
    links: Bits  # the places of both ends as a key
    owners: Rows  # the place in whose list it belongs, or NOTHING

    # By the joint's place.
    joint_links: Bits
    joint_islands: Rows  # NOTHING if it is not solved
    joint_results: JointResults
    is_broken: Flags
    has_broken: bool

    block_count: int
    blocks: Blocks
    solved_blocks: int
    scratch: Scratch
    largest_block: int  # its bodies and constraints
    bodies_by_block: Rows
    contacts_by_block: Rows
    joints_by_block: Rows

    # Continuous collision.
    lists_flights: bool  # the contacts are those of whole paths, also for bullets
    bullet_pause: int  # steps until they may be again
    stopped: Rows  # the places of the paths that the guard has cut short
    masks: BitMask  # every mask bit of the bullets
    world_has_triggers: bool
    flights: Flights
    tournament: Ints  # a tree of the flights' places, with the earliest hit at its root
    impact_count: int
    impacts: Impacts

    # The report.
    refused_row: int  # a body that would land out of range
    report_room: int
    merges_contacts: bool  # two bodies may have several, or they are out of order
    listed: Ints  # before they are merged, in the layout of a report
    measure_cost: int  # of the last report
    defers_measures: bool  # until the user reads them
    other_cache: CachedContacts  # it and the world's take turns
