"""The graph: route each chunk's rows, shuffle them by part, and search each part.

Dask's shuffle sorts and copies a table's rows several times. So all the rows that one chunk sends to one part
travel as a single row of bytes, a parcel. It holds float64 coordinates, each followed by their global row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mini2d._dask.partition import Partition, partition_of
from mini2d._dask.sources import Source
from mini2d._runtime.types import Bytes, Floats, Ints
from mini2d._search.arenas import FIRST_SET, SECOND_SET

Bounds = Callable[[Floats], Floats]  # the boxes of rows, which overlap wherever those rows are a pair
Search = Callable[[Floats, Bytes], Ints]  # the pairs of rows with no mark in common, lower row first

_ROUTED_AT_ONCE = 1_000_000


def _frame_of(parts: list[int], lengths: list[int], table: Floats) -> Any:
    import pandas
    import pyarrow

    offsets = np.cumsum([0, *lengths], dtype=np.int64) * table.shape[1] * table.itemsize
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(table.reshape(-1))]
    parcels = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(parts), buffers)
    columns = {"part": np.array(parts, np.int64), "parcel": pandas.arrays.ArrowExtensionArray(parcels)}
    return pandas.DataFrame(columns, copy=False)


def _pack(
    chunk: Floats, start: int, first_row: int, is_second: bool, partition: Partition, bounds: Bounds
) -> Any:
    """The parcels of a chunk's rows from `start` on."""
    rows = chunk[start : start + _ROUTED_AT_ONCE]
    routes = list(partition.route(bounds(rows), is_second))
    lengths = [len(picked) for _, picked in routes]
    table, at = np.empty((sum(lengths), rows.shape[1] + 1)), 0
    for _, picked in routes:
        parcel = table[at : at + len(picked)]
        parcel[:, :-1], parcel[:, -1] = rows.take(picked, axis=0), picked + (first_row + start)
        at += len(picked)
    return _frame_of([part for part, _ in routes], lengths, table)


def _search_parts(
    frame: Any, partition: Partition, search: Search, width: int, second_from: int | None
) -> Ints:
    import pyarrow

    found = [np.empty((0, 2), np.int64)]
    for part, parcels in frame["parcel"].groupby(level=0):
        tables = [
            np.frombuffer(parcel.as_buffer()).reshape(-1, width + 1) for parcel in pyarrow.array(parcels)
        ]
        tables.sort(key=lambda table: table[0, -1])  # so rows rise, whichever parcel came first
        rows = np.concatenate([table[:, :-1] for table in tables])
        names = np.concatenate([table[:, -1] for table in tables]).astype(np.int64)
        marks = partition.marks(part, rows)
        if second_from is not None:
            split = names.searchsorted(second_from)
            marks[:split] |= FIRST_SET
            marks[split:] |= SECOND_SET
            names[split:] -= second_from
        found.append(names.take(search(rows, marks)))
    return found[1] if len(found) == 2 else np.concatenate(found)


def lazy_pairs(sources: list[Source], bounds: Bounds, search: Search, rows_per_part: int) -> Any:
    """A Dask array of the pairs within one source, or between two."""
    import dask.array
    import dask.dataframe
    from dask.highlevelgraph import HighLevelGraph

    no_pairs, width = np.empty((0, 2), np.int64), sources[0].sample.shape[1]
    if not all(sum(source.lengths) for source in sources):
        return dask.array.from_array(no_pairs)
    partition = partition_of(
        bounds(np.concatenate([source.sample for source in sources])),
        np.concatenate([source.weights for source in sources]),
        np.repeat([False, True][: len(sources)], [len(source.sample) for source in sources]),
        rows_per_part,
    )
    shared, frames, first_row = dask.delayed(partition, traverse=False), [], 0
    for number, source in enumerate(sources):
        for chunk, length in zip(source.chunks, source.lengths, strict=True):
            for start in range(0, length, _ROUTED_AT_ONCE):
                frames.append(dask.delayed(_pack)(chunk, start, first_row, number == 1, shared, bounds))
            first_row += length
    parcels = dask.dataframe.from_delayed(frames, meta=_frame_of([], [], np.empty((0, 1))))
    parts = parcels.set_index("part", divisions=list(range(len(partition.corners) + 1)))
    second_from = sum(sources[0].lengths) if len(sources) == 2 else None
    searches = (
        dask.delayed(_search_parts)(part, shared, search, width, second_from) for part in parts.to_delayed()
    )
    chunks = [dask.array.from_delayed(pairs, (np.nan, 2), meta=no_pairs) for pairs in searches]
    pairs = dask.array.concatenate(chunks)
    graph = HighLevelGraph.merge(pairs.dask, *(graph for source in sources for graph in source.graphs))
    return dask.array.Array(graph, pairs.name, pairs.chunks, meta=no_pairs)
