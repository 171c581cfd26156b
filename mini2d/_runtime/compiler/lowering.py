"""From typed code to LLVM's, in fewer instructions. Each takes time to build, and more to remove."""

import operator
from typing import Any

from numba import types
from numba.core import cgutils, ir, lowering

from mini2d._runtime.compiler.calls import calls_for, extreme_for
from mini2d._runtime.structs import array_at


class Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self._calls = calls_for(self.context.typing_context, self.context.enable_nrt)

    def _is_counted(self, name: str) -> bool:
        model = self.context.data_model_manager[self.typeof(name)]
        return self.context.enable_nrt and model.contains_nrt_meminfo()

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
        """Whether `_address` serves. numba's general way spills the whole array to the stack at each use."""
        kind = self.typeof(array.name)
        if type(kind) not in (types.Array, types.NestedArray) or index is None:
            return False
        axes = self._axes(index)
        return (
            (kind.layout, kind.aligned, kind.ndim) == ("C", True, len(axes))
            and isinstance(kind.dtype, types.Number | types.Boolean | types.Record)
            and all(isinstance(axis, types.Integer) for axis in axes)
            and not self.context.enable_boundscheck
        )

    def _axes(self, index: Any) -> list[Any]:
        kind = self.typeof(index.name)
        return list(kind) if isinstance(kind, types.BaseTuple) else [kind]

    def _address(self, array: Any, index: Any) -> Any:
        builder, model = self.builder, self.context.data_model_manager[self.typeof(array.name)]
        whole, given, offset = self.loadvar(array.name), self.loadvar(index.name), None
        is_tuple = isinstance(self.typeof(index.name), types.BaseTuple)
        for axis, kind in enumerate(self._axes(index)):
            at = builder.extract_value(given, axis) if is_tuple else given
            at = self.context.cast(builder, at, kind, types.intp if kind.signed else types.uintp)
            may_wrap = kind.signed and getattr(kind, "literal_value", -1) < 0
            if may_wrap or axis:
                size = builder.extract_value(whole, [model.get_field_position("shape"), axis])
            if may_wrap:
                at = builder.select(builder.icmp_signed("<", at, at.type(0)), builder.add(at, size), at)
            offset = builder.add(builder.mul(offset, size), at) if axis else at
        return builder.gep(model.get(builder, whole, "data"), [offset])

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

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op == "static_getitem" and self._names_one_element(
            expression.value, expression.index_var
        ):
            signature = self.fndesc.calltypes[expression]
            return self.lower_getitem(kind, expression, expression.value, expression.index_var, signature)
        if expression.op == "getattr" and type(kind) is types.NestedArray:
            record = self.typeof(expression.value.name)
            if isinstance(record, types.Record) and record.aligned:
                start = cgutils.get_record_member(
                    self.builder,
                    self.loadvar(expression.value.name),
                    record.offset(expression.attr),
                    self.context.get_data_type(kind.dtype),
                )
                return array_at(self.context, self.builder, kind, start, kind.shape, kind.strides)
        return super().lower_expr(kind, expression)

    def _lower_call_normal(self, function: Any, expression: Any, signature: Any) -> Any:
        return super()._lower_call_normal(extreme_for(function, signature.args), expression, signature)
