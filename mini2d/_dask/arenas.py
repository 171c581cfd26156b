"""The arenas of a source's rows, as numbers that all workers agree on, in the chunks of those rows."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from mini2d._dask.sources import Source, delayed_chunks, renumbered
from mini2d._inputs.arrays import as_whole
from mini2d._inputs.labels import number_labels, read_labels, refuse_column_names
from mini2d._runtime.types import Array, Ints


class Arenas(NamedTuple):
    chunks: list[Any]  # delayed int64 arrays, beside the source's. One of no dimensions serves a whole chunk.
    sample: Ints  # beside the source's


class _Survey(NamedTuple):
    """What the client learns of one chunk of labels."""

    shape: tuple[int, ...]
    distinct: Array | None  # None for integers, which serve as they are
    sample: Ints  # places in `distinct`, or those integers


def _are_integers(value: Any) -> bool:
    dtype = np.asarray(value).dtype if type(value) is int else getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and np.can_cast(dtype, np.int64)


def _survey(chunk: Any, name: str, are_integers: bool, sampled_rows: Ints) -> _Survey | Exception:
    """An error is returned, since only the client can tell its global row."""
    try:
        codes, distinct = (as_whole(chunk, name), None) if are_integers else read_labels(chunk, name)
    except (TypeError, ValueError) as error:
        return error.with_traceback(None)
    return _Survey(
        codes.shape, distinct, codes.take(sampled_rows[: len(sampled_rows) * bool(codes.size)], mode="clip")
    )


def _numbered(chunk: Any, name: str, numbers: Ints | None) -> Ints:
    return as_whole(chunk, name) if numbers is None else np.asarray(numbers[read_labels(chunk, name).codes])


def _joined(chunks: list[Any], spans: list[tuple[int, int]]) -> Array:
    pieces = [np.asarray(chunk)[start:stop] for chunk, (start, stop) in zip(chunks, spans, strict=True)]
    return np.concatenate(pieces) if pieces else np.empty(0, np.int64)


def _rechunked(chunks: list[Any], lengths: list[int], new_lengths: list[int]) -> list[Any]:
    """The same labels in chunks of `new_lengths`."""
    import dask

    starts, rechunked = np.cumsum([0, *lengths]), []
    for start, stop in itertools.pairwise(itertools.accumulate(new_lengths, initial=0)):
        used = np.flatnonzero(np.minimum(starts[1:], stop) > np.maximum(starts[:-1], start)).tolist()
        spans = [(max(start - starts[old], 0), stop - starts[old]) for old in used]
        rechunked.append(dask.delayed(_joined)([chunks[old] for old in used], spans))
    return rechunked


def _wrong_shape(name: str, shape: tuple[int, ...], source: Source) -> ValueError:
    return ValueError(
        f"{name} has shape {shape}; give one label for all, or one each in shape ({sum(source.lengths)},)"
    )


def _chunks_of(value: Any, name: str, source: Source) -> list[Any]:
    import dask

    if dask.is_dask_collection(value):
        if getattr(value, "ndim", 0) != 1:
            raise ValueError(f"{name} is not a single column; give one label for each row")
        return delayed_chunks(value)
    shape = read_labels(value, name).codes.shape
    if shape not in [(), (sum(source.lengths),)]:
        raise _wrong_shape(name, shape, source)
    spans = itertools.pairwise(itertools.accumulate(source.lengths, initial=0))
    by_position = getattr(value, "iloc", value)
    return [
        dask.delayed(by_position[start:stop] if shape else value, traverse=False) for start, stop in spans
    ]


def _surveys_of(chunks: list[Any], name: str, are_integers: bool, source: Source) -> list[_Survey]:
    import dask

    sampled = itertools.chain(source.sampled_rows, itertools.repeat(np.empty(0, np.int64)))
    surveys = dask.compute(
        *(
            dask.delayed(_survey)(chunk, name, are_integers, rows)
            for chunk, rows in zip(chunks, sampled, strict=False)
        )
    )
    first_row = 0
    for survey in surveys:
        if isinstance(survey, Exception):
            raise renumbered(survey, first_row)
        first_row += sum(survey.shape)
    return list(surveys)


def _aligned(value: Any, name: str, are_integers: bool, source: Source) -> tuple[list[Any], list[_Survey]]:
    """The labels in the chunks of `source`, and a survey of each. Labels in other chunks are read twice."""
    chunks = _chunks_of(value, name, source)
    surveys = _surveys_of(chunks, name, are_integers, source)
    lengths = [sum(survey.shape) for survey in surveys]
    if surveys[0].shape == () or lengths == source.lengths:
        return chunks, surveys
    if sum(lengths) != sum(source.lengths):
        raise _wrong_shape(name, (sum(lengths),), source)
    chunks = _rechunked(chunks, lengths, source.lengths)
    return chunks, _surveys_of(chunks, name, are_integers, source)


def read_arenas(arguments: dict[str, Any], sources: list[Source]) -> list[Arenas]:
    """The arenas of each source, from its argument. Equal labels get equal numbers in all of them."""
    import dask

    refuse_column_names(arguments)
    are_integers = all(map(_are_integers, arguments.values()))
    aligned = {
        name: _aligned(value, name, are_integers, source)
        for (name, value), source in zip(arguments.items(), sources, strict=True)
    }
    lists = [
        (name, survey.distinct)
        for name, (_, surveys) in aligned.items()
        for survey in surveys
        if survey.distinct is not None
    ]
    numbers_of_chunks, found = iter(number_labels(lists)), []
    for name, (chunks, surveys) in aligned.items():
        numbered, samples = [], []
        for chunk, survey in zip(chunks, surveys, strict=True):
            numbers = None if are_integers else next(numbers_of_chunks)
            numbered.append(dask.delayed(_numbered)(chunk, name, numbers))
            samples.append(survey.sample if numbers is None else numbers[survey.sample])
        found.append(Arenas(numbered, np.concatenate(samples)))
    return found
