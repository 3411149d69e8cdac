"""Loading and checking a project file, with no backend behind it."""

import re
from textwrap import dedent

from tidegate.loader.load import inspect
from tidegate_ops.project_file import PROJECT_FILE, inspect_file, load_project
from tidegate_ops.project_folder import ProjectFolder


def project_text(source):
    """A project whose one pipe, `feed`, has these settings as its source."""
    return dedent(f"""
        name: shop
        pipes:
          feed:
            source: {{{source}}}
            to: [{{sink: lake}}]
        sinks:
          lake: {{path: rows/}}
    """)


def write(root, text, files=None):
    for name, content in {PROJECT_FILE: text, **(files or {})}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        (root / name).write_bytes(data)
    return root


def load(root, text, files=None, stack=None):
    return load_project(write(root, text, files), stack)


def findings(root, text, files=None, stack=None):
    """Each finding as `LINE: problem; fix`."""
    return [
        f"{found.line}: {'warning: ' * found.warning}{found.problem}; {found.fix}"
        for found in inspect_file(write(root, text, files), stack).findings
    ]


def assert_marked(root, text, files=None, stack=None):
    """The findings are exactly those that the text marks, each as a comment `#! WORDS`."""
    lines = dedent(text).lstrip("\n").split("\n")
    marks = [
        (number, words.strip())
        for number, line in enumerate(lines, 1)
        for words in line.split("#!")[1:]
    ]
    found = findings(root, "\n".join(re.sub(" *#!.*", "", line) for line in lines), files, stack)
    for number, words in marks:
        assert any(f.startswith(f"{number}: ") and words in f for f in found), (words, found)
    assert len(found) == len(marks), found


def inspect_text(root, text):
    """What `check` would say if `text` were the project file of the folder `root`."""
    return inspect(ProjectFolder(root, {PROJECT_FILE: text}), None)


def project_from(root, text):
    inspection = inspect_text(root, text)
    assert inspection.project, inspection.findings
    return inspection.project
