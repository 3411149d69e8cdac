"""The table of node kinds, which the engine, the checks, the deployment and the designer read.

A new kind needs its setting on `Node`, a row here and, unless the engine itself runs it, an
executor: the module that is named for its key.
"""

from typing import Literal, NamedTuple


class Input(NamedTuple):
    """How the designer asks for one setting."""

    label: str
    type: Literal["text", "lines", "yaml", "choice"] = "text"
    hint: str | None = None
    help: str | None = None
    choices: tuple[str, ...] = ()  # the default is first


class NodeKind(NamedTuple):
    summary: str
    starter: str  # the YAML of a new one in the designer, where NAME is the node's name
    settings: dict[str, Input]  # those that only some kinds take
    # A worker calls an executor. The engine itself applies the rules, and makes child runs.
    run_by: Literal["executor", "rules", "child_runs"] = "executor"
    language: Literal["python", "bash", "sql"] | None = None  # of the user's code, if it has any
    holds_worker: bool = False  # for as long as it runs, which limits its `timeout`
    waits: bool = False  # its work goes on elsewhere, and its executor has `poll`
    # Its executor has `stop`, and finds that work again if an attempt is started twice.
    can_stop: bool = False


_READ = Input("Views to read", "yaml", "name: path/")

# By the key in the project file, in the order in which they are offered.
KINDS = {
    "python": NodeKind(
        "Calls a function",
        "jobs:NAME",
        {"python": Input("Function", hint="module:function"), "read": _READ},
        language="python",
        holds_worker=True,
    ),
    "shell": NodeKind(
        "Runs bash",
        "echo done",
        {"shell": Input("Script", "lines", help="Its last line is its output."), "read": _READ},
        language="bash",
        holds_worker=True,
    ),
    "sql": NodeKind(
        "Runs a DuckDB query",
        "select 1 as answer",
        {
            "sql": Input("Query", "lines"),
            "read": _READ,
            "expect": Input("Conditions on the rows", "yaml", "- amount > 0"),
            "write": Input("Write to a directory or a table", "yaml", "{table: totals}"),
        },
        language="sql",
        holds_worker=True,
    ),
    "http": NodeKind(
        "Makes one request",
        '{url: "https://example.com/", method: GET}',
        {"http": Input("Request", "yaml", "url: https://example.com/")},
        holds_worker=True,
    ),
    "lambda": NodeKind(
        "Calls a Lambda function",
        "arn:aws:lambda:us-east-1:123456789012:function:name",
        {"lambda": Input("Function ARN")},
        holds_worker=True,
    ),
    "job": NodeKind(
        "Runs an Athena, Glue, Batch or Step Functions job",
        "{athena: {query: select 1}}",
        {"job": Input("Job", "yaml")},
        waits=True,
        can_stop=True,
    ),
    "wait_for": NodeKind(
        "Waits for an object",
        "{object: inbox/ready}",
        {"wait_for": Input("Object", "yaml", "object: path")},
        waits=True,
    ),
    "virtual": NodeKind("Succeeds at once", "true", {}, run_by="rules"),
    "branch": NodeKind(
        "Takes the first arm that matches",
        "[{when: {input: {mode: [full]}}, then: []}, {then: []}]",
        {"branch": Input("Arms", "yaml")},
    ),
    "merge": NodeKind(
        "Joins branches, or forgives a failure",
        "{}",
        {
            "merge": Input("Parents and their endings", "yaml", "node: [succeeded, skipped]"),
            "require": Input("Require", "choice", choices=("all", "any")),
        },
        run_by="rules",
    ),
    "foreach": NodeKind(
        "Runs its nodes for each item",
        "{items: [a, b], nodes: {each: {shell: 'echo ${loop.item}'}}}",
        {"foreach": Input("Loop", "yaml")},
        run_by="child_runs",
    ),
    "subflow": NodeKind(
        "Runs a referenceable workflow",
        "other",
        {"subflow": Input("Workflow")},
        run_by="child_runs",
    ),
}
