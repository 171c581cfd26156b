"""The kernels of `neighbours`."""

from numba import int64, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._narrow.shape import clamped
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.vector import bits, load, lowest_bit, shuffle, store
from mini2d._world.contact_kernels import rows_of
from mini2d._world.motion.movers import Records

_REACHES, _THICKEST = 5, 0.5  # a box is fattened by this many reaches, up to this share of a girth
_BLOCK = 64  # pairs whose flags fill a word

_lows, _highs = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)


@bare_kernel
def fatten(movers: Records, boxes: Floats, fat: Floats) -> None:
    """Fill `fat` with boxes that the bodies should take several steps to leave."""
    for place in range(len(boxes)):
        skin = min(_REACHES * movers[place].reach, _THICKEST * movers[place].girth)
        for axis in range(2):
            fat[place, axis] = clamped(boxes[place, axis] - skin)
            fat[place, 2 + axis] = clamped(boxes[place, 2 + axis] + skin)


@bare_kernel
def sift(near: Bits, rows: Ints, boxes: Floats, row_boxes: Floats, keys: Bits) -> int:
    """Put the `boxes` of `rows` in `row_boxes`. Then fill `keys` with those of `near` that overlap."""
    for place in range(len(rows)):
        store(row_boxes, 4 * rows[place], load(boxes, 4 * place, 4))
    count = uint64(0)
    for start in range(0, len(near), _BLOCK):
        some, overlaps = near[start : start + _BLOCK], uint64(0)
        for at in range(len(some)):
            row_a, row_b = rows_of(some[at])
            a, b = load(row_boxes, 4 * row_a, 4), load(row_boxes, 4 * row_b, 4)
            overlaps |= uint64(bits(_lows(a, b) <= _highs(b, a)) == uint64(15)) << uint64(at)
        while overlaps:
            keys[count] = some[lowest_bit(overlaps)]
            overlaps &= overlaps - uint64(1)
            count += uint64(1)
    return int64(count)
