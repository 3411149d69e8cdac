"""The list of values and operators that a pattern gives for one field, as one test of a value."""

import ipaddress
import math
import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from tidegate.events.errors import PatternError, shown
from tidegate.events.exact_json import exact, is_number

# Takes text, a number, a boolean or None: never an array or an object.
Test = Callable[[Any], bool]

WILDCARDS_MAX = 5
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMERIC_FORM = 'write it like [">", 0] or [">=", 1, "<", 10]'


class Condition(NamedTuple):
    test: Test
    allows_absence: bool


def compile_condition(choices: list[Any]) -> Condition:
    if not choices:
        raise PatternError("an empty list matches nothing; list at least one value")
    literals, tests, allows_absence = [], [], False
    for choice in choices:
        if not isinstance(choice, dict):
            literals.append(choice)
            continue
        name, argument = _sole_entry(choice, list(OPERATORS))
        if name == "exists" and argument is False:
            allows_absence = True
        else:
            tests.append(OPERATORS[name](argument))
    if literals or not tests:
        tests.insert(0, _one_of(literals))
    # One IPv6 address has many spellings, and EventBridge matches them all.
    if addresses := {_ipv6_address(literal) for literal in literals} - {None}:
        tests.append(lambda value: _ipv6_address(value) in addresses)
    return Condition(any_of(tests), allows_absence)


def any_of(tests: Sequence[Test]) -> Test:
    if len(tests) == 1:
        return tests[0]

    def test_each(value: Any) -> bool:
        for test in tests:  # noqa: SIM110 (a generator would double the cost)
            if test(value):
                return True
        return False

    return test_each


def _sole_entry(expression: dict[Any, Any], known: list[str]) -> tuple[str, Any]:
    if len(expression) != 1:
        raise PatternError(
            f"an operator has one key, not {len(expression)}; give each its own {{...}} in the list"
        )
    [(name, argument)] = expression.items()
    if name not in known:
        raise PatternError(f"{shown(name)} is not an operator here; use {', '.join(known)}")
    return name, argument


def _text(name: str, argument: Any) -> str:
    if not isinstance(argument, str):
        raise PatternError(f"{name} takes text, not {shown(argument)}; give one quoted string")
    return argument


def _one_of(literals: list[Any], *, negated: bool = False) -> Test:
    texts, numbers, constants = set(), set(), set()
    for literal in literals:
        if isinstance(literal, str):
            texts.add(literal)
        elif is_number(literal):
            numbers.add(exact(literal))
        elif literal is None or isinstance(literal, bool):
            constants.add(literal)
        else:
            raise PatternError(
                f"{shown(literal)} is not a value to match; list text, numbers, true, false or null"
            )

    def test(value: Any) -> bool:
        if isinstance(value, str):
            return (value in texts) is not negated
        if value is None or isinstance(value, bool):
            return (value in constants) is not negated
        return (isinstance(value, int | float) and exact(value) in numbers) is not negated

    return test


def _exists(argument: Any) -> Test:
    if argument is not True:
        raise PatternError(f"exists takes true or false, not {shown(argument)}; leave out quotes")
    return lambda value: True


def _affix(name: str, has: Callable[[str, str], bool], argument: Any) -> Test:
    if isinstance(argument, dict):
        return _in_any_case(has, _sole_entry(argument, ["equals-ignore-case"])[1])
    return _in_same_case(name, has, argument)


def _in_same_case(name: str, has: Callable[[str, str], bool], argument: Any) -> Test:
    text = _text(name, argument)
    return lambda value: isinstance(value, str) and has(value, text)


def _in_any_case(has: Callable[[str, str], bool], argument: Any) -> Test:
    folded = _text("equals-ignore-case", argument).casefold()
    return lambda value: isinstance(value, str) and has(value.casefold(), folded)


def _wildcard(argument: Any) -> Test:
    pieces = _between_stars(_text("wildcard", argument))
    if len(pieces) == 1:
        return _one_of(pieces)
    first, *middle, last = pieces

    def test(value: Any) -> bool:
        # The leftmost position for each piece is always right, so nothing backtracks.
        if not (isinstance(value, str) and value.startswith(first)):
            return False
        at = len(first)
        for piece in middle:
            if (at := value.find(piece, at)) < 0:
                return False
            at += len(piece)
        return value.endswith(last, at)

    return test


def _between_stars(wildcard: str) -> list[str]:
    pieces = [""]
    for token in re.findall(r"\\.?|\*+|[^\\*]+", wildcard):
        if token == "*":
            pieces.append("")
        elif token[0] == "*":
            raise PatternError(f"the wildcard {shown(wildcard)} has two * in a row; use one")
        elif token[0] != "\\" or token in ("\\*", "\\\\"):
            pieces[-1] += token.removeprefix("\\")
        else:
            raise PatternError(
                f"the wildcard {shown(wildcard)} has a stray backslash; "
                r"write \* for a star and \\ for a backslash"
            )
        if len(pieces) > WILDCARDS_MAX + 1:
            raise PatternError(
                f"the wildcard {shown(wildcard)} is too complex; use at most {WILDCARDS_MAX} *"
            )
    return pieces


def _cidr(argument: Any) -> Test:
    text = _text("cidr", argument)
    try:
        block = ipaddress.ip_network(text, strict=False)
    except ValueError:
        block = None
    if block is None or not text.partition("/")[2].isdigit():
        raise PatternError(f"{shown(text)} is not a CIDR block; write it like 10.0.0.0/24")
    if block.num_addresses == 1:
        raise PatternError(f"the block {text} is one address; list the address itself, as text")

    def test(value: Any) -> bool:
        try:
            return isinstance(value, str) and ipaddress.ip_address(value) in block
        except ValueError:
            return False

    return test


def _ipv6_address(value: Any) -> ipaddress.IPv6Address | None:
    try:
        return ipaddress.IPv6Address(value) if isinstance(value, str) and ":" in value else None
    except ValueError:
        return None


def _numeric(terms: Any) -> Test:
    if not isinstance(terms, list) or len(terms) not in (2, 4):
        raise PatternError(f"numeric takes one or two comparisons; {_NUMERIC_FORM}")
    first = _comparison(*terms[:2])
    if len(terms) == 2:
        return first
    second = _comparison(*terms[2:])
    if terms[0] not in (">", ">=") or terms[2] not in ("<", "<="):
        raise PatternError(f"a numeric range is a lower limit, then an upper; {_NUMERIC_FORM}")
    if exact(terms[1]) >= exact(terms[3]):
        raise PatternError("the range's lower limit is not below its upper; put the smaller first")
    return lambda value: first(value) and second(value)


def _comparison(sign: Any, limit: Any) -> Test:
    if not isinstance(sign, str) or sign not in _COMPARISONS:
        raise PatternError(f"{shown(sign)} is not a comparison; use {', '.join(_COMPARISONS)}")
    if not is_number(limit):
        raise PatternError(f"{sign} takes a number, not {shown(limit)}; {_NUMERIC_FORM}")
    compare, exact_limit = _COMPARISONS[sign], exact(limit)
    rounded_limit = float(Decimal(exact_limit))
    if math.isinf(rounded_limit) or (exact_limit and not rounded_limit):
        raise PatternError(f"the limit for {sign} is out of range; keep within 1e-308 to 1e308")

    def test(value: Any) -> bool:
        if isinstance(value, float):
            # Rounding keeps order, so only a tie needs the digits.
            if value != rounded_limit:
                return bool(compare(value, rounded_limit))
            return bool(compare(exact(value), exact_limit))
        return type(value) is int and compare(value, exact_limit)

    return test


def _anything_but(argument: Any) -> Test:
    if isinstance(argument, dict):
        name, argument = _sole_entry(argument, _NEGATABLE)
        texts = [_text(name, item) for item in _listed(argument)]
        if name in ("prefix", "suffix", "contains") and "" in texts:
            raise PatternError(f"anything-but an empty {name} excludes all text; give some text")
        excluded = any_of([OPERATORS[name](text) for text in texts])
        return lambda value: not excluded(value)
    literals = _listed(argument)
    if not (all(isinstance(item, str) for item in literals) or all(map(is_number, literals))):
        raise PatternError(
            "anything-but takes only text or only numbers; leave out null, booleans and mixtures"
        )
    return _one_of(literals, negated=True)


def _listed(argument: Any) -> list[Any]:
    if argument == []:
        raise PatternError("anything-but has an empty list; list at least one value")
    return argument if isinstance(argument, list) else [argument]


_NEGATABLE = ["prefix", "suffix", "contains", "equals-ignore-case", "wildcard"]
OPERATORS: dict[str, Callable[[Any], Test]] = {
    "anything-but": _anything_but,
    "cidr": _cidr,
    "contains": partial(_in_same_case, "contains", operator.contains),
    "equals-ignore-case": partial(_in_any_case, operator.eq),
    "exactly": lambda argument: _one_of([_text("exactly", argument)]),
    "exists": _exists,
    "numeric": _numeric,
    "prefix": partial(_affix, "prefix", str.startswith),
    "suffix": partial(_affix, "suffix", str.endswith),
    "wildcard": _wildcard,
}
