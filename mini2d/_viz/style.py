"""Colours, and how marks thin out in a crowd. Bodies are cool, and hits and hot spots are warm."""

from typing import Any, NamedTuple

import numpy as np

from mini2d._runtime.types import Flags, Ints


class Style(NamedTuple):
    """A colour for the outline, and how strongly it also fills."""

    color: Any
    fill: float = 0.0
    dashes: Any = "solid"


DYNAMIC = Style("#1f6fc4", 0.4)
ASLEEP = Style("#8fa9c9", 0.25)
STATIC = Style("#4b5563", 0.5)
TRIGGER = Style("#0f9d58", 0.15, "dashed")
WALL = Style("#1f2937")
BOUNDS = Style("#0e9aa7", 0.0, "dotted")
OVERFLOW = Style("#b91c1c", 0.0, "dashed")
MAP_LAYERS = ["#4b5563", "#1f6fc4", "#0f9d58", "#b45309", "#0e9aa7", "#be5a9b", "#8a8f1a", "#5b5fc7"]

PAIR = "#7e22ce"
JOINT = "#92400e"
CONTACT = "#e11d48"
RAY = "#f08c00"
CLEAR = "#0f9d58"
QUERY = Style(RAY, 0.15, "dashed")
FOUND = Style(CONTACT, 0.45)
CELL_EDGE = "#c9ccd2"
FRAME = "#8b919c"
TEXT = "#374151"

HEAT = ["#fffdf2", "#fff7d9", "#feebb4", "#fdc97c", "#f4793f", "#b3182b"]
DEPTH = ["#3b0f70", "#8c2981", "#de4968", "#f9924f"]

# What is drawn over what.
UNDER, BODIES, STRUCTURE, MARKS = 1, 2, 3, 4

_MOST_MARKS = 30_000  # more add time and no information


def thinned(wanted: Flags) -> Ints:
    """The places of the wanted marks, evenly sampled if there are too many."""
    places = np.flatnonzero(wanted)
    return places[:: len(places) // (_MOST_MARKS + 1) + 1]


def weight_of(count: int) -> float:
    """1 for a few marks, and less as they crowd the page."""
    return float(np.clip(20 / np.sqrt(count + 1), 0.25, 1))
