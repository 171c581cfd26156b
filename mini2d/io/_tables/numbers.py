"""Numbers as spreadsheets write them: a decimal point or comma, with or without thousands separators."""

import contextlib
import re
from collections.abc import Iterable
from decimal import Decimal

from mini2d._inputs.messages import shown

_SPACERS = " '\u2019\u00a0\u2009\u202f"
_MINUS_SIGNS = "\u2212\u2013"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+{_MINUS_SIGNS}]?(?:(?:{digits})(?:e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)


def _translation(mark: str) -> dict[int, int | None]:
    return str.maketrans(mark + _MINUS_SIGNS, ".--", _OTHER_MARK[mark] + _SPACERS)


_FITS = {mark: _pattern(mark).fullmatch for mark in ".,"}
_TO_PLAIN = {mark: _translation(mark) for mark in ".,"}


def is_number(field: str) -> bool:
    return bool(_FITS["."](field) or _FITS[","](field))


def exact_number(field: str, mark: str) -> Decimal | None:
    """The value of `field` with all its digits, or None if it is no finite number."""
    with contextlib.suppress(ArithmeticError):  # an exponent may be too large even for this
        if _FITS[mark](field) and (number := Decimal(field.translate(_TO_PLAIN[mark]))).is_finite():
            return number
    return None


def to_number(field: str, mark: str) -> float:
    """The value of `field`, where `mark` is the decimal mark."""
    if _FITS[mark](field):
        return float(field.translate(_TO_PLAIN[mark]))
    if not field:
        raise ValueError("the field is empty; fill it in, or drop the row")
    if is_number(field):
        raise ValueError(f"{shown(field)} does not fit {mark!r}, the decimal mark of the file")
    raise ValueError(f"{shown(field)} is not a number")


def decimal_mark(rows: Iterable[tuple[int, list[str]]], delimiter: str | None) -> str:
    """The mark of the first number that can be read in only one way. 1,234 can be read in two."""
    doubt = None
    for line, fields in rows:
        for field in fields:
            if "." in field or "," in field:
                marks = [mark for mark in ".," if _FITS[mark](field)]
                if len(marks) == 1:
                    return marks[0]
                # Semicolons come from the countries where 1.234 is over a thousand.
                if marks and not doubt and ("," in field or delimiter == ";"):
                    doubt = f"line {line}: in {shown(field)} the mark may part decimals or thousands"
    if doubt:
        raise ValueError(f"{doubt}; give the decimal mark as --decimal , or --decimal . (decimal= in Python)")
    return "."
