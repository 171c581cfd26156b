"""The line that tells a waiting person about the compiler."""

import sys
from types import SimpleNamespace

import pytest
from processes import TINY_JOB, run_python

from mini2d._runtime import notice


@pytest.fixture(autouse=True)
def _not_yet_shown(monkeypatch):
    monkeypatch.setattr(notice, "_is_due", True)
    monkeypatch.delenv("MINI2D_QUIET", raising=False)


@pytest.mark.parametrize(
    ("place", "quiet", "lines"),
    [("terminal", "", 1), ("notebook", "", 1), ("pipe", "", 0), ("terminal", "1", 0), ("terminal", "0", 1)],
)
def test_it_is_shown_once_where_a_person_waits(place, quiet, lines, monkeypatch, capsys):
    shell = SimpleNamespace(kernel=object()) if place == "notebook" else None
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.setenv("MINI2D_QUIET", quiet)
    notice.announce_compile()
    notice.announce_compile()
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), err.count("MINI2D_QUIET")) == ("", lines, lines)


def test_a_program_without_standard_error_goes_on(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    notice.announce_compile()


@pytest.mark.slow
def test_only_a_run_that_compiles_says_so(tmp_path):
    code = "import sys; sys.stderr.isatty = lambda: True" + TINY_JOB
    assert [run_python(tmp_path, "-c", code)[1].count("compiling") for _ in range(2)] == [1, 0]
