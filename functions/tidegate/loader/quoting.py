"""Guesses how a line that YAML cannot read was meant. The parser then tries each guess."""

import re

# The indentation, list dashes and key, then the value, then a comment.
_LINE = re.compile(
    r"""(?P<lead>\ *(?:-\ +)*(?:(?:[\w$.<-]+|"[^"]*"|'[^']*'):\ +)?(?:&[\w-]+\ +)?)
        (?P<value>.*?)(?P<comment>\ +\#\ [^"']*|\ *)""",
    re.VERBOSE,
)
LINE_LENGTH_MAX = 2000
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'""")
_KEY = re.compile(rf"(?:[\w$.<-]+|{_QUOTED.pattern}): ")
_OPENS_MAPPING = re.compile(rf"\{{ *(?:{_KEY.pattern}|\}}|$)")
_NEXT_ENTRY = re.compile(rf", *(?:{_KEY.pattern}|\}}|$)")
_ALIAS = re.compile(r"\*[\w-]+")
_ANCHOR = re.compile(r"&[\w-]+ ")
_INDICATORS = tuple("*&!|>%@`#{[\"'")
_WELL_ESCAPED = re.compile(
    r'(?:[^\\]|\\[0abtnvfre "/\\N_LP]|\\(?:x|u[0-9a-fA-F]{2}|U00[0-9a-fA-F]{4})[0-9a-fA-F]{2})*'
)


def quoted(text: str) -> str:
    if '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'


def requoted(line: str) -> list[str]:
    """The line with quotes added, the likeliest first."""
    parts = _LINE.fullmatch(line) if len(line) <= LINE_LENGTH_MAX else None
    if not parts or not (value := parts["value"]) or value.startswith("```"):
        return []
    guesses = [_quote_pieces(value, in_mapping=": " in parts["lead"])]
    if _is_one_text(value):
        guesses.insert(0, quoted(value))
    return [
        parts["lead"] + guess + parts["comment"]
        for guess in dict.fromkeys(guesses)
        if guess != value
    ]


def _is_one_text(value: str) -> bool:
    """Whether the value is text that needs quotes, not a collection or a quote left open."""
    if _OPENS_MAPPING.match(value) or _QUOTED.fullmatch(value) or _ALIAS.fullmatch(value):
        return False
    if value[0] == "[":
        return value.count("[") == value.count("]") and not value.endswith("]")
    if value[0] in "\"'":
        return value.count(value[0]) % 2 == 0
    return value.startswith(_INDICATORS) or ": " in value or value.endswith(":")


def _quote_pieces(value: str, *, in_mapping: bool) -> str:
    """Quotes each piece that needs it, inside `{ }` and `[ ]`."""
    inside = ["{" if in_mapping else "["]
    done, at, after_key = "", 0, in_mapping
    while at < len(value):
        piece = value[at]
        if piece == "[" or _OPENS_MAPPING.match(value, at):
            inside.append(piece)
            after_key = False
        elif piece in "]},":
            inside = inside if piece == "," else inside[:-1] or inside
            after_key = False
        elif found := (not after_key and _KEY.match(value, at)) or _ANCHOR.match(value, at):
            piece, after_key = found[0], after_key or found.re is _KEY
        elif not piece.isspace():
            piece = value[at : _end_of_piece(value, at, inside[-1])].rstrip()
            # Anywhere but in code, a second colon more likely means a missing comma.
            is_code = done.endswith(("shell: ", "sql: ")) and piece[0] not in "\"'"
            done += quoted(piece) if is_code and ": " in piece else _safe(piece)
            at += len(piece)
            continue
        done, at = done + piece, at + len(piece)
    return done


def _end_of_piece(value: str, start: int, inside: str) -> int:
    found = _QUOTED.match(value, start)
    depth = 0
    for at in range(found.end() if found else start, len(value)):
        depth += (value[at] in "{[(") - (value[at] in "}])")
        if depth < 0 and value[at] != ")":
            return at
        depth = max(depth, 0)
        if value[at] == "," and not depth and (inside == "[" or _NEXT_ENTRY.match(value, at)):
            return at
    return len(value)


def _safe(piece: str) -> str:
    if found := _QUOTED.match(piece):
        # Backslashes mean themselves in single quotes. A piece that goes on lacks a comma.
        has_bad_escape = (
            piece[0] == '"' and found[0] == piece and not _WELL_ESCAPED.fullmatch(piece)
        )
        return quoted(piece[1:-1]) if has_bad_escape else piece
    if _ALIAS.fullmatch(piece) or piece[0] in "\"'":
        return piece
    return quoted(piece) if piece.startswith(_INDICATORS) or re.search(r"[][{},]", piece) else piece
