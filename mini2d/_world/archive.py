"""Reads and writes `.npz` files of plain arrays: atomically, and without trusting what a file claims."""

import math
import os
import sys
import zipfile

import numpy as np

from mini2d._runtime.files import AnyPath, replacing
from mini2d._runtime.types import Array

# A saved world is not compressed. One that was packed again may grow this much, or to this size.
_MOST_GROWTH = 200
_ALWAYS_READ = 1 << 26


def write_arrays(path: AnyPath, arrays: dict[str, Array]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: AnyPath) -> dict[str, Array]:
    """The arrays of a file. Anything wrong with its contents raises `ValueError`."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("it is not an .npz archive")
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                allowed = max(_ALWAYS_READ, _MOST_GROWTH * os.fstat(file.fileno()).st_size)
                if sum(member.file_size for member in members) > allowed:
                    raise ValueError(f"it would unpack to more than {allowed:,} bytes")
                return {member.filename.removesuffix(".npy"): _read(archive, member) for member in members}
        except MemoryError:
            raise
        except Exception as error:  # zipfile, its decompressors and numpy's parser each have their own
            raise ValueError(f"it is truncated or damaged ({error})") from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.kind not in "biufU" or dtype.itemsize == 0:
            raise ValueError(f"{member.filename} holds {dtype}, not numbers or text")
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not as long as its header says")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if dtype.kind == "U" and (np.frombuffer(array.tobytes(), dtype.str[0] + "u4") > sys.maxunicode).any():
        raise ValueError(f"{member.filename} holds text that is not Unicode")
    return array
