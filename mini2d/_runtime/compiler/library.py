"""Optimises a kernel and its pieces together, once.

numba optimises each function alone, makes machine code of it, and does both again in every caller.
"""

from typing import Any

from llvmlite import binding
from numba.core.callconv import RETCODE_OK
from numba.core.codegen import JITCodeLibrary


class Library(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str, is_piece: bool) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()
        self._is_piece = is_piece
        self._modules: list[Any] = []
        self._pieces: list[Library] = []
        self._linking_libraries: list[Any] = []
        self._exported: set[str] = set()
        self.may_raise = False
        self.environment: Any = None

    def add_ir_module(self, module: Any) -> None:
        ends = (block.terminator for function in module.functions for block in function.blocks)
        self.may_raise |= any(end.opname == "ret" and end.return_value != RETCODE_OK for end in ends)
        super().add_ir_module(module)

    def add_llvm_module(self, module: Any) -> None:
        self._modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, Library) and library._is_piece:
            self._pieces.append(library)
        else:
            super().add_linking_library(library)

    def _with_all_pieces(self) -> list["Library"]:
        found = [self]
        for library in found:
            found += [piece for piece in dict.fromkeys(library._pieces) if piece not in found]
        return found

    def finalize(self) -> None:
        self._exported = {
            f.name for module in self._modules for f in module.functions if not f.is_declaration
        }
        libraries = self._with_all_pieces()
        for library in libraries:
            for module in library._modules:
                self._final_module.link_in(module, preserve=library._is_piece)
        self._linking_libraries = [other for library in libraries for other in library._linking_libraries]
        super().finalize()
        for piece in () if self._is_piece else libraries[1:]:  # for those that `print`
            self._codegen.set_env(piece.environment.env_name, piece.environment)

    def _optimize_final_module(self) -> None:
        # Private functions may be changed freely, and cannot clash with those of another process's kernels.
        for function in self._final_module.functions:
            name = function.name
            if name.startswith("_ZN") and name not in self._exported and not function.is_declaration:
                function.linkage = binding.Linkage.internal
        passes = self._codegen._module_pass_manager()
        if isinstance(passes, tuple):
            passes[0].run(self._final_module, passes[1])
        else:  # numba 0.61, whose passes over a module count on those over each function
            self._optimize_functions(self._final_module)
            passes.run(self._final_module)

    def _finalize_final_module(self) -> None:
        if self._is_piece:  # a user's function is about to copy it
            self._finalized = True
        else:
            super()._finalize_final_module()
