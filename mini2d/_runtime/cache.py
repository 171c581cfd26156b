"""A disk cache for kernels that cannot go stale, in the user's cache folder.

numba stamps a cached function with its own file alone, so it runs old code after an edit to a callee
elsewhere. Here a kernel's file name holds a digest of all that it is compiled from, and nothing about where
that lies, so all installs of the same code share it. There is no index file, so processes that compile at
once cannot mix up entries.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from mini2d._runtime.fingerprint import describe_class, digest, fingerprint
from mini2d._runtime.linking import callees_of, link_again
from mini2d._runtime.notice import announce_compile
from mini2d._runtime.processors import BASELINES, baselines_within

MOST_BYTES = (
    128 * 2**20
)  # about fifteen whole sets of kernels, since environments and versions share the folder
BUNDLE = Path(__file__).parents[1] / "kernels"  # where a frozen program may carry them

# Of numba's settings, those that change the code that it makes.
_SETTINGS = """
    BOUNDSCHECK OPT LOOP_VECTORIZE SLP_VECTORIZE USING_SVML LLVM_REFPRUNE_PASS LLVM_REFPRUNE_FLAGS
    DEBUGINFO_DEFAULT EXTEND_VARIABLE_LIFETIMES DEBUG_JIT DEBUG_NRT USE_LEGACY_TYPE_SYSTEM
""".split()  # noqa: SIM905
_VERSIONS = (
    *(package.__version__ for package in (llvmlite, numba, np)),
    (sys.implementation.name, tuple(sys.version_info), getattr(sys, "abiflags", "")),
)
# Named here, so that a numba without them fails this import, and its own cache is used.
_reduce, _rebuild, _start_runtime = CompileResult._reduce, CompileResult._rebuild, rtsys.initialize

_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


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
            return digest(source), frozenset(inside)
    return None


@functools.cache
def source_stamp(module: str) -> str:
    """A digest of every source file that `module` can depend on, for users' own cached functions."""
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
    return digest(sorted(digests))


def cache_folder() -> Path:
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR, "mini2d")
    return Path(user_cache_dir("mini2d", appauthor=False))


def _describe_type(kind: Any) -> Any:
    """numba's name for a named tuple leaves out the names of its fields."""
    if not isinstance(kind, types.BaseTuple):
        return str(kind)
    return describe_class(getattr(kind, "instance_class", tuple)), [_describe_type(item) for item in kind]


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:32], stored[32:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Drop the files that have gone unused for longest, until the rest fit."""
    files, total = [], 0
    for entry in list(os.scandir(folder)):
        with contextlib.suppress(OSError):  # another process may be trimming too
            if entry.name.endswith((".nbc", ".tmp")):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)


class KernelCache(caching.NullCache):
    """One file for each compiled kernel. Without a writable folder, each process compiles."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _file_name(self, signature: Any, triple: str, processor: str, features: str) -> str:
        system = triple.rstrip("0123456789.")  # on macOS it ends in the system's version
        settings = [repr(getattr(numba.config, name, None)) for name in _SETTINGS]
        arguments = [_describe_type(kind) for kind in signature]
        variant = digest(arguments, system, processor, features, _VERSIONS, settings)
        name = re.sub(r"\W", "", self._function.__name__)
        return f"{name}.{fingerprint(self._function)}.{variant}.nbc"

    def _find(self, signature: Any, triple: str, processor: str, features: str) -> bytes | None:
        own = cache_folder() / self._file_name(signature, triple, processor, features)
        if payload := _read(own):
            with contextlib.suppress(OSError):
                os.utime(own)  # `_trim` goes by this
            return payload
        for baseline in baselines_within(features) if os.path.isdir(BUNDLE) else ():
            name = self._file_name(signature, triple, baseline, BASELINES[baseline])
            if payload := _read(BUNDLE / baseline / name):
                return payload
        return None

    def _load(self, signature: Any, context: Any) -> Any:
        payload = self._find(signature, *context.codegen().magic_tuple())
        if payload is None:
            return None
        # numba's own way in first imports its whole compiler, and scipy, which doubles the start-up time.
        _start_runtime(context)
        callees, compiled = pickle.loads(payload)
        link_again(callees)
        return _rebuild(context, *compiled)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):  # whatever is wrong with an entry, compiling mends it
            if compiled := self._load(signature, context):
                return compiled
        announce_compile()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            if not compiled.library.has_dynamic_globals:
                path = cache_folder() / self._file_name(signature, *compiled.codegen.magic_tuple())
                _write(path, serialize.dumps((callees_of(compiled.library), _reduce(compiled))))
                _trim(path.parent)
        except OSError:  # a full disk costs only the next start-up
            pass
        except Exception as error:
            warnings.warn(f"mini2d cannot keep its kernels: {error!r}", RuntimeWarning, stacklevel=1)
