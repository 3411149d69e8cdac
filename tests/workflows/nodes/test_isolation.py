"""What one workflow's or pipe's Python does to its process reaches no other."""

import decimal
import json

from tidegate.runtime.usercode import find_function
from tidegate_ops.testing import Client

JOBS = """
    import decimal, json, locale, os, random, signal, sys, time

    seen = []

    def spoil(ctx):
        decimal.getcontext().prec = decimal.DefaultContext.prec = 3
        seen.append(1)
        os.environ["TZ"] = "Asia/Tokyo"
        time.tzset()
        os.chdir("/")
        os.umask(0o777)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.path.append("spoiled")
        json.spoiled = True
        random.seed(1)
        locale.setlocale(locale.LC_CTYPE, "C")

    def look(ctx):
        mask = os.umask(0o22)
        os.umask(mask)
        return [
            add(ctx), seen, time.tzname, os.getcwd(), mask, str(signal.getsignal(signal.SIGTERM)),
            "spoiled" in sys.path, hasattr(json, "spoiled"), locale.setlocale(locale.LC_CTYPE),
            random.random() == random.Random(1).random(),
        ]

    def add(ctx):
        return str(decimal.Decimal("1234.56") + 1)
"""


def test_workflows_share_no_process_state(project):
    bench = project(
        """
        name: x
        workflows:
          spoiler:
            nodes:
              spoil: {python: "jobs:spoil"}
              add: {python: "jobs:add", after: [spoil]}
              shell: {shell: &shell 'echo $(umask) $(trap -p TERM) $TZ', after: [add]}
          other:
            nodes:
              look: {python: "jobs:look"}
              shell: {shell: *shell}
        """,
        files={"jobs.py": JOBS},
    )

    def outputs(workflow):
        nodes = bench.cli("run", workflow, "--json").json["nodes"]
        return {name: node["output"] for name, node in nodes.items()}

    before = outputs("other")
    assert before["look"][0] == "1235.56"
    assert outputs("spoiler") == {"spoil": None, "add": "1235.56", "shell": before["shell"]}
    assert outputs("other") == before


def module(first_lines="", in_function=""):
    return f"""
        import decimal
        {first_lines}
        def add(event):
            event["data"] = str(decimal.Decimal("1234.56") + 1)
            {in_function}
            return event
    """


def test_each_transform_has_the_decimal_context_that_its_own_imports_set(project):
    files = {
        "money.py": "import decimal; decimal.getcontext().prec = 3",
        "first.py": module("import money"),
        "second.py": module("import money"),
        "careless.py": module(in_function="decimal.getcontext().prec = 2"),
        "plain.py": module(),
    }
    sums = {"first": "1.24E+3", "careless": "1235.56", "plain": "1235.56", "second": "1.24E+3"}
    pipes = {
        name: {
            "source": {"type": "http"},
            "transform": [{"python": f"{name}:add"}],
            "to": [{"sink": name}],
        }
        for name in sums
    }
    sinks = {name: {"path": f"{name}/"} for name in sums}
    bench = project(json.dumps({"name": "x", "pipes": pipes, "sinks": sinks}), files=files)
    with Client(bench.root) as client:
        for name in sums:
            client.send(name, [{}, {}])
        client.advance("1h")
        for name, expected in sums.items():
            assert [row["data"] for row in client.rows(name)] == [expected] * 2
    assert decimal.getcontext().prec == 28


def test_an_async_function_is_run_to_its_end(project):
    bench = project("name: x", files={"later.py": "async def push(batch): batch.clear()"})
    batch = [1]
    find_function(bench.root, "later:push")(batch)
    assert batch == []
