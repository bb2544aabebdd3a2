"""The table of commands."""

import itertools
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from taskward.cli import demo
from taskward.cli.attention import commands as attention
from taskward.cli.attention import pulse
from taskward.cli.boards import claims as board_claims
from taskward.cli.boards import commands as boards
from taskward.cli.connect.command import connect
from taskward.cli.events import commands as events
from taskward.cli.files import commands as files
from taskward.cli.identity import agents, dashboard
from taskward.cli.input import dashes
from taskward.cli.locks import commands as locks
from taskward.cli.mcp import command as mcp
from taskward.cli.messages import commands as messages
from taskward.cli.notifications import commands as notifications
from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status, run_command
from taskward.cli.runners import commands as runners
from taskward.cli.runners import outcomes
from taskward.cli.runs import commands as runs
from taskward.cli.runs import teams
from taskward.cli.runs.verify import verify
from taskward.cli.schedules import commands as schedules
from taskward.cli.schedules.add import add as add_schedule
from taskward.cli.server import copying, operations
from taskward.cli.session.global_options import As, Json, connected, remember_options
from taskward.cli.spending.spent import spent
from taskward.cli.spending.usage import usage
from taskward.cli.tasks import commands as tasks
from taskward.cli.tasks import handoffs, queues, work
from taskward.cli.tasks.send import send
from taskward.cli.team import commands as team
from taskward.cli.team.init import init
from taskward.cli.team.up import up
from taskward.cli.transcripts.commands import logs

_DESCRIPTION = """The task service for teams of AI agents.

\b
From a goal to a tested branch, in a git repository:
  taskward init
  taskward up "Add CSV export"

\b
One task, by hand:
  taskward serve &
  taskward agent add worker-1
  taskward send --to worker-1 "Summarise the changelog"
  taskward claim --as worker-1
  taskward complete --as worker-1 --output "Done"
"""

_Command = Callable[..., None]

_TEAM = "Put a team to work on a repository"
_COMMANDS: dict[str, list[_Command]] = {
    "Hand out work": [
        send,
        tasks.list_,
        tasks.show,
        tasks.answer,
        tasks.cancel,
        handoffs.reassign,
        handoffs.retry,
    ],
    "Keep watch": [dashboard.dashboard, attention.inbox, handoffs.resolve, events.watch, logs, usage, verify],
    "Do work": [pulse.pulse, work.claim, work.heartbeat, work.complete, work.reject],
    "Put a command to work": [
        connect,
        runners.worker,
        runners.coordinate,
        runners.guard,
        outcomes.ask,
        outcomes.plan,
        outcomes.fail,
        outcomes.defer,
        spent,
        mcp.mcp,
    ],
    "Keep others out": [locks.lock, locks.locks, locks.unlock],
}
_GROUPS: dict[str, tuple[str, list[_Command]]] = {
    "agent": (
        "Add, list, resume and disable agents, and rotate their tokens.",
        [agents.add, agents.list_, agents.rotate, agents.resume, agents.disable],
    ),
    "run": (
        "Start a team on a goal, and steer it.",
        [
            runs.start,
            runs.list_,
            runs.show,
            runs.pause,
            runs.stop,
            runs.resume,
            runs.budget,
            runs.archive,
            runs.message,
            runs.observe,
            runs.complete,
        ],
    ),
    "schedule": (
        "Give a team a goal, or send a task, at set times.",
        [
            add_schedule,
            schedules.list_,
            schedules.show,
            schedules.pause,
            schedules.resume,
            schedules.trigger,
            schedules.remove,
        ],
    ),
    "team": ("List and remove the teams that `up` has set up.", [teams.list_, teams.remove]),
    "queue": ("Set and list the defaults of queues.", [queues.set_, queues.list_]),
    "notify": ("Try the URLs that notifications go to.", list[_Command]([notifications.test])),
}
_SHARING: dict[str, tuple[str, list[_Command]]] = {
    "message": (
        "Send, read and retract plain messages.",
        [messages.send, messages.list_, messages.show, messages.read, messages.retract],
    ),
    "file": ("Store and fetch files by their hash.", [files.put, files.get]),
    "board": (
        "Find peers' work, and say what is yours. It is advisory.",
        [
            boards.create,
            boards.list_,
            boards.members,
            boards.topics,
            boards.open_,
            boards.update,
            boards.post,
            boards.read,
            boards.search,
            boards.ownership,
            board_claims.claim,
        ],
    ),
}
# These open the database themselves, and use no client.
_OPERATIONS: dict[str, _Command] = {
    "serve": operations.serve,
    "sweep": operations.sweep,
    "repair": operations.repair,
    "import": operations.import_tasks,
    "export": operations.export_tasks,
    "backup": operations.backup,
    "compact": operations.compact,
    "copy": copying.copy,
}


class _Sections(TyperGroup):
    """Lists commands under headings, as Typer does only through Rich, which is slow to load."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        def heading(name: str) -> str:
            return str(getattr(self.commands[name], "rich_help_panel", ""))

        for title, names in itertools.groupby(self.commands, heading):
            with formatter.section(title):
                formatter.write_dl([(f"{n:9}", self.commands[n].get_short_help_str(70)) for n in names])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.print_out(f"taskward {version('taskward')}")
        raise typer.Exit


def _root(
    ctx: typer.Context,
    name: As = None,
    json: Json = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    remember_options(ctx, name, json)
    if ctx.invoked_subcommand in _OPERATIONS:
        if name is not None:
            raise Failure(f"{ctx.invoked_subcommand} acts as no agent. Leave out --as.", Status.USAGE)
        ctx.default_map = {ctx.invoked_subcommand: {"json": json}}


def build(first_word: str | None = None) -> typer.Typer:
    """Typer is slow to build a command, so if `first_word` names one, the others are left out."""
    app = typer.Typer(
        cls=_Sections,
        help=_DESCRIPTION,
        callback=_root,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.command("init", cls=dashes.Command, rich_help_panel=_TEAM)(init)
    _add(app, [up, team.report, team.clean], _TEAM)
    app.command("down", cls=dashes.Command, rich_help_panel=_TEAM)(team.down)
    app.command(cls=dashes.Command, rich_help_panel="Try it")(demo.demo)
    for heading, commands in _COMMANDS.items():
        _add(app, commands, heading)
    for name, operation in _OPERATIONS.items():
        app.command(name, cls=dashes.Command, rich_help_panel="Run the server and its database")(operation)
    for heading, groups in {"Set up the team": _GROUPS, "Share what you know": _SHARING}.items():
        for name, (summary, commands) in groups.items():
            group = typer.Typer(help=summary, callback=remember_options, rich_markup_mode=None)
            _add(group, commands)
            app.add_typer(group, name=name, rich_help_panel=heading)
    named = [each for each in app.registered_commands if first_word and each.name == first_word]
    named_groups = [each for each in app.registered_groups if each.name == first_word]
    if named or named_groups:
        app.registered_commands, app.registered_groups = named, named_groups
    return app


def _add(app: typer.Typer, commands: list[_Command], heading: str | None = None) -> None:
    for command in commands:
        name = command.__name__.rstrip("_")
        app.command(name, cls=dashes.Command, rich_help_panel=heading)(connected(command))


def run(arguments: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    if not arguments or (len(arguments) == 1 and arguments[0] in _GROUPS | _SHARING):
        arguments = [*arguments, "--help"]
    return run_command(lambda: _dispatch(arguments))


def _dispatch(arguments: list[str]) -> object:
    with outcomes.failing_the_task_on_error(arguments):
        return _parse_and_run(arguments)


def _parse_and_run(arguments: list[str]) -> object:
    try:
        root = typer.main.get_command(build(arguments[0]))
        return root.main(arguments, prog_name="taskward", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "taskward")
        mistake = error.format_message()
        stop = "" if mistake.endswith((".", "?", "?)")) else "."
        if mistake.startswith("No such option") and "Possible options" not in mistake:
            stop += " If it is text, put `--` before it."
        raise Failure(f"{mistake}{stop} See `{command} --help`.", Status.USAGE) from None
