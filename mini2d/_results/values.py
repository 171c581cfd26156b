"""Checks on the values that reductions take."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import check_reals, real_array
from mini2d._runtime.types import Array


def as_values(value: ArrayLike, name: str, allow_complex: bool) -> Array:
    """float64 or complex128 of any shape. The numbers themselves are not checked."""
    if getattr(getattr(value, "dtype", None), "kind", "") != "c":
        try:
            return real_array(value, name)
        except TypeError:
            if not np.iscomplexobj(value):
                raise
    if not allow_complex:
        raise TypeError(f"{name} is complex, which has no order; give real numbers, such as abs({name})")
    if np.ma.is_masked(value):
        real_array(value, name)  # names the masked row
    return np.require(value, np.complex128, ["C", "A", "W", "E"])


def check_values(array: Array, name: str, allow_inf: bool) -> Array:
    """Return `array`, or raise for its first NaN or unwanted infinity. Finite numbers have no limit."""
    parts = array[..., None].view(np.float64) if array.dtype.kind == "c" else array
    if not (good := ~np.isnan(parts) if allow_inf else np.isfinite(parts)).all():
        check_reals(np.where(good, 0.0, parts), name)
    return array
