"""Wraps a runtime's ports, so that a test sees every call and can interfere with it."""

from collections import Counter
from dataclasses import replace

WRITES = {"write", "delete_many", "put", "create", "replace", "delete", "send"}


class Crash(BaseException):
    """The worker's process has died."""


class _Port:
    def __init__(self, real, port, around):
        self._real, self._port, self._around = real, port, around

    def __getattr__(self, method):
        call = getattr(self._real, method)
        if method == "locate":
            return call
        return lambda *arguments, **options: self._around(
            f"{self._port}.{method}", lambda: call(*arguments, **options), arguments
        )


class _Objects:
    def __init__(self, real, around):
        self._real, self._around = real, around

    def bucket(self, name=None):
        return _Port(self._real.bucket(name), "objects", self._around)

    @property
    def state(self):
        return _Port(self._real.state, "objects", self._around)


def intercepted(rt, around):
    """`around(name, proceed, arguments)` stands in for each call, such as "table.write"."""
    return replace(
        rt,
        table=_Port(rt.table, "table", around),
        catalog=_Port(rt.catalog, "catalog", around),
        queue=_Port(rt.queue, "queue", around),
        objects=_Objects(rt.objects, around),
    )


def counted(rt):
    """The runtime, and a counter of its calls."""
    calls = Counter()

    def around(name, proceed, arguments):
        calls[name] += 1
        return proceed()

    return intercepted(rt, around), calls


def once(rt, name, *, before=lambda: None, after=lambda: None):
    """Run `before` and `after` round the first call of that name."""
    pending = [True]

    def around(called, proceed, arguments):
        if called != name or not pending:
            return proceed()
        pending.clear()
        before()
        result = proceed()
        after()
        return result

    return intercepted(rt, around)


def crashing(rt, number):
    """Dies just after its write of that number, from 1. Also returns the writes made."""
    made = []

    def around(name, proceed, arguments):
        result = proceed()
        if name.partition(".")[2] in WRITES:
            made.append(name)
            if len(made) == number:
                raise Crash
        return result

    return intercepted(rt, around), made


def raising(error):
    def throw():
        raise error

    return throw
