import pkgutil
from importlib import import_module

import pytest

from tidegate.project.node_kinds import KINDS
from tidegate.project.workflows import Node
from tidegate.workflows.nodes import executors

OF_ANY_NODE = {"after", "params", "delay", "timeout", "retry", "rerun"}
WITH_EXECUTOR = [key for key, kind in KINDS.items() if kind.run_by == "executor"]


def test_each_setting_of_a_node_is_a_kind_or_belongs_to_one():
    in_model = {field.alias or name for name, field in Node.model_fields.items()}
    in_table = {*KINDS, *(key for kind in KINDS.values() for key in kind.settings)}
    assert in_model - OF_ANY_NODE == in_table


def test_the_executors_are_those_of_the_table():
    assert {each.name for each in pkgutil.iter_modules(executors.__path__)} == set(WITH_EXECUTOR)


@pytest.mark.parametrize("key", WITH_EXECUTOR)
def test_an_executor_can_do_what_its_row_says(key):
    executor = import_module(f"{executors.__name__}.{key}")
    found = [hasattr(executor, name) for name in ("start", "poll", "stop")]
    assert found == [True, KINDS[key].waits, KINDS[key].can_stop]
