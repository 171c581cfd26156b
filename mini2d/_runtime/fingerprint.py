"""Digests that tell when compiled code is out of date.

A kernel's `fingerprint` follows the names in its bytecode to its parts, callees and constants. So comments,
line numbers and the Python code beside a kernel do not count, and a program without sources gets the same.
"""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import mini2d

# These shape the code of every kernel, though no kernel names them.
_TOOLCHAIN = [f"mini2d._runtime.{name}" for name in ("compiler", "kernels", "structs", "vector")]
# A module that imports one of these may define what a name means to numba, away from the name itself.
_EXTENDERS = {"overload", "overload_method", "overload_attribute", "lower_builtin", "register_model"}

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_NAME_SHIFT = int(sys.version_info >= (3, 11))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def source_stamp() -> str:
    """A digest of all the package's source files. Unlike bytecode, they are the same for every Python."""
    checksum = hashlib.sha256()
    for folder, subfolders, names in os.walk(os.path.dirname(mini2d.__file__)):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py") and not name.startswith("."):  # editors hide their drafts
                with open(os.path.join(folder, name), "rb") as file:
                    checksum.update(name.encode() + file.read())
    return digest(mini2d.__version__, checksum.digest())


def _instructions(constant: Any, docstring: str | None = None) -> Any:
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    if not isinstance(constant, CodeType):
        return constant
    code = constant
    constants = [None if each is docstring else _instructions(each) for each in code.co_consts]
    variables = code.co_argcount, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_code, getattr(code, "co_exceptiontable", b""), code.co_names, variables, constants


def _module_code(name: str) -> Any:
    with contextlib.suppress(AttributeError, ImportError, OSError):
        spec: Any = importlib.util.find_spec(name)
        if sys.flags.optimize and (source := spec.loader.get_source(name)):  # keep what `-O` strips
            return _instructions(compile(source, name, "exec", dont_inherit=True, optimize=0))
        return _instructions(spec.loader.get_code(name)) or mini2d.__version__
    return mini2d.__version__


# Read now, since the files may be edited between the import and the first call.
_TOOLCHAIN_STAMP = digest(*map(_module_code, _TOOLCHAIN))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _global_names(code: CodeType) -> list[str]:
    """What `dis` would tell, fifty times as fast."""
    if len(code.co_names) > 127:  # their numbers then take two bytes
        return list(code.co_names)
    steps = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    return [code.co_names[number >> _NAME_SHIFT] for operation, number in steps if operation == _LOAD_GLOBAL]


class _Survey:
    """One function: a `stamp` of its code and constants, and the functions that it `uses`."""

    def __init__(self, function: Any) -> None:
        self.uses: list[FunctionType] = []
        self._packages = {"mini2d", function.__module__.partition(".")[0]}
        codes = list(_with_nested(function.__code__))
        self._attributes = sorted({name for code in codes for name in code.co_names})
        self._modules: set[ModuleType] = set()
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        self.stamp = digest(
            function.__module__,
            function.__qualname__,
            getattr(function, "compiled_as", None),
            _instructions(function.__code__, function.__doc__),
            self._describe([function.__defaults__, captured]),
            function.__module__ in _TOOLCHAIN or self._describe(self._globals(function, codes)),
        )

    def _globals(self, function: Any, codes: list[CodeType]) -> dict[str, Any]:
        scope = function.__globals__
        names = [name for code in codes for name in _global_names(code) if name in scope]
        if not _EXTENDERS.isdisjoint(scope) and not hasattr(function, "compiled_as"):
            homes = {name: getattr(value, "__module__", None) for name, value in scope.items()}
            names += [name for name, home in homes.items() if home == function.__module__]
        # A container with a name in lower case is Python's running state, which no kernel can read.
        return {
            name: scope[name] for name in names if name.isupper() or type(scope[name]) not in (dict, list)
        }

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._packages

    def _describe(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if not self._is_ours(value.__name__) or value in self._modules:
                return value.__name__
            self._modules.add(value)
            scope = vars(value)
            return self._describe({name: scope[name] for name in self._attributes if name in scope})
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, np.generic):  # whose repr depends on numpy's version
            return value.dtype, value.tobytes()
        if isinstance(value, dict):
            return self._describe(list(value.items()))
        if isinstance(value, tuple | list):
            return describe_class(type(value)), [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, type):
            return describe_class(value), self._describe(getattr(value, "_field_defaults", None))
        function = getattr(value, "__wrapped__", value)  # inside a kernel or an intrinsic
        if not isinstance(function, FunctionType):
            return type(value) if " at 0x" in repr(value) else repr(value)
        if self._is_ours(function.__module__):
            self.uses.append(function)
        return function.__module__, function.__qualname__


def describe_class(kind: type) -> Any:
    """Its name, and its fields if it is a named tuple or a struct."""
    return kind.__module__, kind.__qualname__, getattr(kind, "_fields", None), getattr(kind, "_stamp", None)


_survey = functools.cache(_Survey)


def fingerprint(function: Any) -> str:
    """Of a function as it is now, which is also when numba reads its globals."""
    found = [function]  # grows as the loop meets what each one uses
    places = {function: 0}
    parts = []
    for each in found:
        survey = _survey(each)
        for used in survey.uses:
            if places.setdefault(used, len(found)) == len(found):
                found.append(used)
        parts.append((survey.stamp, [places[used] for used in survey.uses]))
    return digest(_TOOLCHAIN_STAMP, parts)
