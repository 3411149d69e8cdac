"""Makes a project from the valid parts of the tree, and reports the rest."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tidegate.loader.checks.findings import Finding, from_error
from tidegate.loader.shapes import key_name, shape
from tidegate.loader.tree import DEPTH_MAX, Located, Value
from tidegate.project.model import Project
from tidegate.project.values import KeyPath, parse_duration, spell_duration, spell_size

_BOUNDS = {
    "greater_than_equal": ("ge", "too small", "at least"),
    "greater_than": ("gt", "too small", "more than"),
    "less_than_equal": ("le", "too large", "at most"),
    "less_than": ("lt", "too large", "less than"),
}
# These are reported already, or come from the branches of a union that were not meant.
_ABOUT_SHAPE = re.compile(r"\w+_type|missing|extra_forbidden|literal_error|union_tag_\w+")


def validate(root: Value, findings: list[Located]) -> Project | None:
    """Each round removes the values that it reports, so that the models around them validate."""
    for _ in range(DEPTH_MAX):
        try:
            return Project.model_validate(shape(root, findings))
        except ValidationError as failure:
            errors = _new_errors(root, failure)
        for key_path, error in errors.items():
            *_, value = root.along(key_path)
            found = _explain(error, key_path, value)
            if not follows_from_mistake(root, found):
                findings.append(locate(root, found))
            value.unreadable = True
        if root.unreadable:
            break
    return None


def _new_errors(root: Value, failure: ValidationError) -> dict[KeyPath, ErrorDetails]:
    """One error for each key path, leaving out those that `shape` has already reported."""
    errors = [(_key_path(root, error["loc"]), error) for error in failure.errors(include_url=False)]
    meant = {at: error for at, error in errors if not _ABOUT_SHAPE.fullmatch(error["type"])}
    return meant or (dict(errors) if root.is_sound() else {})


def locate(root: Value, finding: Finding) -> Located:
    *_, value = root.along(finding.key_path)
    return Located(value.location, finding.problem, finding.fix, finding.warning, finding.key_path)


def follows_from_mistake(root: Value, finding: Finding) -> bool:
    """Whether `finding` is about a value that was taken out, and so says nothing new.

    It is if it lies in such a value, or names one that was taken from around it.
    """
    way = list(root.along(finding.key_path))
    # A collection that lost members may look empty or incomplete.
    if way[-1].lost and (way[-1].is_list or finding.key_path[-1:] == ("nodes",)):
        return True
    if len(way) <= len(finding.key_path) and finding.key_path[len(way) - 1] in way[-1].lost:
        return True
    words = set(re.findall(r"[\w-]+", f"{finding.problem} {finding.fix}"))
    sections = [root.under("sinks"), root.under("workflows")]
    named = [section[word] for section in sections for word in words & section.keys()]
    return any(words & _lost_names(value, root) for value in (*way, *named))


def _lost_names(value: Value, root: Value) -> set[str]:
    """The keys that `value` lost, and those lost from its collections of named things."""
    names = set(value.lost)
    for collection in ("sinks", "workflows") if value is root else ("nodes", "params"):
        if collection in value.entries:
            names |= value.entries[collection].lost
    if "after" in value.entries and value.entries["after"].lost:
        names.add("after")
    # As words, these are in too many messages to show what one is about.
    return names - {"to", "from", "with", "name"}


def _key_path(root: Value, location: KeyPath) -> KeyPath:
    """pydantic's location, without the labels that it adds for the branches of unions."""
    key_path: list[str | int] = []
    value = root
    for key in location:
        if (child := value.child(key)) is not None:
            key_path.append(key)
            value = child
    return tuple(key_path)


def _explain(error: ErrorDetails, key_path: KeyPath, value: Value) -> Finding:
    name = key_name(key_path)
    context: dict[str, Any] = error.get("ctx", {})
    if error["type"] in _BOUNDS:
        key, problem, relation = _BOUNDS[error["type"]]
        limit = _in_units_of(value, context[key])
        return Finding(key_path, f"{name} of {value.text} is {problem}", f"use {relation} {limit}")
    if error["type"] in ("too_short", "string_too_short") and context["min_length"] == 1:
        return Finding(key_path, f"{name} is empty", "fill it in, or remove it")
    if "error" in context:
        found = from_error(key_path, context["error"])
        return Finding(key_path, f"{name}: {found.problem}", found.fix)
    return Finding(key_path, f"{name} is not valid", error["msg"][0].lower() + error["msg"][1:])


def _in_units_of(value: Value, limit: int) -> str:
    if not value.text[-1:].isalpha():
        return f"{limit:,}"
    try:
        parse_duration(value.text)
    except ValueError:
        return spell_size(limit)
    return spell_duration(limit)
