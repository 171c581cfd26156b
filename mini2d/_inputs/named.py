"""Boxes that name their parts: pygame's rects, DataFrames, structured arrays, named tuples and dicts.

None of those libraries is imported: a value is known by what it has.
"""

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mini2d._inputs.columns import Columns, assemble, by_name, names_a_box
from mini2d._inputs.messages import inside, warn
from mini2d._runtime.types import Box, Floats

Reals = Callable[[Any, str], Floats]  # turns a value into float64, or raises an error that names it

_MEND = "pass only the box's four columns, under names that say what they are"
_MOST_LABELS = 1000  # a longer Series or dict is a column, and no row
_PLAIN_NUMBERS = frozenset([float, int, np.float64])
_PLAIN_SEQUENCES = frozenset([tuple, list])
_NO_BYTES = bytearray()  # what it joins is writeable, as kernels need
_FLAT = str, bytes, memoryview, range  # sequences that hold no rows
_PACKERS = {width: struct.Struct(f"{width}d").pack for width in (2, 4)}
_RECT = "x", "y", "w", "h"


def _is_rect(kind: type) -> bool:
    return hasattr(kind, "topleft") and hasattr(kind, "colliderect")


def rect_corners(value: Any) -> Box | tuple[()]:
    """The unchecked box of a pygame Rect or FRect, or nothing for any other value."""
    return (value.x, value.y, value.x + value.w, value.y + value.h) if _is_rect(type(value)) else ()


def _from_rects(rects: Sequence[Any], rows: Sequence[int], name: str) -> Floats:
    numbers = itertools.chain.from_iterable(map(operator.attrgetter(*_RECT), rects))
    boxes = np.fromiter(numbers, np.float64, 4 * len(rects)).reshape(-1, 4)
    if np.count_nonzero(is_negative := boxes[:, 2:] < 0):
        at = int(is_negative.argmax()) // 2
        raise ValueError(
            f"{name} row {rows[at]} is {rects[at]}, with a negative size; call its normalize() first"
        )
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _labels(value: Any) -> tuple[Any, ...]:
    """What a table calls its columns, or a row its fields."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.names or ()
    if isinstance(value, tuple | list):
        return tuple(getattr(value, "_fields", ()))
    if hasattr(type(value), "columns"):  # pandas, polars or Arrow
        return tuple(value.column_names if hasattr(type(value), "column_names") else value.columns)
    is_row = isinstance(value, Mapping) or (hasattr(value, "keys") and getattr(value, "ndim", 0) == 1)
    return tuple(value.keys()) if is_row and len(value) <= _MOST_LABELS else ()


@functools.lru_cache(maxsize=64)
def _box_columns(labels: tuple[Any, ...]) -> Columns | None:
    names = [" ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels]
    return by_name(names, _MEND) if names_a_box(names) else None


def _chosen(labels: tuple[Any, ...], name: str) -> Columns | None:
    with inside(name):
        columns = _box_columns(labels)
    if columns and columns.doubt:
        warn(f"{name}: {columns.doubt}")
    return columns


def _field(value: Any, labels: tuple[Any, ...], place: int) -> Any:
    return value[place if isinstance(value, tuple) else labels[place]]


def _table(fields: list[Any], name: str, reals: Reals) -> Floats:
    """Rows from columns, or one row from numbers."""
    columns = [np.atleast_1d(reals(field, name)) for field in fields]
    if columns[0].ndim > 1 or len({column.shape for column in columns}) > 1:
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ValueError(f"{name} has columns of shapes {shapes}; give one number a row in each")
    return np.stack(columns, axis=1)


def _from_rows(items: Sequence[Any], name: str, reals: Reals) -> Floats:
    """Each row is read in its own way, so rects may lie among plain boxes."""
    groups: dict[tuple[Any, ...] | None, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        groups[None if _is_rect(type(item)) else _labels(item)].append(row)
    boxes = np.empty((len(items), 4))
    for labels, rows in groups.items():
        if labels is None:
            boxes[rows] = _from_rects([items[row] for row in rows], rows, name)
            continue
        columns = _chosen(labels, name)
        # The other groups' rows are filled in too, so that an error counts rows as the user does.
        filled: list[Any] = [(0.0, 0.0, 0.0, 0.0)] * len(items)
        for row in rows:
            item = items[row]
            filled[row] = [_field(item, labels, place) for place in columns.places] if columns else item
        values = reals(filled, name)
        if values.shape != boxes.shape:
            raise ValueError(f"{name} row {rows[0]} is not one box; give one table, or a list of boxes")
        if columns:
            values = assemble(values, columns.form, lambda row: f"{name} row {row}", _MEND)
        boxes[rows] = values[rows]
    return boxes


def _from_list(items: Sequence[Any], name: str, reals: Reals) -> Floats:
    kinds = set(map(type, items))
    if not items:
        return reals(items, name)
    if kinds <= _PLAIN_SEQUENCES:
        # Packing is quicker than numpy by more than the look at each row's type has cost.
        width = len(items[0])
        try:
            packed = _NO_BYTES.join(itertools.starmap(_PACKERS[width], items))
        except (KeyError, struct.error, OverflowError):
            return reals(items, name)
        return np.frombuffer(packed).reshape(-1, width)
    if all(map(_is_rect, kinds)):
        return _from_rects(items, range(len(items)), name)
    firsts = (next(item for item in items if type(item) is kind) for kind in kinds)
    with inside(name):
        is_named = any(_is_rect(type(item)) or _box_columns(_labels(item)) for item in firsts)
    return _from_rows(items, name, reals) if is_named else reals(items, name)


def read_by_names(value: Any, name: str, reals: Reals) -> Floats:
    """`value` as float64. Whatever names the parts of boxes becomes rows of xmin, ymin, xmax, ymax."""
    if type(value) is list or type(value) is tuple:
        if not value or type(value[0]) not in _PLAIN_NUMBERS:
            return _from_list(value, name, reals)
        try:
            return np.frombuffer(bytearray(_PACKERS[len(value)](*value)))
        except (KeyError, struct.error, OverflowError):
            return reals(value, name)
    if _is_rect(type(value)):
        return _from_rects([value], [0], name)
    labels = _labels(value)
    if labels and (columns := _chosen(labels, name)):
        values = _table([_field(value, labels, place) for place in columns.places], name, reals)
        return assemble(values, columns.form, lambda row: f"{name} row {row}", _MEND)
    if getattr(getattr(value, "dtype", None), "names", None):  # a structured array or a record
        return _table([value[label] for label in labels], name, reals)
    holds_objects = getattr(value, "dtype", None) == np.dtype(object) and getattr(value, "ndim", 0) == 1
    if (holds_objects or (isinstance(value, Sequence) and not isinstance(value, _FLAT))) and len(value):
        return _from_list(list(value), name, reals)
    return reals(value, name)
