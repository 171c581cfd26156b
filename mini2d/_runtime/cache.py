"""A disk cache for kernels that cannot go stale, in the user's cache folder.

numba stamps a cached function with its own file alone, so it runs old code after an edit to a callee
elsewhere. Here a kernel's file name holds a digest of its module and of everything that this imports
from the package, and nothing about where they lie, so all installs of the same code share it.
There is no index file, so processes that compile at once cannot mix up entries.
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
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from mini2d._runtime.linking import callees_of, link_again

_VARIANTS_KEPT = 12  # of one kernel, since several environments and versions share the folder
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


def cache_folder() -> Path:
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR, "mini2d")
    return Path(user_cache_dir("mini2d", appauthor=False))


class KernelCache(caching.NullCache):
    """One file for each compiled kernel. Without sources or a writable folder, each process compiles."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._stamp = function, ""
        # Read the sources now: they may be edited between the import and the first call.
        with contextlib.suppress(OSError):
            self._stamp = source_stamp(function.__module__)

    @property
    def _name(self) -> str:
        function = self._function
        return (
            re.sub(r"\W", "", function.__name__) + "-" + _digest(function.__module__, function.__qualname__)
        )

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, np.__version__
        variant = _digest(str(signature), codegen.magic_tuple(), versions, numba.config.BOUNDSCHECK)
        return cache_folder() / f"{self._name}.{self._stamp}.{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        # numba's own way in first imports its whole compiler, and scipy, which doubles the start-up time.
        rtsys.initialize(context)
        callees, compiled = pickle.loads(payload)
        link_again(callees)
        return CompileResult._rebuild(context, *compiled)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._stamp or compiled.library.has_dynamic_globals:
            return
        payload = serialize.dumps((callees_of(compiled.library), compiled._reduce()))
        path = self._path(signature, compiled.codegen)
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        # A full disk costs only the next start-up.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            for file in sorted(path.parent.glob(f"{self._name}.*.nbc"), key=os.path.getmtime)[
                :-_VARIANTS_KEPT
            ]:
                file.unlink()
