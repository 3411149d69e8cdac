"""A project in a temporary folder, on the embedded backend and a manual clock."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import UTC
from random import Random
from textwrap import dedent
from typing import NamedTuple

from tidegate.errors import UnavailableError
from tidegate.project.values import parse_duration
from tidegate.runtime.services import LocalServices
from tidegate.times import parse_time
from tidegate_ops.local.clock import saved_clock, set_clock
from tidegate_ops.local.host import STORE_FOLDER, Host
from tidegate_ops.project_file import PROJECT_FILE, load_project


def at(text):
    """A UTC time, in milliseconds."""
    return parse_time(text, UTC)


class FakeServices(LocalServices):
    def __init__(self, secrets=None):
        super().__init__()
        self.secrets = dict(secrets or {})
        self.clients = {}
        self.alerts = []

    def secret(self, name):
        if name not in self.secrets:
            raise UnavailableError(f"the secret {name} is not set")
        return self.secrets[name]

    def client(self, service, **options):
        return self.clients.get(service) or super().client(service, **options)

    def alert(self, subject, message):
        self.alerts.append((subject, message))


class Printed(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_cli(*arguments):
    from tidegate_ops.cli.app import run

    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = run([str(argument) for argument in arguments])
    return Printed(code, out.getvalue(), err.getvalue())


class Bench:
    def __init__(
        self, root, text, *, now="2026-01-01T00:00Z", files=None, secrets=None, live=False
    ):
        self.root = root
        self.write({PROJECT_FILE: text, **(files or {})})
        self.services = FakeServices(secrets)
        self.clock = set_clock(root / STORE_FOLDER, at(now))
        self.host = Host(
            load_project(root),
            root,
            self.clock,
            services=self.services,
            live=live,
            durable=False,
            random=Random(1),
        )

    @property
    def rt(self):
        return self.host.rt

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text), encoding="utf-8")

    def redeploy(self, text):
        self.write({PROJECT_FILE: text})
        self.host.base = replace(self.host.base, project=load_project(self.root))

    def advance(self, duration):
        self.host.advance_to(self.clock.now_ms() + parse_duration(duration))

    def advance_to(self, time):
        self.host.advance_to(at(time))

    def cli(self, *arguments):
        """Run a command in this process, on the same store and clock."""
        printed = run_cli("-C", self.root, *arguments)
        self.clock.time_ms = saved_clock(self.root / STORE_FOLDER).time_ms
        return printed

    def close(self):
        self.host.close()
