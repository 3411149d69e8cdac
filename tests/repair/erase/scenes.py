"""Small projects that hold one person's records among others."""

import json

from tests.repair.search import places_of
from tests.support.flows import KAFKA
from tidegate.operations import query, rewrites

ANN = "ann.x@example.com"
IS_ANN = f"email = '{ANN}'"
HOURLY = 'path: "out/{yyyy}/{MM}/{dd}/{HH}", content: $.data.value'
TABLE = "table: t, period: hour, content: $.data.value"


def text(sink=HOURLY, pipe="", *, source=KAFKA, to="", sinks="", more=""):
    return f"""
    name: shop
    pipes:
      p: {{source: {source}, to: [{{sink: s}}, {to}], {pipe}}}
    sinks:
      s: {{roll: {{window: 1m}}, {sink}}}
      {sinks}
    {more}
    """


def people(*emails, start=0):
    return [{"n": n, "email": each} for n, each in enumerate(emails, start)]


def ended(bench, started):
    for _ in range(30):
        bench.host.settle()
        if (found := rewrites.status(bench.rt, started["id"]))["status"] != "running":
            return found
        bench.advance("1m")
    raise AssertionError(found)


def erase(bench, where=IS_ANN, target="s", **options):
    found = ended(bench, rewrites.start_erase(bench.rt, target, where, **options))
    assert found["status"] == "succeeded", found["error"]
    return found["result"]


def refusal(bench, where=IS_ANN, target="s"):
    """It also shows that no object has changed, and that nothing quotes the value."""
    before = lake(bench)
    found = ended(bench, rewrites.start_erase(bench.rt, target, where))
    assert found["status"] == "refused"
    assert lake(bench) == before
    assert ANN not in found["error"]
    return found["error"]


def counts(result):
    return tuple(result[name] for name in ("rows", "objects", "archived", "failures"))


def lake(bench):
    files = (bench.root / ".tidegate" / "buckets").rglob("*")
    return {each: each.read_bytes() for each in files if each.is_file()}


def traces(bench, value=ANN):
    return places_of(value, bench.root / ".tidegate")


def selected(bench, sql="from s order by n"):
    with query.run(bench.rt, sql, note=lambda _: None) as result:
        return list(map(json.loads, result.rows))
