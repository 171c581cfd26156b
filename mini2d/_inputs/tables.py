"""Turns what users pass into float64 arrays, and reads by name whatever names its parts.

Those are DataFrames, structs, records, dicts and pygame's rects. None of their libraries is imported: a value
is known by what it has.
"""

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs import inside, row_of, shown
from mini2d._inputs.columns import (
    FOOTER_ROWS,
    Columns,
    Form,
    assemble,
    choose_columns,
    is_header,
    is_meaningful,
    statistic_labels,
    sums_up,
)
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Array, Floats

Field = tuple[str, Any]  # a table's column or a row's value, under its name

FLOAT = np.dtype(np.float64)
PLAIN_NUMBERS = frozenset([float, int, np.float64])

_FIX = "pass only the columns that you mean, named as x, y or xmin, ymin, xmax, ymax, or as a plain array"
_MOST_LABELS = 1000  # a longer Series or dict is a column, and no row
_PLAIN_SEQUENCES = frozenset([tuple, list])
_NO_BYTES = bytearray()  # what it joins is writeable, as kernels need
_FLAT = str, bytes, memoryview, range  # sequences that hold no rows
_PACKERS = {width: struct.Struct(f"{width}d").pack for width in (2, 4)}
_SIDES = operator.attrgetter("left", "top", "right", "bottom")


# Numbers, by position


def as_kernel_array(array: Array, dtype: Any) -> Array:
    """Contiguous, aligned and writeable, since numba compiles anew for any other kind of array."""
    return array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")


def any_array(value: Any, name: str) -> Array:
    """`value` as numpy reads it, unless it is masked or ragged."""
    if hasattr(value, "_mask") and np.ma.is_masked(value):  # pandas' nullable arrays have one too
        row = np.argwhere(np.atleast_1d(np.ma.getmask(value)))[0, 0]
        fault = "masked" if isinstance(value, np.ndarray) else "missing"
        raise ValueError(f"{name} row {row} is {fault}; fill or drop the {fault} rows")
    try:
        return np.asarray(value)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in value]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), 0)
        raise ValueError(f"{name} row {row} has a different shape; give rows of one length") from None


def wrong_element(item: Any, place: str, wanted: str) -> Exception:
    """The error for an element that is not the number that it should be."""
    if type(item).__name__ == "NAType":
        return ValueError(f"{place} is missing; fill or drop the missing rows")
    return TypeError(
        f"{place} holds {item.item() if isinstance(item, np.generic) else item!r}; give {wanted}"
    )


def _geometry_error(name: str) -> TypeError:
    return TypeError(
        f"{name} holds shapely geometries; pass shapely.bounds(geometries) for boxes, "
        "or shapely.get_coordinates(geometries) for points and outlines"
    )


def real_array(value: ArrayLike, name: str) -> Floats:
    """`value` as float64 of any shape. The numbers themselves are not checked."""
    if type(value) is np.ndarray and value.dtype is FLOAT and value.flags.carray:
        return value
    array = any_array(value, name)
    if array.dtype.kind not in "fiub":
        for index, item in np.ndenumerate(array):
            if hasattr(item, "geom_type"):
                raise _geometry_error(name)
            is_real = hasattr(item, "__float__") and not isinstance(item, str | bytes | complex)
            if array.dtype.kind != "O" or not is_real:
                raise wrong_element(item, row_of(name, index), "real numbers in a list or an array")
            if isinstance(item, int) and abs(item) > MAX_COORDINATE:
                raise ValueError(f"{row_of(name, index)} is beyond {MAX_COORDINATE:g}; use smaller units")
    if array.itemsize > 8:
        with np.errstate(over="ignore"):  # a long double may become infinite, which later checks report
            return as_kernel_array(array, FLOAT)
    return as_kernel_array(array, FLOAT)


# The fields of a table or a row


def _is_rect(kind: type) -> bool:
    return hasattr(kind, "topleft") and hasattr(kind, "colliderect")


@functools.lru_cache(maxsize=64)
def _is_frect(kind: type) -> bool:
    return any(base.__name__ == "FRect" for base in kind.__mro__)


def _struct_fields(column: Any) -> list[Field]:
    """The members of a column of structs, or nothing for any other value."""
    if isinstance(column, Mapping):
        return list(column.items()) if len(column) <= _MOST_LABELS else []
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "names", None):  # numpy
        return [(label, column[label]) for label in column.dtype.names]
    if type(dtype).__name__ == "Struct":  # polars
        return [(member.name, member) for member in column.struct.unnest()]
    if str(getattr(dtype, "pyarrow_dtype", "")).startswith("struct"):  # pandas, backed by Arrow
        return list(column.struct.explode().items())
    is_arrow = type(column).__module__.startswith("pyarrow")
    if is_arrow and str(getattr(column, "type", "")).startswith("struct"):
        if hasattr(column, "as_py"):  # one row
            return list(column.as_py().items())
        return list(zip((member.name for member in column.type), column.flatten(), strict=True))
    return []


def _own_fields(value: Any) -> list[Field]:
    kind = type(value)
    if isinstance(value, tuple):
        return list(zip(getattr(value, "_fields", ()), value, strict=False))
    if hasattr(kind, "column_names"):  # Arrow
        return list(zip(value.column_names, value.columns, strict=True))
    if hasattr(kind, "get_columns"):  # polars
        return [(column.name, column) for column in value.get_columns()]
    if hasattr(kind, "columns") and hasattr(kind, "items"):  # pandas or Dask
        return list(value.items())
    if members := _struct_fields(value):
        return members
    # A pandas Series is a row if its labels name coordinates, and otherwise a column.
    if hasattr(kind, "iat") and value.index.dtype.kind == "O" and len(value) <= _MOST_LABELS:
        names = list(map(_joined, value.index))
        if is_header(names) or (len(names) in (2, 4) and sum(map(is_meaningful, names)) >= 2):
            return [] if _is_rect(type(value.iat[0])) else list(value.items())
    return []


def _joined(label: Any) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def fields_of(value: Any) -> list[Field]:
    """What a table or a row holds. The members of a struct, or a second level, get names such as "bbox x"."""
    fields = []
    for label, field in _own_fields(value):
        name = _joined(label)
        members = () if type(field) in PLAIN_NUMBERS else _struct_fields(field)
        fields += [(f"{name} {inner}", member) for inner, member in members] or [(name, field)]
    return fields


def _names(fields: list[Field]) -> tuple[str, ...]:
    return tuple(name for name, _ in fields)


def names_its_parts(value: Any) -> bool:
    """Whether `value` is a rect, a table or a row with names that mean something, or a list of those."""
    if _is_rect(type(value)) or any(map(is_meaningful, _names(fields_of(value)))):
        return True
    return isinstance(value, list | tuple) and bool(value) and all(map(names_its_parts, value))


def is_table_column(value: Any) -> bool:
    """Whether `value` is a pandas, polars or Arrow column. Its numbers are one a row, even if it has two."""
    return hasattr(type(value), "to_numpy") and not fields_of(value)


@functools.lru_cache(maxsize=64)
def _is_plain_row(kind: type) -> bool:
    """Whether the order of a row's values is all that counts, as in a tuple or in a named tuple of x, y."""
    if not issubclass(kind, tuple | list):
        return False
    names = tuple(getattr(kind, "_fields", ()))
    return names == ("x", "y") or not any(map(is_meaningful, names))


# Reading by name

_choose_columns = functools.lru_cache(maxsize=64)(choose_columns)


def _chosen(fields: list[Field], name: str) -> Columns:
    """Geometries are refused, unless they are points that the table's other columns repeat."""
    shapes = [field for _, field in fields if hasattr(type(field), "geom_type")]
    if shapes and not is_header(_names(fields)):
        raise _geometry_error(name)
    with inside(name):
        columns = _choose_columns(_names(fields), _FIX)
    if columns.form == "points" and not all(np.all(shape.geom_type == "Point") for shape in shapes):
        raise _geometry_error(name)
    return columns


def _assembled(values: Floats, form: Form, name: str, are_segments: bool) -> Floats:
    if not are_segments:
        return assemble(values, form, lambda row: f"{name} row {row}", _FIX)
    if form not in ("corners", "sides"):
        raise ValueError(f"{name} has columns that name {form}; give x0, y0, x1, y1")
    return values


def _may_hold_text(column: Any, length: int) -> bool:
    """Whether this is a column of `length` rows in memory that is not known to hold numbers."""
    if isinstance(column, list | tuple) or hasattr(column, "to_pylist"):
        return len(column) == length
    kind = getattr(getattr(column, "dtype", None), "kind", "O")  # polars states none
    return kind in "OUT" and not hasattr(column, "dask") and getattr(column, "shape", ()) == (length,)


def _texts(column: Any, rows: slice) -> list[str]:
    cells = getattr(column, "array", column)[rows]  # a pandas column's array is sliced by position
    cells = cells if isinstance(cells, list | tuple) else np.asarray(cells)
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def refuse_statistics(columns: Sequence[Any], values: Floats, name: str) -> None:
    """Refuse a table that ends in a row of totals or the like. `values` are its coordinates.

    A label alone does not show that, as it does in a file. A program cannot edit each table that it gets,
    and the words on a scanned receipt do end in "Total". So the numbers must agree with the label.
    """
    labelled = []
    start = max(len(values) - FOOTER_ROWS, 1)
    for column in columns:
        if len(values) > 1 and _may_hold_text(column, len(values)):
            [first], footer = _texts(column, slice(1)), _texts(column, slice(start, None))
            labelled += statistic_labels(dict(enumerate(footer, start)), first, any(map(str.isalpha, first)))
    for row, label in sorted(labelled):
        above = values[: min(labelled)[0]]
        if any(
            sums_up(values[row], above, statistic)
            for statistic in (np.sum, np.mean, np.median, np.max, np.min)
        ):
            raise ValueError(
                f"{name} row {row}, {shown(label)}, holds totals or statistics of the rows above; drop it"
            )


def _from_rects(rects: Sequence[Any], rows: Sequence[int], name: str) -> Floats:
    """Boxes from rects of one type. `rows` are their numbers in the argument."""
    kind: type = type(rects[0])
    boxes = np.frombuffer(_NO_BYTES.join(itertools.starmap(_PACKERS[4], map(_SIDES, rects)))).reshape(-1, 4)
    # pygame adds an FRect's size to its corner in float32 when it collides, but does not round its `right`.
    if _is_frect(kind):
        boxes = boxes.astype(np.float32).astype(np.float64)
    if np.count_nonzero(is_negative := boxes[:, 2:] < boxes[:, :2]):
        at = int(is_negative.argmax()) // 2
        raise ValueError(
            f"{name} row {rows[at]} is {rects[at]}, with a negative size; call its normalize() first"
        )
    return boxes


def _from_table(table: Any, fields: list[Field], name: str, are_segments: bool) -> Floats:
    """Rows from columns, or one flat row from numbers."""
    form, places = _chosen(fields, name)
    columns = [real_array(fields[place][1], name) for place in places]
    if columns[0].ndim > 1 or len({column.shape for column in columns}) > 1:
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ValueError(f"{name} has columns of shapes {shapes}; give one number a row in each")
    values = np.column_stack(columns)
    rows = _assembled(values, form, name, are_segments)
    if not columns[0].ndim:
        return rows[0]
    others = [column for place, (_, column) in enumerate(fields) if place not in places]
    refuse_statistics([*others, table.index] if hasattr(type(table), "iloc") else others, values, name)
    return rows


def _from_rows(items: Sequence[Any], name: str, are_segments: bool) -> Floats:
    """Rows are read in groups of one kind, so rects and dicts may lie among plain rows."""
    fields = [fields_of(item) for item in items]
    groups: dict[tuple[str, ...] | type, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        groups[type(item) if _is_rect(type(item)) else _names(fields[row])].append(row)
    groups.pop((), None)  # plain rows stay as they are
    read: list[Any] = list(items)
    for kind, rows in groups.items():
        if isinstance(kind, type):
            boxes = _from_rects([items[row] for row in rows], rows, name)
        else:
            form, places = _chosen(fields[rows[0]], name)
            # The other groups' rows are filled in too, so that an error counts rows as the user does.
            filled = [[0.0] * len(places)] * len(items)
            for row in rows:
                filled[row] = [fields[row][place][1] for place in places]
            values = real_array(filled, name)
            if values.ndim != 2:
                raise ValueError(f"{name} row {rows[0]} is a table; give one table, or a list of rows")
            boxes = _assembled(values, form, name, are_segments)[rows]
            if len(rows) == len(items):
                others = [place for place in range(len(kind)) if place not in places]
                refuse_statistics([[row[place][1] for row in fields] for place in others], values, name)
        if len(rows) == len(items):
            return boxes
        for row, box in zip(rows, boxes.tolist(), strict=True):
            read[row] = box
    return real_array(read, name)


def _from_list(items: Sequence[Any], name: str, are_segments: bool) -> Floats:
    """An array from a list of rows, which is not empty."""
    kinds = set(map(type, items))
    if kinds <= _PLAIN_SEQUENCES or all(map(_is_plain_row, kinds)):
        # Packing is quicker than numpy by more than the look at each row's type has cost.
        width = len(items[0])
        try:
            packed = _NO_BYTES.join(itertools.starmap(_PACKERS[width], items))
        except (KeyError, TypeError, struct.error, OverflowError):
            if width and names_its_parts(items[0][0]):  # lists of named rows, such as outlines
                items = [read_by_names(item, name, are_segments) for item in items]
            return real_array(items, name)
        return np.frombuffer(packed).reshape(-1, width)
    if len(kinds) == 1 and _is_rect(type(items[0])):
        return _from_rects(items, range(len(items)), name)
    firsts = (next(item for item in items if type(item) is kind) for kind in kinds)
    is_named = any(_is_rect(type(item)) or _own_fields(item) for item in firsts)
    return _from_rows(items, name, are_segments) if is_named else real_array(items, name)


def read_by_names(value: Any, name: str, are_segments: bool = False) -> Floats:
    """`value` as float64. Whatever names its parts becomes rows of x, y, or of xmin, ymin, xmax, ymax.

    Segments keep their two ends in the order of their names.
    """
    kind: type = type(value)
    if kind is list or kind is tuple or (_is_plain_row(kind) and value and type(value[0]) in PLAIN_NUMBERS):
        if value and type(value[0]) not in PLAIN_NUMBERS:
            return _from_list(value, name, are_segments)
        try:
            return np.frombuffer(bytearray(_PACKERS[len(value)](*value)))
        except (KeyError, struct.error, OverflowError):
            return real_array(value, name)
    if _is_rect(kind):
        return _from_rects([value], [0], name)
    if kind.__module__ == "pygame.math":  # a Vector2, which games pass every frame
        return real_array(value, name)
    if hasattr(kind, "collect_schema") and not hasattr(kind, "get_columns"):
        raise TypeError(f"{name} is a lazy table; pass what its collect() returns")
    if fields := fields_of(value):
        return _from_table(value, fields, name, are_segments)
    holds_objects = getattr(getattr(value, "dtype", None), "kind", "") == "O" and np.ndim(value) == 1
    if (holds_objects or (isinstance(value, Sequence) and not isinstance(value, _FLAT))) and len(value):
        return _from_list(list(value), name, are_segments)
    return real_array(value, name)
