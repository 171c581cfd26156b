"""`Bodies`: all that kernels know of a world.

A body is a row, and rows rise with ids. A removed body keeps its row until the store is compacted. A body
has one or more shapes, numbered in the same order, so a tie for the lower shape is one for the lower id.
"""

from typing import Annotated

import numpy as np
from numba import int64, uint64

from mini2d._geometry.shape import BOX, CIRCLE, Shape, box, circle, polygon
from mini2d._geometry.surfaces import min_extent, side_facing
from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import first_at_least, value_for
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import (
    Array,
    Bits,
    Boxes,
    Bytes,
    Flags,
    Floats,
    Ints,
    Layout,
    Record,
    Records,
    Rows,
    Vectors,
)
from mini2d._runtime.vector import prefetch
from mini2d._spatial.entries import Entries
from mini2d._spatial.layer import Space

Spans = Annotated[Array, Layout(np.int64, (2,))]  # a first row and a count
# The last impulses along a normal and across it, and the contact's softness, or 0 if that is not known.
Impulses = Annotated[Array, Layout(np.float64, (3,))]
PairTable = Annotated[Array, Layout(np.int64, (4,))]  # the ids a and b, and the bits of their layers

# A body in flight. At the share t of a step, it is `offset + t * d` from where the world has it.
MOVER = np.dtype(
    [
        ("dx", "f8"),
        ("dy", "f8"),
        ("min_extent", "f8"),
        ("reach", "f8"),  # it is constrained by what is this near, whichever way they are heading
        ("inverse_mass", "f8"),
        ("vx", "f8"),  # at the end of the step
        ("vy", "f8"),
        ("gx", "f8"),
        ("gy", "f8"),
        ("offset_x", "f8"),
        ("offset_y", "f8"),
        ("anchor_x", "f8"),  # the offset at which its layer has it,
        ("anchor_y", "f8"),
        ("padding", "f8"),  # and how far from there casts may find it
        ("is_flying", "?"),  # a bullet that casts, and not the solver, keep out of solids
        ("is_solved", "?"),
    ],
    align=True,
)
Movers = Annotated[Records, Layout(MOVER)]

# Two bodies that touch, or met during a step. The normal leads from the lower row to the higher.
CONTACT = np.dtype(
    [
        ("key", "u8"),
        ("shapes", "u8"),  # their key
        *[(name, "f8") for name in ("nx", "ny", "x", "y", "depth", "rank", "time", "impulse")],
    ],
    align=True,
)
ContactRecords = Annotated[Records, Layout(CONTACT)]


@struct
class Queries(Struct):
    """The arguments of a batch. Each array has one row for all queries, or one each."""

    count: int
    boxes: Boxes  # none, for queries that are points
    points: Vectors
    rows: Ints  # of the bodies that a sweep moves
    outlines: Spans  # of shapes that are not in the world: their corners follow those of the bodies
    rotations: Vectors
    directions: Vectors
    half_angles: Floats  # of sectors about the directions
    reaches: Floats
    radii: Floats
    masks: Bits
    arenas: Ints
    ignored: Ints  # `ignored_each` ids to a row
    ignored_each: int
    stops: Bits  # the layers at which piercing rays end
    sees_triggers: bool


@struct
class Bodies(Struct):
    """Arrays have room to spare. Past `count`, the columns hold their defaults."""

    count: int
    population: int
    next_id: int
    is_tidy: bool  # or else an interrupted `add` has left values past `count`

    # The columns that users see.
    position: Vectors
    radius: Floats
    half_size: Vectors
    angle: Floats
    static: Flags
    trigger: Flags
    layer: Bits
    mask: Bits
    arena: Ints
    velocity: Vectors
    mass: Floats
    gravity_scale: Floats
    restitution: Floats
    friction: Floats
    bullet: Flags
    one_way: Vectors

    # Hidden columns.
    id: Ints
    alive: Flags
    kind: Bytes
    rotation: Vectors  # the cosine and the sine of `angle`
    shapes: Spans
    floor: Ints  # the id that a character stands on, or -1
    stance: Boxes  # where it and that floor were
    clear_of: Bits  # the layers whose one-way bodies its last slide left it outside
    checksum: Bits  # of its position and mask, as the last step left them

    shape_count: int
    owner: Rows  # by shape
    outline: Spans  # by shape: a polygon's vertices
    vertex_count: int
    vertices: Vectors
    is_seam: Flags  # by vertex: whether the side that starts there lies against another piece of its compound
    most_corners: int  # of any polygon, and
    most_shapes: int  # of any body: measures of how long a test may take, and how often a body may be found

    space: Space
    solids: Queries  # one that ignores nothing but triggers, for the casts of motion
    revision: int  # counts the changes, other than moves of dynamic bodies, that may change the candidates
    dynamic_count: int
    dynamic_rows: Rows  # rising
    has_gaps: bool  # `dynamic_rows` still lists removed bodies
    is_regrouped: bool  # `dynamic_rows` must be made anew
    swept: Entries  # every dynamic shape, with the boxes whose pairs are sought

    mover_count: int
    movers: Movers  # the last, at `mover_count`, stands for every body that is not in flight
    mover_rows: Rows
    places: Rows  # by row: where in `movers` it may be
    is_padded: bool  # the dynamic layer has the movers' paddings

    contacts: ContactRecords  # working memory
    touching_count: int
    # The pairs that have begun and not ended, sorted, with the layers that they began with.
    touching: PairTable
    relayered: PairTable  # working memory for those whose layers have changed since

    # What motion carries from step to step.
    pressed_count: int
    pressed: Bits  # the sorted keys of the shapes that pressed on each other
    impulses: Impulses
    last_dt: float
    spare_time: float  # that `advance` has not yet stepped
    is_trial: bool  # the movers' new states are in the columns, and the step may yet be undone


@inline
def has_compounds(bodies: Bodies) -> bool:
    return bodies.shape_count != bodies.count


@inline
def body_of(bodies: Bodies, shape: int) -> int:
    return uint64(bodies.owner[uint64(shape)]) if has_compounds(bodies) else uint64(shape)


@inline
def shapes_of(bodies: Bodies, row: int) -> tuple[int, int]:
    """The start and stop of a body's shapes."""
    if not has_compounds(bodies):
        return int64(row), int64(row) + 1
    first = bodies.shapes[uint64(row), 0]
    return first, first + bodies.shapes[uint64(row), 1]


@inline
def is_compound(bodies: Bodies, row: int) -> bool:
    return has_compounds(bodies) and bodies.shapes[uint64(row), 1] > 1


@inline
def shape_of(bodies: Bodies, shape: int) -> Shape:
    row, vertices = body_of(bodies, shape), bodies.vertices
    x, y, radius, kind = (
        bodies.position[row, 0],
        bodies.position[row, 1],
        bodies.radius[row],
        bodies.kind[row],
    )
    if kind == CIRCLE:
        return circle(x, y, radius)
    cos, sin = bodies.rotation[row, 0], bodies.rotation[row, 1]
    if kind == BOX:
        return box(x, y, radius, bodies.half_size[row, 0], bodies.half_size[row, 1], cos, sin)
    first, corners = bodies.outline[uint64(shape), 0], bodies.outline[uint64(shape), 1]
    return polygon(x, y, radius, cos, sin, first, corners, vertices)


@inline
def fetch_body(bodies: Bodies, row: int) -> None:
    """Start loading what tells where a body is, so that its columns arrive side by side. Any row will do."""
    for column in (bodies.position, bodies.rotation, bodies.half_size, bodies.one_way):
        prefetch(column, 2 * row)
    prefetch(bodies.radius, row)
    prefetch(bodies.places, row)


@inline
def vector_of(vectors: Floats, query: int) -> tuple[float, float]:
    row = uint64(min(query, len(vectors) - 1))
    return vectors[row, 0], vectors[row, 1]


@inline
def query_shape(bodies: Bodies, queries: Queries, query: int) -> Shape:
    """The shape of a query that has `outlines`."""
    (x, y), (cos, sin) = vector_of(queries.points, query), vector_of(queries.rotations, query)
    first, corners = vector_of(queries.outlines, query)
    radius = value_for(queries.radii, query)
    return polygon(x, y, radius, cos, sin, int64(first), int64(corners), bodies.vertices)


@inline
def min_extent_of(bodies: Bodies, row: int) -> float:
    """That of the body's thickest shape."""
    most = 0.0
    for shape in range(*shapes_of(bodies, row)):
        most = max(most, min_extent(shape_of(bodies, shape), bodies.vertices))
    return most


@inline
def faces_seam(bodies: Bodies, shape: Shape, x: float, y: float) -> bool:
    """Whether the outward normal `x, y` is that of a side inside a compound, which nothing can meet."""
    if not has_compounds(bodies) or shape.first < 0:
        return False
    side = side_facing(shape, x, y, bodies.vertices)
    return side >= 0 and bodies.is_seam[shape.first + side]


@inline
def place_of(bodies: Bodies, row: int) -> int:
    """A body's place in `movers`. `places` is never cleared, so a place counts only if it points back."""
    place, still = uint64(bodies.places[uint64(row)]), uint64(bodies.mover_count)
    return place if place < still and bodies.mover_rows[place] == int64(row) else still


@inline
def rest_mover(mover: Record) -> None:
    mover.dx = mover.dy = mover.offset_x = mover.offset_y = mover.vx = mover.vy = mover.gx = mover.gy = 0.0
    mover.min_extent = mover.reach = mover.inverse_mass = mover.padding = 0.0
    mover.anchor_x, mover.anchor_y, mover.is_flying, mover.is_solved = 0.0, 0.0, False, True


@part
def start_movers(bodies: Bodies, count: int) -> None:
    """Forget the last movers. The caller goes on to fill in `count` new ones."""
    bodies.space.dynamic.is_outdated |= bodies.is_padded  # an interrupted call left its paddings behind
    bodies.mover_count, bodies.is_padded = count, False
    rest_mover(bodies.movers[count])


@inline
def row_of_id(bodies: Bodies, wanted: int, near: int) -> int:
    """The row of a living body, or -1. The search starts at the row `near`."""
    ids, last = bodies.id, bodies.count - 1
    if last < 0 or not ids[0] <= wanted <= ids[last]:
        return -1
    # Ids rise by at least 1 a row, so a body lies no more rows away than its id differs.
    row = min(max(near + (wanted - ids[uint64(near)]), 0), last)
    if ids[uint64(row)] != wanted:
        row = first_at_least(ids, wanted, min(near, row), max(near, row))
    return row if ids[uint64(row)] == wanted and bodies.alive[uint64(row)] else -1
