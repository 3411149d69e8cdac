"""`init` and `demo`."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tidegate_ops.cli.commands.pipes import print_stats
from tidegate_ops.cli.output import only_answers_on_stdout, print_json, print_table, say
from tidegate_ops.cli.run_views import print_runs
from tidegate_ops.cli.session import AsJson, options
from tidegate_ops.starter import copy_example, project_name

commands = typer.Typer()


@commands.command()
def init(
    ctx: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    as_json: AsJson = False,
) -> None:
    """Make a project, from the shipped example."""
    from tidegate_ops.deploy.scaffold import write_deployment_files

    root = options(ctx).root / folder
    name = project_name(root)
    copy_example(root, name)
    write_deployment_files(root)
    if as_json:
        print_json({"name": name, "folder": str(root)})
        return
    say(f"Made project {name} in {root}. Next:\n")
    say(f"  cd {shlex.quote(str(folder))}")
    say("  tidegate send orders orders.jsonl")
    say("  tidegate advance 10m")
    say("  tidegate stats")


@commands.command()
def demo(as_json: AsJson = False) -> None:
    """Run the shipped example, from events to a report and a table, in a new temporary folder."""
    from tidegate_ops.demo import DAY, QUERY, play

    root = Path(tempfile.mkdtemp(prefix="tidegate-demo-"))
    copy_example(root, "shop")
    with only_answers_on_stdout():
        report = play(root)
    if as_json:
        print_json(report)
        return
    say(f"On {DAY}, orders arrived from Kafka and by webhook. Test orders were filtered out.\n")
    print_stats(report)
    say("\nThey landed as gzip objects, and each hour was sealed with a manifest.\n")
    columns = ("key", "records", "bytes", "revision")
    print_table(columns, (list(map(each.get, columns)) for each in report["objects"]))
    say("\nEach large order started a review. Once the day was sealed, SQL summed its revenue.")
    say("Then an order came late: its hour got a second revision, and the day ran again.\n")
    print_runs(report["runs"])
    say()
    print_table(("run", "report"), report["reports"].items())
    say("\nShipping events kept an Iceberg table of each order's newest state.\n")
    columns = ("name", "rows", "files", "bytes")
    print_table(columns, (list(map(each.get, columns)) for each in report["tables"]))
    say(f"\ntidegate query {shlex.quote(QUERY)}\n")
    print_table(list(report["rows"][0]), (list(row.values()) for row in report["rows"]))
    say(f"\nThe files are in {report['lake']}")
    say(f"Look around with: tidegate -C {root} console")
