"""The kernels that add, remove, write, push and measure bodies. Ctrl-C cannot split a kernel."""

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
    vector_of,
)
from mini2d._collision.columns import find_rows
from mini2d._collision.joint_table import remove_joints
from mini2d._collision.proxies import forget_body, note_change
from mini2d._geometry.shapes import POLYGON, core_bounds
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Bits, Flags, Floats, Ints
from mini2d._runtime.vector import bits, load, pack, store
from mini2d._spatial.collect import halves_of

# What a write to a column outdates. Each implies those before it.
NOTHING, SLEEP, BOUNDS, FILTERS = range(4)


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


@bare_kernel
def write_words(bodies: Bodies, column: Bits, rows: Ints, values: Bits, effect: int) -> None:
    """`column[rows] = values` on flat words. numpy is several times slower on rows of two."""
    width = len(values) // max(len(rows), 1)

    # Update the proxies that change. Once the dynamic set is outdated, most rows need nothing here.
    for place in range(len(rows) if effect >= BOUNDS else 0):
        row = rows[place]
        is_revision = (effect == FILTERS) | bodies.static[uint64(row)]
        is_watched = is_revision or not bodies.space.dynamic.is_outdated
        if is_watched and _write_row(column, row, values, place, width):
            bodies.revision += is_revision
            note_change(bodies, row, len(rows))

    for place in range(len(rows)):
        _write_row(column, rows[place], values, place, width)
    for place in range(len(rows) if effect >= SLEEP else 0):
        bodies.is_written[uint64(rows[place])] = True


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


@kernel
def write_vectors(bodies: Bodies, column: Floats, ids: Ints, vectors: Floats, effect: int) -> bool:
    """Check, look up and write in one call. Returns False, with nothing written, for a bad id or number."""
    numbers, rows, are_sound = vectors.reshape(-1), np.empty(len(ids), np.int64), True
    for at in range(len(numbers)):
        are_sound &= abs(numbers[at]) <= MAX_COORDINATE
    if not are_sound or find_rows(bodies, False, ids, rows) >= 0:
        return False
    write_words(bodies, column.reshape(-1).view(np.uint64), rows, numbers.view(np.uint64), effect)
    return True


@bare_kernel
def write_angles(bodies: Bodies, rows: Ints, angles: Bits, rotations: Bits) -> None:
    """Both at once, or the shapes could disagree with their angles."""
    write_words(bodies, bodies.angle.view(np.uint64), rows, angles, NOTHING)
    write_words(bodies, bodies.rotation.reshape(-1).view(np.uint64), rows, rotations, BOUNDS)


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


@kernel
def push_bodies(
    bodies: Bodies, rows: Ints, pushes: Floats, points: Floats, torques: Floats, is_impulse: bool
) -> int:
    """Add impulses to the velocities, or else forces and torques to those of the next step.

    The arrays have one row for all, or one each. Without `points`, pushes act on the centres of mass. Returns
    -1, or else, with nothing changed, the first place whose sum would pass the limit.
    """
    linear = bodies.velocity if is_impulse else bodies.force
    angular = bodies.angular_velocity if is_impulse else bodies.torque
    undo = np.empty((len(rows), 3))
    for place in range(len(rows)):
        row = rows[place]
        undo[place, 0], undo[place, 1], undo[place, 2] = linear[row, 0], linear[row, 1], angular[row]
        if bodies.static[row] or bodies.mass[row] == math.inf:
            continue

        # A push that misses the centre of mass also turns the body, by the cross product of arm and push.
        (x, y), turn = vector_of(pushes, place), value_for(torques, place)
        if len(points):
            (point_x, point_y), (center_x, center_y) = vector_of(points, place), center_offset(bodies, row)
            arm_x = point_x - bodies.position[row, 0] - center_x
            arm_y = point_y - bodies.position[row, 1] - center_y
            turn += arm_x * y - arm_y * x
        inertia = inertia_of(bodies, row) if turn != 0 and bodies.rotates[row] else 0.0
        if inertia > 0:
            angular[row] += turn / inertia if is_impulse else turn
        linear[row, 0] += x / bodies.mass[row] if is_impulse else x
        linear[row, 1] += y / bodies.mass[row] if is_impulse else y

        if max(abs(linear[row, 0]), abs(linear[row, 1]), abs(angular[row])) > MAX_COORDINATE:
            for done in range(place, -1, -1):
                row = rows[done]
                linear[row, 0], linear[row, 1], angular[row] = undo[done, 0], undo[done, 1], undo[done, 2]
            return place
    for row in rows:
        bodies.is_written[row] |= not bodies.static[row]
    return -1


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
