"""Quicker typing of calls and lowering to LLVM, for mini2d's own functions. Only the compile time gains."""

import functools
import operator
from collections import defaultdict
from typing import Any

from numba import types
from numba.core import analysis, cgutils, ir, lowering
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin

from mini2d._runtime.structs import array_at


def _pairwise(better: Any) -> Any:
    """`min` or `max` of numbers. numba would compile a function for each mix of types."""

    def name() -> None:
        """Stands for the builtin in numba's tables."""

    class Template(AbstractTemplate):
        key = name

        def generic(self, given: Any, keywords: Any) -> Any:
            return self.context.unify_types(*given)(*given)

    @lower_builtin(name, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def choose(first: Any, second: Any) -> Any:
            kind = context.typing_context.unify_types(first[1], second[1])
            best, other = (context.cast(builder, *operand, kind) for operand in (first, second))
            compare = context.get_function(better, types.boolean(kind, kind))
            return builder.select(compare(builder, (other, best)), other, best), kind

        best, kind = functools.reduce(choose, zip(values, signature.args, strict=True))
        return context.cast(builder, best, kind, signature.return_type)

    return types.Function(Template)


_EXTREMES = {min: _pairwise(operator.lt), max: _pairwise(operator.gt)}


def _extreme_for(function: Any, given: Any) -> Any:
    """What stands for `function` if this call is `min` or `max` of numbers, or else `function`."""
    ours = _EXTREMES.get(function.typing_key) if type(function) is types.Function else None
    is_plain = (
        ours and len(given) > 1 and all(isinstance(kind, types.Integer | types.Float) for kind in given)
    )
    return ours if is_plain else function


class SignatureCache:
    """Stands for numba's typing context, and remembers the signature of each call.

    numba tries every template again at each call site, in each round of inference, and once more to lower it.
    """

    def __init__(self, context: Any) -> None:
        self._context = context
        self._known: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Any, keywords: Any) -> Any:
        if keywords or type(function) is not types.Function:
            return self._context.resolve_function_type(function, given, keywords)
        key = function, tuple(given)
        if key not in self._known:
            function = _extreme_for(function, given)
            signature = self._context.resolve_function_type(function, given, keywords)
            if signature is None:
                return None
            self._known[key] = signature, function._impl_keys, function._impl_keys.get(signature.args)
        signature, chosen, implementation = self._known[key]
        if implementation is not None:
            chosen[signature.args] = implementation  # a caller with other options may have put its own there
        return signature


@functools.cache
def signature_cache(context: Any, allocates: bool) -> SignatureCache:
    """numba's library is compiled with reference counts or without, as its caller is."""
    return SignatureCache(context)


class Lower(lowering.Lower):
    """Emits fewer LLVM instructions than numba does. Each takes time to build, and more to optimise away."""

    def init(self) -> None:
        super().init()
        self._signatures = signature_cache(self.context.typing_context, self.context.enable_nrt)
        if not self.func_ir.func_id.is_generator:
            self._singly_assigned_vars |= self._plain_values()

    def _plain_values(self) -> set[str]:
        """Variables that need no place on the stack: set once, before every use. numba looks in one block."""
        set_in, used_in = defaultdict(list), defaultdict(list)
        for label, block in self.blocks.items():
            for assignment in block.find_insts(ir.Assign):
                set_in[assignment.target.name].append(label)
        for label, names in analysis.compute_use_defs(self.func_ir.blocks).usemap.items():
            for name in names:
                used_in[name].append(label)
        dominators = analysis.compute_cfg_from_blocks(self.func_ir.blocks).dominators()
        return {
            name
            for name, (home, *others) in set_in.items()
            if not others
            and all(home < label and home in dominators.get(label, ()) for label in used_in[name])
            and not self._is_counted(name)
        }

    def _is_counted(self, name: str) -> bool:
        context = self.context
        return context.enable_nrt and context.data_model_manager[self.typeof(name)].contains_nrt_meminfo()

    def _cast(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _apply(self, operation: Any, signature: Any, *variables: Any) -> Any:
        function = self._signatures.resolve_value_type(operation)
        chosen = self._signatures.resolve_function_type(function, signature.args, {})
        values = [self._cast(*operand) for operand in zip(variables, signature.args, strict=True)]
        return self.context.get_function(function, chosen)(self.builder, values)

    def lower_block(self, block: Any) -> None:
        self.pre_block(block)
        for statement in block.body:
            self.loc = statement.loc
            if type(statement) is ir.Assign and not self.context.enable_debuginfo:
                name = statement.target.name
                self._assign(name, self.lower_assign(self.typeof(name), statement))
            elif type(statement) is not ir.Del or self._is_counted(statement.value):
                self.lower_inst(statement)
        self.post_block(block)

    def _assign(self, name: str, value: Any) -> None:
        if name in self._singly_assigned_vars or self._is_counted(name):
            self.storevar(value, name)
        else:
            self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, kind: Any) -> Any:
        if self.context.enable_debuginfo:
            return super().alloca(name, kind)
        # Under a temporary's name, numba does not work out a size for the debugger.
        return self.alloca_lltype("$", self.context.get_value_type(kind))

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        if expression.static_lhs is not ir.UNDEFINED or expression.static_rhs is not ir.UNDEFINED:
            return super().lower_binop(kind, expression, operation)
        signature = self.fndesc.calltypes[expression]
        result = self._apply(operation, signature, expression.lhs, expression.rhs)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        result = self._apply(operator.getitem, signature, array, index)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        self._apply(operator.setitem, signature, array, index, value)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        context, builder = self.context, self.builder
        # An array inside a record has a constant shape.
        if expression.op == "getattr" and type(kind) is types.NestedArray:
            record = self.typeof(expression.value.name)
            if type(record) is types.Record:
                offset, element = record.offset(expression.attr), context.get_data_type(kind.dtype)
                start = cgutils.get_record_member(
                    builder, self.loadvar(expression.value.name), offset, element
                )
                return array_at(context, builder, kind, start, kind.shape, kind.strides)
        # The halves of a loop's (value, is_valid) pair need no trip through the stack.
        if expression.op in ("pair_first", "pair_second") and not self._is_counted(expression.value.name):
            return builder.extract_value(
                self.loadvar(expression.value.name), int(expression.op == "pair_second")
            )
        return super().lower_expr(kind, expression)

    def _lower_call_normal(self, function: Any, expression: Any, signature: Any) -> Any:
        return super()._lower_call_normal(_extreme_for(function, signature.args), expression, signature)
