"""Finds the signature of a call once for each set of argument types.

numba tries every template again at each call site, in each round of inference, and once more to lower it.
"""

import functools
import operator
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin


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


def extreme_for(function: Any, given: Any) -> Any:
    """What stands for `function` if this call is `min` or `max` of numbers, or else `function`."""
    ours = _EXTREMES.get(function.typing_key) if type(function) is types.Function else None
    is_plain = (
        ours and len(given) > 1 and all(isinstance(kind, types.Integer | types.Float) for kind in given)
    )
    return ours if is_plain else function


class Calls:
    """Stands for numba's typing context, and remembers its answers."""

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
            function = extreme_for(function, given)
            signature = self._context.resolve_function_type(function, given, keywords)
            if signature is None:
                return None
            self._known[key] = signature, function._impl_keys, function._impl_keys.get(signature.args)
        signature, chosen, implementation = self._known[key]
        if implementation is not None:
            chosen[signature.args] = implementation  # a caller with other options may have put its own there
        return signature


@functools.cache
def calls_for(context: Any, allocates: bool) -> Calls:
    """numba's library is compiled with reference counts or without, as its caller is."""
    return Calls(context)
