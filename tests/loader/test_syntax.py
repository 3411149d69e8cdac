import pytest

from tests.support.checking import assert_marked, findings, load
from tidegate.loader.syntax import parse

CLEAN = (
    "name: p\nworkflows:\n  w:\n    nodes:\n      a:\n        shell: |\n          a\n          b\n"
)


@pytest.mark.parametrize(
    ("typed", "cause", "meant"),
    [
        ("schedule: */5 * * * *", "start with *", 'schedule: "*/5 * * * *"'),
        ("schedule: * * * * *  # often", "start with *", 'schedule: "* * * * *"  # often'),
        ("schedule: @daily", "start with @", 'schedule: "@daily"'),
        ("format: %Y", "start with %", 'format: "%Y"'),
        ("when: >= 5", "start with >", 'when: ">= 5"'),
        ("day: {{ ds }}", "start with {", 'day: "{{ ds }}"'),
        ("path: {yyyy}/{MM}/", "follows the closing }", 'path: "{yyyy}/{MM}/"'),
        ("shell: echo a: b", "a colon and a space", 'shell: "echo a: b"'),
        ('shell: echo "a: b"', "a colon and a space", """shell: 'echo "a: b"'"""),
        ("shell: [ -f x ] && cat x", "follows the closing ]", 'shell: "[ -f x ] && cat x"'),
        ('shell: "$HOME/run" -a', "follows the closing quote", """shell: '"$HOME/run" -a'"""),
        ("a: {day: ${yyyymmdd}}", "cannot hold {", 'a: {day: "${yyyymmdd}"}'),
        ("a: {path: $.items[0].sku}", "cannot hold [", 'a: {path: "$.items[0].sku"}'),
        ("a: {n: decimal(18,2), b: int}", "a comma ends", 'a: {n: "decimal(18,2)", b: int}'),
        ("a: {sql: select a, b from t}", "a comma ends", 'a: {sql: "select a, b from t"}'),
        ("a: {shell: echo a: b}", "a colon and a space", 'a: {shell: "echo a: b"}'),
        ("a: {shell: echo #1}", "start a comment", 'a: {shell: "echo #1"}'),
        ("a: {path: {yyyy}/, b: c}", "follows the closing }", 'a: {path: "{yyyy}/", b: c}'),
        ("a: {schedule: */5 * * * *}", "start with *", 'a: {schedule: "*/5 * * * *"}'),
        ("a: [{numeric: [>=, 5]}]", "start with >", 'a: [{numeric: [">=", 5]}]'),
        ("a: [*.example.com, b]", "start with *", 'a: ["*.example.com", b]'),
        (r'path: "C:\Users"', "a backslash", r"path: 'C:\Users'"),
        (r'path: "\UFFFFFFFF"', "a backslash", r"path: '\UFFFFFFFF'"),
        (r'regex: "\d+"', "a backslash", r"regex: '\d+'"),
    ],
)
def test_a_value_that_needs_quotes_gets_its_line_its_cause_and_a_hint(
    tmp_path, typed, cause, meant
):
    [found] = findings(tmp_path, f"name: p\nvars:\n  {typed}\n  last: 1\n")
    line_and_problem, fix = found.split("; ")
    assert line_and_problem.startswith("3: ")
    assert cause in line_and_problem
    assert "quotes" in fix
    assert findings(tmp_path, f"name: p\nvars:\n  {meant}\n") == []


def test_a_syntax_error_is_the_only_finding_and_does_not_repeat_its_line(tmp_path):
    [found] = findings(tmp_path, "nmae: p\nvars:\n  a: @hunter2\n  b: @daily\n")
    assert found.startswith("3: ")
    assert "hunter2" not in found


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a:\tb\t# ours\n\t\n\t", "b"),
        ("a: b\t\n\t\n    c\n", "b\nc"),
        ('a: "b:\t\\\tc"\t\n', "b:\t\tc"),
        ("a: |\t\n    if x\t\n    \ty\n\t\t\t\t\t\n    \t\n    z\n", "if x\t\n\ty\n\n\t\nz\n"),
        ("a: |\n    \t# x\n\t\t\t\t# ours\n", "\t# x\n"),
        ("a:\n  -\t\tb: 1\n    c: 2\n", [{"b": 1, "c": 2}]),
    ],
)
def test_tabs_are_fine_where_yaml_allows_them(tmp_path, text, value):
    assert load(tmp_path, f"name: p\nvars:\n  {text}".encode()).vars == {"a": value}


def test_each_value_and_each_finding_has_its_file_and_line():
    text, found = "a:\r\n  b: &x [1,\r\n    two]  # c\r\nd: *x\r\nd: 2\r\n", []
    root = parse(text, found, "more/sinks.yaml")
    listed, alias = root.entries["a"].entries["b"], root.entries["d"]
    assert [value.location for value in (listed, alias, alias.children[1], *found)] == [
        ("more/sinks.yaml", line) for line in (2, 4, 3, 5)
    ]
    spans = [listed.key, listed.span, listed.children[1].span, alias.span]
    assert [text[start:end] for start, end in spans] == ["b", "&x [1,\r\n    two]", "two", "*x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "1: the file is empty"),
        ("# nothing\n", "1: the file is empty"),
        ("- a\n", "1: the file is not a mapping"),
        ("name: p\n---\nname: q\n", "3: a second YAML document"),
        ('name: "p\nvars: {}\n', "1: a quote that opens here never closes"),
        ('name: "p\nvars: {}\ntimezone: "UTC"\n', "1: a quote that opens here never closes"),
        ("name: p\nvars: {a: 1}}\n", "2: this } closes nothing"),
        ("name: p\nsinks:\n\tlake:\n\t\tpath: x/\n", "3: YAML does not allow a tab"),
        (b"name: |\n  \n    p\n", "3: this line does not fit"),
        ("name: p\nvars: {a: 1\nsinks: {}\n", "2: the { that opens here is not closed"),
        ("name: p\nvars:\n  a: [1, 2\n  b: 3\n", "3: the [ that opens here is not closed"),
        ("name: p\nvars:\n    a: 1\n  b: 2\n", "4: this line does not fit"),
        ("name: p\nvars:\n  a: 1\n    b: 2\n", "4: this line does not fit"),
        ("name: p\nvars\nsinks: {}\n", "2: this line is not `key: value`"),
        ("name: p\nvars: {a: \x00}\n", "2: the character U+0000"),
        ('name: p\nvars: {a: "\\ud800"}\n', "2: a \\u escape gives only half"),
        ("```yaml\nname: p\n```\n", "1: this line is a Markdown code fence"),
        ("name:\u00a0p\nvars: {}\n", "1: the special space U+00A0"),
        ("name:\u00a0p\nsinks:\n  a:\n    path: a/\n", "1: the special space U+00A0"),
        ("name: p\nvars:\n  a: &a\n\t- 1\n      - 2\n", "4: YAML does not allow a tab"),
        ("name: !Ref p\n", "1: the tag !Ref is not supported"),
        ("name: *p\n", "1: the alias *p names no value"),
        ("name: p\nvars: &v {a: *v}\n", "2: the alias *v names no value"),
        ("name: p\nvars: {<<: 1}\n", "2: << merges only mappings"),
        ("name: p\nname: q\n", "2: the key name is repeated (first on line 1)"),
        ("name: p\nvars: {1: a, '1': b}\n", "2: the key 1 is repeated"),
        ("name: p\nretention: {runs:5d}\n", "2: unknown key 'runs:...' in retention; put a space"),
        (b"name: p\n# caf\xe9\n", "2: the file is not UTF-8 text"),
        ("name: p\n".encode("utf-16"), "1: the file is not UTF-8 text"),
    ],
)
def test_broken_syntax_names_its_line(tmp_path, text, expected):
    [found] = findings(tmp_path, text)
    assert found.startswith(expected)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        '{"name":"p","workflows":{"w":{"nodes":{"a":{"shell":"a\\nb\\n"}}}}}',
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "%YAML 1.2\n---\n" + CLEAN + "...\n",
        "\n\n---\n" + CLEAN + "---\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_project(tmp_path, saved):
    assert load(tmp_path, saved.encode()) == load(tmp_path, CLEAN)


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(tmp_path):
    project = load(
        tmp_path,
        """
        name: p
        sinks:
          a: &gzip {path: a/, compression: gzip}
          b: &zstd {path: b/, compression: zstd, grace: 5m}
          c: {path: c/, <<: [*gzip, *zstd]}
        """,
    )
    assert project.sinks["c"].stored() == {"path": "c/", "compression": "gzip", "grace": "5m"}


def test_a_mistake_under_an_anchor_is_reported_once(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        sinks:
          a:
            path: a/
            roll: &roll
              window: 0m  #! use at least 1m
          b: {path: b/, roll: *roll}
        """,
    )
