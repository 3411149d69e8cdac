"""A redrive from a console that is already running uses the project as it is saved."""

import os
import py_compile
from dataclasses import replace

import pytest

from tests.connectors.support import counts, landed, one_pipe
from tests.console.conftest import Browser
from tidegate.operations import deployed
from tidegate_ops.console.app import Console
from tidegate_ops.console.background import DeployedStack
from tidegate_ops.local.code import use_code
from tidegate_ops.project_file import load_project

REDRIVE = "/api/pipes/in/redrive"
STEPS = """
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).with_name("lib")))

import aside
from a.b.c import deep

def step(event):
    if not Path(__file__).with_name("go").exists():
        raise ValueError("not yet")
    event["data"]["value"] = ["old", deep.WORD, aside.WORD]
    return event
"""
FILES = {"steps.py": STEPS, "a/b/c/deep.py": "WORD = 'old'", "lib/aside.py": "WORD = 'old'"}
PROJECT = one_pipe("kafka", pipe="transform: [{python: 'steps:step'}]")


@pytest.fixture
def bench(project, monkeypatch):
    """With one quarantined record, and the code imported."""
    monkeypatch.syspath_prepend("nowhere")  # so that sys.path is restored
    bench = project(PROJECT, files={**FILES, "one": "1"})
    use_code(bench.root)
    bench.cli("send", "in", bench.root / "one")
    assert counts(bench)["quarantined"] == 1
    bench.write({"go": ""})
    return bench


def edit_unseen(path):
    """Keeps the size and the time, and leaves bytecode that Python would take for current."""
    py_compile.compile(path)
    status = path.stat()
    path.write_text(path.read_text().replace("old", "new"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def values(bench):
    return [event["data"]["value"] for event in landed(bench)]


@pytest.mark.parametrize("edited", FILES)
def test_an_edit_to_any_module_is_run(bench, edited):
    browser = Browser(bench, Console.local(bench.host))
    browser.post(REDRIVE, dry_run=True)
    edit_unseen(bench.root / edited)
    browser.post(REDRIVE)
    assert values(bench) == [["new" if name == edited else "old" for name in FILES]]


def test_an_edit_to_the_project_file_is_run(bench):
    browser = Browser(bench, Console.local(bench.host))
    bench.write({"tidegate.yaml": one_pipe("kafka")})
    browser.post(REDRIVE)
    assert values(bench) == [1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("tidegate.yaml", one_pipe("kafka", "colour: red"), "colour"), ("steps.py", "def (", "steps")],
)
def test_a_mistake_refuses_the_redrive_and_nothing_else(bench, name, text, cause):
    browser = Browser(bench, Console.local(bench.host))
    bench.write({name: text})
    assert cause in browser.post(REDRIVE, 409)["error"]
    browser.post("/api/pipes/in/disable")
    assert (values(bench), counts(bench)["quarantined"]) == ([], 1)


def test_on_a_stack_it_is_the_latest_deployment_and_the_folders_code(bench):
    stack = DeployedStack(replace(bench.rt, stack="prod"))
    browser = Browser(bench, Console(lambda: stack.rt, stack.reload))
    edit_unseen(bench.root / "steps.py")
    bench.write({"tidegate.yaml": PROJECT.replace("events/,", "events/, content: $.data.value,")})
    deployed.reconcile(replace(stack.rt, project=load_project(bench.root)))
    browser.post(REDRIVE)
    assert landed(bench) == [["new", "old", "old"]]
