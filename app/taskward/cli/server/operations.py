"""Commands that open the database themselves. Each imports the server's code only when it runs."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from taskward.cli.input import text_files
from taskward.cli.output import atomic_files, formats, terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.global_options import Json
from taskward.home import DEFAULT_HOST, DEFAULT_PORT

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
    from taskward.services import maintenance
    from taskward.traces.settings import TraceSettings, exporting

    with _database() as database, exporting(TraceSettings.load()) as traces:
        if traces is not None:
            database.sampler, database.on_commit = traces.sampler, lambda tx: traces.add(tx.effects.spans)
        sweeper = Sweeper(database)
        if expired := sweeper.finish(maintenance.expire):
            structlog.get_logger().info("swept", expire=expired)
    if sweeper.passed_over:
        ids = formats.join_some(sorted(sweeper.passed_over))
        raise Failure(f"These tasks could not be expired, and need a look: {ids}.")


def repair(json: Json = False) -> None:
    """Make lost tasks and messages again from the intake. Safe beside a live server."""
    from taskward.services.operations.repair import repair as replay_intake

    with _database() as database:
        report = replay_intake(database)
    if json:
        terminal.print_json(report)
    else:
        restored = f"{report.projected} restored, {len(report.unknown)} restored as Unknown"
        terminal.print_out(f"Checked {report.checked} tasks and messages: {restored}.")
        if report.unknown:
            terminal.print_out(
                "Nobody can claim an Unknown task. See them with `taskward list --state Unknown`."
            )
    if report.unreadable:
        raise Failure(
            f"The intake is damaged for {formats.join_some(report.unreadable)}. Restore it from a backup."
        )


def import_tasks(
    file: Annotated[Path, typer.Argument(help="JSON Lines, one task a line. - is standard input.")],
    json: Json = False,
) -> None:
    """Import tasks. A bad line imports nothing, and importing twice changes nothing."""
    from taskward.services.operations import transfer
    from taskward.storage.migrations import migrate

    # The file is read once, into a copy: what is imported is what was checked, even from a pipe.
    with tempfile.TemporaryFile() as copy, _database(prepare=lambda database: None) as database:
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
    terminal.print_out(f"Imported {formats.count(report.added, 'task')}; {report.present} already there.")
    if report.owner_unknown:
        terminal.print_out(f"No owner can be proved for {report.owner_unknown}. See `taskward inbox`.")


def export_tasks(file: Annotated[Path, typer.Argument(help="Where to write. - is standard output.")]) -> None:
    """Export every task as JSON Lines. Agents, history, runs and receipts do not move."""
    from taskward.services.operations.transfer import export_lines

    with _database(reads_only=True) as database:
        if file == text_files.STANDARD_STREAM:
            count = _write(export_lines(database), sys.stdout.buffer)
        elif file.exists() and not file.is_file():
            with file.open("wb") as device:
                count = _write(export_lines(database), device)
        else:
            check_target(database, file)
            with atomic_files.replacing(file.resolve()) as draft, draft.open("wb") as out:
                count = _write(export_lines(database), out)
    print_err = terminal.print_out if file.is_file() else terminal.print_err
    print_err(
        f"Exported {formats.count(count, 'task')}. Agents, history, runs and receipts do not move with them."
    )


def backup(file: Annotated[Path, typer.Argument(help="Where to write the copy.")]) -> None:
    """Copy a SQLite database consistently, also while a server writes to it."""
    from taskward.storage.migrations import require_existing

    with _database(prepare=require_existing) as database:
        check_target(database, file)
        with atomic_files.replacing(file.resolve()) as draft:
            database.dialect.back_up(draft)
    terminal.print_out(f"Copied {database.dialect.location} to {file}.")


def compact() -> None:
    """Rewrite a SQLite database without its free space. Writes wait meanwhile."""
    from taskward.storage.migrations import require_existing

    with _database(prepare=require_existing) as database:
        database.dialect.compact()
    terminal.print_out(f"Compacted {database.dialect.location}.")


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
    live = database.dialect.file
    if live is not None and str(file.resolve()) in (f"{live.resolve()}{end}" for end in ("", "-wal", "-shm")):
        raise Failure(f"{file} is the database itself. Name another file.", Status.USAGE)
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
