"""The test client, and the example that uses it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checking import write
from tidegate import TidegateError
from tidegate_ops.testing import Client

PROJECT = """
    name: x
    pipes:
      hooks:
        source: {type: http, signature: {scheme: github, secret: {secret: KEY}}}
        to: [{sink: lines}, {sink: table}, {workflow: w, format: raw}]
    sinks:
      lines: {path: lines/, content: $.data.body, compression: gzip}
      table: {path: table/, content: $.data.body, format: parquet}
    workflows:
      w: {nodes: {a: {shell: "echo n is ${workflow.triggerMessage[0].body.n}; false"}}}
"""


def test_events_become_rows_and_runs_and_leave_nothing_in_the_project(tmp_path):
    with Client(write(tmp_path, PROJECT), now="2026-05-01", secrets={"KEY": "k"}) as client:
        client.send("hooks", [{"n": 1}, b'{"n": 2}'])
        assert client.rows("lines") == []
        client.advance("6m")

        assert client.now == "2026-05-01T00:06:00Z"
        assert client.rows("lines") == client.rows("table") == [{"n": 1}, {"n": 2}]
        assert client.stats("hooks")["accepted"] == 2
        first, _ = client.runs("w")
        assert client.logs(first["id"], "a") == "n is 1\n"
        assert client.alerts == ["An event run of w failed"]
    assert [path.name for path in tmp_path.iterdir()] == ["tidegate.yaml"]


def test_mistakes_raise(tmp_path):
    with Client(write(tmp_path, PROJECT)) as client:
        with pytest.raises(TypeError, match="put this one in a list"):
            client.send("hooks", {"n": 1})
        with pytest.raises(TidegateError, match="KEY is not set"):
            client.send("hooks", [{"n": 1}])
        with pytest.raises(TidegateError, match="no sink named 'line'"):
            client.rows("line")


def test_the_warehouse_examples_own_tests_pass(tmp_path):
    example = Path(__file__).parents[1] / "examples" / "warehouse"
    (tmp_path / "pytest.ini").touch()
    options = ["-q", "-c", tmp_path / "pytest.ini", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, example], capture_output=True, text=True
    )
    assert "3 passed" in done.stdout, done.stdout


TAGGED = """
    name: x
    pipes:
      p: {source: {type: sqs}, transform: [{python: "jobs:tag"}], to: [{sink: s}]}
    sinks:
      s: {path: s/, content: $.data}
"""


def tagging(root, word):
    (root / "helpers").mkdir(parents=True, exist_ok=True)
    (root / "helpers/words.py").write_text(f"WORD = {word!r}")
    (root / "jobs.py").write_text(
        "from helpers import words\n\ndef tag(event):\n    return event | {'data': [words.WORD]}\n"
    )
    return write(root, TAGGED)


def test_each_client_runs_its_own_folders_modules_and_a_new_one_sees_edits(tmp_path):
    with Client(tagging(tmp_path / "a", "a")) as a, Client(tagging(tmp_path / "b", "b")) as b:
        for client in (a, b, a, b):
            client.send("p", [1])
        with Client(tagging(tmp_path / "b", "c")) as c:
            c.send("p", [1])
            for client in (a, b, c):
                client.advance("6m")
            assert [client.rows("s") for client in (a, b, c)] == [
                [["a"], ["a"]],
                [["b"], ["b"]],
                [["c"]],
            ]


def test_a_python_node_sees_an_edit_to_a_package_with_no_init_file(tmp_path):
    write(tagging(tmp_path, "a"), "name: x\nworkflows: {w: {nodes: {n: {python: 'node:word'}}}}")
    (tmp_path / "node.py").write_text("from helpers import words\nword = lambda ctx: words.WORD")
    with Client(tmp_path) as client:
        for word in "ab":
            (tmp_path / "helpers/words.py").write_text(f"WORD = {word!r}")
            assert client.run("w")["nodes"]["n"]["output"] == word
