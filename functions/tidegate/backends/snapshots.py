"""Settings stored by their hash, so that work in flight keeps those it began with."""

import hashlib
from typing import TypeVar
from weakref import WeakKeyDictionary

from tidegate.backends import stored
from tidegate.backends.ports import ObjectStore
from tidegate.events import exact_json
from tidegate.project.values import Model

M = TypeVar("M", bound=Model)

_CACHED_MAX = 2048

# A snapshot never changes and is never removed, so a warm function reads or writes it once.
_known: WeakKeyDictionary[ObjectStore, dict[str, Model]] = WeakKeyDictionary()


def keep(objects: ObjectStore, settings: Model) -> str:
    """Store `settings`, and return their hash. A crash just after leaves an unused snapshot."""
    text = exact_json.dumps(settings.stored())
    digest = hashlib.sha256(text).hexdigest()[:20]
    if digest not in _known.get(objects, {}):
        objects.state.create(_key(digest), [stored.encode(text)])
        _remember(objects, digest, settings)
    return digest


def recall(objects: ObjectStore, digest: str, kind: type[M]) -> M:
    if isinstance(known := _known.get(objects, {}).get(digest), kind):
        return known
    text = stored.decode(objects.state.get(_key(digest)), bytes)
    settings = kind.model_validate(exact_json.loads(text))
    _remember(objects, digest, settings)
    return settings


def _remember(objects: ObjectStore, digest: str, settings: Model) -> None:
    cache = _known.setdefault(objects, {})
    if len(cache) >= _CACHED_MAX:
        cache.clear()
    cache[digest] = settings


def _key(digest: str) -> str:
    return f"settings/{digest}"
