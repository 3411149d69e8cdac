"""`tidegate dev` as a process of its own, on the wall clock."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

from tests.connectors.support import published_lines
from tests.support import processes
from tests.support.bench import run_cli

# The sink rolls by size, as its shortest window is a minute.
PROJECT = """
name: shop
pipes:
  in:
    source: {type: http}
    to:
      - sink: lake
      - {workflow: review, when: {data: {body: {review: [true]}}}, format: raw}
sinks:
  lake: {path: events/, roll: {size: 1MB}}
workflows:
  review:
    nodes:
      wait:
        shell: 'cd "FOLDER"; touch started; until test -e go; do sleep 0.1; done'
"""
FILLER = "x" * 1024 * 1024


def eventually(condition):
    processes.eventually(condition, "sign of it", timeout_s=180, pause_s=0.1)


@pytest.fixture
def start(tmp_path):
    (tmp_path / "tidegate.yaml").write_text(PROJECT.replace("FOLDER", str(tmp_path)))
    command = [Path(sys.executable).with_name("tidegate"), "dev", "--port", "0", "--json"]
    started = []

    def start():
        process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        started.append(process)
        return process, json.loads(process.stdout.readline())["port"]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def post(port, value):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", "/hooks/in", json.dumps(value))
        response = connection.getresponse()
        assert response.status == 202
        return json.loads(response.read())["id"]


def landed_ids(root):
    return [json.loads(line)["id"] for line in published_lines(root)]


def statuses(root):
    return [run["status"] for run in run_cli("-C", root, "runs", "review", "--json").json]


def test_a_post_ends_as_a_line_and_a_run_and_a_long_step_holds_up_no_sink(start, tmp_path):
    _, port = start()
    first = post(port, {"review": True})
    eventually((tmp_path / "started").exists)
    post(port, FILLER)
    eventually(lambda: first in landed_ids(tmp_path))
    assert statuses(tmp_path) == ["running"]
    (tmp_path / "go").touch()
    eventually(lambda: statuses(tmp_path) == ["succeeded"])


def test_after_kill_9_nothing_that_got_a_202_is_missing(start, tmp_path):
    process, port = start()
    accepted = [post(port, {"review": True})]
    eventually((tmp_path / "started").exists)

    def post_until_it_dies():
        with suppress(OSError, HTTPException):
            for number in range(100_000):
                accepted.append(post(port, number))

    with ThreadPoolExecutor(8) as callers:
        calls = [callers.submit(post_until_it_dies) for _ in range(8)]
        eventually(lambda: len(accepted) > 200)
        process.kill()
    for call in calls:
        call.result()
    process.wait()

    (tmp_path / "go").touch()
    _, port = start()
    post(port, FILLER)
    eventually(lambda: set(accepted) <= set(landed_ids(tmp_path)))
    ids = landed_ids(tmp_path)
    assert len(ids) == len(set(ids))
    eventually(lambda: statuses(tmp_path) == ["succeeded"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_even_in_a_long_step(start, tmp_path, number):
    process, port = start()
    post(port, {"review": True})
    eventually((tmp_path / "started").exists)
    process.send_signal(number)
    assert process.communicate(timeout=30) == ("", None)
    assert process.returncode == 0
