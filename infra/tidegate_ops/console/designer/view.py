"""What the designer shows of a draft: one workflow, `check`'s findings, and the unsaved lines."""

import difflib
from collections import defaultdict
from pathlib import Path
from typing import Any

from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.loader.tree import Located, Value
from tidegate.project.node_kinds import KINDS
from tidegate.project.values import KeyPath
from tidegate_ops.console.designer.drafts import Draft
from tidegate_ops.console.designer.editor import Editor
from tidegate_ops.console.designer.files import as_typed, open_file
from tidegate_ops.console.designer.graph import kind_of, links_of

# The page makes its palette and its forms from this.
_SERVED_KINDS = {
    key: {"summary": kind.summary, "settings": {k: s._asdict() for k, s in kind.settings.items()}}
    for key, kind in KINDS.items()
}


def view_of(draft: Draft, workflow: str) -> dict[str, Any]:
    """It shows the first workflow if none has that name, and none if its file cannot be edited."""
    names = (name for names in draft.workflows_by_file.values() for name in names)
    name = workflow if draft.file_of(workflow) else next(names, "")
    saved = {file: open_file(draft.root, file).text for file in draft.texts}
    return {
        "kinds": _SERVED_KINDS,
        "findings": [_finding(found, name) for found in draft.inspect().findings],
        "changes": {file: _changes(saved[file], text) for file, text in draft.texts.items()},
        "files": [
            {"name": file, "workflows": own} for file, own in draft.workflows_by_file.items()
        ],
        "workflow": _workflow(draft, name),
    }


def _workflow(draft: Draft, name: str) -> dict[str, Any] | None:
    if (file := draft.file_of(name)) is None:
        return None
    try:
        editor = Editor(draft.text_of(file))
    except UsageError:
        return None
    if (workflow := editor.find(("workflows", name))) is None:
        return None  # it comes from a variable
    key_path, nodes = ("workflows", name), workflow.under("nodes")
    parents: dict[str, dict[str, None]] = defaultdict(dict)
    for link in links_of(nodes):
        if link.parent in nodes:
            parents[link.child][link.parent] = None
    return {
        "name": name,
        "file": file,
        "settings": _settings(editor, key_path, workflow),
        "params": {key: value.text for key, value in workflow.under("params").items()},
        "nodes": [
            {
                "name": each,
                "kind": kind_of(node),
                "parents": list(parents[each]),
                "settings": _settings(editor, (*key_path, "nodes", each), node),
                "file": _code_file(draft.root, node),
            }
            for each, node in nodes.items()
        ],
    }


def _settings(editor: Editor, key_path: KeyPath, owner: Value) -> dict[str, dict[str, str | None]]:
    """Each as YAML, and as text too if it is a scalar."""
    return {
        key: {
            "yaml": _yaml(editor, (*key_path, key), value),
            "text": value.text if value.is_scalar else None,
        }
        for key, value in owner.entries.items()
        if key != "nodes"
    }


def _yaml(editor: Editor, key_path: KeyPath, value: Value) -> str:
    written = editor.snippet(key_path)
    if written is None or written.startswith("*"):
        return exact_json.dumps(value.plain()).decode()
    return written


def _code_file(root: Path, node: Value) -> str | None:
    """The file that holds a node's code, or would."""
    if function := node.child("python"):
        stem = function.text.partition(":")[0].replace(".", "/")
        package = f"{stem}/__init__.py"
        return package if stem and (root / package).is_file() else f"{stem}.py"
    script = node.under("shell").get("file") or node.under("sql").get("file")
    return script.text if script else None


def _finding(found: Located, workflow: str) -> dict[str, Any]:
    """`node` and `key` say where in the workflow it is, as far as it is there at all."""
    is_here = found.key_path[:2] == ("workflows", workflow)
    rest = [*found.key_path[2:], None, None, None] if is_here else [None]
    node, key = rest[1:3] if rest[0] == "nodes" else (None, rest[0])
    return {
        "file": found.location.file,
        "line": found.line,
        "problem": found.problem,
        "fix": found.fix,
        "warning": found.warning,
        "is_here": is_here,
        "node": node,
        "key": key,
    }


def _changes(saved: str, draft: str) -> list[str]:
    """The lines of a unified diff, without its heading."""
    before, after = as_typed(saved).split("\n"), as_typed(draft).split("\n")
    return list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
