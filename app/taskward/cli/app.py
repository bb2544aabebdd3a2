"""The table of commands."""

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
from taskward.cli.workspaces import commands as workspaces

_DESCRIPTION = """The task service for teams of AI agents.

\b
From a goal to a tested branch, in a git repository:
  taskward init
  taskward up "Add CSV export"
"""
_EPILOG = """\b
One task, by hand:
  taskward serve &
  taskward agent add worker-1
  taskward send --to worker-1 "Summarise the changelog"
  taskward claim --as worker-1
  taskward complete --as worker-1 --output "Done"

`taskward COMMAND --help` lists a command's options.
"""
# Every command is under one heading. The first must fit on a terminal's first screen.
_HEADINGS = {
    "Start here": "demo init up dashboard inbox",
    "Steer a team": "run report verify usage logs schedule team clean down",
    "Hand out work, and watch it": "send list show answer cancel reassign retry resolve watch queue",
    "Do work": "pulse claim heartbeat complete reject",
    "Put a command to work": "connect worker coordinate mcp",
    "Inside such a command": "ask plan fail defer spent guard",
    "Share, and keep others out": "message file board lock locks unlock",
    "Run the server": "serve agent workspace notify",
    "Look after its database": "backup copy export import compact repair sweep",
}

_Command = Callable[..., None]

_COMMANDS: list[_Command] = [
    *(up, team.report, team.clean, dashboard.dashboard, attention.inbox, events.watch, logs, usage, verify),
    *(send, tasks.list_, tasks.show, tasks.answer, tasks.cancel),
    *(handoffs.reassign, handoffs.retry, handoffs.resolve),
    *(pulse.pulse, work.claim, work.heartbeat, work.complete, work.reject),
    *(connect, runners.worker, runners.coordinate, runners.guard, mcp.mcp),
    *(outcomes.ask, outcomes.plan, outcomes.fail, outcomes.defer, spent),
    *(locks.lock, locks.locks, locks.unlock),
]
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
    "workspace": (
        "Add, list and archive workspaces, which keep teams apart.",
        [workspaces.add, workspaces.list_, workspaces.token, workspaces.archive, workspaces.restore],
    ),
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

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            formatter.write_dl([row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))])

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, listed in _HEADINGS.items():
            names = listed.split()
            with formatter.section(title):
                formatter.write_dl([(f"{n:10}", self.commands[n].get_short_help_str(70)) for n in names])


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
        epilog=_EPILOG,
        callback=_root,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    _add(app, _COMMANDS)
    unconnected: dict[str, _Command] = {"init": init, "down": team.down, "demo": demo.demo}
    for name, command in (unconnected | _OPERATIONS).items():
        app.command(name, cls=dashes.Command)(command)
    for name, (summary, commands) in _GROUPS.items():
        group = typer.Typer(help=summary, callback=remember_options, rich_markup_mode=None)
        _add(group, commands)
        app.add_typer(group, name=name)
    named = [each for each in app.registered_commands if first_word and each.name == first_word]
    named_groups = [each for each in app.registered_groups if each.name == first_word]
    if named or named_groups:
        app.registered_commands, app.registered_groups = named, named_groups
    return app


def _add(app: typer.Typer, commands: list[_Command]) -> None:
    for command in commands:
        name = command.__name__.rstrip("_")
        app.command(name, cls=dashes.Command)(connected(command))


def run(arguments: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    if not arguments or (len(arguments) == 1 and arguments[0] in _GROUPS):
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
