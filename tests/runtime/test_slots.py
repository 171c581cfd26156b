"""A rare kernel is compiled when it is first called, and a failure to do so reaches the caller."""

import pytest

from mini2d._runtime import linking
from mini2d._runtime.compile import bare_kernel, compile_rare_kernels, rare


@rare
@bare_kernel
def halved(number: float) -> tuple[float, bool]:
    return number / 2, number > 10


@bare_kernel
def halved_if_large(number: float) -> float:
    return halved(number)[0] if number > 1 else number


@rare
@bare_kernel
def doubled(number: int) -> int:
    return 2 * number


@bare_kernel
def doubled_if_odd(number: int) -> int:
    return doubled(number) if number & 1 else number


def test_it_waits_for_its_first_call_and_outlasts_an_interrupt(monkeypatch, capsys):
    assert halved_if_large(0.5) == 0.5
    assert not halved.signatures
    for error, raised in ((KeyboardInterrupt, KeyboardInterrupt), (MemoryError, RuntimeError)):

        def fail(*_, error=error):
            raise error

        with monkeypatch.context() as patch, pytest.raises(raised):
            patch.setattr(linking.Kernel, "_address", fail)
            halved_if_large(6.0)
    assert "MemoryError" in capsys.readouterr().err
    assert halved_if_large(6.0) == 3
    assert len(halved.signatures) == 1


@pytest.mark.slow
def test_all_can_be_compiled_ahead():
    assert doubled_if_odd(2) == 2
    compile_rare_kernels()
    assert len(doubled.signatures) == 1
    assert doubled_if_odd(3) == 6
