"""Changes values in a YAML text, and leaves every other character as it is.

A library's round trip would respell the lines that were not touched.
"""

import re
from typing import Any

from tidegate.errors import UsageError
from tidegate.loader.tree import BOM, Span, Value
from tidegate.project.values import KeyPath
from tidegate_ops.console.designer import snippets
from tidegate_ops.console.designer.lines import column, line_end, line_start, newline_of, next_line
from tidegate_ops.console.designer.snippets import parse

_STEP = 2
_COMMENT = re.compile(r"[ \t]+#.*")
_COMMA = re.compile(r"[ \t]*,[ \t]*")
_MARGIN = re.compile(r"(?:[ \t]*[\r\n]+)*( *)")


class Editor:
    """Collects changes to separate parts of one text, which `result` makes all at once.

    It also makes them to the text's meaning. If the two then differ, as when an anchor carries
    a change elsewhere, the whole edit is refused.
    """

    def __init__(self, text: str) -> None:
        self._bom = BOM if text.startswith(BOM) else ""
        self._newline = newline_of(text)
        self._is_ended = text.endswith(("\n", "\r"))
        self._text = text.removeprefix(BOM) + ("" if self._is_ended else self._newline)
        self.value = parse(self._text)
        self._meant = self.value.plain()
        self._splices: list[tuple[int, int, str]] = []

    def find(self, key_path: KeyPath) -> Value | None:
        """The value that the text had there before any change."""
        along = list(self.value.along(key_path))
        return along[-1] if len(along) > len(key_path) else None

    def snippet(self, key_path: KeyPath) -> str | None:
        """None if it is not written there, but comes through an alias or a merge."""
        entry = self._written(key_path)
        return snippets.of_entry(self._text, entry) if entry else None

    def set_text(self, key_path: KeyPath, text: str) -> None:
        old = self._written(key_path)
        self.set(key_path, snippets.of_text(text, old.style if old else ""))

    def set(self, key_path: KeyPath, snippet: str) -> None:
        """Replace or add a mapping's entry, or replace a list's item."""
        *above, key = key_path
        found = self.find(tuple(above))
        if not above and self.value.is_blank:
            self._start_file(_block_entry(_key(key), snippet, 0, _STEP))
            return
        if _is_empty(found) and not self._is_inside_flow(tuple(above)):
            self.set(tuple(above), _block_entry(_key(key), snippet, 0, self._file_step()))
            return
        parent = self._own(tuple(above), key)
        self._container(key_path)[key] = parse(f"{snippet}\n").plain()
        if isinstance(key, int):
            self._splice(*parent.written[key].span, snippets.in_flow(snippet))
        elif entry := parent.written.get(key):
            self._replace(parent, entry, snippet)
        else:
            self._add(parent, _key(key), snippet)

    def append(self, key_path: KeyPath, snippet: str) -> None:
        """Add an item to a list, or start the list with it."""
        item, found = snippets.in_flow(snippet), self.find(key_path)
        if _is_empty(found):
            self.set(key_path, f"[{item}]")
            return
        parent = self._own(key_path, 0)
        self._container(key_path)[key_path[-1]].append(parse(item).plain())
        last = parent.children[-1].span
        if parent.is_flow:
            self._splice(last.end, last.end, f", {item}")
        else:
            at = line_end(self._text, last.end)
            self._splice(at, at, f"\n{' ' * column(self._text, self._dash(last))}- {item}")

    def remove(self, key_path: KeyPath) -> None:
        *above, key = key_path
        parent = self._own(tuple(above), key)
        if key not in parent.written:
            raise _by_hand(key_path)
        if len(parent.written) == 1:
            self.set(tuple(above), "[]" if parent.is_list else "{}")
            return
        del self._container(key_path)[key]
        index, members = list(parent.written).index(key), list(parent.written.values())
        span = members[index].span
        start = span.start if parent.is_list else members[index].key.start
        if parent.is_flow:
            self._remove_from_flow(start, span.end, members[index - 1].span.end if index else start)
        else:
            start = self._dash(span) if parent.is_list else start
            self._splice(line_start(self._text, start), next_line(self._text, span.end), "")

    def rename(self, key_path: KeyPath, name: str) -> None:
        entry = self._own(key_path[:-1], key_path[-1]).written.get(key_path[-1])
        if entry is None:
            raise _by_hand(key_path)
        container = self._container(key_path)
        container[name] = container.pop(key_path[-1])
        self._splice(*entry.key, _key(name))

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, new in sorted(self._splices, key=lambda splice: splice[:2]):
            pieces += [self._text[done:start], new.replace("\n", self._newline)]
            done = end
        text = "".join(pieces) + self._text[done:]
        # A block of text at the very end may need the line break that the file lacked.
        for each in [text] if self._is_ended else [text.removesuffix(self._newline), text]:
            if _means(each, self._meant):
                return self._bom + each
        raise UsageError(
            "this edit would also change other parts of the file, as an anchor does; "
            "make it in a text editor"
        )

    def _start_file(self, entry: str) -> None:
        """After any comments. A file that has nothing else gets no blank first line."""
        self._meant, self._is_ended = parse(f"{entry}\n").plain(), True
        end = len(self._text)
        self._splice(end if self._text.strip() else 0, end, f"{entry}\n")

    def _replace(self, parent: Value, entry: Value, snippet: str) -> None:
        old, text = entry.span, self._text
        key_line_end = line_end(text, entry.colon_end)
        if parent.is_flow or (old.end <= key_line_end and not _takes_lines(snippet)):
            new = snippets.in_flow(snippet) if parent.is_flow else snippet
            self._splice(old.start, old.end, f" {new}" if old.start == old.end else new)
            return
        margin = column(text, entry.key.start)
        step, comment = self._file_step(), ""
        if entry.style in ("block", "|", ">"):
            step = self._step_below(entry, snippet) - margin
            found = _COMMENT.search(text[entry.colon_end : key_line_end])
            comment = found[0] if found else ""
        elif found := _COMMENT.match(text[old.end : line_end(text, old.end)]):
            comment = found[0]
        new = _block_value(snippet, margin, step, comment)
        self._splice(entry.colon_end, line_end(text, old.end), new)

    def _step_below(self, entry: Value, snippet: str) -> int:
        """The column of the old value's lines, so that those which stay do not move."""
        margin = column(self._text, entry.key.start)
        found = _MARGIN.match(self._text, next_line(self._text, entry.colon_end))
        below = len(found[1]) if found else 0
        is_level_list = below == margin and snippet.startswith("- ")
        return below if below > margin or is_level_list else margin + self._file_step()

    def _add(self, parent: Value, key: str, snippet: str) -> None:
        last = next(reversed(parent.written.values()), None)
        if parent.is_flow:
            at = last.span.end if last else parent.span.end - 1
            self._splice(at, at, f"{', ' if last else ''}{key}: {snippets.in_flow(snippet)}")
        elif last:
            margin = column(self._text, last.key.start)
            at = self._past_inner_comments(last.span.end, margin)
            self._splice(at, at, "\n" + _block_entry(key, snippet, margin, self._file_step()))

    def _past_inner_comments(self, index: int, margin: int) -> int:
        """Comments that are indented under an entry belong to it."""
        inner = re.compile(rf" {{{margin + 1},}}#")
        while inner.match(self._text, next_line(self._text, index)):
            index = next_line(self._text, index)
        return line_end(self._text, index)

    def _file_step(self) -> int:
        for entry in self.value.written.values():
            if entry.style == "block" and entry.is_mapping:
                inner = next(iter(entry.written.values())).key
                return column(self._text, inner.start) - column(self._text, entry.key.start)
        return _STEP

    def _remove_from_flow(self, start: int, end: int, previous_end: int) -> None:
        text = self._text
        comma = _COMMA.match(text, end)
        end = comma.end() if comma else end
        before, after = text[line_start(text, start) : start], text[end : line_end(text, end)]
        if not before.strip() and not after.strip():
            start, end = line_start(text, start), next_line(text, end)
        elif not comma and _COMMA.fullmatch(text, previous_end, start):
            start = previous_end
        self._splice(start, end, "")

    def _dash(self, item: Span) -> int:
        return self._text.rindex("-", 0, item.start)

    def _written(self, key_path: KeyPath) -> Value | None:
        """Unlike `find`, it does not look through an alias or a merge."""
        value: Value | None = self.value
        for key in key_path:
            value = value and value.written.get(key)
        return value

    def _own(self, key_path: KeyPath, key: str | int) -> Value:
        """The mapping or list that is written there, whichever takes such a key."""
        value = self._written(key_path)
        kind = list if isinstance(key, int) else dict
        if value is None or value.style == "alias" or not isinstance(value.data, kind):
            raise _by_hand(key_path)
        return value

    def _is_inside_flow(self, key_path: KeyPath) -> bool:
        value, parent = self._written(key_path), self._written(key_path[:-1])
        return not key_path or bool(value and value.is_flow and parent and parent.is_flow)

    def _container(self, key_path: KeyPath) -> Any:
        found = self._meant
        for key in key_path[:-1]:
            found = found[key]
        return found

    def _splice(self, start: int, end: int, text: str) -> None:
        self._splices.append((start, end, text))


def _is_empty(value: Value | None) -> bool:
    return value is None or value.data in (None, {}, [])


def _key(key: str | int) -> str:
    return snippets.in_flow(snippets.of_text(str(key)))


def _takes_lines(snippet: str) -> bool:
    return "\n" in snippet or parse(f"{snippet}\n").style == "block"


def _block_entry(key: str, snippet: str, margin: int, step: int) -> str:
    return f"{' ' * margin}{key}:{_block_value(snippet, margin, step, '')}"


def _block_value(snippet: str, margin: int, step: int, comment: str) -> str:
    """What follows the colon of a key at column `margin`. `comment` stays on the key's line."""
    style, lines = parse(f"{snippet}\n").style, snippet.split("\n")
    head = "" if style == "block" else f" {lines.pop(0)}"
    if style in ("|", ">"):
        lines = [line.removeprefix(" " * _STEP) for line in lines]
    elif style != "block":
        # A comment could land inside quotes on the first of several lines.
        return head + "".join(f"\n{' ' * margin}{line}" for line in lines) + comment
    indent = " " * (margin + step)
    return head + comment + "".join(f"\n{line and indent}{line}" for line in lines)


def _means(text: str, meant: Any) -> bool:
    try:
        return bool(parse(text).plain() == meant)
    except UsageError:
        return False


def _by_hand(key_path: KeyPath) -> UsageError:
    return UsageError(
        f"{'.'.join(map(str, key_path))} comes from an alias, a merge or a variable, or has the "
        "wrong shape; change it in a text editor"
    )
