"""Kernels that turn candidate pairs into contacts and events.

A key is a pair of rows as one word, the lower row in the high half, so sorted keys are in order of id.
A pair table has four columns: the ids a and b, and the bits of their layers.
"""

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._narrow.batch import LANES, Rows, upright_contacts
from mini2d._narrow.contact import contact_between, contact_point
from mini2d._narrow.shape import POOL, Shapes, shape_of
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import bits, load, lowest_bit, store

_BLOCK = 64  # pairs whose flags fill a word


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
    is_run = len(dynamic_rows) > 0 and dynamic_rows[-1] - dynamic_rows[0] == len(dynamic_rows) - 1
    for pair in range(len(dynamic)):
        i, j = dynamic[pair, 0], dynamic[pair, 1]
        if is_run:  # spares two cache misses
            keys[pair] = key_of(dynamic_rows[0] + i, dynamic_rows[0] + j)
        else:
            keys[pair] = key_of(dynamic_rows[uint64(i)], dynamic_rows[uint64(j)])
    for pair in range(len(static)):
        row, other = dynamic_rows[uint64(static[pair, 0])], static_rows[uint64(static[pair, 1])]
        keys[len(dynamic) + pair] = key_of(row, other)
    return keys


@inline
def _four_pairs(keys: Bits, start: int) -> tuple[Rows, Rows]:
    """The rows of the keys from `start` on. Past the end, the last key repeats."""
    last = uint64(len(keys) - 1)
    a0, b0 = rows_of(keys[uint64(start)])
    a1, b1 = rows_of(keys[min(uint64(start + 1), last)])
    a2, b2 = rows_of(keys[min(uint64(start + 2), last)])
    a3, b3 = rows_of(keys[min(uint64(start + 3), last)])
    return (a0, a1, a2, a3), (b0, b1, b2, b3)


@inline
def _describe_upright(shapes: Shapes, keys: Bits, margin: float, block: Floats) -> tuple[int, int]:
    """Fill `block` for upright pairs. Returns bits for those within margin, and for all other pairs."""
    near = others = uint64(0)
    for start in range(0, len(keys), LANES):
        a, b = _four_pairs(keys, start)
        unfit, separation, normal_x, normal_y, x, y = upright_contacts(shapes, a, b)
        for field, values in enumerate((separation, normal_x, normal_y, x, y)):
            store(block, field * _BLOCK + start, values)
        near |= bits(separation <= margin) << uint64(start)
        others |= unfit << uint64(start)
    real = ~uint64(0) >> uint64(_BLOCK - len(keys))
    return near & ~others & real, others & real


@inline
def _describe_others(shapes: Shapes, keys: Bits, others: int, margin: float, block: Floats) -> int:
    near = uint64(0)
    while others:
        at = lowest_bit(others)
        others &= others - uint64(1)
        row_a, row_b = rows_of(keys[at])
        a, b = shape_of(shapes, row_a), shape_of(shapes, row_b)
        separation, normal_x, normal_y = contact_between(a, b, shapes[POOL])
        if separation <= margin:
            block[0, at], block[1, at], block[2, at] = separation, normal_x, normal_y
            block[3, at], block[4, at] = contact_point(a, b, normal_x, normal_y, shapes[POOL])
            near |= uint64(1) << at
    return near


@kernel
def keep_contacts(
    shapes: Shapes, keys: Bits, margin: float, normals: Floats, depths: Floats, points: Floats
) -> int:
    """Move the keys of shapes at most `margin` apart to the front, describe them, and count them."""
    block = np.empty((5, _BLOCK))  # separation, normal x and y, point x and y
    count = uint64(0)
    for start in range(0, len(keys), _BLOCK):
        some = keys[start : start + _BLOCK]
        near, others = _describe_upright(shapes, some, margin, block)
        near |= _describe_others(shapes, some, others, margin, block)
        while near:
            at = lowest_bit(near)
            near &= near - uint64(1)
            keys[count], depths[count] = some[at], 0.0 - block[0, at]
            normals[count, 0], normals[count, 1] = block[1, at] + 0.0, block[2, at] + 0.0
            points[count, 0], points[count, 1] = block[3, at], block[4, at]
            count += uint64(1)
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
    one = uint64(1)
    while old < len(before) and new < len(now):
        was, is_ = (before[old, 0], before[old, 1]), (now[new, 0], now[new, 1])
        if was == is_:
            store(touching, 4 * new, load(before, 4 * old, 4))
            old, new = old + one, new + one
        elif was < is_:
            ended[ends] = old
            old, ends = old + one, ends + one
        else:
            store(touching, 4 * new, load(now, 4 * new, 4))
            began[begins] = new
            new, begins = new + one, begins + one
    for place in range(int64(new), len(now)):
        store(touching, 4 * place, load(now, 4 * place, 4))
        began[begins] = place
        begins += one
    for place in range(int64(old), len(before)):
        ended[ends] = place
        ends += one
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
