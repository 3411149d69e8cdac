"""Lines of a text that may have any line endings."""

from tidegate.loader.tree import LINE_BREAK


def newline_of(text: str) -> str:
    found = LINE_BREAK.search(text)
    return found[0] if found else "\n"


def line_start(text: str, index: int) -> int:
    start = text.rfind("\n", 0, index) + 1
    return max(start, text.rfind("\r", start, index) + 1)


def line_end(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.start() if found else len(text)


def next_line(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.end() if found else len(text)


def column(text: str, index: int) -> int:
    return index - line_start(text, index)
