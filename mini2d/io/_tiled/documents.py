"""The files of a map, in either format, as records with checked fields; and the limits on their size.

XML is turned into the layout of Tiled's JSON, so that one reader serves both. A small file can stand for a
huge map, so things are counted against a `Budget` before they are built.
"""

import contextlib
import json
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mini2d._inputs.messages import shown
from mini2d.io._files import decode, document_kind, open_regular, read_at_most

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

_TILED_FIELDS = "orientation", "tilewidth", "tilesets", "object"
_IS_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z][\w+.-]*:").match  # from a root, a drive or a URL's scheme

_LAYER_TYPES = {
    "layer": "tilelayer",
    "objectgroup": "objectgroup",
    "imagelayer": "imagelayer",
    "group": "group",
}
_LISTS = {("map", "tileset"): "tilesets", ("tileset", "tile"): "tiles", ("objectgroup", "object"): "objects"}
_SINGLES = ("tileset", "object", "objectgroup", "tileoffset", "grid", "text")


class Budget:
    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def spend(self, what: str, count: int = 1) -> None:
        self._spent[what] += count
        if self._spent[what] > TOTALS[what]:
            raise ValueError(f"the map is over the limit of {TOTALS[what]:,} {what}")


class Node:
    """One record in the layout of Tiled's JSON. Numbers may be text, as they are when they come from XML."""

    def __init__(self, fields: Any, name: str) -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{name} is {shown(fields)}, which is not a record")
        self.fields = fields

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        """The raw field. Without a default it is required."""
        value = self.fields.get(key)
        if value is None and default is None:
            raise ValueError(f"{key} is missing")
        return default if value is None else value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.fields[key] if key in self.fields else self.get(key, default)  # null may stand for NaN
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if not isinstance(value, bool) and abs(number := float(value)) <= MAX_NUMBER:
                return number
        raise ValueError(f"{key} is {shown(value)}, which is not a number within ±{MAX_NUMBER:g}")

    def pair(self, first: str, second: str) -> tuple[float, float]:
        return self.number(first, 0), self.number(second, 0)

    def integer(self, key: str, default: int | None = None, minimum: float = 0) -> int:
        number = self.number(key, default)
        if number != int(number):
            raise ValueError(f"{key} is {number}, which is not a whole number")
        if number < minimum:
            raise ValueError(f"{key} is {number:.0f}; it must be at least {minimum}")
        return int(number)

    def text(self, key: str, default: str | None = "") -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise ValueError(f"{key} is {shown(value)}, which is not text")
        return value

    def choice(self, key: str, options: Collection[str], default: str | None = None) -> str:
        value = self.text(key, default)
        if value not in options:
            raise ValueError(f"{key} is {shown(value)}, which is none of {', '.join(filter(None, options))}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        if value not in (True, False, "1", "0", "true", "false"):
            raise ValueError(f"{key} is {shown(value)}, which is neither true nor false")
        return value in (True, "1", "true")

    def child(self, key: str) -> "Node":
        return Node(self.get(key, {}), key)

    def children(self, key: str) -> list["Node"]:
        records = self.get(key, [])
        if not isinstance(records, list):
            raise ValueError(f"{key} is {shown(records)}, which is not a list")
        return [Node(record, f"an entry of {key}") for record in records]

    def class_name(self) -> str:
        """An object's or a tile's class, which most versions of Tiled save as its type."""
        return self.text("class") or self.text("type")

    def properties(self) -> dict[str, Any]:
        if isinstance(self.get("properties", []), dict):  # from XML, or from JSON before Tiled 1.2
            return self.get("properties")
        return {entry.text("name", None): _plain(entry, 0) for entry in self.children("properties")}


def _plain(entry: Node, depth: int) -> Any:
    """The value of a JSON property, without the records that wrap each item of a list."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a property is nested more than the limit of {MAX_DEPTH} deep")
    value = entry.get("value", "")
    if isinstance(value, list):
        items = (item if isinstance(item, dict) and "value" in item else {"value": item} for item in value)
        return [_plain(Node(item, "an item"), depth + 1) for item in items]
    if isinstance(value, dict):
        return {name: _plain(Node({"value": member}, name), depth + 1) for name, member in value.items()}
    if (
        type(value) in (int, float) and abs(value) <= 2**53 and value == int(value)
    ):  # JSON has one kind of number
        return {"float": float, "int": int, "object": int}.get(entry.text("type"), type(value))(value)
    return value


def load_document(path: Path, kind: str, budget: Budget, folder: str = ".") -> tuple[Node, int]:
    """The map, tileset or template in a file, and a checksum of its text.

    `folder` is the way to the file's folder from the map's. It is put before its properties of type file.
    """

    def from_map(file: str) -> str:
        if folder == "." or not file or _IS_ABSOLUTE(file):
            return file
        return posixpath.normpath(posixpath.join(folder, file.replace("\\", "/")))

    with open_regular(path) as file:
        data = read_at_most(file, MAX_FILE_BYTES)
    budget.spend("bytes in its files", len(data))
    text = decode(data).strip()
    if text.startswith("<"):
        budget.spend("elements in its files", text.count("<"))
        document = Node(parse_xml(text, from_map), "the file")
    elif text.startswith("{"):
        budget.spend("elements in its files", text.count("{") + text.count("["))
        document = Node(_parse_json(text, None if folder == "." else from_map), "the file")
    elif not text:
        raise ValueError("the file is empty")
    else:
        raise ValueError(f"it is neither XML nor JSON, and starts with {shown(text[:20])}")
    if text.startswith("{") and not any(map(document.has, _TILED_FIELDS)):
        what = document_kind(text) or "JSON"
        fix = '; LDtk writes one with its option "Save Tiled TMX files"' if "LDtk" in what else ""
        if document.get("type", "") not in ("map", "tileset", "template"):
            raise ValueError(f"it is {what}, and not a Tiled {kind}{fix}")
    if document.text("type", kind) != kind:
        raise ValueError(f"it holds a {shown(document.text('type'))}, not a Tiled {kind}")
    return document, zlib.crc32(re.sub("\r\n?", "\n", text).encode())


def _move_files(record: dict[str, Any], from_map: Callable[[str], str]) -> dict[str, Any]:
    if record.get("type") == "file" and isinstance(record.get("value"), str):
        record["value"] = from_map(record["value"])
    # JSON before Tiled 1.2 keeps the types of properties apart, and those of tiles by id.
    pairs = [(record.get("properties"), record.get("propertytypes"))]
    by_tile, types_by_tile = record.get("tileproperties"), record.get("tilepropertytypes")
    if isinstance(by_tile, dict) and isinstance(types_by_tile, dict):
        pairs += [(values, types_by_tile.get(tile)) for tile, values in by_tile.items()]
    for values, types in pairs:
        if isinstance(values, dict) and isinstance(types, dict):
            files = [name for name in values if types.get(name) == "file" and isinstance(values[name], str)]
            values.update({name: from_map(values[name]) for name in files})
    return record


def _parse_json(text: str, from_map: Callable[[str], str] | None) -> Any:
    try:
        return json.loads(text, object_hook=from_map and (lambda record: _move_files(record, from_map)))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"broken JSON: {error}") from None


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
