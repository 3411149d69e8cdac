"""The reference part of the page about the project file."""

import json

from tidegate.loader.forms import Form, form_of, spell_choice
from tidegate.project.values import FunctionName, JsonPath, Model, Name, Pattern, SinglePath
from tidegate_ops.reference.catalog import Entry, entries_of, models, summary_of

HEADING = "## Reference\n"

_NOTE = "<!-- From here on, `python -m tidegate_ops.reference` writes this page. -->"
_WORDS = {"any": "any value", "integer": "whole number", "boolean": "`true`, `false`"}
_CHECKED = {
    form_of(annotation).checks: words
    for annotation, words in [
        (Name, "name"),
        (FunctionName, "`module:function`"),
        (JsonPath, "JSONPath"),
        (SinglePath, "JSONPath"),
        (Pattern, "[pattern](patterns.md)"),
    ]
}


def page_text(current: str) -> str:
    """`current`, with all that follows its reference heading written anew."""
    sections = "\n\n".join(map(_section, models()))
    return f"{current.partition(HEADING)[0]}{HEADING}\n{_NOTE}\n\n{sections}\n"


def _section(model: type[Model]) -> str:
    rows = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for entry in entries_of(model):
        cells = (f"`{entry.key}`", _takes(entry), _default(entry), entry.description)
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    parts = (f"### {model.__name__}", summary_of(model), "\n".join(rows))
    return "\n\n".join(filter(None, parts))


def _takes(entry: Entry) -> str:
    least, most = (f"{b:,}" if isinstance(b, int) else b for b in (entry.least, entry.most))
    if least and most:
        return f"{_in_words(entry.form)}, {least} to {most}"
    if least or most:
        return f"{_in_words(entry.form)}, at {'least' if least else 'most'} {least or most}"
    return _in_words(entry.form)


def _default(entry: Entry) -> str:
    if entry.default is None:
        return "required" if entry.required else ""
    return f"`{entry.default if isinstance(entry.default, str) else json.dumps(entry.default)}`"


def _in_words(form: Form) -> str:
    if form.checks in _CHECKED:
        return _CHECKED[form.checks]
    match form.kind:
        case "union":
            return " or ".join(_in_words(part) for part in form.parts if part.kind != "null")
        case "choice":
            return ", ".join(f"`{spell_choice(choice)}`" for choice in form.choices)
        case "model":
            return f"[{form.model.__name__}](#{form.model.__name__.lower()})"
        case "list":
            return f"list of {_in_words(form.parts[0])}"
        case "dict":
            return f"mapping to {_in_words(form.parts[1])}"
    return _WORDS.get(form.kind, form.kind)
