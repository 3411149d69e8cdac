import pytest

from tests.support.checking import assert_marked, findings, load
from tidegate.loader.checks.workflows.dependencies import describe_waits

ONE = "nodes: {a: {virtual: true}}"


def test_schedules_and_effective_periods(tmp_path):
    assert_marked(
        tmp_path,
        f"""
        name: x
        workflows:
          a: {{schedule: "61 * * * *", {ONE}}} #! is not a schedule
          b: {{schedule: "0 0 * * *", start: soon, {ONE}}} #! is not a time
          c: {{schedule: "0 0 * * *", start: 2026-02-01, end: 2026-01-01, {ONE}}} #! before start
          d: {{schedule: "0 0 * * *", start: "2026-02-01 09:00", end: 2026-02-01, {ONE}}}
          e: {{catchup: none, {ONE}}} #! warning: catchup does nothing
          f: {{referenceable: true, schedule: "0 0 * * *", {ONE}}} #! may have no schedule
          q: {{schedule: "0 0 9 ? * 2", {ONE}}} #! as in '0 0 9 ? * MON'
          g: {{after: [{{workflow: a}}], schedule: "0 0 * * *", {ONE}}}
        """,
    )


def test_on_failure(tmp_path):
    assert_marked(
        tmp_path,
        f"""
        name: x
        workflows:
          a: {{on_failure: tel, {ONE}}} #! did you mean tell?
          b: {{on_failure: a, {ONE}}} #! workflow a is not referenceable
          tell: {{referenceable: true, {ONE}}}
          own: {{referenceable: true, on_failure: own, {ONE}}} #! cycle: own starts own
          outer: {{referenceable: true, nodes: {{s: {{subflow: inner}}}}}}
          inner: {{referenceable: true, on_failure: outer, {ONE}}} #! inner starts outer, which
        """,
    )


def test_on_failure_passes_no_parameters(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        workflows:
          w: {on_failure: tell, nodes: {s: {subflow: tell, params: {who: me}}}}
          tell: {referenceable: true, nodes: {a: {sql: "select '${who}'"}}} #! who
        """,
    )


def test_nodes(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        workflows:
          empty: {nodes: {}} #! there are no nodes
          w:
            nodes:
              extract: {delay: 1m} #! has no kind
              two: {shell: date, virtual: true} #! is both shell and virtual
              typo: {virtual: true, after: [extrct]} #! did you mean extract?
              m: {merge: {nobody: [failed], two: []}} #! no node named nobody #! no ending of two
              lone: {merge: {typo: succeeded}}
              r: {virtual: true, require: any} #! only for a merge
              b:
                branch:
                  - {then: [r]} #! hides the later ones
                  - {when: {day: [x]}, then: [gone]} #! cannot see day #! no node named gone
              s: {subflow: empty} #! is not referenceable
              t: {subflow: missing} #! no workflow named missing
              l:
                foreach:
                  items: [1]
                  nodes: {inner: {virtual: true, after: [two]}} #! no node named two beside
        """,
    )


def test_outside_dependencies(tmp_path):
    assert_marked(
        tmp_path,
        f"""
        name: x
        pipes: {{p: {{source: {{type: http}}, to: [{{sink: flat}}, {{sink: lake}}]}}}}
        sinks: {{flat: {{path: flat/}}, lake: {{path: "lake/{{yyyy}}/{{MM}}/{{dd}}/"}}}}
        workflows:
          hourly: {{schedule: "0 * * * *", {ONE}}}
          pushed: {{{ONE}}}
          part: {{referenceable: true, after: [{{sink: lake}}], {ONE}}} #! no outside dependency
          w:
            schedule: "0 0 * * *"
            {ONE}
            after:
              - {{workflow: hourly}} #! add match
              - {{workflow: hourli, match: day}} #! did you mean hourly?
              - {{workflow: hourly, node: z, match: day}} #! has no node named z
              - {{workflow: pushed, match: day}} #! has no schedule
              - {{workflow: part, match: day}} #! nothing may depend on it
              - {{workflow: hourly, sink: lake}} #! does not name one thing
              - {{sink: lak}} #! did you mean lake?
              - {{sink: flat}} #! has no periods
              - {{sink: lake, match: nearest}} #! use interval or previous_day
          unscheduled:
            {ONE}
            after:
              - {{sink: lake}} #! no interval of periods
              - {{sink: lake, match: previous_day}}
              - {{workflow: hourly, match: interval}} #! there is no interval
              - {{workflow: hourly, match: nearest}}
        """,
    )


def daily(**workflows):
    lines = [f'  {name}: {{schedule: "0 0 * * *", {body}}}' for name, body in workflows.items()]
    return "\n".join(["name: x", "workflows:", *lines])


def waits(on):
    return f"after: [{{workflow: {on}}}], {ONE}"


def node_waits(first, second="[]"):
    return f"nodes: {{a: {{virtual: true, after: {first}}}, b: {{virtual: true, after: {second}}}}}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (daily(w=node_waits("[b]", "[a]")), "a waits for b, which waits for a"),
        (daily(w=node_waits("[a]")), "a waits for a"),
        (daily(w=waits("w")), "w waits for w"),
        (daily(w=waits("w, match: previous, shift: 1h")), "w waits for w"),
        (daily(w=node_waits("[{workflow: w, node: b}]")), "a run of w waits for itself"),
        (daily(u=waits("v"), v=waits("w"), w=waits("u")), "v, which waits for w, which"),
        (
            daily(u=node_waits("[b]", "[{workflow: v}]"), v=waits("u, node: a")),
            "u.a waits for u.b, which waits for v, which waits for u.a",
        ),
        (
            daily(w=f"nodes: {{l: {{foreach: {{items: [], {node_waits('[a]')}}}}}}}"),
            "a waits for a",
        ),
    ],
)
def test_a_cycle_is_refused_once(tmp_path, text, words):
    [found] = findings(tmp_path, text)
    assert "this makes a cycle" in found
    assert words in found


@pytest.mark.parametrize(
    "text",
    [
        daily(w=waits("w, match: previous")),
        daily(u=waits("v"), v=waits("u, match: previous_day")),
        daily(u=waits("u, match: previous_day, shift: 1h")).replace("0 0 *", "0 2 *"),
        daily(u=node_waits("[]", "[{workflow: v}]"), v=waits("u, node: a")),
    ],
)
def test_these_make_no_cycle(tmp_path, text):
    assert findings(tmp_path, text) == []


def calls(*pairs):
    lines = [f"  {a}: {{referenceable: true, nodes: {{n: {{subflow: {b}}}}}}}" for a, b in pairs]
    return "\n".join(["name: x", "workflows:", f"  end: {{referenceable: true, {ONE}}}", *lines])


def test_subflows_may_not_recurse_or_nest_over_five_deep(tmp_path):
    [found] = findings(tmp_path, calls("ab", "ba"))
    assert "a calls b, which calls a" in found
    five = ["ab", "bc", "cd", "de", ("e", "end")]
    assert findings(tmp_path, calls(*five)) == []
    [found] = findings(tmp_path, calls("za", *five))
    assert "nest 6 deep" in found


@pytest.mark.parametrize(("size", "words"), [(100, None), (101, "warning"), (401, "limit is 400")])
def test_the_size_of_a_workflow(tmp_path, size, words):
    nodes = ", ".join(f"n{index}: {{virtual: true}}" for index in range(size))
    found = findings(tmp_path, daily(w=f"nodes: {{{nodes}}}"))
    assert [words in each for each in found] == ([True] if words else [])


def test_waits_are_described_in_words(tmp_path):
    text = daily(
        u=ONE, v=waits("u"), w=node_waits("[{workflow: u, node: a, match: day, shift: 1h}]")
    )
    assert describe_waits(load(tmp_path, text)) == [
        "v waits for the last run of u scheduled at or before its own time",
        "node a of w waits for node a in every run of u scheduled on the same local day, "
        "in a window 1h later",
    ]
