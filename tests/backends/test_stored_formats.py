"""What a release has stored must open in every later one. `format_1.json` records its shapes."""

import json
import sys
from pathlib import Path

import msgspec
from msgspec import inspect

from tidegate.backends.stored import FORMAT_VERSION

RECORD = Path(__file__).with_name(f"format_{FORMAT_VERSION}.json")
_SOURCE = Path(__file__).parents[2] / "functions"


def shapes():
    """Each of our structs: whether it is stored as an array, its fields, and those it needs."""
    found = {}
    for path in sorted(_SOURCE.rglob("*.py")):
        if "msgspec.Struct" in path.read_text("utf-8"):
            name = ".".join(path.relative_to(_SOURCE).with_suffix("").parts)
            __import__(name)
            for kind in vars(sys.modules[name]).values():
                if isinstance(kind, msgspec.StructMeta) and kind.__module__ == name:
                    found[f"{name}.{kind.__name__}"] = _shape(inspect.type_info(kind))
    return found


def _shape(info):
    return {
        "array": info.array_like,
        "fields": " ".join(field.encode_name for field in info.fields),
        "required": sum(field.required for field in info.fields),
    }


def test_a_struct_has_only_gained_last_fields_with_defaults():
    """If a struct has moved to another module, change its name in the record too."""
    now = shapes()
    for name, then in json.loads(RECORD.read_text()).items():
        assert now[name]["array"] == then["array"], name
        assert f"{now[name]['fields']} ".startswith(f"{then['fields']} "), name
        assert now[name]["required"] <= then["required"], name
