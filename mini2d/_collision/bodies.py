"""`Bodies`: all that kernels know of a world.

A body is a row, and rows rise with ids. A removed body keeps its row until the store is compacted. A body
has one or more shapes, numbered in the same order, so a tie for the lower shape is one for the lower id.
"""

from typing import Annotated

import numpy as np
from numba import int64, uint64

from mini2d._geometry.manifold import FourShapes
from mini2d._geometry.mass import area_moments, furthest_corner_distance, no_moments, outline_moments, summed
from mini2d._geometry.shapes import BOX, CIRCLE, POLYGON, Shape, box, circle, corner, polygon, rotated
from mini2d._geometry.surfaces import min_extent, side_facing
from mini2d._runtime.batches import BATCH, gather_vectors, lanes_of, zeros
from mini2d._runtime.kernels import bare_kernel, inline, part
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
from mini2d._runtime.vector import Vector, bits, convert, gather, prefetch, splat, where
from mini2d._spatial.entries import Entries
from mini2d._spatial.table import Space

Spans = Annotated[Array, Layout(np.int64, (2,))]  # a first row and a count
PairTable = Annotated[Array, Layout(np.int64, (4,))]  # the ids a and b, and the bits of their layers

KEPT_HITS = 4  # of a character's last slide
HitIds = Annotated[Array, Layout(np.int64, (KEPT_HITS,))]
HitShapes = Annotated[Array, Layout(np.int32, (KEPT_HITS,))]

# A body in flight. At the share t of a step, it is `offset + t * d` from where the world has it.
MOVER = np.dtype(
    [
        # What every contact reads fills the first cache line.
        ("dx", "f8"),
        ("dy", "f8"),
        ("min_extent", "f8"),
        ("reach", "f8"),  # it is constrained by what is this near, whichever way they are heading
        ("inverse_mass", "f8"),
        ("per_size", "f8"),  # one over twice its min extent, or 0 if it is immovable or has none
        ("swing", "f8"),  # how far its turn, and rounding, may take a point of its surface off its path
        ("is_flying", "?"),  # a bullet that casts, and not the solver, keep out of solids
        ("is_solved", "?"),
        ("is_plain", "?"),  # movable, solid all round, thick, of one shape, and not turning fast
        ("inverse_inertia", "f8"),
        ("center_x", "f8"),  # from its position to the point that it turns about
        ("center_y", "f8"),
        ("core_radius", "f8"),  # from that point
        ("turn", "f8"),  # its change of angle
        ("vx", "f8"),  # at the end of the step
        ("vy", "f8"),
        ("spin", "f8"),
        ("gx", "f8"),  # its acceleration by gravity and forces
        ("gy", "f8"),
        ("angular_acceleration", "f8"),
        ("offset_x", "f8"),
        ("offset_y", "f8"),
        ("anchor_x", "f8"),  # the offset at which its proxy has it,
        ("anchor_y", "f8"),
        ("padding", "f8"),  # and how far from there casts may find it
    ],
    align=True,
)
Movers = Annotated[Records, Layout(MOVER)]

# What the solver remembers of two shapes that were near in the last step, or when they fell asleep.
# Forces act on the higher shape. They start the next step's search, whatever its length.
CACHED_CONTACT = np.dtype(
    [
        ("key", "u8"),  # of the shapes
        ("nx", "f8"),  # from the lower shape to the higher, or 0, 0 if that is not known
        ("ny", "f8"),
        ("normal_forces", "f8", 2),  # at the manifold's points
        ("tangent_force", "f8"),  # along -ny, nx
        ("rolling_torque", "f8"),
        ("features", "u4"),  # the sides that gave the points, or NO_FEATURES
        ("is_touching", "?"),  # the step reported it
        ("is_solid", "?"),  # they had a contact plane
    ],
    align=True,
)
CachedContacts = Annotated[Records, Layout(CACHED_CONTACT)]
NO_FEATURES = 0xFFFFFFFF

# What follows from a body's shapes alone. Lengths are in its own frame, before rotation.
SIZE = np.dtype(
    [
        ("center_x", "f8"),  # the centre of mass
        ("center_y", "f8"),
        ("gyration", "f8"),  # the inertia of a unit of mass about that centre
        ("area", "f8"),
        ("min_extent", "f8"),  # of its thickest shape
        ("core_radius", "f8"),  # how far its cores reach from the centre of mass
    ]
)
Sizes = Annotated[Records, Layout(SIZE)]

REVOLUTE, PRISMATIC, WHEEL, DISTANCE, WELD, MOUSE = range(6)
NO_BODY = -1

# Each is saved by name, so a new one changes the format. See "Recipes" in docs/development.md.
JOINT = np.dtype(
    [
        ("id", "i8"),
        ("a", "i8"),  # rows; NO_BODY for a mouse joint
        ("b", "i8"),
        ("anchor_a", "f8", 2),  # from a's position, before rotation; a mouse joint's point in the world
        ("anchor_b", "f8", 2),
        ("axis", "f8", 2),  # a unit vector in a's frame, along which b travels; or else 1, 0
        ("reference_angle", "f8"),  # b's angle less a's, when the joint was added
        ("limits", "f8", 2),  # on its position; infinite if there are none, and equal for a rod
        ("target", "f8"),  # the position at which its spring is at rest
        ("hertz", "f8"),  # 0 for no spring
        ("damping_ratio", "f8"),
        ("motor_speed", "f8"),
        ("max_motor", "f8"),  # a force or a torque; a mouse joint's max_force
        ("break_force", "f8"),
        # The rest is written by the step, and starts as zeros.
        ("row_forces", "f8", 5),  # the solver's warm start
        ("force", "f8", 2),  # on b, at its anchor
        ("torque", "f8"),
        ("kind", "u1"),
        ("collide", "?"),
    ],
    align=True,
)
JointRecords = Annotated[Records, Layout(JOINT)]

# One end of a joint, in the linked list of that end's body.
JOINT_EDGE = np.dtype(
    [
        ("next", "i4"),  # the body's next edge, or NO_EDGE
        ("ignored", "i4"),  # the row at the other end if the two do not collide, or else NO_BODY
    ]
)
JointEdges = Annotated[Records, Layout(JOINT_EDGE)]
NO_EDGE = -1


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
    ends: Vectors  # of lines of sight
    half_angles: Floats  # of sectors about the directions
    reaches: Floats
    radii: Floats
    masks: Bits
    arenas: Ints
    ignored: Ints  # `ignored_each` ids to a row
    ignored_each: int
    stops: Bits  # the layers at which the rays of `raycast_all` end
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
    rotates: Flags
    angular_velocity: Floats
    inertia: Floats  # 0 until it is written: it then follows from the mass and the shapes
    damping: Floats
    angular_damping: Floats
    rolling_resistance: Floats
    surface_speed: Floats

    # Hidden columns.
    id: Ints
    alive: Flags
    kind: Bytes
    rotation: Vectors  # the cosine and the sine of `angle`
    shapes: Spans
    floor: Ints  # the id that a character stands on, or -1
    stance: Boxes  # where it and that floor were
    clear_of: Bits  # the layers whose one-way bodies its last slide left it outside
    is_character: Flags  # `move_and_slide` has moved it
    floor_rotation: Vectors  # of its floor at that time, or zero if that is not known
    floor_normal: Vectors
    time_since_slide: Floats  # that steps have taken
    platform_push: Vectors  # what it owes to platforms that have run into it since
    hit_ids: HitIds  # its floor, if it has one, and the last other solids that it met, or -1
    hit_shapes: HitShapes  # which shape of each, counted within the body
    checksum: Bits  # of its position and mask, as the last step left them
    force: Vectors  # on its centre of mass, for the next step
    torque: Floats
    asleep: Flags
    is_written: Flags  # it is new or has changed, so the next step wakes it and what it touches
    rest: Floats  # how long it has been at rest, as a share of the wait before it may sleep
    compliance: Floats  # of its island's constraints, as 1 / (2 pi hertz) ** 2; 0 if it had none
    first_edge: Rows  # of the list of its joints, or NO_EDGE
    is_measured: Flags  # `size` is up to date. Neither is saved.
    size: Sizes

    shape_count: int
    owner: Rows  # by shape
    outline: Spans  # by shape: a polygon's vertices
    vertex_count: int
    vertices: Vectors
    is_internal_edge: Flags  # by vertex: whether the side from there lies against another piece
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
    is_padded: bool  # the dynamic proxies have the movers' paddings

    may_have_characters: bool

    touching_count: int
    # The pairs that have begun and not ended, sorted, with the layers that they began with.
    touching: PairTable
    relayered: PairTable  # working memory for those whose layers have changed since

    joint_count: int
    next_joint_id: int
    joints: JointRecords  # by rising id. Their bodies are alive.
    joint_edges: JointEdges  # two for each joint

    # What motion carries from step to step.
    cached_count: int
    cached: CachedContacts  # by rising key. Some may name removed bodies.
    may_sleep: bool
    last_dt: float
    last_gravity_x: float
    last_gravity_y: float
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
    x = bodies.position[row, 0]
    y = bodies.position[row, 1]
    radius = bodies.radius[row]
    kind = bodies.kind[row]
    if kind == CIRCLE:
        return circle(x, y, radius)
    cos, sin = bodies.rotation[row, 0], bodies.rotation[row, 1]
    if kind == BOX:
        return box(x, y, radius, bodies.half_size[row, 0], bodies.half_size[row, 1], cos, sin)
    first, corners = bodies.outline[uint64(shape), 0], bodies.outline[uint64(shape), 1]
    return polygon(x, y, radius, cos, sin, first, corners, vertices)


@inline
def four_bodies(bodies: Bodies, shapes: Vector) -> Vector:
    """`body_of`, in lanes."""
    return convert(gather(bodies.owner, shapes), uint64) if has_compounds(bodies) else shapes


@inline
def four_shapes(bodies: Bodies, shapes: Vector) -> FourShapes:
    """`shape_of`, in lanes."""
    rows = four_bodies(bodies, shapes)
    at, kinds = lanes_of(rows), gather(bodies.kind, rows)
    x, y = gather_vectors(bodies.position, at)
    half_x = zeros()
    half_y = zeros()
    cos = zeros() + 1.0
    sin = zeros()
    first, corners = splat(int64(-1), BATCH), splat(int64(1), BATCH)
    if bits(kinds != CIRCLE):
        half_x, half_y = gather_vectors(bodies.half_size, at)
        cos, sin = gather_vectors(bodies.rotation, at)
        corners = where(half_x > 0.0, 2, corners)
        corners = where(half_y > 0.0, corners + corners, corners)
        if bits(kinds == POLYGON):
            pooled_first, pooled_corners = gather_vectors(bodies.outline, lanes_of(shapes))
            first = where(kinds == POLYGON, pooled_first, first)
            corners = where(kinds == POLYGON, pooled_corners, corners)
    return FourShapes(x, y, gather(bodies.radius, rows), half_x, half_y, cos, sin, first, corners)


@inline
def fetch_body(bodies: Bodies, row: int) -> None:
    """Start loading what tells where a body is, so that its columns arrive side by side. Any row will do."""
    for column in (bodies.position, bodies.rotation, bodies.half_size, bodies.one_way):
        prefetch(column, 2 * row)
    prefetch(bodies.radius, row)
    prefetch(bodies.places, row)
    prefetch(bodies.kind, row)
    prefetch(bodies.trigger, row)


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
def _unplaced(bodies: Bodies, shape: int) -> Shape:
    """A shape in its body's own frame."""
    row = body_of(bodies, shape)
    radius, kind = bodies.radius[row], bodies.kind[row]
    if kind == CIRCLE:
        return circle(0.0, 0.0, radius)
    if kind == BOX:
        return box(0.0, 0.0, radius, bodies.half_size[row, 0], bodies.half_size[row, 1], 1.0, 0.0)
    first, corners = bodies.outline[uint64(shape), 0], bodies.outline[uint64(shape), 1]
    return polygon(0.0, 0.0, radius, 1.0, 0.0, first, corners, bodies.vertices)


@bare_kernel
def _measure_size(bodies: Bodies, row: int) -> None:
    """Mass lies evenly over a body's area, or along its lines if it has none."""
    size, vertices, (first, stop) = bodies.size[row], bodies.vertices, shapes_of(bodies, row)

    # Measure from a point of the body, in units of its size, so that nothing cancels or overflows.
    shape = _unplaced(bodies, first)
    x, y = corner(shape, 0, vertices) if shape.first >= 0 else (0.0, 0.0)
    origin, unit, size.min_extent = (shape.x + x, shape.y + y), 1e-300, 0.0
    for number in range(first, stop):
        shape = _unplaced(bodies, number)
        unit = max(unit, furthest_corner_distance(shape, origin[0], origin[1], vertices) + shape.radius)
        size.min_extent = max(size.min_extent, min_extent(shape, vertices))

    solid = wire = no_moments()
    for number in range(first, stop):
        solid = summed(solid, area_moments(_unplaced(bodies, number), origin, unit, vertices))
        wire = summed(wire, outline_moments(_unplaced(bodies, number), origin, unit, vertices))
    total, x, y, polar = solid if solid.total > 0 else wire
    x, y, polar = (x / total, y / total, polar / total) if total > 0 else (0.0, 0.0, 0.0)
    size.area, size.gyration = solid.total * unit * unit, max(polar - x * x - y * y, 0.0) * unit * unit

    # A symmetric body turns about its position exactly.
    x, y = origin[0] + x * unit, origin[1] + y * unit
    size.center_x, size.center_y = x * (abs(x) > 1e-14 * unit), y * (abs(y) > 1e-14 * unit)
    size.core_radius = 0.0
    for number in range(first, stop):
        reach = furthest_corner_distance(_unplaced(bodies, number), size.center_x, size.center_y, vertices)
        size.core_radius = max(size.core_radius, reach)
    bodies.is_measured[row] = True


@inline
def size_of(bodies: Bodies, row: int) -> Record:
    if not bodies.is_measured[uint64(row)]:
        _measure_size(bodies, int64(row))
    return bodies.size[uint64(row)]


@inline
def inertia_of(bodies: Bodies, row: int) -> float:
    """About the centre of mass. A point has none, and so does not turn."""
    written, gyration = bodies.inertia[uint64(row)], size_of(bodies, row).gyration
    return written if written > 0 else bodies.mass[uint64(row)] * gyration if gyration > 0 else 0.0


@inline
def center_offset(bodies: Bodies, row: int) -> tuple[float, float]:
    """From a body's position to its centre of mass, as it now lies."""
    size, row = size_of(bodies, row), uint64(row)
    return rotated(size.center_x, size.center_y, bodies.rotation[row, 0], bodies.rotation[row, 1])


@inline
def faces_internal_edge(bodies: Bodies, shape: Shape, x: float, y: float) -> bool:
    """Whether the outward normal `x, y` is that of a side inside a compound, which nothing can meet."""
    if not has_compounds(bodies) or shape.first < 0:
        return False
    side = side_facing(shape, x, y, bodies.vertices)
    return side >= 0 and bodies.is_internal_edge[shape.first + side]


@inline
def place_of(bodies: Bodies, row: int) -> int:
    """A body's place in `movers`. `places` is never cleared, so a place counts only if it points back."""
    place, still = uint64(bodies.places[uint64(row)]), uint64(bodies.mover_count)
    return place if place < still and bodies.mover_rows[place] == int64(row) else still


@inline
def rest_mover(mover: Record) -> None:
    mover.dx = mover.dy = mover.offset_x = mover.offset_y = mover.vx = mover.vy = mover.gx = mover.gy = 0.0
    mover.min_extent = mover.reach = mover.inverse_mass = mover.padding = 0.0
    mover.turn = mover.spin = mover.angular_acceleration = mover.inverse_inertia = 0.0
    mover.center_x = mover.center_y = mover.core_radius = mover.per_size = mover.swing = 0.0
    mover.is_plain = False
    mover.anchor_x, mover.anchor_y, mover.is_flying, mover.is_solved = 0.0, 0.0, False, True


@part
def start_movers(bodies: Bodies, count: int) -> None:
    """Forget the last movers. The caller goes on to fill in `count` new ones."""
    bodies.space.dynamic.is_outdated |= bodies.is_padded  # an interrupted call left its paddings behind
    bodies.mover_count, bodies.is_padded = count, False
    rest_mover(bodies.movers[count])


@inline
def place_of_id(ids: Ints, count: int, wanted: int, near: int) -> int:
    """Where an id is among the first `count` of rising `ids`, or -1. The search starts at `near`."""
    last = count - 1
    if last < 0 or not ids[0] <= wanted <= ids[last]:
        return -1
    if ids[last] - ids[0] == last:  # with no gaps, there is nothing to load
        return wanted - ids[0]
    # Ids rise by at least 1 a place, so one lies no more places away than it differs.
    place = min(max(near + (wanted - ids[uint64(near)]), 0), last)
    if ids[uint64(place)] != wanted:
        place = first_at_least(ids, wanted, min(near, place), max(near, place))
    return place if ids[uint64(place)] == wanted else -1


@inline
def row_of_id(bodies: Bodies, wanted: int, near: int) -> int:
    """The row of a living body, or -1. The search starts at the row `near`."""
    row = place_of_id(bodies.id, bodies.count, wanted, near)
    return row if row >= 0 and bodies.alive[uint64(row)] else -1
