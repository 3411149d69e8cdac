"""The small types that the project file is made of."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, zone_named

KB = 1024
MB = 1024 * KB

_DURATION_UNITS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS}
_SIZE_UNITS = {"GB": 1024 * MB, "MB": MB, "KB": KB, "B": 1}


class Model(BaseModel):
    """Every model round-trips: `model_validate(model.stored())` gives an equal one."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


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


# Milliseconds and bytes. A field of these types ends in `_ms` or `_bytes`, with its key as alias.
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(spell_duration)]
Size = Annotated[int, BeforeValidator(parse_size), PlainSerializer(spell_size)]

Zone = Annotated[str, AfterValidator(_known_zone)]
# Letters, digits, `_` and `-`: safe in keys, paths and ids.
Name = str
# `module:function`
FunctionName = str
JsonPath = str
Pattern = dict[str, Any]
# As typed; `tidegate.times.parse_time` reads it in the zone that applies.
TimeText = str


class Secret(Model):
    secret: str


class File(Model):
    file: str


class Vpc(Model):
    subnets: list[str]
    security_groups: list[str]
