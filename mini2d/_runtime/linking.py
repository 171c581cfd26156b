"""Calls from one kernel to another, by symbol.

numba would copy the callee into each caller and optimise it again there. Here it is compiled once.
"""

import gc
import hashlib
import importlib
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin, typeof_impl

from mini2d._runtime.settings import argument_types, jit_enabled
from mini2d._runtime.slots import declared_result, define_slot, function_in_slot

Callee = tuple[str, str, tuple[Any, ...]]  # a kernel's module and name, and the types of its arguments

_linked: dict[str, Callee] = {}


class Kernel(CPUDispatcher):
    """Other kernels' arguments are cast to its annotations, so that one compiled form serves them all."""

    is_rare = False  # other kernels call it through a slot

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, jit_enabled():
            was_collecting = gc.isenabled()
            gc.disable()  # it would walk the compiler's millions of objects over and over
            try:
                return super().compile(signature)
            finally:
                if was_collecting:
                    gc.enable()

    def link(self, arguments: tuple[Any, ...]) -> tuple[str, Any]:
        """Compile or load it for these types, unless it is rare. Returns its symbol and its return type."""
        callee = self.__module__, self.__name__, arguments
        symbol = f"mini2d_{self.__name__}_{hashlib.sha256(str(callee).encode()).hexdigest()[:16]}"
        if self.is_rare:
            define_slot(symbol, lambda: self._address(arguments))
        elif symbol not in _linked:
            binding.add_symbol(symbol, self._address(arguments))
        _linked[symbol] = callee
        return symbol, declared_result(self.py_func) if self.is_rare else self.overloads[
            arguments
        ].signature.return_type

    def _address(self, arguments: tuple[Any, ...]) -> int:
        with global_compiler_lock:
            self.compile(arguments)
            compiled = self.overloads[arguments]
            if self.is_rare and compiled.signature.return_type != declared_result(self.py_func):
                raise TypeError(
                    f"{self.__name__} returns {compiled.signature.return_type}, against its annotation"
                )
            return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _function_type(kernel: Any) -> Any:
    def name() -> None:
        """Stands for the kernel in numba's tables."""

    class Template(AbstractTemplate):
        key = name

        def generic(self, given: Any, keywords: Any) -> Any:
            arguments = argument_types(kernel.py_func, given)
            return kernel.link(arguments)[1](*arguments)

    @lower_builtin(name, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, returned = context.call_conv, signature.return_type
        shape = convention.get_function_type(returned, signature.args)
        symbol = kernel.link(signature.args)[0]
        if kernel.is_rare:
            function = function_in_slot(context, builder, symbol, shape)
        else:
            function = cgutils.get_or_insert_function(builder.module, shape, symbol)
        status, result = convention.call_function(builder, function, returned, signature.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.Function(Template)


@typeof_impl.register(Kernel)
def _typeof(kernel: Any, context: Any) -> Any:
    if "_called_as" not in vars(kernel):
        kernel._called_as = _function_type(kernel)
    return kernel._called_as


def callees_of(library: Any) -> list[Callee]:
    """The kernels that freshly compiled code calls."""
    module = library._final_module
    return [
        _linked[each.name] for each in (*module.functions, *module.global_variables) if each.name in _linked
    ]


def link_again(callees: list[Callee]) -> None:
    """Define the symbols that cached code needs before it is loaded."""
    for module, name, arguments in callees:
        getattr(importlib.import_module(module), name).link(arguments)
