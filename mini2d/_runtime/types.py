"""The package's array types. In a `Struct`, each also fixes its field's dtype and the shape of a row."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    dtype: Any
    row: tuple[int, ...] = ()

    def empty(self, count: int) -> NDArray[Any]:
        """Rows that, if they are many, start on a cache line, so that few straddle two."""
        if count < 1024:
            return np.empty((count, *self.row), self.dtype)
        size = count * math.prod(self.row) * np.dtype(self.dtype).itemsize
        raw = np.empty(size + 64, np.uint8)
        return raw[-raw.ctypes.data % 64 :][:size].view(self.dtype).reshape(count, *self.row)


Array = NDArray[Any]
Floats = Annotated[NDArray[np.float64], Layout(np.float64)]
Vectors = Annotated[NDArray[np.float64], Layout(np.float64, (2,))]
Boxes = Annotated[NDArray[np.float64], Layout(np.float64, (4,))]
Ints = Annotated[NDArray[np.int64], Layout(np.int64)]
Bits = Annotated[NDArray[np.uint64], Layout(np.uint64)]
Words = Annotated[NDArray[np.uint32], Layout(np.uint32)]
Rows = Annotated[NDArray[np.int32], Layout(np.int32)]
Bytes = Annotated[NDArray[np.uint8], Layout(np.uint8)]
Flags = Annotated[NDArray[np.bool_], Layout(np.bool_)]

BitMask = Annotated[int, np.uint64]  # one layer or mask, which kernels hold as a uint64
Record = Any  # one element of a structured array, which kernels read and write by field
Records = NDArray[Any]
Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax

NO_BITS = np.empty(0, np.uint64)
ARENA_0 = np.zeros(1, np.int64)
