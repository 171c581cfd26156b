"""The kernels that find, add, remove and write bodies. Each takes effect whole, so Ctrl-C cannot split it."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    NO_EDGE,
    Bodies,
    body_of,
    center_offset,
    inertia_of,
    row_of_id,
    shape_of,
    shapes_of,
    size_of,
)
from mini2d._collision.joint_table import remove_joints
from mini2d._collision.proxies import forget_body, note_change
from mini2d._geometry.shapes import BOX, CIRCLE, POLYGON, core_bounds
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Array, Bits, Flags, Floats, Ints
from mini2d._runtime.vector import bits, load, pack, store
from mini2d._spatial.collect import halves_of

# What a write to a column outdates. Each implies those before it.
NOTHING, SLEEP, BOUNDS, FILTERS = range(4)


@bare_kernel
def find_rows(bodies: Bodies, ids: Ints, rows: Ints) -> int:
    """Fill in the row of each id, or -1. Returns the first place that has -1, or else -1."""
    missing, near = -1, int64(0)
    for place in range(len(ids)):
        row = rows[place] = row_of_id(bodies, ids[place], near)
        near = row if row >= 0 else near
        if row < 0 and missing < 0:
            missing = place
    return missing


@bare_kernel
def find_row(bodies: Bodies, wanted: int) -> int:
    return row_of_id(bodies, wanted, int64(0))


@inline
def _append_shapes(bodies: Bodies, kind: int, shapes_each: int, count: int) -> None:
    for row in range(bodies.count, bodies.count + count):
        first = bodies.shape_count
        bodies.kind[row] = kind
        bodies.shapes[row, 0], bodies.shapes[row, 1] = first, shapes_each
        for shape in range(first, first + shapes_each):
            bodies.owner[shape] = row
            if kind != POLYGON:
                bodies.outline[shape, 0] = bodies.outline[shape, 1] = 0
        bodies.shape_count += shapes_each
    bodies.count += count


@bare_kernel
def measure_new_areas(bodies: Bodies, kind: int, shapes_each: int, areas: Floats) -> None:
    """The areas of the bodies whose values wait past `count`. They go on waiting."""
    count, shape_count = bodies.count, bodies.shape_count
    _append_shapes(bodies, kind, shapes_each, len(areas))
    for place in range(len(areas)):
        areas[place] = size_of(bodies, count + place).area
    bodies.count, bodies.shape_count = count, shape_count


@bare_kernel
def append(bodies: Bodies, kind: int, shapes_each: int, new_vertices: int, ids: Ints) -> None:
    """Bring to life the bodies whose values wait past `count`, and fill in their ids."""
    start, first_shape = bodies.count, bodies.shape_count
    _append_shapes(bodies, kind, shapes_each, len(ids))
    for shape in range(first_shape, bodies.shape_count):
        bodies.most_corners = max(bodies.most_corners, bodies.outline[shape, 1])
    for place in range(len(ids)):
        row = start + place
        bodies.id[row] = ids[place] = bodies.next_id + place
        bodies.alive[row] = True
        bodies.dynamic_rows[bodies.dynamic_count] = row
        bodies.dynamic_count += not bodies.static[row]
    bodies.next_id += len(ids)
    bodies.population += len(ids)
    bodies.vertex_count += new_vertices
    bodies.most_shapes = max(bodies.most_shapes, shapes_each)
    bodies.revision += 1
    bodies.is_tidy = True
    for row in range(start, bodies.count):
        note_change(bodies, row, len(ids))


@bare_kernel
def remove_rows(bodies: Bodies, rows: Ints) -> None:
    has_joints = False
    for row in rows:
        if bodies.alive[row]:
            has_joints |= bodies.first_edge[row] != NO_EDGE
            bodies.alive[row], bodies.population = False, bodies.population - 1
            bodies.has_gaps |= not bodies.static[row]
            forget_body(bodies, row)
    if has_joints:
        remove_joints(bodies, bodies.alive[:0])
    bodies.revision += 1


@bare_kernel
def mark_bereft(bodies: Bodies) -> None:
    """Count each sleeper that lay against a removed body as written, so that the next step wakes it."""
    for index in range(bodies.cached_count if bodies.population < bodies.count else 0):
        first, second = halves_of(bodies.cached[uint64(index)].key)
        a, b = body_of(bodies, first), body_of(bodies, second)
        if bodies.alive[a] != bodies.alive[b]:
            bodies.is_written[a] |= bodies.asleep[a]
            bodies.is_written[b] |= bodies.asleep[b]


@inline
def _write_row(column: Bits, row: int, values: Bits, place: int, width: int) -> bool:
    """Returns whether the row has changed."""
    if width == 2:
        new = load(values, 2 * place, 2)
        differences = bits(load(column, 2 * row, 2) != new)
        store(column, 2 * row, new)
        return differences != 0
    differences = uint64(0)
    for word in range(width):
        at, value = uint64(row * width + word), values[uint64(place * width + word)]
        column[at], differences = value, differences | column[at] ^ value
    return differences != 0


@inline
def _note_write(bodies: Bodies, row: int, effect: int, has_changed: bool, writes: int) -> None:
    is_lasting = (effect == FILTERS) | bodies.static[uint64(row)]
    bodies.is_written[uint64(row)] |= effect >= SLEEP
    if effect >= BOUNDS and (is_lasting or not bodies.space.dynamic.is_outdated) and has_changed:
        bodies.revision += is_lasting
        note_change(bodies, row, writes)


@bare_kernel
def write_words(bodies: Bodies, column: Bits, rows: Ints, values: Bits, effect: int) -> None:
    """`column[rows] = values` on flat words. numpy is several times slower on rows of two."""
    width = len(values) // len(rows)
    for place in range(len(rows)):
        has_changed = _write_row(column, rows[place], values, place, width)
        _note_write(bodies, rows[place], effect, has_changed, len(rows))


@bare_kernel
def read_vectors(bodies: Bodies, column: Floats, ids: Ints, vectors: Floats) -> bool:
    """Look up ids and copy their rows in one call. Returns False if one is not alive."""
    row = int64(0)
    for place in range(len(ids)):
        row = row_of_id(bodies, ids[place], row)
        if row < 0:
            return False
        store(vectors, 2 * place, load(column, 2 * row, 2))
    return True


@bare_kernel
def write_vectors(bodies: Bodies, column: Floats, ids: Ints, vectors: Floats, effect: int) -> bool:
    """Check, look up and write in one call. Returns False, with nothing written, for a bad id or number."""
    row = int64(0)
    for place in range(len(ids)):
        row = row_of_id(bodies, ids[place], row)
        if row < 0 or not (
            abs(vectors[place, 0]) <= MAX_COORDINATE and abs(vectors[place, 1]) <= MAX_COORDINATE
        ):
            return False
    words, new_words = column.reshape(-1).view(np.uint64), vectors.reshape(-1).view(np.uint64)
    for place in range(len(ids)):
        row = row_of_id(bodies, ids[place], row)
        _note_write(bodies, row, effect, _write_row(words, row, new_words, place, 2), len(ids))
    return True


@bare_kernel
def write_angles(
    bodies: Bodies, rows: Ints, angles: Bits, rotations: Bits, columns: tuple[Bits, Bits]
) -> None:
    """Both at once, or the shapes could disagree with their angles."""
    write_words(bodies, columns[0], rows, angles, NOTHING)
    write_words(bodies, columns[1], rows, rotations, BOUNDS)


@bare_kernel
def write_static(bodies: Bodies, rows: Ints, values: Flags) -> None:
    for place in range(len(rows)):
        row = rows[place]
        bodies.is_written[row] = True
        if bodies.static[row] != values[place]:
            forget_body(bodies, row)
            bodies.static[row] = values[place]
            bodies.is_regrouped = True
            bodies.revision += 1
            note_change(bodies, row, len(rows))


@bare_kernel
def measure_mass(bodies: Bodies, rows: Ints, centers: Floats, inertias: Floats) -> None:
    """Each body's centre of mass in the world, and its inertia about that."""
    for place in range(len(rows)):
        row = rows[place]
        x, y = center_offset(bodies, row)
        centers[place, 0], centers[place, 1] = bodies.position[row, 0] + x, bodies.position[row, 1] + y
        inertias[place] = inertia_of(bodies, row)


@bare_kernel
def measure_bounds(bodies: Bodies, rows: Ints, boxes: Floats) -> None:
    """The box around each body, without the outward rounding that its entries have."""
    for place in range(len(rows)):
        left = low = math.inf
        right = high = -math.inf
        for number in range(*shapes_of(bodies, rows[place])):
            shape = shape_of(bodies, number)
            xmin, ymin, xmax, ymax = core_bounds(shape, bodies.vertices)
            left, low = min(left, xmin + shape.x), min(low, ymin + shape.y)
            right, high = max(right, xmax + shape.x), max(high, ymax + shape.y)
        radius = bodies.radius[rows[place]]
        store(boxes, 4 * place, pack((left - radius, low - radius, right + radius, high + radius)))


# MERGED
# Finds the columns in which all bodies agree, so that a pair need not look its own values up.
#
# Most columns hold one value, and in a large world each look-up costs a cache miss.

# The bits of the columns that vary. Kinds vary unless all are circles, and ids unless they are the rows.
KIND, RADIUS, HALF_SIZE, ROTATION, LAYER, TRIGGER, ID, ARENA = (1 << bit for bit in range(8))
MANY_SLANTED = 1 << 8  # more than one body in 16 is a polygon or a turned box
ANY_VARIETY = int64(-1)

_FEWEST_PAIRS = 256  # that repay a look
_AT_ONCE = 512


@inline
def _varies(values: Array, width: int) -> bool:
    """Whether the rows of a flat column differ."""
    for start in range(0, len(values) - width, _AT_ONCE):
        these, those, differs = values[start : start + _AT_ONCE], values[start + width :], False
        for at in range(uint64(min(len(these), len(those)))):
            differs |= these[at] != those[at]
        if differs:
            return True
    return False


@bare_kernel
def _survey(bodies: Bodies) -> int:
    count, kinds = bodies.count, bodies.kind
    variety = ID * (bodies.next_id != count)
    variety |= RADIUS * _varies(bodies.radius[:count], 1)
    variety |= LAYER * _varies(bodies.layer[:count], 1)
    variety |= ARENA * _varies(bodies.arena[:count], 1)
    variety |= TRIGGER * _varies(bodies.trigger[:count].view(np.uint8), 1)
    if kinds[0] != CIRCLE or _varies(kinds[:count], 1):
        variety |= KIND
        variety |= HALF_SIZE * _varies(bodies.half_size[:count].reshape(-1), 2)
        variety |= ROTATION * _varies(bodies.rotation[:count].reshape(-1), 2)
        slanted = 0
        for row in range(uint64(count)):
            slanted += (kinds[row] == POLYGON) | (kinds[row] == BOX) & (bodies.rotation[row, 1] != 0)
        variety |= MANY_SLANTED * (16 * slanted > count)
    return variety


@inline
def variety_of(bodies: Bodies, pairs: int) -> int:
    """Bits for the columns that vary, or for all if so few pairs would not repay a look."""
    return _survey(bodies) if pairs >= max(bodies.count // 2, _FEWEST_PAIRS) else ANY_VARIETY
