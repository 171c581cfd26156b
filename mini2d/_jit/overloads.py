"""What numba compiles for each function of `mini2d.jit`. These get the types of the arguments."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.core.typing.templates import infer, infer_global, make_overload_template
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from mini2d._jit import index_queries, pairs, world_queries
from mini2d._jit.checks import check_period_count, room_for_rows
from mini2d._jit.links import call_kernel, cast_all, signature_of
from mini2d._jit.loops import loop_over
from mini2d._jit.spaces import INDEX, WORLD, asker
from mini2d._runtime.limits import ALL, MAX_BODIES

Compiled = Callable[..., Any]

NO_FILTERS = "an Index has no mask or arena; leave them out, or use a World"

_REALS = types.Integer | types.Float | types.Boolean


class _Function(types.Function):
    """A function of `mini2d.jit`. numba would bury a wrong argument's message in a page about overloads."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        compile_call = globals()[self.typing_key.__name__]
        try:
            inspect.signature(compile_call).bind(*args, **dict(kws))
            compile_call(*args, **dict(kws))
        except (TypeError, TypingError) as error:
            raise TypingError(f"jit.{compile_call.__name__}: {error}") from None
        return super().get_call_type(context, args, kws)


register_model(_Function)(models.OpaqueModel)


def compiled(function: Compiled) -> Any:
    """In compiled code, have its namesake in this module stand for `function`."""
    options = {"jit_options": {"forceinline": True}, "strict": False, "inline": "never"}
    template = infer(make_overload_template(function, globals()[function.__name__], **options))
    infer_global(function, _Function(template))
    return function


def _caller(kernel: Any) -> Any:
    """Make what a user's code calls with a tuple of arguments, to have `kernel` called with them."""

    @intrinsic
    def call(typing: Any, arguments: Any) -> Any:
        called = signature_of(kernel, *arguments)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = cast_all(context, builder, args, arguments, called.args)
            return call_kernel(context, builder, kernel, called, values)

        return called.return_type(arguments), emit

    return call


_room_for_rows, _check_period_count = _caller(room_for_rows), _caller(check_period_count)
_plan_radius_pairs = _caller(pairs.plan_radius_pairs)
_plan_overlap_pairs = _caller(pairs.plan_overlap_pairs)
_radius_loop, _overlap_loop, _within_loop = map(loop_over, ("radius_pairs", "overlap_pairs", "within"))


def _is_given(kind: Any) -> bool:
    return isinstance(kind, types.Type) and not isinstance(kind, types.Omitted | types.NoneType)


def _described(kind: Any) -> str:
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-dimensional array of {kind.dtype}"
    return "None" if kind == types.none else f"of type {types.unliteral(kind)}"


def _require(family: Any, wanted: str, **kinds: Any) -> None:
    """An argument that was left out is no type, but its default."""
    for name, kind in kinds.items():
        is_left_out = not isinstance(kind, types.Type) or isinstance(kind, types.Omitted)
        if not is_left_out and not isinstance(
            kind.type if isinstance(kind, types.Optional) else kind, family
        ):
            raise TypingError(f"{name} is {_described(kind)}; give {wanted}")


def _own_rows(array: Any, width: int) -> Any:
    """A float64 copy, so that the body of a loop may write to the array that it runs over."""


@overload(_own_rows)
def _compile_own_rows(array: Any, width: Any) -> Compiled:
    def copy(array: Any, width: Any) -> Any:
        count, columns = array.shape
        rows = _room_for_rows((count, columns, width))
        for row in range(len(rows)):
            rows[row, 0], rows[row, 1] = array[row, 0], array[row, 1]
            rows[row, width - 2], rows[row, width - 1] = array[row, columns - 2], array[row, columns - 1]
        return rows

    return copy


def _as_points(array: Any) -> Any:
    """Plain points. A plan sorts them into arrays of its own, so they need no other copy."""


@overload(_as_points, strict=False)
def _compile_as_points(array: Any) -> Compiled:
    if array == types.float64[:, ::1]:
        return lambda array: (
            array if array.shape[1] == 2 and len(array) <= MAX_BODIES else _room_for_rows((*array.shape, 2))
        )
    return lambda array: _own_rows(array, 2)


def _require_rows(name: str, kind: Any) -> None:
    if not (isinstance(kind, types.Array) and kind.ndim == 2 and isinstance(kind.dtype, _REALS)):
        raise TypingError(f"{name} is {_described(kind)}; give a two-dimensional array of real numbers")


def _lengths(period: Any) -> Any:
    """The width and the height."""


@overload(_lengths, strict=False)
def _compile_lengths(period: Any) -> Compiled:
    if not _is_given(period):
        return lambda period: (math.inf, math.inf)
    if isinstance(period, _REALS):
        return lambda period: (period, period)
    if isinstance(period, types.BaseTuple) and 1 <= len(period) <= 2:
        if all(isinstance(length, _REALS) for length in period):
            return lambda period: (period[0], period[-1])
    elif isinstance(period, types.List) or (isinstance(period, types.Array) and period.ndim == 1):
        _require(_REALS, "real numbers", period=period.dtype)

        def ends(period: Any) -> Any:
            return (
                (float(period[0]), float(period[-1])) if _check_period_count((len(period),)) else (0.0, 0.0)
            )

        return ends
    raise TypingError(f"period is {_described(period)}; give a width and a height, or one number for both")


def radius_pairs(points: Any, radius: Any, period: Any = None) -> Compiled:
    _require_rows("points", points)
    _require(_REALS, "one real number", radius=radius)
    _compile_lengths(period)

    def run(points: Any, radius: Any, period: Any = None) -> Any:
        width, height = _lengths(period)
        return _radius_loop(_plan_radius_pairs((_as_points(points), radius, width, height)))

    return run


def overlap_pairs(boxes: Any) -> Compiled:
    _require_rows("boxes", boxes)

    def run(boxes: Any) -> Any:
        return _overlap_loop(_plan_overlap_pairs((_own_rows(boxes, 4),)))

    return run


def _for_world(mask: Any, arena: Any, ignore: Any) -> Any:
    return mask, arena, -1 if ignore is None else ignore


def _for_index(mask: Any, arena: Any, ignore: Any) -> Any:
    return (-1 if ignore is None else ignore,)


_FILTERS = {WORLD: register_jitable(_for_world), INDEX: register_jitable(_for_index)}


def _asker(name: str, space: Any, mask: Any, arena: Any, ignore: Any, **numbers: Any) -> tuple[Any, Any]:
    """What asks the query, and what turns its filters into the last of its numbers."""
    if space not in (WORLD, INDEX):
        raise TypingError(f"space is {_described(space)}; give a World or an Index, such as Grid(points)")
    _require(_REALS, "one real number", **numbers)
    _require(types.Integer, "one integer", mask=mask, arena=arena)
    _require(types.Integer | types.NoneType, "one integer", ignore=ignore)
    if space == INDEX and (_is_given(mask) or _is_given(arena)):
        raise TypingError(NO_FILTERS)
    return asker((world_queries if space == WORLD else index_queries).KERNELS[name], name), _FILTERS[space]


def query(
    space: Any,
    xmin: Any,
    ymin: Any,
    xmax: Any,
    ymax: Any,
    mask: Any = ALL,
    arena: Any = 0,
    ignore: Any = None,
) -> Compiled:
    ask, filters = _asker("query", space, mask, arena, ignore, xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    return lambda space, xmin, ymin, xmax, ymax, mask=ALL, arena=0, ignore=None: ask(
        space, (xmin, ymin, xmax, ymax, *filters(mask, arena, ignore))
    )


def within(
    space: Any, x: Any, y: Any, radius: Any, mask: Any = ALL, arena: Any = 0, ignore: Any = None
) -> Compiled:
    ask, filters = _asker("within", space, mask, arena, ignore, x=x, y=y, radius=radius)
    return lambda space, x, y, radius, mask=ALL, arena=0, ignore=None: _within_loop(
        ask(space, (x, y, radius, *filters(mask, arena, ignore)))
    )


def nearest(
    space: Any,
    x: Any,
    y: Any,
    max_distance: Any = math.inf,
    mask: Any = ALL,
    arena: Any = 0,
    ignore: Any = None,
) -> Compiled:
    ask, filters = _asker("nearest", space, mask, arena, ignore, x=x, y=y, max_distance=max_distance)
    return lambda space, x, y, max_distance=math.inf, mask=ALL, arena=0, ignore=None: ask(
        space, (x, y, max_distance, *filters(mask, arena, ignore))
    )


def raycast(
    space: Any,
    x: Any,
    y: Any,
    dx: Any,
    dy: Any,
    max_distance: Any = math.inf,
    mask: Any = ALL,
    arena: Any = 0,
    ignore: Any = None,
) -> Compiled:
    ask, filters = _asker(
        "raycast", space, mask, arena, ignore, x=x, y=y, dx=dx, dy=dy, max_distance=max_distance
    )
    return lambda space, x, y, dx, dy, max_distance=math.inf, mask=ALL, arena=0, ignore=None: ask(
        space, (x, y, dx, dy, max_distance, *filters(mask, arena, ignore))
    )
