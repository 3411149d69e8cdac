import pytest

from tests.connectors.support import SOURCES, landed, one_pipe
from tests.support.checking import findings
from tidegate.loader.checks import event_shapes

SIGNED = "signature: {scheme: github, secret: {secret: K}}"
MAPPED = "{map: {to: {order: $.data.value, at: 'on {$.time}'}}}"


def mask(path, before=""):
    return f"transform: [{before}{{mask: {{path: '{path}', with: redact}}}}]"


@pytest.mark.parametrize(
    ("kind", "source", "pipe", "advice"),
    [
        ("kafka", "", mask("$.data.body.email"), "did you mean $.data.value.email?"),
        ("kafka", "", mask("$.data.email"), "did you mean $.data.value.email?"),
        ("kafka", "", mask("$.email"), "did you mean $.data.value.email?"),
        ("kafka", "", mask("$.value.email"), "did you mean $.data.value.email?"),
        ("kafka", "", mask("$.data.valeu.email"), "did you mean $.data.value.email?"),
        ("kafka", "", mask("$.data.body[*].email"), "did you mean $.data.value[*].email?"),
        ("kafka", "", mask("$.data.body..email"), "did you mean $.data.value..email?"),
        ("kafka", "", mask("$.data.key.email"), "$.data.key has nothing inside"),
        ("kafka", "", mask("$.data.value.email", MAPPED + ", "), "use one of order, at"),
        ("kafka", "", mask("$.data.at.x", MAPPED + ", "), "$.data.at has nothing inside"),
        ("kafka", "", "filter: {data: {body: {n: [1]}}}", "did you mean data.value.n?"),
        ("kafka", "", "filter: {status: [paid]}", "did you mean data.value.status?"),
        ("kafka", "", "filter: {$or: [{id: [a]}, {data.body.n: [{exists: false}]}]}", "value.n?"),
        ("kafka", "decode: text", "filter: {data.value.n: [1]}", "set decode: json"),
        ("kafka", "", "dedupe: {key: $.data.body.id}", "did you mean $.data.value.id?"),
        ("kafka", "", "transform: [{map: {to: {a: '{$.data.n}'}}}]", "$.data.value.n?"),
        ("kafka", "", "transform: [{split: {path: $.data.items}}]", "$.data.value.items?"),
        ("sqs", "", mask("$.data.body.email"), "did you mean $.data.messageBody.email?"),
        ("logs", "", mask("$.data.value.email"), "did you mean $.data.message.email?"),
        ("rabbitmq", "", "filter: {data.props.messageID: [a]}", "data.props.messageId?"),
        ("binlog", "", mask("$.data.value.email"), "did you mean $.data.after.email?"),
        ("eventbridge", "", "filter: {detail: {n: [1]}}", "did you mean data.n?"),
        ("eventbridge", "", "filter: {detail-type: [a]}", "did you mean type?"),
        ("http", "", mask("$.body.email"), "did you mean $.data.body.email?"),
        ("http", SIGNED, mask("$.data.email"), "did you mean $.data.body.email?"),
        ("http", "", "filter: {data.headers.X-Event: [a]}", "data.headers.x-event?"),
        ("http", "", "filter: {data.headers.authorization: [a]}", "never reaches an event"),
        ("mqtt", "", "dedupe: {key: $.id}", "use a key in the payload"),
    ],
)
def test_what_the_events_cannot_have_is_refused(tmp_path, kind, source, pipe, advice):
    [found] = findings(tmp_path, one_pipe(kind, source, pipe))
    assert found.startswith("6: ") and "warning" not in found
    assert advice in found


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("{sink: lake}", "{sink: lake, when: {data.value.n: [1]}}", "data.body.n?"),
        ("events/", "events/, content: $.data.value", "$.data.body?"),
        ("events/", "events/, time: $.data.at", "$.data.body.at?"),
        ("events/", "'{$.data.region}/'", "$.data.body.region?"),
        ("events/", "'{$.data.queryString.token}/'", "hash it with a mask"),
    ],
)
def test_targets_and_sinks_are_held_to_the_same(tmp_path, old, new, advice):
    [found] = findings(tmp_path, one_pipe("http", SIGNED).replace(old, new))
    assert advice in found and "warning" not in found


def test_what_only_a_cloudevent_has_is_a_warning_unless_the_pipe_asks_for_them(tmp_path):
    [found] = findings(tmp_path, one_pipe("http", pipe="filter: {data: {n: [1]}}"))
    assert "warning" in found and "did you mean data.body.n?" in found
    assert findings(tmp_path, one_pipe("http", pipe="filter: {type: [a], data: {n: [1]}}")) == []


@pytest.mark.parametrize(
    "pipe",
    [
        mask("$..email"),
        mask("$.data.*.email"),
        mask("$.data.order.email", MAPPED + ", "),
        mask("$.data.email", "{map: {to: $.data.value}}, "),
        mask("$.data.extra.email", "{map: {path: $.data.extra, to: $.data.value.user}}, "),
        mask("$.data.anything", "{python: 'json:loads'}, "),
        mask("$.time", "{map: {path: $, to: {data: $.data.value}}}, "),
        "filter: {data.headers.Trace: [a], subject: [t], data: {keyEncoding: [base64]}}",
    ],
)
def test_what_they_can_have_is_not(tmp_path, pipe):
    assert findings(tmp_path, one_pipe("kafka", pipe=pipe)) == []


def paths_in(value, steps=()):
    yield steps
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from paths_in(inner, (*steps, name))


@pytest.mark.parametrize("kind", SOURCES)
def test_every_field_of_a_real_event_is_allowed(project, kind):
    bench = project(one_pipe(kind), files={"line": '{"n": {"m": 1}}'})
    assert bench.cli("send", "in", bench.root / "line").code == 0
    [event] = landed(bench)
    shape = event_shapes.of_source(bench.rt.project.pipe("in").source)
    assert [steps for steps in paths_in(event) if event_shapes.follow(shape, steps)[1]] == []
