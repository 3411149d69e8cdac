"""JSON whose numbers come out exactly as they went in."""

from typing import Any

import msgspec


class Number(float):
    """A float that remembers its spelling. Arithmetic on it gives a plain float."""

    __slots__ = ("text",)
    text: str


def number(text: str) -> Number:
    value = Number(text)
    value.text = text
    return value


def _encode_other(value: object) -> object:
    if isinstance(value, Number):
        return msgspec.Raw(value.text)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_decoder = msgspec.json.Decoder(float_hook=number)
_encoder = msgspec.json.Encoder(enc_hook=_encode_other, decimal_format="number")


def loads(data: bytes | str) -> Any:
    """Raises `ValueError` for anything but JSON in UTF-8."""
    return _decoder.decode(data)


def dumps(value: object) -> bytes:
    """One compact line. Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    return _encoder.encode(value)
