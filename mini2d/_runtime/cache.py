"""A disk cache for kernels that cannot go stale.

numba stamps a cached function with its own file alone, so it runs old code after an edit to a callee
elsewhere. Here a kernel's file name holds a digest of its module and of everything that this imports
from the package. There is no index file, so processes that compile at once cannot mix up entries.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _imported_names(source: str) -> Iterator[str]:
    for origin, names, module in _IMPORT.findall(source):
        yield origin or module
        yield from (f"{origin}.{name}" for name in re.findall(r"\w+", names))


@functools.cache
def _read_module(root: Path, name: str) -> tuple[str, frozenset[str]] | None:
    """A module's digest and what it imports from its own package, or None if `name` is no module."""
    package, *parts = name.split(".")
    path = root.joinpath(package, *parts)
    for file in (f"{path}.py", os.path.join(path, "__init__.py")):
        if os.path.isfile(file):
            source = Path(file).read_text(encoding="utf-8")
            inside = (found for found in _imported_names(source) if found.split(".")[0] == package)
            return _digest(source), frozenset(inside)
    return None


@functools.cache
def source_stamp(module: str) -> str:
    """A digest of every source file that the kernels of `module` can depend on."""
    top = sys.modules[module.split(".")[0]]
    root = Path(top.__file__ or "").parents[hasattr(top, "__path__")]
    digests, pending, seen = [], [module], {module}
    while pending:
        if found := _read_module(root, pending.pop()):
            digests.append(found[0])
            pending += found[1] - seen
            seen |= found[1]
    if not digests:
        raise FileNotFoundError(f"no source for {module}")
    return _digest(sorted(digests))


class _Files:
    """Stands in for numba's index and data files, with one file per compiled kernel."""

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder = Path(folder)
        self._name = (
            re.sub(r"\W", "", function.__name__) + "-" + _digest(function.__module__, function.__qualname__)
        )
        self._stamp = source_stamp(function.__module__)

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, processor = key[:2]
        versions = sys.version, numba.__version__, np.__version__
        variant = _digest(str(signature), processor, versions, numba.config.BOUNDSCHECK)
        return self._folder / f"{self._name}.{self._stamp}.{variant}.nbc"

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == checksum else None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        payload = serialize.dumps(data)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        # A full disk costs only the next start-up.
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)
            for file in self._folder.glob(f"{self._name}.*.nbc"):
                if self._stamp not in file.name:
                    file.unlink()


class KernelCache(caching.NullCache):
    """Looks for its folder on first use, so that importing a kernel touches no file but its source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Read the sources now: they may be edited between the import and the first call.
        with contextlib.suppress(OSError):
            source_stamp(function.__module__)

    @functools.cached_property
    def _disk(self) -> Any:
        try:
            disk = caching.FunctionCache(self._function)
            disk._cache_file = _Files(disk.cache_path, self._function)
        except (RuntimeError, OSError):  # no writable folder, or no sources: compile in every process
            return caching.NullCache()
        return disk

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not hasattr(self._disk, "_load_overload"):
            return self._disk.load_overload(signature, context)
        # numba's own way in first imports its whole compiler, and scipy, which doubles the start-up time.
        rtsys.initialize(context)
        return self._disk._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            self._disk.save_overload(signature, compiled)
