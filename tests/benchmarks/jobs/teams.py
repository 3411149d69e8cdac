"""A large project: a file for each team, with a sink and ten workflows that depend on others'."""

from string import Template

WORKFLOWS_A_TEAM = 10

_MAIN = """\
name: estate
timezone: Europe/Berlin
include: [teams/*.yaml]

vars: {env: dev, floor: 10}
stacks:
  prod: {vars: {env: prod}}

workflows:
  announce:
    referenceable: true
    params: {message: ""}
    nodes:
      post: {shell: 'echo "${var.env}: ${message}"'}
"""

_INTAKE = """\
# What @team takes in and works out.
pipes:
  @{team}_events:
    source: {type: http}
    filter: {data: {body: {status: [{anything-but: test}]}}}
    to:
      - sink: @{team}_lake

sinks:
  @{team}_lake:
    path: "events/@team/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.body
    compression: gzip

workflows:
"""

_WORKFLOW = """\
  @name:
    schedule: "@minute @hour * * *"
    params: {day: "${yyyy-mm-dd}"}
    deadline: 2h
    after:
      - {sink: @{team}_lake, match: previous_day}
@upstream    nodes:
      totals:
        sql: |
          select customer, count(*) as orders, sum(amount) as revenue
          from @{team}_lake
          where amount >= ${var.floor} and region = 'r@number'
          group by customer
        write: "marts/@team/@name/day=${day}/"
        retry: {times: 2, interval: 1m}
      quality:
        sql: {file: sql/@team/quality.sql}
      size:
        after: [totals]
        read:
          totals: "marts/@team/@name/day=${day}/"
        sql: select count(*) as customers, max(revenue) as largest from totals
      export:
        after: [size, quality]
        timeout: 5m
        shell: |
          set -euo pipefail
          echo "Exporting @name for ${day} in ${var.env}" >&2
          echo "${nodes.size[0].customers} customers"
@last
"""

_LAST_NODES = (
    """\
      notify:
        after: [export]
        python: "jobs.@team:notify"
""",
    """\
      tell:
        after: [export]
        subflow: announce
        params: {message: "@name: ${nodes.export}"}
""",
)


class _Text(Template):
    delimiter = "@"


def team_name(number):
    return f"team{number:02}"


def write_project(root, teams):
    files = {"tidegate.yaml": _MAIN}
    for number in range(teams):
        team = team_name(number)
        workflows = (_workflow(number, each) for each in range(WORKFLOWS_A_TEAM))
        files[f"teams/{team}.yaml"] = _Text(_INTAKE).substitute(team=team) + "".join(workflows)
        files[f"sql/{team}/quality.sql"] = f"select count(*) as events from {team}_lake\n"
        files[f"jobs/{team}.py"] = "def notify(ctx):\n    return ctx.nodes['export']\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def _workflow(team_number, number):
    """It waits for the one before it in its own file, and for its like in another file."""
    team = team_name(team_number)
    upstream = [f"{team}_report{number - 1}"] if number else []
    upstream += [f"{team_name(team_number // 2)}_report{number}"] if team_number else []
    values = {"team": team, "number": number, "name": f"{team}_report{number}"}
    return _Text(_WORKFLOW).substitute(
        values,
        minute=team_number % 60,
        hour=number + 3,
        upstream="".join(f"      - {{workflow: {each}, match: day}}\n" for each in upstream),
        last=_Text(_LAST_NODES[number % 2]).substitute(values),
    )
