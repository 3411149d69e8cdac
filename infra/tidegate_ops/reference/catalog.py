"""The models of the project file, and what is to be said of each key."""

import ast
import inspect
from collections import ChainMap
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from annotated_types import Ge, Le

from tidegate.loader.forms import Form, keys_of
from tidegate.project.model import Project
from tidegate.project.values import Model, spell_duration, spell_size

# Keys that mean the same in every model that has them.
_ALIKE = {"type": "Which kind of source or destination this is."}


@dataclass(frozen=True)
class Entry:
    """`default`, `least` and `most` are spelled as in the file, and None where there is none."""

    key: str
    form: Form
    required: bool
    description: str
    default: Any
    least: int | str | None
    most: int | str | None


def models() -> list[type[Model]]:
    """Each model, in the order in which a reader of the file meets it."""
    found: dict[type[Model], None] = {}

    def visit(form: Form) -> None:
        if form.kind == "model" and form.model not in found:
            found[form.model] = None
            for key in keys_of(form.model).values():
                visit(key.form)
        for part in form.parts:
            visit(part)

    visit(Form("model", model=Project))
    return list(found)


def summary_of(model: type[Model]) -> str:
    return " ".join((model.__doc__ or "").split())


def entries_of(model: type[Model]) -> list[Entry]:
    docstrings = ChainMap(*(_docstrings(base) for base in model.__mro__ if issubclass(base, Model)))
    entries = []
    for name, key in keys_of(model).items():
        info = model.model_fields[key.attribute]
        description = info.description or docstrings.get(key.attribute) or _ALIKE.get(name, "")
        least = next((_spelled(m.ge, key.form) for m in info.metadata if isinstance(m, Ge)), None)
        most = next((_spelled(m.le, key.form) for m in info.metadata if isinstance(m, Le)), None)
        default = None if key.required or info.default_factory else info.default
        default = None if default in ([], {}) else _spelled(default, key.form)
        entries.append(Entry(name, key.form, key.required, description, default, least, most))
    return sorted(entries, key=lambda entry: (entry.key != "type", not entry.required))


def _spelled(value: Any, form: Form) -> Any:
    kind = form.branches[0].kind
    if value is None or kind not in ("duration", "size"):
        return value
    return spell_duration(value) if kind == "duration" else spell_size(value)


@cache
def _docstrings(model: type[Model]) -> dict[str, str]:
    """The string under each field. pydantic can read these too, but would at every cold start."""
    definition = ast.parse(inspect.getsource(model)).body[0]
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
