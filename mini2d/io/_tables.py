"""`read_boxes`: tables of boxes or points, from numpy's files and from delimited text."""

import contextlib
import csv
import io
import itertools
import os
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mini2d._inputs import inside, shown
from mini2d._inputs.columns import FOOTER_ROWS, assemble, statistic_labels, sums_up
from mini2d._inputs.tables import fields_of, refuse_statistics
from mini2d._runtime.types import Array, Floats
from mini2d.io._text import (
    FITS,
    NAME_THEM,
    OTHER_MARK,
    SPACES,
    Layout,
    Request,
    decode,
    document_kind,
    find_layout,
    is_blank,
    is_comment,
    is_number,
    line_error,
    split_line,
    split_lines,
    to_number,
    trimmed,
)

__path__: list[str] = []  # old pickles name this module as a package; see `mini2d._migration`

MAX_BYTES = 2 << 30

_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGICS = b"PK\x03\x04", b"PK\x05\x06"
_BLOCK_LINES = 2000


class Table(NamedTuple):
    boxes: Floats  # or points
    labels: list[list[Any]]  # the other columns that were asked for, as written. A missing value is "".
    place: Callable[[int], str]  # words a row's number for an error, such as "line 7"


def read_boxes(
    path: str | os.PathLike[str] | BinaryIO,
    *,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
) -> Floats:
    """Read boxes or points from a .npy file, a .npz file or delimited text.

    Parameters
    ----------
    path : path or binary file
        The format is told from the contents.
    columns : str or sequence of str, optional
        Names for the file's columns, in order, such as ``"id,x,y,w,h"``. They replace its own header.
        Columns with unknown names, and those after the last name, are ignored.
        Or pick columns out of the header, as in ``"x=head_x,y=head_y"``.
    decimal : {".", ","}, optional
        The decimal mark, for text in which every number could be read both ways, as 1,234 can.

    Returns
    -------
    (n, 4) float64 array of xmin, ymin, xmax, ymax, or (n, 2) if the file holds points.

    Raises
    ------
    ValueError
        If the file is broken or ambiguous. The message names the file, the line and the cause.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_boxes(BytesIO(b"Name;X;Y;Width;Height\\ndoor;1,5;2;3;4")).tolist()
    [[1.5, 2.0, 4.5, 6.0]]
    """
    return read_table(path, Request(columns, decimal, ())).boxes


def read_table(path: str | os.PathLike[str] | BinaryIO, request: Request) -> Table:
    """What `read_boxes` reads, with the other columns that are asked for."""
    if isinstance(path, str | bytes | os.PathLike):
        name = os.fsdecode(path)
        with inside(name), open(path, "rb") as file:
            return _read(file, name, request)
    if isinstance(path, io.TextIOBase) or not hasattr(path, "read"):
        raise TypeError(f"path is {shown(path)}; give a path, or a file opened in binary mode")
    with inside(getattr(path, "name", "the file")):
        return _read(path, "", request)


def _contents(file: BinaryIO) -> bytes:
    blocks, size = [], 0
    while block := file.read(1 << 24):  # a pipe has no size to ask for
        blocks.append(block)
        size += len(block)
        if size > MAX_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_BYTES >> 20:,} MiB")
    return b"".join(blocks)


def _read(file: BinaryIO, name: str, request: Request) -> Table:
    data = _contents(file)
    if data.startswith((_NPY_MAGIC, *_ZIP_MAGICS)):
        return _from_array(_load_array(data), request)
    if not data and name.lower().endswith((".npy", ".npz")):
        raise ValueError("the file is empty")
    return _from_text(decode(data), request)


# Arrays


def _load_array(data: bytes) -> Array:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a damaged header draws some before it fails
            if data.startswith(_NPY_MAGIC):
                return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
            with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(_member(archive)) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
    except Exception as error:  # numpy, zipfile and the decompressors raise a dozen kinds for damage
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"cannot read an array: {cause}") from None


def _member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    arrays = {item.filename[:-4]: item for item in archive.infolist() if item.filename.endswith(".npy")}
    if not arrays:
        raise ValueError("this archive holds none; if it is a spreadsheet, save it as CSV")
    usual = [name for name in arrays if name in ("boxes", "points") or len(arrays) == 1]
    if len(usual) != 1:
        raise ValueError(f"of {shown(list(arrays))}, exactly one must be named boxes or points")
    if arrays[usual[0]].file_size > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20:,} MiB")
    return arrays[usual[0]]


def _from_array(array: Array, request: Request) -> Table:
    if array.dtype.names and array.ndim == 1:
        header, fields = zip(*fields_of(array), strict=True)
    else:
        table = array.reshape(-1, len(array) or 4) if array.shape in ((0,), (2,), (4,)) else array
        if table.ndim != 2 or not 0 < table.shape[1] <= 1000:
            raise ValueError(f"the array has shape {array.shape}; give (n, 4) boxes or (n, 2) points")
        header, fields = tuple(map(str, range(table.shape[1]))), tuple(table.T)
    form, places = request.columns(header, len(fields))
    if any(fields[place].dtype.kind not in "fiu" or fields[place].ndim != 1 for place in places):
        raise ValueError(f"the array holds {shown(str(array.dtype))}; give real numbers")
    with np.errstate(all="ignore"):
        values = np.column_stack([fields[place].astype(np.float64) for place in places])
    labels = [_labels(fields[place]) for place in request.label_places(header)]
    boxes = assemble(values, form, "row {}".format, NAME_THEM)
    refuse_statistics(fields, values, "the array's")
    return Table(boxes, labels, "row {}".format)


def _labels(column: Array) -> list[Any]:
    if column.ndim != 1:
        raise ValueError(f"a column that was asked for has shape {column.shape}; give one value a row")
    labels = (column if column.dtype.kind in "fiu" else column.astype(str)).astype(object)
    labels[column != column] = ""  # NaN and NaT
    return labels.tolist()


# Text


class _Block(NamedTuple):
    """Some rows that follow one another."""

    end: int  # the index of the line after them
    line_numbers: Sequence[int]  # from 1
    coordinates: Array | list[str]  # numbers or, if they are yet to be converted, a flat list of fields
    labels: list[list[str]]  # for each column that was asked for


def _refuse_row_like_comment(line: str, number: int, layout: Layout) -> None:
    fields = trimmed(split_line(line.strip(), layout.delimiter))
    if fields[:1] == ["#"] and layout.delimiter == SPACES:
        return
    if len(fields) == layout.width and all(is_number(fields[place]) for place in layout.columns.places):
        raise line_error(number, line, "may be a comment or a row; delete it, or quote its first field")


def _regular_block(lines: list[str], start: int, layout: Layout, dtype: type, mark: str) -> _Block | None:
    """The block that begins at line `start`, if each line is a whole row whose coordinates fit `dtype`."""
    own = lines[start : start + _BLOCK_LINES]
    text = "".join(own)
    if "#" in text or "//" in text or ' "' in text or own[-1].count('"') % 2 or not text.strip():
        return None
    if mark == "," and ("." in text or layout.delimiter == ","):
        return None

    def load(rows: list[str], types: dict[int, type]) -> Array:
        # With a type for every column, numpy checks the length of each row too.
        row_type = [(str(place), types.get(place, "U1")) for place in range(layout.width)]
        delimiter = None if layout.delimiter == SPACES else layout.delimiter
        return np.loadtxt(rows, row_type, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)

    try:
        plain = own if mark == "." else text.replace(",", ".").split("\n")
        numbers = load(plain, dict.fromkeys(layout.columns.places, dtype))
        words = load(own, dict.fromkeys(layout.labels, object)) if layout.labels else numbers
    except ValueError:
        return None
    if len(numbers) != len(own):
        return None
    return _Block(
        start + len(own),
        range(start + 1, start + len(own) + 1),
        np.column_stack([numbers[str(place)] for place in layout.columns.places]),
        [list(map(str.strip, words[str(place)])) for place in layout.labels],
    )


def _checked_block(lines: list[str], start: int, layout: Layout) -> _Block:
    """The block that begins at line `start`, as text. Comments, blank rows and headers are skipped."""
    reader = split_lines(map(lines.__getitem__, range(start, len(lines))), layout.delimiter)
    end, line_numbers, rows = start, [], []
    while end < min(start + _BLOCK_LINES, len(lines)):
        line, number = lines[end], end + 1
        try:
            fields = [field.strip() for field in next(reader)]
            end = start + reader.line_num
            if end > number or line.count('"') % 2:  # a quote that never closes would swallow the rows below
                list(split_lines(lines[number - 1 : end], layout.delimiter, strict=True))
        except csv.Error as error:
            is_long = len(line) > csv.field_size_limit()
            cause = str(error) if is_long else "a quote is not closed at its field's end"
            raise ValueError(f"line {number}: {cause}") from None
        if is_comment(line):
            if end > number:
                raise ValueError(f"line {number}: a quote is not closed at the comment's end")
            _refuse_row_like_comment(line, number, layout)
        elif any(fields) and not is_blank(line) and trimmed(fields) not in layout.header:
            if len(fields) < layout.width or any(fields[layout.width :]):
                only_notes_differ = layout.is_ragged and not any(map(is_number, fields[layout.needed :]))
                if len(fields) < layout.needed or not only_notes_differ:
                    cause = f"has {len(trimmed(fields))} fields where the table has {layout.width}"
                    raise line_error(number, line, cause)
            line_numbers.append(number)
            rows.append(fields)
    coordinates = [row[place] for row in rows for place in layout.columns.places]
    return _Block(end, line_numbers, coordinates, [[row[place] for row in rows] for place in layout.labels])


def _blocks(lines: list[str], layout: Layout, dtype: type, mark: str) -> Iterator[_Block]:
    """The table's rows. Only a block with something odd in it is read row by row."""
    start = layout.start
    while start < len(lines):
        block = _regular_block(lines, start, layout, dtype, mark) or _checked_block(lines, start, layout)
        yield block
        start = block.end


def _find_decimal_mark(text: str, lines: list[str], layout: Layout) -> str:
    """The mark of the first number that can be read in only one way. 1,234 can be read in two."""
    may_be_comma = ('"' if layout.delimiter == "," else ",") in text
    if not may_be_comma and not (layout.delimiter == ";" and "." in text):
        return "."
    doubt = None
    for block in _blocks(lines, layout, np.int64, "."):
        # A block of whole numbers says nothing, and any other comes as text.
        for index, field in enumerate(block.coordinates if isinstance(block.coordinates, list) else ()):
            marks = [mark for mark in ".," if FITS[mark](field)] if "." in field or "," in field else []
            if len(marks) == 1:
                return marks[0]
            # Semicolons come from the countries where 1.234 is over a thousand.
            if marks and not doubt and ("," in field or layout.delimiter == ";"):
                line = block.line_numbers[index // len(layout.columns.places)]
                doubt = f"line {line}: in {shown(field)} the mark may part decimals or thousands"
    if doubt:
        raise ValueError(f"{doubt}; give the decimal mark as --decimal , or --decimal . (decimal= in Python)")
    return "."


def _numbers(block: _Block, places: tuple[int, ...], mark: str) -> Floats:
    """The coordinates of a block, row after row."""
    fields = block.coordinates
    if not isinstance(fields, list):
        return fields.reshape(-1)
    text = "".join(fields)
    if OTHER_MARK[mark] not in text and "_" not in text:  # `float` would take 1_0
        with contextlib.suppress(ValueError):
            plain = fields if mark == "." else [field.replace(",", ".") for field in fields]
            return np.fromiter(map(float, plain), np.float64, len(fields))
    values = np.empty(len(fields))
    for index, field in enumerate(fields):
        try:
            values[index] = to_number(field, mark)
        except ValueError as error:
            row, column = divmod(index, len(places))
            raise ValueError(
                f"line {block.line_numbers[row]}, column {places[column] + 1}: {error}"
            ) from None
    return values


def _refuse_labelled_statistics(lines: list[str], layout: Layout) -> None:
    """Refuse a table whose last rows are labelled as totals, means and the like."""

    def rows(indexes: Iterable[int]) -> Iterator[tuple[int, list[str]]]:
        filled = (at for at in indexes if not is_blank(lines[at]) and not is_comment(lines[at]))
        split = ((at, split_line(lines[at], layout.delimiter)) for at in filled)
        return ((at, fields) for at, fields in split if trimmed(fields) not in layout.header)

    body = range(layout.start, len(lines))
    footer = dict(itertools.islice(rows(reversed(body)), FOOTER_ROWS))
    _, first_row = next(rows(body), (0, []))
    labelled = []
    for first, *labels in itertools.zip_longest(first_row, *footer.values(), fillvalue=""):
        holds_words = bool(first) and not is_number(first)
        labelled += statistic_labels(dict(zip(footer, labels, strict=True)), first, holds_words)
    if labelled:
        at, label = min(labelled)
        cause = f"looks like a row of totals or statistics; delete it, or rename its {shown(label)}"
        raise line_error(at + 1, lines[at], cause)


def _refuse_unlabelled_totals(lines: list[str], layout: Layout, line_number: int, values: Floats) -> None:
    """Refuse a last row that is set apart, by a blank row or an empty field, and sums up those above."""
    last, above = lines[line_number - 1], lines[line_number - 2]
    pairs = zip(split_line(last, layout.delimiter), split_line(above, layout.delimiter), strict=False)
    is_set_apart = is_blank(above) or any(other and not field for field, other in pairs)
    is_odd = is_set_apart and (values[-1] != values[-2]).any()
    if is_odd and any(sums_up(values[-1], values[:-1], statistic) for statistic in (np.sum, np.mean)):
        raise line_error(line_number, last, "looks like a row of totals or means; delete it")


def _lines_of(text: str) -> list[str]:
    # Joined files have byte-order marks inside, and DOS programs end theirs with Ctrl-Z.
    lines = io.StringIO(text.replace("\ufeff", "").removesuffix("\x1a"), newline=None).readlines()
    if "\0" in text:
        number = next(number for number, line in enumerate(lines, 1) if "\0" in line)
        raise ValueError(f"line {number} holds a NUL byte, so this is not text, .npy or .npz; save it as CSV")
    if kind := document_kind(text):
        fix = "read it with load_tiled" if kind == "a Tiled file" else "save its boxes as CSV or .npy"
        raise ValueError(f"the file is {kind}, and not a table; {fix}")
    return lines


def _from_text(text: str, request: Request) -> Table:
    lines = _lines_of(text)
    if all(map(is_blank, lines)):
        return Table(np.empty((0, 4)), [[] for _ in request.labels], str)
    layout = find_layout(lines, request)
    _refuse_labelled_statistics(lines, layout)
    for number, line in enumerate([] if layout.header else lines[: layout.start], 1):
        if is_comment(line):
            _refuse_row_like_comment(line, number, layout)

    mark = request.decimal or _find_decimal_mark(text, lines, layout)
    parts, line_numbers = [np.empty(0)], []
    labels: list[list[Any]] = [[] for _ in layout.labels]
    for block in _blocks(lines, layout, np.float64, mark):
        parts.append(_numbers(block, layout.columns.places, mark))
        line_numbers.append(block.line_numbers)
        for column, more in zip(labels, block.labels, strict=True):
            column += more

    def line_of(row: int) -> str:
        return f"line {next(itertools.islice(itertools.chain.from_iterable(line_numbers), row, None))}"

    values = np.concatenate(parts).reshape(-1, len(layout.columns.places))
    boxes = assemble(values, layout.columns.form, line_of, NAME_THEM)
    if len(values) > 2:
        _refuse_unlabelled_totals(lines, layout, next(filter(None, reversed(line_numbers)))[-1], values)
    return Table(boxes, labels, line_of)
