"""Compiling and loading leave the rest of the program alone: its threads, children, settings and Ctrl-C."""

import gc
import os
import signal
import threading

import numba
import pytest
from llvmlite import binding
from processes import TINY_JOB, run_python

from mini2d._runtime import compiler, structs
from mini2d._runtime.kernels import kernel

# One of each kind of function, with a struct, vectors, numba's own library and a cast to an annotation.
KERNELS = """
import numba, numpy as np
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part, pasted
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import Floats
from mini2d._runtime.vector import bits, load

@struct
class State(Struct):
    values: Floats

@inline
def above(values, least):
    return bits(load(values, 0, 4) > least)

@part
def larger(state):
    print(len(state.values))
    return above(state.values, 1.0)

@pasted
def halved(number):
    return number >> 1

@bare_kernel
def lowered(number: int, values):
    return halved(number) - len(values)

@kernel
def answer(state):
    return max(lowered(larger(state), np.empty(9)), -7)

print(answer(State(values=np.arange(4.0))), hasattr(numba.njit(lambda: 0), "py_func"))
print(len(answer.stats.cache_hits))
"""

# A thread stops inside `{pause}`, the main thread forks, and the child does the same job.
FORK = """
import importlib._bootstrap, os, signal, sys, threading, time
import mini2d, numpy
from mini2d._runtime import cache

def job():
    return mini2d.Hits(numpy.array([0, 1], "i8"), numpy.zeros(1, "i8"), 1).sum([3.0])[0]

def pausing(*arguments, usual={pause}):
    if not is_inside.is_set():
        is_inside.set()
        time.sleep(0.3)
    return usual(*arguments)

{pause}, is_inside = pausing, threading.Event()
signal.alarm(120)
threading.Thread(target=job).start()
is_inside.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(job()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """One that neither this process nor its cache has seen."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return kernel(lambda number: number + 1)


def before_each_call(monkeypatch, owner, name, action):
    usual = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (action(), usual(*arguments))[1])


@pytest.mark.slow
def test_with_the_jit_off_only_the_users_code_is_interpreted(tmp_path):
    (tmp_path / "toy.py").write_text(KERNELS)
    (tmp_path / "script.py").write_text("import toy" + TINY_JOB)
    for cache_hits in ("0", "1"):
        out, _ = run_python(tmp_path, tmp_path / "script.py", NUMBA_DISABLE_JIT="1")
        assert out == ["4", "-3 False", cache_hits, "[3.0]"]


def test_other_threads_keep_the_collector_and_their_jit_setting(fresh_kernel, monkeypatch):
    seen = set()

    def look():
        seen.add((gc.isenabled(), hasattr(numba.njit(lambda: 0), "py_func")))

    def look_from_another_thread():
        thread = threading.Thread(target=look, daemon=True)
        thread.start()
        thread.join(30)

    numba.njit(lambda: 0)()  # numba imports its library now, while its JIT is on
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    before_each_call(monkeypatch, compiler._Library, "finalize", look_from_another_thread)
    assert fresh_kernel(1) == 2
    assert seen == {(True, False)}
    assert type(numba.config.DISABLE_JIT) is int


@pytest.mark.parametrize(
    ("owner", "name"),
    [(binding.ExecutionEngine, "_find_module_ptr"), (compiler.Pipeline, "define_pipelines")],
    ids=["in a callback from LLVM", "before the passes"],
)
def test_ctrl_c_during_a_compile_is_raised_and_the_kernel_still_works(fresh_kernel, monkeypatch, owner, name):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    numba.njit(lambda: 0)()  # so that numba's own runtime is compiled already
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            before_each_call(patch, owner, name, lambda: signal.raise_signal(signal.SIGINT))
            fresh_kernel(1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, usual)
    assert fresh_kernel(1) == 2


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.parametrize("pause", ["cache.read", "importlib._bootstrap._load_unlocked"])
def test_a_child_forked_while_another_thread_loads_does_not_deadlock(pause, tmp_path):
    for _ in ("while it compiles", "while it loads"):
        assert run_python(tmp_path, "-c", FORK.format(pause=pause))[0] == ["3"]


@pytest.mark.parametrize("offset", ["_DATA", "_SHAPE"])
def test_an_unknown_layout_of_objects_is_refused(offset, monkeypatch):
    monkeypatch.setattr(structs, offset, getattr(structs, offset) + 8)  # for the shape, that is the strides
    with pytest.raises(ImportError, match="numpy"):
        structs._check_offsets()
