"""Variables in node code and parameters: finding them, and looking up their values.

How a value is kept from becoming code depends on where it goes: see `nodes/shell/script.py` and
`nodes/sql/literals.py`, and `render_url` and `render_path` here.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from tidegate.events import exact_json, paths
from tidegate.events.exact_json import as_text
from tidegate.lake.paths import encode_value
from tidegate.times import iso
from tidegate.workflows.definition import parameters
from tidegate.workflows.definition.parameters import TIME_EXPRESSION, ExpressionError
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.windows import Window

Source = Literal[
    "param", "workflow", "input", "nodes", "item", "index", "interval", "read", "unknown"
]
INTERVAL_ENDS = ("start", "end")

# `$${`, or anything in `${...}` that does not hold another.
VARIABLE = re.compile(r"\$\$\{|\$\{(?:[^{}$\n]|\$(?!\{))*+\}")

_TIME_OR_VARIABLE = re.compile(rf"(?P<time>{TIME_EXPRESSION})|{VARIABLE.pattern}")
_PATH = r"(?P<path>[.\[].*)?"
_FORMS: dict[Source, re.Pattern[str]] = {
    "input": re.compile(rf"workflow\.triggerMessage{_PATH}"),
    "workflow": re.compile(r"workflow\.(?P<name>[\w-]+)"),
    "nodes": re.compile(rf"nodes\.(?P<name>[\w-]+){_PATH}"),
    "item": re.compile(rf"loop\.item{_PATH}"),
    "index": re.compile(r"loop\.index"),
    "interval": re.compile(r"interval\.(?P<name>.*)"),
    "read": re.compile(r"read\.(?P<name>.*)"),
    "param": re.compile(r"(?P<name>[\w-]+)"),
}


class Reference(NamedTuple):
    text: str  # as written
    source: Source
    name: str = ""
    path: str = ""  # what follows the name, such as `[0].total`
    as_identifier: bool = False


class Loop(NamedTuple):
    item: Any
    position: int  # `${loop.index}`, from 0


@dataclass(frozen=True)
class Scope:
    """What one node can see. The input and the outputs are read only when they are used."""

    workflow_params: Mapping[str, Any] = field(default_factory=dict)
    node_params: Mapping[str, Any] = field(default_factory=dict)
    read_input: Callable[[], Any] = lambda: None
    nodes: Mapping[str, Any] = field(default_factory=dict)  # each ancestor's output, or None
    loop: Loop | None = None
    interval: Mapping[str, str] = field(default_factory=dict)  # empty with no schedule
    views: Mapping[str, str] = field(default_factory=dict)  # each one's file, for a shell script
    # It gains the secrets in each output as that is read, and those that the node is given.
    secrets: Secrets = field(default_factory=Secrets)

    @property
    def params(self) -> dict[str, Any]:
        return {**self.workflow_params, **self.node_params}

    def value(self, reference: Reference) -> Any:
        whole = self._whole(reference)
        return _follow(reference, whole) if reference.path else whole

    def _whole(self, reference: Reference) -> Any:
        if reference.source == "input":
            return self.read_input()
        if reference.source in ("item", "index") and self.loop:
            return self.loop.item if reference.source == "item" else self.loop.position
        named = {
            "param": self.params,
            "workflow": self.workflow_params,
            "nodes": self.nodes,
            "interval": self.interval,
            "read": self.views,
        }
        try:
            return named[reference.source][reference.name]
        except KeyError:
            raise undeclared(reference) from None


def undeclared(reference: Reference) -> ExpressionError:
    """Why a reference that its scope does not hold has no value."""
    text, name = reference.text, reference.name
    if reference.source == "nodes":
        return ExpressionError(
            f"{text} names {name}, which is not an ancestor of this node",
            f"add {name} to `after`, or correct the name",
        )
    if reference.source in ("item", "index"):
        return ExpressionError(f"{text} is outside any loop", "use it in the nodes of a `foreach`")
    if reference.source == "interval" and name in INTERVAL_ENDS:
        return ExpressionError(
            f"{text} has no value in a workflow with no schedule",
            "add a `schedule`, or take the time from a parameter",
        )
    if reference.source == "interval":
        return ExpressionError(
            f"{text} is not a variable", "use ${interval.start} or ${interval.end}, as they are"
        )
    if reference.source == "read":
        return ExpressionError(
            f"{text} is a file that only the script of a `shell` node gets",
            f"in SQL write the view's name, and in Python ctx.read({name!r})",
        )
    if meant := parameters.meant_by(text):
        return ExpressionError(
            f"{text} is not declared, and a time expression works only in a parameter",
            f'add params: {{day: "{meant}"}} and write ${{day}} here',
        )
    if reference.source == "unknown":
        return ExpressionError(
            f"{text} is not a variable",
            "use ${NAME}, ${workflow.NAME}, ${workflow.triggerMessage}, ${nodes.NODE}, "
            "${loop.item}, ${loop.index}, ${interval.start} or ${interval.end}, "
            "or write $${ for a literal ${",
        )
    whose = "the workflow's `params`" if reference.source == "workflow" else "`params`"
    return ExpressionError(
        f"{text} is not declared", f"add {name} to {whose}, or write $${{ for a literal ${{"
    )


def parse_reference(text: str) -> Reference:
    """Reads a match of `VARIABLE` other than `$${`."""
    body, filters = re.subn(r"\| *ident\Z", "", text[2:-1].strip())
    for source, form in _FORMS.items():
        if found := form.fullmatch(body.rstrip()):
            return Reference(text, source, **found.groupdict(""), as_identifier=filters > 0)
    return Reference(text, "unknown")


def references(text: str, *, in_param: bool = False) -> Iterator[Reference]:
    """The variables in a text. In a parameter's value, time expressions are not among them."""
    for found in (_TIME_OR_VARIABLE if in_param else VARIABLE).finditer(text):
        if found[0] != "$${" and not found.lastgroup:
            yield parse_reference(found[0])


def render_text(text: str, scope: Scope, encode: Callable[[str], str] = str) -> str:
    return VARIABLE.sub(lambda found: _replacement(found[0], scope, encode), text)


def render_value(text: str, scope: Scope) -> Any:
    """As `render_text`, but a lone `${...}` keeps its JSON type."""
    if text != "$${" and VARIABLE.fullmatch(text):
        return scope.value(parse_reference(text))
    return render_text(text, scope)


def render_tree(value: Any, scope: Scope) -> Any:
    """`render_value` on each string of a JSON value. Keys are left as they are."""
    if isinstance(value, dict):
        return {key: render_tree(each, scope) for key, each in value.items()}
    if isinstance(value, list):
        return [render_tree(each, scope) for each in value]
    return render_value(value, scope) if isinstance(value, str) else value


def render_params(
    params: Mapping[str, str], scope: Scope, scheduled_ms: int, zone: tzinfo
) -> dict[str, Any]:
    """Parameters' values: times and variables in one pass, so that no value is read twice."""

    def replace(found: re.Match[str]) -> str:
        if found.lastgroup:
            return parameters.evaluate(found[0], scheduled_ms, zone)
        return _replacement(found[0], scope, str)

    def render(text: str) -> Any:
        lone = _TIME_OR_VARIABLE.fullmatch(text)
        if lone and not lone.lastgroup:
            return render_value(text, scope)
        return _TIME_OR_VARIABLE.sub(replace, text)

    return {name: render(text) for name, text in params.items()}


def workflow_scope(
    params: Mapping[str, str], scheduled_ms: int, zone: tzinfo, interval: Window | None
) -> Scope:
    """What follows from a run's time alone: its interval, and its workflow's parameters."""
    # A window's first millisecond is the one after the previous scheduled time.
    times_ms = (interval.first_ms - 1, interval.last_ms) if interval else ()
    ends = {end: iso(at_ms, zone) for end, at_ms in zip(INTERVAL_ENDS, times_ms, strict=False)}
    return Scope(render_params(params, Scope(interval=ends), scheduled_ms, zone), interval=ends)


def render_url(text: str, scope: Scope) -> str:
    return render_text(text, scope, _encode_for_url)


def render_path(text: str, scope: Scope) -> str:
    """An object path, whose values are encoded as a sink's are: none can add a directory."""
    return render_text(text, scope, _encode_for_path)


def _encode_for_url(value: str) -> str:
    return quote(value, safe="") if value.strip(".") else encode_value(value)


def _encode_for_path(value: str) -> str:
    if not value:
        raise ExpressionError("a variable in an object path is empty", "give it a value")
    return encode_value(value)


def _replacement(text: str, scope: Scope, encode: Callable[[str], str]) -> str:
    return "${" if text == "$${" else encode(as_text(scope.value(parse_reference(text))))


def _follow(reference: Reference, whole: Any) -> Any:
    if isinstance(whole, str) and reference.source == "nodes":
        # A shell node's output is text, though it may have printed JSON.
        with suppress(ValueError):
            whole = exact_json.loads(whole)
    try:
        path = paths.compile_path(f"${reference.path}")
    except ValueError as error:
        raise ExpressionError(f"{reference.text} has a bad path", str(error)) from None
    value = path.get(whole) if path.singular else path.find(whole)
    if value is paths.MISSING:
        raise ExpressionError(
            f"{reference.text} finds nothing", "compare the path with what `tidegate show` prints"
        )
    return value
