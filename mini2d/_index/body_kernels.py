"""Kernels on the bodies themselves: edits, and the details of hits that a search has found."""

import math

import numpy as np

from mini2d._arrays import Floats, Ints
from mini2d._index.layout import AHEAD, Rows, Stale, is_stale
from mini2d._index.measures import Box, box_at, ray_at
from mini2d._runtime.compile import inline, kernel, step
from mini2d._runtime.vector import load, prefetch, store

# The boxes when the table was built, the stale bits, and the rising rows and the boxes of recent bodies.
BodyArrays = tuple[Floats, Stale, Rows, Floats]


@step
def _recent_place(rows: Rows, row: int) -> int:
    """How many of `rows` are below `row`."""
    low, high = 0, len(rows)
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@inline
def _current_box(bodies: BodyArrays, row: int) -> Box:
    boxes, stale, recent_rows, recent_boxes = bodies
    if row >= len(boxes) or is_stale(stale, row):
        boxes, row = recent_boxes, _recent_place(recent_rows, row)
    return box_at(boxes, row)


@kernel
def first_absent(bodies: BodyArrays, rows: Ints) -> int:
    """The first place in `rows` that names no living body, or -1."""
    boxes, stale, recent_rows, _ = bodies
    for place in range(len(rows)):
        row = rows[place]
        if not 0 <= row < len(boxes) or is_stale(stale, row):
            at = _recent_place(recent_rows, row)
            if at == len(recent_rows) or recent_rows[at] != row:
                return place
    return -1


@kernel
def apply_edit(
    bodies: BodyArrays, rows: Ints, boxes: Floats, stale: Stale, out_rows: Rows, out_boxes: Floats
) -> int:
    """Merge the rising `rows` into the recent bodies, or with no `boxes` drop them. Return the new number."""
    _, _, old_rows, old_boxes = bodies
    old = count = 0
    for edit in range(len(rows) + 1):
        row = rows[edit] if edit < len(rows) else 2**62
        while old < len(old_rows) and old_rows[old] <= row:
            out_rows[count] = old_rows[old]
            store(out_boxes, 4 * count, load(old_boxes, 4 * old, 4))
            count += old_rows[old] != row
            old += 1
        if row >> 3 < len(stale):
            stale[row >> 3] |= 1 << (row & 7)
        if edit < len(boxes):
            out_rows[count] = row
            store(out_boxes, 4 * count, load(boxes, 4 * edit, 4))
            count += 1
    return count


@kernel
def steps_to_boxes(bodies: BodyArrays, points: Floats, offsets: Ints, rows: Ints, vectors: Floats) -> None:
    """The vector from each point to the nearest place in each of its bodies."""
    for query in range(len(points)):
        x, y = points[query, 0], points[query, 1]
        for hit in range(offsets[query], offsets[query + 1]):
            prefetch(bodies[0], 4 * rows[min(hit + 4 * AHEAD, len(rows) - 1)])
            xmin, ymin, xmax, ymax = _current_box(bodies, rows[hit]) if rows[hit] >= 0 else (x, y, x, y)
            vectors[hit, 0], vectors[hit, 1] = min(max(x, xmin), xmax) - x, min(max(y, ymin), ymax) - y


@kernel
def describe_hits(bodies: BodyArrays, rays: Floats, rows: Ints, points: Floats, normals: Floats) -> None:
    """Where each ray meets its body, and the normal there. At a corner, that is the normal along x."""
    for query in range(len(rays)):
        prefetch(bodies[0], 4 * rows[min(query + 4 * AHEAD, len(rows) - 1)])
        normals[query, 0] = normals[query, 1] = 0.0
        if rows[query] < 0:
            points[query, 0] = points[query, 1] = np.nan
            continue
        x, y, dx, dy, _ = ray_at(rays, query)
        xmin, ymin, xmax, ymax = _current_box(bodies, rows[query])
        face_x, face_y = min(max(x, xmin), xmax), min(max(y, ymin), ymax)
        enter_x = (face_x - x) / dx if face_x != x else 0.0
        enter_y = (face_y - y) / dy if face_y != y else 0.0
        if enter_y > enter_x:
            normals[query, 1] = -math.copysign(1.0, dy)
            face_x = min(max(x + enter_y * dx, xmin), xmax)
        elif enter_x > 0:
            normals[query, 0] = -math.copysign(1.0, dx)
            face_y = min(max(y + enter_x * dy, ymin), ymax)
        points[query, 0], points[query, 1] = face_x, face_y
