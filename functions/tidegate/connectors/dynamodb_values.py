"""DynamoDB's typed attributes, to and from plain JSON values whose numbers stay exact."""

from decimal import Decimal
from typing import Any

from tidegate.events import exact_json


def plain_item(item: dict[str, Any] | None) -> dict[str, Any] | None:
    return None if item is None else {name: _plain(value) for name, value in item.items()}


def _plain(typed: dict[str, Any]) -> Any:
    [(kind, value)] = typed.items()
    match kind:
        case "S" | "B" | "BOOL" | "SS" | "BS":
            return value
        case "NULL":
            return None
        case "N":
            return _number(value)
        case "NS":
            return [_number(each) for each in value]
        case "L":
            return [_plain(each) for each in value]
        case "M":
            return plain_item(value)
    raise ValueError(f"{kind!r} is not a DynamoDB type")


def _number(text: str) -> Any:
    # DynamoDB takes spellings that JSON does not, such as `.5` and `+1`.
    try:
        return exact_json.loads(text)
    except ValueError:
        return exact_json.loads(str(Decimal(text)))


def typed_item(item: dict[str, Any]) -> dict[str, Any]:
    return {name: _typed(value) for name, value in item.items()}


def _typed(value: Any) -> dict[str, Any]:
    match value:
        case None:
            return {"NULL": True}
        case bool():
            return {"BOOL": value}
        case str():
            return {"S": value}
        case list():
            return {"L": [_typed(each) for each in value]}
        case dict():
            return {"M": typed_item(value)}
    return {"N": exact_json.dumps(value).decode()}
