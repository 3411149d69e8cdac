import pytest

from tests.support.bench import run_cli
from tests.support.checking import write
from tests.support.outside import REPOSITORY

BAD = """
name: p
sinks:
  lake: {path: x/, compresion: gzip}
pipes:
  a: {source: {type: sqs}, to: [{sink: lak}]}
"""
MISTAKES = (
    "tidegate.yaml:3: unknown key 'compresion' in sink lake; did you mean compression?\n"
    "tidegate.yaml:5: there is no sink named lak; did you mean lake?\n"
)


def test_a_sound_project_is_told_what_it_waits_for():
    printed = run_cli("-C", REPOSITORY / "examples" / "shop", "check")
    *waits, summary = printed.out.splitlines()
    assert (printed.code, printed.err) == (0, "")
    assert summary.startswith("shop is valid: ")
    assert any("revenue" in line and "lake" in line for line in waits)


@pytest.mark.parametrize("command", ["check", "stats"])
def test_mistakes_exit_2(tmp_path, command):
    assert run_cli("-C", write(tmp_path, BAD), command) == (2, "", MISTAKES)


def test_json_holds_each_finding(tmp_path):
    printed = run_cli("-C", write(tmp_path, BAD), "check", "--json")
    assert (printed.code, printed.json["ok"]) == (2, False)
    assert printed.json["findings"][1] == {
        "file": "tidegate.yaml",
        "line": 5,
        "problem": "there is no sink named lak",
        "fix": "did you mean lake?",
        "warning": False,
    }


def test_a_warning_does_not_fail(tmp_path):
    write(tmp_path, "name: p\nsinks: {a: {path: x/}, b: {path: x/}}\n")
    printed = run_cli("-C", tmp_path, "check")
    assert (printed.code, printed.out) == (0, "p is valid: 0 pipes, 2 sinks, 0 workflows\n")
    assert printed.err.startswith("tidegate.yaml:2: warning: ")
    assert not (tmp_path / ".tidegate").exists()


def test_a_stack_is_checked_with_its_variables(tmp_path):
    write(tmp_path, "name: ${var.n}\nvars: {n: p}\nstacks: {prod: {vars: {n: a b}}}\n")
    assert run_cli("-C", tmp_path, "check").code == 0
    assert run_cli("-C", tmp_path, "check", "--stack", "prod").code == 2
    assert run_cli("-C", tmp_path, "--stack", "prod", "check").code == 2


def test_a_folder_with_no_project_says_how_to_get_one(tmp_path):
    printed = run_cli("-C", tmp_path, "check")
    assert printed.code == 2
    assert "tidegate init" in printed.err
    (tmp_path / "tidegate.yml").touch()
    assert "rename tidegate.yml" in run_cli("-C", tmp_path, "check").err


def test_now_sets_the_clock_for_the_commands_that_follow(tmp_path):
    root = write(tmp_path, "name: p\ntimezone: UTC+8:00")
    assert run_cli("-C", root, "--now", "2026-03-01 08:00", "check").code == 0
    assert run_cli("-C", root, "advance", "1m", "--json").json == {"now": "2026-03-01T00:01:00Z"}
