"""Finds the user's `module:function`."""

import decimal
import importlib
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CoroutineType, ModuleType
from typing import TYPE_CHECKING, Any

from tidegate.errors import TidegateError

if TYPE_CHECKING:  # A node's child process imports this module, and must start quickly.
    from tidegate.runtime.invocation import Runtime

_DEFAULT_DECIMALS = decimal.DefaultContext.copy()

_imported_from: set[Path] = set()
# Each module that a reference has named, and the decimal context that importing it left.
_modules: dict[str, tuple[ModuleType, decimal.Context]] = {}
# The modules that came in with an import that changed the context.
_changed_decimals: set[str] = set()
_importing = threading.RLock()


@dataclass(frozen=True)
class UserFunction:
    """Each call starts from the decimal context that its module set, and changes no other."""

    target: Callable[..., Any]
    decimals: decimal.Context

    def __call__(self, argument: Any) -> Any:
        with decimal.localcontext(self.decimals):
            result = self.target(argument)
            if isinstance(result, CoroutineType):
                import asyncio  # slow to import, and seldom needed

                return asyncio.run(result)
            return result


def load_function(rt: "Runtime", reference: str) -> Callable[..., Any]:
    """For code that runs in this process. Deployed, its function has `runtime.env` already."""
    if rt.is_local:
        for name, value in rt.project.runtime.env.items():
            os.environ[name] = value if isinstance(value, str) else rt.services.secret(value.secret)
    return find_function(rt.root, reference)


def find_function(root: Path, reference: str) -> UserFunction:
    module_name, _, name = reference.partition(":")
    try:
        with _importing:
            module, decimals = _import(root, module_name)
        target = getattr(module, name)
    except Exception as error:
        raise TidegateError(
            f"{reference} cannot be loaded ({type(error).__name__}: {error}); "
            "mend the module, or its name in the project"
        ) from error
    if not callable(target):
        raise TidegateError(f"{reference} is not a function; name one in the project")
    return UserFunction(target, decimals)


def forget_modules(others: Iterable[str] = ()) -> None:
    """Drop the user's modules, so that an edit or another project's are read afresh.

    `others` are those that were imported from a folder other than the project's own.
    """
    with _importing:
        _modules.clear()
        _changed_decimals.clear()
        names = set(others)
        while _imported_from:
            root = _imported_from.pop()
            if str(root) in sys.path:
                sys.path.remove(str(root))
            names |= _modules_under(root)
        for name in names:
            _drop(name)
        importlib.invalidate_caches()


@contextmanager
def project_aside() -> Iterator[None]:
    """Around a late import of ours, which must not take the user's `secrets.py` for Python's."""
    with _importing:
        [root] = _imported_from
        path, sys.path = sys.path, [each for each in sys.path if each != str(root)]
        theirs = {name: sys.modules.pop(name) for name in _modules_under(root)}
        before = set(sys.modules)
        try:
            yield
        finally:
            # Nor may their next import find Python's.
            tops = {each.name for each in pkgutil.iter_modules([str(root)])}
            for name in set(sys.modules) - before:
                if name.partition(".")[0] in tops & sys.stdlib_module_names:
                    del sys.modules[name]
            sys.modules.update(theirs)
            sys.path = path


def _drop(name: str) -> None:
    """A package with no __init__.py is not among the user's files, but refers to its modules."""
    sys.modules.pop(name, None)
    package, _, attribute = name.rpartition(".")
    parent = sys.modules.get(package)
    if parent and getattr(parent, "__file__", None) is None:
        vars(parent).pop(attribute, None)
        if not any(each.startswith(f"{package}.") for each in list(sys.modules)):
            _drop(package)


def _import(root: Path, name: str) -> tuple[ModuleType, decimal.Context]:
    if root not in _imported_from:
        forget_modules()
        _imported_from.add(root)
        sys.path.insert(0, str(root))
    if name not in _modules:
        # If this module imports one of them too, it must run again to set this one's context.
        while _changed_decimals:
            sys.modules.pop(_changed_decimals.pop(), None)
        before = _modules_under(root)
        with decimal.localcontext(_DEFAULT_DECIMALS):
            try:
                module = importlib.import_module(name)
            finally:
                decimals = decimal.getcontext().copy()
                decimals.clear_flags()
                if repr(decimals) != repr(_DEFAULT_DECIMALS):  # contexts have no `==`
                    _changed_decimals.update(_modules_under(root) - before)
        _modules[name] = module, decimals
    return _modules[name]


def _modules_under(root: Path) -> set[str]:
    found = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        top = f"{root}/{name.partition('.')[0]}"
        if file.startswith((f"{top}.", f"{top}/")):
            found.add(name)
    return found
