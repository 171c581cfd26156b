"""Tells a person who is waiting that the compiler is at work."""

import contextlib
import os
import sys

_NOTICE = (
    "mini2d: compiling for this machine, which takes some seconds and is kept for later runs. "
    "`mini2d warmup` does it all at once; MINI2D_QUIET=1 hides this line."
)

_is_due = True


def withhold_notice() -> None:
    """For a caller that shows progress in its own way."""
    global _is_due
    _is_due = False


def announce_compile() -> None:
    """Once, and only in a terminal or a notebook: logs and pipes stay clean."""
    if not _is_due or os.environ.get("MINI2D_QUIET", "") not in ("", "0"):
        return
    withhold_notice()
    with contextlib.suppress(AttributeError, OSError, ValueError):  # a windowed program has no standard error
        if sys.stderr.isatty() or _is_notebook():
            print(_NOTICE, file=sys.stderr, flush=True)


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
