"""Where compiled kernels are kept: the bundle that comes with the package, and the user's cache.

Both hold one file a kernel, named by a digest of all that it is compiled from and of nothing about where
that lies. So an entry cannot go stale, all installs of the same code share it, and processes that compile
at once cannot mix entries up. numba's own cache would miss an edit to a callee in another file.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from numba import types
from numba.core.registry import cpu_target

import mini2d
from mini2d._runtime.files import replacing
from mini2d._runtime.fingerprint import describe_class, digest, fingerprint, source_stamp

BUNDLE = Path(__file__).parents[1] / "kernels"  # with a folder for each baseline processor
MOST_BYTES = 128 * 2**20  # of the cache, which all environments and versions share

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
# The processors for which kernels can be bundled, fastest first, with their features as LLVM lists them.
BASELINES = {
    name: ",".join(f"+{feature}" for feature in features)
    for name, features in {"x86-64-v3": _V3, "x86-64-v2": _V2, "generic": ()}.items()
}

# Of numba's settings, those that change the code that it makes.
_SETTINGS = """
    BOUNDSCHECK OPT LOOP_VECTORIZE SLP_VECTORIZE USING_SVML LLVM_REFPRUNE_PASS LLVM_REFPRUNE_FLAGS
    DEBUGINFO_DEFAULT EXTEND_VARIABLE_LIFETIMES DEBUG_JIT DEBUG_NRT USE_LEGACY_TYPE_SYSTEM
""".split()  # noqa: SIM905
_MANIFEST = "manifest.json"
_CHECKSUM_BYTES = 32
# A kernel loads in a millisecond, but importing one of these takes longer than a frame.
_IMPORTED_AHEAD = ("BVH", "Broadphase", "Grid", "circle_pairs", "decompose", "neighbors", "overlap_pairs")


class Entry(NamedTuple):
    """A kernel's file."""

    kernel: str
    fingerprint: str
    path: Path


class _Manifest(NamedTuple):
    """What the kernels in one folder of a bundle were built from."""

    toolchain: dict[str, str]
    source_stamp: str
    fingerprints: dict[str, str]  # by kernel
    is_complete: bool


entries_in_use: list[Entry] = []  # what this process has loaded or compiled
is_first_frame_due = True  # the warm-up clears this, since its own frames must not start it again
_is_notice_due = True


def baselines_within(features: str) -> list[str]:
    """Those whose code runs on a processor with these features, fastest first."""
    present = {"", *features.split(",")}
    return [name for name, needed in BASELINES.items() if present.issuperset(needed.split(","))]


@functools.cache
def usable_processors() -> dict[str, str]:
    """Names and features: first of the processor to compile for, then of the baselines within it."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    if BASELINES.get(name) == features:  # as while a bundle is built, which must hold no other code
        return {name: features}
    baselines = [baseline for baseline in baselines_within(features) if baseline != name]
    return {name: features} | {baseline: BASELINES[baseline] for baseline in baselines}


def _toolchain() -> dict[str, str]:
    """All that shapes a kernel's machine code, but for its source, its arguments and the processor."""
    triple, _, _ = cpu_target.target_context.codegen().magic_tuple()
    return {
        "numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "Python": f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}",
        "system": triple.rstrip("0123456789."),  # on macOS it ends in the system's version
        **{f"NUMBA_{name}": repr(getattr(numba.config, name, None)) for name in _SETTINGS},
    }


def cache_folder() -> Path:
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR, "mini2d")
    import platformdirs

    return platformdirs.user_cache_path("mini2d", appauthor=False)


def make_cache_folder() -> Path:
    """Only its owner may write to it, but all may read: root may fill it for the user who runs an image."""
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True, mode=0o755)
    return folder


@functools.cache
def _manifests() -> dict[str, _Manifest]:
    """Those of the bundle, by processor."""
    found = {}
    for processor in BASELINES:
        with contextlib.suppress(OSError, ValueError, TypeError):
            found[processor] = _Manifest(**json.loads((BUNDLE / processor / _MANIFEST).read_bytes()))
    return found


@functools.cache
def _recorded_fingerprints() -> dict[str, str]:
    """The fingerprints that the bundle's build found, which hold for as long as no source file changes.

    They are quicker to read than to work out, and do not vary with the bytecode, which differs under `-O`
    and between patch releases of Python.
    """
    current = [manifest for manifest in _manifests().values() if manifest.source_stamp == source_stamp()]
    return {kernel: each for manifest in current for kernel, each in manifest.fingerprints.items()}


def _describe_type(kind: Any) -> Any:
    """numba's name for a named tuple leaves out the names of its fields."""
    if not isinstance(kind, types.BaseTuple):
        return str(kind)
    return describe_class(getattr(kind, "instance_class", tuple)), [_describe_type(item) for item in kind]


def _entry(function: Callable[..., Any], arguments: Iterable[Any], processor: str, folder: Path) -> Entry:
    kernel = f"{function.__module__}.{function.__qualname__}"
    code = _recorded_fingerprints().get(kernel) or fingerprint(function)
    features = usable_processors()[processor]
    variant = digest([*map(_describe_type, arguments)], processor, features, _toolchain())
    name = re.sub(r"\W", "", function.__name__)
    return Entry(kernel, code, folder / f"{name}.{code}.{variant}.nbc")


def _places() -> Iterator[tuple[str, Path]]:
    """Each processor and folder in which to look for a kernel, in order."""
    yield from ((name, BUNDLE / name) for name in usable_processors() if name in _manifests())
    yield from ((name, cache_folder()) for name in usable_processors())


def read(function: Callable[..., Any], arguments: Iterable[Any]) -> bytes | None:
    """What `write` was given for this kernel, unless it is missing or damaged."""
    for processor, folder in _places():
        entry = _entry(function, arguments, processor, folder)
        try:
            stored = entry.path.read_bytes()
        except OSError:
            continue
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            if folder.parent != BUNDLE:
                with contextlib.suppress(OSError):
                    os.utime(entry.path)  # `_trim` goes by this
            entries_in_use.append(entry)
            return payload
    return None


def write(function: Callable[..., Any], arguments: Iterable[Any], payload: bytes) -> None:
    """Keep a kernel in the cache. Without a writable folder, each process compiles for itself."""
    entry = _entry(function, arguments, next(iter(usable_processors())), cache_folder())
    entries_in_use.append(entry)
    with contextlib.suppress(OSError):
        folder = make_cache_folder()
        with replacing(entry.path) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        _trim(folder)


def _trim(folder: Path) -> None:
    """Drop the files that have gone unused for longest, until the rest fit."""
    files, total = [], 0
    for file in list(os.scandir(folder)):
        with contextlib.suppress(OSError):  # another process may be trimming too
            if file.name.endswith((".nbc", ".tmp")):
                files.append((file.stat().st_mtime, file.stat().st_size, file.path))
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)


def write_bundle(folder: Path, entries: set[Entry], is_complete: bool) -> None:
    """Make `folder` hold these kernels and no others."""
    contents = {entry.path.name: entry.path.read_bytes() for entry in entries}  # some may lie in `folder`
    for stale in list(folder.glob("*.nbc")):
        stale.unlink()
    for name, stored in contents.items():
        (folder / name).write_bytes(stored)
    fingerprints = {entry.kernel: entry.fingerprint for entry in sorted(entries)}
    manifest = _Manifest(_toolchain(), source_stamp(), fingerprints, is_complete)
    (folder / _MANIFEST).write_text(json.dumps(manifest._asdict(), indent=1), encoding="utf-8")


def _misfit(processor: str, manifest: _Manifest) -> str | None:
    """Why one folder of the bundle does not serve every call in this process, or None if it does."""
    if processor not in usable_processors():
        return f"those that came with it are for {processor} processors"
    for name, value in _toolchain().items():
        if (built := manifest.toolchain.get(name)) != value:
            return f"those that came with it are for {name} {built}, and this is {value}"
    if manifest.source_stamp != source_stamp():
        return "its source files are not those that its bundle was built from"
    return None if manifest.is_complete else "only some came with it"


def bundle_misfit() -> str | None:
    """Why kernels may have to be compiled, or None if the bundle serves every call."""
    reasons = [_misfit(processor, manifest) for processor, manifest in _manifests().items()]
    if not reasons:
        return "none came with this install"
    return reasons[0] if all(reasons) else None


def _completion_mark() -> Path:
    return cache_folder() / f"complete.{digest(source_stamp(), usable_processors(), _toolchain())}.nbc"


def has_every_kernel() -> bool:
    """Whether the bundle fits, or a whole warm-up of this code has filled the cache."""
    return bundle_misfit() is None or os.path.exists(_completion_mark())


def mark_complete() -> None:
    """Record that a whole warm-up has run. The mark is trimmed with the kernels that were used with it."""
    if not has_every_kernel():
        with contextlib.suppress(OSError):
            _completion_mark().touch()


def prepare_first_frame() -> None:
    """Once in a process, import and compile what later frames may use, so that a game never pauses."""
    global is_first_frame_due
    if not is_first_frame_due:
        return
    is_first_frame_due = False
    if os.environ.get("MINI2D_LAZY", "") not in ("", "0"):
        return
    for name in _IMPORTED_AHEAD:
        getattr(mini2d, name)
    mini2d.get_num_threads()  # which imports the library that counts cores
    if not has_every_kernel():
        mini2d.warmup()


def withhold_notice() -> None:
    """For a caller that shows progress in its own way."""
    global _is_notice_due
    _is_notice_due = False


def announce_compile() -> None:
    """Say once, on standard error, why the program pauses."""
    if not _is_notice_due or os.environ.get("MINI2D_QUIET", "") not in ("", "0"):
        return
    withhold_notice()
    reason = bundle_misfit() or "one that came with it is missing or damaged"
    with contextlib.suppress(AttributeError, OSError, ValueError):  # a windowed program has no standard error
        sys.stderr.write(
            f"mini2d is compiling kernels, because {reason}. They are kept for later runs. "
            "`mini2d warmup` compiles them all at once; MINI2D_QUIET=1 hides this line.\n"
        )
        sys.stderr.flush()
