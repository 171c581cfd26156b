"""Hits: the pairs that met during a step. They join its contacts even if they have parted by its end."""

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Flags, Floats
from mini2d._narrow.contact import contact_point
from mini2d._narrow.shape import POOL, Shape, Shapes, shape_of, shifted
from mini2d._runtime.compile import inline, kernel, step
from mini2d._world.contact_kernels import key_of, rows_of
from mini2d._world.motion.movers import Records

HIT = np.dtype([("key", "u8"), ("nx", "f8"), ("ny", "f8"), ("x", "f8"), ("y", "f8")])

Found = tuple[Bits, Floats, Floats, Floats]  # sorted keys, normals, depths and points


@step
def note_hit(
    hits: Records, count: int, rows: tuple[int, int], a: Shape, b: Shape, x: float, y: float, vertices: Floats
) -> int:
    """Count a hit with the normal `x, y` from a to b, and store it if there is room."""
    if count < len(hits):
        hit, sign = hits[count], 1.0 if rows[0] < rows[1] else -1.0
        hit.key, hit.nx, hit.ny = key_of(rows[0], rows[1]), sign * x + 0.0, sign * y + 0.0
        hit.x, hit.y = contact_point(a, b, x, y, vertices)
    return count + 1


@inline
def _before(shapes: Shapes, row: int, place: int, starts: Floats, time: float) -> Shape:
    """The shape where its velocity at the start of the step would have taken it."""
    shape = shape_of(shapes, row)
    if place == len(starts):
        return shape
    x, y = starts[place, 0] + time * starts[place, 2], starts[place, 1] + time * starts[place, 3]
    return shifted(shape, x - shapes[1][row, 0], y - shapes[1][row, 1])


@inline
def _speed(starts: Floats, place: int, x: float, y: float) -> float:
    return starts[place, 2] * x + starts[place, 3] * y if place < len(starts) else 0.0


@kernel
def parted_links(
    shapes: Shapes, links: Records, struck: Flags, keys: Bits, starts: Floats, dt: float, hits: Records
) -> int:
    """Fill `hits` with the links that were struck but are not among `keys`, and count them."""
    count, at = int64(0), uint64(0)
    for index in range(len(links)):
        link = links[index]
        if not struck[index]:
            continue
        while at < len(keys) and keys[at] < link.key:
            at += uint64(1)
        if at < len(keys) and keys[at] == link.key:
            at += uint64(1)
            continue
        row_a, row_b = rows_of(link.key)
        closing = _speed(starts, link.a, link.nx, link.ny) - _speed(starts, link.b, link.nx, link.ny)
        time = min(max(link.gap, 0.0) / closing, dt) if closing > 0 else 0.0
        a, b = _before(shapes, row_a, link.a, starts, time), _before(shapes, row_b, link.b, starts, time)
        count = note_hit(hits, count, (int64(row_a), int64(row_b)), a, b, link.nx, link.ny, shapes[POOL])
    return count


@kernel
def with_hits(found: Found, hits: Records) -> Found:
    """Merge sorted hits into the contacts, at depth 0. A pair keeps its contact, or else its first hit."""
    keys, normals, depths, points = found
    room = len(keys) + len(hits)
    all_keys, all_normals = np.empty(room, np.uint64), np.empty((room, 2))
    all_depths, all_points = np.empty(room), np.empty((room, 2))
    count = at = uint64(0)
    for index in range(len(hits) + 1):
        while at < len(keys) and (index == len(hits) or keys[at] <= hits[index].key):
            all_keys[count], all_depths[count] = keys[at], depths[at]
            all_normals[count, 0], all_normals[count, 1] = normals[at, 0], normals[at, 1]
            all_points[count, 0], all_points[count, 1] = points[at, 0], points[at, 1]
            count, at = count + uint64(1), at + uint64(1)
        if index < len(hits) and (count == 0 or all_keys[count - uint64(1)] != hits[index].key):
            hit = hits[index]
            all_keys[count], all_depths[count] = hit.key, 0.0
            all_normals[count, 0], all_normals[count, 1] = hit.nx, hit.ny
            all_points[count, 0], all_points[count, 1] = hit.x, hit.y
            count += uint64(1)
    return all_keys[:count], all_normals[:count], all_depths[:count], all_points[:count]
