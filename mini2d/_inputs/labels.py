"""Labels of any kind, such as text, timestamps and categoricals, as int64 that are equal where they are."""

import datetime
import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_whole
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Array, Ints

_KINDS = {
    "times": (np.datetime64, datetime.date),
    "durations": (np.timedelta64, datetime.timedelta),
    "numbers": (numbers.Number, np.bool_),
    "text": (str,),
    "bytes": (bytes,),
}


class Labels(NamedTuple):
    """Each row's label is `distinct[codes[row]]`."""

    codes: Ints
    distinct: Array


def _missing(name: str, row: int | None) -> ValueError:
    place = name if row is None else f"{name} row {row}"
    return ValueError(f"{place} is missing; give every row a label, or drop the row")


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _label_array(value: Any, name: str) -> Array:
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise _missing(name, int(np.ma.getmaskarray(value).argmax()))
    if isinstance(nulls := getattr(value, "null_count", 0), int) and nulls:  # numpy can lose Arrow's nulls
        raise _missing(name, int(np.asarray(value.is_null()).argmax()))
    if isinstance(value, list | tuple):  # numpy would turn ["a", nan] into text, and round large integers
        return np.array(value, object)
    return np.asarray(value)


def _code_objects(labels: list[Any], name: str) -> Labels:
    try:
        codes = dict(zip(dict.fromkeys(labels), itertools.count()))
    except TypeError as error:
        raise TypeError(f"{name} holds an {error}; give one label for each row") from None
    distinct = np.fromiter(codes, object, len(codes))
    return Labels(np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels)), distinct)


def _code_runs(labels: Array) -> Labels:
    """Rows of one label mostly come together, so only the first of each run is sorted."""
    is_first = np.ones(len(labels), np.bool_)
    is_first[1:] = labels[1:] != labels[:-1]
    starts = np.flatnonzero(is_first)
    distinct, codes = np.unique(labels[starts], return_inverse=True)
    return Labels(codes.astype(np.int64).repeat(np.diff(starts, append=len(labels))), distinct)


def read_labels(value: Any, name: str) -> Labels:
    """One label or an array of them. The codes have its shape. A missing label is an error."""
    if hasattr(value, "factorize"):  # pandas, which gives a missing label the code -1
        codes, distinct = value.factorize()
        if len(codes) and codes.min() < 0:
            raise _missing(name, int(codes.argmin()))
        return Labels(codes.astype(np.int64), np.asarray(distinct))
    array = _label_array(value, name)
    flat = array.reshape(-1)
    codes, distinct = _code_objects(flat.tolist(), name) if array.dtype.kind in "OT" else _code_runs(flat)
    if distinct.dtype.kind == "O":
        is_missing = np.fromiter(map(_is_missing, distinct), np.bool_, len(distinct))
    else:
        is_missing = distinct != distinct
    if is_missing.any():
        raise _missing(name, int(is_missing[codes].argmax()) if array.ndim else None)
    return Labels(codes.reshape(array.shape), distinct)


def _kind_of(label_type: type) -> str:
    return next((kind for kind, types in _KINDS.items() if issubclass(label_type, types)), "objects")


def _comparable(label: Any) -> Any:
    """Libraries hold one moment in many types and units. These become whole seconds and nanoseconds."""
    if hasattr(label, "to_numpy"):  # a Timestamp or a Timedelta
        label = label.to_numpy()
    elif isinstance(label, datetime.datetime) and label.tzinfo:
        label = np.datetime64(label.astimezone(datetime.timezone.utc).replace(tzinfo=None))
    elif isinstance(label, datetime.date):
        label = np.datetime64(label)
    elif isinstance(label, datetime.timedelta):
        label = np.timedelta64(label)
    if not isinstance(label, np.datetime64 | np.timedelta64):
        return label
    return _comparable_times(np.array([label]))[0]


def _comparable_times(times: Array) -> list[Any]:
    seconds = times.astype(f"{times.dtype.kind}8[s]")
    rest = (times - seconds).astype("m8[ns]")
    return list(zip(seconds.view(np.int64).tolist(), rest.view(np.int64).tolist(), strict=True))


def _keys_and_kinds(distinct: Array) -> tuple[list[Any], set[str]]:
    """What stands for each label in a dictionary, and the kinds of those that are not `ANY_ARENA`."""
    if distinct.dtype.kind in "Mm":
        return _comparable_times(distinct), {_kind_of(distinct.dtype.type)}
    keys, any_arena = distinct.tolist(), int(ANY_ARENA)
    kinds = set(map(_kind_of, {type(key) for key in keys if key != any_arena}))
    return list(map(_comparable, keys)) if kinds & {"times", "durations"} else keys, kinds


def number_labels(lists: Sequence[tuple[str, Array]]) -> list[Ints]:
    """A number for each label in several lists, the same for equal labels. `ANY_ARENA` keeps its own.

    Each list comes with the name of its argument. Two arguments must hold labels of one kind.
    """
    number_of: dict[Any, int] = {int(ANY_ARENA): int(ANY_ARENA)}
    kinds_of: dict[str, set[str]] = {}
    numbered = []
    for name, distinct in lists:
        keys, kinds = _keys_and_kinds(distinct)
        kinds_of.setdefault(name, set()).update(kinds if keys else ())
        numbered.append(np.array([number_of.setdefault(key, len(number_of)) for key in keys], np.int64))
    for (name, kinds), (other, other_kinds) in itertools.combinations(kinds_of.items(), 2):
        if kinds and other_kinds and kinds.isdisjoint(other_kinds):
            raise TypeError(
                f"{name} holds {min(kinds)} and {other} holds {min(other_kinds)}, so no label of one "
                "is in the other; convert them to one type"
            )
    return numbered


def _whole_labels(value: Any, name: str) -> Ints | None:
    """The labels themselves, if they are an array of whole numbers that fit int64, or one such number."""
    if type(value) is int or isinstance(value, np.integer):
        return as_whole(value, name) if -(2**63) <= value < 2**63 else None
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf" or np.ma.isMaskedArray(value):
        return None
    array = np.asarray(value)
    if np.can_cast(dtype, np.int64):
        return as_whole(array, name)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64, order="C")
    return whole if (whole == array).all() and whole.max(initial=0) < 2**63 - 1 else None


def refuse_column_names(arguments: dict[str, Any]) -> None:
    """One word for all rows keeps none apart, so it was meant as a column, unless another set has labels."""
    for name, value in arguments.items():
        if isinstance(value, str) and all(np.isscalar(other) for other in arguments.values()):
            raise TypeError(
                f"{name} is the text {value!r}; give a label for each row, such as table[{value!r}]"
            )


def as_labels(**arguments: Any) -> list[Ints]:
    """Each argument's labels as int64, in its own shape. Equal labels get equal numbers in all of them."""
    whole = [_whole_labels(value, name) for name, value in arguments.items()]
    if all(labels is not None for labels in whole):
        return whole  # type: ignore[return-value]
    refuse_column_names(arguments)
    labels = {name: read_labels(value, name) for name, value in arguments.items()}
    numbered = number_labels([(name, own.distinct) for name, own in labels.items()])
    return [np.asarray(numbers[own.codes]) for numbers, own in zip(numbered, labels.values(), strict=True)]
