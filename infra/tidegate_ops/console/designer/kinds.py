"""The kinds of node, and what a new one of each starts as."""

from tidegate.loader.tree import Value

STARTERS = {
    "python": "jobs:main",
    "shell": "echo done",
    "sql": "select 1 as answer",
    "http": '{url: "https://example.com/", method: GET}',
    "lambda": "arn:aws:lambda:us-east-1:123456789012:function:name",
    "job": "{athena: {query: select 1}}",
    "wait_for": "{object: inbox/ready}",
    "virtual": "true",
    "branch": "[{when: {input: {mode: [full]}}, then: []}, {then: []}]",
    "merge": "{}",
    "foreach": "{items: [a, b], nodes: {each: {shell: 'echo ${loop.item}'}}}",
    "subflow": "other",
}


def kind_of(node: Value) -> str:
    """Empty for a node that has none yet."""
    return next((key for key in node.entries if key in STARTERS), "")
