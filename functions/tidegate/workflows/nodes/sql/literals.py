"""Puts the values of variables into SQL as literals, so that none can become code.

Literals, not bound parameters: those cannot stand in a string, a view or `INTERVAL ... DAY`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from tidegate.events.exact_json import as_text
from tidegate.lake.columns import quote_name, quote_text
from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import VARIABLE, Reference, Scope, parse_reference

Dialect = Literal["duckdb", "athena"]
_Lookup = Callable[[Reference], Any]

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_STRING = rf"'(?:{VARIABLE.pattern}|''|[^'])*+'"
_ESCAPED = rf"'(?:{VARIABLE.pattern}|''|\\.|[^'\\])*+'"
# Strings with only a line break between them are one string, of the first one's kind.
_GAP = r"(?:\s|--[^\n\r]*+)*+"
_SHARED = rf"""
    (?P<variable>{VARIABLE.pattern})
    | (?P<comment>--[^\n\r]*|/\*)
    | (?P<string>{_STRING})
    | (?P<name>"(?:{VARIABLE.pattern}|""|[^"])*+")
    | [{_LETTER}](?:[{_LETTER}0-9]|\$(?!\$?\{{))*+
    | (?P<open>['"])
    | .
"""
_TOKENS: dict[Dialect, re.Pattern[str]] = {
    "duckdb": re.compile(
        rf"""(?P<escaped>[eE]{_ESCAPED}(?:{_GAP}{_ESCAPED})*+)
        | (?!\$\$\{{)(?P<dollars>(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?P=tag))
        | {_SHARED}""",
        re.VERBOSE | re.DOTALL,
    ),
    "athena": re.compile(rf"(?P<backticks>`[^`]*`) | {_SHARED}", re.VERBOSE | re.DOTALL),
}
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]{1,18})?")
# Athena hands other statements to Hive, where a backslash can hide the end of a string.
_ATHENA_QUERY = re.compile(
    r"(?:[\s(]|--[^\n\r]*+|(?>/\*.*?\*/))*+(?:select|with|insert|unload|merge|update|delete)\b",
    re.IGNORECASE | re.DOTALL,
)


def render_sql(text: str, scope: Scope, dialect: Dialect = "duckdb") -> str:
    in_hive = dialect == "athena" and not _ATHENA_QUERY.match(text)

    def value(reference: Reference) -> Any:
        found = scope.value(reference)
        if re.search(r"""[\0\\'"`]""" if in_hive else r"\0", as_text(found)):
            what = "a quote, a backslash or NUL" if in_hive else "a NUL character"
            raise ExpressionError(
                f"{reference.text} holds {what}, which this statement cannot take",
                "clean the value in an earlier node",
            )
        return found

    return _render(text, value, dialect)


def sql_references(text: str, dialect: Dialect = "duckdb") -> list[Reference]:
    """The variables outside comments. Raises `ExpressionError` for one that is badly placed."""
    found: list[Reference] = []
    _render(text, found.append, dialect)
    return found


def with_samples(text: str) -> str:
    """The SQL with a value for each variable, to be parsed before any run has its own."""
    return _render(text, lambda _: "x", "duckdb")


def without_ending(text: str) -> str:
    """Without the semicolons, comments and blanks at its end."""
    tokens = list(_tokens(text, "duckdb"))
    while tokens and (tokens[-1][0] == "comment" or tokens[-1][1].strip() in ("", ";")):
        tokens.pop()
    return "".join(token for _, token in tokens)


def _render(text: str, lookup: _Lookup, dialect: Dialect) -> str:
    written = []
    after_string = False
    for kind, token in _tokens(text, dialect):
        reference = parse_reference(token) if kind == "variable" and token != "$${" else None
        # It would continue that string, and take on its escapes.
        if after_string and (kind == "dollars" or (reference and not reference.as_identifier)):
            raise ExpressionError(
                f"{token} directly follows a string", "join them with ||, or add a comma"
            )
        if reference:
            written.append(_bare(reference, lookup(reference)))
        else:
            written.append(_within(kind, token, lookup))
        if kind != "comment" and not token.isspace():
            after_string = kind in ("string", "escaped", "dollars")
    return "".join(written)


def _tokens(text: str, dialect: Dialect) -> Iterator[tuple[str | None, str]]:
    at = 0
    while found := _TOKENS[dialect].match(text, at):
        if found.lastgroup == "open":
            line = text.count("\n", 0, at) + 1
            problem = f"the {found[0]} on line {line} of the SQL stays open"
            raise ExpressionError(problem, "close it")
        at = _comment_end(text, at, dialect) if found[0] == "/*" else found.end()
        yield found.lastgroup, text[found.start() : at]


def _comment_end(text: str, start: int, dialect: Dialect) -> int:
    depth = 1
    marks = re.compile(r"/\*|\*/" if dialect == "duckdb" else r"\*/")
    for mark in marks.finditer(text, start + 2):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)


def _bare(reference: Reference, value: Any) -> str:
    """Spells a value with a space on each side, so that it cannot join its neighbours."""
    text = as_text(value)
    if reference.as_identifier:
        return f" {quote_name(text)} "
    # Parameters are all text, so the spelling decides: 5 is a number, and 01 is not.
    spells_number = reference.source in ("param", "workflow") and _PLAIN_NUMBER.fullmatch(text)
    if isinstance(value, str | list | dict) and not spells_number:
        return f" {quote_text(text)} "
    return f" ({text}) " if text.startswith("-") else f" {text} "


def _within(kind: str | None, token: str, lookup: _Lookup) -> str:
    def fill(text: str, escape: Callable[[str], str], skip: str = "(?!)") -> str:
        def replace(found: re.Match[str]) -> str:
            if found["skipped"] or found[0] == "$${":
                return found["skipped"] or "${"
            reference = parse_reference(found[0])
            value = as_text(lookup(reference))
            needs_quotes = reference.as_identifier and kind != "name"
            return escape(quote_name(value) if needs_quotes else value)

        return re.sub(rf"(?P<skipped>{skip})|{VARIABLE.pattern}", replace, text, flags=re.DOTALL)

    if kind in ("string", "name", "backticks", "variable"):
        return fill(token, lambda value: value.replace(token[0], token[0] * 2))
    if kind == "escaped":
        # What is skipped: an escape, and whatever lies between two parts of the string.
        skip = rf"\\.|''|(?<!\A[eE])'{_GAP}'"
        return fill(token, lambda value: value.replace("\\", "\\\\").replace("'", "''"), skip)
    if kind == "dollars" and VARIABLE.search(token):
        # A value could hold the closing tag, so it becomes an ordinary string.
        tag_chars = token.index("$", 1) + 1
        return f" {quote_text(fill(token[tag_chars:-tag_chars], str))} "
    return token
