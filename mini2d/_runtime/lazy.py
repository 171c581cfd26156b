"""Locks and build-once values that are safe among threads and after a fork."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class ProcessLock:
    """A lock for each process, since a fork may copy a lock while a thread that it leaves behind holds it."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())


class Lazy(Generic[Value]):
    """A value that the first thread to ask for it makes."""

    def __init__(self) -> None:
        self._value: Value | None = None
        self._lock = ProcessLock()

    def get(self, make: Callable[[], Value]) -> Value:
        if self._value is None:
            with self._lock():
                if self._value is None:
                    self._value = make()
        return self._value
