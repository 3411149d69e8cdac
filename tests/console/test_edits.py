import difflib
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tidegate.errors import UsageError
from tidegate.project.node_kinds import KINDS
from tidegate_ops.console.designer.drafts import Draft
from tidegate_ops.console.designer.edits import (
    AddLink,
    AddNode,
    AddWorkflow,
    RemoveLink,
    RemoveNode,
    RenameNode,
    SetValue,
    apply_edit,
)
from tidegate_ops.console.designer.view import view_of

FILE = """\
# The shop.
name:   shop

workflows:
  nightly:
    schedule: '0 2 * * *'   # after the close
    nodes:
      # First, the extract.
      extract: {shell: echo 1,  timeout: 5m}   # quick
      load:
        shell: |   # bash
            echo a
            echo b
        after:
        - extract   # always
        - {workflow: other}
        # retry: {times: 2}

      report:
        sql: select 1   # for now
        after: [extract, load]
      choose:
        branch:
          - when: {params: {n: [1.10]}}
            then: [done]
          - then: []
      done: {merge: {report: [succeeded], load: [failed]}}

  # Another.
  other:
    nodes:
      only: {virtual: true}
"""


def changed(edit, text=FILE, workflow="nightly"):
    after = apply_edit(text, workflow, edit)
    lines = difflib.unified_diff(text.split("\n"), after.split("\n"), n=0, lineterm="")
    return [line for line in list(lines)[2:] if not line.startswith("@@")]


def nodes_of(text):
    return YAML(typ="safe", pure=True).load(text)["workflows"]["nightly"]["nodes"]


CASES = [
    (
        SetValue("shell", "echo a, b", node="extract"),
        """
        -      extract: {shell: echo 1,  timeout: 5m}   # quick
        +      extract: {shell: "echo a, b",  timeout: 5m}   # quick
        """,
    ),
    (
        SetValue("shell", "echo a\necho b", node="extract"),
        r"""
        -      extract: {shell: echo 1,  timeout: 5m}   # quick
        +      extract: {shell: "echo a\necho b",  timeout: 5m}   # quick
        """,
    ),
    (
        SetValue("params", "day: 01\nwho: a, b", is_yaml=True, node="extract"),
        """
        -      extract: {shell: echo 1,  timeout: 5m}   # quick
        +      extract: {shell: echo 1,  timeout: 5m, params: {day: 01, who: "a, b"}}   # quick
        """,
    ),
    (
        SetValue("timeout", "", node="extract"),
        """
        -      extract: {shell: echo 1,  timeout: 5m}   # quick
        +      extract: {shell: echo 1}   # quick
        """,
    ),
    (
        SetValue("shell", "echo a\necho c\n", node="load"),
        """
        -            echo b
        +            echo c
        """,
    ),
    (
        SetValue("sql", "select 2", node="report"),
        """
        -        sql: select 1   # for now
        +        sql: select 2   # for now
        """,
    ),
    (
        SetValue("sql", "select 1\n\nfrom t", node="report"),
        """
        -        sql: select 1   # for now
        +        sql: |-   # for now
        +          select 1
        +
        +          from t
        """,
    ),
    (SetValue("delay", "10m", node="load"), "+        delay: 10m"),
    (
        SetValue("schedule", "*/5 * * * *"),
        """
        -    schedule: '0 2 * * *'   # after the close
        +    schedule: '*/5 * * * *'   # after the close
        """,
    ),
    (AddNode("shell"), "+      shell_1:\n+        shell: echo done"),
    (
        AddNode("virtual", parent="load"),
        "+      virtual_1:\n+        virtual: true\n+        after: [load]",
    ),
    (AddLink("report", "load"), "+        - report"),
    (AddLink("extract", "load"), ""),
    (AddLink("choose", "report"), "-          - then: []\n+          - then: [report]"),
    (
        AddLink("extract", "done"),
        """
        -      done: {merge: {report: [succeeded], load: [failed]}}
        +      done: {merge: {report: [succeeded], load: [failed], extract: [succeeded]}}
        """,
    ),
    (RemoveLink("extract", "load"), "-        - extract   # always"),
    (RemoveLink("extract", "report"), "-        after: [extract, load]\n+        after: [load]"),
    (RemoveLink("choose", "done"), "-            then: [done]\n+            then: []"),
    (
        RemoveNode("extract"),
        """
        -      extract: {shell: echo 1,  timeout: 5m}   # quick
        -        - extract   # always
        -        after: [extract, load]
        +        after: [load]
        """,
    ),
    (
        RenameNode("load", "fill"),
        """
        -      load:
        +      fill:
        -        after: [extract, load]
        +        after: [extract, fill]
        -      done: {merge: {report: [succeeded], load: [failed]}}
        +      done: {merge: {report: [succeeded], fill: [failed]}}
        """,
    ),
]


@pytest.mark.parametrize(("edit", "lines"), CASES)
def test_an_edit_changes_only_its_own_lines(edit, lines):
    assert changed(edit) == dedent(lines).strip().splitlines()


@pytest.mark.parametrize("edit", [edit for edit, _ in CASES])
def test_a_byte_order_mark_line_endings_and_a_missing_last_one_are_kept(edit):
    def on_windows(text):
        return "\ufeff" + text.rstrip("\n").replace("\n", "\r\n")

    edited = apply_edit(on_windows(FILE), "nightly", edit)
    assert edited == on_windows(apply_edit(FILE, "nightly", edit))


def test_a_workflow_is_built_from_nothing_with_the_files_own_indent():
    text = "name: shop\nsinks:\n    lake: {path: a/}\n"
    for edit in (AddWorkflow(), AddNode("sql"), AddNode("merge", parent="sql_1")):
        text = apply_edit(text, "new", edit)
    assert text == dedent("""\
        name: shop
        sinks:
            lake: {path: a/}
        workflows:
            new:
                nodes:
                    sql_1:
                        sql: select 1 as answer
                    merge_1:
                        merge:
                            sql_1: [succeeded]
        """)


def test_a_file_written_as_json_stays_in_flow_style():
    text = '{"name": "a", "workflows": {"w": {"nodes": {}}}}'
    assert apply_edit(text, "w", AddNode("virtual")) == (
        '{"name": "a", "workflows": {"w": {"nodes": {virtual_1: {virtual: true}}}}}'
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_can_be_added_and_removed_again(kind):
    added = apply_edit(FILE, "nightly", AddNode(kind, parent="report"))
    assert kind in nodes_of(added)[f"{kind}_1"]
    assert apply_edit(added, "nightly", RemoveNode(f"{kind}_1")) == FILE


def test_setting_each_value_to_what_is_shown_changes_nothing(tmp_path):
    for node in view_of(Draft(tmp_path, {"tidegate.yaml": FILE}), "nightly")["workflow"]["nodes"]:
        for key, value in node["settings"].items():
            if key != "shell":
                assert changed(SetValue(key, value["yaml"], True, node["name"])) == []
            if value["text"]:
                assert changed(SetValue(key, value["text"], False, node["name"])) == []


ANCHORED = """\
name: shop
workflows:
  nightly:
    nodes:
      a: &base {shell: echo a, timeout: 1m}
      b:
        <<: *base
        delay: 1m
      c: *base
"""


@pytest.mark.parametrize(
    "edit",
    [
        SetValue("shell", "echo z", node="a"),
        SetValue("shell", "echo z", node="c"),
        SetValue("timeout", "", node="b"),
        RemoveNode("a"),
    ],
)
def test_an_edit_that_an_anchor_would_spread_is_refused(edit):
    with pytest.raises(UsageError, match="text editor"):
        apply_edit(ANCHORED, "nightly", edit)


def test_a_list_that_comes_from_a_variable_is_not_overwritten():
    text = ANCHORED + "      d: {virtual: true, after: '${var.first}'}\n"
    with pytest.raises(UsageError, match="text editor"):
        apply_edit(text, "nightly", AddLink("b", "d"))


def test_a_merged_value_is_overridden_in_place():
    assert changed(SetValue("timeout", "2m", node="b"), ANCHORED) == ["+        timeout: 2m"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (RenameNode("load", "report"), "already a node"),
        (RenameNode("load", "a b"), "cannot be a name"),
        (RemoveNode("gone"), "no node named"),
        (AddLink("load", "load"), "cannot follow itself"),
        (AddNode("cobol"), "not a kind of node"),
        (AddWorkflow(), "already a workflow"),
        (SetValue("retry", "a: \x01", True, "load"), "control characters"),
        (SetValue("retry", "{times: [", True, "load"), "is not YAML"),
    ],
)
def test_a_senseless_edit_is_refused(edit, message):
    with pytest.raises(UsageError, match=message):
        apply_edit(FILE, "nightly", edit)


SMALL = (
    "workflows:\n  nightly:\n    nodes:\n      flow: {shell: a}\n      block:\n        shell: a # c"
)
AWKWARD = st.text("a1 \n\t\r#:,-'\"\\{}[]|>&*!%?é\x85\u2028\ufeff😀", max_size=12)


@settings(max_examples=150)
@given((AWKWARD | st.text(max_size=6)).filter(str.strip), st.sampled_from(["flow", "block"]))
def test_any_text_reads_back_as_it_was_typed(typed, node):
    edited = apply_edit(SMALL, "nightly", SetValue("shell", typed, node=node))
    assert nodes_of(edited)[node] == {"shell": typed}
    assert "# c" in edited


@settings(max_examples=150)
@given(AWKWARD, st.sampled_from(["flow", "block"]))
def test_any_yaml_is_placed_or_refused_and_touches_nothing_else(typed, node):
    try:
        edited = apply_edit(SMALL, "nightly", SetValue("params", typed, True, node))
    except UsageError:
        return
    assert edited.startswith(SMALL[: SMALL.index("shell: a")])
    assert "shell: a # c" in edited
