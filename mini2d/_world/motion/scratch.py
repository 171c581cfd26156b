"""Working memory that waits for the next step. A large step would spend a sixth of its time on new pages."""

import numpy as np

from mini2d._arrays import Floats

_MOST_WORDS_KEPT = 1 << 24

_idle: list[Floats] = []


def borrow(words: int) -> Floats:
    try:
        buffer = _idle.pop()
    except IndexError:
        return np.empty(words)
    return buffer if len(buffer) >= words else np.empty(words + words // 4)


def give_back(buffer: Floats) -> None:
    if len(buffer) <= _MOST_WORDS_KEPT and len(_idle) < 2:
        _idle.append(buffer)
