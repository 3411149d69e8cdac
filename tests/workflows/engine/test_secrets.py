"""A secret in an output reaches the next node, and nobody who looks at the run."""

import json

from tests.support.api import Api
from tidegate.operations import runs

SECRET = "s3cr3t 'välue\"/1"
TOP = "runtime: {env: {TOKEN: {secret: API_TOKEN}}}"
FIRST = """first: {shell: 'echo "token=$TOKEN"'}"""


def all_that_is_shown(d, run_id):
    """Through the API, which has none of the secrets. Child runs too."""
    kept, d.services.secrets = d.services.secrets, {}
    api, shown, unvisited = Api(d.bench), [], [run_id]
    while unvisited:
        path = f"/api/runs/{unvisited.pop()}"
        shown += [run := api.get(path), api.get(f"{path}/why")]
        for name, node in run["nodes"].items():
            shown += [api.get(f"{path}/nodes/{name}/{part}") for part in ("output", "logs")]
            unvisited += node.get("runs", [])
    d.services.secrets = kept
    return json.dumps(shown)


def test_every_kind_of_node_gets_the_value_and_none_shows_it(any_desk):
    d = any_desk(
        f"""
        w:
          nodes:
            {FIRST}
            query: {{sql: "select ${{nodes.first}} as v", after: [first]}}
            broken: {{sql: "select ${{nodes.first}}::int", after: [first]}}
            remote: {{work: echo, after: [first]}}
            large: {{python: "jobs:large", after: [first]}}
            each:
              after: [first]
              foreach:
                items: ["${{nodes.first}}"]
                nodes: {{inner: {{work: item, params: {{v: "${{loop.item}}"}}}}}}
            no_list:
              after: [first]
              foreach: {{items: "${{nodes.first}}", nodes: {{a: {{virtual: true}}}}}}
            sub: {{subflow: child, params: {{v: "${{nodes.first}}"}}, after: [first]}}
            last: {{work: echo, after: [each, sub]}}
            file: {{wait_for: {{object: "in/${{nodes.first}}"}}, timeout: 1m, after: [first]}}
        child: {{referenceable: true, nodes: {{inner: {{work: item}}}}}}
        """,
        top=TOP,
        secrets={"API_TOKEN": SECRET},
        files={"jobs.py": "def large(ctx): return {ctx.nodes['first']: 'x' * 40_000}"},
    )
    d.work.does = {"echo": lambda event: event["nodes"], "item": lambda event: event["params"]["v"]}
    run_id = d.run()
    d.advance("2m")

    value = f"token={SECRET}"
    assert [call.event["params"]["v"] for call in d.work.of("item")] == [value, value]
    assert d.work.of("echo")[-1].event["nodes"] == {
        "each": [{"inner": value}],
        "sub": {"inner": value},
    }
    outputs = d.nodes(run_id, "output")
    assert (outputs["first"], outputs["query"]) == ("token=***", [{"v": "token=***"}])
    assert list(outputs["large"]) == ["token=***"]
    assert "token=***" in d.nodes(run_id, "error")["no_list"]
    assert "s3cr3t" not in all_that_is_shown(d, run_id)
    brief = runs.show_run(d.rt, run_id, large_values=False)
    assert brief["nodes"]["large"]["output"] == {"omitted": True}


def test_a_secret_stays_hidden_after_it_is_rotated(desk):
    d = desk(
        f"""
        w:
          nodes:
            {FIRST}
            later: {{shell: 'set -x; echo ${{nodes.first}}', after: [first], delay: 1h}}
        """,
        top=TOP,
        secrets={"API_TOKEN": SECRET},
    )
    run_id = d.run()
    d.services.secrets["API_TOKEN"] = "the new one"
    d.advance("2h")
    assert d.nodes(run_id, "output") == {"first": "token=***", "later": "token=***"}
    assert "s3cr3t" not in all_that_is_shown(d, run_id)


def test_a_job_that_gives_back_its_input_at_a_later_poll(desk):
    class StepFunctions:
        def start_execution(self, input, **_):
            self.input = input
            return {"executionArn": "arn:execution"}

        def describe_execution(self, **_):
            return {"status": "SUCCEEDED", "output": self.input}

    machine = "arn:aws:states:us-east-1:123456789012:stateMachine:load"
    d = desk(
        f"""
        w:
          nodes:
            {FIRST}
            job:
              after: [first]
              job: {{stepfunctions: {{arn: "{machine}", input: {{v: "${{nodes.first}}"}}}}}}
        """,
        top=TOP,
        secrets={"API_TOKEN": SECRET},
    )
    d.services.clients["stepfunctions"] = StepFunctions()
    run_id = d.run()
    d.advance("1m")
    assert d.nodes(run_id, "output")["job"]["output"] == {"v": "token=***"}


def test_locally_a_script_can_see_the_secrets_of_other_nodes(desk, monkeypatch):
    monkeypatch.setenv("REPORTS_AUTH", SECRET)
    d = desk("""
        w: {nodes: {a: {shell: 'env; echo "$REPORTS_AUTH"'}}}
        other: {nodes: {a: {http: {url: {secret: REPORTS_AUTH}}}}}
    """)
    run_id = d.run()
    assert d.nodes(run_id, "output") == {"a": "***"}
    assert "s3cr3t" not in all_that_is_shown(d, run_id)
