"""Lets pickles of earlier releases find what has since moved. Only this file knows the old names."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

# Modules that are gone. The public names that they held are found in `mini2d`.
_GONE_MODULES = """
    _boxes _overlap _warmup _broadphase _broadphase.broadphase _search.functions _search.plans
    _index _index.base _index.bsp _index.grid _index.linear _index.trees
    _world.base _world.colliding _world.contacts _world.decompose _world.querying
    _world.motion _world.motion.results _world.motion.sliding _world.motion.stepping
""".split()  # noqa: SIM905

# Names that are not public, or are no longer, and what stands for each.
_RENAMED = {
    "Scene": ("mini2d._search.point_sets", "PointSets"),
    "_TreeIndex": ("mini2d._search.trees", "_TreeIndex"),
    **dict.fromkeys(["WorldBase", "Colliding", "Querying", "Sliding", "Stepping"], ("mini2d", "World")),
}


def _find(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    module, name = _RENAMED.get(name, ("mini2d", name))
    return getattr(importlib.import_module(module), name)


class _GoneModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.startswith("mini2d.") and name.removeprefix("mini2d.") in _GONE_MODULES:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find


def serve_old_names() -> None:
    sys.meta_path.insert(0, _GoneModules())
