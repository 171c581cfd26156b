"""Input checks. Whatever a user passes becomes one dtype and one layout here, and kernels trust it.

`tables` converts it, by the names of `columns` if it has any, and `arrays`, `rays` and `labels` check it.
This module has the wording that their errors share.
"""

import contextlib
import reprlib
from collections.abc import Iterator

_short = reprlib.Repr()
_short.maxstring, _short.maxlist, _short.maxlevel = 70, 12, 2
shown = _short.repr  # a value from a file or a table, cut to fit a one-line message


def row_of(name: str, index: tuple[int, ...]) -> str:
    """The row of an argument that holds this element. A single value has no row."""
    return f"{name} row {index[0]}" if index else name


@contextlib.contextmanager
def inside(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any ValueError, so that it tells the way to the fault."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
