from dataclasses import replace
from datetime import UTC

import pytest

from tests.support.bench import at
from tidegate.project.workflows import Node
from tidegate.workflows.definition.variables import Scope
from tidegate.workflows.nodes import executors
from tidegate.workflows.nodes.contract import Attempt


@pytest.fixture
def bench(project):
    return project("name: shop")


@pytest.fixture
def attempt():
    """`attempt({"shell": ...}, params=..., input=..., nodes=...)`; the rest goes to `Attempt`."""

    def make(settings, *, params=None, input=None, nodes=None, **others):
        defaults = {
            "run_id": "daily@20260101T070000Z",
            "workflow": "daily",
            "name": "step",
            "number": 1,
            "scheduled_ms": at("2026-01-01T07:00Z"),
            "zone": UTC,
            "scope": Scope(params or {}, {}, lambda: input, nodes or {}),
        }
        return Attempt(node=Node.model_validate(settings), **defaults | others)

    return make


@pytest.fixture
def run(bench, attempt):
    """Starts an attempt, in `bench` unless `on` is another. The outcome's `log` is made text."""

    def start(settings, on=bench, **given):
        outcome = executors.start(on.rt, attempt(settings, **given))
        return replace(outcome, log=(outcome.log.head + outcome.log.tail).decode())

    return start
