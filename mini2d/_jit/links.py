"""Calls from a user's compiled function to mini2d's kernels, in a way that numba can cache.

numba pickles a function together with each environment that its code names. So every call names one of ours,
which holds a `Link`. Unpickling that defines the kernel's symbol or, if mini2d has changed, spoils the entry.
"""

import pickle
from typing import Any

import numba
from numba.core import cgutils
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target

from mini2d._runtime.fingerprint import source_stamp
from mini2d._runtime.linking import Callee, link_again

_stamp = source_stamp()

_environments: dict[str, Any] = {}  # numba holds them weakly


class Link:
    def __init__(self, callees: list[Callee]) -> None:
        self.callees = callees

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled apart, since another version may lack the types that they name.
        return relink, (_stamp, pickle.dumps(self.callees))


def relink(stamp: str, callees: bytes) -> Link:
    """Users' caches name this function, so it must keep its name, place and arguments."""
    if stamp != _stamp:
        raise FileNotFoundError("compiled for another mini2d")  # numba takes it for a miss, and compiles anew
    link = Link(pickle.loads(callees))
    link_again(link.callees)
    return link


def stamp_code(context: Any, builder: Any, *callees: Callee) -> None:
    """Tie the code that is being built to this version of mini2d, and to the kernels that it calls."""
    name = "_ZN08NumbaEnv_mini2d" + "".join(f"_{callee[1]}" for callee in callees)
    if name not in _environments:
        environment = _environments[name] = lookup_environment(name) or Environment(globals())
        environment.env_name, environment.consts[:] = name, [Link(list(callees))]
        Environment._memo[name] = environment
    context.declare_env_global(builder.module, name)


def signature_of(kernel: Any, *given: Any) -> Any:
    """Compile or load the kernel that takes arguments of these types."""
    return numba.typeof(kernel).get_call_type(cpu_target.typing_context, given, {})


def call_kernel(context: Any, builder: Any, kernel: Any, signature: Any, values: list[Any]) -> Any:
    """Emit a call, with `values` of the types in `signature`."""
    stamp_code(context, builder, (kernel.__module__, kernel.__name__, signature.args))
    return context.get_function(numba.typeof(kernel), signature)(builder, values)


def cast_all(context: Any, builder: Any, tuples: Any, given: Any, wanted: Any) -> list[Any]:
    """The leading items of some tuples, cast from the types `given` to those `wanted`."""
    items = [item for each in tuples for item in cgutils.unpack_tuple(builder, each)]
    return [context.cast(builder, *cast) for cast in zip(items, given, wanted, strict=False)]
