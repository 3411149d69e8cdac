"""The small types that the project file is made of."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from tidegate.events.paths import compile_path
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, zone_named

KB = 1024
MB = 1024 * KB

NAME_LENGTH_MAX = 64
NAME_PATTERN = rf"(?=_*[A-Za-z0-9])[A-Za-z0-9_-]{{1,{NAME_LENGTH_MAX}}}"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
LAMBDA_ARN = re.compile(r"arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:[\w.-]+(:[\w$.-]+)?")

_DURATION_UNITS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS}
_SIZE_UNITS = {"GB": 1024 * MB, "MB": MB, "KB": KB, "B": 1}

T = TypeVar("T")

# The keys and list indexes that lead from the top of the file to a value.
KeyPath = tuple[str | int, ...]


class Model(BaseModel):
    """Every model round-trips: `model_validate(model.stored())` gives an equal one."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def stored(self) -> dict[str, Any]:
        """Plain data. Write it with `exact_json`, which keeps the digits of its numbers."""
        return self.model_dump(by_alias=True, exclude_unset=True)


def within(value: object, kind: type[T]) -> Iterator[T]:
    """Every value of one kind, at any depth of these settings."""
    if isinstance(value, kind):
        yield value
    if isinstance(value, Model):
        value = [each for _, each in value]
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from within(each, kind)


@dataclass(frozen=True)
class Check:
    """Marks a type with a test that only the loader runs, so a cold start never pays.

    `test` raises `ValueError("what is wrong; how to fix it")`.
    """

    test: Callable[[Any], object]


def parse_duration(text: object) -> int:
    """`15s`, `10m`, `2h` or `3d`, in milliseconds."""
    return _parse(text, _DURATION_UNITS, "a duration; write it as 15s, 10m, 2h or 3d")


def parse_size(text: object) -> int:
    """`64KB` or `128MB`, in bytes."""
    return _parse(text, _SIZE_UNITS, "a size; write it as 64KB or 128MB")


def spell_duration(duration_ms: int) -> str:
    return _spell(duration_ms, _DURATION_UNITS)


def spell_size(size_bytes: int) -> str:
    return _spell(size_bytes, _SIZE_UNITS)


def _parse(text: object, units: dict[str, int], advice: str) -> int:
    if str(text) == "0":
        return 0
    if found := re.fullmatch(r"([0-9]{1,12}) ?([a-zA-Z]+)", str(text).strip()):
        for unit, factor in units.items():
            if unit.lower() == found[2].lower():
                return int(found[1]) * factor
    raise ValueError(f"{text!r} is not {advice}")


def _spell(amount: int, units: dict[str, int]) -> str:
    whole = [unit for unit, factor in units.items() if amount and amount % factor == 0]
    unit = whole[0] if whole else list(units)[-1]
    return f"{amount // units[unit]}{unit}"


def _known_zone(name: str) -> str:
    zone_named(name)
    return name


def check_name(name: str) -> None:
    if len(name) > NAME_LENGTH_MAX:
        raise ValueError(
            f"the name {name[:20]}... is too long; use at most {NAME_LENGTH_MAX} characters"
        )
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(
            f"{name!r} cannot be a name; use a-z, A-Z, 0-9, _ and -, "
            "and start with a letter or a digit"
        )


def _check_table_name(name: str) -> None:
    if not re.fullmatch(r"([a-z0-9_]{1,255}\.)?[a-z0-9_]{1,128}", name.lower()):
        raise ValueError(
            f"{name[:300]!r} cannot name a table; write NAME or DATABASE.NAME, "
            "with at most 128 letters, digits and _ in NAME"
        )


def check_function_name(reference: str) -> None:
    module, _, function = reference.partition(":")
    if module.endswith(".py") or not (
        function.isidentifier() and re.fullmatch(r"[\w-]+(\.[\w-]+)*", module)
    ):
        raise ValueError(
            f"{reference!r} is not module:function; write jobs:notify for `notify` in jobs.py"
        )


def _check_secret_name(name: str) -> None:
    # The text is not repeated: it may be the secret itself.
    if not re.fullmatch(r"\w[\w./-]{0,127}", name, re.ASCII):
        raise ValueError(
            "this is not the name of a secret; give a name such as API_TOKEN, never the value"
        )


def check_single_path(text: str) -> None:
    if not compile_path(text).singular:
        raise ValueError(f"{text} can find several values; use only names and indexes")


def _check_pattern(pattern: dict[str, Any]) -> None:
    from tidegate.events.patterns import compile_pattern

    compile_pattern(pattern)


# Milliseconds and bytes. A field of these types ends in `_ms` or `_bytes`, with its key as alias.
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(spell_duration)]
Size = Annotated[int, BeforeValidator(parse_size), PlainSerializer(spell_size)]

Zone = Annotated[str, AfterValidator(_known_zone)]
# Letters, digits, `_` and `-`: safe in keys, paths and ids.
Name = Annotated[str, Check(check_name)]
# Glue has only lower case.
TableName = Annotated[str, AfterValidator(str.lower), Check(_check_table_name)]
# `module:function`
FunctionName = Annotated[str, Check(check_function_name)]
JsonPath = Annotated[str, Check(compile_path)]
# One that finds at most one value.
SinglePath = Annotated[str, Check(check_single_path)]
Pattern = Annotated[dict[str, Any], Check(_check_pattern)]
# As typed; `tidegate.times.parse_time` reads it in the zone that applies.
TimeText = str


class Secret(Model):
    """A reference to a secret. The value itself is never in the file."""

    secret: Annotated[str, Check(_check_secret_name)]
    """`<project>/<stack>/NAME` in Secrets Manager; locally, the environment variable NAME."""


class File(Model):
    """A file in the project's folder."""

    file: str
    """Its path from the project's folder."""


class Vpc(Model):
    """Where in a VPC a function runs."""

    subnets: list[str]
    """Subnet ids."""
    security_groups: list[str]
    """Security group ids."""
