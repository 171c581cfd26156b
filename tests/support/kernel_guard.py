"""Finds the kernels and signatures that the warm-up leaves out, and that a wheel would therefore lack."""

import functools
import json
import subprocess
import sys
import traceback

import mini2d
from mini2d._runtime.compile import KERNELS
from mini2d._runtime.linking import Kernel

_COMPILER = ("numba", "contextlib", "functools", __name__)
_OUR_COMPILER = tuple(f"mini2d._runtime.{name}" for name in ("compiler", "linking", "lowering"))


def name_of(kernel):
    return f"{kernel.__module__}.{kernel.__qualname__}"


@functools.cache
def warmed_up():
    """The signatures of each kernel after `warmup()` in a fresh process, as lists of the types' names."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def difference(kernel, signatures):
    """The parameters whose types differ between these signatures, in words."""
    columns = zip(kernel.py_func.__code__.co_varnames, *signatures, strict=False)
    return "; ".join(f"{name} as {' and as '.join(kinds)}" for name, *kinds in columns if len(set(kinds)) > 1)


def watch(monkeypatch):
    """Returns a list that gains a line whenever the package needs a kernel that the warm-up leaves out."""
    left_out, usual = [], Kernel.compile
    warmed_up()

    def compile(kernel, signature):
        if tuple(signature) not in kernel.overloads and kernel.__module__.startswith("mini2d."):
            known, kinds = warmed_up().get(name_of(kernel)), [str(kind) for kind in signature]
            if kinds not in (known or []) and (place := _caller_in_package()):
                fault = f"gets {difference(kernel, [known[0], kinds])}" if known else "is never reached"
                left_out.append(f"{name_of(kernel)}, called from {place}, {fault}")
        return usual(kernel, signature)

    monkeypatch.setattr(Kernel, "compile", compile)
    return left_out


def _caller_in_package():
    """The line that set the compiler going, or None if a test called a kernel itself."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_COMPILER + _OUR_COMPILER):
            return f"{module}:{line}" if module.startswith("mini2d.") else None


if __name__ == "__main__":
    mini2d.warmup()
    kinds = {name_of(each): [list(map(str, types)) for types in each.signatures] for each in KERNELS}
    print(json.dumps(kinds))
