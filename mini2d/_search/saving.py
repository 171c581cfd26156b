"""What a pickle holds: a version and the plain input, never a table, so that later releases can open it."""

from typing import Any

import numpy as np

from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Ints

_VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    return {"version": _VERSION, **fields}


def saved_state(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, if this release can read it."""
    if state["version"] > _VERSION:
        raise ValueError(f"this index was pickled in format {state['version']}; upgrade mini2d to open it")
    return state


def migrated_arenas(arenas: Ints) -> Ints:
    """Arenas stored before 0.3.0, when `ANY_ARENA` was -1. The two values swap, so no two arenas merge."""
    return np.select([arenas == -1, arenas == ANY_ARENA], [ANY_ARENA, -1], arenas)
