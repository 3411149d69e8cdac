import os
from textwrap import dedent

import pytest

from tests.support.checking import load, write
from tidegate.events import exact_json
from tidegate_ops.project_file import inspect_file, spell_finding

MAIN = "name: shop\ninclude: [teams/*.yaml]\n"


def flows(*names, node="{shell: date}"):
    return "workflows:\n" + "".join(f"  {name}: {{nodes: {{a: {node}}}}}\n" for name in names)


def found(root, files, main=MAIN):
    return [spell_finding(each) for each in inspect_file(write(root, main, files)).findings]


def test_files_add_pipes_sinks_and_workflows_that_use_each_other_and_the_variables(tmp_path):
    main = """
        name: shop
        include: [teams/*.yaml, "only/${var.env}.yml"]
        vars: {env: dev}
        stacks: {prod: {vars: {env: prod, unit: EUR}}}
        sinks: {lake: {path: "${var.env}/"}}
    """
    files = {
        "teams/a.yaml": "pipes: {p: {source: {type: http}, to: [{sink: lake}, {workflow: w}]}}",
        "teams/b.yaml": flows("w", node="{shell: {file: run.sh}}"),
        "only/dev.yml": "",
        "only/prod.yml": flows("bill", node="{shell: 'echo ${var.unit}'}"),
        "run.sh": "echo ${var.env}",
    }
    assert list(load(tmp_path, main, files).workflows) == ["w"]
    inspection = inspect_file(tmp_path, "prod")
    shells = {name: each.nodes["a"].shell for name, each in inspection.project.workflows.items()}
    assert (shells, inspection.findings) == ({"bill": "echo EUR", "w": "echo prod"}, [])


def test_where_a_workflow_is_declared_makes_no_difference(tmp_path):
    layouts = [
        (MAIN, {"teams/a.yaml": flows("x", "z"), "teams/b.yaml": flows("y")}),
        (MAIN + flows("z"), {"teams/q.yaml": flows("y", "x")}),
        ("name: shop\n" + flows("x", "y", "z"), {}),
    ]
    projects = [load(tmp_path / str(n), *layout) for n, layout in enumerate(layouts)]
    assert len({exact_json.dumps(each.stored()) for each in projects}) == 1


def test_a_name_that_is_declared_twice_has_both_places(tmp_path):
    files = {
        "teams/a.yaml": flows("v", "w"),
        "teams/b.yaml": "sinks: {w: {path: w/}}\n" + flows("v"),
    }
    assert found(tmp_path, files, MAIN + flows("w")) == [
        "teams/a.yaml:3: workflow w is declared twice, here and at tidegate.yaml:4; "
        "keep one, or rename one",
        "teams/b.yaml:3: workflow v is declared twice, here and at teams/a.yaml:2; "
        "keep one, or rename one",
    ]


def test_each_mistake_names_its_own_file_and_line(tmp_path):
    text = """
        workflows:
          w:
            colour: red
            after: [{workflow: gone}]
            nodes:
              a: {shell: "echo ${var.env}"}
              b: {python: "errands:run"}
    """
    windows = b"\xef\xbb\xbf" + dedent(text).lstrip().replace("\n", "\r\n").encode()
    files = {"teams/a.yaml": flows("fine"), "teams/b.yaml": windows}
    lines = found(tmp_path, files, MAIN + "timezone: Mars\n")
    assert [line.partition(": ")[0] for line in lines] == [
        "tidegate.yaml:3",
        *(f"teams/b.yaml:{line}" for line in (3, 4, 6, 7)),
    ]
    assert lines[3].endswith("add env under vars in tidegate.yaml")


def test_files_that_cannot_be_read_are_reported_together_and_their_names_are_not_missed(tmp_path):
    files = {
        "teams/a.yaml": "workflows:\n  w: {nodes: [\n",
        "teams/b.yaml": "workflows:\n\tv: {}\n",
        "teams/c.yaml": flows("c").encode("utf-16"),
        "teams/d.yaml": b"#" * (1 << 20) + b"\n",
        "teams/e.yaml": flows("e", node="{subflow: w}"),
    }
    lines = found(tmp_path, files)
    assert [line[:12] for line in lines] == list(files)[:4]
    assert "not UTF-8" in lines[2]
    assert "over the limit of 1MB" in lines[3]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("include: [more.yaml]", "cannot include others; add them to include in tidegate.yaml"),
        ("name: other", "name is for the whole project"),
        ("vars: {a: 1}", "set it in tidegate.yaml"),
        ("timezone: UTC", "or give it to each sink and workflow here"),
        ("workflow: {}", "did you mean workflows?"),
        ("daily: {nodes: {}}", "put it under pipes, sinks or workflows"),
        ("- a", "not a mapping of keys"),
        ("workflows: [a]", "workflows is not a mapping of names"),
        ("sinks: {a: *usual}", "put &usual on a value in this file"),
    ],
)
def test_what_an_included_file_cannot_hold(tmp_path, text, words):
    [line] = found(tmp_path, {"teams/a.yaml": text}, MAIN + "vars: {b: &usual {path: b/}}")
    assert line.startswith("teams/a.yaml:1: ")
    assert words in line


@pytest.mark.parametrize(
    ("include", "names"),
    [
        ("teams/a.yaml", "a"),
        ("[teams/*.yaml, ./teams//a.yaml, 'teams/[a]*', teams/../teams/b.yml]", "a b"),
        ("[teams/*]", "a b"),
        ("[teams/**]", "a b c"),
        ("['**/*.y*ml']", "a b c top"),
        ("['*.yaml']", "top"),
        ("['teams/*/?.yaml']", "c"),
        ("[]", ""),
    ],
)
def test_patterns_take_each_visible_yaml_file_once(tmp_path, include, names):
    junk = [".a.yaml", "a.yaml~", "a.yaml.bak", "#a.yaml#", "README.md", ".old/a.yaml"]
    files = {f"teams/{name}": "not: [yaml" for name in junk} | {"template.yaml": "Resources: {}"}
    files |= {"teams/a.yaml": flows("a"), "teams/b.yml": flows("b"), "top.yaml": flows("top")}
    files |= {"teams/deep/c.yaml": flows("c"), "teams/empty.yaml": "# Nothing yet.\n"}
    root = write(tmp_path / "[shop]", f"name: shop\ninclude: {include}\n", files)
    (root / "teams/link.yaml").symlink_to("a.yaml")
    (root / "teams/.#a.yaml").symlink_to("an editor's lock")
    (root / "teams/deep/loop").symlink_to("..")
    inspection = inspect_file(root)
    assert (list(inspection.project.workflows), inspection.findings) == (names.split(), [])


@pytest.mark.parametrize(
    ("include", "words"),
    [
        ("[team/*.yaml]", "team/*.yaml matches no .yaml or .yml file"),
        ("[teams/*.yml]", "end it with .yaml, as teams/a.yaml does"),
        ("[teams/b.yaml]", "the file teams/b.yaml does not exist"),
        ("[teams/]", "is a folder; write teams/*.yaml"),
        (r"['teams\*.yaml']", "put / between folders"),
        ("[tidegate.yaml]", "cannot be included"),
        ("[.teams/a.yaml]", "hidden files are never included"),
        ("[teams/a]", "is not a YAML file"),
        ("[../other/a.yaml]", "outside the project's folder"),
        ("[ROOT/teams/a.yaml]", "outside the project's folder"),
        ("[links/out.yaml]", "links/out.yaml links to a file outside the project's folder"),
        ("[links/other/*.yaml]", "links/other/a.yaml links to a file outside"),
        ("[links/gone*]", "links/gone.yaml cannot be read"),
        (f"[{'x' * 300}.yaml]", "does not exist"),
        ('["a\\0.yaml"]', "does not exist"),
        ("[{file: teams/a.yaml}]", "include takes paths and patterns"),
        ("['']", "include takes paths and patterns"),
        ("", "include has no value"),
        ("['${var.team}']", "the variable team is not defined"),
    ],
    ids=lambda text: text[:30],
)
def test_a_pattern_with_a_mistake(tmp_path, include, words):
    write(tmp_path / "other", "", {"a.yaml": flows("a")})
    (links := tmp_path / "shop/links").mkdir(parents=True)
    targets = {"out.yaml": "../../other/a.yaml", "other": "../../other", "gone.yaml": "nothing"}
    for name, target in targets.items():
        (links / name).symlink_to(target)
    main = f"name: shop\ninclude: {include}\n".replace("ROOT", str(links.parent))
    [line] = found(links.parent, {"teams/a.yaml": flows("a"), ".teams/a.yaml": ""}, main)
    assert line.startswith("tidegate.yaml:2: ")
    assert words in line


def test_a_file_that_only_its_suffix_keeps_out_is_pointed_out(tmp_path):
    files = dict.fromkeys(["teams/a.yaml", "teams/b.yml", "teams/c.YAML"], "")
    assert [line.partition(" is not included")[0] for line in found(tmp_path, files)] == [
        "tidegate.yaml:2: warning: teams/b.yml",
        "tidegate.yaml:2: warning: teams/c.YAML",
    ]


@pytest.mark.parametrize(
    ("node", "files", "words"),
    [
        ("{sql: {file: a.sql}}", ["teams/a.sql"], "does not exist; write teams/a.sql, since paths"),
        ("{sql: {file: ../a.sql}}", ["a.sql"], "folder; write a.sql, since paths start at"),
        (
            "{sql: {file: a.sql}}",
            ["a.sql", "teams/a.sql"],
            "warning: a.sql here is not teams/a.sql",
        ),
        (
            "{python: 'errands:run'}",
            ["teams/errands.py"],
            "no module errands; write teams.errands:run for",
        ),
        (
            "{python: 'errands:run'}",
            ["errands.py", "teams/errands.py"],
            "warning: errands:run is the function",
        ),
    ],
)
def test_paths_start_at_the_projects_folder(tmp_path, node, files, words):
    code = {name: "def run(ctx): pass" if ".py" in name else "select 1" for name in files}
    [line] = found(tmp_path, {"teams/a.yaml": flows("w", node=node), **code})
    assert line.startswith("teams/a.yaml:2: ")
    assert words in line


@pytest.mark.parametrize(("count", "size"), [(1001, 0), (9, 1 << 20)])
def test_too_many_files_or_bytes_are_refused_unread(tmp_path, count, size):
    write(tmp_path, MAIN, {f"teams/{n}.yaml": "" for n in range(count)})
    for path in tmp_path.glob("teams/*"):
        os.truncate(path, size)
    [line] = found(tmp_path, {})
    assert line.startswith("tidegate.yaml:2: the included files are over the limit of 1,000 files")


def test_the_limit_of_text_counts_all_the_files(tmp_path):
    text = f"sinks: [&a {'x' * 10_000}, {'*a, ' * 700}]"
    [line] = found(tmp_path, {f"teams/{n}.yaml": text for n in range(9)})
    assert line.startswith("teams/2.yaml:1: ")
    assert "16MB of text" in line
