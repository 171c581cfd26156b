"""Which columns hold the coordinates, and how they make boxes."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Floats
from mini2d.io._files import shown

NAME_THEM = "name the columns in order, as in --columns id,x,y,w,h (columns= in Python)"

# The first form whose names are all present is taken.
_FORMS = {
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("left", "top", "right", "bottom"): "sides",
    ("west", "south", "east", "north"): "corners",
    ("x0", "y0", "x1", "y1"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("x", "y", "xmax", "ymax"): "corners",
    ("x", "y", "x2", "y2"): "corners",
    ("xmin", "ymin", "w", "h"): "rects",
    ("left", "top", "w", "h"): "rects",
    ("left", "bottom", "w", "h"): "rects",
    ("x", "y", "w", "h"): "rects",
    ("cx", "cy", "w", "h"): "centers",
    ("x", "y"): "points",
    ("lon", "lat"): "points",
}
_SPELLINGS = {
    "xmin": "minx minlon lonmin",
    "ymin": "miny minlat latmin",
    "xmax": "maxx maxlon lonmax",
    "ymax": "maxy maxlat latmax",
    "w": "width",
    "h": "height",
    "cx": "centerx centrex xcenter xcentre",
    "cy": "centery centrey ycenter ycentre",
    "lon": "longitude long lng",
    "lat": "latitude",
}
_USUAL_NAME = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
# Beside x and y, one of these means that the rows have an extent which points would drop.
_EXTENTS = {"w", "h", "radius", "x2", "y2", "xmin", "ymin", "xmax", "ymax", "left", "top", "right", "bottom"}

UNIT = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


class Columns(NamedTuple):
    form: str
    places: tuple[int, ...]


def _usual(name: str) -> str:
    plain = re.sub(r"[\W_]+", "", UNIT.sub("", name).partition("/")[0]).lower()
    return _USUAL_NAME.get(plain, plain)


def _form_in(names: list[str]) -> tuple[str, ...] | None:
    return next((form for form in _FORMS if set(form) <= set(names)), None)


def is_header(names: Sequence[str]) -> bool:
    return _form_in([_usual(name) for name in names]) is not None


def by_name(names: Sequence[str]) -> Columns:
    usual = [_usual(name) for name in names]
    form = _form_in(usual)
    if form is None:
        raise ValueError(
            f"the names {shown(list(names))} hold none of xmin/ymin/xmax/ymax, left/top/right/bottom, "
            f"x/y/w/h or x/y; {NAME_THEM}"
        )
    for name in form:
        if usual.count(name) > 1:
            raise ValueError(f"more than one column is named {name}; {NAME_THEM}")
    for name, given in zip(usual, names, strict=True):
        if len(form) == 2 and name in _EXTENTS:
            raise ValueError(f"the column {shown(given)} suggests sizes, yet makes no box; {NAME_THEM}")
    return Columns(_FORMS[form], tuple(usual.index(name) for name in form))


def by_position(places: Sequence[int]) -> Columns:
    if len(places) not in (2, 4):
        raise ValueError(
            f"{len(places)} unnamed columns of numbers are neither x, y nor xmin, ymin, xmax, ymax; "
            f"{NAME_THEM}"
        )
    return Columns("points" if len(places) == 2 else "corners", tuple(places))


def assemble(values: Floats, form: str, place: Callable[[int], str]) -> Floats:
    """Checked boxes or points from the chosen columns. `place` words a row's number for an error."""

    def require(sound: np.ndarray, fault: str) -> None:
        if not sound.all():
            row = int(np.argmin(sound.all(axis=1)))
            raise ValueError(f"{place(row)}: {values[row].tolist()} {fault}")

    require(np.isfinite(values), "holds NaN or infinity; give finite numbers, or drop the row")
    too_far = f"reaches beyond ±{MAX_COORDINATE:g}; use smaller units"
    require(np.abs(values) <= MAX_COORDINATE, too_far)
    if form == "points":
        return values
    first, second = values[:, :2], values[:, 2:]
    if form in ("rects", "centers"):
        require(second >= 0, "has a negative width or height")
        corners = [first, first + second] if form == "rects" else [first - second / 2, first + second / 2]
        boxes = np.hstack(corners)
        require(np.abs(boxes) <= MAX_COORDINATE, too_far)
        return boxes
    y_is_up = form == "sides" and np.sign(first[:, 1] - second[:, 1]).sum() > 0
    boxes = np.ascontiguousarray(values[:, [0, 3, 2, 1]]) if y_is_up else values
    hint = f"if these are not corners, {NAME_THEM}" if form == "corners" else "all rows must run the same way"
    require(boxes[:, :2] <= boxes[:, 2:], f"has a min above its max; {hint}")
    return boxes
