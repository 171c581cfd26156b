"""The size of an image, from its header alone."""

import struct
from pathlib import Path
from typing import BinaryIO

from mini2d.io._files import open_regular

_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # the markers that start a frame
_MOST_SEGMENTS = 1000  # before a JPEG's frame


def image_size(path: Path) -> tuple[int, int]:
    """The width and height of a PNG, JPEG, GIF or BMP file. Any other is a ValueError."""
    with open_regular(path) as file:
        try:
            width, height = _stated_size(file)
        except struct.error:
            raise ValueError("it ends within its header") from None
    if not (width and height):
        raise ValueError("its header states no size")
    return abs(width), abs(height)  # a BMP that runs from the top has a negative height


def _stated_size(file: BinaryIO) -> tuple[int, ...]:
    head = file.read(26)
    if head.startswith(b"\x89PNG\r\n\x1a\n") and head[12:16] == b"IHDR":
        return struct.unpack_from(">II", head, 16)
    if head.startswith((b"GIF87a", b"GIF89a")):
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"BM"):
        return struct.unpack_from("<HH" if head[14:15] == b"\x0c" else "<ii", head, 18)
    if not head.startswith(b"\xff\xd8"):
        raise ValueError("it is not PNG, JPEG, GIF or BMP")
    file.seek(2)
    for _ in range(_MOST_SEGMENTS):
        lead, marker, length = struct.unpack(">BBH", file.read(4))
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            return struct.unpack(">xHH", file.read(5))[::-1]
        file.seek(-3 if marker == 0xFF else length - 2, 1)  # 0xFF is a byte of padding
    return 0, 0
