"""From a file's text to its tree, in one parse. A syntax error gets its line, cause and a hint."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader

from tidegate.loader.composer import compose
from tidegate.loader.tree import (
    BOM,
    FILE_BYTES_MAX,
    LINE_BREAK,
    PROJECT_FILE,
    Located,
    Location,
    StopReading,
    Value,
)

# A line's number, the problem and the fix.
_Explanation = tuple[int, str, str]

_ODD_SPACE = re.compile(r"(?:^ *|[:-])([\u00a0\u2000-\u200b\u202f\u3000])")
_HIDDEN_BRACKET = re.compile(r"[ \t]#[^{\[]*[}\]]")
_FIRST_CHARACTER = re.compile(r"cannot start (?:any token|with)|entries are not allowed")
_IN_TOKEN = re.compile(r"while (?:scanning|parsing) (?:an alias|an anchor|a tag|a directive)")
_QUOTE_IT = "put the whole value in quotes"


def parse(text: str, findings: list[Located], file: str = PROJECT_FILE) -> Value:
    """Adds to `findings`, and raises `StopReading` at a syntax error or a limit."""
    text = text.removeprefix(BOM)
    if len(text.replace("\r\n", "\n").encode(errors="replace")) > FILE_BYTES_MAX:
        raise too_large(file)
    if found := Reader.NON_PRINTABLE.search(text):
        line = len(LINE_BREAK.findall(text, 0, found.start())) + 1
        problem = f"the character U+{ord(found[0]):04X} is not allowed in YAML"
        raise StopReading(Location(file, line), problem, "remove it, and save the file as UTF-8")
    try:
        root, mistakes = compose(text, file)
    except MarkedYAMLError as error:
        line, problem, fix = _explain(error, text)
        raise StopReading(Location(file, line), problem, fix) from None
    findings += mistakes
    return root


def too_large(file: str) -> StopReading:
    problem = f"the file is over the limit of {FILE_BYTES_MAX >> 20}MB"
    fix = "move long scripts into files of their own, as {file: NAME}, or split the project"
    return StopReading(Location(file, 1), problem, fix)


def _explain(error: MarkedYAMLError, text: str) -> _Explanation:
    """No hint quotes the user's line, since it may hold a secret."""
    lines = LINE_BREAK.split(text)
    line = min(error.problem_mark.line + 1, len(lines))
    # What was left open may have started on an earlier line.
    opened = min(error.context_mark.line + 1, line) if error.context_mark else line
    if "'\\t'" in str(error.problem):
        return line, "YAML does not allow a tab in indentation", "indent with spaces"
    if pasted := _pasted(lines, [1, opened, line - 1, line]):
        return pasted
    if "quoted scalar" in str(error.context) and "escape" not in str(error.problem):
        return opened, "a quote that opens here never closes", "add the closing quote"
    if cause := _missing_quotes(error, text):
        return line, *cause
    return _broken_structure(error, line, opened, lines[opened - 1])


def _pasted(lines: list[str], suspects: list[int]) -> _Explanation | None:
    """What text copied from a web page or a chat brings with it."""
    for line in filter(None, suspects):
        if lines[line - 1].startswith("```"):
            return line, "this line is a Markdown code fence", "remove both fences"
        if found := _ODD_SPACE.search(lines[line - 1]):
            problem = f"the special space U+{ord(found[1]):04X} is not a space to YAML"
            return line, problem, "type an ordinary space in its place"
    return None


def _missing_quotes(error: MarkedYAMLError, text: str) -> tuple[str, str] | None:
    """The problem and the fix, if the error lies in a value that needs other quotes."""
    context, problem, at = str(error.context), str(error.problem), error.problem_mark.index
    before, here = text[at - error.problem_mark.column : at], text[at : at + 1]
    in_flow = "a flow" in context
    if _IN_TOKEN.match(context) or ("block scalar" in context and "expected" in problem):
        return _starts_with(text[error.context_mark.index])
    if _FIRST_CHARACTER.search(problem) and before.strip():
        return _starts_with(here)
    if "escape" in problem:
        return "in double quotes, a backslash starts an escape", r"use single quotes, as in '\d+'"
    if "comma ends" in problem:
        return problem, f'{_QUOTE_IT}, as in {{amount: "decimal(18,2)"}}'
    if "key cannot" in problem and here in ("{", "["):
        return _starts_with(here)
    fix = f"add the missing comma, or {_QUOTE_IT}" if in_flow else _QUOTE_IT
    if here == ":" and ": " in before:
        return "a value with no quotes cannot hold a colon and a space", fix
    if here in ("}", "]") and not in_flow:
        return f"this {here} closes nothing", f"remove it, or {_QUOTE_IT}"
    if here.strip() and (closed := re.search(r"""([]}"'])[ \t]*\Z""", before[-80:])):
        if closed[1] in "\"'":
            return "text follows the closing quote", f"{fix} of the other kind"
        return f"text follows the closing {closed[1]}", f'{fix}, as in "{{yyyy}}/{{MM}}/"'
    if in_flow and here in ("{", "[") and before.strip():
        problem = f"inside {{ }} or [ ], a value with no quotes cannot hold {here}"
        return problem, f'{_QUOTE_IT}, as in {{day: "${{yyyymmdd}}", sku: "$.items[0].sku"}}'
    return None


def _starts_with(character: str) -> tuple[str, str]:
    example = {"*": "*/5 * * * *", "@": "@daily"}.get(character, f"{character}...")
    problem = f"a value with no quotes cannot start with {character}"
    return problem, f'{_QUOTE_IT}, as in "{example}"'


def _broken_structure(error: MarkedYAMLError, line: int, opened: int, opening: str) -> _Explanation:
    context = str(error.context)
    if context.startswith("while parsing a flow") and "node" not in context:
        start, end = "{}" if "mapping" in context else "[]"
        if _HIDDEN_BRACKET.search(opening[-2000:]):
            return opened, f"a space and # start a comment, which hides the {end}", _QUOTE_IT
        fix = f"add the missing {end} or comma, or quote the value that holds one"
        return opened, f"the {start} that opens here is not closed properly", fix
    if "simple key" in context:
        return opened, "this line is not `key: value`", "add a colon and a space"
    if "block" in context or "not allowed here" in str(error.problem):
        fix = "indent it as its siblings are, and give each key here and above a colon and a space"
        return line, "this line does not fit under the lines above it", fix
    problem = f"YAML cannot read this line ({error.problem})"
    return line, problem, "check its quotes, brackets and indentation"
