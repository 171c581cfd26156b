"""Kernels that turn candidate pairs into contacts and events.

A key is a pair of rows as one word, the lower row in the high half, so sorted keys are in order of id.
A pair table has four columns: the ids a and b, and the bits of their layers.
"""

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._narrow.contact import contact, contact_point
from mini2d._narrow.shape import POOL, Shapes, shape_of
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import load, store


@inline
def key_of(row: int, other: int) -> int:
    return uint64(min(row, other)) << uint64(32) | uint64(max(row, other))


@inline
def rows_of(key: int) -> tuple[int, int]:
    return key >> uint64(32), key & uint64(0xFFFFFFFF)


@kernel
def pair_keys(dynamic: Ints, static: Ints, dynamic_rows: Ints, static_rows: Ints) -> Bits:
    """The keys of the broadphase's two lists of pairs."""
    keys = np.empty(len(dynamic) + len(static), np.uint64)
    for pair in range(len(dynamic)):
        keys[pair] = key_of(dynamic_rows[uint64(dynamic[pair, 0])], dynamic_rows[uint64(dynamic[pair, 1])])
    for pair in range(len(static)):
        row, other = dynamic_rows[uint64(static[pair, 0])], static_rows[uint64(static[pair, 1])]
        keys[len(dynamic) + pair] = key_of(row, other)
    return keys


@kernel
def keep_contacts(
    shapes: Shapes, keys: Bits, margin: float, normals: Floats, depths: Floats, points: Floats
) -> int:
    """Move the keys of shapes at most `margin` apart to the front, describe them, and count them."""
    count = uint64(0)
    for key in keys:
        row_a, row_b = rows_of(key)
        a, b = shape_of(shapes, row_a), shape_of(shapes, row_b)
        separation, normal_x, normal_y = contact(a, b, shapes[POOL])
        keys[count], depths[count] = key, 0.0 - separation
        normals[count, 0], normals[count, 1] = normal_x + 0.0, normal_y + 0.0
        points[count, 0], points[count, 1] = contact_point(a, b, normal_x, normal_y, shapes[POOL])
        count += uint64(separation <= margin)
    return int64(count)


@kernel
def name_pairs(keys: Bits, ids: Ints, layer: Bits, trigger: Flags, table: Ints, is_trigger: Flags) -> None:
    """Fill in the pair table of `keys`."""
    for pair in range(len(keys)):
        a, b = rows_of(keys[pair])
        table[pair, 0], table[pair, 1], table[pair, 2], table[pair, 3] = ids[a], ids[b], layer[a], layer[b]
        is_trigger[pair] = trigger[a] | trigger[b]


@kernel
def compare_frames(before: Ints, now: Ints, touching: Ints, began: Ints, ended: Ints) -> tuple[int, int]:
    """Merge two sorted pair tables, and count the places in `now` that began and in `before` that ended.

    `touching` becomes `now`, but a pair keeps the layers that it began with, so its end is found under them.
    """
    old = new = begins = ends = uint64(0)
    while old < len(before) and new < len(now):
        same_a = before[old, 0] == now[new, 0]
        was, is_ = (before[old, 1], now[new, 1]) if same_a else (before[old, 0], now[new, 0])
        began[begins], ended[ends] = new, old
        store(touching, 4 * new, load(before, 4 * old, 4) if was == is_ else load(now, 4 * new, 4))
        begins += uint64(is_ < was)
        ends += uint64(was < is_)
        old += uint64(was <= is_)
        new += uint64(is_ <= was)
    for place in range(int64(new), len(now)):
        store(touching, 4 * place, load(now, 4 * place, 4))
        began[begins] = place
        begins += uint64(1)
    for place in range(int64(old), len(before)):
        ended[ends] = place
        ends += uint64(1)
    return int64(begins), int64(ends)


@kernel
def pick_layers(table: Ints, layer_a: int, layer_b: int) -> tuple[Ints, Ints, Floats]:
    """The pairs between two sets of layers, turned to match: their table, their places, and -1 if turned."""
    picked = np.empty((len(table), 4), np.int64)
    places, signs = np.empty(len(table), np.int64), np.empty(len(table))
    count = 0
    for place in range(len(table)):
        for a in range(2):
            b = 1 - a
            if table[place, 2 + a] & layer_a and table[place, 2 + b] & layer_b:
                picked[count, 0], picked[count, 1] = table[place, a], table[place, b]
                picked[count, 2], picked[count, 3] = table[place, 2 + a], table[place, 2 + b]
                places[count], signs[count] = place, b - a
                count += 1
                break
    return picked[:count], places[:count], signs[:count]
