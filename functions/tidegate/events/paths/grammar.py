"""Reads a JSONPath by the grammar of RFC 9535, with `-` also allowed inside a bare name.

The Python libraries each give wrong results for some valid paths (`$[?@]` drops 0 and false;
integers above 2**53 are rounded), and a wrong result in a mask is a leak.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from tidegate.events import exact_json
from tidegate.events.errors import PathError, shown
from tidegate.events.paths.selectors import (
    COMPARISONS,
    Expression,
    Filter,
    Segment,
    Selector,
    Wildcard,
    length_of,
    only,
    plain_steps,
    select,
)

PATH_MAX_CHARS = 1024
_NESTING_MAX = 16
_INDEX_MAX = 2**53 - 1

_BLANK = r"[ \t\r\n]*"
# Letters, digits, `_`, `-` and all beyond ASCII, as a complement: it compiles much faster.
_NAME = r"(?![0-9-])[^\x00-,./:-@\[-^`{-\x7f\ud800-\udfff]+"
_INTEGER = r"0|-?[1-9][0-9]*"
_QUOTED = r"""(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_CONSTANT = r"true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_COMPARISON = r"[=!<>]=|[<>]"
# Turns the inside of 'single quotes' into JSON's. `\"` is not allowed there, and stays invalid.
_REQUOTED = {"\\'": "'", '"': '\\"', '\\"': "\\?"}


def parse_path(text: str) -> list[Segment]:
    if len(text) > PATH_MAX_CHARS:
        raise PathError(f"the path is over {PATH_MAX_CHARS} characters long; shorten it")
    if not text.startswith("$"):
        raise PathError(f"{shown(text)} is not a JSONPath; start it with $, as in $.data.amount")
    return _Parser(text).whole_path()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 1
        self.nesting = 0

    def whole_path(self) -> list[Segment]:
        segments = self.segments()
        if self.at < len(self.text):
            raise self.expected("`.name` or `[...]`")
        return segments

    def take(self, pattern: str, *, after_blanks: bool = True) -> str:
        """Moves past what matches here and returns it, or stays put and returns ""."""
        blank = _BLANK if after_blanks else ""
        if not (found := re.compile(f"{blank}({pattern})").match(self.text, self.at)):
            return ""
        self.at = found.end()
        return found[1]

    def require(self, symbol: str) -> None:
        if not self.take(re.escape(symbol)):
            raise self.expected(f"`{symbol}`")

    def expected(self, what: str) -> PathError:
        return self.error(
            f"needs {what} at character {self.at + 1}",
            "write it like $.data.items[0].sku, with other names quoted: $['first name']",
        )

    def error(self, problem: str, fix: str) -> PathError:
        return PathError(f"the JSONPath {shown(self.text)} {problem}; {fix}")

    def segments(self) -> list[Segment]:
        segments = []
        while opening := self.take(r"\.\.\[|\.\.|\.|\["):
            selectors = self.bracketed() if opening.endswith("[") else (self.dotted(),)
            segments.append(Segment(selectors, descends=opening.startswith("..")))
        return segments

    def dotted(self) -> Selector:
        if not (name := self.take(rf"\*|{_NAME}", after_blanks=False)):
            raise self.expected("a name")
        return Wildcard() if name == "*" else name

    def bracketed(self) -> tuple[Selector, ...]:
        selectors = [self.selector()]
        while self.take(","):
            selectors.append(self.selector())
        self.require("]")
        return tuple(selectors)

    def selector(self) -> Selector:
        if quoted := self.take(_QUOTED):
            return self.unquote(quoted)
        if self.take(r"\*"):
            return Wildcard()
        if self.take(r"\?"):
            return Filter(self.condition())
        start = self.index()
        if self.take(":"):
            return slice(start, self.index(), self.index() if self.take(":") else None)
        if start is None:
            raise self.expected("a quoted name, an index or `*`")
        return start

    def index(self) -> int | None:
        digits = self.take(_INTEGER)
        if digits and abs(int(digits)) > _INDEX_MAX:
            raise self.error("has an index that is too large", "keep it below 2**53")
        return int(digits) if digits else None

    def unquote(self, quoted: str) -> str:
        inside = quoted[1:-1]
        if quoted[0] == "'":
            inside = re.sub(r'\\.|"', lambda found: _REQUOTED.get(found[0], found[0]), inside)
        try:
            return str(exact_json.loads(f'"{inside}"'))
        except ValueError:
            raise self.error(
                "has a bad escape or a control character in quotes", "escape it as JSON does"
            ) from None

    def condition(self) -> Expression:
        return self.nested(lambda: self.joined(r"\|\|", any, self.conjunction))

    def conjunction(self) -> Expression:
        return self.joined("&&", all, self.test)

    def nested(self, read: Callable[[], Expression]) -> Expression:
        self.nesting += 1
        if self.nesting > _NESTING_MAX:
            raise self.error(f"nests more than {_NESTING_MAX} levels deep", "simplify it")
        expression = read()
        self.nesting -= 1
        return expression

    def joined(
        self, joint: str, combine: Callable[[Iterable[Any]], bool], read: Callable[[], Expression]
    ) -> Expression:
        parts = [read()]
        while self.take(joint):
            parts.append(read())
        if len(parts) == 1:
            return parts[0]
        return lambda item, root: combine(part(item, root) for part in parts)

    def test(self) -> Expression:
        negated = bool(self.take("!"))
        if self.take(r"\("):
            inner = self.condition()
            self.require(")")
        elif query := self.query():
            inner, singular = query
            if not negated and (sign := self.take(_COMPARISON)):
                return self.comparison(self.single(inner, singular), sign)
        else:
            left = self.operand()
            if negated or not (sign := self.take(_COMPARISON)):
                raise self.error("tests a value without comparing it", "write it like @.n > 0")
            return self.comparison(left, sign)
        return (lambda item, root: not inner(item, root)) if negated else inner

    def comparison(self, left: Expression, sign: str) -> Expression:
        compare, right = COMPARISONS[sign], self.operand()
        return lambda item, root: compare(left(item, root), right(item, root))

    def query(self) -> tuple[Expression, bool] | None:
        """A path inside a filter, giving a list, and whether it finds one value at most."""
        if not (origin := self.take("[@$]")):
            return None
        segments = self.segments()

        def found(item: Any, root: Any) -> list[Any]:
            return select(segments, item if origin == "@" else root, root)

        return found, plain_steps(segments) is not None

    def single(self, query: Expression, singular: bool) -> Expression:
        if not singular:
            raise self.error("compares a path that can find several values", "use names or indexes")
        return lambda item, root: only(query(item, root))

    def operand(self) -> Expression:
        if query := self.query():
            return self.single(*query)
        if call := self.take(r"[a-z][a-z0-9_]*\("):
            return self.nested(lambda: self.function(call[:-1]))
        if quoted := self.take(_QUOTED):
            constant = self.unquote(quoted)
        elif spelling := self.take(_CONSTANT):
            constant = exact_json.loads(spelling)
        else:
            raise self.expected("a path, a number or quoted text")
        return lambda item, root: constant

    def function(self, name: str) -> Expression:
        apply: Callable[[Any], Any]
        if name == "length":
            apply, argument = length_of, self.operand()
        elif name not in ("count", "value"):
            raise self.error(
                f"calls {name}(), which is not supported",
                "use length(), count() or value(), or a python step",
            )
        elif query := self.query():
            apply, argument = len if name == "count" else only, query[0]
        else:
            raise self.expected("a path")
        self.require(")")
        return lambda item, root: apply(argument(item, root))
