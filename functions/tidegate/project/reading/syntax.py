"""Parses the text. A line that can be mended is reported, mended, and the reading goes on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader

from tidegate.project.reading.composing import compose
from tidegate.project.reading.quoting import LINE_LENGTH_MAX, requoted
from tidegate.project.reading.tree import FILE_BYTES_MAX, Located, StopReading, Value

# Each guess costs a parse up to the next mistake.
_REPARSED_CHARACTERS_MAX = 2 * FILE_BYTES_MAX
_GUESSES_MAX = 300

# A mended line is shown without the value of any key that sounds secret.
_SECRET_VALUE = re.compile(
    r"""((?:secret|passw|token|auth|credential|api.?key|\bkey)[\w"'-]*\ *[:=]\ *)
        (?!\ |["']?\$[.{]|(?<=\{secret:\ )[A-Z][A-Z0-9_]*\})
        (?:"[^"]*"|'(?:[^']|'')*'|[^{].*?(?=,\ \w+:\ |\}*$))""",
    re.IGNORECASE | re.VERBOSE,
)
_SEPARATING_TABS = re.compile(r"(?<=[:-])\t+|(?<=\S) *\t[ \t]*(?=#|$)|^[ \t]+(?=#|$)")
_TAB_INDENT = re.compile(r" *\t[ \t]*(?=[^\s#])")


@dataclass(frozen=True)
class _Guess:
    lines: list[str]
    findings: list[Located]


def parse(text: str, findings: list[Located]) -> Value:
    """The tree. Adds to `findings`, and raises `StopReading` where it cannot go on."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    _refuse_unreadable(text)
    lines = text.split("\n")
    outcome = _attempt(lines)
    guesses_left = min(_GUESSES_MAX, _REPARSED_CHARACTERS_MAX // (len(text) + 1))
    while isinstance(error := outcome, MarkedYAMLError):
        for guess in _guesses(lines, error):
            if (guesses_left := guesses_left - 1) < 0:
                raise _explained(error, lines)
            outcome = _attempt(guess.lines)
            if not isinstance(outcome, MarkedYAMLError) or _got_further(outcome, error, guess):
                findings += guess.findings
                lines = guess.lines
                break
        else:
            raise _explained(error, lines)
    root, found = error
    findings += found
    return root


def _refuse_unreadable(text: str) -> None:
    if len(text.encode(errors="replace")) > FILE_BYTES_MAX:
        raise too_large()
    if found := Reader.NON_PRINTABLE.search(text):
        raise StopReading(
            text.count("\n", 0, found.start()) + 1,
            f"the character U+{ord(found[0]):04X} is not allowed in YAML",
            "remove it, and save the file as UTF-8",
        )


def too_large() -> StopReading:
    return StopReading(
        1,
        f"the file is over the limit of {FILE_BYTES_MAX >> 20}MB",
        "move long scripts into files of their own, as {file: NAME}, or split the project",
    )


def _attempt(lines: list[str]) -> tuple[Value, list[Located]] | MarkedYAMLError:
    try:
        return compose("\n".join(lines))
    except MarkedYAMLError as error:
        return error


def _index(error: MarkedYAMLError, lines: list[str]) -> int:
    return min(int((error.problem_mark or error.context_mark).line), len(lines) - 1)


def _got_further(now: MarkedYAMLError, before: MarkedYAMLError, guess: _Guess) -> bool:
    if "'\\t'" in str(before.problem):
        return "'\\t'" not in str(now.problem) or now.problem_mark.line > before.problem_mark.line
    # The scanner looks ahead, so it may have met a later line's mistake first.
    return _index(now, guess.lines) != _index(before, guess.lines)


def _guesses(lines: list[str], error: MarkedYAMLError) -> Iterator[_Guess]:
    at = _index(error, lines)
    if "'\\t'" in str(error.problem):
        yield _without_tabs(lines, at)
        return
    # What was left open may have started on an earlier line.
    for index in dict.fromkeys(
        [at, min(error.context_mark.line, at) if error.context_mark else at]
    ):
        for mended in requoted(lines[index]):
            problem = "YAML cannot read this value without the right quotes"
            finding = Located(index + 1, problem, _write_as(mended.strip()))
            yield _Guess([*lines[:index], mended, *lines[index + 1 :]], [finding])


def _write_as(line: str) -> str:
    return "write the line as: " + _SECRET_VALUE.sub(r"\1...", line[:LINE_LENGTH_MAX])


def _without_tabs(lines: list[str], at: int) -> _Guess:
    mended = lines.copy()
    if not _TAB_INDENT.match(lines[at]):
        # YAML allows a tab after a colon or at the end of a line, though the parser does not.
        mended[at] = _SEPARATING_TABS.sub(" ", lines[at])
        if "\t" not in mended[at]:
            return _Guess(mended, [])
        mended[at] = mended[at].replace("\t", " ")
        problem = "a tab cannot stand in a value without quotes"
        return _Guess(mended, [Located(at + 1, problem, _write_as(mended[at].strip()))])
    findings = []
    width = _tab_width(lines, at)
    for index in range(at, len(lines)):
        indent = _TAB_INDENT.match(lines[index])
        # After spaces, a tab may be part of a script.
        if indent and (index == at or lines[index][0] == "\t"):
            spaces = indent[0].expandtabs(width)
            mended[index] = spaces + lines[index][indent.end() :]
            fix = f"use {len(spaces)} spaces, and {_write_as(mended[index])}"
            findings.append(Located(index + 1, "YAML does not allow a tab in indentation", fix))
    return _Guess(mended, findings)


def _tab_width(lines: list[str], at: int) -> int:
    """The width that puts the line where the one above it leads a reader to expect."""
    above = next((line for line in reversed(lines[:at]) if line.strip()[:1] not in "#"), "")
    expected = len(above) - len(above.lstrip()) + (2 if above.rstrip().endswith(":") else 0)
    indent = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
    return min((2, 4, 6, 8, 1), key=lambda width: abs(len(indent.expandtabs(width)) - expected))


def _explained(error: MarkedYAMLError, lines: list[str]) -> StopReading:
    context, line = str(error.context), _index(error, lines) + 1
    opened = min(error.context_mark.line + 1, line) if error.context_mark else line
    if "quoted scalar" in context and "escape" not in str(error.problem):
        return StopReading(opened, "a quote that opens here never closes", "add the closing quote")
    if context.startswith("while parsing a flow") and "node" not in context:
        start, end = "{}" if "mapping" in context else "[]"
        fix = f"add the missing {end} or comma, or quote the value that holds one"
        return StopReading(opened, f"the {start} that opens here is not closed properly", fix)
    if "simple key" in context:
        return StopReading(opened, "this line is not `key: value`", "add a colon and a space")
    if "block" in context or "mapping values" in str(error.problem):
        fix = "indent it as its siblings are, and give each key here and above a colon and a space"
        return StopReading(line, "this line does not fit under the lines above it", fix)
    problem = f"YAML cannot read this line ({error.problem or context})"
    return StopReading(line, problem, "check its quotes, brackets and indentation")
