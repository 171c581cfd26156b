"""`read_boxes`, and its binary formats."""

import io
import os
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mini2d._inputs.columns import assemble
from mini2d._inputs.messages import inside, shown
from mini2d._inputs.tables import fields_of
from mini2d._runtime.types import Floats
from mini2d.io._files import decode, read_at_most
from mini2d.io._request import NAME_THEM, Request, Table
from mini2d.io._text_table import read_text

__path__: list[str] = []  # old pickles name this module as a package; see `mini2d._migration`

MAX_BYTES = 2 << 30

_NPY_MAGIC, _ZIP_MAGICS = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")


def read_boxes(
    path: str | os.PathLike[str] | BinaryIO,
    *,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
) -> Floats:
    """Read boxes or points from a .npy file, a .npz file or delimited text.

    Parameters
    ----------
    path : path or binary file
        The format is told from the contents.
    columns : str or sequence of str, optional
        Names for the file's columns, in order, such as ``"id,x,y,w,h"``. They replace its own header.
        Columns with unknown names, and those after the last name, are ignored.
        Or pick columns out of the header, as in ``"x=head_x,y=head_y"``.
    decimal : {".", ","}, optional
        The decimal mark, for text in which every number could be read both ways, as 1,234 can.

    Returns
    -------
    (n, 4) float64 array of xmin, ymin, xmax, ymax, or (n, 2) if the file holds points.

    Raises
    ------
    ValueError
        If the file is broken or ambiguous. The message names the file, the line and the cause.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_boxes(BytesIO(b"Name;X;Y;Width;Height\\ndoor;1,5;2;3;4")).tolist()
    [[1.5, 2.0, 4.5, 6.0]]
    """
    return read_table(path, Request(columns, decimal, ())).boxes


def read_table(path: str | os.PathLike[str] | BinaryIO, request: Request) -> Table:
    """What `read_boxes` reads, with the other columns that are asked for."""
    if isinstance(path, str | bytes | os.PathLike):
        name = os.fsdecode(path)
        with inside(name), open(path, "rb") as file:
            return _read(file, name, request)
    if isinstance(path, io.TextIOBase) or not hasattr(path, "read"):
        raise TypeError(f"path is {shown(path)}; give a path, or a file opened in binary mode")
    with inside(getattr(path, "name", "the file")):
        return _read(path, "", request)


def _read(file: BinaryIO, name: str, request: Request) -> Table:
    data = read_at_most(file, MAX_BYTES)
    if data.startswith((_NPY_MAGIC, *_ZIP_MAGICS)):
        return _from_array(_load_array(data), request)
    if not data and name.lower().endswith((".npy", ".npz")):
        raise ValueError("the file is empty")
    return read_text(decode(data), request)


def _load_array(data: bytes) -> NDArray[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a damaged header draws some before it fails
            if data.startswith(_NPY_MAGIC):
                return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
            with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(_member(archive)) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
    except Exception as error:  # numpy, zipfile and the decompressors raise a dozen kinds for damage
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"cannot read an array: {cause}") from None


def _member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    arrays = {item.filename[:-4]: item for item in archive.infolist() if item.filename.endswith(".npy")}
    if not arrays:
        raise ValueError("this archive holds none; if it is a spreadsheet, save it as CSV")
    usual = [name for name in arrays if name in ("boxes", "points") or len(arrays) == 1]
    if len(usual) != 1:
        raise ValueError(f"of {shown(list(arrays))}, exactly one must be named boxes or points")
    if arrays[usual[0]].file_size > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20:,} MiB")
    return arrays[usual[0]]


def _from_array(array: NDArray[Any], request: Request) -> Table:
    if array.dtype.names and array.ndim == 1:
        header, fields = zip(*fields_of(array), strict=True)
    else:
        table = array.reshape(-1, len(array) or 4) if array.shape in ((0,), (2,), (4,)) else array
        if table.ndim != 2 or not 0 < table.shape[1] <= 1000:
            raise ValueError(f"the array has shape {array.shape}; give (n, 4) boxes or (n, 2) points")
        header, fields = tuple(map(str, range(table.shape[1]))), tuple(table.T)
    form, places = request.columns(header, len(fields))
    if any(fields[place].dtype.kind not in "fiu" or fields[place].ndim != 1 for place in places):
        raise ValueError(f"the array holds {shown(str(array.dtype))}; give real numbers")
    with np.errstate(all="ignore"):
        values = np.column_stack([fields[place].astype(np.float64) for place in places])
    labels = [_labels(fields[place]) for place in request.label_places(header)]
    return Table(assemble(values, form, "row {}".format, NAME_THEM), labels, "row {}".format)


def _labels(column: NDArray[Any]) -> list[Any]:
    if column.ndim != 1:
        raise ValueError(f"a column that was asked for has shape {column.shape}; give one value a row")
    labels = (column if column.dtype.kind in "fiu" else column.astype(str)).astype(object)
    labels[column != column] = ""  # NaN and NaT
    return labels.tolist()
