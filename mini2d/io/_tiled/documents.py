"""Opens the files of a map, each in either format."""

import json
import re
import stat
import zlib
from pathlib import Path
from typing import Any

from mini2d.io._files import decode, read_at_most, shown
from mini2d.io._tiled.limits import MAX_FILE_BYTES, Budget
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.tmx import parse_xml


def load_document(path: Path, kind: str, budget: Budget) -> tuple[Node, int]:
    """The map, tileset or template in a file, and a checksum of its text."""
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        data = read_at_most(file, MAX_FILE_BYTES)
    budget.spend("bytes in its files", len(data))
    text = decode(data).strip()
    if text.startswith("<"):
        budget.spend("elements in its files", text.count("<"))
        document = Node(parse_xml(text), "the file")
    elif text.startswith("{"):
        budget.spend("elements in its files", text.count("{") + text.count("["))
        document = Node(_parse_json(text), "the file")
    elif not text:
        raise ValueError("the file is empty")
    else:
        raise ValueError(f"it is neither XML nor JSON, and starts with {shown(text[:20])}")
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
