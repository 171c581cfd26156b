"""Working memory that waits for the next step. A large step would spend a sixth of its time on new pages."""

import numpy as np

from mini2d._arrays import Floats

_MOST_WORDS_KEPT = 1 << 24

_LINE = 8  # words in a cache line

_idle: list[Floats] = []


def _aligned(words: int) -> Floats:
    """Words that start on a cache line, so that no link and no row of a batch straddles two."""
    buffer = np.empty(words + _LINE)
    return buffer[-(buffer.ctypes.data // 8) % _LINE :]


def borrow(words: int) -> Floats:
    try:
        buffer = _idle.pop()
    except IndexError:
        return _aligned(words)
    return buffer if len(buffer) >= words else _aligned(words + words // 4)


def give_back(buffer: Floats) -> None:
    if len(buffer) <= _MOST_WORDS_KEPT and len(_idle) < 2:
        _idle.append(buffer)
