"""Commands in processes of their own, started together on one folder."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.connectors.support import published_lines
from tests.support.checking import write

TIDEGATE = Path(sys.executable).with_name("tidegate")
PROJECT = """
    name: shop
    pipes:
      in:
        source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t, batch: {count: 20}}
        to: [{sink: lake}]
    sinks:
      lake: {path: events/, content: $.data.value}
    workflows:
      hourly:
        schedule: "0 * * * *"
        params: {hour: "$[hh24]"}
        nodes:
          note: {shell: 'sleep 0.3; echo ${hour} >> "FOLDER/hourly"'}
      manual:
        nodes:
          first: {shell: 'sleep 1; echo first >> "FOLDER/manual"'}
          then: {shell: 'echo then >> "FOLDER/manual"', after: [first], delay: 1m}
"""


@pytest.fixture
def at_once(tmp_path):
    write(tmp_path, PROJECT.replace("FOLDER", str(tmp_path)))

    def run(*commands):
        started = [
            subprocess.Popen(
                [TIDEGATE, *command.split(), "--json"],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            for command in commands
        ]
        printed = [process.communicate(timeout=300) for process in started]
        assert [process.returncode for process in started] == [0] * len(started), printed
        return [json.loads(out) for out, _ in printed]

    return run


@pytest.mark.parametrize("clock", ["", "--now 2026-01-01"])
def test_the_first_sends_all_land(at_once, tmp_path, clock):
    for name in range(4):
        (tmp_path / str(name)).write_text("".join(f"[{name},{n}]\n" for n in range(300)))
    reports = at_once(*(f"{clock} send in {name}" for name in range(4)))
    assert [report["sent"] for report in reports] == [300] * 4
    at_once("advance 6m")
    rows = list(map(json.loads, published_lines(tmp_path)))
    assert sorted(rows, key=lambda row: row[0]) == [[a, n] for a in range(4) for n in range(300)]


def test_advances_add_up_and_do_each_piece_of_work_once(at_once, tmp_path):
    at_once("--now 2026-01-01T00:30 advance 0s")
    ended = at_once("advance 2h", "advance 2h", "stats", "advance 2h")
    assert sorted(each["now"][11:16] for each in ended if "now" in each) == [
        "02:30",
        "04:30",
        "06:30",
    ]
    assert (tmp_path / "hourly").read_text().split() == ["01", "02", "03", "04", "05", "06"]


def test_runs_beside_an_advance_are_not_overtaken(at_once, tmp_path):
    at_once("--now 2026-01-01T00:30 advance 0s")
    first, second, _ = at_once("run manual", "run manual", "advance 3h")
    assert first["status"] == second["status"] == "succeeded"
    assert sorted((tmp_path / "manual").read_text().split()) == ["first"] * 2 + ["then"] * 2
