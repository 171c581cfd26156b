import os
from pathlib import Path

import kernel_guard
import pytest
from hypothesis import HealthCheck, settings

import mini2d

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=int(os.environ.get("MINI2D_EXAMPLES", 5000)), **_COMMON)
settings.load_profile("quick")

os.environ["MINI2D_QUIET"] = "1"  # what a test prints must not depend on the kernel cache
os.environ["MINI2D_LAZY"] = "1"  # a test compiles only what it needs


@pytest.fixture(scope="session")
def data():
    """The folder of third-party data sets, which the repository does not carry."""
    folder = Path(os.environ.get("MINI2D_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set MINI2D_DATA to the folder of real data sets")
    return folder


@pytest.fixture(scope="session")
def is_guarding_kernels(request):
    """The guard needs every kernel compiled, so a run of a few test files goes without it."""
    return any(item.path.name == "test_warmup.py" for item in request.session.items)


@pytest.fixture(autouse=True)
def _needs_only_the_wheels_kernels(request, is_guarding_kernels):
    if not is_guarding_kernels or request.node.path.name == "test_warmup.py":
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        left_out = kernel_guard.watch(patch)
        yield
    assert not left_out, "a wheel would compile these (the warm-up's types come first):\n" + "\n".join(
        left_out
    )


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    mini2d.set_num_threads(None)
