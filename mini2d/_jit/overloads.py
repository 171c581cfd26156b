"""What numba compiles for a call of `mini2d.jit`: it converts the arguments, and calls one kernel."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer, infer_global
from numba.extending import lower_builtin, models, register_model

from mini2d._jit.links import call_kernel, call_python, signature_of
from mini2d._jit.loops import PLANS, SOURCES, Loop
from mini2d._jit.queries import QUERIES, ask_again
from mini2d._jit.spaces import HANDLE, INDEX, WORLD, handle_field

NO_FILTERS = "an Index has no mask or arena; leave them out, or use a World"

ROWS = types.float64[:, ::1]  # points or boxes, as kernels take them
_REALS = types.Integer | types.Float | types.Boolean
_MAYBE_ID = types.Optional(types.int64)
_LENGTHS = types.Tuple([types.float64, types.float64, types.int64])


# The types that each argument may have.


def _described(kind: Any) -> str:
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-dimensional array of {kind.dtype}"
    return "None" if kind == types.none else f"of type {types.unliteral(kind)}"


def _period_reader(kind: Any) -> Callable[[Any], tuple[float, float, int]] | None:
    """What gets the width, the height and the count of numbers from a period of this type, if it is one."""
    if kind == types.none:
        return lambda period: (math.inf, math.inf, 2)
    if isinstance(kind, _REALS):
        return lambda period: (period, period, 1)
    if isinstance(kind, types.BaseTuple):
        is_good = 1 <= len(kind) <= 2 and all(isinstance(length, _REALS) for length in kind)
        return (lambda period: (period[0], period[-1], 2)) if is_good else None
    is_list = isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim == 1)
    if is_list and isinstance(kind.dtype, _REALS):
        return lambda period: (period[0], period[-1], len(period)) if len(period) else (0, 0, 0)
    return None


def _advice(name: str, kind: Any) -> str | None:
    """What to give instead, if an argument cannot have this type."""
    if name == "space":
        return None if kind in (WORLD, INDEX) else "a World or an Index, such as Grid(points)"
    if name in ("points", "boxes"):
        is_good = isinstance(kind, types.Array) and kind.ndim == 2 and isinstance(kind.dtype, _REALS)
        return None if is_good else "a two-dimensional array of real numbers"
    if name == "period":
        return None if _period_reader(kind) else "a width and a height, or one number for both"
    kind = kind.type if isinstance(kind, types.Optional) else kind
    if name in ("mask", "arena", "ignore"):
        is_good = isinstance(kind, types.Integer) or (name == "ignore" and kind == types.none)
        return None if is_good else "one integer"
    return None if isinstance(kind, _REALS) else "one real number"


class _Function(types.Function):
    """A function of `mini2d.jit`. numba would bury a wrong argument's message in a page about overloads."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        try:
            given = inspect.signature(self.typing_key).bind(*args, **dict(kws)).arguments
            for name, kind in given.items():
                if advice := _advice(name, kind):
                    raise TypeError(f"{name} is {_described(kind)}; give {advice}")
            if given.get("space") == INDEX and given.keys() & {"mask", "arena"}:
                raise TypeError(NO_FILTERS)
        except TypeError as error:
            raise TypingError(f"jit.{self.typing_key.__name__}: {error}") from None
        return super().get_call_type(context, args, kws)


register_model(_Function)(models.OpaqueModel)


def _received_as(name: str, kind: Any) -> Any:
    """The type to which numba casts an argument or its default. `kind` is `none` if it was left out."""
    if name == "ignore" and kind != types.none:
        return _MAYBE_ID
    if name in ("space", "points", "boxes", "period", "ignore"):
        return types.unliteral(kind)
    return {"mask": types.uint64, "arena": types.int64}.get(name, types.float64)


# The code of a call.


def kernel_call(name: str) -> tuple[Any, Any]:
    """The kernel behind a function, and its signature. All its arguments but the first are numbers."""
    kernel, first = (QUERIES[name], HANDLE) if name in QUERIES else (PLANS[name], ROWS)
    return kernel, signature_of(kernel, first, *kernel.fixed_types[1:])


def _as_floats(array: Any) -> Any:
    rows = np.empty(array.shape)
    for row in range(array.shape[0]):
        for column in range(array.shape[1]):
            rows[row, column] = array[row, column]
    return rows


def _emit_plan(context: Any, builder: Any, name: str, kinds: Any, values: Any) -> Any:
    """Call a pair loop's kernel with its rows as plain floats, and any period as three numbers."""
    rows, *numbers = values
    if name == "radius_pairs":
        reader = _period_reader(kinds[-1])
        lengths = context.compile_internal(builder, reader, _LENGTHS(kinds[-1]), [numbers.pop()])
        numbers += cgutils.unpack_tuple(builder, lengths)
    if kinds[0] != ROWS:
        rows = context.compile_internal(builder, _as_floats, ROWS(kinds[0]), [rows])
    plan = call_kernel(context, builder, *kernel_call(name), [rows, *numbers])
    if kinds[0] != ROWS:
        context.nrt.decref(builder, ROWS, rows)
    return plan


def _emit_query(context: Any, builder: Any, name: str, kinds: Any, values: Any) -> Any:
    """Call a query's kernel. If the handle has closed, go through Python, which opens another."""
    kernel, called = kernel_call(name)
    handle = context.make_helper(builder, kinds[0], values[0]).handle
    ignore = context.make_helper(builder, _MAYBE_ID, context.cast(builder, values[-1], kinds[-1], _MAYBE_ID))
    is_given = cgutils.as_bool_bit(builder, ignore.valid)
    numbers = [*values[1:-1], builder.select(is_given, ignore.data, ignore.data.type(-1))]
    answer = cgutils.alloca_once(builder, context.get_value_type(called.return_type))
    with builder.if_else(handle_field(context, builder, handle, "is_open"), likely=True) as (if_open, if_not):
        with if_open:
            builder.store(call_kernel(context, builder, kernel, called, [handle, *numbers]), answer)
        with if_not:
            given = (types.int64, *called.args[1:]), (handle_field(context, builder, handle, "key"), *numbers)
            again = functools.partial(ask_again, name)
            builder.store(call_python(context, builder, again, *given, called.return_type), answer)
    return builder.load(answer)


def compiled(function: Callable[..., Any]) -> Any:
    """In compiled code, have the kernel of the same name stand for `function`."""
    name, parameters = function.__name__, inspect.signature(function)

    @infer
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            given, returned = parameters.bind(*args, **kws).arguments, kernel_call(name)[1].return_type
            kinds = [_received_as(each, given.get(each, types.none)) for each in parameters.parameters]
            # With `pysig`, numba puts keywords and defaults in their places.
            return (Loop(name, returned) if name in SOURCES else returned)(*kinds).replace(pysig=parameters)

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit_call = _emit_query if name in QUERIES else _emit_plan
        answer = emit_call(context, builder, name, signature.args, values)
        if name not in SOURCES:
            return answer
        loop = context.make_helper(builder, signature.return_type)
        loop.plan = answer
        return loop._getvalue()

    infer_global(function, _Function(Template))
    return function
