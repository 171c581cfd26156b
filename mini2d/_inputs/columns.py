"""Which columns hold the coordinates, and how they make boxes. Files and tables in memory share these rules.

A `mend` is the advice that ends an error: how the caller's user can say which columns are meant.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mini2d._inputs.messages import shown
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Flags, Floats

# The first form whose names are all present is taken.
_BOXES = {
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
    ("x0", "y0", "w", "h"): "rects",
    ("x1", "y1", "w", "h"): "rects",
}
_POINTS = ("x", "y"), ("lon", "lat")
_SPELLINGS = {
    "xmin": "minx minlon lonmin xtl",
    "ymin": "miny minlat latmin ytl",
    "xmax": "maxx maxlon lonmax xbr",
    "ymax": "maxy maxlat latmax ybr",
    "w": "width",
    "h": "height",
    "cx": "centerx centrex xcenter xcentre xc",
    "cy": "centery centrey ycenter ycentre yc",
    "lon": "longitude long lng",
    "lat": "latitude",
}
_USUAL_NAME = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
_PARTS = {name for form in _BOXES for name in form}
# These mark a name as part of a box, as in bbox_x, bb_left and ImageJ's BX.
_PREFIXES = "boundingbox", "bounds", "bndbox", "bbox", "box", "bb", "b", "rect", "corner", "topleft"
# Beside x and y, one of these means that the rows have an extent which points would drop.
_EXTENTS = {"w", "h", "radius", "x2", "y2", "xmin", "ymin", "xmax", "ymax", "left", "top", "right", "bottom"}

UNIT = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


class Columns(NamedTuple):
    form: str
    places: tuple[int, ...]
    doubt: str = ""  # the warning to give, if the names can be read in another way too


def plain_name(name: str) -> str:
    """A name in lower case, without its unit, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", UNIT.sub("", name).partition("/")[0]).lower()


def _usual(name: str) -> str:
    """The name that the forms use. A prefix stays, before a colon."""
    plain = plain_name(name)
    for prefix in _PREFIXES:
        if plain.startswith(prefix):
            rest = plain.removeprefix(prefix)
            if _USUAL_NAME.get(rest, rest) in _PARTS:
                return f"{prefix}:{_USUAL_NAME.get(rest, rest)}"
    return _USUAL_NAME.get(plain, plain)


def _box_among(usual: list[str], prefix: str) -> tuple[str, list[str]] | None:
    """The form and the names of the first box whose corner has this prefix. Its size may lack it."""
    for parts, form in _BOXES.items():
        for size_prefix in (prefix, "") if parts[2:] == ("w", "h") else (prefix,):
            wanted = [prefix + part for part in parts[:2]] + [size_prefix + part for part in parts[2:]]
            if all(name in usual for name in wanted):
                return form, wanted
    return None


def _boxes_among(usual: list[str]) -> list[tuple[str, list[str]]]:
    """The box with no prefix, if there is one, and then that of each prefix."""
    prefixes = sorted({name[: name.find(":") + 1] for name in usual})
    return [box for prefix in prefixes if (box := _box_among(usual, prefix))]


def _point_among(usual: list[str]) -> list[str]:
    return next((list(form) for form in _POINTS if set(form) <= set(usual)), [])


def names_a_box(names: Sequence[str]) -> bool:
    return bool(_boxes_among([_usual(name) for name in names]))


def is_header(names: Sequence[str]) -> bool:
    usual = [_usual(name) for name in names]
    return bool(_point_among(usual) or _boxes_among(usual))


def by_name(names: Sequence[str], mend: str) -> Columns:
    usual = [_usual(name) for name in names]

    def listed(wanted: list[str]) -> str:
        return shown([names[usual.index(name)] for name in wanted])

    boxes = _boxes_among(usual)
    # A bare x, y may be a centre, so it yields its size to a corner that is marked as the box's.
    if len(boxes) > 1 and boxes[0][1] == ["x", "y", "w", "h"] and boxes[1][1][2:] == ["w", "h"]:
        del boxes[0]
    form, wanted = boxes[0] if boxes else ("points", _point_among(usual))
    if not wanted:
        raise ValueError(
            f"the names {shown(list(names))} hold none of xmin/ymin/xmax/ymax, left/top/right/bottom, "
            f"x/y/w/h or x/y; {mend}"
        )
    for name in wanted:
        if usual.count(name) > 1:
            raise ValueError(f"more than one column is named {name.replace(':', '_')}; {mend}")
    rival = boxes[1][1] if len(boxes) > 1 else []
    if rival and ":" in wanted[0]:
        raise ValueError(f"both {listed(wanted)} and {listed(rival)} make a box; {mend}")
    if form == "points":
        for name, given in zip(usual, names, strict=True):
            if name in _EXTENTS:
                raise ValueError(f"the column {shown(given)} suggests sizes, yet makes no box; {mend}")
        rival = [name for name in usual if name.endswith((":w", ":h"))]
    elif wanted[2:] == ["w", "h"] and not rival:
        corners = [["x0", "y0"], ["x1", "y1"]] if wanted[0] == "x" else []
        sizes = [[name, name[:-1] + "h"] for name in usual if name.endswith(":w")]
        rival = next((pair for pair in corners + sizes if set(pair) <= set(usual)), [])
    doubt = f"read {listed(wanted)}, and not {listed(rival)}; if that is wrong, {mend}" if rival else ""
    return Columns(form, tuple(usual.index(name) for name in wanted), doubt)


def assemble(values: Floats, form: str, place: Callable[[int], str], mend: str) -> Floats:
    """Checked boxes or points from the chosen columns. `place` words a row's number for an error."""

    def require(sound: Flags, fault: str) -> None:
        if not sound.all():
            row = int(np.argmin(sound.all(axis=1)))
            raise ValueError(f"{place(row)}: {values[row].tolist()} {fault}")

    too_far = f"reaches beyond ±{MAX_COORDINATE:g}; use smaller units"
    if not np.abs(values).max(initial=0) <= MAX_COORDINATE:
        require(np.isfinite(values), "holds NaN or infinity; give finite numbers, or drop the row")
        require(np.abs(values) <= MAX_COORDINATE, too_far)
    if form == "points":
        return values
    first, second = values[:, :2], values[:, 2:]
    if form in ("rects", "centers"):
        require(second >= 0, "has a negative width or height; give sizes of 0 or more")
        corners = [first, first + second] if form == "rects" else [first - second / 2, first + second / 2]
        boxes = np.concatenate(corners, axis=1)
        require(np.abs(boxes) <= MAX_COORDINATE, too_far)
        return boxes
    y_is_up = form == "sides" and np.sign(first[:, 1] - second[:, 1]).sum() > 0
    boxes = np.ascontiguousarray(values[:, [0, 3, 2, 1]]) if y_is_up else values
    hint = f"if these are not corners, {mend}" if form == "corners" else "all rows must run the same way"
    require(boxes[:, :2] <= boxes[:, 2:], f"has a min above its max; {hint}")
    return boxes
