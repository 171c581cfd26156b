"""Turns Tiled's XML into the layout of its JSON, so that one reader serves both."""

import contextlib
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mini2d._inputs.messages import shown
from mini2d.io._tiled.limits import MAX_DEPTH

_LAYER_TYPES = {
    "layer": "tilelayer",
    "objectgroup": "objectgroup",
    "imagelayer": "imagelayer",
    "group": "group",
}
_LISTS = {("map", "tileset"): "tilesets", ("tileset", "tile"): "tiles", ("objectgroup", "object"): "objects"}
_SINGLES = ("tileset", "object", "objectgroup", "tileoffset", "grid", "text")


def parse_xml(text: str, from_map: Callable[[str], str]) -> dict[str, Any]:
    """`from_map` is applied to each property of type file."""
    root = _tree(text)
    for entry in (*root.iter("property"), *root.iter("item")):
        if entry.get("type") == "file":
            entry.set("value", from_map(_text_of(entry)))
    return _record(root) | {"type": root.tag}


def _tree(text: str) -> Element:
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_DEPTH:
            raise ValueError(
                f"line {parser.CurrentLineNumber}: nested more than the limit of {MAX_DEPTH} deep"
            )
        builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    def refuse_declaration(*_: object) -> None:
        raise ValueError(
            f"line {parser.CurrentLineNumber}: entity and attribute declarations are refused, "
            "as they can expand without limit; Tiled writes none"
        )

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_declaration
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"broken XML: {error}") from None
    return builder.close()


def _record(element: Element) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for child in element:
        tag = child.tag
        if tag in _LAYER_TYPES and element.tag in ("map", "group"):
            found.setdefault("layers", []).append(_record(child) | {"type": _LAYER_TYPES[tag]})
        elif (element.tag, tag) in _LISTS:
            found.setdefault(_LISTS[element.tag, tag], []).append(_record(child))
        elif tag in _SINGLES:
            found[tag] = _record(child)
        elif tag in ("ellipse", "capsule", "point"):
            found[tag] = True
        elif tag in ("polygon", "polyline"):
            corners = (point.partition(",") for point in child.get("points", "").split())
            found[tag] = [{"x": x, "y": y} for x, _, y in corners]
        elif tag == "image":
            found["image"] = child.get("source", "")
            found |= {"imagewidth": child.get("width", 0), "imageheight": child.get("height", 0)}
        elif tag == "properties":
            found[tag] = _members(element)
        elif tag == "data":
            found |= _layer_data(child)
    return element.attrib | found


def _layer_data(data: Element) -> dict[str, Any]:
    def cells(holder: Element) -> str:
        if data.get("encoding"):
            return holder.text or ""
        return ",".join(tile.get("gid", "0") for tile in holder.iterfind("tile"))

    found: dict[str, Any] = {"encoding": data.get("encoding"), "compression": data.get("compression")}
    if chunks := data.findall("chunk"):
        return found | {"chunks": [chunk.attrib | {"data": cells(chunk)} for chunk in chunks]}
    return found | {"data": cells(data)}


def _members(element: Element) -> dict[str, Any]:
    return {entry.get("name", ""): _value(entry) for entry in element.iterfind("properties/property")}


def _text_of(entry: Element) -> str:
    return entry.get("value", entry.text or "")


def _value(entry: Element) -> Any:
    kind, text = entry.get("type"), _text_of(entry)
    if kind == "class":
        return _members(entry)
    if kind == "list":
        return [_value(item) for item in entry.iterfind("item")]
    if kind not in ("bool", "int", "object", "float"):
        return text
    with contextlib.suppress(ValueError, KeyError):
        if kind == "bool":
            return {"true": True, "1": True, "false": False, "0": False, "": False}[text.strip().lower()]
        return int(text or 0) if kind != "float" and "." not in text else float(text or 0)
    raise ValueError(f"property {shown(entry.get('name', ''))} is {shown(text)}, which is no {kind}")
