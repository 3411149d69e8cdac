"""Finds the user's `module:function`."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegate.errors import TidegateError

if TYPE_CHECKING:  # A node's child process imports this module, and must start quickly.
    from tidegate.runtime import Runtime

_imported_from: set[Path] = set()


def load_function(rt: "Runtime", reference: str) -> Callable[..., Any]:
    """For code that runs in this process. Deployed, its function has `runtime.env` already."""
    if rt.is_local:
        for name, value in rt.project.runtime.env.items():
            os.environ[name] = value if isinstance(value, str) else rt.services.secret(value.secret)
    return find_function(rt.root, reference)


def find_function(root: Path, reference: str) -> Callable[..., Any]:
    if root not in _imported_from:
        forget_modules()
        _imported_from.add(root)
        sys.path.insert(0, str(root))
    module_name, _, name = reference.partition(":")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module_name), name)
    except Exception as error:
        raise TidegateError(
            f"{reference} cannot be loaded ({type(error).__name__}: {error}); "
            "mend the module, or its name in tidegate.yaml"
        ) from error
    return function


def forget_modules() -> None:
    """Drop the user's modules, so that an edit or another project's are read afresh."""
    while _imported_from:
        root = _imported_from.pop()
        if str(root) in sys.path:
            sys.path.remove(str(root))
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__") or ""
            top = name.partition(".")[0]
            if file.startswith((f"{root / top}.", f"{root / top}/")):
                del sys.modules[name]
    importlib.invalidate_caches()
