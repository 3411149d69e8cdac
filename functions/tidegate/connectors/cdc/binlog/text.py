"""Decodes text as the server does.

Python lacks some of MySQL's character sets, and maps others differently. So outside Unicode the
server is asked what each character is, the first time that it is met.
"""

import re
from collections.abc import Callable
from functools import partial

_UNICODE = {
    "utf8": "utf-8",
    "utf8mb3": "utf-8",
    "utf8mb4": "utf-8",
    "ucs2": "utf-16-be",
    "utf16": "utf-16-be",
    "utf16le": "utf-16-le",
    "utf32": "utf-32-be",
}
# The characters that take more than one byte.
_WIDE = {
    **dict.fromkeys(["big5", "euckr", "gb2312", "gbk"], rb"[\x81-\xfe].|"),
    **dict.fromkeys(["cp932", "sjis"], rb"[\x81-\x9f\xe0-\xfc].|"),
    **dict.fromkeys(["eucjpms", "ujis"], rb"\x8f..|[\x8e\xa1-\xfe].|"),
    "gb18030": rb"[\x81-\xfe](?:[0-9]..|.)|",
}
_CHARACTERS_CACHED = 100_000


def text_decoder(charset: str, convert: Callable[[str, bytes], str]) -> Callable[[bytes], str]:
    """`convert` asks the server. The decoder raises `ValueError` for bytes that are not text."""
    if charset in _UNICODE:
        return partial(bytes.decode, encoding=_UNICODE[charset])
    character = re.compile(_WIDE.get(charset, b"") + b".", re.DOTALL)
    known: dict[bytes, str] = {}

    def decode(cell: bytes) -> str:
        if cell.isascii() and charset != "swe7":  # which has letters in place of brackets
            return cell.decode()
        if len(known) > _CHARACTERS_CACHED:
            known.clear()
        characters = character.findall(cell)
        if new := list(set(characters).difference(known)):
            known.update(list(zip(new, convert(charset, b"".join(new)), strict=True)))
        return "".join(map(known.__getitem__, characters))

    return decode
