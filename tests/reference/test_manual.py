"""The schema, the reference page and the manual's examples are held to the models."""

import json
import re
from textwrap import dedent

import pytest
from jsonschema import Draft202012Validator

from tests.support.outside import REPOSITORY
from tidegate.loader.includes import Matches
from tidegate.loader.load import inspect
from tidegate.loader.syntax import parse
from tidegate_ops.project_file import inspect_file
from tidegate_ops.reference.catalog import entries_of, models
from tidegate_ops.reference.page import page_text
from tidegate_ops.reference.schema import schema_text

DOCS = REPOSITORY / "docs"
EXAMPLES = sorted(path.parent for path in REPOSITORY.glob("examples/*/tidegate.yaml"))
STALE = "run `python -m tidegate_ops.reference`"


class FolderWithEveryFile:
    """A page shows a project file, but not the files beside it."""

    def __init__(self, text):
        self.text = text

    def match(self, pattern):
        return Matches({pattern: 0}, [])

    def read_yaml(self, name):
        return self.text if name == "tidegate.yaml" else ""

    def read_script(self, name, named_in):
        return "select 1"

    def check_namesake(self, key_path, name, named_in):
        return iter(())

    def check_references(self, project, tree):
        return iter(())


def whole_files_in_pages():
    for page in [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]:
        blocks = re.findall(r"^ *```ya?ml\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)
        for number, block in enumerate(map(dedent, blocks), 1):
            if re.search(r"^name:", block, re.M):
                yield pytest.param(block, id=f"{page.relative_to(REPOSITORY)}-{number}")


@pytest.fixture(scope="module")
def schema_errors():
    validator = Draft202012Validator(json.loads(schema_text()))
    return lambda text: [e.json_path for e in validator.iter_errors(parse(text, []).plain())]


@pytest.mark.parametrize("text", list(whole_files_in_pages()))
def test_each_project_file_in_the_manual_is_sound(text, schema_errors):
    inspection = inspect(FolderWithEveryFile(text), None)
    assert inspection.findings == []
    for stack in inspection.project.stacks:
        assert inspect(FolderWithEveryFile(text), stack).findings == []
    assert schema_errors(text) == []


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_each_example_is_sound(folder, schema_errors):
    assert inspect_file(folder).findings == []
    assert schema_errors((folder / "tidegate.yaml").read_text("utf-8")) == []


@pytest.mark.parametrize(
    "mistake",
    [
        "colour: blue",
        "sinks: {a: {}}",
        "sinks: {a b: {path: x}}",
        "sinks: {a: {path: x, grace: 120}}",
        "sinks: {a: {path: x, roll: {size: large}}}",
        "pipes: {a: {source: {type: ftp}, to: []}}",
        "pipes: {a: {source: {type: sqs, batch: {count: 0}}, to: []}}",
    ],
)
def test_the_schema_refuses_mistakes(mistake, schema_errors):
    assert schema_errors(f"name: p\n{mistake}\n")


def test_the_schema_takes_an_included_file_but_no_project_without_a_name(schema_errors):
    assert schema_errors("workflows: {w: {nodes: {a: {shell: date}}}}") == []
    assert schema_errors("include: teams/*.yaml")


def test_every_key_is_described():
    bare = [f"{m.__name__}.{e.key}" for m in models() for e in entries_of(m) if not e.description]
    assert bare == []


def test_the_published_schema_and_page_are_current():
    page = (DOCS / "project-file.md").read_text("utf-8")
    is_page_current = page == page_text(page)
    is_schema_current = (DOCS / "tidegate.schema.json").read_text("utf-8") == schema_text()
    assert is_page_current, STALE
    assert is_schema_current, STALE
