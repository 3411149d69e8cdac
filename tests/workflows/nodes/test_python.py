import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tidegate.errors import UnavailableError
from tidegate.events import exact_json
from tidegate.times import zone_named
from tidegate.workflows.definition.variables import Scope

JOBS = """
    import datetime, decimal, os, sys, threading

    def describe(ctx):
        return [ctx.params, ctx.input, dict(ctx.nodes), ctx.scheduled_time, ctx.run_id, ctx.attempt]

    def chatty(ctx):
        print("print", ctx.params["n"])
        print("stderr", ctx.params["n"], file=sys.stderr)
        os.system(f"echo child {ctx.params['n']}")

    def evaluate(ctx):
        return eval(ctx.params["code"])

    async def later(ctx):
        return "awaited"

    def spin(ctx):
        print("spinning")
        while True:
            pass
"""


@pytest.fixture
def bench(project):
    text = "{name: shop, runtime: {env: {PLAIN: seen, TOKEN: {secret: API_TOKEN}}}}"
    return project(text, files={"jobs.py": JOBS}, secrets={"API_TOKEN": "s3cr3t/value"})


@pytest.fixture
def evaluate(run):
    return lambda code, **given: run({"python": "jobs:evaluate"}, params={"code": code}, **given)


def test_the_context(run):
    scope = Scope(
        {"a": "01", "b": "2"},
        {"b": "3"},
        lambda: exact_json.loads("[1.10, 123456789012345678901234567890]"),
        {"up": {"x": 1}},
    )
    outcome = run({"python": "jobs:describe"}, scope=scope, zone=zone_named("Asia/Kolkata"))
    assert exact_json.dumps(outcome.output) == (
        b'[{"a":"01","b":"3"},[1.10,123456789012345678901234567890],{"up":{"x":1}},'
        b'"2026-01-01T12:30:00+05:30","daily@20260101T070000Z",1]'
    )


def test_each_attempt_has_its_own_log_even_side_by_side(run, capfd):
    with ThreadPoolExecutor(3) as pool:
        outcomes = pool.map(lambda n: run({"python": "jobs:chatty"}, params={"n": n}), range(12))
    assert [o.log for o in outcomes] == [f"print {n}\nstderr {n}\nchild {n}\n" for n in range(12)]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("sys.exit(0)", "called sys.exit(0)"),
        ("os._exit(0)", "ended its own process, with exit status 0"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("object()", "what JSON cannot hold (a object)"),
        ("[{1, 2}]", "what JSON cannot hold (a set)"),
        ("float('nan')", "what JSON cannot hold (nan)"),
        ("'\\ud800'", "what JSON cannot hold"),
        ("ctx.nodes['stranger']", "KeyError: 'stranger'"),
        ("ctx.read('lake')", "add {sink: lake} to `after`"),
        ("input()", "EOFError"),
    ],
)
def test_bad_endings_fail_only_that_attempt(evaluate, code, error):
    assert error in evaluate(code).error
    assert evaluate("1").output == 1


def test_the_traceback_is_in_the_log_without_our_frames(evaluate):
    log = evaluate("1 / 0").log
    assert "jobs.py" in log and "ZeroDivisionError" in log
    assert "child/" not in log and "usercode" not in log


def test_decimals_dates_and_coroutines_are_welcome(evaluate, run):
    output = evaluate("decimal.Decimal('1.10'), datetime.date(2026, 1, 2)").output
    assert exact_json.dumps(output) == b'[1.10,"2026-01-02"]'
    assert run({"python": "jobs:later"}).output == "awaited"


def test_the_timeout_stops_a_busy_loop(run):
    outcome = run({"python": "jobs:spin", "timeout": "1s"})
    assert outcome.error.startswith("timed out after 1s")


def test_the_process_is_reused_unless_something_still_runs_in_it(evaluate):
    first = evaluate("os.getpid()").output
    assert evaluate("os.getpid()").output == first
    evaluate("threading.Thread(target=threading.Event().wait).start()")
    assert evaluate("os.getpid()").output != first


def test_edited_code_is_read_afresh(run, bench):
    for answer in (1, 22):
        bench.write({"edited.py": f"def answer(ctx): return {answer}"})
        assert run({"python": "edited:answer"}).output == answer


def test_secrets_reach_the_code_but_not_the_log_or_the_error(evaluate, run):
    outcome = evaluate(
        "print(os.environ['PLAIN'], os.environ['TOKEN']) or int(os.environ['TOKEN'])"
    )
    assert outcome.log.startswith("seen ***\n")
    assert "s3cr3t" not in outcome.log + outcome.error
    assert run({"shell": "echo ${#TOKEN}"}).output == "12"


def test_a_missing_secret_fails_the_attempt(evaluate, bench):
    bench.services.secrets.clear()
    assert "API_TOKEN is not set" in evaluate("1").error


def test_an_outage_of_our_store_is_not_the_codes_failure(run):
    def unavailable():
        raise UnavailableError("the store is down")

    with pytest.raises(UnavailableError):
        run({"python": "jobs:describe"}, scope=Scope(read_input=unavailable))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_the_filter_of_a_script_that_it_ran_finishes_the_log(evaluate):
    outcome = evaluate("""os.system("bash -c 'exec > >(sleep 0.1; cat); echo last'")""")
    assert outcome.log == "last\n"
