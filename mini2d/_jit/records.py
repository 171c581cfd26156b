"""The records that loops yield, field by field, and the box that keeps a loop's arrays alive."""

from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref
from numba.extending import overload

from mini2d._runtime.lanes import LANES

NEAR = np.dtype([("body", "i8"), ("dx", "f8"), ("dy", "f8")])
PAIR = np.dtype({"names": ["i", "j"], "formats": ["u4", "u4"], "offsets": [4, 0]})  # the halves of a key

# One record of columns, which stays in the first cache. A loop takes the entries that `order` names.
STEP_BLOCKS = 96
_COLUMNS = [("i", "i4"), ("j", "i4"), ("dx", "f8"), ("dy", "f8")]
STEPS = np.dtype(
    [*((*column, LANES * STEP_BLOCKS) for column in _COLUMNS), ("order", "u4", LANES * (STEP_BLOCKS + 1))]
)


@structref.register
class Held(types.StructRef):
    pass


def hold(value: Any) -> Any:
    """In a kernel, something with this `value`. However many arrays that has, it is one counted reference."""
    raise NotImplementedError


@overload(hold)
def _hold(value: Any) -> Any:
    kind = Held([("value", value)])

    def make(value: Any) -> Any:
        held = structref.new(kind)
        held.value = value
        return held

    return make
