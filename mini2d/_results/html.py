"""Summaries for Jupyter: an object's `repr`, a few facts, and the first rows of its arrays."""

import html
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

ROWS = 6
_ITEMS = 6  # of a list in one cell
_CHARACTERS = 100


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _text(value: Any) -> str:
    if isinstance(value, list | tuple) or np.ndim(value):
        items = [_text(item) for item in value[:_ITEMS]] + ["…"] * (len(value) > _ITEMS)
        return f"[{', '.join(items)}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _escaped(value: Any) -> str:
    text = _text(value)
    return html.escape(text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…")


def _row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_escaped(cell)}</{tag}>" for cell in cells) + "</tr>"


def _table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    body = "".join(_row("td", row) for row in rows)
    return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def summary(
    subject: object,
    columns: Mapping[str, Any] | list[str],
    shape: tuple[int, ...] | None = None,
    facts: Mapping[str, Any] | None = None,
) -> str:
    """HTML for `_repr_html_`.

    `columns` are arrays by name, or names of the subject's attributes. Their leading axes have `shape`, by
    default `(len(subject),)`. Only the first `ROWS` rows are read.
    """
    if isinstance(columns, list):
        columns = {name: getattr(subject, name) for name in columns}
    shape = (len(subject),) if shape is None else shape  # type: ignore[arg-type]
    parts = [f"<strong>{_escaped(repr(subject))}</strong>"]
    if facts:
        values = (f"{value:,}" if type(value) is int else value for value in facts.values())
        parts.append(_table((name.replace("_", " ") for name in facts), [values]))
    if total := math.prod(shape):
        places = [np.unravel_index(row, shape) for row in range(min(total, ROWS))]
        keys = [place if len(shape) != 1 else place[0] for place in places]
        parts.append(_table(columns, ([column[key] for column in columns.values()] for key in keys)))
    if total > ROWS:
        parts.append(f"<small>and {total - ROWS:,} more</small>")
    return f"<div>{''.join(parts)}</div>"
