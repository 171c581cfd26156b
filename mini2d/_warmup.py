"""Compiles every kernel ahead of its first use. Each part knows a tiny job that triggers its own."""

import importlib
from collections.abc import Callable

_STAGES = {
    "broadphase": "_broadphase",
    "results": "_results",
    "search": "_search",
    "indexes": "_index",
    "world": "_world",
    "motion": "_world.motion",
}


def warmup(progress: Callable[[int, int, str], object] | None = None) -> None:
    """Compile every kernel now, or load it from the disk cache, so that no later call pauses.

    Parameters
    ----------
    progress : callable, optional
        Called as `progress(done, total, name)` before each stage.
    """
    for done, (name, package) in enumerate(_STAGES.items()):
        if progress is not None:
            progress(done, len(_STAGES), name)
        importlib.import_module(f"mini2d.{package}.warmup").warm_up()
