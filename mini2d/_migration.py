"""Lets the pickles of releases before 0.3.0 find the private modules and classes that they name.

Later pickles name public classes only. A class converts an old *state* itself, in its `__setstate__`.
`state_of` gives an index's state its version.

When a module of `OLD_MODULES` is gone, importing it gives an empty one whose names come from `find`. A module
that still exists and has lost such a name must say `__getattr__ = find`, and a package that has become a
plain module must say `__path__ = []`. tests/test_migration.py fails until they do.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

# Each package, and the modules in it that old pickles can name. Some of them still exist.
_OLD_PACKAGES = {
    "": "_boxes _overlap _warmup",
    "._broadphase": "broadphase",
    "._geometry": "decompose",
    "._index": "base bsp grid linear trees",
    "._inputs": "boxes",
    "._results": "contacts hits nearest rays",
    "._runtime": "threads",
    "._search": "broadphase bsp circles functions index neighbors overlap plans point_sets trees",
    "._startup": "warmup",
    "._viz": "animation picture",
    "._world": "base colliding column contacts decompose querying world",
    "._world.motion": "results sliding stepping",
    ".io._tables": "reader",
    ".io._tiled": "figures grids level records",
}
OLD_MODULES = {f"mini2d{package}" for package in _OLD_PACKAGES} | {
    f"mini2d{package}.{module}" for package, modules in _OLD_PACKAGES.items() for module in modules.split()
}

# The classes that `World` was once made of. A pickle of a method such as `World.step` names one.
_PARTS_OF_WORLD = "Colliding", "Querying", "Sliding", "Stepping", "WorldBase"


class _Points(NamedTuple):
    """What a `Hits` or a `Nearest` stored in place of vectors that had not been read yet."""

    points: Any
    queries: Any
    period: tuple[float, float]

    def vectors(self, result: Any) -> Any:
        import numpy as np

        indices = result.indices.reshape(-1)
        counts = result.counts if result.indices.ndim == 1 else result.indices.shape[1]
        queries, found = self.queries.repeat(counts, axis=0), indices >= 0
        steps = np.zeros((len(indices), 2))
        steps[found] = self.points[indices[found]] - queries[found]
        # Go the short way round. An open axis has an infinite period.
        period = np.array(self.period)
        steps = np.select([2 * steps > period, 2 * steps <= -period], [steps - period, steps + period], steps)
        return steps.reshape(*result.indices.shape, 2)


class _Fields(tuple):
    """Stands for any named tuple."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


# Private classes, and the plain data that stands for each. `Level.__setstate__` reads the last four.
_STAND_INS = {
    "PointSets": _Points,
    "Scene": _Points,
    "Affine": _Fields,
    "Solid": _Fields,
    "CellGrid": SimpleNamespace,
    "Figure": SimpleNamespace,
}


def find(name: str) -> Any:
    """What stands today for a name in an old module."""
    if name in _STAND_INS:
        return _STAND_INS[name]
    for home in map(importlib.import_module, ("mini2d", "mini2d.io")):
        if name in home.__all__:
            return getattr(home, name)
    if name in _PARTS_OF_WORLD:
        return find("World")
    raise AttributeError(f"mini2d has no {name!r}")


class _GoneModules:
    """Finds and loads the old modules that Python has not found."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in OLD_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = find


def serve_gone_modules() -> None:
    """The finder goes last, so Python asks it only about an import that would otherwise fail."""
    sys.meta_path.append(_GoneModules())


_INDEX_VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    """An index's pickle: a version and the plain input, never a table, so that later releases can open it."""
    return {"version": _INDEX_VERSION, **fields}


def saved_state(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, if this release can read it."""
    if state["version"] > _INDEX_VERSION:
        raise ValueError(f"this index was pickled in format {state['version']}; upgrade mini2d to open it")
    return state


Class = TypeVar("Class", bound=type)


def public(module: str = "mini2d") -> Callable[[Class], Class]:
    """Pickles and tracebacks then show the public module, which stays where it is when files move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename
