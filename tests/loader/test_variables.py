from tests.support.checking import assert_marked, findings, load

STACKED = """
name: p-${var.env}
vars:
  env: dev
  version: 1.10
  count: 5
  cron: null
  targets: [{workflow: w, batch: {count: "${var.count}"}}]
  queue: orders-${var.env}
stacks:
  dev:
  prod: {profile: "${var.env}", vars: {env: prod, count: 50, cron: "0 2 * * *"}}
pipes:
  a:
    source: {type: sqs, queue: "${var.queue}"}
    filter: {id: ["${var.count}", "v${var.version}", "$${var.env}"]}
    to: ${var.targets}
workflows:
  w:
    schedule: ${var.cron}
    params: {v: "${var.version}"}
    nodes:
      a: {shell: "echo ${var.env} $${var.env} ${v} $${v}"}
      b: {shell: {file: "${var.env}.sh"}}
"""
SCRIPTS = {"dev.sh": "echo ${var.count}", "prod.sh": "echo ${var.count}!"}


def test_a_lone_variable_keeps_its_type_and_one_in_text_its_spelling(tmp_path):
    project = load(tmp_path, STACKED, SCRIPTS)
    pipe, workflow = project.pipes["a"], project.workflows["w"]
    assert (project.name, pipe.source.queue, pipe.to[0].batch.count) == ("p-dev", "orders-dev", 5)
    assert pipe.filter == {"id": [5, "v1.10", "${var.env}"]}
    assert (workflow.schedule, workflow.params) == (None, {"v": "1.10"})
    assert workflow.nodes["a"].shell == "echo dev $${var.env} ${v} $${v}"
    assert workflow.nodes["b"].shell == "echo 5"
    assert project.stacks["prod"].profile == "prod"


def test_a_stack_overrides_the_defaults(tmp_path):
    project = load(tmp_path, STACKED, SCRIPTS, stack="prod")
    pipe, workflow = project.pipes["a"], project.workflows["w"]
    assert (pipe.source.queue, pipe.to[0].batch.count) == ("orders-prod", 50)
    assert (workflow.schedule, workflow.nodes["b"].shell) == ("0 2 * * *", "echo 50!")


def test_a_stack_that_is_not_listed_gets_the_defaults_and_a_warning(tmp_path):
    assert load(tmp_path, STACKED, SCRIPTS, stack="prdo").name == "p-dev"
    [found] = findings(tmp_path, STACKED, SCRIPTS, stack="prdo")
    assert found.startswith("9: warning: there is no stack named prdo")


def test_mistakes_with_variables(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        vars:
          bucket: lake
          many: [a]
          ping: ${var.pong}  #! the variable ping refers to itself
          pong: ${var.ping}
          codec: lz4
        stacks:
          prod:
            vars:
              only: x
              buckt: y  #! warning: the variable buckt has no default, and nothing uses it
        sinks:
          a:
            path: a/${var.many}  #! is a list or a mapping
            bucket: ${var.bukcet}  #! did you mean bucket?
            suffix: ${var.only}  #! or pass --stack prod
            grace: ${var.ping}
            compression: ${var.codec}  #! compression cannot be 'lz4'
        """,
    )
