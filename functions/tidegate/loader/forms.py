"""What the models' annotations say about how a value is written."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator

from tidegate.project.values import Check, Model, Secret, parse_duration, parse_size

# A validator that runs first, and turns a shorthand into the full form.
Rewrite = Callable[..., Any]
Kind = Literal[
    "any", "text", "integer", "number", "boolean", "null", "duration", "size",
    "choice", "list", "dict", "model", "union",
]  # fmt: skip

_PLAIN: dict[object, Kind] = {
    Any: "any",
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_UNITS: dict[object, Kind] = {parse_duration: "duration", parse_size: "size"}
_WORDS = {
    "any": "any value",
    "text": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "duration": "a duration such as 15s, 10m, 2h or 3d",
    "size": "a size such as 64KB or 128MB",
    "list": "a list, as in [a, b]",
    "dict": "a mapping, as in {key: value}",
}


@dataclass(frozen=True)
class Form:
    kind: Kind
    # A list's item; a dict's key and value; a union's branches.
    parts: "tuple[Form, ...]" = ()
    choices: tuple[Any, ...] = ()
    model: type[Model] = Model
    checks: tuple[Check, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def branches(self) -> "tuple[Form, ...]":
        return self.parts if self.kind == "union" else (self,)

    @property
    def is_secret(self) -> bool:
        return issubclass(self.model, Secret)

    def in_words(self) -> str:
        if self.kind == "union":
            words = (part.in_words() for part in self.parts if part.kind != "null")
            return " or ".join(dict.fromkeys(words))
        if self.kind == "choice":
            spelled = ", ".join(map(spell_choice, self.choices))
            return f"one of {spelled}" if len(self.choices) > 1 else spelled
        if self.kind == "model":
            keys = keys_of(self.model)
            shown = [name for name, key in keys.items() if key.required] or list(keys)
            return f"a mapping, as in {{{'type' if 'type' in keys else shown[0]}: ...}}"
        return _WORDS[self.kind]


@dataclass(frozen=True)
class Key:
    form: Form
    required: bool
    attribute: str


def spell_choice(choice: object) -> str:
    return str(choice).lower() if isinstance(choice, bool) else str(choice)


@cache
def keys_of(model: type[Model]) -> dict[str, Key]:
    """A model's fields, by their keys in the file."""
    if "ForwardRef" in repr([info.annotation for info in model.model_fields.values()]):
        model.model_rebuild()
    validators = model.__pydantic_decorators__.field_validators.values()
    keys = {}
    for name, info in model.model_fields.items():
        early = [v.func for v in validators if v.info.mode == "before" and name in v.info.fields]
        form = _marked(form_of(info.annotation), [*info.metadata, *map(BeforeValidator, early)])
        keys[info.alias or name] = Key(form, info.is_required(), name)
    return keys


@cache
def rewrites_of(model: type[Model]) -> list[Rewrite]:
    validators = model.__pydantic_decorators__.model_validators.values()
    return [validator.func for validator in validators if validator.info.mode == "before"]


def form_of(annotation: Any) -> Form:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _marked(form_of(arguments[0]), arguments[1:])
    if origin in (Union, UnionType):
        return Form("union", tuple(b for part in arguments for b in form_of(part).branches))
    if origin is Literal:
        return Form("choice", choices=arguments)
    if origin in (list, dict):
        return Form("list" if origin is list else "dict", tuple(map(form_of, arguments)))
    if annotation in _PLAIN:
        return Form(_PLAIN[annotation])
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return Form("model", model=annotation)
    raise TypeError(f"the project file cannot hold a {annotation!r}")


def _marked(form: Form, marks: Any) -> Form:
    if form.kind == "union":
        parts = (part if part.kind == "null" else _marked(part, marks) for part in form.parts)
        return Form("union", tuple(parts))
    for mark in marks:
        if isinstance(mark, Check):
            form = replace(form, checks=(*form.checks, mark))
        elif isinstance(mark, BeforeValidator) and mark.func in _UNITS:
            form = Form(_UNITS[mark.func])
        elif isinstance(mark, BeforeValidator):
            form = replace(form, rewrites=(*form.rewrites, mark.func))
    return form
