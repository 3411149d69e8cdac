import pytest

from tests.support.checking import assert_marked, findings, load
from tidegate.events import exact_json
from tidegate.project.model import Project

PIPE = "name: p\nsinks: {s: {path: s/}}\npipes:\n  a:\n    to: [{sink: s}]\n"


def test_text_is_kept_as_it_was_typed(tmp_path):
    project = load(
        tmp_path,
        """
        name: 007
        workflows:
          2026:
            schedule: "0 2 * * *"
            start: 2026-01-01
            end: 2026-02-01T05:00:00Z
            params: &params {a: 01, b: 1.10, c: true, d: 2026-01-01, e: null, f: 1e3, g: no, h: }
            nodes:
              1: {shell: true, params: *params}
              2: {virtual: true, after: [1]}
        """,
    )
    workflow = project.workflows["2026"]
    typed = ["01", "1.10", "true", "2026-01-01", "null", "1e3", "no", ""]
    assert list(workflow.params.values()) == list(workflow.nodes["1"].params.values()) == typed
    assert (workflow.start, workflow.end) == ("2026-01-01", "2026-02-01T05:00:00Z")
    assert (project.name, workflow.nodes["1"].shell) == ("007", "true")
    assert workflow.nodes["2"].after == ["1"]


def test_numbers_keep_their_digits_through_storing(tmp_path):
    project = load(
        tmp_path,
        PIPE + "    source: {type: sqs}\n    filter: {id: [1.10, 9007199254740993]}\n"
        "    transform: [{map: {to: [1.10, 1e3, .50, +1, 0x10, 010, 1_0, no, 2026-01-01, ~]}}]\n",
    )
    again = Project.model_validate(exact_json.loads(exact_json.dumps(project.stored())))
    assert (again, again.digest) == (project, project.digest)
    pipe = again.pipes["a"]
    assert exact_json.dumps(pipe.filter) == b'{"id":[1.10,9007199254740993]}'
    assert (
        exact_json.dumps(pipe.transform[0].map.to)
        == b'[1.10,1e3,0.50,1,16,10,"1_0","no","2026-01-01",null]'
    )


def test_choices_take_any_letter_case(tmp_path):
    project = load(
        tmp_path, PIPE + "    source: {type: HTTP, methods: [post, Put]}\n    retry: Backoff\n"
    )
    pipe = project.pipes["a"]
    assert (pipe.source.type, pipe.source.methods) == ("http", ["POST", "PUT"])
    assert pipe.retry == "backoff"


def test_a_shorthand_is_read_and_checked_as_its_full_form(tmp_path):
    text = PIPE + "    source: {type: http, methods: %s}\n"
    assert load(tmp_path, text % "put").pipes["a"].source.methods == ["PUT"]
    [found] = findings(tmp_path, text % "fetch")
    assert "cannot be 'FETCH'" in found


def test_every_kind_of_mistake_is_reported_at_once(tmp_path):
    assert_marked(
        tmp_path,
        """
        version: 2  #! version cannot be '2'; use 1
        name: my shop  #! cannot be a name
        timezone: Mars/Base  #! is not a time zone
        colour: blue  #! unknown key 'colour' in the file; remove it, or use one of version, name
        pipes:
          a:
            source: {type: kafak}  #! did you mean kafka?
            retry: [backoff]  #! retry cannot be a list
            filter: {a: [{nope: 1}]}  #! filter:
            dedupe: {key: "$.ids[*]"}  #! can find several values
            to:
              - lake  #! an item of to cannot be a single value
              - sink: lak  #! there is no sink named lak; did you mean lake?
              - workflow: w
                when: others  #! otherwise
                batch:
                  count: 10001  #! count of 10001 is too large; use at most 10,000
                  interval: 1m  #! interval of 1m is too large; use at most 15s
                  size: 5MB  #! size of 5MB is too large; use at most 4MB
          b:  #! b has no source
            filter:  #! filter has no value
            to: [{workflow: x}]  #! there is no workflow named x
          c:
            source: {topic: t}  #! source has no type
            to: {sink: lake}  #! to cannot be a mapping
          d:
            source:  #! source has no topic
              type: kafka
              brokers: [b]
              concurrency: 0  #! use at least 1
            to: [{sink: lake}]
        sinks:
          lake:
            path: "{YYYY}/"  #! YYYY
            compresion: gzip  #! did you mean compression?
            grace: 120  #! '120' is not a duration
            content: data  #! content:
        workflows:
          w:
            max_active: many  #! use a whole number
            referenceable: yes  #! use true or false
            nodes:
              n: {python: jobs.run}  #! is not module:function
        """,
    )


def test_nothing_false_follows_from_a_mistake(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        pipes:
          a:
            sorce: {type: sqs}  #! did you mean source?
            to: [{snk: lake}, {sink: pond}, {workflow: w}, {workflow: v}]  #! did you mean sink?
          b:
            source: {type: kafka, brokers: {a: b}, topic: t}  #! brokers cannot be a mapping
            transform: [{python: [x]}]  #! python cannot be a list
            to: [lake]  #! an item of to
        sinks:
          lake: {path: [x], time: 5, time_unit: s}  #! path cannot be a list #! time:
          pond: 5  #! pond cannot be a single value
        workflows:
          u: {nodes: {only: 5}}  #! only cannot be a single value
          v: []  #! v cannot be a list
          w:
            schedule: "0 2 * * *"
            params: {day: [1]}  #! day cannot be a list
            after: [{sink: lake}, {sink: pond}, {workflow: v}]
            nodes:
              one: {sql: {file: gone.sql}, write: x/}  #! gone.sql does not exist
              two: echo hi  #! two cannot be a single value
              three: {sql: "select ${day}, ${nodes.two}", after: [one, two]}
              four: {shel: echo hi, after: [three]}  #! did you mean shell?
              five: {sql: "select ${nodes.four}", aftr: [four]}  #! did you mean after?
        """,
    )


@pytest.mark.parametrize(
    "source",
    [
        "{type: http, signature: {scheme: github, secret: hunter2}}",
        "{type: http, signature: {scheme: github, secret: [hunter2]}}",
        "{type: http, signature: {scheme: github, secret: {hunter2}}}",
        "{type: http, signature: {scheme: github, secret: {value: hunter2}}}",
        "{type: http, signature: {scheme: github, secret: {secret: 'hunter2 !'}}}",
        "{type: http, signature: {scheme: github, secret: @hunter2}}",
        "{type: http, signature: {scheme: github, secret:hunter2}}",
        "{type: kafka, topic: t, brokers: [b], auth: hunter2}",
        "{type: kafka, topic: t, brokers: [b], auth: {username: u, password: hunter2}}",
        "{type: kafka, topic: t[0], brokers: [b], auth: {username: u, password: hunter2}}",
        "{type: rabbitmq, queue: q, url: 'amqp://u:hunter2@h'}",
        "{type: rabbitmq, queue: q[0], url: amqp://u:hunter2@h}",
        "{type: rabbitmq, queue: q, broker: 'amqp://u:hunter2@h'}",
    ],
)
def test_a_literal_secret_is_refused_and_never_repeated(tmp_path, source):
    found = findings(tmp_path, f"{PIPE}    source: {source}\n")
    assert found
    assert all(line.startswith("6: ") and "hunter2" not in line for line in found), found


@pytest.mark.parametrize("name", ["a b", "a/b", "a.b", "-a", "_", "é", "a@b", "x" * 65, ""])
def test_a_name_must_be_safe_in_keys_and_ids(tmp_path, name):
    [found] = findings(tmp_path, f"name: p\nsinks:\n  '{name}': {{path: x/}}\n")
    assert found.startswith("3: ")
    assert "name" in found
