"""From typed code to LLVM's, in fewer instructions. Each takes time to build, and more to remove."""

import operator
from collections import defaultdict
from typing import Any

from numba import types
from numba.core import analysis, cgutils, ir, lowering

from mini2d._runtime.compiler.calls import calls_for, extreme_for
from mini2d._runtime.compiler.shortcuts import count_up, element_address, names_one_element, next_in_range
from mini2d._runtime.structs import array_at


class Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self._calls = calls_for(self.context.typing_context, self.context.enable_nrt)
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
        function = self._calls.resolve_value_type(operation)
        chosen = self._calls.resolve_function_type(function, signature.args, {})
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
        return self.alloca_lltype(
            "$", self.context.get_value_type(kind)
        )  # a temporary's name: no size is sought

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        if expression.static_lhs is not ir.UNDEFINED or expression.static_rhs is not ir.UNDEFINED:
            return super().lower_binop(kind, expression, operation)
        signature = self.fndesc.calltypes[expression]
        result = self._apply(operation, signature, expression.lhs, expression.rhs)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def _names_one_element(self, array: Any, index: Any) -> bool:
        is_known = index is not None and not self.context.enable_boundscheck
        return is_known and names_one_element(self.typeof(array.name), self.typeof(index.name))

    def _address(self, array: Any, index: Any) -> Any:
        kinds = self.typeof(array.name), self.typeof(index.name)
        return element_address(
            self.context, self.builder, kinds, *map(self.loadvar, (array.name, index.name))
        )

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if self._names_one_element(array, index):
            result = self.context.unpack_value(
                self.builder, signature.return_type, self._address(array, index)
            )
        else:
            result = self._apply(operator.getitem, signature, array, index)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if self._names_one_element(array, index) and signature.args[2] == self.typeof(array.name).dtype:
            element = self._cast(value, signature.args[2])
            self.context.pack_value(self.builder, signature.args[2], element, self._address(array, index))
        else:
            self._apply(operator.setitem, signature, array, index, value)

    def lower_inst(self, statement: Any) -> None:
        if type(statement) is ir.StaticSetItem and self._names_one_element(
            statement.target, statement.index_var
        ):
            signature = self.fndesc.calltypes[statement]
            self.lower_setitem(statement.target, statement.index_var, statement.value, signature)
        else:
            super().lower_inst(statement)

    def _is_range_without_step(self, variable: Any) -> bool:
        made, *others = self.func_ir._definitions[variable.name]
        if others or getattr(made, "op", "") != "call" or made.vararg or len(made.args) > 2:
            return False
        return getattr(self.typeof(made.func.name), "typing_key", None) is range

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op not in (
            "static_getitem",
            "getattr",
            "getiter",
            "iternext",
            "pair_first",
            "pair_second",
        ):
            return super().lower_expr(kind, expression)
        context, builder, operation, subject = self.context, self.builder, expression.op, expression.value
        owner = self.typeof(subject.name)
        if operation == "static_getitem" and self._names_one_element(subject, expression.index_var):
            signature = self.fndesc.calltypes[expression]
            return self.lower_getitem(kind, expression, subject, expression.index_var, signature)
        if operation == "getattr" and type(kind) is types.NestedArray and type(owner) is types.Record:
            offset, element = owner.offset(expression.attr), context.get_data_type(kind.dtype)
            start = cgutils.get_record_member(builder, self.loadvar(subject.name), offset, element)
            return array_at(context, builder, kind, start, kind.shape, kind.strides)
        if operation == "getiter" and self._is_range_without_step(subject):
            return count_up(context, builder, owner, self.loadvar(subject.name))
        if operation == "iternext" and type(owner) is types.RangeIteratorType:
            return next_in_range(context, builder, owner, self.loadvar(subject.name))
        if operation.startswith("pair") and not self._is_counted(subject.name):
            return builder.extract_value(self.loadvar(subject.name), int(operation == "pair_second"))
        return super().lower_expr(kind, expression)

    def _lower_call_normal(self, function: Any, expression: Any, signature: Any) -> Any:
        return super()._lower_call_normal(extreme_for(function, signature.args), expression, signature)
