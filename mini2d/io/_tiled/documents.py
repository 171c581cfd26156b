"""Opens the files of a map, each in either format."""

import json
import posixpath
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mini2d._inputs.messages import shown
from mini2d.io._files import decode, document_kind, open_regular, read_at_most
from mini2d.io._tiled.limits import MAX_FILE_BYTES, Budget
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.tmx import parse_xml

_TILED_FIELDS = "orientation", "tilewidth", "tilesets", "object"
_IS_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z][\w+.-]*:").match  # from a root, a drive or a URL's scheme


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
        mend = '; LDtk writes one with its option "Save Tiled TMX files"' if "LDtk" in what else ""
        if document.get("type", "") not in ("map", "tileset", "template"):
            raise ValueError(f"it is {what}, and not a Tiled {kind}{mend}")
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
