import json

import pytest

ADD = {"do": "add_node", "kind": "virtual", "parent": "a"}


MAIN = "tidegate.yaml"
TEAMS = {
    MAIN: "name: shop\ninclude: [teams/*.yaml]\n",
    "teams/a.yaml": "workflows:\n  w:\n    schedule: 0 2 * * *\n"
    "    nodes:\n      a: {shell: echo 1}\n",
    "teams/b.yaml": "workflows:\n  v:\n    schedule: 0 2 * * *\n"
    "    after: [{workflow: w, node: a}]\n    nodes:\n      b: {shell: echo 2}\n",
}


def edited(browser, *edits, workflow="w", draft=None):
    """What saving takes, and the view after the edits."""
    draft = draft or {"texts": {}, "versions": {}}
    for edit in edits:
        view = browser.post("/designer/view", texts=draft["texts"], workflow=workflow, edit=edit)
        file = view["edited"]["file"]
        draft["texts"][file] = view["edited"]["text"]
        draft["versions"].setdefault(file, view["edited"]["version"])
    return draft, view


def texts_of(browser):
    return {name: (browser.bench.root / name).read_text() for name in TEAMS}


def test_saving_adds_only_the_new_lines_and_takes_effect_at_once(browser):
    path = browser.bench.root / "tidegate.yaml"
    before = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(before)
    path.chmod(0o640)
    draft, view = edited(browser, ADD)
    assert [line for line in view["changes"][MAIN] if line[0] in "+-"] == [
        "+      virtual_1:",
        "+        virtual: true",
        "+        after: [a]",
    ]
    browser.post("/designer/save", **draft)
    added = b"      virtual_1:\r\n        virtual: true\r\n        after: [a]\r\n"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before + added, 0o640)
    assert list(browser.bench.rt.project.workflow("w").nodes) == ["a", "virtual_1"]
    assert not list(browser.bench.root.glob(".saving-*"))


def test_a_file_that_has_changed_meanwhile_is_not_overwritten(browser):
    draft, _ = edited(browser, ADD)
    browser.bench.write({"tidegate.yaml": "name: theirs\n"})
    refusal = browser.post("/designer/save", 409, **draft)
    assert "has changed since it was opened" in refusal["error"]
    assert (browser.bench.root / "tidegate.yaml").read_text() == "name: theirs\n"


def test_a_mistake_is_shown_at_its_node_and_key_and_is_neither_saved_nor_run(browser):
    draft, view = edited(browser, {"do": "set", "node": "a", "key": "delay", "value": "soon"})
    (finding,) = view["findings"]
    assert (finding["line"], finding["node"], finding["key"]) == (7, "a", "delay")
    browser.post("/designer/save", 400, **draft)
    browser.post("/designer/run", 400, texts=draft["texts"], workflow="w", start={})
    assert browser.post("/designer/open")["versions"] == draft["versions"]


def test_a_draft_with_a_cycle_still_has_its_graph(browser):
    _, view = edited(browser, ADD, {"do": "link", "parent": "virtual_1", "child": "a"})
    assert [node["parents"] for node in view["workflow"]["nodes"]] == [["virtual_1"], ["a"]]
    assert "cycle" in view["findings"][0]["problem"]


@pytest.mark.parametrize(
    "text", ["", "a: [", "- a", "workflows: 1", "workflows: {w: {nodes: [a]}}"]
)
def test_a_broken_file_has_findings_and_cannot_be_edited(browser, text):
    given = {"texts": {MAIN: text}, "workflow": "w"}
    assert browser.post("/designer/view", **given)["findings"]
    answer = browser.send("POST", "/designer/view", given | {"edit": ADD})
    assert answer.status in (400, 404)


def test_an_unsaved_workflow_is_debugged_with_parameters(browser):
    text = "name: shop\nworkflows: {new: {params: {who: a}, nodes: {x: {shell: 'echo ${who}'}}}}"
    run = browser.post(
        "/designer/run", texts={MAIN: text}, workflow="new", start={"params": {"who": "b"}}
    )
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
    (node,) = browser.post("/designer/view", texts={}, workflow="w")["workflow"]["nodes"]
    browser.post("/designer/save-code", name=node["file"], text="select 2", version="")
    assert browser.bench.rt.project.workflow("w").nodes["a"].sql == "select 2"


@pytest.mark.parametrize("name", ["../other.py", "a/../../other.py", "{root}/jobs.py", ".env", ""])
def test_only_the_projects_visible_files_are_opened(browser, name):
    name = name.format(root=browser.bench.root)
    browser.post("/designer/open-code", 400, name=name)
    browser.post("/designer/save-code", 400, name=name, text="", version="")


def test_a_workflow_is_edited_debugged_and_saved_in_its_own_file(browser):
    browser.bench.write(TEAMS)
    draft, view = edited(browser, {"do": "set", "node": "a", "key": "shell", "value": "echo 3"})
    assert (view["workflow"]["file"], list(view["changes"])) == ("teams/a.yaml", ["teams/a.yaml"])
    assert [file["workflows"] for file in view["files"]] == [[], ["w"], ["v"]]
    run = browser.post("/designer/run", texts=draft["texts"], workflow="w", start={})
    browser.bench.advance("1s")
    shown = json.loads(browser.send("GET", f"/api/runs/{run['id']}").body)
    assert (shown["nodes"]["a"]["output"], texts_of(browser)) == ("3", TEAMS)
    theirs = {"teams/b.yaml": TEAMS["teams/b.yaml"].replace("echo 2", "echo 4")}
    browser.bench.write(theirs)
    browser.post("/designer/save", **draft)
    ours = {"teams/a.yaml": TEAMS["teams/a.yaml"].replace("echo 1", "echo 3")}
    assert texts_of(browser) == TEAMS | theirs | ours
    assert browser.bench.rt.project.workflow("v").nodes["b"].shell == "echo 4"


def test_edits_of_two_files_are_saved_together_or_not_at_all(browser):
    browser.bench.write(TEAMS)
    draft, view = edited(browser, {"do": "rename_node", "node": "a", "name": "c"})
    assert [(each["file"], each["line"]) for each in view["findings"]] == [("teams/b.yaml", 4)]
    after = {"do": "set", "key": "after", "value": "[{workflow: w, node: c}]", "is_yaml": True}
    edited(browser, after, workflow="v", draft=draft)
    theirs = {"teams/b.yaml": TEAMS["teams/b.yaml"] + "# theirs\n"}
    browser.bench.write(theirs)
    assert "teams/b.yaml has changed" in browser.post("/designer/save", 409, **draft)["error"]
    assert texts_of(browser) == TEAMS | theirs
    browser.bench.write(TEAMS)
    browser.post("/designer/save", **draft)
    assert texts_of(browser) == TEAMS | draft["texts"] != TEAMS


@pytest.mark.parametrize("text", ["", "# Ours.\r\n", "\ufeff", "---\n", "sinks:\n"])
def test_a_new_workflow_goes_in_the_chosen_file(browser, text):
    browser.bench.write(TEAMS)
    (browser.bench.root / "teams/c.yaml").write_bytes(text.encode())
    add = {"do": "add_workflow", "file": "teams/c.yaml"}
    draft, _ = edited(browser, add, ADD | {"parent": None}, workflow="new")
    browser.post("/designer/save", **draft)
    added = "workflows:\n  new:\n    nodes:\n      virtual_1:\n        virtual: true\n"
    added = added.replace("\n", "\r\n") if "\r" in text else added
    assert (browser.bench.root / "teams/c.yaml").read_bytes().decode() == text + added


def test_a_new_workflow_needs_a_free_name_and_one_of_the_projects_files(browser):
    browser.bench.write(TEAMS)
    add = {"do": "add_workflow", "file": "teams/b.yaml"}
    refusal = browser.post("/designer/view", 400, texts={}, workflow="w", edit=add)
    assert "teams/a.yaml already has a workflow named w" in refusal["error"]
    browser.post("/designer/view", 400, texts={}, workflow="x", edit=add | {"file": "other.yaml"})
    browser.post("/designer/save", 400, texts={"other.yaml": ""}, versions={"other.yaml": ""})


def test_one_broken_file_leaves_the_others_workflows_in_view(browser):
    browser.bench.write(TEAMS)
    (browser.bench.root / "teams/a.yaml").write_bytes(b"\xff")
    assert list(browser.post("/designer/open")["versions"]) == list(TEAMS)
    view = browser.post("/designer/view", texts={}, workflow="")
    assert (view["workflow"]["name"], view["findings"][0]["file"]) == ("v", "teams/a.yaml")
