"""What the designer can do to a workflow. Each edit is a function from one text to the next."""

from itertools import count

import msgspec

from tidegate.errors import NotFoundError, UsageError
from tidegate.loader.tree import PROJECT_FILE, Value
from tidegate.project.node_kinds import KINDS
from tidegate.project.values import KeyPath, check_name
from tidegate_ops.console.designer import snippets
from tidegate_ops.console.designer.editor import Editor
from tidegate_ops.console.designer.graph import Link, arms_of, kind_of, links_of


class _Edit(msgspec.Struct, tag_field="do", forbid_unknown_fields=True):
    pass


class AddWorkflow(_Edit, tag="add_workflow"):
    file: str = PROJECT_FILE


class AddNode(_Edit, tag="add_node"):
    kind: str
    parent: str | None = None


class RemoveNode(_Edit, tag="remove_node"):
    node: str


class RenameNode(_Edit, tag="rename_node"):
    node: str
    name: str


class AddLink(_Edit, tag="link"):
    parent: str
    child: str


class RemoveLink(_Edit, tag="unlink"):
    parent: str
    child: str


class SetValue(_Edit, tag="set"):
    """A setting of a node, or else of the workflow. An empty value removes it."""

    key: str
    value: str
    is_yaml: bool = False
    node: str | None = None


Edit = AddWorkflow | AddNode | RemoveNode | RenameNode | AddLink | RemoveLink | SetValue


def apply_edit(text: str, workflow: str, edit: Edit) -> str:
    draft = _Workflow(text, workflow, is_new=isinstance(edit, AddWorkflow))
    match edit:
        case AddWorkflow():
            draft.editor.set(draft.key_path, "nodes: {}")
        case AddNode(kind, parent):
            name = draft.add_node(kind)
            if parent is not None:
                return apply_edit(draft.editor.result(), workflow, AddLink(parent, name))
        case RemoveNode(node):
            draft.remove_node(node)
        case RenameNode(node, name):
            draft.rename_node(node, name)
        case AddLink(parent, child):
            draft.link(parent, child)
        case RemoveLink(parent, child):
            draft.unlink([link for link in draft.links if link[:2] == (parent, child)])
        case SetValue():
            draft.set_value(edit)
    return draft.editor.result()


class _Workflow:
    def __init__(self, text: str, name: str, *, is_new: bool) -> None:
        self.editor = Editor(text)
        self.key_path: KeyPath = ("workflows", name)
        found = self.editor.find(self.key_path)
        if is_new:
            _require_free("workflow", name, found)
        elif found is None:
            raise NotFoundError(f"there is no workflow named {name!r}; add it first")
        self._nodes = found.under("nodes") if found else {}
        self.links = list(links_of(self._nodes))

    def add_node(self, kind: str) -> str:
        if kind not in KINDS:
            raise UsageError(f"{kind!r} is not a kind of node; use one of {', '.join(KINDS)}")
        name = next(name for n in count(1) if (name := f"{kind}_{n}") not in self._nodes)
        starter = KINDS[kind].starter.replace("NAME", name)
        self.editor.set(self._at(name), f"{kind}: {starter}")
        return name

    def remove_node(self, name: str) -> None:
        self._node(name)
        self.unlink([link for link in self.links if link.named == name != link.key_path[0]])
        self.editor.remove(self._at(name))

    def rename_node(self, old: str, new: str) -> None:
        """Its links follow. `check` points out any code that still uses the old name."""
        self._node(old)
        _require_free("node", new, self._nodes.get(new))
        for link in self.links:
            if link.named == old and link.key_path[1] == "merge":
                self.editor.rename(self._at(*link.key_path), new)
            elif link.named == old:
                self.editor.set_text(self._at(*link.key_path), new)
        self.editor.rename(self._at(old), new)

    def link(self, parent: str, child: str) -> None:
        arms, is_merge = arms_of(self._node(parent)), kind_of(self._node(child)) == "merge"
        if parent == child:
            raise UsageError(f"{child} cannot follow itself; choose another node")
        if any(link[:2] == (parent, child) for link in self.links):
            return
        if is_merge:
            self.editor.set(self._at(child, "merge", parent), "[succeeded]")
        elif arms:
            empty = (n for n, arm in enumerate(arms) if not (arm.child("then") or arm).children)
            key_path = self._at(parent, "branch", next(empty, len(arms) - 1), "then")
            self.editor.append(key_path, snippets.of_text(child))
        else:
            self.editor.append(self._at(child, "after"), snippets.of_text(parent))

    def unlink(self, links: list[Link]) -> None:
        for link in reversed(links):
            owner, key, *_ = link.key_path
            is_last = key == "after" and len(self._node(str(owner)).entries[key].children) == 1
            self.editor.remove(self._at(owner, key) if is_last else self._at(*link.key_path))

    def set_value(self, edit: SetValue) -> None:
        key_path = (*self.key_path, edit.key)
        if edit.node is not None:
            self._node(edit.node)
            key_path = self._at(edit.node, edit.key)
        if not edit.value.strip():
            if self.editor.find(key_path):
                self.editor.remove(key_path)
        elif edit.is_yaml:
            self.editor.set(key_path, edit.value.strip("\n").rstrip())
        else:
            self.editor.set_text(key_path, edit.value)

    def _node(self, name: str) -> Value:
        if name not in self._nodes:
            raise NotFoundError(f"there is no node named {name!r}; reload the page")
        return self._nodes[name]

    def _at(self, *keys: str | int) -> KeyPath:
        return (*self.key_path, "nodes", *keys)


def _require_free(kind: str, name: str, holder: Value | None) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if holder is not None:
        raise UsageError(f"there is already a {kind} named {name}; choose another name")
