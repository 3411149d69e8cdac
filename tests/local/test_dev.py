"""`dev`'s pick-up of edits. tests/integration/test_dev_process.py runs the command itself."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.connectors.support import one_pipe
from tests.support.flows import send_unordered
from tidegate.runtime.usercode import find_function
from tidegate_ops.local.code import forget_code, use_code
from tidegate_ops.local.dev import Dev
from tidegate_ops.local.watcher import Watcher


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


def test_included_files_are_followed_as_they_come_change_and_go(project):
    main = "name: shop\ninclude: [teams/**/*.yaml]"
    bench = project(main, files={"teams/a.yaml": ""})
    dev, path = Dev(bench.host, Watcher(bench.root), print), "teams/in/a/deep/one.yaml"

    def workflows_after_two_beats():
        dev.beat()
        dev.beat()
        return list(bench.rt.project.workflows)

    for name in ("new", "edited"):
        bench.write({path: f"workflows: {{{name}: {{nodes: {{a: {{shell: date}}}}}}}}"})
        assert workflows_after_two_beats() == [name]
    (bench.root / path).unlink()
    assert workflows_after_two_beats() == []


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


DEEP = """
name: shop
pipes:
  in:
    source: {type: sqs}
    to: [{function: "jobs:push"}]
workflows:
  w: {nodes: {a: {shell: {file: a/b/c/load.bash}}}}
"""
DEEP_FILES = {
    "jobs.py": "from a.b.c import deep\n\ndef push(batch):\n    deep.push()\n",
    "a/b/c/deep.py": "def push():\n    pass\n",
    "a/b/c/load.bash": "echo 1",
}


@pytest.mark.parametrize("name", ["a/b/c/deep.py", "a/b/c/load.bash"])
def test_a_file_at_any_depth_is_watched_once_it_is_named_or_imported(project, name):
    bench, told = project(DEEP, files=DEEP_FILES), []
    use_code(bench.root)
    dev = Dev(bench.host, Watcher(bench.root), told.append)
    find_function(bench.root, "jobs:push")
    for edits in range(3):
        for _ in range(4):
            dev.beat()
        assert len(told) == edits
        find_function(bench.root, "jobs:push")
        bench.write({name: DEEP_FILES[name] + "\n" * (edits + 1)})


def test_a_function_that_was_just_edited_is_called_as_it_is_saved(project):
    bench = project(DEEP, files=DEEP_FILES)
    use_code(bench.root)
    dev = Dev(bench.host, Watcher(bench.root), lambda message: None)
    find_function(bench.root, "jobs:push")
    os.mkfifo(called := bench.root / "called")
    bench.write({"a/b/c/deep.py": f"def push():\n    open('{called}', 'w').write('new')\n"})
    dev.start()
    send_unordered(bench, [1], pipe="in")
    with ThreadPoolExecutor(1) as reader:
        read = reader.submit(called.read_text)
        try:
            assert read.result(timeout=60) == "new"
        finally:
            if not read.done():
                called.write_text("")
            dev.stop()


def test_a_library_in_the_projects_folder_is_not_imported_twice(tmp_path, monkeypatch):
    (tmp_path / "vendor/vendored-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "vendor/vendored.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "vendor")
    use_code(tmp_path)
    library = importlib.import_module("vendored")
    forget_code()
    assert sys.modules.pop("vendored") is library
