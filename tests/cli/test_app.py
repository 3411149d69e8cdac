import pytest

from tests.support.bench import run_cli

PROJECT = "name: shop\npipes: {p: {source: {type: sqs}, to: [{function: 'jobs:take'}]}}"


def test_a_half_edited_module_stops_check_but_not_the_operator(project):
    bench = project(PROJECT, files={"jobs.py": "def take(batch): ..."})
    bench.write({"jobs.py": "def take(batch"})
    assert [bench.cli(command).code for command in ("check", "stats")] == [2, 0]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["failures", "q"], "use one of p"),
        (["enable", "q"], "no pipe or workflow named 'q'"),
        (["redrive", "p", "--from", "2027-01-01", "--to", "2026-01-01"], "swap"),
        (["--stack", "prod", "advance", "1m"], "wall clock"),
    ],
)
def test_bad_usage(project, arguments, advice):
    refused = project(PROJECT, files={"jobs.py": "def take(batch): ..."}).cli(*arguments)
    assert (refused.code, refused.out, advice in refused.err) == (2, "", True)


def test_a_store_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "tidegate.yaml").write_text("name: shop")
    (tmp_path / ".tidegate").touch()
    failed = run_cli("-C", tmp_path, "stats")
    assert (failed.code, ".tidegate" in failed.err) == (1, True)


def test_the_version():
    assert run_cli("--version").out.startswith("tidegate 0.")
