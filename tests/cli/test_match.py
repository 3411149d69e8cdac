import io

from tests.support.bench import run_cli

CASES = (
    b'\xef\xbb\xbf{"pattern": {"n": [9007199254740993]}, "event": {"n": 9007199254740993}}\r\n'
    b"\r\n"
    b'{"pattern": {"n": [9007199254740993]}, "event": {"n": 9007199254740992}, "name": "x"}\r\n'
    b'{"pattern": {"a\\nb": 1}, "event": {}}\n'
    b"not \xff json\n"
    b'{"pattern": {"n": [1]}}'
)


def test_each_case_prints_one_line_with_no_project(tmp_path):
    (tmp_path / "cases.jsonl").write_bytes(CASES)
    printed = run_cli("-C", tmp_path, "match", tmp_path / "cases.jsonl")
    lines = printed.out.splitlines()
    assert printed.code == 0
    assert [line.partition(": ")[0] for line in lines] == ["true", "false", *["invalid"] * 3]
    assert lines[2] == r'invalid: in "a\nb", a field takes a list or an object; write [1]'


def test_standard_input_and_json(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CASES)))
    verdicts = run_cli("match", "-", "--json").json
    assert verdicts[:2] == [True, False]
    assert len(verdicts) == 5


def test_a_file_that_cannot_be_read_is_bad_usage(tmp_path):
    printed = run_cli("match", tmp_path / "absent.jsonl")
    assert (printed.code, printed.out) == (2, "")
    assert "absent.jsonl cannot be read" in printed.err
