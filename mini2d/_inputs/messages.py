"""The wording of errors about input."""

import contextlib
import reprlib
from collections.abc import Iterator
from typing import NoReturn

_short = reprlib.Repr()
_short.maxstring, _short.maxlist, _short.maxlevel = 70, 12, 2
shown = _short.repr  # a value from a file or a table, cut to fit a one-line message


@contextlib.contextmanager
def inside(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any ValueError, so that it tells the way to the fault."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def refuse_geometry(name: str) -> NoReturn:
    raise TypeError(
        f"{name} holds shapely geometries; pass shapely.bounds(geometries) for boxes, "
        "or shapely.get_coordinates(geometries) for points and outlines"
    ) from None
