"""What a pickle holds: a version and the plain input, never a table, so that later releases can open it."""

from typing import Any

_VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    return {"version": _VERSION, **fields}


def saved_state(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, if this release can read it."""
    if state["version"] > _VERSION:
        raise ValueError(f"this index was pickled in format {state['version']}; upgrade mini2d to open it")
    return state
