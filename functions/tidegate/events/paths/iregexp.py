"""The patterns of `match` and `search`: I-Regexp (RFC 9485), in time linear in the text.

Python's `re` backtracks, so a pattern is translated for Rust's engine, which pydantic-core ships.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from tidegate.events.errors import BadRecordError

# Of a pattern with its counted repeats written out. Time is at most this times the text's length.
SIZE_MAX = 1000
_CATEGORY_SIZE = 10  # `\p{L}` compiles to far more than one character does
_NESTING_MAX = 32

_ESCAPE = r"\\[-()*+.?\[\\\]^nrt{|}]"
_CATEGORY = r"\\[pP]\{(?:L[lmotu]?|M[cen]?|N[dlo]?|P[c-fios]?|Z[lps]?|S[ckmo]?|C[cfno]?)\}"
_IN_CLASS = rf"(?:[^-\[\\\]\ud800-\udfff]|{_ESCAPE})"
_MEMBER = rf"(?:{_IN_CLASS}(?:-{_IN_CLASS})?|{_CATEGORY})"
_CLASS = rf"\[\^?+(?:-|{_MEMBER}){_MEMBER}*+-?\]"
_ATOM = rf"[^(*+?\[\\\]{{|}}\ud800-\udfff]|{_ESCAPE}|{_CATEGORY}|{_CLASS}"
# A group's `)` counts as an atom, since a quantifier may follow it.
_PIECE = re.compile(rf"[(|]|({_ATOM})([*+?]|\{{([0-9]+)(?:,([0-9]*))?\}})?")
# Rust reads `&&`, `~~` and `--` in a class as operations on sets.
_SET_OPERATOR = re.compile(r"(\\.)|[&~]|(?<=\A\[)-|(?<=\A\[\^)-|-(?=\]\Z)")
# The RFC's own mappings to other dialects leave `^` and `$` as anchors.
_IN_RUST = {".": r"[^\n\r]", "^": "(?:^)", "$": "(?:$)"}


class TooLargeError(ValueError):
    """The pattern may be valid, but it is over a limit."""


def matcher(written: object, *, whole: bool) -> Callable[[object, object], bool]:
    """The test of a text and a pattern. A pattern that is written in the path is compiled once."""
    if isinstance(written, str):
        matches = compile_regexp(written, whole)
        return lambda text, _: matches(text)
    return lambda text, pattern: _matches(text, pattern, whole)


def _matches(text: object, pattern: object, whole: bool) -> bool:
    """For a pattern from the record. As the RFC asks, one that is not valid matches nothing."""
    if not (isinstance(pattern, str) and isinstance(text, str)):
        return False
    try:
        return compile_regexp(pattern, whole)(text)
    except TooLargeError as error:
        # To answer false would let a mask pass over what it is meant to hide.
        raise BadRecordError(f"a pattern in the record {error}") from None
    except ValueError:
        return False


@lru_cache(maxsize=8)  # The largest patterns take several megabytes each.
def compile_regexp(pattern: str, whole: bool) -> Callable[[object], bool]:
    """A test that only a text can pass. Raises `ValueError`, which does not quote the pattern."""
    source = _translate(pattern)
    schema = core_schema.str_schema(
        pattern=f"^(?:{source})$" if whole else source, regex_engine="rust-regex", strict=True
    )
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        raise ValueError("has a range that ends before it starts") from None


def _translate(pattern: str) -> str:
    _require_size(len(pattern))
    pieces, at = [], 0
    sizes = [0]  # of the pattern so far, and of each group that is open
    while at < len(pattern):
        piece = _PIECE.match(pattern, at)
        if piece is None or (piece[1] == ")" and len(sizes) == 1):
            raise ValueError(f"is not I-Regexp at its character {at + 1}")
        atom, quantifier, least, most = piece.groups("")
        if piece[0] == "(":
            sizes.append(0)
        else:
            size = sizes.pop() if atom == ")" else _CATEGORY_SIZE * len(re.findall(_CATEGORY, atom))
            sizes[-1] += max(size, 1) * max(int(most or least or 1), 1)
        _require_size(sum(sizes))
        if len(sizes) - 1 > _NESTING_MAX:
            raise TooLargeError(f"nests more than {_NESTING_MAX} groups")
        pieces.append(_in_rust(atom) + quantifier if atom else piece[0].replace("(", "(?:"))
        at = piece.end()
    if len(sizes) > 1:
        raise ValueError("leaves a ( open")
    return "".join(pieces)


def _in_rust(atom: str) -> str:
    if atom.startswith("["):
        return _SET_OPERATOR.sub(lambda found: found[1] or f"\\{found[0]}", atom)
    return _IN_RUST.get(atom, atom)


def _require_size(size: int) -> None:
    if size > SIZE_MAX:
        raise TooLargeError(f"is over {SIZE_MAX:,} characters long, with its repeats written out")
