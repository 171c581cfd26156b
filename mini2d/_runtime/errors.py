"""The package's own errors."""

import importlib
from types import ModuleType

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
