"""Reads and writes `.npz` files of plain arrays: atomically, and without trusting what a file claims."""

import math
import os
import sys
import zipfile
from typing import Any

import numpy as np

from mini2d._runtime.files import AnyPath, replacing
from mini2d._runtime.types import Array, Records

# A saved world is not compressed. One that was packed again may grow this much, or to this size.
_MOST_GROWTH = 200
_ALWAYS_READ = 1 << 26
_ENTRY_MARK = b"PK\x01\x02"  # starts each entry of a zip's directory

Arrays = dict[str, Array]


def write_arrays(path: AnyPath, arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: AnyPath) -> Arrays:
    """The arrays of a file. Anything wrong with its contents raises `ValueError`."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("it is not an .npz archive")
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                # The directory has no checksum, and one wrong length there hides the entries that follow.
                if any(_ENTRY_MARK in member.extra + member.comment for member in members):
                    raise ValueError("an entry of its directory runs into the next")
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


def take_array(arrays: Arrays, key: str, dtype: Any, shape: tuple[int | None, ...]) -> Array:
    """A native copy of an array that must have this dtype and shape. None stands for any length."""
    if key not in arrays:
        raise ValueError(f"{key} is missing")
    array, wanted = arrays[key], np.dtype(dtype)
    is_dtype = array.dtype.kind == wanted.kind and wanted.itemsize in (0, array.itemsize) and array.itemsize
    lengths = zip(shape, array.shape, strict=False)
    if not is_dtype or array.ndim != len(shape) or any(want not in (None, got) for want, got in lengths):
        raise ValueError(f"{key} is {array.dtype} in shape {array.shape}, not {wanted.name} in shape {shape}")
    return np.array(array != 0 if wanted.kind == "b" else array, dtype, order="C")


def fields_of(records: Records, prefix: str = "") -> Arrays:
    """Records as a plain array for each field, so that nothing stored depends on their layout."""
    return {prefix + name: records[name].copy() for name in records.dtype.names or ()}


def take_records(arrays: Arrays, dtype: np.dtype[Any], count: int, prefix: str = "") -> Records:
    """The reverse of `fields_of`."""
    records = np.zeros(count, dtype)
    for name in dtype.names or ():
        field = records[name]
        field[...] = take_array(arrays, prefix + name, field.dtype, field.shape)
    return records
