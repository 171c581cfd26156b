"""What a text file holds: its encoding, its kind, how it writes numbers, and the layout of its table.

The layout is found from the first lines: the delimiter, the titles and the header, and the columns to read.
"""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from mini2d._inputs import inside, shown
from mini2d._inputs.columns import (
    UNIT,
    Columns,
    by_position,
    choose_columns,
    is_header,
    is_meaningful,
    is_unit,
    part_of,
    plain_name,
)

NAME_THEM = "say which columns you mean, as in --columns x=left,y=top or id,x,y,w,h (columns= in Python)"
SPACES = " "  # as a delimiter, any run of white space

_DELIMITERS = ";", "\t", "|", ",", SPACES  # the first wins a tie
_SAMPLE_LINES = 300
_MAY_BE_TITLE = "may be a title or a broken row; put # before a title"


# Encodings and documents

# Few, since a table has too little text to tell one code page from another.
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_OPENS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])').match
_OPENS_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|map\s|svg[\s>]|html[\s>]|annotations?>)", re.I).match
# What to call a document, by a mark near its start. The first that is found counts.
_DOCUMENTS = {
    r'"app"\s*:\s*"LDtk"|"jsonVersion"|"layerInstances"': "an LDtk project or level",
    r'"tiledversion"|"tilewidth"|<(map|tileset)\s[^>]*tilewidth': "a Tiled file",
    r'"type"\s*:\s*"Feature(Collection)?"': "GeoJSON",
}


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252. A byte that fits none is kept as an escape."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8-sig", errors="backslashreplace")


def document_kind(text: str) -> str | None:
    """What to call a text that is JSON or XML, or None if it is neither."""
    if not (_OPENS_XML(text) or _OPENS_JSON(text) or _is_json_list(text)):
        return None
    found = (kind for mark, kind in _DOCUMENTS.items() if re.search(mark, text[:1_000_000]))
    return next(found, "XML" if _OPENS_XML(text) else "JSON")


def _is_json_list(text: str) -> bool:
    """A table's title may start with a bracket too."""
    try:
        return text[:100].lstrip().startswith("[") and isinstance(json.loads(text), list)
    except (ValueError, RecursionError):
        return False


# Numbers as spreadsheets write them: a decimal point or comma, with or without thousands separators

_SPACERS = " '\u2019\u00a0\u2009\u202f"
_MINUS_SIGNS = "\u2212\u2013"
OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+{_MINUS_SIGNS}]?(?:(?:{digits})(?:e[-+]?\d+)?|nan|inf|infinity)", re.I)


FITS = {mark: _pattern(mark).fullmatch for mark in ".,"}
_TO_PLAIN = {mark: str.maketrans(mark + _MINUS_SIGNS, ".--", OTHER_MARK[mark] + _SPACERS) for mark in ".,"}
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d").match
_HOLDS_ONLY_FIGURES = re.compile(r"\W*\d(?:[\W\d]|[eE](?=[-+]?\d))*").fullmatch


def is_number(field: str) -> bool:
    return bool(FITS["."](field) or FITS[","](field))


def to_number(field: str, mark: str) -> float:
    if FITS[mark](field):
        return float(field.translate(_TO_PLAIN[mark]))
    if not field:
        raise ValueError("the field is empty; fill it in, or drop the row")
    if is_number(field):
        raise ValueError(f"{shown(field)} does not fit {mark!r}, the decimal mark of the file")
    raise ValueError(f"{shown(field)} is not a number")


# Lines and fields

_STARTS_AS_FAILED_CELL = re.compile(r"\s*#(N/A|NV|[A-Z/0]+[!?]|#+(?=[,;\t]-?\d))([,;|\s]|$)").match  # #DIV/0!


def split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    if delimiter == SPACES:
        lines = map(" ".join, map(str.split, lines))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_line(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in next(split_lines([line[:100_000]], delimiter))]


def trimmed(fields: list[str]) -> list[str]:
    """`fields` without the empty ones at the end, with which spreadsheets pad their rows."""
    end = len(fields)
    while end and not fields[end - 1]:
        end -= 1
    return fields[:end]


def is_blank(line: str) -> bool:
    return not line.strip(" \t,;\n") or line.startswith("```")


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//")) and not _STARTS_AS_FAILED_CELL(line)


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*[#/]+ *(?:\w+:)?", "", line, count=1) if is_comment(line) else line


def line_error(line_number: int, text: str, cause: str) -> ValueError:
    return ValueError(f"line {line_number}: {shown(text.rstrip(chr(10)))} {cause}")


# The layout of a table


class Request:
    """The checked options of `read_boxes`, and the names of the other columns to read, its `labels`."""

    def __init__(
        self, columns: str | Sequence[str] | None, decimal: str | None, labels: Sequence[str]
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {decimal!r}; give '.' or ','")
        self.decimal = decimal
        self.labels = labels
        self.names: list[str] = []  # that replace the header
        self.picks: list[tuple[str, str]] = []  # a coordinate, and the header's name for its column
        if columns is None:
            return
        given = columns.split(",") if isinstance(columns, str) else columns
        names = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"columns is {columns!r}; give names, such as 'id,x,y,w,h'")
        if all("=" in name for name in names):
            self.picks = [(part, name.strip()) for part, _, name in (pick.partition("=") for pick in names)]
            names = [part for part, _ in self.picks]
        else:
            self.names = names
        with inside("columns"):
            if not is_header(names):
                raise ValueError(f"the names {shown(names)} make no box or point; give such as 'id,x,y,w,h'")
            self._chosen = choose_columns(names, NAME_THEM)

    def is_header(self, names: Sequence[str]) -> bool:
        if self.picks:
            return {plain_name(name) for _, name in self.picks} <= set(map(plain_name, names))
        return is_header(names)

    def columns(self, header: Sequence[str], width: int) -> Columns:
        """The coordinates' columns, in a table of this header and width."""
        if self.picks:
            places = tuple(_place_of(self.picks[pick][1], header) for pick in self._chosen.places)
            return Columns(self._chosen.form, places)
        if len(self.names) > width:
            raise ValueError(f"{len(self.names)} column names were given for rows of {width} fields")
        return self._chosen if self.names else choose_columns(header, NAME_THEM)

    def label_places(self, header: Sequence[str]) -> list[int]:
        return [_place_of(label, self.names or header) for label in self.labels]


def _place_of(wanted: str, names: Sequence[str]) -> int:
    """The column that has this very name, or else has it but for case, spaces, punctuation and a unit."""
    in_order = "name the columns in order, as in --columns id,x,y,w,h (columns= in Python)"
    if not names:
        raise ValueError(f"no column is named {shown(wanted)}, since there is no header; {in_order}")
    places = [place for place, name in enumerate(names) if name.strip() == wanted]
    if not places and plain_name(wanted):
        places = [place for place, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if not places:
        raise ValueError(f"no column is named {shown(wanted)}; give one of {shown(list(names))}")
    if len(places) > 1:
        raise ValueError(f"more than one column is named {shown(wanted)}; {in_order}")
    return places[0]


class Layout(NamedTuple):
    delimiter: str
    start: int  # the index of the first line after the titles and the header
    width: int
    columns: Columns
    labels: list[int]  # the places of the other columns that were asked for
    needed: int  # how many fields a row must have, to reach all those columns
    header: list[list[str]]  # its rows
    is_ragged: bool  # whether rows may vary in length, as they do when only notes follow the coordinates


class _Line(NamedTuple):
    at: int  # its index among the file's lines
    text: str
    fields: list[str]  # without the empty ones at the end
    numbers: int  # how many of those are numbers


class _Reading:
    """The first lines, as one delimiter splits them."""

    def __init__(self, sample: list[tuple[int, str]], delimiter: str, request: Request) -> None:
        self.delimiter = delimiter
        self._request = request
        self.lines = []
        for at, text in sample:
            fields = [] if is_comment(text) else trimmed(split_line(text, delimiter))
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
        if self.delimiter != SPACES or not self.rows or _STARTS_AS_NUMBER(line.fields[0]):
            return False
        own, usual = (sum(map(bool, map(_STARTS_AS_NUMBER, row.fields))) for row in (line, self.rows[-1]))
        return own + 2 <= usual

    def _names_in(self, line: _Line) -> list[str]:
        """The column names, if this line is a header. It may be split in its own way."""
        text = _uncommented(line.text)
        for delimiter in (self.delimiter, *_DELIMITERS) if line.numbers < 2 else ():
            names = split_line(UNIT.sub("", text) if delimiter == SPACES else text, delimiter)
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
                stack_end = -1 if is_comment(line.text) else line.at + 1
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
        raise line_error(self.lines[0].at + 1, self.lines[0].text, "starts a file with no rows of numbers")

    def _refuse_doubtful_first_row(self, line: _Line) -> None:
        if not self.rows:
            raise line_error(line.at + 1, line.text, "does not split into two or more numbers")
        if self._is_prose(line):
            raise line_error(line.at + 1, line.text, _MAY_BE_TITLE)

    def unknown_header(self, first: _Line) -> tuple[_Line, list[str]] | None:
        """A line above the rows that has a name for each column, though the names make no box."""
        found = None
        for line in itertools.takewhile(lambda line: line.at < first.at, self.lines):
            names = trimmed(split_line(_uncommented(line.text), self.delimiter))
            known = sum(map(is_meaningful, names))
            if len(names) != self.width or (is_comment(line.text) and 2 * known < len(names)):
                continue
            if not known and len(set(names)) < len(names):
                raise line_error(line.at + 1, line.text, _MAY_BE_TITLE)
            if known or not (found and any(map(is_meaningful, found[1]))):
                found = line, names
        # pandas heads unnamed columns 0, 1, 2, 3, which is also a sound box.
        if not found and len(self.rows) > 1 and first.fields == list(map(str, range(self.width))):
            cause = "may be a header or a row; delete it, or write its 0 as 0.0"
            raise line_error(first.at + 1, first.text, cause)
        return found

    def columns_of_numbers(self) -> list[int]:
        columns = zip(*(row.fields for row in self.regular), strict=True)
        return [
            place
            for place, column in enumerate(columns)
            if any(_STARTS_AS_NUMBER(field) or is_number(field) for field in column)
        ]


def find_layout(lines: list[str], request: Request) -> Layout:
    """The layout of `lines`, of which some are not blank."""
    filled = ((at, text) for at, text in enumerate(lines) if not is_blank(text))
    sample = list(itertools.islice(filled, _SAMPLE_LINES))

    # Take the delimiter that makes the best table of the sample.
    readings = [
        _Reading(sample, delimiter, request)
        for delimiter in _DELIMITERS
        if delimiter == SPACES or any(delimiter in text for _, text in sample)
    ]
    reading = max(readings, key=_Reading.merit)
    if not reading.rows:  # so go by the punctuation, and let the first row's fault be reported
        reading = next((way for way in readings if way.delimiter in sample[-1][1]), readings[-1])

    # Find the header, and from it or from the first row, the columns.
    if found := reading.header():
        line, names = found
        width = len(trimmed(names))
        if request.names:
            width = reading.width or width
        elif width < reading.width <= len(names):
            width = reading.width  # the last columns have empty names, as an index may
        with inside(f"line {line.at + 1}"):
            columns = request.columns(names[:width], width)
        more = reading.more_header_rows(line, columns)
        start = [line, *more][-1].at + 1
        header = [trimmed(names), *(row.fields for row in more)]
    else:
        first = reading.first_row()
        line, names = reading.unknown_header(first) or (first, [])
        start, width = first.at, reading.width
        header = [names] if names else []
        with inside(f"line {line.at + 1}"):
            if names or request.names or request.picks:
                columns = request.columns(names, width)
            else:
                columns = by_position(reading.columns_of_numbers(), NAME_THEM)

    labels = request.label_places(names)
    needed = max(*columns.places, *labels) + 1
    tails = (field for row in reading.rows if row.at >= start for field in row.fields[needed:])
    is_ragged = not any(map(is_number, tails))
    return Layout(reading.delimiter, start, width, columns, labels, needed, header, is_ragged)
