"""A thread pool for kernels that release the GIL, and the guards for threads, forks and Ctrl-C.

numba's own `parallel=True` kills forked children or aborts on concurrent calls, so it is not used.
Work is cut into pieces by its size and never by the thread count, which keeps results identical.
"""

import collections
import contextlib
import functools
import logging  # noqa: F401  (see `register_at_fork` below)
import operator
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")
Value = TypeVar("Value")

_SECONDS_PER_STRIDE = 0.05

_requested: int | None = None
_inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_workers: list[threading.Thread] = []

_loading: list[int] = []  # the threads inside `delaying_forks`, once for each level of nesting
_loading_changed = threading.Condition()
_interrupts: list[Callable[[], object]] = []  # Ctrl-Cs that wait to be delivered


def set_num_threads(n: int | None) -> None:
    """Let large jobs use up to `n` threads. Results are the same for every `n`.

    `None` restores the default: `MINI2D_NUM_THREADS` or else `NUMBA_NUM_THREADS` if one is set, or the
    cores that the process may use, within its container's CPU quota.
    """
    global _requested
    if n is not None:
        if isinstance(n, bool) or not hasattr(n, "__index__"):
            raise TypeError(f"n is {n!r}; give a whole number of threads")
        if (n := operator.index(n)) < 1:
            raise ValueError(f"n is {n}; give at least 1 thread")
    _requested = n


def get_num_threads() -> int:
    """The number of threads that large jobs use."""
    if _requested is not None:
        return _requested
    if setting := os.environ.get("MINI2D_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"MINI2D_NUM_THREADS is {setting!r}; set it to a whole number of at least 1")
        return int(setting)
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()  # a bad one is numba's to report
    return int(setting) if setting.isdecimal() and int(setting) > 0 else _usable_cores()


@functools.cache
def _usable_cores() -> int:
    with delaying_forks():
        import loky

    return loky.cpu_count()


def _serve(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()


def _hire(count: int) -> int:
    """Start workers until there are `count`, and say how many of them there are."""
    while len(_workers) < count:
        worker = threading.Thread(target=_serve, args=(_inbox,), name="mini2d", daemon=True)
        try:
            worker.start()
        except RuntimeError:  # out of threads, or shutting down: the caller does the work
            break
        _workers.append(worker)
    return min(count, len(_workers))


def run_pieces(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`[work(piece) for piece in pieces]`, shared between the caller and the pool.

    A piece should take from about 0.3 ms, to repay the hand-over, to 0.3 s, since Ctrl-C waits for it.
    """
    helpers = min(len(pieces), get_num_threads()) - 1 if len(pieces) > 1 else 0
    if helpers == 0:
        return [work(piece) for piece in pieces]

    results: list[Any] = [None] * len(pieces)
    failures: list[BaseException] = []
    untaken = collections.deque(range(len(pieces)))

    def next_index() -> int | None:
        try:
            return untaken.popleft()  # which is atomic, with the GIL or without
        except IndexError:
            return None

    def take_pieces(busy: Any) -> None:
        with busy:
            try:
                while not failures and (index := next_index()) is not None:
                    results[index] = work(pieces[index])
            except BaseException as failure:
                failures.append(failure)

    locks = [threading.Lock() for _ in range(_hire(helpers))]
    for lock in locks:
        _inbox.put(lambda lock=lock: take_pieces(lock))  # type: ignore[misc]
    take_pieces(threading.Lock())
    # A worker that has not started yet will find nothing left, so only busy ones are waited for.
    for lock in locks:
        with lock:
            pass
    if failures:
        raise failures[0]
    return results


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into even (start, stop) spans of `size` to twice that, or one shorter span."""
    pieces = count // size
    if pieces < 2:
        return [(0, count)]
    return [(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]


def run_spans(work: Callable[[int, int], object], count: int, size: int) -> None:
    """Call `work(start, stop)` until `range(count)` is covered, handing threads about `size` at a time.

    For queries whose cost is unknown: the calls are sized by the clock, so that Ctrl-C is soon heard.
    The result must not depend on where the range is cut.
    """
    stride, stopped = 1 + size // 16, False

    def pace(span: tuple[int, int]) -> None:
        nonlocal stride, stopped
        start, stop = span
        try:
            while start < stop and not stopped:
                end, began = min(start + stride, stop), time.perf_counter()
                work(start, end)
                stride = 1 + int((end - start) * _SECONDS_PER_STRIDE / (time.perf_counter() - began + 1e-6))
                start = end
        except BaseException:
            stopped = True  # or the other threads would finish their spans first
            raise

    try:
        run_pieces(pace, spans(count, size))
    finally:
        stopped = True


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


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """Make a fork in another thread wait for this block.

    Imports and numba's compiler hold locks, which a child would inherit with no thread to release them.
    """
    thread = threading.get_ident()
    try:
        with _loading_changed:
            _loading.append(thread)
        yield
    finally:
        with _loading_changed, contextlib.suppress(ValueError):  # Ctrl-C may have come before the append
            _loading.remove(thread)
            _loading_changed.notify_all()


def _before_fork() -> None:
    _loading_changed.acquire()  # and held across the fork, so that no thread starts to load
    _loading_changed.wait_for(lambda: set(_loading) <= {threading.get_ident()})


def _after_fork_in_child() -> None:
    global _inbox
    _loading_changed.release()
    _inbox = queue.SimpleQueue()
    _workers.clear()
    _usable_cores.cache_clear()  # a worker process may be pinned to some cores


# The hook that is registered last runs first. Ours must run before that of `logging`, which takes a lock that
# the compiler needs to finish.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_loading_changed.release, after_in_child=_after_fork_in_child
    )


@contextlib.contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back until `deliver_interrupt` is called or the block ends.

    The compiler spends much of its time in finalisers and in callbacks from LLVM, where Python would
    print a `KeyboardInterrupt` and carry on.
    """
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(handler) or isinstance(handler, _Deferral):
        yield
        return
    try:
        signal.signal(signal.SIGINT, _Deferral(handler))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver_interrupt()


class _Deferral:
    """A signal handler that puts off the call of another."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self._handler = handler

    def __call__(self, number: int, frame: Any) -> None:
        _interrupts[:] = [functools.partial(self._handler, number, frame)]


def deliver_interrupt() -> None:
    """Run the handler of a Ctrl-C that was held back. By default it raises `KeyboardInterrupt`."""
    if _interrupts and threading.current_thread() is threading.main_thread():
        _interrupts.pop()()
