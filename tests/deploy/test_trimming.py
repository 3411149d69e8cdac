import re

from tidegate.project.model import Project
from tidegate_ops.deploy.libraries import own_requirements
from tidegate_ops.deploy.trimming import trim_pins

PINS = """\
--index-url https://example.com/simple
certifi==1        # via requests
click==1          # via black, pyiceberg
idna==1           # via requests
mmh3==1           # via pyiceberg
pyiceberg==1      # via -r build/own.in
requests==1       # via pyiceberg
zstandard==1      # via pyiceberg, -r build/own.in
black==1          # via -r requirements.txt
"""


def trimmed(pins):
    kept, trims = trim_pins(pins, "own.in")
    return re.findall(r"(?m)^(\w+)==", kept), [each.paths[0] for each in trims]


def test_what_only_an_unused_part_asks_for_is_left_out():
    assert trimmed(PINS) == (
        ["click", "mmh3", "pyiceberg", "zstandard", "black"],
        ["fb303", "zstandard/_cffi.*.so"],
    )


def test_what_the_user_asks_for_stays_whole():
    everything = re.findall(r"(?m)^(\w+)==", PINS)
    for asker in ("-r requirements.txt", "black", "a-wheel-named-by-its-path"):
        pins = PINS.replace("# via -r build/own.in", f"# via {asker}, -r build/own.in")
        assert trimmed(pins) == (everything, [])


def test_only_tables_bring_pyiceberg():
    def brought(**parts):
        needs = own_requirements([Project.model_validate({"name": "n", **parts})])
        return {re.match(r"\w+", each)[0] for each in needs} & {"duckdb", "pyiceberg"}

    def node(**settings):
        return {"w": {"nodes": {"n": {"sql": "select 1", **settings}}}}

    assert brought() == set()
    assert brought(sinks={"s": {"path": "s/"}}) == {"duckdb"}
    assert brought(workflows=node(write="out/")) == {"duckdb"}
    for parts in (
        {"sinks": {"s": {"table": "t"}}},
        {"workflows": node(write={"table": "t"})},
        {"workflows": node(read={"v": {"table": "theirs.t"}})},
    ):
        assert brought(**parts) == {"duckdb", "pyiceberg"}
