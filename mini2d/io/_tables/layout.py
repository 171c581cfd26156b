"""Works out from the first lines of a text table how it is split, and where its header and rows are."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mini2d._inputs.columns import UNIT, Columns, by_name, is_header
from mini2d._inputs.messages import inside, shown
from mini2d.io._tables.columns import NAME_THEM, by_position, place_of
from mini2d.io._tables.numbers import is_number

_DELIMITERS = (";", "\t", "|", ",", None)  # None is any run of spaces; the first wins a tie
_SAMPLE_LINES = 300
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d").match
_STARTS_AS_FAILED_CELL = re.compile(r"\s*#(N/A|NV|[A-Z/0]+[!?]|#+(?=[,;\t]-?\d))([,;|\s]|$)").match  # #DIV/0!
_HOLDS_ONLY_FIGURES = re.compile(r"\W*\d(?:[\W\d]|[eE](?=[-+]?\d))*").fullmatch


class Layout(NamedTuple):
    delimiter: str | None
    start: int  # the index of the first line after the titles and the header
    width: int
    columns: Columns
    label: int | None  # the place of the column that puts rows into groups
    header: list[str]
    ragged: bool  # whether rows may vary in length, as they do when only notes follow the coordinates


class _Line(NamedTuple):
    at: int
    text: str
    fields: list[str]
    numbers: int


def _figures(line: _Line) -> int:
    return sum(1 for field in line.fields if _STARTS_AS_NUMBER(field))


def is_blank(line: str) -> bool:
    return not line.strip(" \t,;")


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//")) and not _STARTS_AS_FAILED_CELL(line)


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [quoted or bare for quoted, bare in _WORD.findall(line)] if '"' in line else line.split()
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [field.strip() for field in fields]


def trimmed(fields: list[str]) -> list[str]:
    """`fields` without the empty ones at the end, with which spreadsheets pad their rows."""
    end = len(fields)
    while end and not fields[end - 1]:
        end -= 1
    return fields[:end]


def _names_in(text: str, delimiter: str | None) -> list[str] | None:
    """The column names, if this line is a header. One written as a comment may be split in its own way."""
    if is_comment(text):
        text = re.sub(r"^\s*[#/]+ *(?:\w+:)?", "", text, count=1)
    for way in (delimiter, *_DELIMITERS):
        names = trimmed(split(UNIT.sub("", text) if way is None else text, way))
        if is_header(names):
            return names
    return None


class _Reading:
    """The first lines, as one delimiter splits them."""

    def __init__(self, sample: list[tuple[int, str]], delimiter: str | None) -> None:
        self.delimiter = delimiter
        self.lines = []
        for at, text in sample:
            fields = [] if is_comment(text) else trimmed(split(text, delimiter))
            self.lines.append(_Line(at, text, fields, sum(map(is_number, fields))))
        self.rows = [line for line in self.lines if line.numbers >= 2]
        widths = Counter(len(row.fields) for row in reversed(self.rows))
        self.width = widths.most_common(1)[0][0] if widths else 0
        self.regular = [row for row in self.rows if len(row.fields) == self.width]

    def merit(self) -> tuple[int, int]:
        """Most rows of numbers, and then fewest fields such as `5;2` that are figures split wrongly."""
        fields = [field for row in self.rows for field in row.fields]
        broken = sum(1 for field in fields if _HOLDS_ONLY_FIGURES(field) and not is_number(field))
        # Runs of tabs that line columns up give rows of many widths, and are better read as spaces.
        rows = self.regular if self.delimiter == "\t" and self._is_padded() else self.rows
        return sum(not self._is_prose(row) for row in rows), -broken

    def _is_prose(self, line: _Line) -> bool:
        """Whether a line reads as words with a few figures among them, as `Survey 12 of 30` does."""
        if self.delimiter is not None or not self.rows or _STARTS_AS_NUMBER(line.fields[0]):
            return False
        return _figures(line) + 2 <= _figures(self.rows[-1])

    def _is_padded(self) -> bool:
        return len({len(row.text.split()) for row in self.rows}) == 1

    def header(self) -> tuple[_Line, list[str]] | None:
        """The last line of known names that comes before the rows."""
        # Lines of numbers may be titles too, but only the first few.
        early = self.rows[3].at if len(self.rows) > 3 else self.lines[-1].at + 1
        found = None
        for line in self.lines:
            if line.at >= early or (found and line.numbers >= 2):
                break
            if line.numbers < 2 and (names := _names_in(line.text, self.delimiter)):
                if any(row.at < line.at and row.numbers == len(row.fields) for row in self.regular):
                    break
                found = line, names
        return found

    def first_row(self) -> _Line:
        """The first line that is not plainly a title. A mistyped row must be reported, not skipped."""
        for line in self.lines:
            if not line.numbers or line.fields == ["", *map(str, range(self.width - 1))]:
                continue  # words, or the header that pandas writes over an index and unnamed columns
            if line.numbers >= 2 or len(line.fields) == self.width or is_number(line.fields[0]):
                if self._is_prose(line):
                    raise ValueError(
                        f"line {line.at + 1}: {shown(line.text)} may be a title or a broken row; "
                        "put # before a title"
                    )
                return line
        raise ValueError(
            f"line {self.lines[0].at + 1}: found no rows of numbers, but {shown(self.lines[0].text)}"
        )

    def unnamed_columns(self, first: _Line) -> Columns:
        titles = [line for line in self.lines if line.at < first.at and line.fields]
        if titles and len(titles[-1].fields) == self.width:
            with inside(f"line {titles[-1].at + 1}"):
                return by_name(titles[-1].fields, NAME_THEM)
        columns = zip(*(row.fields for row in self.regular), strict=True)
        places = [
            place
            for place, column in enumerate(columns)
            if any(_STARTS_AS_NUMBER(field) or is_number(field) for field in column)
        ]
        with inside(f"line {first.at + 1}"):
            return by_position(places)

    def doubt_counted_header(self, first: _Line) -> str:
        """pandas heads unnamed columns 0, 1, 2, 3, which is also a sound box. Above decimals it is no row."""
        others = [field for row in self.regular[1:] for field in row.fields]
        if not others or first.fields != [str(place) for place in range(self.width)]:
            return ""
        doubt = f"line {first.at + 1}: {shown(first.text)} may be a header or a row"
        if all("." in field for field in others):
            raise ValueError(f"{doubt}; delete it, or write its 0 as 0.0")
        return f"{doubt}, and was read as a row; delete it, or write its 0 as 0.0"


def find_layout(lines: list[str], names: Sequence[str] | None, by: str | None) -> Layout:
    """The layout of `lines`, of which some are not blank. `names` replace the file's own header."""
    filled = ((at, text[:10_000]) for at, text in enumerate(lines) if not is_blank(text))
    sample = list(itertools.islice(filled, _SAMPLE_LINES))
    readings = [_Reading(sample, delimiter) for delimiter in _DELIMITERS]
    reading = max(readings, key=_Reading.merit)
    if not reading.rows:  # so go by the punctuation, and let the first row's fault be reported
        reading = next(way for way in readings if (way.delimiter or "") in sample[-1][1])

    if found := reading.header():
        line, header = found
        start, width = line.at + 1, len(header)
        with inside(f"line {start}"):
            columns = by_name(names or header, NAME_THEM)
        doubt = columns.doubt and f"line {start}: {columns.doubt}"
        if names:
            width = reading.width or width
        elif width < reading.width <= len(split(line.text, reading.delimiter)):
            width = reading.width  # the last columns have empty names, as an index may
    else:
        first = reading.first_row()
        doubt = reading.doubt_counted_header(first)
        start, width, header = first.at, reading.width, []
        if not reading.rows:
            raise ValueError(f"line {start + 1}: {shown(first.text)} does not split into two or more numbers")
        columns = by_name(names, NAME_THEM) if names else reading.unnamed_columns(first)
    if names and len(names) > width:
        raise ValueError(f"{len(names)} column names were given for rows of {width} fields; {NAME_THEM}")

    label = None if by is None else place_of(by, names or header)
    needed = max(*columns.places, label or 0) + 1
    tails = (field for row in reading.rows if row.at >= start for field in row.fields[needed:])
    columns = columns._replace(doubt=doubt or columns.doubt)
    return Layout(reading.delimiter, start, width, columns, label, header, not any(map(is_number, tails)))
