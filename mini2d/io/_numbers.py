"""Numbers as spreadsheets write them: a decimal point or comma, with or without thousands separators."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mini2d._inputs.messages import shown
from mini2d._runtime.types import Floats

_SPACERS = " '\u2019\u00a0\u2009\u202f"
_MINUS_SIGNS = "\u2212\u2013"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+{_MINUS_SIGNS}]?(?:(?:{digits})(?:e[-+]?\d+)?|nan|inf|infinity)", re.I)


def _translation(mark: str) -> dict[int, int | None]:
    return str.maketrans(mark + _MINUS_SIGNS, ".--", _OTHER_MARK[mark] + _SPACERS)


_FITS = {mark: _pattern(mark).fullmatch for mark in ".,"}
_TO_PLAIN = {mark: _translation(mark) for mark in ".,"}


def is_number(field: str) -> bool:
    return bool(_FITS["."](field) or _FITS[","](field))


def _to_number(field: str, mark: str) -> float:
    if _FITS[mark](field):
        return float(field.translate(_TO_PLAIN[mark]))
    if not field:
        raise ValueError("the field is empty; fill it in, or drop the row")
    if is_number(field):
        raise ValueError(f"{shown(field)} does not fit {mark!r}, the decimal mark of the file")
    raise ValueError(f"{shown(field)} is not a number")


def to_numbers(fields: list[str], mark: str, place: Callable[[int], str]) -> Floats:
    """The values of `fields`, with this decimal `mark`. `place` words a field's index for an error."""
    text = "".join(fields)
    if _OTHER_MARK[mark] not in text and "_" not in text:  # `float` would take 1_0
        with contextlib.suppress(ValueError):
            plain = fields if mark == "." else [field.replace(",", ".") for field in fields]
            return np.fromiter(map(float, plain), np.float64, len(fields))
    values: list[float] = []
    try:
        for field in fields:
            values.append(_to_number(field, mark))
    except ValueError as error:
        raise ValueError(f"{place(len(values))}: {error}") from None
    return np.array(values, np.float64)


def decimal_mark(blocks: Iterable[tuple[Sequence[int], list[str]]], delimiter: str) -> str:
    """The mark of the first number that can be read in only one way. 1,234 can be read in two.

    Each block has the line number of each of its rows, and their fields, row after row.
    """
    doubt = None
    for line_numbers, fields in blocks:
        for index, field in enumerate(fields):
            if "." in field or "," in field:
                marks = [mark for mark in ".," if _FITS[mark](field)]
                if len(marks) == 1:
                    return marks[0]
                # Semicolons come from the countries where 1.234 is over a thousand.
                if marks and not doubt and ("," in field or delimiter == ";"):
                    line = line_numbers[index * len(line_numbers) // len(fields)]
                    doubt = f"line {line}: in {shown(field)} the mark may part decimals or thousands"
    if doubt:
        raise ValueError(f"{doubt}; give the decimal mark as --decimal , or --decimal . (decimal= in Python)")
    return "."
