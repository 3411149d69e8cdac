"""Finds time expressions that would give a value, but not the one that was meant.

They are refused only here, so a run or a deployed stack that already has one keeps working.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.model import Project
from tidegate.project.values import KeyPath, within
from tidegate.project.workflows import Node, each_node, reachable
from tidegate.workflows.definition.parameters import (
    ESCAPE_OR_TIME,
    TIME_EXPRESSION,
    ExpressionError,
    evaluate,
    meant_by,
)
from tidegate.workflows.definition.time_formats import corrected, fields_of, swapped_field
from tidegate.workflows.nodes.shell.shebang import interpreter_of

# Also in capitals, if it starts with a year: `${DD}` may well be the environment's.
_IN_SCRIPT = re.compile(
    rf"(?<!\S)#[^\n]*|\\.|\$\$\{{|({TIME_EXPRESSION}|\$\{{(?i:yyyy)[^{{}}$\n]+\}})"
)
_IN_SQL = re.compile(rf"--[^\n]*|{ESCAPE_OR_TIME.pattern}")
_SOURCES_A_FILE = re.compile(r"(?:^|[;&|])\s*(?:source|\.|eval)\s", re.MULTILINE)
_SWAPS = {"mm": "mm is the month, not the minute", "mi": "mi is the minute, not the month"}
# Likelier a day of the month than an offset, unless it makes whole years.
_DAY_OR_OFFSET = re.compile(r"-mm-(?!12|24)([1-3][0-9])[\]}]")
_WINTER_AND_SUMMER = (datetime(2026, 1, 1), datetime(2026, 7, 1))


def check_time_expressions(project: Project, name: str) -> Findings:
    workflow = project.workflows[name]
    top, zone = ("workflows", name), project.zone(workflow)
    nodes = list(each_node(workflow.nodes, top))
    owners = [(top, workflow.params), *((key_path, node.params) for key_path, node in nodes)]
    for key_path, params in owners:
        for param, text in params.items():
            for expression in filter(_has_value, _expressions(ESCAPE_OR_TIME, text)):
                yield from _check_fields(expression, zone, (*key_path, "params", param))
    names = {*project.runtime.env, *(param for _, params in owners for param in params)}
    for key_path, node in nodes:
        for key, expression in _outside_params(node, names):
            problem = f"{expression} is a time expression, which works only in a parameter"
            param = f'{{day: "{meant_by(expression) or expression}"}}'
            yield Finding((*key_path, key), problem, f"add params: {param} and write ${{day}} here")


def without_interval(project: Project) -> dict[str, str]:
    """The workflows that may run with no schedule behind them, each with the one that lacks it."""

    def called_by(name: str) -> list[str]:
        workflow = project.workflows[name]
        called = (workflow.on_failure, *(node.subflow for _, node in each_node(workflow.nodes)))
        return [each for each in called if each in referenceable]

    referenceable = {name for name, each in project.workflows.items() if each.referenceable}
    return {
        name: first
        for first, workflow in project.workflows.items()
        if workflow.schedule is None and not workflow.referenceable
        for name in (first, *reachable([first], called_by))
    }


def _expressions(pattern: re.Pattern[str], text: str) -> list[str]:
    found = dict.fromkeys(filter(None, pattern.findall(text)))
    return [each for each in found if _has_value(each) or meant_by(each)]


def _has_value(expression: str) -> bool:
    """In a parameter, an expression with no value is reported by the check of variables."""
    try:
        evaluate(expression, 0, UTC)
    except ExpressionError:
        return False
    return True


def _check_fields(expression: str, zone: tzinfo, key_path: KeyPath) -> Findings:
    fields = fields_of(expression)
    if swapped := swapped_field(expression):
        problem = f"in {expression}, {_SWAPS[swapped]}"
        yield Finding(key_path, problem, f"write {corrected(expression)}")
    elif "Z" in expression and any(zone.utcoffset(each) for each in _WINTER_AND_SUMMER):
        problem = f"{expression} is a time in {zone}, but its Z says UTC"
        yield Finding(key_path, problem, "remove the Z, or give the workflow timezone: UTC")
    elif day := _DAY_OR_OFFSET.search(expression):
        problem = f"in {expression}, -{day[1]} is an offset, not a day of the month"
        fix = f"put a fixed day outside, as in ${{yyyy-mm}}-{day[1]}, or write -1*{day[1]}"
        yield Finding(key_path, problem, fix, warning=True)
    elif "hh" in fields and "dd" in fields:
        problem = f"in {expression}, hh runs from 01 to 12, so 14:00 and 02:00 are the same"
        yield Finding(key_path, problem, f"write {corrected(expression)}", warning=True)


def _outside_params(node: Node, names: set[str]) -> Iterator[tuple[str, str]]:
    """Each time expression outside `params`, with the key of the setting that holds it.

    Bash would read one as nothing or as a number, and elsewhere it would stay as it is typed.
    """
    if isinstance(node.shell, str):
        yield from (("shell", each) for each in _in_script(node.shell, names))
    for key in ("sql", "expect", "http", "job", "wait_for", "read", "write"):
        for text in within(getattr(node, key), str):
            pattern = _IN_SQL if key in ("sql", "expect") else ESCAPE_OR_TIME
            for expression in _expressions(pattern, text):
                if not expression.startswith("${"):  # that is an undeclared variable
                    yield key, expression


def _in_script(script: str, names: set[str]) -> Iterator[str]:
    try:
        if not interpreter_of(script).is_bash:
            return
    except ExpressionError:
        return
    # A word that the script uses without a `$` may be a variable of its own.
    own = names | set(re.findall(r"\w+", _IN_SCRIPT.sub(" ", script)))
    for expression in _expressions(_IN_SCRIPT, script):
        word, *rest = re.findall(r"\w+", expression)
        is_variable = word in own or _SOURCES_A_FILE.search(script)
        # To bash, `${yyyy-mm-dd}` is a variable with a default, but nobody means that.
        is_format = expression.startswith("${") and rest and not rest[0].isdigit()
        if (is_format or not is_variable) and expression[2:-1] not in names:
            yield expression
