"""The JSON Schema. It describes the file as it is typed, for editors; `check` is stricter."""

import json
from typing import Any

from tidegate.loader.forms import Form, rewrites_of
from tidegate.loader.includes import SECTIONS
from tidegate.project.model import Project
from tidegate.project.values import NAME_PATTERN, Check, Model, check_name
from tidegate_ops.reference.catalog import Entry, entries_of, models, summary_of

Schema = dict[str, Any]

_VARIABLE = {"$ref": "#/$defs/Variable"}
_SHARED: dict[str, Schema] = {
    "Variable": {"type": "string", "pattern": r"\$\{var\.[^{}]+\}"},
    "Duration": {
        "type": ["string", "integer"],
        "pattern": "^(0|[0-9]+ ?[smhdSMHD])$",
        "maximum": 0,
    },
    "Size": {"type": "string", "pattern": "^[0-9]+ ?[KMGkmg]?[Bb]$"},
}
_SIMPLE: dict[str, Schema] = {
    "any": {},
    "null": {"type": "null"},
    "text": {"type": ["string", "number", "boolean"]},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "duration": {"$ref": "#/$defs/Duration"},
    "size": {"$ref": "#/$defs/Size"},
}


def schema_text() -> str:
    definitions = {model.__name__: _model(model) for model in models() if model is not Project}
    project = _model(Project)
    # An included file has no `name`, and takes the same schema.
    either = [{"required": project.pop("required")}, {"propertyNames": {"enum": SECTIONS}}]
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tidegate.yaml",
        **project,
        "anyOf": either,
        "$defs": definitions | _SHARED,
    }
    return json.dumps(schema, indent=1) + "\n"


def _model(model: type[Model]) -> Schema:
    entries = entries_of(model)
    schema: Schema = {"type": "object", "properties": {e.key: _entry(e) for e in entries}}
    if summary := summary_of(model):
        schema["description"] = summary
    if rewrites_of(model):
        # It has other spellings, which only `check` knows.
        return schema
    required = [entry.key for entry in entries if entry.required]
    if isinstance(more := model.model_config.get("json_schema_extra"), dict):
        schema |= more
    return schema | ({"required": required} if required else {}) | {"additionalProperties": False}


def _entry(entry: Entry) -> Schema:
    schema = {"description": entry.description, **_value(entry.form)}
    if entry.default is not None:
        schema["default"] = entry.default
    for keyword, bound in (("minimum", entry.least), ("maximum", entry.most)):
        if isinstance(bound, int):
            schema[keyword] = bound
    return schema


def _value(form: Form) -> Schema:
    options = [_branch(branch) for branch in form.branches]
    kinds = {branch.kind for branch in form.branches}
    if not kinds & {"text", "any"}:
        has_shorthand = any(b.rewrites and b.kind != "choice" for b in form.branches)
        options.append({"type": "string"} if has_shorthand else _VARIABLE)
    return options[0] if len(options) == 1 else {"anyOf": options}


def _branch(form: Form) -> Schema:
    match form.kind:
        case "choice":
            return {"enum": list(form.choices)}
        case "model":
            return {"$ref": f"#/$defs/{form.model.__name__}"}
        case "list":
            return {"type": "array", "items": _value(form.parts[0])}
        case "dict":
            key, item = form.parts
            schema = {"type": "object", "additionalProperties": _value(item)}
            named = Check(check_name) in key.checks
            return schema | ({"propertyNames": {"pattern": f"^{NAME_PATTERN}$"}} if named else {})
    return _SIMPLE[form.kind]
