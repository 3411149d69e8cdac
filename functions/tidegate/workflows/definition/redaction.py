"""Finds the values of secrets in text and in JSON, and puts `***` in their place. No I/O."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

from tidegate.events import exact_json
from tidegate.lake.paths import encode_value

_HIDDEN = "***"

# Hiding each line of a key file must not hide every `}` that the code prints.
_PART_MIN_CHARS = 4
# Shorter parts of a URL are words, such as `services`.
_URL_PART_MIN_CHARS = 12
_CUT_MIN_CHARS = 6
_ELLIPSIS = "..."
_OVERLAPS_MAX = 16
# What a JSON secret often holds beside its credentials.
_PUBLIC_MEMBERS = {"database", "dbname", "engine", "host", "port", "region", "schema", "type"}
_AUTHORIZATION = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


class Secrets:
    """The secrets that a node may have seen, each in all the ways that it is commonly written."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._spellings: dict[str, str] = {}  # the longest first, each with what it spells
        self.add(*values)

    def add(self, *values: str) -> None:
        if new := {value.encode(errors="replace").decode() for value in values} - self.values:
            self.values |= new
            parts = sorted(part for value in new for part in _parts(value))
            found = {text: part for part in parts for text in _spellings(part)} | self._spellings
            self._spellings = {s: found[s] for s in sorted(found, key=lambda s: (-len(s), s))}

    def found_in(self, data: bytes) -> set[str]:
        """The secrets in JSON that `exact_json` wrote: unescaped, as later nodes get them."""
        spellings = self._spellings.items()
        return {part for text, part in spellings if exact_json.dumps(text)[1:-1] in data}

    def scrub(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, _HIDDEN)
        # DuckDB, pandas and others shorten what they quote.
        if self._spellings and _ELLIPSIS in text:
            text = _without_cut_starts(text, self._spellings)
            text = _without_cut_starts(text[::-1], (each[::-1] for each in self._spellings))[::-1]
        return text

    def safe_cut(self, text: str) -> int:
        """The last place at which `text` can be cut with no secret cut in two, whatever follows."""
        cut = min((_unfinished_at(text, each) for each in self._spellings), default=len(text))
        # What looks like the start of one secret may be the end of another.
        for _ in range(_OVERLAPS_MAX):
            starts = (
                text.find(each, max(0, cut - len(each) + 1), cut + len(each) - 1)
                for each in self._spellings
            )
            if not (across := [at for at in starts if at >= 0]):
                break
            cut = min(across)
        return cut

    def mask(self, value: Any) -> Any:
        """A JSON value as it may be shown."""
        if not self._spellings:
            return value
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, each in value.items():
                shown = self.scrub(key)
                masked[f"{shown} {len(masked)}" if shown in masked else shown] = self.mask(each)
            return masked
        if isinstance(value, list):
            return [self.mask(each) for each in value]
        if isinstance(value, str):
            return self.scrub(value)
        is_secret = exact_json.is_number(value) and repr(value) in self._spellings
        return _HIDDEN if is_secret else value


class StreamScrubber:
    """Scrubs text that comes in pieces. It holds back an end that may turn out to be a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""
        self._dots = ""  # those that were given out last, which may be an ellipsis

    def scrub(self, piece: str, *, final: bool) -> str:
        text = self._dots + self._held + piece
        cut = len(text) if final else max(self._secrets.safe_cut(text), len(self._dots))
        scrubbed = self._secrets.scrub(text[:cut])
        new, last = scrubbed.removeprefix(self._dots), scrubbed[-len(_ELLIPSIS) :]
        self._held, self._dots = text[cut:], last[len(last.rstrip(".")) :]
        return new


def _parts(secret: str) -> set[str]:
    """The whole secret, and the parts that code commonly takes from it."""
    parts = {line.strip() for line in secret.splitlines()}
    parts.add(" ".join(secret.split()))  # as `echo` prints it without quotes
    with suppress(ValueError):
        parts.update(part for each in _members(exact_json.loads(secret)) for part in _parts(each))
    if found := _AUTHORIZATION.fullmatch(secret.strip()):
        parts.add(found[1])
    with suppress(ValueError):
        parts.update(_url_parts(secret.strip()))
    long_enough = {part for part in parts if len(part) >= _PART_MIN_CHARS}
    return long_enough | ({secret, secret.strip()} if secret.strip() else set())


def _members(value: Any, is_nested: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key.lower() not in _PUBLIC_MEMBERS]
    if isinstance(value, list):
        for each in value:
            yield from _members(each, is_nested=True)
    elif isinstance(value, str) or (is_nested and exact_json.is_number(value)):
        yield exact_json.as_text(value)


def _url_parts(text: str) -> Iterator[str]:
    url = urlsplit(text)
    if url.scheme and url.netloc:
        pieces = [*url.path.split("/"), *(pair.partition("=")[2] for pair in url.query.split("&"))]
        if url.scheme in ("http", "https"):
            pieces += [url.path, url.query]
        tokens = [each for each in pieces if len(each) >= _URL_PART_MIN_CHARS]
        for part in (url.password or "", *tokens):
            yield from (part, unquote(part))


def _spellings(text: str) -> set[str]:
    in_json = json.dumps(text)[1:-1]
    return {
        text,
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(in_json)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
        repr(text)[1:-1],
        repr(text.encode())[2:-1],
        text.replace("'", "''"),  # in SQL
        text.replace("'", "'\\''"),  # in bash's trace
        re.sub(r"""([\s!"$&'()*,;<>?\[\\\]^`{|}])""", r"\\\1", text),  # by printf %q
        re.sub(r'(["$\\`])', r"\\\1", text),  # by export -p
        quote(text),
        quote(text, safe=""),
        quote_plus(text),
        encode_value(text),
    }


def _unfinished_at(text: str, secret: str) -> int:
    """From where on `text` may be an unfinished `secret`, or an unfinished cut form of it."""
    end = text[-len(secret) - len(_ELLIPSIS) :]
    _, ellipsis, rest = end.rpartition(_ELLIPSIS)
    held = len(rest) if ellipsis and rest in secret else 0
    for found in re.finditer(re.escape(secret[0]), end):
        start = end[found.start() :]
        undotted = start.rstrip(".")
        is_cut_start = len(undotted) >= _CUT_MIN_CHARS and secret.startswith(undotted)
        if is_cut_start or secret.startswith(start):
            return len(text) - max(held, len(start))
    return len(text) - held


def _without_cut_starts(text: str, secrets: Iterable[str]) -> str:
    """Hides each start of a secret that an ellipsis follows."""
    for secret in secrets:
        if len(secret) > _CUT_MIN_CHARS and (start := secret[:_CUT_MIN_CHARS]) in text:
            pieces = text.split(_ELLIPSIS)
            for number, piece in enumerate(pieces[:-1]):
                at = piece.find(start, -len(secret))
                while at >= 0 and not secret.startswith(piece[at:]):
                    at = piece.find(start, at + 1)
                if at >= 0:
                    pieces[number] = piece[:at] + _HIDDEN
            text = _ELLIPSIS.join(pieces)
    return text
