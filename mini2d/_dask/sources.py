"""One pass over a Dask collection, which checks, counts and samples its rows."""

import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mini2d._runtime.types import Floats

Check = Callable[[Any, str], Floats]  # `as_boxes` or `as_points`

_SAMPLES = 32_768
_FEWEST_SAMPLES = 256  # of a chunk


class Source(NamedTuple):
    chunks: list[Any]  # delayed arrays of checked rows
    lengths: list[int]
    sample: Floats
    weights: Floats  # the rows that each of the sample stands for
    graphs: list[Any]  # of an array. Its futures keep persisted chunks alive, and optimising drops them.


def _renumbered(error: Exception, first_row: int) -> Exception:
    """An error about a row of a chunk, with the number that this row has in the whole."""
    return type(error)(
        re.sub(r"(?<= row )\d+", lambda row: str(first_row + int(row[0])), str(error), count=1)
    )


def _checked(chunk: Any, check: Check, name: str, first_row: int, length: int) -> Floats:
    try:
        rows = check(chunk, name)
    except (TypeError, ValueError) as error:
        raise _renumbered(error, first_row) from None
    if len(rows) != length:
        raise RuntimeError(f"{name} changed between two readings; seed or persist it")
    return rows


def _survey(chunk: Any, check: Check, name: str, samples: int, seed: int) -> tuple[int, Floats] | Exception:
    """A chunk's length and sample. An error is returned, since only the client can tell its global row."""
    try:
        rows = check(chunk, name)
    except (TypeError, ValueError) as error:
        return error.with_traceback(None)
    return len(rows), rows[
        np.random.default_rng(seed).choice(len(rows), min(samples, len(rows)), replace=False)
    ]


def _chunks_of(value: Any, name: str, check: Check) -> list[Any]:
    import dask.array

    if not dask.is_dask_collection(value):
        value = dask.array.from_array(check(value, name), name=False)
    if not isinstance(value, dask.array.Array):
        if getattr(value, "ndim", 2) == 1:
            raise ValueError(f"{name} is a single column; give a table with one row for each box or point")
        return list(value.to_delayed())
    if value.ndim != (1 if value.dtype.names else 2) or value.shape[1:] in [(1,), (3,)]:
        raise ValueError(f"{name} has shape {value.shape}; give one row for each box or point")
    return list((value.rechunk({1: -1}) if value.ndim == 2 else value).to_delayed().ravel())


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
            raise _renumbered(survey, sum(lengths))
        lengths.append(survey[0])
    places = zip(chunks, itertools.accumulate(lengths, initial=0), lengths, strict=False)
    return Source(
        [
            dask.delayed(_checked)(chunk, check, name, first_row, length)
            for chunk, first_row, length in places
        ],
        lengths,
        np.concatenate([sample for _, sample in surveys]),
        np.concatenate([np.full(len(sample), length / max(len(sample), 1)) for length, sample in surveys]),
        [value.dask] if isinstance(value, dask.array.Array) else [],
    )
