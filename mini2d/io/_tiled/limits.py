"""How large a map may be. A small file can stand for a huge map, so things are counted first."""

from collections import Counter

MAX_FILE_BYTES = 128 << 20
MAX_DEPTH = 64
MAX_NUMBER = 1e12
MAX_POLYGON_VERTICES = 100_000
MAX_CROSSED_VERTICES = 2000  # of a polygon that crosses itself, whose sides are compared in pairs
MAX_CROSSINGS = 10_000

TOTALS = {
    "bytes in its files": 2 * MAX_FILE_BYTES,
    "elements in its files": 5_000_000,
    "cells": 2**26,
    "tiles": 2**24,
    "layers, chunks and tilesets": 250_000,
    "objects and kinds of tile": 250_000,
    "shapes": 1_000_000,
    "vertices": 20_000_000,
    "properties": 10_000_000,
    "bodies": 2**22,
}


class Budget:
    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def spend(self, what: str, count: int = 1) -> None:
        self._spent[what] += count
        if self._spent[what] > TOTALS[what]:
            raise ValueError(f"the map is over the limit of {TOTALS[what]:,} {what}")
