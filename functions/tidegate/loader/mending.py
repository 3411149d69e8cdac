"""What to make of a syntax error: guesses at the lines that were meant, or else a message."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml.error import MarkedYAMLError

from tidegate.loader.quoting import LINE_LENGTH_MAX, requoted
from tidegate.loader.tree import Located, StopReading

# A mended line is shown without the value of any key that sounds secret.
_SECRET_VALUE = re.compile(
    r"""((?:secret|passw|token|auth|credential|api.?key|\bkey)[\w"'-]*\ *[:=]\ *)
        (?!\ |["']?\$[.{]|(?<=\{secret:\ )[A-Z][A-Z0-9_]*\})
        (?:"[^"]*"|'(?:[^']|'')*'|[^{].*?(?=,\ \w+:\ |\}*$))""",
    re.IGNORECASE | re.VERBOSE,
)
_SEPARATING_TABS = re.compile(r"(?<=[:-])\t+|(?<=\S) *\t[ \t]*(?=#|$)|^[ \t]+(?=#|$)")
_TAB_INDENT = re.compile(r" *\t[ \t]*(?=[^\s#])")
_OPENS_BLOCK = re.compile(r":( +&\S+)?( +#.*)? *$")
_ODD_SPACE = re.compile(r"(?:^ *|[:-])([\u00a0\u2000-\u200b\u202f\u3000])")


@dataclass(frozen=True)
class Guess:
    lines: list[str]
    findings: list[Located]


def guesses(lines: list[str], error: MarkedYAMLError) -> Iterator[Guess]:
    at = index_of(error, lines)
    if _is_tab(error) and _TAB_INDENT.match(lines[at]):
        yield from (_indented_with_spaces(lines, at, width) for width in _tab_widths(lines, at))
    elif _is_tab(error):
        yield _without_inner_tabs(lines, at)
    else:
        # What was left open may have started on an earlier line.
        opened = min(error.context_mark.line, at) if error.context_mark else at
        if _pasted(lines, [opened + 1, at, at + 1]):
            return
        for index in dict.fromkeys([at, opened]):
            for mended in requoted(lines[index]):
                problem = "YAML cannot read this value without the right quotes"
                finding = Located(index + 1, problem, _write_as(mended.strip()))
                yield Guess([*lines[:index], mended, *lines[index + 1 :]], [finding])


def is_progress(before: MarkedYAMLError, now: MarkedYAMLError, lines: list[str]) -> bool:
    moved = index_of(now, lines) - index_of(before, lines)
    if not _is_tab(before):
        # The scanner looks ahead, so it may have met a later line's mistake first.
        return moved != 0
    return moved > 0 if _is_tab(now) else moved > 1 or not _is_indentation(now)


def index_of(error: MarkedYAMLError, lines: list[str]) -> int:
    return min(int((error.problem_mark or error.context_mark).line), len(lines) - 1)


def _is_tab(error: MarkedYAMLError) -> bool:
    return "'\\t'" in str(error.problem)


def _is_indentation(error: MarkedYAMLError) -> bool:
    return "block" in str(error.context) or "not allowed here" in str(error.problem)


def _write_as(line: str) -> str:
    return "write the line as: " + _SECRET_VALUE.sub(r"\1...", line[:LINE_LENGTH_MAX])


def _without_inner_tabs(lines: list[str], at: int) -> Guess:
    # YAML allows a tab after a colon or at the end of a line, though the parser does not.
    line, findings = _SEPARATING_TABS.sub(" ", lines[at]), []
    if "\t" in line:
        line = line.replace("\t", " ")
        problem = "a tab cannot stand in a value without quotes"
        findings.append(Located(at + 1, problem, _write_as(line.strip())))
    return Guess([*lines[:at], line, *lines[at + 1 :]], findings)


def _indented_with_spaces(lines: list[str], at: int, width: int) -> Guess:
    guess = Guess(lines.copy(), [])
    # Where one level is one tab, every line is mended alike. Else each is a slip of its own.
    indents_with_tabs = not any(line.startswith(" ") for line in lines[:at])
    for index in range(at, len(lines) if indents_with_tabs else at + 1):
        if indent := _TAB_INDENT.match(lines[index]):
            spaces = indent[0].expandtabs(width)
            guess.lines[index] = spaces + lines[index][indent.end() :]
            fix = f"use {len(spaces)} spaces, and {_write_as(guess.lines[index])}"
            guess.findings.append(
                Located(index + 1, "YAML does not allow a tab in indentation", fix)
            )
    return guess


def _tab_widths(lines: list[str], at: int) -> list[int]:
    """First those that put the line where the one above it leads a reader to expect."""
    above = next((line for line in reversed(lines[:at]) if line.strip()[:1] not in "#"), "")
    indent = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
    is_item = lines[at].lstrip().startswith("- ")
    expected = len(above) - len(above.lstrip(" " if is_item else " -"))
    expected += 2 if _OPENS_BLOCK.search(above) else 0
    widths = (2, 4, 6, 8, 10, 12, 3, 1)
    return sorted(widths, key=lambda width: abs(len(indent.expandtabs(width)) - expected))


def _pasted(lines: list[str], suspects: list[int]) -> StopReading | None:
    """What text copied from a web page or a chat brings with it."""
    for line in filter(None, suspects):
        if lines[line - 1].startswith("```"):
            return StopReading(line, "this line is a Markdown code fence", "remove both fences")
        if found := _ODD_SPACE.search(lines[line - 1]):
            problem = f"the special space U+{ord(found[1]):04X} is not a space to YAML"
            return StopReading(line, problem, "type an ordinary space in its place")
    return None


def explained(error: MarkedYAMLError, lines: list[str]) -> StopReading:
    """For an error that no guess mends."""
    context, line = str(error.context), index_of(error, lines) + 1
    opened = min(error.context_mark.line + 1, line) if error.context_mark else line
    if _is_tab(error):
        return StopReading(line, "YAML does not allow a tab here", "use spaces")
    if pasted := _pasted(lines, [1, opened, line - 1, line]):
        return pasted
    if "quoted scalar" in context and "escape" not in str(error.problem):
        return StopReading(opened, "a quote that opens here never closes", "add the closing quote")
    if context.startswith("while parsing a flow") and "node" not in context:
        start, end = "{}" if "mapping" in context else "[]"
        fix = f"add the missing {end} or comma, or quote the value that holds one"
        return StopReading(opened, f"the {start} that opens here is not closed properly", fix)
    if "simple key" in context:
        return StopReading(opened, "this line is not `key: value`", "add a colon and a space")
    if _is_indentation(error):
        fix = "indent it as its siblings are, and give each key here and above a colon and a space"
        return StopReading(line, "this line does not fit under the lines above it", fix)
    problem = f"YAML cannot read this line ({error.problem or context})"
    return StopReading(line, problem, "check its quotes, brackets and indentation")
