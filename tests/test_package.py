"""Promises about the package as a whole."""

import ast
import subprocess
import sys
from pathlib import Path

import public_api
import pytest

import mini2d

SOURCE = Path(mini2d.__file__).parent
LAYERS = [
    "_migration _runtime",
    "_inputs",
    "_results scenes",
    "_geometry",
    "_spatial",
    "_search",
    "_collision",
    "_dynamics",
    "_character",
    "_world",
    "_jit",
    "jit dask _startup",
    "io",
    "_viz",
    "demo",
    "_cli",
    "__main__ __init__",
]


def in_a_fresh_process(code):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parent
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_public_names_and_signatures_are_the_pinned_ones():
    """A change to the API shows in review, as a change to tests/public_api.txt."""
    assert sorted(public_api.lines()) == sorted(public_api.pinned()), "run python tests/support/public_api.py"


def test_imports_point_one_way():
    height = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
    upward = []
    for file in SOURCE.rglob("*.py"):
        own = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mini2d."):
                used = node.module.split(".")[1]
                if used != own and height[used] >= height[own]:
                    upward.append(f"{file.relative_to(SOURCE)} imports {node.module}")
    assert upward == []


def test_the_first_pairs_import_only_what_they_need():
    code = "import mini2d, sys; mini2d.overlap_pairs([[0, 0]]); print(*sys.modules)"
    loaded = in_a_fresh_process(code)
    assert not {
        "matplotlib",
        "pygame",
        "mini2d._world",
        "mini2d._search.index",
        "mini2d._spatial.table",
    } & set(loaded)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    "call",
    [
        "mini2d.overlap_pairs(pile)",
        "mini2d.overlap_pairs(pile, pile)",
        "mini2d.Broadphase(pile).collect(pile, layer=2, mask=1)",
        "mini2d.BVH(pile).pairs()",
        "mini2d.Grid(pile).query(pile)",
        "mini2d.neighbors(mini2d.scenes.points(10**6), 1e6)",
        "world = mini2d.World(); world.add_circles(pile, 1); world.step(0.01)",
    ],
)
def test_a_million_coincident_bodies_are_refused_under_a_memory_cap(call):
    code = f"""
import resource, numpy, mini2d
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
mini2d.set_num_threads(2)
pile = numpy.ones((10**6, 2))
try:
    {call}
except mini2d.TooManyPairs as error:
    print(error)
"""
    assert "max_pairs=100,000,000" in in_a_fresh_process(code)
