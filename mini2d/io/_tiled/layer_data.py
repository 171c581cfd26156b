"""Decodes the cells of tile layers."""

import base64
import contextlib
import zlib

import numpy as np
from numpy.typing import NDArray

from mini2d._runtime.limits import import_extra
from mini2d._runtime.types import Ints
from mini2d.io._tiled.documents import MAX_NUMBER, Budget, Node

Gids = NDArray[np.uint32]

# The top four bits of a global tile id.
FLIP_X, FLIP_Y, DIAGONAL, HEX_120 = 1 << 31, 1 << 30, 1 << 29, 1 << 28
TILE_BITS = HEX_120 - 1


def read_cells(layer: Node, infinite: bool, budget: Budget) -> tuple[Ints, Gids]:
    """The column and row, and the gid, of each cell that is not empty."""
    chunks = layer.children("chunks")
    is_bare = infinite and not str(layer.get("data", "") or "").strip()
    if not chunks and not is_bare:
        chunks = [layer]
    budget.spend("layers, chunks and tilesets", len(chunks))
    sizes = [(chunk.integer("width"), chunk.integer("height")) for chunk in chunks]
    budget.spend("cells", sum(width * height for width, height in sizes))

    cells, gids = [np.empty((0, 2), np.int64)], [np.empty(0, np.uint32)]
    for chunk, (width, height) in zip(chunks, sizes, strict=True):
        grid = _decode(chunk, layer, width * height)
        if len(grid) != width * height:
            count = f"{len(grid):,} cells" if len(grid) < width * height else "more cells"
            raise ValueError(f"the data has {count} where its size is {width} x {height}")
        is_filled = grid & TILE_BITS != 0
        budget.spend("tiles", int(np.count_nonzero(is_filled)))
        filled = np.flatnonzero(is_filled)
        corner = [chunk.integer(axis, 0, -MAX_NUMBER) for axis in "xy"]
        cells.append(np.column_stack(np.divmod(filled, max(width, 1))[::-1]) + corner)
        gids.append(grid[filled])
    return np.concatenate(cells), np.concatenate(gids)


def _decode(chunk: Node, layer: Node, count: int) -> Gids:
    """At most `count + 1` gids, which is enough to tell that there are too many."""
    data = chunk.get("data")
    if isinstance(data, list):
        return _from_numbers(data[: count + 1])
    text = chunk.text("data")
    if layer.choice("encoding", ("", "csv", "base64"), "") != "base64":
        return _from_numbers(text.strip().removesuffix(","))[: count + 1]
    try:
        packed = base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise ValueError(f"the data is broken base64: {error}") from None
    raw = _unpack(packed, layer.choice("compression", ("", "zlib", "gzip", "zstd"), ""), 4 * count + 4)
    if len(raw) % 4:
        raise ValueError(f"the data has {len(raw):,} bytes where {count:,} cells take {4 * count:,}")
    return np.frombuffer(raw, "<u4").astype(np.uint32, copy=False)


def _from_numbers(numbers: list[object] | str) -> Gids:
    if not numbers:
        return np.empty(0, np.uint32)
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(numbers, str):
            values = np.loadtxt([" ".join(numbers.splitlines())], delimiter=",", comments=None, ndmin=1)
        else:
            values = np.array(numbers if set(map(type, numbers)) <= {int, float} else [-1], np.float64)
        if ((values >= 0) & (values < 2**32) & (values == np.floor(values))).all():
            return values.astype(np.uint32)
    raise ValueError("the data holds something that is not a tile id, a whole number from 0 to 4294967295")


def _unpack(packed: bytes, compression: str, limit: int) -> bytes:
    if not compression:
        return packed[:limit]
    if compression == "zstd":
        zstandard = import_extra("zstandard", "zstd", "A layer compressed with zstd")
        try:
            return zstandard.ZstdDecompressor().stream_reader(packed).read(limit)
        except zstandard.ZstdError as error:
            raise ValueError(f"the data is broken zstd: {error}") from None
    unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS)  # takes either header
    try:
        raw = unpacker.decompress(packed, limit)
    except zlib.error as error:
        raise ValueError(f"the data is broken {compression}: {error}") from None
    if len(raw) < limit and not unpacker.eof:
        raise ValueError(f"the {compression} data is cut short")
    return raw
