"""The files of a map, as records with checked fields; the cells of its layers; and the limits on their size.

XML is turned into the layout of Tiled's JSON, so that one reader serves both. A small file can stand for a
huge map, so things are counted against a `Budget` before they are built.
"""

import base64
import contextlib
import json
import posixpath
import re
import stat
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from mini2d._inputs import shown
from mini2d._runtime.limits import import_extra
from mini2d._runtime.types import Ints
from mini2d.io._text import decode, document_kind

Gids = NDArray[np.uint32]  # global tile ids

# The top four bits of a gid.
FLIP_X, FLIP_Y, DIAGONAL, HEX_120 = 1 << 31, 1 << 30, 1 << 29, 1 << 28
TILE_BITS = HEX_120 - 1

MAX_FILE_BYTES = 128 << 20
MAX_DEPTH = 64
MAX_NUMBER = 1e12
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
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Budget:
    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def spend(self, what: str, count: int = 1) -> None:
        self._spent[what] += count
        if self._spent[what] > TOTALS[what]:
            raise ValueError(f"the map is over the limit of {TOTALS[what]:,} {what}")


class Node:
    """One record in the layout of Tiled's JSON. Numbers may be text, as they are when they come from XML.

    `folder` is the way from the map's folder to that of the record's file.
    """

    def __init__(self, fields: Any, name: str, folder: str = ".") -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{name} is {shown(fields)}, which is not a record")
        self.fields = fields
        self.folder = folder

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
        if value not in (True, False, *_TRUTH):
            raise ValueError(f"{key} is {shown(value)}, which is neither true nor false")
        return _TRUTH.get(value, bool(value))

    def child(self, key: str) -> "Node":
        return Node(self.get(key, {}), key, self.folder)

    def children(self, key: str) -> list["Node"]:
        records = self.get(key, [])
        if not isinstance(records, list):
            raise ValueError(f"{key} is {shown(records)}, which is not a list")
        return [Node(record, f"an entry of {key}", self.folder) for record in records]

    def class_name(self) -> str:
        """An object's or a tile's class, which most versions of Tiled save as its type."""
        return self.text("class") or self.text("type")

    def properties(self) -> dict[str, Any]:
        """Its properties, as plain values."""
        saved = self.get("properties", [])
        if isinstance(saved, dict):  # JSON before Tiled 1.2 keeps their types apart
            types = self.child("propertytypes").fields
            entries = {name: {"type": types.get(name), "value": value} for name, value in saved.items()}
        else:
            entries = {entry.text("name", None): entry.fields for entry in self.children("properties")}
        return {name: self._plain(entry, 0) for name, entry in entries.items()}

    def _plain(self, entry: dict[str, Any], depth: int) -> Any:
        """The value in the record of a property, of a member of a class, or of an item of a list."""
        if depth > MAX_DEPTH:
            raise ValueError(f"a property is nested more than the limit of {MAX_DEPTH} deep")
        kind = entry.get("type")
        value: Any = "" if entry.get("value") is None else entry["value"]
        if isinstance(value, list):
            items = (one if isinstance(one, dict) and "value" in one else {"value": one} for one in value)
            return [self._plain(item, depth + 1) for item in items]
        if isinstance(value, dict):  # only XML has the types of a class's members
            members = value if isinstance(value, _Members) else {key: {"value": value[key]} for key in value}
            return {key: self._plain(member, depth + 1) for key, member in members.items()}
        if kind == "file" and isinstance(value, str):
            return self._from_map(value)
        # JSON has one kind of number.
        is_whole = type(value) in (int, float) and abs(value) <= 2**53 and value == int(value)
        if is_whole and kind in ("float", "int", "object"):
            return float(value) if kind == "float" else int(value)
        return value

    def _from_map(self, file: str) -> str:
        """A path in this record's file, as it leads from the map's folder."""
        if self.folder == "." or not file or _IS_ABSOLUTE(file):
            return file
        return posixpath.normpath(posixpath.join(self.folder, file.replace("\\", "/")))


class _Members(dict[str, Any]):
    """The value of a class in XML, which has a record with a type for each member."""


# Files


def open_regular(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
        raise ValueError("it is not a regular file")
    return path.open("rb")


def load_document(path: Path, kind: str, budget: Budget, folder: str = ".") -> tuple[Node, int]:
    """The map, tileset or template in a file, and a checksum of its text. `folder` is as in `Node`."""
    with open_regular(path) as file:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_FILE_BYTES >> 20:,} MiB")
        budget.spend("bytes in its files", size)
        text = decode(file.read(size)).strip()
    if not text:
        raise ValueError("the file is empty")
    if not text.startswith(("<", "{")):
        raise ValueError(f"it is neither XML nor JSON, and starts with {shown(text[:20])}")
    is_xml = text.startswith("<")
    budget.spend("elements in its files", text.count("<") if is_xml else text.count("{") + text.count("["))
    document = Node(_parse_xml(text) if is_xml else _parse_json(text), "the file", folder)

    is_tiled = document.get("type", "") in ("map", "tileset", "template")
    if not (is_xml or is_tiled or any(map(document.has, _TILED_FIELDS))):
        what = document_kind(text) or "JSON"
        fix = '; LDtk writes one with its option "Save Tiled TMX files"' if "LDtk" in what else ""
        raise ValueError(f"it is {what}, and not a Tiled {kind}{fix}")
    if document.text("type", kind) != kind:
        raise ValueError(f"it holds a {shown(document.text('type'))}, not a Tiled {kind}")
    return document, zlib.crc32(re.sub("\r\n?", "\n", text).encode())


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"broken JSON: {error}") from None


# XML, in the layout of JSON

_LAYER_TYPES = {"layer": "tilelayer", **{tag: tag for tag in ("objectgroup", "imagelayer", "group")}}
_LISTS = {("map", "tileset"): "tilesets", ("tileset", "tile"): "tiles", ("objectgroup", "object"): "objects"}
_SINGLES = ("tileset", "object", "objectgroup", "tileoffset", "grid", "text")


def _parse_xml(text: str) -> dict[str, Any]:
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        raise ValueError("entity and attribute declarations can expand without limit, and Tiled writes none")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"broken XML: {error}") from None
    # Drop the namespaces, one level at a time.
    level = [root]
    for _ in range(MAX_DEPTH):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"the XML is nested more than the limit of {MAX_DEPTH} deep")
    return _record(root) | {"type": root.tag}


def _record(element: ElementTree.Element) -> dict[str, Any]:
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
            found[tag] = [_property(entry) for entry in element.iterfind("properties/property")]
        elif tag == "data":
            found |= _layer_data(child)
    return element.attrib | found


def _layer_data(data: ElementTree.Element) -> dict[str, Any]:
    def cells(holder: ElementTree.Element) -> str:
        if data.get("encoding"):
            return holder.text or ""
        return ",".join(tile.get("gid", "0") for tile in holder.iterfind("tile"))

    found: dict[str, Any] = {"encoding": data.get("encoding"), "compression": data.get("compression")}
    if chunks := data.findall("chunk"):
        return found | {"chunks": [chunk.attrib | {"data": cells(chunk)} for chunk in chunks]}
    return found | {"data": cells(data)}


def _property(entry: ElementTree.Element) -> dict[str, Any]:
    name, kind = entry.get("name", ""), entry.get("type")
    value: Any = entry.get("value", entry.text or "")
    if kind == "class":
        members = map(_property, entry.iterfind("properties/property"))
        value = _Members((member["name"], member) for member in members)
    elif kind == "list":
        value = [_property(item) for item in entry.iterfind("item")]
    try:
        if kind == "bool":
            value = _TRUTH[value.strip().lower() or "false"]
        elif kind in ("int", "object", "float"):
            value = float(value or 0) if kind == "float" or "." in value else int(value or 0)
    except (ValueError, KeyError):
        raise ValueError(f"property {shown(name)} is {shown(value)}, which is no {kind}") from None
    return {"name": name, "type": kind, "value": value}


# The cells of tile layers


def read_cells(layer: Node, infinite: bool, budget: Budget) -> tuple[Ints, Gids]:
    """The column and row, and the gid, of each cell that is not empty."""
    chunks = layer.children("chunks")
    is_bare = infinite and not str(layer.get("data", "") or "").strip()
    if not chunks and not is_bare:
        chunks = [layer]
    budget.spend("layers, chunks and tilesets", len(chunks))
    sizes = [(chunk.integer("width"), chunk.integer("height")) for chunk in chunks]
    budget.spend("cells", sum(width * height for width, height in sizes))

    cells, gids = [np.empty((0, 2), np.int64)], [np.empty(0, np.uint32)]
    for chunk, (width, height) in zip(chunks, sizes, strict=True):
        grid = _decode(chunk, layer, width * height)
        if len(grid) != width * height:
            count = f"{len(grid):,} cells" if len(grid) < width * height else "more cells"
            raise ValueError(f"the data has {count} where its size is {width} x {height}")
        is_filled = grid & TILE_BITS != 0
        budget.spend("tiles", int(np.count_nonzero(is_filled)))
        filled = np.flatnonzero(is_filled)
        corner = [chunk.integer(axis, 0, -MAX_NUMBER) for axis in "xy"]
        cells.append(np.column_stack(np.divmod(filled, max(width, 1))[::-1]) + corner)
        gids.append(grid[filled])
    return np.concatenate(cells), np.concatenate(gids)


def _decode(chunk: Node, layer: Node, count: int) -> Gids:
    """At most `count + 1` gids, which is enough to tell that there are too many."""
    data = chunk.get("data")
    if isinstance(data, list):
        return _from_numbers(data[: count + 1])
    text = chunk.text("data")
    if layer.choice("encoding", ("", "csv", "base64"), "") != "base64":
        return _from_numbers(text.strip().removesuffix(","))[: count + 1]
    try:
        packed = base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise ValueError(f"the data is broken base64: {error}") from None
    raw = _unpack(packed, layer.choice("compression", ("", "zlib", "gzip", "zstd"), ""), 4 * count + 4)
    if len(raw) % 4:
        raise ValueError(f"the data has {len(raw):,} bytes where {count:,} cells take {4 * count:,}")
    return np.frombuffer(raw, "<u4").astype(np.uint32, copy=False)


def _from_numbers(numbers: list[object] | str) -> Gids:
    if not numbers:
        return np.empty(0, np.uint32)
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(numbers, str):
            values = np.loadtxt([" ".join(numbers.splitlines())], delimiter=",", comments=None, ndmin=1)
        else:
            values = np.array(numbers if set(map(type, numbers)) <= {int, float} else [-1], np.float64)
        if ((values >= 0) & (values < 2**32) & (values == np.floor(values))).all():
            return values.astype(np.uint32)
    raise ValueError("the data holds something that is not a tile id, a whole number from 0 to 4294967295")


def _unpack(packed: bytes, compression: str, limit: int) -> bytes:
    if not compression:
        return packed[:limit]
    if compression == "zstd":
        zstandard = import_extra("zstandard", "zstd", "A layer compressed with zstd")
        try:
            return zstandard.ZstdDecompressor().stream_reader(packed).read(limit)
        except zstandard.ZstdError as error:
            raise ValueError(f"the data is broken zstd: {error}") from None
    unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS)  # takes either header
    try:
        raw = unpacker.decompress(packed, limit)
    except zlib.error as error:
        raise ValueError(f"the data is broken {compression}: {error}") from None
    if len(raw) < limit and not unpacker.eof:
        raise ValueError(f"the {compression} data is cut short")
    return raw
