"""Finds the kernels and signatures that the warm-up leaves out, and that a wheel would therefore lack."""

import functools
import json
import subprocess
import sys
import traceback

import mini2d
from mini2d._runtime.kernels import KERNELS, Kernel

_COMPILER = ("numba", "contextlib", "functools", __name__)
_OUR_COMPILER = tuple(f"mini2d._runtime.{name}" for name in ("compiler", "kernels"))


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


def _fault(kernel, signature):
    """How the warm-up fails to cover this signature, or None."""
    known, kinds = warmed_up().get(name_of(kernel), []), [str(kind) for kind in signature]
    if kinds in known or not kernel.__module__.startswith("mini2d."):
        return None
    return f"gets {difference(kernel, [known[0], kinds])}" if known else "is never reached"


def check_this_process():
    """For the end of a program that has made only public calls."""
    faults = [(name_of(each), _fault(each, types)) for each in KERNELS for types in each.signatures]
    left_out = [f"{name} {fault}" for name, fault in faults if fault]
    assert not left_out, "a wheel would compile these:\n" + "\n".join(left_out)


def watch(monkeypatch):
    """Returns a list that gains a line whenever the package needs a kernel that the warm-up leaves out."""
    left_out, usual = [], Kernel.compile
    warmed_up()

    def compile(kernel, signature):
        is_new = tuple(signature) not in kernel.overloads
        if is_new and (fault := _fault(kernel, signature)) and (place := _caller_in_package()):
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
