"""Reads a JSONPath by the grammar of RFC 9535, with `-` also allowed inside a bare name.

jsonpath-ng's own parser refuses some valid paths and misreads others, and a wrong result in a mask
is a leak.
"""

import re
from collections.abc import Callable

from tidegate.events import exact_json
from tidegate.events.errors import PathError, shown
from tidegate.events.paths.selectors import (
    Call,
    Filter,
    Query,
    Segment,
    Selector,
    Term,
    Wildcard,
    plain_steps,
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
_REGEXP_ADVICE = (
    r"keep to RFC 9485, which has no \d, \w, \s, (?...) or lazy repeats: write [0-9] for a digit, "
    "and [.] for a dot"
)


def parse_path(text: str) -> list[Segment]:
    if len(text) > PATH_MAX_CHARS:
        raise PathError(f"the path is over {PATH_MAX_CHARS} characters long; shorten it")
    if not text.startswith("$"):
        raise PathError(f"{shown(text)} is not a JSONPath; start it with $, as in $.data.amount")
    parser = _Parser(text)
    segments = parser.segments()
    if parser.at < len(text):
        raise parser.expected("`.name` or `[...]`")
    return segments


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 1
        self.nesting = 0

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

    def condition(self) -> Term:
        return self.nested(lambda: self.joined("||", lambda: self.joined("&&", self.test)))

    def nested(self, read: Callable[[], Term]) -> Term:
        self.nesting += 1
        if self.nesting > _NESTING_MAX:
            raise self.error(f"nests more than {_NESTING_MAX} levels deep", "simplify it")
        term = read()
        self.nesting -= 1
        return term

    def joined(self, joint: str, read: Callable[[], Term]) -> Term:
        parts = [read()]
        while self.take(re.escape(joint)):
            parts.append(read())
        return parts[0] if len(parts) == 1 else Call(joint, tuple(parts))

    def test(self) -> Term:
        negated = bool(self.take("!"))
        if self.take(r"\("):
            term = self.condition()
            self.require(")")
        elif call := self.take(r"(?:match|search)\("):
            term = self.nested(lambda: self.regexp_test(call[:-1]))
        else:
            term = self.query() or self.operand()
            if not negated and (sign := self.take(_COMPARISON)):
                return Call(sign, (self.single(term), self.operand()))
            if not isinstance(term, Query):
                raise self.error("tests a value without comparing it", "write it like @.n > 0")
        return Call("!", (term,)) if negated else term

    def query(self) -> Query | None:
        origin = self.take("[@$]")
        return Query(origin == "$", self.segments()) if origin else None

    def single(self, term: Term) -> Term:
        if isinstance(term, Query) and plain_steps(term.segments) is None:
            raise self.error("compares a path that can find several values", "use names or indexes")
        return term

    def operand(self) -> Term:
        if query := self.query():
            return self.single(query)
        if call := self.take(r"[a-z][a-z0-9_]*\("):
            return self.nested(lambda: self.function(call[:-1]))
        if quoted := self.take(_QUOTED):
            return self.unquote(quoted)
        if not (spelling := self.take(_CONSTANT)):
            raise self.expected("a path, a number or quoted text")
        constant: Term = exact_json.loads(spelling)
        return constant

    def function(self, name: str) -> Call:
        if name in ("match", "search"):
            raise self.error(f"uses {name}() as a value", f"write it like [?{name}(@.a, 'x.*')]")
        if name not in ("length", "count", "value"):
            raise self.error(
                f"calls {name}(), which is not supported",
                "use length(), count(), value(), match() or search(), or a python step",
            )
        argument = self.operand() if name == "length" else self.query()
        if argument is None and name != "length":
            raise self.expected("a path")
        self.require(")")
        return Call(name, (argument,))

    def regexp_test(self, name: str) -> Call:
        # Imported late, since its regular expressions take time to compile.
        from tidegate.events.paths.iregexp import TooLargeError, compile_regexp

        text = self.operand()
        self.require(",")
        pattern = self.operand()
        self.require(")")
        if self.take(_COMPARISON):
            raise self.error(f"compares what {name}() gives", "use it alone, or with ! before it")
        try:
            # The RFC lets a bad pattern match nothing, but then a mask would hide nothing.
            if isinstance(pattern, str):
                compile_regexp(pattern, name == "match")
        except ValueError as error:
            fix = "shorten it" if isinstance(error, TooLargeError) else _REGEXP_ADVICE
            raise self.error(f"has the pattern {shown(pattern)}, which {error}", fix) from None
        return Call(name, (text, pattern))
