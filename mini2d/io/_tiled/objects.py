"""An object as it is saved, filled in from its template."""

from typing import Any, NamedTuple

from mini2d.io._tiled.figures import Figure, read_figure, shape_of
from mini2d.io._tiled.grids import UNIT_SQUARE
from mini2d.io._tiled.limits import Budget
from mini2d.io._tiled.node import Node

_INHERITED = ("gid", "x", "y", "width", "height", "rotation", "visible")


class SavedObject(NamedTuple):
    node: Node  # only the fields that an object can inherit
    name: str
    type: str
    properties: dict[str, Any]
    figure: Figure


def read_object(own: Node, template: SavedObject | None, budget: Budget) -> SavedObject:
    fields = {key: own.fields[key] for key in _INHERITED if key in own.fields}
    if template is None:
        node = Node(fields, "object")
        return SavedObject(node, own.text("name"), own.class_name(), own.properties(), read_figure(own))
    if min(own.pair("width", "height")) <= 0:  # as in Tiled, only a whole size replaces the template's
        fields = {key: value for key, value in fields.items() if key not in ("width", "height")}
    node = Node(template.node.fields | fields, "object")
    figure = read_figure(own) if shape_of(own) else template.figure
    if figure.kind not in ("polygon", "polyline"):
        figure = Figure(figure.kind, UNIT_SQUARE * node.pair("width", "height"))
    properties = overlaid(budget, template.properties, own.properties())
    return SavedObject(
        node, own.text("name") or template.name, own.class_name() or template.type, properties, figure
    )


def overlaid(budget: Budget, *properties: dict[str, Any]) -> dict[str, Any]:
    """Each set of properties over the ones before it."""
    budget.spend("properties", sum(map(len, properties)))
    return {name: value for some in properties for name, value in some.items()}
