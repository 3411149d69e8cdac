"""`dev`'s pick-up of edits. tests/integration/test_dev_process.py runs the command itself."""

import pytest

from tests.sources.support import one_pipe
from tidegate_ops.local.dev import Dev
from tidegate_ops.local.watching import Watcher


def test_an_edit_is_taken_once_it_is_whole_and_has_no_mistakes(project):
    bench, told = project(one_pipe("http")), []
    dev = Dev(bench.host, Watcher(bench.root), told.append)

    def source_after_a_beat():
        dev.beat()
        return bench.rt.project.pipes["in"].source.type

    bench.write({"tidegate.yaml": one_pipe("http", "colour: red")})
    assert [source_after_a_beat() for _ in range(3)] == ["http"] * 3
    [complaint] = told
    assert "colour" in complaint
    bench.write({"tidegate.yaml": one_pipe("sqs")})
    assert [source_after_a_beat() for _ in range(3)] == ["http", "sqs", "sqs"]
    assert len(told) == 2


@pytest.mark.parametrize(
    ("name", "is_code"),
    [
        ("jobs.py", True),
        ("sql/daily/total.sql", True),
        ("scripts/load.sh", True),
        ("exports/orders.csv", False),
        (".venv/bin/activate.sh", False),
    ],
)
def test_only_the_projects_own_code_is_watched(tmp_path, name, is_code):
    watcher = Watcher(tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("new")
    assert [watcher.has_changed() for _ in range(3)] == [False, is_code, False]


def test_dev_has_no_clock_but_the_wall(project):
    printed = project(one_pipe("http")).cli("--now", "2026-01-01", "dev")
    assert (printed.code, "wall clock" in printed.err) == (2, True)
