"""A CloudFormation document, and its text as a person would write it."""

import io
import re
from dataclasses import dataclass, field
from textwrap import fill, indent
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from tidegate.errors import UsageError

_LINE_WIDTH = 100
_ONE_LINE_LIST_MAX = 40
_NEVER_FOLD = 1_000_000
# CloudFormation takes 1MB, also once SAM has copied the globals into each function.
_TEXT_MAX_BYTES = 900_000
# CloudFormation reads YAML 1.1, where much more than in 1.2 is a number, a date or a boolean.
_NOT_TEXT_IF_BARE = re.compile(r"(?i)y|n|yes|no|on|off|[-+.]?[0-9][0-9a-fox_:.+-]*|=|<<")


@dataclass(frozen=True)
class Call:
    """An intrinsic function, such as `!Ref StateTable`."""

    function: str
    argument: str


Text = str | Call


def ref(name: str) -> Call:
    return Call("Ref", name)


def arn_of(name: str) -> Call:
    return Call("GetAtt", f"{name}.Arn")


def sub(text: str) -> Text:
    return Call("Sub", text) if "${" in text else text


def spelt(value: object) -> str:
    """As it would be written within `!Sub`."""
    if not isinstance(value, Call):
        return str(value)
    return value.argument if value.function == "Sub" else f"${{{value.argument}}}"


def literal(text: str) -> str:
    """Text that `sub` leaves as it is."""
    return text.replace("${", "${!")


class Row(dict[str, Any]):
    """A small mapping that is written on one line."""


@dataclass
class Template:
    head: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    globals: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, dict[str, Any]] = field(default_factory=dict)
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)

    def add(
        self, name: str, kind: str, properties: dict[str, Any], why: str = "", **attributes: Any
    ) -> None:
        """Properties that are None are left out."""
        _require_new(name, self.resources)
        given = {key: value for key, value in properties.items() if value is not None}
        self.resources[name] = {"Type": kind, **attributes, "Properties": given}
        self.comments[name] = why

    def output(self, name: str, value: Text, description: str = "") -> None:
        _require_new(name, self.outputs)
        described = {"Description": description} if description else {}
        self.outputs[name] = {**described, "Value": value}

    def of_type(self, kind: str) -> dict[str, dict[str, Any]]:
        """The properties of each such resource, by its logical id."""
        resources = self.resources.items()
        return {name: body["Properties"] for name, body in resources if body["Type"] == kind}

    def text(self, banner: str) -> str:
        """Raises `UsageError` if CloudFormation would not take so much."""
        settings = {
            "Metadata": self.metadata,
            "Parameters": self.parameters,
            "Conditions": self.conditions,
            "Globals": self.globals,
        }
        resources = [
            _comment(self.comments[name], "  ") + indent(_dump({name: body}), "  ")
            for name, body in self.resources.items()
        ]
        sections = [
            _comment(banner, "") + _dump(self.head),
            *(_dump({name: section}) for name, section in settings.items() if section),
            "Resources:\n" + "\n".join(resources),
            _dump({"Outputs": self.outputs}),
        ]
        text = "\n".join(sections)
        if (size_bytes := len(text.encode())) > _TEXT_MAX_BYTES:
            raise UsageError(
                f"the template would have {size_bytes:,} bytes, and only {_TEXT_MAX_BYTES:,} are "
                "sure to fit CloudFormation's 1MB; name a managed policy in place of long "
                "statements in runtime.policies, or move some pipes to a second project"
            )
        return text


def _require_new(name: str, taken: dict[str, Any]) -> None:
    if name in taken:
        raise UsageError(
            f"two pipes would both be {name} in the template, where names lose their - and _; "
            "rename one of them"
        )


def _comment(text: str, margin: str) -> str:
    start = f"{margin}# "
    lines = fill(text, _LINE_WIDTH, initial_indent=start, subsequent_indent=start)
    return f"{lines}\n" if text else ""


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True  # CloudFormation has none

    def text(self, text: str) -> Any:
        style = '"' if _NOT_TEXT_IF_BARE.fullmatch(text) or text == "*" else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)

    def call(self, call: Call) -> Any:
        style = "|" if "\n" in call.argument else None
        return self.represent_scalar(f"!{call.function}", call.argument, style=style)

    def row(self, row: Row) -> Any:
        return self.represent_mapping("tag:yaml.org,2002:map", row, flow_style=True)

    def items(self, items: list[Any]) -> Any:
        words = all(isinstance(item, str) and ":" not in item for item in items)
        is_short = words and len("".join(items)) < _ONE_LINE_LIST_MAX
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(Call, _Representer.call)
_Representer.add_representer(Row, _Representer.row)
_Representer.add_representer(list, _Representer.items)


def _dump(value: dict[str, Any]) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = _NEVER_FOLD
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, stream)
    return stream.getvalue()
