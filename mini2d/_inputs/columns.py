"""Which columns of a table hold coordinates, how they make boxes, and which rows hold only statistics.

One rule serves files and memory. A column's name is read as a part, such as `xmin` or `w`, and a qualifier:
the rest of the name, such as the `bbox` of `bbox_xmin`. A `fix` is the advice that ends an error: how to say
which columns are meant.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from mini2d._inputs import shown
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Flags, Floats

Form = Literal["points", "corners", "sides", "rects", "centers"]

# The first of these whose parts are all present is taken.
_BOXES: dict[tuple[str, ...], Form] = {
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("left", "top", "right", "bottom"): "sides",
    ("l", "t", "r", "b"): "sides",
    ("xll", "yll", "xur", "yur"): "sides",
    ("x0", "y0", "x1", "y1"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("xstart", "ystart", "xend", "yend"): "corners",
    ("x", "y", "xmax", "ymax"): "corners",
    ("x", "y", "x2", "y2"): "corners",
    ("x", "y", "xend", "yend"): "corners",
    ("xmin", "ymin", "w", "h"): "rects",
    ("left", "top", "w", "h"): "rects",
    ("left", "bottom", "w", "h"): "rects",
    ("x", "y", "w", "h"): "rects",
    ("cx", "cy", "w", "h"): "centers",
    ("x0", "y0", "w", "h"): "rects",
    ("x1", "y1", "w", "h"): "rects",
}
_POINTS = [("x", "y"), ("lon", "lat"), ("posx", "posy"), ("cx", "cy"), ("easting", "northing")]
# The pairs of parts that differ only in their axis.
_PAIRS = [*_POINTS, *(parts[:2] for parts in _BOXES), *(parts[2:] for parts in _BOXES if "b" not in parts)]

# Words that make a part with an axis before or after them, as in `min_x` and `x_min`.
_WITH_AXIS = {
    ("xmin", "ymin"): "min minimum lo low lower tl",
    ("xmax", "ymax"): "max maximum hi high upper br",
    ("xstart", "ystart"): "start begin from",
    ("xend", "yend"): "end stop to",
    ("left", "top"): "topleft upperleft",
    ("right", "bottom"): "bottomright lowerright",
    ("xll", "yll"): "ll bl lowerleft bottomleft",
    ("xur", "yur"): "ur tr upperright topright",
    ("posx", "posy"): "pos position coord coordinate loc location point",
    ("cx", "cy"): "c center centre centroid mid",
    ("w", "h"): "size",
    ("extent", "extent"): "d r s delta extent len length span dim half halfsize radius",
}
_AXES = ("x", "lon", "longitude"), ("y", "lat", "latitude")
_OTHER_SPELLINGS = {
    "xmin": "west",
    "ymin": "south",
    "xmax": "east",
    "ymax": "north",
    "left": "xleft leftx leftedge",
    "right": "xright rightx rightedge",
    "top": "ytop topy topedge",
    "bottom": "ybottom bottomy bottomedge",
    "w": "width wd wid breite largeur ancho",
    "h": "height ht hgt höhe hoehe hauteur",
    "lon": "longitude long lng",
    "lat": "latitude",
    "l": "length len",
    "extent": "diameter side dw dh bbox hw hh halfw halfh halfwidth halfheight halfsize",
    "radius": "radii",
    "angle": "rotation rot theta rotationangle rotationz rotz",
    "heading": "yaw orientation",
}
_NUMBERED = {axis + digit for axis in "xy" for digit in "01234"}
_BOX_PARTS = {part for parts in _BOXES for part in parts if part not in ("l", "t", "r", "b")}
_PART_OF = {
    **{part: part for parts in (*_BOXES, *_POINTS, _NUMBERED, _OTHER_SPELLINGS, ["size"]) for part in parts},
    **{word: part for part, words in _OTHER_SPELLINGS.items() for word in words.split()},
    **{
        spelling: part
        for parts, words in _WITH_AXIS.items()
        for part, axes in zip(parts, _AXES, strict=True)
        for word in words.split()
        for axis in axes
        for spelling in (word + axis, axis + word)
    },
}

# These mark a column as the box's, as in bbox_x, bb_left and ImageJ's BX.
_BOX_QUALIFIERS = "boundingbox", "bounds", "bndbox", "bbox", "box", "bb", "b", "rect", "corner"
# A size with one of these is that of the picture around the boxes.
_IS_PICTURE = re.compile(r"im|image|img|frame|page|video|screen|camera|canvas|orig|original|source").fullmatch
# Beside a point, these give it an extent.
_EXTENTS = (_BOX_PARTS | _NUMBERED | {"extent", "radius", "r", "size"}) - {"x", "y", "cx", "cy"}
# A column that has other work when two of these stand beside it.
_MEASUREMENTS = {
    "angle": {"major", "minor"},  # of the ellipse that ImageJ fits
    "radius": {"positionx", "positiont", "quality", "trackid"},  # at which TrackMate looked for the spot
    "size": {"ecc", "signal"},  # trackpy's radius of gyration
    "r": {"g", "b"},  # a colour
}
# A table that has one of these holds more than coordinates, so it is never read by position.
_IS_ATTRIBUTE = re.compile(
    r"id|index|idx|frame|t|time|timestamp|step|date|name|label|class|category|type|image|file|filename"
    r"|score|conf|confidence|track|particle|run|scene|area|mass|z|row|col|geometry"
).fullmatch

UNIT = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
is_unit = re.compile(
    r"px|pix|pixels?|pt|[kcmuμµn]?m|microns?|met(er|re)s?|ft|deg|degrees?|rad|radians?", re.I
).fullmatch

FOOTER_ROWS = 12  # the last rows of a table, among which statistics are looked for
_IS_STATISTIC = re.compile(
    r"(grand |sub-?)?(totals?|sum|mean|average|avg|summe|gesamt|mittelwert|moyenne)( ?[:(].*| of .*|\.)?",
    re.I,
).fullmatch
# These are names and places too, so one alone among words says nothing.
_MAY_BE_STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|median|count|sd|sem|std|st(d|andard)?[. ]*dev(iation)?|variance)[.:]?", re.I
).fullmatch


class Columns(NamedTuple):
    form: Form
    places: tuple[int, ...]  # of the two or four columns, in the order of the form


class _Name(NamedTuple):
    qualifier: str
    part: str  # empty for a name that means nothing


class _Reading(NamedTuple):
    form: Form
    names: list[_Name]  # in the order of the form


_ROW_INDEX = _Name("row index", "")


def _words(name: str) -> list[str]:
    """The words of a name, in lower case and without its unit."""
    bare = UNIT.sub("", unicodedata.normalize("NFKC", name)).partition("/")[0]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).lower())
    return words[:-1] if len(words) > 1 and is_unit(words[-1]) else words


def plain_name(name: str) -> str:
    """A name in lower case, without its unit, spaces or punctuation."""
    return "".join(_words(name))


@functools.lru_cache(maxsize=4096)
def _parse(name: str) -> _Name:
    if name in ("", "Unnamed: 0"):  # as pandas writes its index, and reads it back
        return _ROW_INDEX
    words = _words(name)[-8:]
    plain = "".join(words)
    if plain in _PART_OF:
        return _Name("", _PART_OF[plain])
    # The longest part wins. Its qualifier comes before it, or else after it.
    cuts = [("".join(words[:cut]), "".join(words[cut:])) for cut in range(1, len(words))]
    cuts += [(after, before) for before, after in reversed(cuts)]
    cuts += [(prefix, plain.removeprefix(prefix)) for prefix in _BOX_QUALIFIERS if plain.startswith(prefix)]
    cuts += [(plain.removesuffix(size), size) for size in ("width", "height") if plain.endswith(size)]
    if len(plain) == 2:  # as in vx and xs
        cuts += [(plain.replace(axis, "", 1), axis) for axis in "xy" if axis in plain]
    for qualifier, rest in cuts:
        if rest in _PART_OF and rest not in ("l", "t", "r", "b"):
            return _Name(qualifier, _PART_OF[rest])
    return _Name("", "")


def part_of(name: str) -> str:
    """What a name stands for, such as "xmin" or "w". It is empty for most names."""
    return _parse(name).part


def is_meaningful(name: str) -> bool:
    """Whether a name says what its column holds, as `x` and `frame` do, and `0` and `b` do not."""
    return part_of(name) not in ("", "b") or any(map(_IS_ATTRIBUTE, _words(name)))


def _box_of(qualifier: str, names: list[_Name]) -> _Reading | None:
    """The first box whose corner has this qualifier. If that marks a box, its size may go without."""
    for parts, form in _BOXES.items():
        may_be_bare = parts[2:] == ("w", "h") and qualifier in _BOX_QUALIFIERS
        for second in (qualifier, "") if may_be_bare else (qualifier,):
            wanted = list(map(_Name, (qualifier, qualifier, second, second), parts))
            if all(name in names for name in wanted):
                return _Reading(form, wanted)
    return None


def _readings(names: list[_Name]) -> list[_Reading]:
    """The likeliest ways to read a table. More than one means that it is ambiguous."""
    qualifiers = sorted({name.qualifier for name in names})
    boxes = {qualifier: box for qualifier in qualifiers if (box := _box_of(qualifier, names))}
    marked = [box for qualifier, box in boxes.items() if qualifier in ("", *_BOX_QUALIFIERS)]
    if len(marked) > 1 and marked[0].names[0] == ("", "x") and marked[0].names[2:] == marked[1].names[2:]:
        del marked[0]  # a bare x, y may be a centre, so it yields its size to the corner that is marked
    if marked:
        return marked
    for parts in _POINTS:
        point = [_Name("", part) for part in parts]
        if all(name in names for name in point):
            return [_Reading("points", point)]
    # A table of nothing but one vector, such as vx, vy.
    named = [name for name in names if name != _ROW_INDEX]
    for pair in _PAIRS if len(named) == 2 else ():
        vector = [_Name(named[0].qualifier, part) for part in pair]
        if set(vector) == set(named):
            return [_Reading("points", vector)]
    return list(boxes.values())


def is_header(names: Sequence[str]) -> bool:
    """Whether these names make boxes or points."""
    return bool(_readings([_parse(name) for name in names]))


def _left_out(names: Sequence[str], form: Form, used: list[_Name]) -> list[str]:
    """The columns that are not used, though they may shape the box."""
    parsed, plain = [_parse(name) for name in names], set(map(plain_name, names))
    corner = used[0]

    def shapes_it(name: str, qualifier: str, part: str) -> bool:
        if len(plain.intersection(_MEASUREMENTS.get(part, ()))) >= 2:
            return False
        is_own = qualifier in ("", corner.qualifier, *_BOX_QUALIFIERS)
        has_two_sides = sum(_Name(qualifier, side) in parsed for side in ("w", "h", "l")) >= 2
        is_size = part in ("w", "h", "l") and has_two_sides and not _IS_PICTURE(qualifier)
        if form == "points":
            return is_size or part == "radius" or (is_own and part in _EXTENTS)
        if (is_own and part in ("xll", "xur")) or (part == "angle" and not _IS_PICTURE(qualifier)):
            return True
        if qualifier == corner.qualifier and corner.part in ("x", "x0", "x1") and part in _NUMBERED:
            return True  # a further corner
        if form in ("rects", "centers"):
            # Beside a size with a qualifier, a bare one is the picture's.
            is_rival_size = is_size and not (qualifier == "" and used[2].qualifier)
            return is_rival_size or (is_own and part == "heading") or plain_name(name) in ("r", "a")
        return False

    unused = ((name, own) for name, own in zip(names, parsed, strict=True) if own not in used)
    return [name for name, own in unused if shapes_it(name, *own)]


def by_position(places: Sequence[int], fix: str) -> Columns:
    if len(places) not in (2, 4):
        raise ValueError(
            f"{len(places)} unnamed columns of numbers are neither x, y nor xmin, ymin, xmax, ymax; {fix}"
        )
    return Columns("points" if len(places) == 2 else "corners", tuple(places))


def choose_columns(names: Sequence[str], fix: str) -> Columns:
    """The columns that make boxes or points. They go by position only if no name means anything."""
    parsed = [_parse(name) for name in names]
    if not any(map(is_meaningful, names)):
        return by_position(range(1 if parsed[0] == _ROW_INDEX else 0, len(names)), fix)

    def listed(wanted: list[_Name]) -> str:
        return shown([names[parsed.index(name)] for name in wanted])

    readings = _readings(parsed)
    if not readings:
        raise ValueError(
            f"the names {shown(list(names))} hold none of xmin/ymin/xmax/ymax, left/top/right/bottom, "
            f"x/y/w/h or x/y; {fix}"
        )
    form, used = readings[0]
    if len(readings) > 1:
        raise ValueError(f"both {listed(used)} and {listed(readings[1].names)} make a box; {fix}")
    for name in used:
        twins = [given for given, own in zip(names, parsed, strict=True) if own == name]
        if len(twins) > 1:
            raise ValueError(f"more than one column stands for {name.part}: {shown(twins)}; {fix}")
    if left_out := _left_out(names, form, used):
        raise ValueError(
            f"{shown(left_out)} may shape the boxes, but reading {listed(used)} would leave that out; {fix}"
        )
    return Columns(form, tuple(map(parsed.index, used)))


def assemble(values: Floats, form: Form, place: Callable[[int], str], fix: str) -> Floats:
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
    hint = f"if these are not corners, {fix}" if form == "corners" else "all rows must run the same way"
    require(boxes[:, :2] <= boxes[:, 2:], f"has a min above its max; {hint}")
    return boxes


def statistic_labels(footer: dict[int, str], first: str, holds_words: bool) -> list[tuple[int, str]]:
    """The rows that one column labels as totals, means and the like, with their labels.

    `footer` is the text in its last rows, and `first` that in its first row, which is never such a label.
    """
    labels = [(row, label) for row, label in footer.items() if label != first]
    doubtful = {label for _, label in labels if _MAY_BE_STATISTIC(label)}
    if holds_words and len(doubtful) == 1:
        doubtful.clear()
    return [(row, label) for row, label in labels if label in doubtful or _IS_STATISTIC(label)]


def sums_up(row: Floats, above: Floats, statistic: Callable[..., Floats]) -> bool:
    """Whether each number in `row` is this statistic of the column above it, up to rounding."""
    exact = statistic(above, axis=0)
    # Far from the origin every row is near the mean, so the error must be small beside the spread too.
    spread = np.maximum(np.abs(above - exact).max(axis=0), 1e-10 * np.abs(exact))
    return bool((np.abs(row - exact) <= np.minimum(1e-3 * np.abs(exact), 1e-2 * spread)).all())
