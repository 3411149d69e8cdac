"""Nodes as the command line runs them."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

HOOK = """
    name: shop
    pipes:
      hook:
        source: {type: http}
        to: [{workflow: handle, format: raw}]
    workflows:
      handle:
        nodes:
          shell:
            shell: printf '%s|%s|%s' ${text} "${text}" '${text}'
            params: &params {text: "${workflow.triggerMessage[0].body.text}"}
          sql:
            sql: create table t as select ${text} a, '${text}' b; from t
            params: *params
          store:
            sql: select 1 as n
            write: "out/${text}/"
            params: *params
          load:
            sql: from stored
            read: {stored: "${nodes.store.path}"}
            after: [store]
"""


@pytest.mark.parametrize(
    ("text", "directory"),
    [
        ("$(touch x)", "$(touch%20x)"),
        ("'; drop table t --", "';%20drop%20table%20t%20--"),
        ("../../y", "..%2F..%2Fy"),
    ],
)
def test_a_webhooks_body_stays_text(project, text, directory):
    bench = project(HOOK, files={"body.jsonl": json.dumps({"text": text})})
    assert bench.cli("send", "hook", bench.root / "body.jsonl").code == 0
    bench.advance("1m")
    [run] = bench.cli("runs", "handle", "--json").json
    nodes = bench.cli("show", run["id"], "--json").json["nodes"]
    assert {name: node["output"] for name, node in nodes.items()} == {
        "shell": f"{text}|{text}|{text}",
        "sql": [{"a": text, "b": text}],
        "store": {"path": f"out/{directory}/", "rows": 1},
        "load": [{"n": 1}],
    }
    assert not (bench.root / "x").exists()
    [stored] = bench.root.rglob("*.parquet")
    assert stored.parent == bench.root / ".tidegate/buckets/data/out" / directory


def test_a_nested_node_reads_what_its_sibling_wrote(project):
    bench = project("""
        name: x
        workflows:
          w:
            nodes:
              each:
                foreach:
                  items: [a b]
                  nodes:
                    store: {sql: select 1 as n, write: "out/item=${loop.item}/"}
                    load: {sql: from v, read: {v: "${nodes.store.path}"}, after: [store]}
    """)
    [item] = bench.cli("run", "w", "--json").json["nodes"]["each"]["output"]
    assert item["load"] == [{"n": 1}]


def test_a_subflow_need_not_declare_what_every_caller_passes(project):
    text = """
        name: x
        workflows:
          child: {referenceable: true, nodes: {a: {sql: "select ${workflow.n} + ${n} as n"}}}
          w: {nodes: {a: {subflow: child, params: {n: 2}}}}
    """
    bench = project(text)
    assert bench.cli("run", "w", "--json").json["nodes"]["a"]["output"] == {"a": [{"n": 4}]}

    bench.write({"tidegate.yaml": text + "      other: {nodes: {a: {subflow: child}}}"})
    assert "${n} is not declared" in bench.cli("check").err


def test_a_shell_ends_with_the_worker_that_ran_it(project):
    bench = project("{name: shop, workflows: {w: {nodes: {n: {shell: 'sleep 600 > held'}}}}}")
    subprocess.run(["mkfifo", bench.root / "held"], check=True)
    command = "from tidegate_ops.cli.app import main; main()"
    with ExitStack() as stack:
        worker = stack.enter_context(
            subprocess.Popen([sys.executable, "-c", command, "-C", bench.root, "run", "w"])
        )
        stack.callback(worker.kill)
        reader = stack.enter_context(
            subprocess.Popen(
                ["bash", "-c", f"{{ kill -9 {worker.pid}; cat; }} < held"], cwd=bench.root
            )
        )
        stack.callback(reader.kill)
        # The reader opens the pipe when `sleep` does, and sees its end when `sleep` is gone.
        assert reader.wait(timeout=60) == 0
        assert worker.wait() == -signal.SIGKILL
