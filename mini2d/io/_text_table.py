"""Delimited text: how it is split, which lines are its header and its rows, and what those rows hold."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.columns import UNIT, Columns, assemble, by_position, is_meaningful, is_unit, part_of
from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Array, Floats
from mini2d.io._files import document_kind
from mini2d.io._numbers import decimal_mark, is_number, to_numbers
from mini2d.io._request import NAME_THEM, Request, Table

_SPACES = " "  # as a delimiter, any run of white space
_DELIMITERS = ";", "\t", "|", ",", _SPACES  # the first wins a tie
_SAMPLE_LINES = 300
_BLOCK_LINES = 2000
_FOOTER_ROWS = 12  # the last rows, among which statistics are looked for

_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d").match
_STARTS_AS_FAILED_CELL = re.compile(r"\s*#(N/A|NV|[A-Z/0]+[!?]|#+(?=[,;\t]-?\d))([,;|\s]|$)").match  # #DIV/0!
_HOLDS_ONLY_FIGURES = re.compile(r"\W*\d(?:[\W\d]|[eE](?=[-+]?\d))*").fullmatch
_IS_SUMMARY = re.compile(
    r"(grand |sub-?)?(totals?|sum|mean|average|avg|summe|gesamt|mittelwert|moyenne)( ?[:(].*| of .*|\.)?",
    re.I,
).fullmatch
# These are names and places too, so one alone among words says nothing.
_MAY_BE_SUMMARY = re.compile(
    r"(min(imum)?|max(imum)?|median|count|sd|sem|std|st(d|andard)?[. ]*dev(iation)?|variance)[.:]?", re.I
).fullmatch


class _Line(NamedTuple):
    at: int  # its index among the file's lines
    text: str
    fields: list[str]  # without the empty ones at the end
    numbers: int  # how many of those are numbers


class _Layout(NamedTuple):
    delimiter: str
    start: int  # the index of the first line after the titles and the header
    width: int
    columns: Columns
    labels: list[int]  # the places of the other columns that were asked for
    header: list[list[str]]  # its rows
    is_ragged: bool  # whether rows may vary in length, as they do when only notes follow the coordinates


class _Block(NamedTuple):
    """Some rows that follow one another."""

    end: int  # the index of the line after them
    line_numbers: Sequence[int]  # from 1
    coordinates: Any  # an array with a row for each, or a flat list of fields that are yet to be converted
    labels: list[list[str]]  # for each column that was asked for


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    if delimiter == _SPACES:
        lines = map(" ".join, map(str.split, lines))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _fields(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in next(_split([line[:100_000]], delimiter))]


def _trimmed(fields: list[str]) -> list[str]:
    """`fields` without the empty ones at the end, with which spreadsheets pad their rows."""
    end = len(fields)
    while end and not fields[end - 1]:
        end -= 1
    return fields[:end]


def _is_blank(line: str) -> bool:
    return not line.strip(" \t,;\n") or line.startswith("```")


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//")) and not _STARTS_AS_FAILED_CELL(line)


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*[#/]+ *(?:\w+:)?", "", line, count=1) if _is_comment(line) else line


# Finding the layout


class _Reading:
    """The first lines, as one delimiter splits them."""

    def __init__(self, sample: list[tuple[int, str]], delimiter: str, request: Request) -> None:
        self.delimiter, self._request = delimiter, request
        self.lines = []
        for at, text in sample:
            fields = [] if _is_comment(text) else _trimmed(_fields(text, delimiter))
            self.lines.append(_Line(at, text, fields, sum(map(is_number, fields))))
        self.rows = [line for line in self.lines if line.numbers >= 2]
        widths = Counter(len(row.fields) for row in reversed(self.rows))
        self.width = widths.most_common(1)[0][0] if widths else 0
        self.regular = [row for row in self.rows if len(row.fields) == self.width]

    def merit(self) -> tuple[int, int]:
        """Most rows of numbers, and then fewest fields such as `5;2` that are figures split wrongly."""
        fields = [field for row in self.rows for field in row.fields]
        broken = sum(1 for field in fields if _HOLDS_ONLY_FIGURES(field) and not is_number(field))
        rows = self.regular if self._is_lined_up() else self.rows
        return sum(not self._is_prose(row) for row in rows), -broken

    def _is_lined_up(self) -> bool:
        """Whether runs of tabs only line the columns up. They are then better read as spaces."""
        if self.delimiter != "\t" or len({row.text.count("\t") for row in self.rows}) == 1:
            return False
        return len({len(row.text.split()) for row in self.rows}) == 1

    def _is_prose(self, line: _Line) -> bool:
        """Whether a line reads as words with a few figures among them, as `Survey 12 of 30` does."""
        if self.delimiter != _SPACES or not self.rows or _STARTS_AS_NUMBER(line.fields[0]):
            return False
        own, usual = (sum(map(bool, map(_STARTS_AS_NUMBER, row.fields))) for row in (line, self.rows[-1]))
        return own + 2 <= usual

    def _names_in(self, line: _Line) -> list[str]:
        """The column names, if this line is a header. It may be split in its own way."""
        text = _uncommented(line.text)
        for delimiter in (self.delimiter, *_DELIMITERS) if line.numbers < 2 else ():
            names = _fields(UNIT.sub("", text) if delimiter == _SPACES else text, delimiter)
            if self._request.is_header(names):
                return names
        return []

    def header(self) -> tuple[_Line, list[str]] | None:
        """The last line of known names that comes before the rows, or the first of a stack of them."""
        # Lines of numbers may be titles too, but only the first few.
        early = self.rows[3].at if len(self.rows) > 3 else self.lines[-1].at + 1
        found, stack_end = None, -1
        for line in self.lines:
            if line.at >= early or (found and line.numbers >= 2):
                break
            if names := self._names_in(line):
                if any(row.at < line.at and row.numbers == len(row.fields) for row in self.regular):
                    break
                if not (found and line.at == stack_end and len(names) == len(found[1])):
                    found = line, names
                stack_end = -1 if _is_comment(line.text) else line.at + 1
        return found

    def more_header_rows(self, header: _Line, columns: Columns) -> list[_Line]:
        """The rows under a header that give the columns' names again, or their units."""

        def is_filler(field: str) -> bool:
            return field in ("", "-") or bool(UNIT.fullmatch(field) or is_unit(field))

        def is_heading(line: _Line) -> bool:
            own = [line.fields[place] for place in columns.places if place < len(line.fields)]
            if line.numbers or not all(is_filler(field) or part_of(field) for field in own):
                return False
            # With a label and nothing for its coordinates, it is a row whose numbers are missing.
            return any(field.strip("-") for field in own) or all(map(is_filler, line.fields))

        below = (line for line in self.lines if line.at > header.at and line.fields)
        return list(itertools.takewhile(is_heading, below))

    def first_row(self) -> _Line:
        """The first line that is not plainly a title. A mistyped row must be reported, not skipped."""
        for line in self.lines:
            if not line.numbers or line.fields == ["", *map(str, range(self.width - 1))]:
                continue  # words, or the header that pandas writes over an index and unnamed columns
            if line.numbers >= 2 or len(line.fields) == self.width or is_number(line.fields[0]):
                self._refuse_doubtful_first_row(line)
                return line
        raise _fault(self.lines[0].at + 1, self.lines[0].text, "starts a file with no rows of numbers")

    def _refuse_doubtful_first_row(self, line: _Line) -> None:
        if not self.rows:
            raise _fault(line.at + 1, line.text, "does not split into two or more numbers")
        if self._is_prose(line):
            raise _fault(line.at + 1, line.text, "may be a title or a broken row; put # before a title")

    def unknown_header(self, first: _Line) -> tuple[_Line, list[str]] | None:
        """A line above the rows that has a name for each column, though the names make no box."""
        found = None
        for line in itertools.takewhile(lambda line: line.at < first.at, self.lines):
            names = _trimmed(_fields(_uncommented(line.text), self.delimiter))
            known = sum(map(is_meaningful, names))
            if len(names) != self.width or (_is_comment(line.text) and 2 * known < len(names)):
                continue
            if not known and len(set(names)) < len(names):
                raise _fault(line.at + 1, line.text, "may be a title or a broken row; put # before a title")
            if known or not (found and any(map(is_meaningful, found[1]))):
                found = line, names
        # pandas heads unnamed columns 0, 1, 2, 3, which is also a sound box.
        if not found and len(self.rows) > 1 and first.fields == list(map(str, range(self.width))):
            cause = "may be a header or a row; delete it, or write its 0 as 0.0"
            raise _fault(first.at + 1, first.text, cause)
        return found

    def columns_of_numbers(self) -> list[int]:
        columns = zip(*(row.fields for row in self.regular), strict=True)
        return [
            place
            for place, column in enumerate(columns)
            if any(_STARTS_AS_NUMBER(field) or is_number(field) for field in column)
        ]


def _fault(line_number: int, text: str, cause: str) -> ValueError:
    return ValueError(f"line {line_number}: {shown(text.rstrip(chr(10)))} {cause}")


def _find_layout(lines: list[str], request: Request) -> _Layout:
    """The layout of `lines`, of which some are not blank."""
    filled = ((at, text) for at, text in enumerate(lines) if not _is_blank(text))
    sample = list(itertools.islice(filled, _SAMPLE_LINES))
    readings = [
        _Reading(sample, delimiter, request)
        for delimiter in _DELIMITERS
        if delimiter == _SPACES or any(delimiter in text for _, text in sample)
    ]
    reading = max(readings, key=_Reading.merit)
    if not reading.rows:  # so go by the punctuation, and let the first row's fault be reported
        reading = next((way for way in readings if way.delimiter in sample[-1][1]), readings[-1])

    if found := reading.header():
        line, names = found
        width = len(_trimmed(names))
        if request.names:
            width = reading.width or width
        elif width < reading.width <= len(names):
            width = reading.width  # the last columns have empty names, as an index may
        with inside(f"line {line.at + 1}"):
            columns = request.columns(names[:width], width)
        more = reading.more_header_rows(line, columns)
        start, header = [line, *more][-1].at + 1, [_trimmed(names), *(row.fields for row in more)]
    else:
        first = reading.first_row()
        line, names = reading.unknown_header(first) or (first, [])
        start, width, header = first.at, reading.width, [names] if names else []
        with inside(f"line {line.at + 1}"):
            if names or request.names or request.picks:
                columns = request.columns(names, width)
            else:
                columns = by_position(reading.columns_of_numbers(), NAME_THEM)

    labels = request.label_places(names)
    needed = max(*columns.places, *labels) + 1
    tails = (field for row in reading.rows if row.at >= start for field in row.fields[needed:])
    return _Layout(reading.delimiter, start, width, columns, labels, header, not any(map(is_number, tails)))


# Reading the rows


def _refuse_row_like_comment(line: str, number: int, layout: _Layout) -> None:
    fields = _trimmed(_fields(line.strip(), layout.delimiter))
    if fields[:1] == ["#"] and layout.delimiter == _SPACES:
        return
    if len(fields) == layout.width and all(is_number(fields[place]) for place in layout.columns.places):
        raise _fault(number, line, "may be a comment or a row; delete it, or quote its first field")


def _regular_block(lines: list[str], start: int, layout: _Layout, dtype: type, mark: str) -> _Block | None:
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
        delimiter = None if layout.delimiter == _SPACES else layout.delimiter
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


def _checked_block(lines: list[str], start: int, layout: _Layout) -> _Block:
    """The block that begins at line `start`, as text. Comments, blank rows and headers are skipped."""
    needed = max(*layout.columns.places, *layout.labels) + 1
    reader = _split(map(lines.__getitem__, range(start, len(lines))), layout.delimiter)
    end, line_numbers, rows = start, [], []
    while end < min(start + _BLOCK_LINES, len(lines)):
        line, number = lines[end], end + 1
        try:
            fields = [field.strip() for field in next(reader)]
            end = start + reader.line_num
            if end > number or line.count('"') % 2:  # a quote that never closes would swallow the rows below
                list(_split(lines[number - 1 : end], layout.delimiter, strict=True))
        except csv.Error as error:
            cause = (
                error if len(line) > csv.field_size_limit() else "a quote is not closed at its field's end"
            )
            raise ValueError(f"line {number}: {cause}") from None
        if _is_comment(line):
            if end > number:
                raise ValueError(f"line {number}: a quote is not closed at the comment's end")
            _refuse_row_like_comment(line, number, layout)
        elif any(fields) and not _is_blank(line) and _trimmed(fields) not in layout.header:
            if len(fields) < layout.width or any(fields[layout.width :]):
                only_notes_differ = layout.is_ragged and not any(map(is_number, fields[needed:]))
                if len(fields) < needed or not only_notes_differ:
                    cause = f"has {len(_trimmed(fields))} fields where the table has {layout.width}"
                    raise _fault(number, line, cause)
            line_numbers.append(number)
            rows.append(fields)
    coordinates = [row[place] for row in rows for place in layout.columns.places]
    return _Block(end, line_numbers, coordinates, [[row[place] for row in rows] for place in layout.labels])


def _blocks(lines: list[str], layout: _Layout, dtype: type, mark: str) -> Iterator[_Block]:
    """The table's rows. Only a block with something odd in it is read row by row."""
    start = layout.start
    while start < len(lines):
        block = _regular_block(lines, start, layout, dtype, mark) or _checked_block(lines, start, layout)
        yield block
        start = block.end


def _find_decimal_mark(text: str, lines: list[str], layout: _Layout) -> str:
    may_be_comma = ('"' if layout.delimiter == "," else ",") in text
    if not may_be_comma and not (layout.delimiter == ";" and "." in text):
        return "."
    # A block of whole numbers says nothing, and any other comes as text.
    blocks = (block for block in _blocks(lines, layout, np.int64, ".") if isinstance(block.coordinates, list))
    return decimal_mark(((block.line_numbers, block.coordinates) for block in blocks), layout.delimiter)


def _numbers(block: _Block, layout: _Layout, mark: str) -> Floats:
    places, values = layout.columns.places, block.coordinates

    def place_of(index: int) -> str:
        row, column = divmod(index, len(places))
        return f"line {block.line_numbers[row]}, column {places[column] + 1}"

    return to_numbers(values, mark, place_of).reshape(-1, len(places)) if isinstance(values, list) else values


def _refuse_statistics(lines: list[str], layout: _Layout) -> None:
    """Refuse a table whose last rows are labelled as totals, means and the like."""

    def rows(indexes: Iterable[int]) -> Iterator[tuple[int, list[str]]]:
        filled = (at for at in indexes if not _is_blank(lines[at]) and not _is_comment(lines[at]))
        split = ((at, _fields(lines[at], layout.delimiter)) for at in filled)
        return ((at, fields) for at, fields in split if _trimmed(fields) not in layout.header)

    body = range(layout.start, len(lines))
    first = dict(enumerate(next(rows(body), (0, []))[1]))
    footer = sorted(itertools.islice(rows(reversed(body)), _FOOTER_ROWS))
    labels = [(at, place, field) for at, fields in footer for place, field in enumerate(fields)]
    labels = [label for label in labels if label[2] != first.get(label[1])]
    doubtful = {(place, field) for _, place, field in labels if _MAY_BE_SUMMARY(field)}
    for at, place, field in labels:
        holds_words = first.get(place) and not is_number(first[place])
        is_one_of_several = sum(other == place for other, _ in doubtful) > 1
        if _IS_SUMMARY(field) or (_MAY_BE_SUMMARY(field) and (is_one_of_several or not holds_words)):
            cause = f"looks like a row of totals or statistics; delete it, or rename its {shown(field)}"
            raise _fault(at + 1, lines[at], cause)


def _refuse_unlabelled_totals(lines: list[str], layout: _Layout, line_number: int, values: Floats) -> None:
    """Refuse a last row that is set apart, by a blank row or an empty field, and sums up those above."""
    last, above = (lines[line_number - back] for back in (1, 2))
    pairs = zip(_fields(last, layout.delimiter), _fields(above, layout.delimiter), strict=False)
    if _is_blank(above) or any(other and not field for field, other in pairs):
        total = values[:-1].sum(axis=0)
        for summary in (total, total / (len(values) - 1)):
            if np.allclose(values[-1], summary, rtol=1e-3, atol=0) and (values[-1] != values[-2]).any():
                raise _fault(line_number, last, "looks like a row of totals or means; delete it")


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


def read_text(text: str, request: Request) -> Table:
    lines = _lines_of(text)
    if all(map(_is_blank, lines)):
        return Table(np.empty((0, 4)), [[] for _ in request.labels], str)
    layout = _find_layout(lines, request)
    _refuse_statistics(lines, layout)
    for number, line in enumerate([] if layout.header else lines[: layout.start], 1):
        if _is_comment(line):
            _refuse_row_like_comment(line, number, layout)

    mark = request.decimal or _find_decimal_mark(text, lines, layout)
    parts, line_numbers = [np.empty((0, len(layout.columns.places)))], []
    labels: list[list[Any]] = [[] for _ in layout.labels]
    for block in _blocks(lines, layout, np.float64, mark):
        parts.append(_numbers(block, layout, mark))
        line_numbers.append(block.line_numbers)
        for column, more in zip(labels, block.labels, strict=True):
            column += more

    def line_of(row: int) -> str:
        return f"line {next(itertools.islice(itertools.chain.from_iterable(line_numbers), row, None))}"

    values = np.concatenate(parts)
    boxes = assemble(values, layout.columns.form, line_of, NAME_THEM)
    if len(values) > 2:
        _refuse_unlabelled_totals(lines, layout, next(filter(None, reversed(line_numbers)))[-1], values)
    return Table(boxes, labels, line_of)
