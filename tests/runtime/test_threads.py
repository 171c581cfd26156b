import threading

import pytest

import mini2d
from mini2d._runtime import cores
from mini2d._runtime.threads import run_pieces, run_spans, spans


def test_the_thread_count_comes_from_the_call_then_the_environment(monkeypatch):
    monkeypatch.setenv("MINI2D_NUM_THREADS", "7")
    assert mini2d.get_num_threads() == 7
    mini2d.set_num_threads(3)
    assert mini2d.get_num_threads() == 3


def test_numbas_thread_count_serves_where_mini2d_has_none(monkeypatch):
    monkeypatch.delenv("MINI2D_NUM_THREADS", raising=False)
    for setting, expected in [("1", 1), ("5", 5), ("0", cores.usable_cores()), ("x", cores.usable_cores())]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
        assert mini2d.get_num_threads() == expected
    monkeypatch.setenv("MINI2D_NUM_THREADS", "7")
    assert mini2d.get_num_threads() == 7


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "800000 100000"}, 3),
        ("0::/seen/from/the/host", {"cpu.max": "400000 100000"}, 4),
        (
            "3:memory:/\n2:cpu,cpuacct:/a",
            {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100\n"},
            3,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100\n"}, 64),
        ("nonsense", {}, 64),
    ],
)
def test_the_default_stays_within_a_containers_quota(membership, files, expected, tmp_path, monkeypatch):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_quota", cores._quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    for name in ("MINI2D_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert mini2d.get_num_threads() == expected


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
