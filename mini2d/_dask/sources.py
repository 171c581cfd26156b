"""One pass over a Dask collection, which checks, counts and samples its rows."""

import itertools
import re
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mini2d._runtime.types import Floats, Ints

Check = Callable[[Any, str], Floats]  # `as_boxes` or `as_points`

# The only shuffle that is right wherever it runs, since it is plain tasks that keep no state. Dask's defaults
# are fixed as a graph is built: "disk" loses rows across machines and repeats them on a retry, and "p2p"
# needs a cluster.
SHUFFLE_METHOD = "tasks"

_SAMPLES = 32_768
_FEWEST_SAMPLES = 256  # of a chunk


class Source(NamedTuple):
    chunks: list[Any]  # delayed arrays of checked rows
    lengths: list[int]
    sample: Floats
    weights: Floats  # the rows that each of the sample stands for
    sampled_rows: list[Ints]  # of each chunk


class _Survey(NamedTuple):
    """What the client learns of one chunk."""

    length: int
    checksum: int
    sampled_rows: Ints
    sample: Floats


def renumbered(error: Exception, first_row: int) -> Exception:
    """An error about a row of a chunk, with the number that this row has in the whole."""
    return type(error)(
        re.sub(r"(?<= row )\d+", lambda row: str(first_row + int(row[0])), str(error), count=1)
    )


def _checked(chunk: Any, check: Check, name: str, first_row: int, checksum: int) -> Floats:
    try:
        rows = check(chunk, name)
    except (TypeError, ValueError) as error:
        raise renumbered(error, first_row) from None
    if zlib.crc32(rows.data) != checksum:
        raise RuntimeError(f"{name} changed between two readings; seed or persist it")
    return rows


def _survey(chunk: Any, check: Check, name: str, samples: int, seed: int) -> _Survey | Exception:
    """An error is returned, since only the client can tell its global row."""
    try:
        rows = check(chunk, name)
    except (TypeError, ValueError) as error:
        return error.with_traceback(None)
    sampled_rows = np.random.default_rng(seed).choice(len(rows), min(samples, len(rows)), replace=False)
    return _Survey(len(rows), zlib.crc32(rows.data), sampled_rows, rows[sampled_rows])


def delayed_chunks(collection: Any) -> list[Any]:
    """A DataFrame's own shuffles, such as those of a merge, get their method here."""
    import dask

    with dask.config.set({"dataframe.shuffle.method": SHUFFLE_METHOD}):
        chunks = collection.to_delayed()
    return list(chunks.ravel() if isinstance(chunks, np.ndarray) else chunks)


def _chunks_of(value: Any, name: str, check: Check) -> list[Any]:
    import dask.array

    if not dask.is_dask_collection(value):
        value = dask.array.from_array(check(value, name), name=False)
    if not isinstance(value, dask.array.Array):
        if getattr(value, "ndim", 2) == 1 and not str(value.dtype).startswith("struct"):
            raise ValueError(f"{name} is a single column; give a table with one row for each box or point")
        return delayed_chunks(value)
    if value.ndim != (1 if value.dtype.names else 2) or value.shape[1:] in [(1,), (3,)]:
        raise ValueError(f"{name} has shape {value.shape}; give one row for each box or point")
    return delayed_chunks(value.rechunk({1: -1}) if value.ndim == 2 else value)


def read_source(value: Any, name: str, check: Check) -> Source:
    import dask.array

    chunks = _chunks_of(value, name, check)
    samples = max(_SAMPLES // len(chunks), _FEWEST_SAMPLES)
    surveys = dask.compute(
        *(dask.delayed(_survey)(chunk, check, name, samples, seed) for seed, chunk in enumerate(chunks))
    )
    lengths: list[int] = []
    for survey in surveys:
        if isinstance(survey, Exception):
            raise renumbered(survey, sum(lengths))
        lengths.append(survey.length)
    places = zip(chunks, itertools.accumulate(lengths, initial=0), surveys, strict=False)
    sample_sizes = np.array([len(survey.sample) for survey in surveys])
    return Source(
        [
            dask.delayed(_checked)(chunk, check, name, first_row, survey.checksum)
            for chunk, first_row, survey in places
        ],
        lengths,
        np.concatenate([survey.sample for survey in surveys]),
        np.repeat(lengths / np.maximum(sample_sizes, 1), sample_sizes),
        [survey.sampled_rows for survey in surveys],
    )
