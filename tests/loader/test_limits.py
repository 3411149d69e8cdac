import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.checking import inspect_text, load, write
from tests.support.outside import REPOSITORY

SHOP = REPOSITORY / "examples" / "shop"
SHOP_TEXT = (SHOP / "tidegate.yaml").read_text()

# The limits on memory and CPU time end the process if any file is not refused early.
CAPPED = """
import json, pathlib, resource, sys
from tidegate_ops.project_file import inspect_file
resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
folders = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({f.name: [x.problem for x in inspect_file(f).findings] for f in folders}))
"""


def doubling(first, each):
    lines = [f"  v0: {first}"] + [f"  v{n}: " + each.format(n=n, m=n - 1) for n in range(1, 30)]
    return "name: p\nvars:\n" + "\n".join(lines) + "\n"


def chain(length):
    lines = "".join(f"  v{n}: ${{var.v{n + 1}}}\n" for n in range(length))
    return f"name: ${{var.v0}}\nvars:\n{lines}"


USE = "timezone: ${var.v29}\n"
TOO_MUCH = {
    "lists": ("name: p\nvars: " + "[" * 400_000, "nested more than 64 deep"),
    "blocks": ("vars:\n" + "- " * 400_000 + "x", "nested more than 64 deep"),
    "aliases": (doubling("&v0 [a]", "&v{n} [*v{m}, *v{m}, *v{m}]"), "200,000 values"),
    "deep_aliases": (doubling("&v0 [a]", "&v{n} [[[[*v{m}]]]]"), "nested more than 64 deep"),
    "merges": (doubling("&v0 {a: 1}", "&v{n} {{<<: *v{m}, b{n}: *v{m}}}"), "200,000 values"),
    "long_aliases": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "16MB of text"),
    "variables": (doubling("x" * 1000, "${{var.v{m}}}${{var.v{m}}}") + USE, "16MB of text"),
    "chained_variables": (chain(2000), "nested more than 64 deep"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_each_limit_is_refused_under_a_memory_cap(tmp_path):
    for name, (text, _) in TOO_MUCH.items():
        write(tmp_path / name, text.encode())
    with (write(tmp_path / "size", "name: p\n") / "tidegate.yaml").open("ab") as file:
        file.truncate(1 << 30)
    ended = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    problems = json.loads(ended.stdout)
    assert problems.pop("size") == ["the file is over the limit of 1MB"]
    for name, (_, words) in TOO_MUCH.items():
        [problem] = problems[name]
        assert words in problem, name


def test_a_thousand_workflows_and_400_nodes_are_within_the_limits(tmp_path):
    small = "  w%d: {schedule: '0 2 * * *', nodes: {a: {shell: echo hi}}}\n"
    node = "      n%d: {virtual: true, after: [n%d]}\n"
    text = "name: p\nworkflows:\n" + "".join(small % n for n in range(1000))
    text += "  long:\n    nodes:\n      n0: {virtual: true}\n"
    project = load(tmp_path, text + "".join(node % (n + 1, n) for n in range(399)))
    assert (len(project.workflows), len(project.workflows["long"].nodes)) == (1001, 400)


def test_loading_a_stored_project_imports_no_loader_or_heavy_library():
    code = (
        "import sys; from tidegate.project.model import Project;"
        "Project.model_validate({'name': 'p', 'sinks': {'s': {'path': 'x', 'content': '$..a'}}});"
        "print(sorted({'ruamel', 'duckdb', 'boto3', 'jsonpath_ng', 'cronsim', "
        "'tidegate.loader'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


DEBRIS = [*"{}[]:,-#&*!|>'\"%@`\t\n\\$ ?", ": ", "- ", "null", "${var.x}", "<<: ", "0", "\n  ", ""]
EDITS = st.tuples(st.integers(0, len(SHOP_TEXT)), st.integers(0, 12), st.sampled_from(DEBRIS))


@settings(max_examples=60)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_gives_a_project_or_mistakes_and_never_an_exception(edits):
    text = SHOP_TEXT
    for at, length, debris in edits:
        text = text[:at] + debris + text[at + length :]
    inspection = inspect_text(SHOP, text)
    assert (inspection.project is None) == any(not f.warning for f in inspection.findings)
    for found in inspection.findings:
        assert 1 <= found.line <= text.count("\n") + 1
        assert found.problem
        assert found.fix
        assert "\n" not in found.problem + found.fix
