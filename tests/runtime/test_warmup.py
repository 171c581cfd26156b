"""A wheel holds what the warm-up reaches, so the warm-up must reach everything.

While these tests are part of a run, a fixture in conftest.py also fails any other test in which the package
calls a kernel with types that the warm-up does not use.
"""

import importlib
import pkgutil

import kernel_guard
import numpy as np
import pytest
from kernel_guard import difference, name_of, warmed_up

import mini2d
from mini2d._runtime import cache
from mini2d._runtime.kernels import KERNELS, kernel
from mini2d._startup.warmup import STAGES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kernels():
    for module in pkgutil.walk_packages(mini2d.__path__, "mini2d."):
        if not module.name.startswith(("mini2d.demo", "mini2d.__main__", "mini2d._startup.hook")):
            importlib.import_module(module.name)
    return {name_of(each): each for each in KERNELS if each.__module__.startswith("mini2d.")}


def test_the_warm_up_reaches_every_kernel(kernels):
    left_out = [name for name in kernels if not warmed_up().get(name)]
    assert not left_out, "add calls to mini2d/_startup/warmup.py that reach:\n" + "\n".join(left_out)


def test_each_kernel_has_one_signature(kernels):
    doubled = [
        f"{name} gets {difference(kernels[name], signatures)}"
        for name, signatures in warmed_up().items()
        if len(signatures) > 1
    ]
    assert not doubled, "cast the arguments of:\n" + "\n".join(doubled)


def test_no_kernel_takes_a_vector():
    """Code for a baseline processor may call code for this one, and they pass vectors differently."""
    assert [name for name, signatures in warmed_up().items() if "Vector(" in str(signatures)] == []


def test_progress_is_reported_before_each_stage():
    calls = []
    mini2d.warmup(lambda *call: calls.append(call))
    assert calls == [(done, len(STAGES), name) for done, name in enumerate(STAGES)]


@pytest.fixture
def stages_run(monkeypatch, tmp_path):
    """As in a new process with no bundle and an empty cache. Its only stage plays a frame of its own."""
    mini2d.warmup()
    runs = []
    monkeypatch.setattr("mini2d._startup.warmup.STAGES", {"a": lambda: runs.append(mini2d.World().step(1))})
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_manifests", dict)
    monkeypatch.setattr(cache, "is_first_frame_due", True)
    monkeypatch.delenv("MINI2D_LAZY")
    cache.make_cache_folder()
    return runs


@pytest.mark.parametrize(
    "frame",
    [
        lambda world, ball: world.step(1),
        lambda world, ball: world.advance(0.1),
        lambda world, ball: world.collide(),
        lambda world, ball: world.move_and_slide(ball, (1, 0)),
    ],
    ids=["step", "advance", "collide", "move_and_slide"],
)
def test_a_game_compiles_everything_before_its_first_frame_and_only_once(frame, stages_run):
    world = mini2d.World()
    ball = world.add_circles((0, 0), 1)
    assert stages_run == []
    frame(world, ball)
    assert len(stages_run) == 1
    cache.is_first_frame_due = True  # as in the next process
    frame(world, ball)
    assert len(stages_run) == 1


@pytest.mark.parametrize("reason", ["the bundle fits", "it is turned off"])
def test_a_first_frame_needs_no_warm_up(reason, stages_run, monkeypatch):
    if reason == "the bundle fits":
        monkeypatch.setattr(cache, "bundle_misfit", lambda: None)
    else:
        monkeypatch.setenv("MINI2D_LAZY", "1")
    mini2d.World().step(1)
    assert stages_run == []


def test_an_interrupted_warm_up_is_taken_up_by_the_next_frame(stages_run):
    with pytest.raises(ZeroDivisionError):
        mini2d.warmup(lambda *_: 1 / 0)
    mini2d.World().step(1)
    assert len(stages_run) == 1


@pytest.mark.parametrize(
    ("known", "fault"),
    [([], "is never reached"), ([["int64", "int64"]], "gets factor as int64 and as float32")],
)
def test_the_guard_names_what_is_left_out(known, fault, monkeypatch, tmp_path):
    toy = {"__name__": "mini2d.scenes"}
    exec("def scaled(x, factor): return x * factor\ndef call(kernel, factor): return kernel(3, factor)", toy)
    scaled = kernel(toy["scaled"])
    KERNELS.remove(scaled)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_guard, "warmed_up", lambda: {"mini2d.scenes.scaled": known})
    left_out = kernel_guard.watch(monkeypatch)
    assert toy["call"](scaled, np.float32(2)) == 6
    assert left_out == [f"mini2d.scenes.scaled, called from mini2d.scenes:2, {fault}"]
