"""The progress bar of the commands that take a while."""

import sys

_BAR = 20


class Progress:
    """On standard error: a bar that redraws itself on a terminal, and elsewhere a line for each tenth."""

    def __init__(self, title: str) -> None:
        self._title, self._in_place = title, sys.stderr.isatty()
        self._width, self._tenths = 0, -1

    def __enter__(self) -> "Progress":
        return self

    def show(self, share: float, note: str) -> None:
        if self._in_place:
            self._redraw(f"{self._title} [{'#' * round(_BAR * share):<{_BAR}}] {note}")
        elif int(10 * share) > self._tenths:
            self._tenths = int(10 * share)
            print(f"{self._title} {share:4.0%}  {note}", file=sys.stderr, flush=True)

    def _redraw(self, line: str) -> None:
        print(f"\r{line:<{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def __exit__(self, *error: object) -> None:
        if self._in_place:
            self._redraw("")
