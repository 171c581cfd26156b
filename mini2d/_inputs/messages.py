"""The wording of errors and warnings about input."""

import contextlib
import inspect
import reprlib
import warnings
from collections.abc import Iterator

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


def warn(message: str) -> None:
    """Give a UserWarning that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("mini2d."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
