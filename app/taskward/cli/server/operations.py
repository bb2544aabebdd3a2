"""Commands that open the database themselves. Each imports the server's code only when it runs."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from taskward.cli.input import text_files
from taskward.cli.output import atomic_files, formats, terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.server import workspaces
from taskward.cli.server.workspaces import EveryWorkspace, WorkspaceOption
from taskward.cli.session.global_options import Json
from taskward.home import DEFAULT_HOST, DEFAULT_PORT
from taskward.wire.workspaces.names import DEFAULT

if TYPE_CHECKING:
    from taskward.server.settings import Settings
    from taskward.storage.database import Database


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
) -> None:
    """Migrate the database, then serve the API."""
    # Imports make many objects and no garbage, so the collector would only slow the start.
    gc.disable()
    from taskward.server import serve as server

    gc.enable()
    with loaded_settings() as settings:
        server.serve(settings, host, port)


def sweep() -> None:
    """Expire overdue tasks once, for cron. Silent when there are none."""
    import structlog

    from taskward.engine.sweeper import Sweeper
    from taskward.engine.workspaces.current import WORKSPACE
    from taskward.services import maintenance
    from taskward.storage.migrations import require_current
    from taskward.traces.settings import TraceSettings, exporting

    def expire(database: "Database") -> None:
        require_current(database)
        if traces is not None:
            export = traces.add
            database.sampler, database.on_commit = traces.sampler, lambda tx: export(tx.effects.spans)
        sweeper = Sweeper(database)
        WORKSPACE.set(name := database.dialect.workspace)
        if expired := sweeper.finish(maintenance.expire):
            where = {"workspace": name} if every.are_several else {}
            structlog.get_logger().info("swept", expire=expired, **where)
        if sweeper.passed_over:
            ids = formats.join_some(sorted(sweeper.passed_over))
            raise Failure(f"These tasks could not be expired, and need a look: {ids}.")

    with _database() as default, exporting(TraceSettings.load()) as traces:
        every = EveryWorkspace(default)
        every.run(expire, archived=False)
    every.finish("sweep")


def repair(json: Json = False) -> None:
    """Make lost tasks and messages again from the intake. Safe beside a live server."""
    from taskward.services.operations.repair import repair as replay_intake
    from taskward.storage.migrations import HEAD, require_current, sound_revision

    reports: dict[str, dict[str, object]] = {}

    def replay(database: "Database") -> None:
        name = database.dialect.workspace
        if every.is_archived[name] and sound_revision(database) != HEAD:
            terminal.print_err(f"{name}: Left out, as it is archived and has an older release's tables.")
            return
        require_current(database)
        report = replay_intake(database)
        reports[name] = asdict(report)
        if not json:
            restored = f"{report.projected} restored, {len(report.unknown)} restored as Unknown"
            every.say(database, f"Checked {report.checked} tasks and messages: {restored}.")
            if report.unknown:
                advice = "See them with `taskward list --state Unknown`."
                every.say(database, f"Nobody can claim an Unknown task. {advice}")
        if report.unreadable:
            ids = formats.join_some(report.unreadable)
            raise Failure(f"The intake is damaged for {ids}. Restore it from a backup.")

    with _database() as default:
        every = EveryWorkspace(default)
        try:
            every.run(replay)
        finally:
            if json and reports:
                own = reports.pop(DEFAULT, {})
                terminal.print_json(own | ({"workspaces": reports} if every.are_several else {}))
    every.finish("repair")


def import_tasks(
    file: Annotated[Path, typer.Argument(help="JSON Lines, one task a line. - is standard input.")],
    workspace: WorkspaceOption = None,
    json: Json = False,
) -> None:
    """Import tasks. A bad line imports nothing, and importing twice changes nothing."""
    from taskward.services.operations import transfer
    from taskward.storage.migrations import migrate

    name = workspaces.chosen(workspace)
    # The file is read once, into a copy: what is imported is what was checked, even from a pipe.
    with (
        tempfile.TemporaryFile() as copy,
        _database(prepare=lambda database: None) as default,
        workspaces.opened(default, workspace, to_write=True) as database,
    ):
        copy.writelines(
            b"%d %s\n" % (number, line.encode()) for number, line in text_files.numbered_lines(file)
        )
        migrate(database)
        try:
            total = transfer.check_lines(database, _reread(copy))
        except transfer.BadLines as bad:
            for fault in bad.faults:
                terminal.print_err(f"{file}, {fault}")
            lines = "line is" if bad.count == 1 else "lines are"
            raise Failure(
                f"Nothing was imported: {bad.count} {lines} bad. Each must be one task in JSON. "
                "`jq -c '.[]'` makes such lines of a JSON array."
            ) from None
        if not total:
            terminal.print_err(f"{file} holds no tasks.")
        with typer.progressbar(
            length=total, label="Importing", file=sys.stderr, hidden=_no_bar(total)
        ) as bar:
            report = transfer.import_lines(database, _reread(copy), bar.update)
    if json:
        counts = {"added": report.added, "present": report.present, "ownerUnknown": report.owner_unknown}
        terminal.print_json(counts)
        return
    into = "" if name == DEFAULT else f" into the workspace {name}"
    terminal.print_out(
        f"Imported {formats.count(report.added, 'task')}{into}; {report.present} already there."
    )
    if report.owner_unknown:
        terminal.print_out(f"No owner can be proved for {report.owner_unknown}. See `taskward inbox`.")


def export_tasks(
    file: Annotated[Path, typer.Argument(help="Where to write. - is standard output.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Export every task as JSON Lines. Agents, history, runs and receipts do not move."""
    from taskward.services.operations.transfer import export_lines

    name = workspaces.chosen(workspace)
    with (
        _database(reads_only=True) as default,
        workspaces.opened(default, workspace, to_write=False) as database,
    ):
        if file == text_files.STANDARD_STREAM:
            count = _write(export_lines(database), sys.stdout.buffer)
        elif file.exists() and not file.is_file():
            with file.open("wb") as device:
                count = _write(export_lines(database), device)
        else:
            check_target(default, file)
            with atomic_files.replacing(file.resolve()) as draft, draft.open("wb") as out:
                count = _write(export_lines(database), out)
    print_err = terminal.print_out if file.is_file() else terminal.print_err
    what = formats.count(count, "task") + ("" if name == DEFAULT else f" of the workspace {name}")
    print_err(f"Exported {what}. Agents, history, runs and receipts do not move with them.")


def backup(file: Annotated[Path, typer.Argument(help="Where to write the copy.")]) -> None:
    """Copy a SQLite database consistently, also while a server writes to it."""
    from taskward.cli.server.backups import write_backup
    from taskward.storage.migrations import require_existing

    with _database(prepare=require_existing) as database:
        check_target(database, file)
        every = write_backup(database, file)
    every.finish("backup")
    others = formats.count(len(every.is_archived) - 1, "other workspace")
    beside = f", and {others} to {file.resolve()}.workspaces" if every.are_several else ""
    terminal.print_out(f"Copied {database.dialect.location} to {file}{beside}.")


def compact() -> None:
    """Rewrite a SQLite database without its free space. Writes wait meanwhile."""
    from taskward.storage.migrations import require_existing

    def rewrite(database: "Database") -> None:
        database.dialect.compact()
        every.say(database, f"Compacted {database.dialect.location}.")

    with _database(prepare=require_existing) as default:
        if default.dialect.file is None:
            # It refuses, and once is enough.
            default.dialect.compact()
        every = EveryWorkspace(default)
        every.run(rewrite)
    every.finish("compact")


@contextmanager
def loaded_settings() -> Iterator["Settings"]:
    from taskward.domain.refusals import Unavailable
    from taskward.server import logs
    from taskward.server.settings import BadSettings, Settings
    from taskward.storage.errors import DatabaseRefused

    try:
        settings = Settings.load()
        logs.configure(settings.log_level, settings.log_format)
        yield settings
    except (BadSettings, DatabaseRefused) as error:
        raise Failure(str(error), Status.USAGE) from None
    except Unavailable as error:
        detail = f"Cannot use the database: {error}. Check TASKWARD_DATABASE_URL or TASKWARD_HOME."
        raise Failure(detail, Status.UNREACHABLE) from None


@contextmanager
def _database(
    prepare: Callable[["Database"], None] | None = None, *, reads_only: bool = False
) -> Iterator["Database"]:
    from taskward.storage.migrations import require_current

    with loaded_settings() as settings, closing(settings.open_database(reads_only=reads_only)) as database:
        (prepare or require_current)(database)
        yield database


def check_target(database: "Database", file: Path) -> None:
    from taskward.storage.dialects.sqlite import workspaces_folder

    live = database.dialect.file
    if live is not None and str(file.resolve()) in (f"{live.resolve()}{end}" for end in ("", "-wal", "-shm")):
        raise Failure(f"{file} is the database itself. Name another file.", Status.USAGE)
    if live is not None:
        own, other = (workspaces_folder(each).resolve() for each in (live, file))
        if own in (other, file.resolve(), file.resolve().parent) or other == live.resolve().parent:
            raise Failure(
                f"{file} would overwrite the database's workspaces. Name another file.", Status.USAGE
            )
    if file.is_dir():
        raise Failure(f"{file} is a folder. Name a file in it.", Status.USAGE)


def _reread(copy: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    copy.seek(0)
    for numbered in copy:
        number, _, line = numbered.partition(b" ")
        yield int(number), line.rstrip(b"\n")


def _write(lines: Iterator[bytes], out: IO[bytes]) -> int:
    return sum(bool(out.write(line)) for line in lines)


def _no_bar(total: int) -> bool:
    return total < 1000 or not sys.stderr.isatty()
