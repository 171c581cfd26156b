"""Answers still come when numba is switched off, or lacks what the usual way needs."""

import pytest
from processes import TINY_JOB, run_python

pytestmark = pytest.mark.slow

# One of each kind of function, with a struct, vectors, numba's own library and a cast to an annotation.
KERNELS = """
import numba, numpy as np
from mini2d._runtime.compile import bare_kernel, inline, kernel, part, pasted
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
"""


@pytest.fixture
def script(tmp_path):
    def run(preamble, code=KERNELS, **settings):
        (tmp_path / "toy.py").write_text(code)
        (tmp_path / "script.py").write_text(f"{preamble}\nimport toy")
        return run_python(tmp_path, tmp_path / "script.py", **settings)

    return run


def test_with_the_jit_off_only_the_users_code_is_interpreted(script):
    assert script("", KERNELS + TINY_JOB, NUMBA_DISABLE_JIT="1") == (["-3 False", "[3.0]"], "")


@pytest.mark.parametrize(
    ("damage", "is_jit_on"),
    [
        ("from numba.core import compiler; del compiler.CompileResult._rebuild", True),
        ("import numba, sys; sys.modules['numba.misc.appdirs'] = None", False),
        ("from numba.core import compiler; compiler.CompileResult._reduce = lambda: None", True),
        ("from mini2d._runtime.compiler import lowering; lowering.analysis = object()", True),
    ],
)
def test_a_missing_internal_costs_only_speed(script, damage, is_jit_on):
    out, err = script(damage, KERNELS + TINY_JOB, NUMBA_DISABLE_JIT=str(int(not is_jit_on)))
    assert out == [f"-3 {is_jit_on}", "[3.0]"]
    assert "RuntimeWarning: mini2d" in err
