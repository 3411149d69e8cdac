import json

import pytest

ADD = {"do": "add_node", "kind": "virtual", "parent": "a"}


def edited(browser, *edits):
    """The file's version, and the view after the edits."""
    view = opened = browser.post("/designer/open")
    for edit in edits:
        view = browser.post("/designer/view", text=view["text"], workflow="w", edit=edit)
    return opened["version"], view


def test_saving_adds_only_the_new_lines_and_takes_effect_at_once(browser):
    path = browser.bench.root / "tidegate.yaml"
    before = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(before)
    path.chmod(0o640)
    version, view = edited(browser, ADD)
    assert [line for line in view["changes"] if line[0] in "+-"] == [
        "+      virtual_1:",
        "+        virtual: true",
        "+        after: [a]",
    ]
    browser.post("/designer/save", text=view["text"], version=version)
    added = b"      virtual_1:\r\n        virtual: true\r\n        after: [a]\r\n"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before + added, 0o640)
    assert list(browser.bench.rt.project.workflow("w").nodes) == ["a", "virtual_1"]
    assert not list(browser.bench.root.glob(".saving-*"))


def test_a_file_that_has_changed_meanwhile_is_not_overwritten(browser):
    version, view = edited(browser, ADD)
    browser.bench.write({"tidegate.yaml": "name: theirs\n"})
    refusal = browser.post("/designer/save", 409, text=view["text"], version=version)
    assert "has changed since it was opened" in refusal["error"]
    assert (browser.bench.root / "tidegate.yaml").read_text() == "name: theirs\n"


def test_a_mistake_is_shown_at_its_node_and_key_and_is_neither_saved_nor_run(browser):
    version, view = edited(browser, {"do": "set", "node": "a", "key": "delay", "value": "soon"})
    (finding,) = view["findings"]
    assert (finding["line"], finding["node"], finding["key"]) == (7, "a", "delay")
    browser.post("/designer/save", 400, text=view["text"], version=version)
    browser.post("/designer/run", 400, text=view["text"], workflow="w", start={})
    assert browser.post("/designer/open")["version"] == version


def test_a_draft_with_a_cycle_still_has_its_graph(browser):
    _, view = edited(browser, ADD, {"do": "link", "parent": "virtual_1", "child": "a"})
    assert [node["parents"] for node in view["workflow"]["nodes"]] == [["virtual_1"], ["a"]]
    assert "cycle" in view["findings"][0]["problem"]


@pytest.mark.parametrize(
    "text", ["", "a: [", "- a", "workflows: 1", "workflows: {w: {nodes: [a]}}"]
)
def test_a_broken_file_has_findings_and_cannot_be_edited(browser, text):
    assert browser.post("/designer/view", text=text, workflow="w")["findings"]
    answer = browser.send("POST", "/designer/view", {"text": text, "workflow": "w", "edit": ADD})
    assert answer.status in (400, 404)


def test_an_unsaved_workflow_is_debugged_with_parameters(browser):
    text = "name: shop\nworkflows: {new: {params: {who: a}, nodes: {x: {shell: 'echo ${who}'}}}}"
    run = browser.post("/designer/run", text=text, workflow="new", start={"params": {"who": "b"}})
    browser.bench.advance("1s")
    shown = json.loads(browser.send("GET", f"/api/runs/{run['id']}").body)
    assert (shown["status"], shown["nodes"]["x"]["output"]) == ("succeeded", "b")


def test_code_is_saved_with_its_own_line_endings_unless_it_has_changed(browser):
    path = browser.bench.root / "jobs.py"
    path.write_bytes(b"def a(ctx):\r\n    return 1\r\n")
    opened = browser.post("/designer/open-code", name="jobs.py")
    changed = opened | {"name": "jobs.py", "text": opened["text"].replace("1", "2")}
    browser.post("/designer/save-code", **changed)
    assert path.read_bytes() == b"def a(ctx):\r\n    return 2\r\n"
    browser.post("/designer/save-code", 409, **changed)


def test_a_saved_script_is_what_the_next_run_gets(browser):
    text = "name: shop\nworkflows: {w: {nodes: {a: {sql: {file: sql/a.sql}}}}}"
    browser.bench.write({"tidegate.yaml": text})
    (node,) = browser.post("/designer/view", text=text, workflow="w")["workflow"]["nodes"]
    browser.post("/designer/save-code", name=node["file"], text="select 2", version="")
    assert browser.bench.rt.project.workflow("w").nodes["a"].sql == "select 2"


@pytest.mark.parametrize("name", ["../other.py", "a/../../other.py", "{root}/jobs.py", ".env", ""])
def test_only_the_projects_visible_files_are_opened(browser, name):
    name = name.format(root=browser.bench.root)
    browser.post("/designer/open-code", 400, name=name)
    browser.post("/designer/save-code", 400, name=name, text="", version="")
