"""What to tell a person whose SQL is wrong, beyond what DuckDB says."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import duckdb

from tidegate.errors import UsageError
from tidegate.lake.columns import quote_name

_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NO_EXTENSIONS = "DuckDB downloads no extension here; query a sink's view, or a local file"
# DuckDB's advice to install an extension, which runs to a blank line or to the end.
_EXTENSION_ADVICE = re.compile(r"\s*Please try installing and loading.*?(?=\n\nLINE|\Z)", re.DOTALL)
# For a missing table DuckDB suggests any name at all, such as `pg_enum`.
_SYSTEM_TABLE = re.compile(r'\nDid you mean "(?:\w+\.)*(?:pg_|sqlite_|duckdb_|pragma_)[^\n]*')
_DOWNLOAD = re.compile(
    r"(?:explain |analy[sz]e )*"
    r"(?:(?:force )?install |update extensions |(?:set|reset|pragma) (?:\w+ )?autoinstall_)"
)
_WORD = re.compile(rb'"?(\w*)')


@contextmanager
def with_advice(sql: str, views: Sequence[str]) -> Iterator[None]:
    """DuckDB's message marks the place. This adds the views, as they must be written."""
    try:
        yield
    except duckdb.Error as error:
        text, needs_extension = _EXTENSION_ADVICE.subn("", str(error))
        if not needs_extension and not isinstance(error, _MISTAKES):
            raise
        lines = [_SYSTEM_TABLE.sub("", text).rstrip(), *_advice(sql, views)]
        raise UsageError("\n".join(lines + [_NO_EXTENSIONS] * needs_extension)) from None


def refuse_download(statement: str) -> None:
    """Refuses a statement that installs an extension, or lets DuckDB do so."""
    text = statement.encode()
    tokens = (_WORD.match(text, start) for start, _ in duckdb.tokenize(statement))
    words = "".join(f"{token[1].decode().lower()} " for token in tokens if token and token[1])
    if _DOWNLOAD.match(words):
        raise UsageError(f"`{statement.strip().removesuffix(';')}` is refused: {_NO_EXTENSIONS}")


def _advice(sql: str, views: Sequence[str]) -> Iterator[str]:
    if not views:
        yield "There are no views, since the project has no sinks; add one to tidegate.yaml."
        return
    quoted = _needing_quotes(views)
    for name in quoted:
        if re.search(rf"(?:\b(?:from|join|describe|summarize)\s|,)\s*{name}(?![\w-])", sql, re.I):
            yield f"The view {name} needs double quotes: {quote_name(name)}."
    yield f"The views are: {', '.join(quote_name(n) if n in quoted else n for n in views)}."


def _needing_quotes(names: Sequence[str]) -> list[str]:
    """Those with a hyphen or a leading digit, and SQL's reserved words."""
    with closing(duckdb.connect()) as database:
        found = database.execute("""
            SELECT keyword_name FROM duckdb_keywords()
            WHERE keyword_category IN ('reserved', 'type_function')
        """)
        reserved = {word for (word,) in found.fetchall()}
    return [name for name in names if not name.isidentifier() or name.lower() in reserved]
