"""What the readers share: bounded reads, text decoding, and telling what a wrong file is."""

import json
import re
import stat
from pathlib import Path
from typing import BinaryIO

# Few, since a table has too little text to tell one code page from another.
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_OPENS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])').match
_OPENS_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|map\s|svg[\s>]|html[\s>]|annotations?>)", re.I).match
# What to call a document, by a mark near its start. The first that is found counts.
_DOCUMENTS = {
    r'"app"\s*:\s*"LDtk"|"jsonVersion"|"layerInstances"': "an LDtk project or level",
    r'"tiledversion"|"tilewidth"|<(map|tileset)\s[^>]*tilewidth': "a Tiled file",
    r'"type"\s*:\s*"Feature(Collection)?"': "GeoJSON",
}


def document_kind(text: str) -> str | None:
    """What to call a text that is JSON or XML, or None if it is neither."""
    if not (_OPENS_XML(text) or _OPENS_JSON(text) or _is_json_list(text)):
        return None
    found = (kind for mark, kind in _DOCUMENTS.items() if re.search(mark, text[:1_000_000]))
    return next(found, "XML" if _OPENS_XML(text) else "JSON")


def _is_json_list(text: str) -> bool:
    """A table's title may start with a bracket too."""
    try:
        return text[:100].lstrip().startswith("[") and isinstance(json.loads(text), list)
    except (ValueError, RecursionError):
        return False


def open_regular(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
        raise ValueError("it is not a regular file")
    return path.open("rb")


def read_at_most(file: BinaryIO, limit: int) -> bytes:
    """All of `file`. It may be a pipe, which has no size to ask for."""
    blocks, size = [], 0
    if file.seekable():
        start = file.tell()
        if file.seek(0, 2) - start > limit:
            size = limit + 1
        file.seek(start)
    while size <= limit and (block := file.read(1 << 24)):
        blocks.append(block)
        size += len(block)
    if size > limit:
        raise ValueError(f"the file is over the limit of {limit >> 20:,} MiB")
    return b"".join(blocks)


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252. A byte that fits none is kept as an escape."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8-sig", errors="backslashreplace")
