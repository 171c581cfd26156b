"""Reads delimited text: a clean table at numpy's speed, any other row by row."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mini2d._inputs.columns import assemble
from mini2d._inputs.messages import shown
from mini2d.io._files import document_kind
from mini2d.io._tables.columns import NAME_THEM, Table, groups_of_texts
from mini2d.io._tables.layout import Layout, find_layout, is_blank, is_comment, split, trimmed
from mini2d.io._tables.numbers import decimal_mark, is_number, to_number

Rows = Iterator[tuple[int, list[str]]]  # line numbers from 1, and fields

_IS_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.I).fullmatch


def _records(lines: list[str], layout: Layout) -> Rows:
    """The fields of each line that is not a comment. A quoted field may run over several lines."""
    delimiter, at = layout.delimiter, layout.start
    while at < len(lines):
        line = lines[at]
        at += 1
        if is_comment(line):
            _refuse_row_like_comment(line, at, layout)
        elif delimiter is None:
            yield at, split(line, None)
        elif '"' not in line:
            yield at, [field.strip() for field in line.split(delimiter)]
        else:
            rest = (lines[later] + "\n" for later in range(at - 1, len(lines)))
            # Strictness catches a quote that never closes, which would swallow the rows below it.
            reader = csv.reader(
                rest, delimiter=delimiter, skipinitialspace=True, strict=line.count('"') % 2 == 1
            )
            try:
                yield at, [field.strip() for field in next(reader)]
            except csv.Error:
                raise ValueError(f"line {at}: a quote is not closed at the end of its field") from None
            at += reader.line_num - 1


def _refuse_row_like_comment(line: str, number: int, layout: Layout) -> None:
    fields = trimmed(split(line.strip(), layout.delimiter))
    if fields[:1] == ["#"] and layout.delimiter is None:
        return
    if len(fields) == layout.width and all(is_number(fields[place]) for place in layout.columns.places):
        raise ValueError(
            f"line {number}: {shown(line)} may be a comment or a row; delete it, or quote its first field"
        )


def _rows(lines: list[str], layout: Layout) -> Rows:
    """The coordinate fields of each row, and then its label if rows have one."""
    places, width = layout.columns.places + (() if layout.label is None else (layout.label,)), layout.width
    needed = max(places) + 1
    for line, fields in _records(lines, layout):
        if not any(fields) or (layout.header and trimmed(fields) == layout.header):
            continue
        if len(fields) < width or any(fields[width:]):
            only_notes_differ = layout.ragged and not any(map(is_number, fields[needed:]))
            if len(fields) < needed or not only_notes_differ:
                raise ValueError(
                    f"line {line}: {shown(lines[line - 1])} has {len(trimmed(fields))} fields "
                    f"where the table has {width}"
                )
        yield line, [fields[place] for place in places]


def _read_carefully(lines: list[str], layout: Layout, mark: str) -> Table:
    places = layout.columns.places
    line_of_row, values, labels = [], [], []
    for line, fields in _rows(lines, layout):
        line_of_row.append(line)
        labels += fields[len(places) :]
        for place, field in zip(places, fields, strict=False):
            try:
                values.append(to_number(field, mark))
            except ValueError as error:
                raise ValueError(f"line {line}, column {place + 1}: {error}") from None
    table = np.array(values, np.float64).reshape(-1, len(places))

    def line_of(row: int) -> str:
        return f"line {line_of_row[row]}"

    groups = None if layout.label is None else groups_of_texts(labels, mark, line_of)
    return Table(assemble(table, layout.columns.form, line_of, NAME_THEM), groups, layout.columns.doubt)


def _read_quickly(lines: list[str], layout: Layout, mark: str) -> Table | None:
    """What `_read_carefully` would give, or None if the table needs care or has a fault to report."""
    body, places = lines[layout.start :], layout.columns.places
    text = "\n".join(body)
    if any(sign in text for sign in ('"', "#", "//")):
        return None
    if mark == ",":
        if "." in text or layout.delimiter == ",":
            return None
        body = text.replace(",", ".").split("\n")
    # With a type for every column, numpy checks the length of each row too.
    row_type = [(str(place), "f8" if place in places else "U1") for place in range(layout.width)]
    labels = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a table with no rows
            table = np.loadtxt(body, row_type, comments=None, delimiter=layout.delimiter, ndmin=1)
            if layout.label is not None:
                options: Any = {"comments": None, "delimiter": layout.delimiter, "usecols": layout.label}
                labels = np.loadtxt(lines[layout.start :], object, ndmin=1, **options).tolist()
        values = np.column_stack([table[str(place)] for place in places])
        groups = None if labels is None else groups_of_texts(labels, mark, str)
        return Table(assemble(values, layout.columns.form, str, NAME_THEM), groups, layout.columns.doubt)
    except ValueError:
        return None


def _refuse_summary_row(lines: list[str], layout: Layout) -> None:
    at = next(at for at in reversed(range(len(lines))) if not is_blank(lines[at]))
    if at >= layout.start and any(map(_IS_SUMMARY, split(lines[at], layout.delimiter))):
        raise ValueError(f"line {at + 1}: {shown(lines[at])} looks like a row of totals; delete it")


def read_text(text: str, names: Sequence[str] | None, mark: str | None, by: str | None) -> Table:
    if "\0" in text:
        raise ValueError("the file is not text, .npy or .npz; save it as CSV")
    if kind := document_kind(text):
        mend = "read it with load_tiled" if kind == "a Tiled file" else "save its boxes as CSV or .npy"
        raise ValueError(f"the file is {kind}, and not a table; {mend}")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joined files have byte-order marks inside, and DOS programs end theirs with Ctrl-Z.
    lines = text.replace("\ufeff", "").removesuffix("\x1a").split("\n")
    if all(map(is_blank, lines)):
        return Table(np.empty((0, 4)), None, "")
    layout = find_layout(lines, names, by)
    _refuse_summary_row(lines, layout)
    for number, line in enumerate([] if layout.header else lines[: layout.start], 1):
        if is_comment(line):
            _refuse_row_like_comment(line, number, layout)
    if mark is None:
        may_be_comma = layout.delimiter == ";" or ('"' if layout.delimiter == "," else ",") in text
        has_marks = "," in text or "." in text
        rows = ((line, fields[: len(layout.columns.places)]) for line, fields in _rows(lines, layout))
        mark = decimal_mark(rows, layout.delimiter) if may_be_comma and has_marks else "."
    return _read_quickly(lines, layout, mark) or _read_carefully(lines, layout, mark)
