import threading

import loky
import pytest

import mini2d
from mini2d._runtime import threads
from mini2d._runtime.threads import run_pieces, run_spans, spans


def test_the_thread_count_comes_from_the_call_then_the_environment(monkeypatch):
    monkeypatch.setenv("MINI2D_NUM_THREADS", "7")
    assert mini2d.get_num_threads() == 7
    mini2d.set_num_threads(3)
    assert mini2d.get_num_threads() == 3


def test_numbas_thread_count_serves_where_mini2d_has_none(monkeypatch):
    monkeypatch.delenv("MINI2D_NUM_THREADS", raising=False)
    for setting, expected in [("1", 1), ("5", 5), ("0", loky.cpu_count()), ("x", loky.cpu_count())]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
        assert mini2d.get_num_threads() == expected
    monkeypatch.setenv("MINI2D_NUM_THREADS", "7")
    assert mini2d.get_num_threads() == 7


def test_the_default_is_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: {0}, raising=False)
    for name in ("MINI2D_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert mini2d.get_num_threads() == 1


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("2", TypeError)]
)
def test_a_bad_thread_count_changes_nothing(count, error):
    mini2d.set_num_threads(3)
    with pytest.raises(error, match="thread"):
        mini2d.set_num_threads(count)
    assert mini2d.get_num_threads() == 3


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("MINI2D_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="MINI2D_NUM_THREADS"):
        mini2d.get_num_threads()


def test_pieces_run_at_the_same_time_and_come_back_in_order():
    mini2d.set_num_threads(3)
    meeting = threading.Barrier(3, timeout=30)
    assert run_pieces(lambda piece: (meeting.wait(), piece)[1], range(9)) == list(range(9))


def test_each_piece_is_taken_once():
    mini2d.set_num_threads(4)
    taken = []
    run_pieces(taken.append, range(20_000))
    assert sorted(taken) == list(range(20_000))


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failing_piece_raises_in_the_caller_and_leaves_the_pool_usable(error):
    def work(piece):
        if piece == 5:
            raise error

    mini2d.set_num_threads(3)
    with pytest.raises(error):
        run_pieces(work, range(50))
    assert run_pieces(abs, [-1, -2, -3]) == [1, 2, 3]


@pytest.mark.parametrize("count", [0, 9, 19, 20, 1001])
def test_spans_cover_the_range_once(count):
    assert [at for start, stop in spans(count, 10) for at in range(start, stop)] == list(range(count))


@pytest.mark.parametrize("count", [0, 1, 129, 10_000])
def test_paced_spans_cover_the_range_once(count):
    mini2d.set_num_threads(3)
    seen = []
    run_spans(lambda start, stop: seen.extend(range(start, stop)), count, 1000)
    assert sorted(seen) == list(range(count))
