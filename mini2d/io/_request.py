"""What a caller asks of a table file, and what it gets, whatever the file's format."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from mini2d._inputs.columns import Columns, choose_columns, is_header, plain_name
from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Floats

NAME_THEM = "say which columns you mean, as in --columns x=left,y=top or id,x,y,w,h (columns= in Python)"


class Table(NamedTuple):
    boxes: Floats  # or points
    labels: list[list[Any]]  # the other columns that were asked for, as written. A missing value is "".
    place: Callable[[int], str]  # words a row's number for an error, such as "line 7"


class Request:
    """The checked options of `read_boxes`, and the names of the other columns to read, its `labels`."""

    def __init__(
        self, columns: str | Sequence[str] | None, decimal: str | None, labels: Sequence[str]
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {decimal!r}; give '.' or ','")
        self.decimal, self.labels = decimal, labels
        self.names: list[str] = []  # that replace the header
        self.picks: list[tuple[str, str]] = []  # a coordinate, and the header's name for its column
        if columns is None:
            return
        given = columns.split(",") if isinstance(columns, str) else columns
        names = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"columns is {columns!r}; give names, such as 'id,x,y,w,h'")
        if all("=" in name for name in names):
            self.picks = [(part, name.strip()) for part, _, name in (pick.partition("=") for pick in names)]
            names = [part for part, _ in self.picks]
        else:
            self.names = names
        with inside("columns"):
            if not is_header(names):
                raise ValueError(f"the names {shown(names)} make no box or point; give such as 'id,x,y,w,h'")
            self._chosen = choose_columns(names, NAME_THEM)

    def is_header(self, names: Sequence[str]) -> bool:
        if self.picks:
            return {plain_name(name) for _, name in self.picks} <= set(map(plain_name, names))
        return is_header(names)

    def columns(self, header: Sequence[str], width: int) -> Columns:
        """The coordinates' columns, in a table of this header and width."""
        if self.picks:
            places = tuple(_place_of(self.picks[pick][1], header) for pick in self._chosen.places)
            return Columns(self._chosen.form, places)
        if len(self.names) > width:
            raise ValueError(f"{len(self.names)} column names were given for rows of {width} fields")
        return self._chosen if self.names else choose_columns(header, NAME_THEM)

    def label_places(self, header: Sequence[str]) -> list[int]:
        return [_place_of(label, self.names or header) for label in self.labels]


def _place_of(wanted: str, names: Sequence[str]) -> int:
    """The column that has this very name, or else has it but for case, spaces, punctuation and a unit."""
    in_order = "name the columns in order, as in --columns id,x,y,w,h (columns= in Python)"
    if not names:
        raise ValueError(f"no column is named {shown(wanted)}, since there is no header; {in_order}")
    places = [place for place, name in enumerate(names) if name.strip() == wanted]
    if not places and plain_name(wanted):
        places = [place for place, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if not places:
        raise ValueError(f"no column is named {shown(wanted)}; give one of {shown(list(names))}")
    if len(places) > 1:
        raise ValueError(f"more than one column is named {shown(wanted)}; {in_order}")
    return places[0]
