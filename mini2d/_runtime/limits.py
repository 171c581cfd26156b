"""The limits and constants that input checks and kernels share, and the package's own errors."""

import importlib
from types import ModuleType

import numpy as np

ALL = 2**64 - 1  # the mask that has every layer
# Far from any frame number, and not the least int64, which NaN and NaT become. A float64 column holds it
# exactly. It is a numpy integer so that `np.where` widens an int32 column for it, and does not wrap it round.
ANY_ARENA = np.int64(-(2**53))
MAX_COORDINATE = 1e100
MAX_BODIES = 2**28  # a row and its flags share 32 bits
ROUNDING = 2.0**-50  # a few units in the last place
MAX_PAIRS = 100_000_000


class TooManyPairs(ValueError):
    """A result would hold more than `max_pairs` entries. It is raised before that memory is taken."""

    __module__ = "mini2d"  # the name that tracebacks show is the one to catch


def too_many_pairs(max_pairs: int) -> TooManyPairs:
    return TooManyPairs(
        f"the result has more than max_pairs={max_pairs:,} entries; "
        "check the sizes or the radius, or pass a larger max_pairs"
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = {"pygame": "pygame-ce"}.get(module, module.split(".")[0])
        raise ImportError(
            f"{purpose} needs {package}: run `pip install {package}`, or install mini2d's [{extra}] extra"
        ) from error
