"""What files add to the rules for column names: columns with no names, and one that puts rows into groups."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.columns import Columns, plain_name
from mini2d._inputs.messages import shown
from mini2d._runtime.types import Array, Floats, Ints
from mini2d.io._tables.numbers import exact_number

NAME_THEM = "name the columns in order, as in --columns id,x,y,w,h (columns= in Python)"

_NO_GROUP = "the column to group by is empty; fill it in, or drop the row"


class Table(NamedTuple):
    boxes: Floats  # or points
    groups: Ints | None  # of each row, numbered from 0
    doubt: str  # the warning to give, if any


def by_position(places: Sequence[int]) -> Columns:
    if len(places) not in (2, 4):
        raise ValueError(
            f"{len(places)} unnamed columns of numbers are neither x, y nor xmin, ymin, xmax, ymax; "
            f"{NAME_THEM}"
        )
    return Columns("points" if len(places) == 2 else "corners", tuple(places))


def place_of(wanted: str, names: Sequence[str]) -> int:
    """The column that has this very name, or else has it but for case, spaces, punctuation and a unit."""
    if not names:
        raise ValueError(f"no column is named {shown(wanted)}, since there is no header; {NAME_THEM}")
    places = [place for place, name in enumerate(names) if name.strip() == wanted]
    if not places and plain_name(wanted):
        places = [place for place, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if not places:
        raise ValueError(f"no column is named {shown(wanted)}; give one of {shown(list(names))}")
    if len(places) > 1:
        raise ValueError(f"more than one column is named {shown(wanted)}; {NAME_THEM}")
    return places[0]


def groups_of_texts(labels: list[str], mark: str, place: Callable[[int], str]) -> Ints:
    """Equal texts make a group. If all are numbers, equal values do, so that 7 and 7.0 are one frame."""
    texts = {label: label.strip() for label in dict.fromkeys(labels)}
    for label, text in texts.items():
        if not text:
            raise ValueError(f"{place(labels.index(label))}: {_NO_GROUP}")
    numbers = {label: exact_number(text, mark) for label, text in texts.items()}
    keys: dict[str, Any] = texts if None in numbers.values() else numbers
    numbered = {key: group for group, key in enumerate(dict.fromkeys(keys.values()))}
    groups = {label: numbered[key] for label, key in keys.items()}
    return np.fromiter(map(groups.__getitem__, labels), np.int64, len(labels))


def groups_of_array(labels: Array, place: Callable[[int], str]) -> Ints:
    if labels.ndim != 1:
        raise ValueError(f"the column to group by has shape {labels.shape}; give one value a row")
    for row in np.flatnonzero(labels != labels)[:1]:
        raise ValueError(f"{place(int(row))}: {_NO_GROUP}")
    return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)
