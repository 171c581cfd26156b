"""Tables and rows in memory that name their parts: DataFrames, structs, records, dicts and pygame's rects.

None of their libraries is imported: a value is known by what it has.
"""

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mini2d._inputs.columns import Columns, Form, assemble, choose_columns, is_header, is_meaningful
from mini2d._inputs.messages import inside, refuse_geometry
from mini2d._runtime.types import Floats

Reals = Callable[[Any, str], Floats]  # turns a value into float64, or raises an error that names it
Assemble = Callable[[Floats, Form, Callable[[int], str], str], Floats]  # as `assemble`
Field = tuple[str, Any]  # a table's column or a row's value, under its name

PLAIN_NUMBERS = frozenset([float, int, np.float64])

_FIX = "pass only the columns that you mean, named as x, y or xmin, ymin, xmax, ymax, or as a plain array"
_MOST_LABELS = 1000  # a longer Series or dict is a column, and no row
_PLAIN_SEQUENCES = frozenset([tuple, list])
_NO_BYTES = bytearray()  # what it joins is writeable, as kernels need
_FLAT = str, bytes, memoryview, range  # sequences that hold no rows
_PACKERS = {width: struct.Struct(f"{width}d").pack for width in (2, 4)}
# pygame adds an FRect's size to its corner in float32, here and when it collides. Its `right` is not rounded.
_CORNERS = operator.attrgetter("topleft", "bottomright")


def _is_rect(kind: type) -> bool:
    return hasattr(kind, "topleft") and hasattr(kind, "colliderect")


def _from_rects(rects: Sequence[Any], rows: Sequence[int], name: str) -> Floats:
    corners = itertools.chain.from_iterable(map(_CORNERS, rects))
    boxes = np.fromiter(itertools.chain.from_iterable(corners), np.float64, 4 * len(rects)).reshape(-1, 4)
    if np.count_nonzero(is_negative := boxes[:, 2:] < boxes[:, :2]):
        at = int(is_negative.argmax()) // 2
        raise ValueError(
            f"{name} row {rows[at]} is {rects[at]}, with a negative size; call its normalize() first"
        )
    return boxes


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
    if type(column).__module__.startswith("pyarrow") and str(getattr(column, "type", "")).startswith(
        "struct"
    ):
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


_choose_columns = functools.lru_cache(maxsize=64)(choose_columns)


def _chosen(fields: list[Field], name: str) -> Columns:
    """Geometries are refused, unless they are points that the table's other columns repeat."""
    shapes = [field for _, field in fields if hasattr(type(field), "geom_type")]
    try:
        with inside(name):
            columns = _choose_columns(_names(fields), _FIX)
    except ValueError:
        if shapes:
            refuse_geometry(name)
        raise
    if columns.form == "points" and not all(np.all(shape.geom_type == "Point") for shape in shapes):
        refuse_geometry(name)
    return columns


def _from_table(fields: list[Field], name: str, reals: Reals, finish: Assemble) -> Floats:
    """Rows from columns, or one flat row from numbers."""
    form, places = _chosen(fields, name)
    columns = [reals(fields[place][1], name) for place in places]
    if columns[0].ndim > 1 or len({column.shape for column in columns}) > 1:
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ValueError(f"{name} has columns of shapes {shapes}; give one number a row in each")
    rows = finish(np.column_stack(columns), form, lambda row: f"{name} row {row}", _FIX)
    return rows if columns[0].ndim else rows[0]


def _from_rows(items: Sequence[Any], name: str, reals: Reals, finish: Assemble) -> Floats:
    """Each row is read in its own way, so rects and dicts may lie among plain rows."""
    fields = [fields_of(item) for item in items]
    groups: dict[tuple[str, ...] | None, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        groups[None if _is_rect(type(item)) else _names(fields[row])].append(row)
    read: list[Any] = list(items)
    for names, rows in groups.items():
        if names is None:
            values = _from_rects([items[row] for row in rows], rows, name)
        elif names:
            form, places = _chosen(fields[rows[0]], name)
            # The other groups' rows are filled in too, so that an error counts rows as the user does.
            filled = [[0.0] * len(places)] * len(items)
            for row in rows:
                filled[row] = [fields[row][place][1] for place in places]
            values = reals(filled, name)
            if values.ndim != 2:
                raise ValueError(f"{name} row {rows[0]} is a table; give one table, or a list of rows")
            values = finish(values, form, lambda row: f"{name} row {row}", _FIX)[rows]
        else:
            continue
        if len(groups) == 1:
            return values
        for row, value in zip(rows, values.tolist(), strict=True):
            read[row] = value
    return reals(read, name)


@functools.lru_cache(maxsize=64)
def _is_plain_row(kind: type) -> bool:
    """Whether the order of a row's values is all that counts, as in a tuple or in a named tuple of x, y."""
    if not issubclass(kind, tuple | list):
        return False
    names = tuple(getattr(kind, "_fields", ()))
    return names == ("x", "y") or not any(map(is_meaningful, names))


def _from_list(items: Sequence[Any], name: str, reals: Reals, finish: Assemble) -> Floats:
    kinds = set(map(type, items))
    if not items:
        return reals(items, name)
    if kinds <= _PLAIN_SEQUENCES or all(map(_is_plain_row, kinds)):
        # Packing is quicker than numpy by more than the look at each row's type has cost.
        width = len(items[0])
        try:
            packed = _NO_BYTES.join(itertools.starmap(_PACKERS[width], items))
        except (KeyError, TypeError, struct.error, OverflowError):
            if width and names_its_parts(items[0][0]):  # lists of named rows, such as outlines
                items = [read_by_names(item, name, reals, finish) for item in items]
            return reals(items, name)
        return np.frombuffer(packed).reshape(-1, width)
    if all(map(_is_rect, kinds)):
        return _from_rects(items, range(len(items)), name)
    firsts = (next(item for item in items if type(item) is kind) for kind in kinds)
    is_named = any(_is_rect(type(item)) or _own_fields(item) for item in firsts)
    return _from_rows(items, name, reals, finish) if is_named else reals(items, name)


def names_its_parts(value: Any) -> bool:
    """Whether `value` is a rect, a table or a row with names that mean something, or a list of those."""
    if _is_rect(type(value)) or any(map(is_meaningful, _names(fields_of(value)))):
        return True
    return isinstance(value, list | tuple) and bool(value) and all(map(names_its_parts, value))


def is_table_column(value: Any) -> bool:
    """Whether `value` is a pandas, polars or Arrow column. Its numbers are one a row, even if it has two."""
    return hasattr(type(value), "to_numpy") and not fields_of(value)


def read_by_names(value: Any, name: str, reals: Reals, finish: Assemble = assemble) -> Floats:
    """`value` as float64. Whatever names its parts becomes rows of x, y, or of xmin, ymin, xmax, ymax."""
    kind: type = type(value)
    if kind is list or kind is tuple or (_is_plain_row(kind) and value and type(value[0]) in PLAIN_NUMBERS):
        if not value or type(value[0]) not in PLAIN_NUMBERS:
            return _from_list(value, name, reals, finish)
        try:
            return np.frombuffer(bytearray(_PACKERS[len(value)](*value)))
        except (KeyError, struct.error, OverflowError):
            return reals(value, name)
    if _is_rect(kind):
        return _from_rects([value], [0], name)
    if kind.__module__ == "pygame.math":  # a Vector2, which games pass every frame
        return reals(value, name)
    if hasattr(kind, "collect_schema") and not hasattr(kind, "get_columns"):
        raise TypeError(f"{name} is a lazy table; pass what its collect() returns")
    if fields := fields_of(value):
        return _from_table(fields, name, reals, finish)
    holds_objects = getattr(getattr(value, "dtype", None), "kind", "") == "O" and np.ndim(value) == 1
    if (holds_objects or (isinstance(value, Sequence) and not isinstance(value, _FLAT))) and len(value):
        return _from_list(list(value), name, reals, finish)
    return reals(value, name)
