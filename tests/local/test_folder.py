"""The store's folder: private to its owner, and shared by commands that run at once."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.connectors.support import one_pipe
from tests.support.bench import at, run_cli
from tests.support.checking import write
from tidegate.backends.clocks import WallClock
from tidegate.backends.embedded.store import EmbeddedStore
from tidegate_ops.local.clock import saved_clock, set_clock, working_on
from tidegate_ops.local.presence import is_dev_running


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def at_once(*jobs):
    ready = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (ready.wait(), job())[1], jobs))


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    "command", [["stats"], ["advance", "1m"], ["--now", "2026-01-01", "failures", "in"]]
)
def test_the_folder_is_made_private_and_an_open_one_is_closed(tmp_path, open_umask, command):
    folder = write(tmp_path, one_pipe("http")) / ".tidegate"
    for _ in range(2):
        assert run_cli("-C", tmp_path, *command).code == 0
        assert (mode(folder), mode(folder / "store.sqlite")) == (0o700, 0o600)
        folder.chmod(0o755)
        (folder / "store.sqlite").chmod(0o644)


def test_several_can_make_the_store_at_once(tmp_path):
    for number in range(20):
        folder = tmp_path / str(number)
        at_once(*[lambda at=folder: EmbeddedStore(at, WallClock(), durable=False).close()] * 4)


def test_two_that_ask_whether_dev_is_running_do_not_take_each_other_for_it(tmp_path):
    (tmp_path / "dev.lock").touch()
    answers = at_once(*[lambda: any(is_dev_running(tmp_path) for _ in range(500))] * 4)
    assert answers == [False] * 4


def test_clocks_that_move_at_once_leave_the_latest_time(tmp_path):
    def move(step_ms):
        clock = saved_clock(tmp_path)
        for number in range(1, 101):
            clock.move_to(number * step_ms)

    set_clock(tmp_path, 0)
    at_once(lambda: move(1), lambda: move(1000))
    assert saved_clock(tmp_path).now_ms() == 100_000


def test_work_begins_at_the_time_that_another_command_has_reached(tmp_path):
    ours = set_clock(tmp_path, 1)
    saved_clock(tmp_path).move_to(5)
    with working_on(ours, to_move=False):
        assert ours.now_ms() == 5


def test_now_replaces_a_damaged_clock(project):
    bench = project(one_pipe("http"))
    (bench.root / ".tidegate/clock").write_text("")
    assert "set it again with --now" in run_cli("-C", bench.root, "stats").err
    assert bench.cli("--now", "2026-02-01", "stats").code == 0
    assert bench.clock.now_ms() == at("2026-02-01")
