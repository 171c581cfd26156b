"""The decorators: `kernel` for what is called, and `part` and `inline` for what is compiled into it.

A kernel's machine code is compiled or loaded once, and other kernels call it by a symbol. numba would copy a
callee into each caller and optimise it again there. It would also store each function's LLVM code for that
purpose, which takes far longer to load than the machine code does.
"""

import collections
import contextlib
import functools
import importlib
import inspect
import pickle
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy.ma  # noqa: F401  (numba would import it in the first call, where a fork does not wait)
from llvmlite import binding
from numba import _dynfunc, types
from numba.core import cgutils, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.extending import typeof_impl

from mini2d._runtime import cache
from mini2d._runtime.compiler import OPTIONS, Pipeline, function_type, jit_enabled, register_part
from mini2d._runtime.fingerprint import digest
from mini2d._runtime.threads import deferring_interrupts, delaying_forks
from mini2d._runtime.types import BitMask

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = tuple[Any, ...]  # as numba's types
Callee = tuple[str, str, Arguments]  # a kernel's module and name, and its arguments

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean, BitMask: types.uint64}
_ENVIRONMENT = re.compile(r'@"?(_ZN08NumbaEnv[^\s,")]+)')

KERNELS: list[Any] = []
_linked: dict[str, Callee] = {}  # by symbol


class _MachineCode(NamedTuple):
    """What the cache keeps of a kernel."""

    object_file: bytes
    signature: Any
    symbol: str  # of the function that other kernels call
    wrapper_symbol: str  # of the one that Python calls
    environment: Any  # the Python objects that the wrapper needs, such as the dtypes of its results
    used_environments: list[Any]  # all that the code reads, each through a global variable
    callees: list[Callee]


class _Loaded(NamedTuple):
    """As much of numba's `CompileResult` as a dispatcher reads."""

    signature: Any
    entry_point: Any
    objectmode: bool = False


class Kernel(CPUDispatcher):
    """Other kernels' arguments are cast to its annotations, so that one compiled form serves them all."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        options = OPTIONS | {"nogil": True, "no_cfunc_wrapper": True, "_nrt": allocates}
        parameters = inspect.signature(function).parameters.values()
        # For each parameter, the type to which its annotation casts it, or None.
        self.fixed_types = [_NUMBERS.get(parameter.annotation) for parameter in parameters]
        self._addresses: dict[Arguments, int] = {}
        vars(function)["compiled_as"] = options, self.fixed_types
        super().__init__(function, targetoptions=options, pipeline_class=Pipeline)

    def __reduce__(self) -> str:
        return self.__name__

    def _compilation_chain_init_hook(self) -> None:
        """numba would search every installed package for extensions, and no kernel uses one."""

    def compile(self, signature: Any) -> Any:
        arguments = tuple(signature)
        with delaying_forks(), global_compiler_lock:
            if arguments not in self.overloads:
                self._load(arguments)
            if arguments not in self.overloads:
                self._compile(arguments)
            return self.overloads[arguments].entry_point

    def _compile(self, arguments: Arguments) -> None:
        cache.announce_compile()
        with deferring_interrupts(), jit_enabled():
            super().compile(arguments)
            compiled = self.overloads[arguments]
            library = compiled.library
            self._addresses[arguments] = library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            if not library.has_dynamic_globals and not compiled.reload_init:  # or it fits only this process
                cache.write(self.py_func, arguments, serialize.dumps(_machine_code(compiled)))

    def _load(self, arguments: Arguments) -> None:
        """Take it from the bundle or the cache, if it is there."""
        code = None
        if stored := cache.read(self.py_func, arguments):
            with contextlib.suppress(Exception):  # whatever is wrong with an entry, compiling mends it
                code = pickle.loads(stored)
        if code is None:
            return

        # Define the symbols that it needs. numba's own way first imports its whole compiler, and scipy.
        rtsys.initialize(self.targetctx)
        link_again(code.callees)

        # Map the object file into memory.
        codegen = self.targetctx.codegen()
        engine = codegen._engine._ee
        engine.add_object_file(binding.ObjectFileRef.from_data(code.object_file))
        engine.finalize_object()
        for environment in code.used_environments:
            codegen.set_env(environment.env_name, environment)

        # Make the wrapper a Python function, which keeps the environments alive.
        module = importlib.import_module(self.__module__)
        wrapper = engine.get_function_address(code.wrapper_symbol)
        function = _dynfunc.make_function(
            module, self.__name__, "", wrapper, code.environment, tuple(code.used_environments)
        )
        self._addresses[arguments] = engine.get_function_address(code.symbol)
        self.add_overload(_Loaded(code.signature, function))
        self._cache_hits[arguments] += 1

    def link(self, arguments: Arguments) -> tuple[str, Any]:
        """Compile or load it for these types. Returns its symbol and its return type."""
        callee = self.__module__, self.__name__, arguments
        symbol = f"mini2d_{self.__name__}_{digest(str(callee))}"
        self.compile(arguments)
        if symbol not in _linked:
            binding.add_symbol(symbol, self._addresses[arguments])
            _linked[symbol] = callee
        return symbol, self.overloads[arguments].signature.return_type

    @functools.cached_property
    def called_as(self) -> Any:
        """The type under which compiled code calls it."""

        def resolve(given: Any, keywords: Any) -> Any:
            pairs = zip(self.fixed_types, given, strict=True)
            arguments = tuple(fixed or types.unliteral(kind) for fixed, kind in pairs)
            _, returned = self.link(arguments)
            return returned(*arguments)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention = context.call_conv
            symbol, returned = self.link(signature.args)
            shape = convention.get_function_type(returned, signature.args)
            function = cgutils.get_or_insert_function(builder.module, shape, symbol)
            status, result = convention.call_function(builder, function, returned, signature.args, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return function_type(resolve, emit)


def link_again(callees: list[Callee]) -> None:
    """Define the symbols that stored code needs before it is loaded."""
    for module, name, arguments in callees:
        getattr(importlib.import_module(module), name).link(arguments)


def _machine_code(compiled: Any) -> _MachineCode:
    module = compiled.library._final_module
    # Every part declares an environment, but few read theirs. Those are named more than once.
    mentions = collections.Counter(_ENVIRONMENT.findall(str(module)))
    used = [lookup_environment(name) for name, count in mentions.items() if count > 1]
    return _MachineCode(
        object_file=compiled.library._get_compiled_object(),
        signature=compiled.signature.return_type(*compiled.signature.args),
        symbol=compiled.fndesc.llvm_func_name,
        wrapper_symbol=compiled.fndesc.llvm_cpython_wrapper_name,
        environment=compiled.environment,
        used_environments=[each for each in used if each is not None and each.can_cache()],
        callees=[_linked[function.name] for function in module.functions if function.name in _linked],
    )


@typeof_impl.register(Kernel)
def _typeof(kernel: Kernel, context: Any) -> Any:
    return kernel.called_as


def _name_closure(function: Function) -> Function:
    """Name a closure after what it closes over, or its siblings would share its symbol and cache file."""
    if function.__closure__:
        values = (cell.cell_contents for cell in function.__closure__)
        names = (f"{v.__module__}.{v.__qualname__}" if callable(v) else repr(v) for v in values)
        function.__qualname__ += f"[{','.join(names)}]"
    return function


def _kernel(function: Function, allocates: bool) -> Function:
    compiled: Any = Kernel(_name_closure(function), allocates)
    KERNELS.append(compiled)
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function once, for Python and for other kernels. It may allocate, and releases the GIL."""
    return _kernel(function, allocates=True)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so counts no references.

    In a plain kernel, each array taken from a tuple or sliced inside a loop costs two atomic operations.
    """
    return _kernel(function, allocates=False)


def part(function: Function) -> Function:
    """Mark a function that is compiled into each kernel that uses it.

    It may slice arrays, but neither allocates nor returns one. From Python it runs as plain Python.
    """
    register_part(_name_closure(function), forceinline=False)
    return function


def inline(function: Function) -> Function:
    """Mark a `part` that is small or hot enough to be copied into every caller."""
    register_part(_name_closure(function), forceinline=True)
    return function


def pasted(function: Function) -> Function:
    """Mark a large `part` with one caller. It is compiled as part of that caller, and so optimised once."""
    vars(function)["compiled_as"] = "pasted"
    # As `numba.njit(inline="always")`, which `NUMBA_DISABLE_JIT` would switch off.
    return CPUDispatcher(function, targetoptions={"nopython": True, "inline": "always"})
