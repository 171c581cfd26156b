"""The Dask graph: survey the input, route each chunk's rows, shuffle them by part, and search each part.

Dask's shuffle sorts and copies a table's rows several times. So all the rows that one chunk sends to one part
travel as a single row of bytes, a parcel.
"""

import itertools
import re
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array
import dask.dataframe
import numpy as np
import pandas
import pyarrow
from dask.highlevelgraph import HighLevelGraph

from mini2d._inputs.arrays import as_boxes, as_points, as_whole
from mini2d._inputs.labels import Labels, number_labels, read_labels, refuse_column_names
from mini2d._runtime.types import Array, Floats, Ints
from mini2d.dask._partition import BoxSearch, Part, Partition, Search, extents_of, partition_of

# The only shuffle that is right wherever it runs, since it is plain tasks that keep no state. Dask's defaults
# are fixed as a graph is built: "disk" loses rows across machines and repeats them on a retry, and "p2p"
# needs a cluster.
_SHUFFLE_METHOD = "tasks"
_SAMPLES = 32_768
_FEWEST_SAMPLES = 256  # of a chunk
_ROUTED_AT_ONCE = 1_000_000


# The survey: one pass that checks, counts and samples an argument


class _Reader(NamedTuple):
    """Checks the chunks of one argument."""

    name: str
    check: Callable[[Any, str], Array | Labels]

    def _read(self, chunk: Any) -> tuple[Array, Array | None]:
        found = self.check(chunk, self.name)
        rows, distinct = found if isinstance(found, Labels) else (found, None)
        return np.atleast_1d(rows), distinct

    def survey(self, chunk: Any, samples: int, seed: int) -> "_Chunk | Exception":
        """An error is returned, since only the client can tell its global row."""
        try:
            rows, distinct = self._read(chunk)
        except (TypeError, ValueError) as error:
            return error.with_traceback(None)
        # Chunks of one length and seed give the same rows, so the labels' sample lies beside the boxes'.
        sampled = np.random.default_rng(seed).choice(len(rows), min(samples, len(rows)), replace=False)
        return _Chunk(len(rows), zlib.crc32(rows.data), rows[sampled], distinct)

    def read_again(self, chunk: Any, first_row: int, checksum: int) -> Array:
        try:
            rows, _ = self._read(chunk)
        except (TypeError, ValueError) as error:
            raise _renumbered(error, first_row) from None
        if zlib.crc32(rows.data) != checksum:
            raise RuntimeError(f"{self.name} changed between two readings; seed or persist it")
        return rows


class _Chunk(NamedTuple):
    """What the client knows of one chunk of boxes, points or labels."""

    length: int
    checksum: int
    sample: Array
    distinct: Any  # the labels that its rows are codes for, or None
    rows: Any = None  # a delayed array of them all, checked


_Source = list[_Chunk]


def _renumbered(error: Exception, first_row: int) -> Exception:
    """An error about a row of a chunk, with the number that this row has in the whole."""
    message = re.sub(r"(?<= row )\d+", lambda row: str(first_row + int(row[0])), str(error), count=1)
    return type(error)(message)


def _surveyed(chunks: list[Any], reader: _Reader) -> _Source:
    samples = max(_SAMPLES // len(chunks), _FEWEST_SAMPLES)
    surveys = [dask.delayed(reader.survey)(chunk, samples, seed) for seed, chunk in enumerate(chunks)]
    source, first_row = [], 0
    for chunk, found in zip(chunks, dask.compute(*surveys), strict=True):
        if isinstance(found, Exception):
            raise _renumbered(found, first_row)
        source.append(found._replace(rows=dask.delayed(reader.read_again)(chunk, first_row, found.checksum)))
        first_row += found.length
    return source


def _lengths(source: _Source) -> list[int]:
    return [chunk.length for chunk in source]


def _delayed_chunks(collection: Any) -> list[Any]:
    """A DataFrame's own shuffles, such as those of a merge, get their method here."""
    with dask.config.set({"dataframe.shuffle.method": _SHUFFLE_METHOD}):
        chunks = collection.to_delayed()
    return list(chunks.ravel() if isinstance(chunks, np.ndarray) else chunks)


def _read_rows(value: Any, reader: _Reader) -> _Source:
    name = reader.name
    if not dask.is_dask_collection(value):
        value = dask.array.from_array(reader.check(value, name), name=False)
    if isinstance(value, dask.array.Array):
        if value.ndim != (1 if value.dtype.names else 2) or value.shape[1:] in [(1,), (3,)]:
            raise ValueError(f"{name} has shape {value.shape}; give one row for each box or point")
        value = value.rechunk({1: -1}) if value.ndim == 2 else value
    elif getattr(value, "ndim", 2) == 1 and not str(value.dtype).startswith("struct"):
        raise ValueError(f"{name} is a single column; give a table with one row for each box or point")
    return _surveyed(_delayed_chunks(value), reader)


# Arenas, as numbers that all workers agree on, in the chunks of their rows


def _are_integers(value: Any) -> bool:
    dtype = np.asarray(value).dtype if type(value) is int else getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and np.can_cast(dtype, np.int64)


def _check_shape(name: str, shape: tuple[int, ...], count: int) -> None:
    if shape not in [(), (count,)]:
        raise ValueError(f"{name} has shape {shape}; give one label for all, or one each in shape ({count},)")


def _read_labels(value: Any, reader: _Reader, lengths: list[int]) -> _Source:
    """The labels of rows in chunks of these lengths. One label for all gives chunks of one."""
    if dask.is_dask_collection(value):
        if getattr(value, "ndim", 0) != 1:
            raise ValueError(f"{reader.name} is not a single column; give one label for each row")
        labels = _surveyed(_delayed_chunks(value), reader)
        _check_shape(reader.name, (sum(_lengths(labels)),), sum(lengths))
        return labels
    shape = read_labels(value, reader.name).codes.shape
    _check_shape(reader.name, shape, sum(lengths))
    spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    chunks = [getattr(value, "iloc", value)[start:stop] if shape else value for start, stop in spans]
    return _surveyed([dask.delayed(chunk, traverse=False) for chunk in chunks], reader)


def _read_arenas(arguments: dict[str, Any], sources: list[_Source]) -> list[_Source]:
    """The arenas of each source, from its argument. Equal labels get equal numbers in all of them."""
    refuse_column_names(arguments)
    are_integers = all(map(_are_integers, arguments.values()))
    lengths = dict(zip(arguments, map(_lengths, sources), strict=True))
    arenas = {
        name: _read_labels(value, _Reader(name, as_whole if are_integers else read_labels), lengths[name])
        for name, value in arguments.items()
    }
    if not are_integers:
        places = [(name, at) for name, source in arenas.items() for at in range(len(source))]
        numbered = number_labels([(name, arenas[name][at].distinct) for name, at in places])
        for (name, at), numbers in zip(places, numbered, strict=True):
            chunk = arenas[name][at]
            rows = dask.delayed(np.take)(numbers, chunk.rows)
            arenas[name][at] = chunk._replace(rows=rows, sample=numbers[chunk.sample])

    # Labels that came in other chunks than their rows are cut anew, and sampled again.
    for name, source in arenas.items():
        if (
            dask.is_dask_collection(arguments[name])
            and _lengths(source) != lengths[name]
            and any(lengths[name])
        ):
            parts = [dask.array.from_delayed(chunk.rows, (chunk.length,), np.int64) for chunk in source]
            whole = dask.array.concatenate(parts).rechunk((tuple(lengths[name]),), method=_SHUFFLE_METHOD)
            arenas[name] = _surveyed(_delayed_chunks(whole), _Reader(name, as_whole))
    return list(arenas.values())


# The shuffle


class _Plan(NamedTuple):
    """What all tasks share."""

    partition: Partition
    search: Search
    record: np.dtype[Any]  # of a parcel: a global row, its coordinates and perhaps its arena
    second_from: int | None  # the global row at which the second set starts, if there is one


def _frame_of(parts: list[int], lengths: list[int], records: Array) -> Any:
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
    rows = chunk[span]
    arenas = None if chunk_arenas is None else np.broadcast_to(chunk_arenas, len(chunk))[span]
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
    found = [np.empty((0, 2), np.int64)]
    for number, column in frame["parcel"].groupby(level=0):
        parcels = [np.frombuffer(parcel.as_buffer(), plan.record) for parcel in pyarrow.array(column)]
        parcels.sort(key=lambda parcel: parcel["row"][0])  # so rows rise, whichever parcel came first
        names = plan.record.names or ()
        fields = {name: np.concatenate([parcel[name] for parcel in parcels]) for name in names}
        global_rows, second_from = fields["row"], None
        if plan.second_from is not None:
            second_from = int(global_rows.searchsorted(plan.second_from))
            global_rows[second_from:] -= plan.second_from
        low, high = np.split(plan.partition.cells[number], 2)
        part = Part(fields["coordinates"], fields.get("arena"), second_from, low, high)
        found.append(global_rows.take(plan.search.pairs(part)))
    return found[1] if len(found) == 2 else np.concatenate(found)


def _plan_of(sources: list[_Source], arenas: list[_Source], search: Search, rows_per_part: int) -> _Plan:
    chunks = list(itertools.chain(*sources))
    sizes = np.array([len(chunk.sample) for chunk in chunks])
    sample = np.concatenate([chunk.sample for chunk in chunks])
    weights = np.repeat(_lengths(chunks) / np.maximum(sizes, 1), sizes)
    is_second = np.repeat(np.arange(len(chunks)) >= len(sources[0]), sizes)
    fields = [("row", np.int64), ("coordinates", np.float64, sample.shape[1:])]
    sample_arenas = None
    if arenas:
        fields.append(("arena", np.int64))
        labels = zip(itertools.chain(*arenas), sizes, strict=True)
        sample_arenas = np.concatenate([np.resize(chunk.sample, size) for chunk, size in labels])
    partition = partition_of(
        extents_of(search.bounds(sample), sample_arenas), weights, is_second, rows_per_part
    )
    return _Plan(
        partition, search, np.dtype(fields), sum(_lengths(sources[0])) if len(sources) == 2 else None
    )


def lazy_pairs(search: Search, sets: dict[str, Any], labels: dict[str, Any], rows_per_part: int) -> Any:
    """A Dask array of the pairs within one set, or between two. The dictionaries hold arguments by name."""
    check = as_boxes if isinstance(search, BoxSearch) else as_points
    sources = [_read_rows(value, _Reader(name, check)) for name, value in sets.items()]
    arenas = [] if any(value is None for value in labels.values()) else _read_arenas(labels, sources)
    no_pairs = np.empty((0, 2), np.int64)
    if not all(any(_lengths(source)) for source in sources):
        return dask.array.from_array(no_pairs)
    plan = _plan_of(sources, arenas, search, rows_per_part)
    shared_plan = dask.delayed(plan, traverse=False)

    # Pack each chunk's parcels.
    frames, first_row = [], 0
    for chunk, own in itertools.zip_longest(itertools.chain(*sources), itertools.chain(*arenas)):
        chunk_arenas = own.rows if own else None
        for start in range(0, chunk.length, _ROUTED_AT_ONCE):
            frames.append(dask.delayed(_pack)(shared_plan, chunk.rows, chunk_arenas, start, first_row))
        first_row += chunk.length
    parcels = dask.dataframe.from_delayed(frames, meta=_frame_of([], [], np.empty(0, plan.record)))

    # Bring each part's parcels together, and search them.
    divisions = list(range(len(plan.partition.cells) + 1))
    parts = parcels.set_index("part", divisions=divisions, shuffle_method=_SHUFFLE_METHOD)
    searches = (dask.delayed(_search_parts)(shared_plan, part) for part in parts.to_delayed())
    chunks = [dask.array.from_delayed(pairs, (np.nan, 2), meta=no_pairs) for pairs in searches]
    pairs = dask.array.concatenate(chunks)

    # An array's futures keep its persisted chunks alive, and optimising dropped them.
    inputs = [
        value.dask for value in (*sets.values(), *labels.values()) if isinstance(value, dask.array.Array)
    ]
    graph = HighLevelGraph.merge(pairs.dask, *inputs)
    return dask.array.Array(graph, pairs.name, pairs.chunks, meta=no_pairs)
