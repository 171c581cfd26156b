"""The one build step that pyproject.toml cannot express: compiling every kernel into the wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

WANTS_KERNELS = os.environ.get("MINI2D_SKIP_KERNELS", "") in ("", "0")

# Any other of numba's settings would make kernels that fit no ordinary run.
KEPT_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_NUM_THREADS")


class BuildWithKernels(build_py):
    def run(self) -> None:
        if self.editable_mode:
            super().run()
            return
        package = Path(self.build_lib, "mini2d").resolve()
        shutil.rmtree(package, ignore_errors=True)  # or what an earlier build left would go into the wheel
        super().run()
        if WANTS_KERNELS and not compile_kernels(package):
            shutil.rmtree(package / "kernels", ignore_errors=True)
            self.warn(
                "mini2d's kernels could not be compiled, for the reason above. The package works without "
                "them, and compiles them on first use. Run `mini2d warmup` to do that at once."
            )


def compile_kernels(package: Path) -> bool:
    """Have the copy of the package that goes into the wheel build its own bundle."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("NUMBA_") or name in KEPT_SETTINGS
    }
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    search_path = [str(package.parent), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    command = [
        sys.executable,
        "-c",
        "from mini2d._startup.precompile import build_in_place; build_in_place()",
    ]
    return subprocess.run(command, cwd=package.parent, env=environment).returncode == 0


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        """Kernels are machine code, so the wheel is tagged for its Python and platform."""
        return WANTS_KERNELS


setup(cmdclass={"build_py": BuildWithKernels}, distclass=PlatformDistribution)
