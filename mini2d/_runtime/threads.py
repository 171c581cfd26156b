"""A thread pool for kernels that release the GIL.

numba's own `parallel=True` kills forked children or aborts on concurrent calls, so it is not used.
Work is cut into pieces by its size and never by the thread count, which keeps results identical.
"""

import operator
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mini2d._runtime.cores import usable_cores

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_SECONDS_PER_STRIDE = 0.05

_requested: int | None = None
_inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_workers: list[threading.Thread] = []


def _forget_workers() -> None:
    global _inbox
    _inbox = queue.SimpleQueue()
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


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
    return int(setting) if setting.isdecimal() and int(setting) > 0 else usable_cores()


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
    untaken = iter(range(len(pieces)))

    def take_pieces(busy: Any) -> None:
        with busy:
            try:
                while not failures and (index := next(untaken, None)) is not None:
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
