"""The graph: route each chunk's rows, shuffle them by part, and search each part.

Dask's shuffle sorts and copies a table's rows several times. So all the rows that one chunk sends to one part
travel as a single row of bytes, a parcel.
"""

from typing import Any, NamedTuple

import numpy as np

from mini2d._dask.arenas import Arenas
from mini2d._dask.partition import Partition, extents_of, partition_of
from mini2d._dask.searches import Part, Search
from mini2d._dask.sources import SHUFFLE_METHOD, Source
from mini2d._runtime.types import Array, Floats, Ints

_ROUTED_AT_ONCE = 1_000_000


class _Plan(NamedTuple):
    """What all tasks share."""

    partition: Partition
    search: Search
    record: np.dtype[Any]  # of a parcel: a global row, its coordinates and perhaps its arena
    second_from: int | None  # the global row at which the second set starts, if there is one


def _frame_of(parts: list[int], lengths: list[int], records: Array) -> Any:
    import pandas
    import pyarrow

    offsets = np.cumsum([0, *lengths], dtype=np.int64) * records.itemsize
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(records.view(np.uint8))]
    parcels = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(parts), buffers)
    columns = {"part": np.array(parts, np.int64), "parcel": pandas.arrays.ArrowExtensionArray(parcels)}
    return pandas.DataFrame(columns, copy=False)


def _routes(plan: _Plan, rows: Floats, arenas: Ints | None, is_second: bool) -> dict[int, Ints]:
    """The rising rows that go to each part. A row goes there once, however many of its images do."""
    bounds = plan.search.bounds(rows)
    routes = dict(plan.partition.route(extents_of(bounds, arenas), is_second))
    by_image: dict[int, list[Ints]] = {}
    for crossing, image in plan.search.images(bounds):
        extents = extents_of(image, None if arenas is None else arenas[crossing])
        for part, picked in plan.partition.route(extents, is_second):
            by_image.setdefault(part, []).append(crossing[picked])
    for part, more in by_image.items():
        merged = np.sort(np.concatenate([routes.get(part, more[0]), *more]), kind="stable")
        routes[part] = merged[np.diff(merged, prepend=-1) > 0]
    return routes


def _pack(plan: _Plan, chunk: Floats, chunk_arenas: Ints | None, start: int, first_row: int) -> Any:
    """The parcels of a chunk's rows from `start` on."""
    span = slice(start, start + _ROUTED_AT_ONCE)
    rows, arenas = (
        chunk[span],
        None if chunk_arenas is None else np.broadcast_to(chunk_arenas, len(chunk))[span],
    )
    routes = _routes(plan, rows, arenas, plan.second_from is not None and first_row >= plan.second_from)
    picked = np.concatenate(list(routes.values()))
    records = np.empty(len(picked), plan.record)
    records["row"] = picked + (first_row + start)
    records["coordinates"] = rows.take(picked, axis=0)
    if arenas is not None:
        records["arena"] = arenas.take(picked)
    return _frame_of(list(routes), [len(own) for own in routes.values()], records)


def _search_parts(plan: _Plan, frame: Any) -> Ints:
    """The pairs of the parts in a shuffled frame, as global rows."""
    import pyarrow

    found = [np.empty((0, 2), np.int64)]
    for number, column in frame["parcel"].groupby(level=0):
        parcels = [np.frombuffer(parcel.as_buffer(), plan.record) for parcel in pyarrow.array(column)]
        parcels.sort(key=lambda parcel: parcel["row"][0])  # so rows rise, whichever parcel came first
        fields = {
            name: np.concatenate([parcel[name] for parcel in parcels]) for name in plan.record.names or ()
        }
        global_rows, second_from = fields["row"], None
        if plan.second_from is not None:
            second_from = int(global_rows.searchsorted(plan.second_from))
            global_rows[second_from:] -= plan.second_from
        low, high = np.split(plan.partition.cells[number], 2)
        part = Part(fields["coordinates"], fields.get("arena"), second_from, low, high)
        found.append(global_rows.take(plan.search.pairs(part)))
    return found[1] if len(found) == 2 else np.concatenate(found)


def _plan_of(sources: list[Source], arenas: list[Arenas], search: Search, rows_per_part: int) -> _Plan:
    sample = np.concatenate([source.sample for source in sources])
    sample_arenas = np.concatenate([own.sample for own in arenas]) if arenas else None
    partition = partition_of(
        extents_of(search.bounds(sample), sample_arenas),
        np.concatenate([source.weights for source in sources]),
        np.arange(len(sample)) >= len(sources[0].sample),
        rows_per_part,
    )
    fields = [("row", np.int64), ("coordinates", np.float64, sample.shape[1:])]
    record = np.dtype([*fields, ("arena", np.int64)] if arenas else fields)
    return _Plan(partition, search, record, sum(sources[0].lengths) if len(sources) == 2 else None)


def lazy_pairs(
    sources: list[Source], arenas: list[Arenas], search: Search, rows_per_part: int, inputs: list[Any]
) -> Any:
    """A Dask array of the pairs within one source, or between two. `arenas` are each source's, or none."""
    import dask.array
    import dask.dataframe
    from dask.highlevelgraph import HighLevelGraph

    no_pairs = np.empty((0, 2), np.int64)
    if not all(sum(source.lengths) for source in sources):
        return dask.array.from_array(no_pairs)
    plan = _plan_of(sources, arenas, search, rows_per_part)
    shared_plan = dask.delayed(plan, traverse=False)

    # Pack each chunk's parcels.
    frames, first_row = [], 0
    for number, source in enumerate(sources):
        for at, length in enumerate(source.lengths):
            chunk, chunk_arenas = source.chunks[at], arenas[number].chunks[at] if arenas else None
            for start in range(0, length, _ROUTED_AT_ONCE):
                frames.append(dask.delayed(_pack)(shared_plan, chunk, chunk_arenas, start, first_row))
            first_row += length
    parcels = dask.dataframe.from_delayed(frames, meta=_frame_of([], [], np.empty(0, plan.record)))

    # Bring each part's parcels together, and search them.
    divisions = list(range(len(plan.partition.cells) + 1))
    parts = parcels.set_index("part", divisions=divisions, shuffle_method=SHUFFLE_METHOD)
    searches = (dask.delayed(_search_parts)(shared_plan, part) for part in parts.to_delayed())
    chunks = [dask.array.from_delayed(pairs, (np.nan, 2), meta=no_pairs) for pairs in searches]
    pairs = dask.array.concatenate(chunks)

    # An array's futures keep its persisted chunks alive, and optimising dropped them.
    graphs = [value.dask for value in inputs if isinstance(value, dask.array.Array)]
    return dask.array.Array(
        HighLevelGraph.merge(pairs.dask, *graphs), pairs.name, pairs.chunks, meta=no_pairs
    )
