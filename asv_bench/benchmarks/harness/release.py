"""The last release under the name `released`, so that one process can race it against the working copy.

It is taken from the clone's history, and kept with its kernels in `asv_bench/.asv`.
"""

import importlib
import io
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

COMMIT = "06ded006a3ebc69e6e6c196966f63513b2402d71"
_ROOT = Path(__file__).resolve().parents[3]
_HOME = _ROOT / "asv_bench" / ".asv" / f"release-{COMMIT[:7]}"


def load():
    """The released package, set to one thread."""
    if not (_HOME / "released").is_dir():
        _unpack()
    if str(_HOME) not in sys.path:
        sys.path.append(str(_HOME))
    released = importlib.import_module("released")
    released.set_num_threads(1)
    return released


def _unpack():
    packed = subprocess.check_output(["git", "archive", "--format=zip", f"{COMMIT}:mini2d"], cwd=_ROOT)
    _HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_HOME) as folder, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        draft = Path(folder, "released")
        archive.extractall(draft)
        for path in draft.rglob("*.py"):
            # This also renames linker symbols, which a process shares.
            path.write_bytes(re.sub(rb"\bmini2d", b"released", path.read_bytes()))
        draft.rename(_HOME / "released")
