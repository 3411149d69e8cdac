import pytest

from tests.support.bench import run_cli
from tests.support.checking import project_text, write


@pytest.mark.parametrize("command", [("match",), ("send", "feed"), ("invoke", "feed")])
def test_a_closed_standard_input_is_named(tmp_path, monkeypatch, command):
    monkeypatch.setattr("sys.stdin", None)
    root = write(tmp_path, project_text("type: sqs"))
    assert run_cli("-C", root, *command, "-") == (2, "", "standard input is closed; name a file\n")
