"""`console`: the console on loopback, for the local project or a deployed stack."""

import sys

import typer

from tidegate_ops.cli.commands.dev import Port
from tidegate_ops.cli.output import warn
from tidegate_ops.cli.session import Commands, Session
from tidegate_ops.local.signals import stop_signals

commands = Commands()

DEFAULT_PORT = 8001


@commands.with_session
def console(session: Session, port: Port = DEFAULT_PORT) -> None:
    """Open the console. On a stack it acts through your own AWS credentials."""
    # Imported here: other commands start faster without the server and the routes.
    from tidegate_ops.console.app import Console
    from tidegate_ops.console.background import DeployedStack, work_until
    from tidegate_ops.local.server import Server

    is_watched = sys.stdout.isatty() and not session.as_json
    with stop_signals() as stop, Server(port) as server:
        deployed = DeployedStack(session.base)
        if session.host:
            app = Console.local(session.host)
        else:
            app = Console(lambda: deployed.rt, deployed.reload)
        link = app.link(server.url)
        with server.serving(app):
            session.answer(
                {"url": server.url, "port": server.port, "console": link},
                f"The console of {session.base.project.name} is at {link} (Ctrl-C stops it)",
            )
            if is_watched:
                typer.launch(app.one_time_link(server.url))
            if session.host:
                work_until(stop, session.host, warn)
            else:
                deployed.follow_until(stop)
