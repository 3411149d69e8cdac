"""What the command line, the API and the console can ask for, and the type of each result."""

from importlib import import_module
from typing import TYPE_CHECKING

# These load the workflow engine or DuckDB, which most commands do not need. Each is imported
# when it is first used, as in `operations.runs.why(...)`.
__all__ = [
    "backfills",
    "logs",
    "query",
    "repairs",
    "rewrites",
    "runs",
    "schemas",
    "tables",
    "traces",
    "workflows",
]

if TYPE_CHECKING:
    from tidegate.operations import (
        backfills,
        logs,
        query,
        repairs,
        rewrites,
        runs,
        schemas,
        tables,
        traces,
        workflows,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
