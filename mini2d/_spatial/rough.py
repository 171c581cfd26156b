"""Words for the entries of a large table: a quarter of the bytes of boxes, and they settle all but ties."""

from numba import int16, int32, uint64

from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Box, Floats, Record
from mini2d._runtime.vector import Vector, bits, convert, lane, load, pack, reinterpret, splat, store
from mini2d._spatial.grid.cells import Grids, grid_bounds
from mini2d._spatial.sweep.words import EDGE, depths, halves, scaled_sides

FEWEST_FOR_WORDS = 16_000  # entries. Fewer stay in the cache as they are.
MOST_CELLS_ACROSS = 8192  # or a cell would span too few steps of the scale


@inline
def _word_of(box: Vector, frame: Floats) -> Vector:
    return reinterpret(convert(scaled_sides(box, load(frame, 0, 4), load(frame, 4, 4)), int16), uint64)


@inline
def _set_frame(grid: Record, frame: Floats) -> None:
    left, bottom, right, top = grid_bounds(grid)
    x, y, across, up = (
        (left + right) / 2,
        (bottom + top) / 2,
        2 * EDGE / (right - left),
        2 * EDGE / (top - bottom),
    )
    store(frame, 0, pack((x, y, x, y, -across, -up, across, up)))


@bare_kernel
def pack_entries(boxes: Floats, grids: Grids, frame: Floats, words: Bits) -> None:
    """Fill in `frame`, which is the origin and the scale of the first grid, and a word for each box."""
    _set_frame(grids[0], frame)
    for at in range(len(words)):
        store(words, at, _word_of(load(boxes, 4 * at, 4), frame))


@inline
def rough_hits(words: Bits, frame: Floats, at: int, box: Box) -> tuple[int, int]:
    """Bits for the words of a block that may touch a box, and for those that tie with it."""
    word = _word_of(pack(box), frame)
    own_low, own_high = halves(splat(lane(word, 0), LANES))
    lows, highs = halves(load(words, at, LANES))
    deep = reinterpret(depths(lows, highs, own_low, own_high), int32)
    return bits(deep >= 0), bits(deep == 0)
