"""What the readers share: bounded reads, text decoding, and errors that name the file."""

import codecs
import contextlib
import reprlib
from collections.abc import Iterator
from typing import BinaryIO

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_short = reprlib.Repr()
_short.maxstring, _short.maxlist, _short.maxlevel = 70, 12, 2
shown = _short.repr  # a value from a file, cut to fit a one-line message


@contextlib.contextmanager
def inside(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any ValueError, so that it tells the way to the fault."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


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
    """Text from UTF-8, UTF-16 or UTF-32, or failing those from the Windows code page."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and len(data) > 3 and data[:4].count(0) == 2:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    if encoding is None:
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            encoding = "cp1252"
    return data.decode(encoding, errors="replace")
