import pytest

from tests.support.checking import assert_marked, findings, load

CLEAN = (
    "name: p\nworkflows:\n  w:\n    nodes:\n      a:\n        shell: |\n          a\n          b\n"
)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("schedule: */5 * * * *", 'schedule: "*/5 * * * *"'),
        ("schedule: * * * * *  # often", 'schedule: "* * * * *"  # often'),
        ("schedule: @daily", 'schedule: "@daily"'),
        ("path: {yyyy}/{MM}/", 'path: "{yyyy}/{MM}/"'),
        ("path: {$.data.region}/x", 'path: "{$.data.region}/x"'),
        ("shell: echo a: b", 'shell: "echo a: b"'),
        ('shell: echo "a: b"', """shell: 'echo "a: b"'"""),
        ("""shell: echo "it's: b\"""", """shell: 'echo "it''s: b"'"""),
        ("shell: [ -f x ] && cat x", 'shell: "[ -f x ] && cat x"'),
        ('shell: "$HOME/run" --all', """shell: '"$HOME/run" --all'"""),
        ("a: {day: ${yyyymmdd}, b: $[hh24]}", 'a: {day: "${yyyymmdd}", b: "$[hh24]"}'),
        ("a: {amount: decimal(18,2), b: int}", 'a: {amount: "decimal(18,2)", b: int}'),
        ("a: {sql: select a, b from t}", 'a: {sql: "select a, b from t"}'),
        ("a: {shell: echo a: b}", 'a: {shell: "echo a: b"}'),
        ("a: {path: {yyyy}/{MM}/, b: c}", 'a: {path: "{yyyy}/{MM}/", b: c}'),
        ("a: {schedule: */5 * * * *}", 'a: {schedule: "*/5 * * * *"}'),
        ("a: {path: $.items[0].sku}", 'a: {path: "$.items[0].sku"}'),
        ("a: [{numeric: [>=, 5]}]", 'a: [{numeric: [">=", 5]}]'),
        ("a: [*.example.com, b]", 'a: ["*.example.com", b]'),
        (r'path: "C:\Users"', r"path: 'C:\Users'"),
        (r'path: "\UFFFFFFFF"', r"path: '\UFFFFFFFF'"),
        (r'regex: "\d+"', r"regex: '\d+'"),
    ],
)
def test_a_value_that_needs_quotes_is_shown_as_it_should_be(tmp_path, typed, meant):
    [found] = findings(tmp_path, f"name: p\nvars:\n  {typed}\n  last: 1\n")
    assert found.startswith("3: ")
    assert found.endswith(f"write the line as: {meant}")
    assert findings(tmp_path, f"name: p\nvars:\n  {meant}\n") == []


def test_checking_goes_on_past_missing_quotes_and_tabs(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        sinks:
          lake:
            path: {yyyy}/{MM}/{dd}/  #! path: "{yyyy}/{MM}/{dd}/"
        \tcompression: lz4  #! use 4 spaces #! compression cannot be 'lz4'
          pond:
            path: {yyyy}  #! path: "{yyyy}"
            bucket: other
        workflows:
          w:
            schedule: */5 * * * *  #! schedule: "*/5 * * * *"
            nodes:
              a:
                shell: echo a: b  #! shell: "echo a: b"
                delay: soon  #! not a duration
        """,
    )


def test_a_file_indented_with_tabs_has_each_line_shown(tmp_path):
    found = findings(tmp_path, "name: p\nsinks:\n\tlake:\n\t\tpath: x/\n")
    assert [line.split("; ")[1] for line in found] == [
        "use 2 spaces, and write the line as:   lake:",
        "use 4 spaces, and write the line as:     path: x/",
    ]


def test_tabs_are_fine_where_yaml_allows_them(tmp_path):
    text = b"name:\tp\t# ours\n\t\nvars:\n  a: b\t\n  script: |\n    if x\n    \ty\n"
    assert load(tmp_path, text).vars == {"a": "b", "script": "if x\n\ty\n"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "1: the file is empty"),
        ("# nothing\n", "1: the file is empty"),
        ("- a\n", "1: the file is not a mapping"),
        ("name: p\n---\nname: q\n", "3: a second YAML document"),
        ('name: "p\nvars: {}\n', "1: a quote that opens here never closes"),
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
