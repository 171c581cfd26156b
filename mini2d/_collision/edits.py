"""The kernels that find, add, remove and write bodies. Each takes effect whole, so Ctrl-C cannot split it."""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, row_of_id, shape_of, shapes_of
from mini2d._collision.layers import forget_body, note_change
from mini2d._geometry.shape import POLYGON, core_bounds
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Bits, Flags, Floats, Ints
from mini2d._runtime.vector import bits, load, pack, store

# What a column's change outdates.
NOTHING, BOUNDS, FILTERS = range(3)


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


@bare_kernel
def append(bodies: Bodies, kind: int, shapes_each: int, new_vertices: int, ids: Ints) -> None:
    """Bring to life the bodies whose values wait past `count`, and fill in their ids."""
    start = bodies.count
    for place in range(len(ids)):
        row, first = start + place, bodies.shape_count
        bodies.id[row] = ids[place] = bodies.next_id + place
        bodies.alive[row], bodies.kind[row] = True, kind
        bodies.shapes[row, 0], bodies.shapes[row, 1] = first, shapes_each
        for shape in range(first, first + shapes_each):
            bodies.owner[shape] = row
            if kind != POLYGON:
                bodies.outline[shape, 0] = bodies.outline[shape, 1] = 0
            bodies.most_corners = max(bodies.most_corners, bodies.outline[shape, 1])
        bodies.shape_count += shapes_each
        bodies.dynamic_rows[bodies.dynamic_count] = row
        bodies.dynamic_count += not bodies.static[row]
    bodies.count, bodies.next_id = start + len(ids), bodies.next_id + len(ids)
    bodies.population, bodies.vertex_count = bodies.population + len(ids), bodies.vertex_count + new_vertices
    bodies.most_shapes, bodies.revision, bodies.is_tidy = (
        max(bodies.most_shapes, shapes_each),
        bodies.revision + 1,
        True,
    )
    for row in range(start, bodies.count):
        note_change(bodies, row, len(ids))


@bare_kernel
def remove_rows(bodies: Bodies, rows: Ints) -> None:
    for row in rows:
        if bodies.alive[row]:
            bodies.alive[row], bodies.population = False, bodies.population - 1
            bodies.has_gaps |= not bodies.static[row]
            forget_body(bodies, row)
    bodies.revision += 1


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


@bare_kernel
def write_words(bodies: Bodies, column: Bits, rows: Ints, values: Bits, effect: int) -> None:
    """`column[rows] = values` on flat words. numpy is several times slower on rows of two."""
    width, dynamic = len(values) // len(rows), bodies.space.dynamic
    for place in range(len(rows)):
        row = rows[place]
        has_changed = _write_row(column, row, values, place, width)
        is_lasting = (effect == FILTERS) | bodies.static[uint64(row)]
        if effect != NOTHING and (is_lasting or not dynamic.is_outdated) and has_changed:
            bodies.revision += is_lasting
            note_change(bodies, row, len(rows))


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
        if bodies.static[row] != values[place]:
            forget_body(bodies, row)
            bodies.static[row], bodies.is_regrouped, bodies.revision = (
                values[place],
                True,
                bodies.revision + 1,
            )
            note_change(bodies, row, len(rows))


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
