"""Reads the tree as the models' annotations direct, and takes out what does not fit.

pydantic alone cannot keep `01` as typed, nor tell which branch of a union was meant.
"""

import re
from contextlib import suppress
from typing import Any

from tidegate.loader.checks.findings import did_you_mean, from_error, nearest
from tidegate.loader.forms import Form, keys_of, rewrites_of, spell_choice
from tidegate.loader.scalars import quoted
from tidegate.loader.tree import Located, Value
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.values import KeyPath, Model, parse_duration, parse_size
from tidegate.project.workflows import Workflow

# In place of a required value that is missing or wrong, so that its neighbours are still checked.
_PLACEHOLDERS: dict[type[Model], dict[str, Any]] = {
    Project: {"name": "project"},
    Pipe: {"source": {"type": "sqs"}, "to": []},
    Sink: {"path": "{yyyy}/{MM}/{dd}/{HH}/"},
    Workflow: {"nodes": {}},
}
_NAMED_THINGS = ("pipes", "sinks", "workflows", "nodes", "stacks")
_SECRET_FIX = "write {secret: NAME}, and keep the value in Secrets Manager or the environment"
_SHOWN_LENGTH_MAX = 60


class _Unusable(Exception):
    """The value cannot be used, and its mistake has been reported."""


def shape(root: Value, findings: list[Located]) -> dict[str, Any]:
    """Plain data for `Project`. What does not fit is reported, and removed from the tree."""
    return _Shaper(findings).model(root, Project, ())


def key_name(key_path: KeyPath) -> str:
    """What a message calls the value at `key_path`."""
    if len(key_path) > 1 and key_path[-2] in _NAMED_THINGS and isinstance(key_path[-1], str):
        return f"{str(key_path[-2]).removesuffix('s')} {key_path[-1]}"
    name = next((key for key in reversed(key_path) if isinstance(key, str)), "the file")
    return f"an item of {name}" if key_path and isinstance(key_path[-1], int) else name


class _Shaper:
    def __init__(self, findings: list[Located]) -> None:
        self._findings = findings

    def _report(self, value: Value, key_path: KeyPath, problem: str, fix: str) -> _Unusable:
        self._findings.append(Located(value.location, problem, fix, key_path=key_path))
        return _Unusable()

    def _read(self, value: Value, form: Form, key_path: KeyPath) -> Any:
        if value.unreadable:
            raise _Unusable
        branch = self._branch(value, form, key_path)
        try:
            data = self._convert(value, branch, key_path)
            for check in branch.checks:
                check.test(data)
        except ValueError as error:
            found = from_error(key_path, error)
            problem = f"{key_name(key_path)}: {found.problem}"
            raise self._report(value, key_path, problem, found.fix) from None
        return data

    def _convert(self, value: Value, form: Form, key_path: KeyPath) -> Any:
        match form.kind:
            case "model":
                for rewrite in rewrites_of(form.model):
                    if not value.is_sound():
                        raise _Unusable
                    value.become(rewrite(value.plain()))
                return self.model(value, form.model, key_path)
            case "dict":
                return self._dict(value, *form.parts, key_path=key_path)
            case "list":
                return self._list(value, form.parts[0], key_path)
            case "choice":
                return _choice(value, form)[0]
            case "duration" | "size":
                (parse_duration if form.kind == "duration" else parse_size)(value.text)
                return value.text
            case "text":
                return value.text
            case "integer" if isinstance(value.data, str):
                return int(value.text)
        if not value.is_sound():
            raise _Unusable
        return value.plain()

    def _branch(self, value: Value, form: Form, key_path: KeyPath) -> Form:
        fitting = [branch for branch in form.branches if _fits(value, branch, key_path)]
        untyped = all(_has_type(branch) and "type" not in value.entries for branch in fitting)
        if (untyped or not fitting) and value.data is not None and value.is_sound():
            _expand_shorthand(value, form)
            fitting = [branch for branch in form.branches if _fits(value, branch, key_path)]
        models = [branch for branch in fitting if branch.kind == "model"]
        if len(models) > 1:
            return self._model_meant(value, models, key_path)
        if fitting:
            # Any scalar can be read as text, so that is the last resort.
            return min(fitting, key=lambda branch: branch.kind in ("text", "any"))
        raise self._report(value, key_path, *_wrong_type(value, form, key_path))

    def _model_meant(self, value: Value, models: list[Form], key_path: KeyPath) -> Form:
        if not all(map(_has_type, models)):
            return max(models, key=lambda form: len(keys_of(form.model).keys() & value.entries))
        types = {keys_of(form.model)["type"].form.choices[0]: form for form in models}
        if (given := value.child("type")) is None:
            if "type" in value.lost:
                raise _Unusable
            problem = f"{key_name(key_path)} has no type"
            raise self._report(value, key_path, problem, f"add type, one of {', '.join(types)}")
        return types[self._read(given, Form("choice", choices=tuple(types)), (*key_path, "type"))]

    def _list(self, value: Value, item: Form, key_path: KeyPath) -> list[Any]:
        kept, items = [], []
        for index, child in enumerate(value.children):
            try:
                items.append(self._read(child, item, (*key_path, index)))
                kept.append(child)
            except _Unusable:
                value.lost.add("")
        value.data = kept
        return items

    def _dict(self, value: Value, key: Form, item: Form, *, key_path: KeyPath) -> dict[str, Any]:
        data = {}
        for name, child in list(value.entries.items()):
            try:
                for check in key.checks:
                    check.test(name)
            except ValueError as error:
                found = from_error(key_path, error)
                self._report(child, (*key_path, name), found.problem, found.fix)
            try:
                data[name] = self._read(child, item, (*key_path, name))
            except _Unusable:
                if item.kind == "any":
                    raise
                del value.data[name]
                value.lost.add(name)
        return data

    def model(self, value: Value, model: type[Model], key_path: KeyPath) -> dict[str, Any]:
        keys = keys_of(model)
        data = {}
        for name in [name for name in value.entries if name not in keys]:
            self._unknown_key(value, model, name, key_path)
        for name, child in list(value.entries.items()):
            try:
                data[name] = self._read(child, keys[name].form, (*key_path, name))
            except _Unusable:
                del value.data[name]
                value.lost.add(name)
        missing = [name for name, key in keys.items() if key.required and name not in data]
        for name in missing:
            if name not in value.lost:
                fix = f"add {name}, which takes {keys[name].form.in_words()}"
                self._report(value, key_path, f"{key_name(key_path)} has no {name}", fix)
                value.lost.add(name)
        if missing and model not in _PLACEHOLDERS:
            # pydantic sees its other keys once, and the next round takes it out.
            value.unreadable = True
            return data
        return data | {name: _PLACEHOLDERS[model][name] for name in missing}

    def _unknown_key(self, value: Value, model: type[Model], name: str, key_path: KeyPath) -> None:
        keys, child = keys_of(model), value.data.pop(name)
        meant = nearest(name, keys)
        unnamed = "secret" not in value.entries and Form("model", model=model).is_secret
        if meant is None and unnamed:
            problem = f"{key_name(key_path)} cannot hold a secret itself"
            self._report(value, key_path, problem, _SECRET_FIX)
            value.lost.add("secret")
            return
        if (glued := name.partition(":")[0]) in keys:
            meant, fix = glued, "put a space after the colon"
        else:
            fix = did_you_mean(name, keys) or f"remove it, or use one of {', '.join(keys)}"
        shown = re.sub(r":.+", ":...", name)[:_SHOWN_LENGTH_MAX]
        problem = f"unknown key {shown!r} in {key_name(key_path)}"
        self._report(child, (*key_path, name), problem, fix)
        if meant and meant not in value.entries:
            # Taken for a misspelling: the key that was meant is not missing as well.
            value.lost.add(meant)


def _has_type(form: Form) -> bool:
    return form.kind == "model" and "type" in keys_of(form.model)


def _expand_shorthand(value: Value, form: Form) -> None:
    for rewrite in dict.fromkeys(rewrite for each in form.branches for rewrite in each.rewrites):
        with suppress(ValueError):
            value.become(rewrite(value.text if value.is_scalar else value.plain()))


def _choice(value: Value, form: Form) -> list[Any]:
    return [c for c in form.choices if spell_choice(c).lower() == value.text.lower()]


def _fits(value: Value, form: Form, key_path: KeyPath) -> bool:
    match form.kind:
        case "any":
            return True
        case "null":
            return value.data is None and not value.is_blank
        case "dict":
            return value.is_mapping or (value.is_blank and not form.checks)
        case "model":
            return value.is_mapping or (value.is_blank and key_path[-2:-1] == ("stacks",))
        case "list":
            return value.is_list
        case "choice":
            return value.is_scalar and bool(_choice(value, form))
        case "boolean":
            return isinstance(value.data, bool)
        case "integer":
            return type(value.data) is int or bool(re.fullmatch(r"-?[0-9]{1,18}", value.text))
        case "number":
            return isinstance(value.data, int | float) and not isinstance(value.data, bool)
    if key_path[-2:-1] == ("params",):
        return value.is_scalar
    return value.is_scalar and value.data is not None


def _wrong_type(value: Value, form: Form, key_path: KeyPath) -> tuple[str, str]:
    """The problem and its fix. Text is repeated only where it cannot be a secret."""
    name, kinds = key_name(key_path), {branch.kind for branch in form.branches} - {"null"}
    if value.data is None:
        return f"{name} has no value", f"give it {form.in_words()}, or remove it"
    if all(branch.is_secret for branch in form.branches if branch.kind != "null"):
        return f"{name} cannot hold a secret itself", _SECRET_FIX
    if "text" in kinds and len(value.entries) == 1 and value.children[0].is_blank:
        text = quoted(f"{{{next(iter(value.entries))}}}")
        return f"YAML reads {name} as a mapping", f"write it as: {key_path[-1]}: {text}"
    if not value.is_scalar:
        found = "a list" if value.is_list else "a mapping"
        return f"{name} cannot be {found}", f"give it {form.in_words()}"
    shown = repr(value.text[:_SHOWN_LENGTH_MAX])
    if kinds == {"list"}:
        return f"{name} must be a list", "put it in [ ], or start each item's line with a dash"
    if "choice" in kinds:
        choices = [spell_choice(c) for branch in form.branches for c in branch.choices]
        near, fix = did_you_mean(value.text, choices), f"use {form.in_words()}"
        return f"{name} cannot be {shown}", f"{near} (or {fix})" if near else fix
    if kinds <= {"integer", "number", "boolean"}:
        return f"{name} cannot be {shown}", f"use {form.in_words()}"
    return f"{name} cannot be a single value", f"give it {form.in_words()}"
