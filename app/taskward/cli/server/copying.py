"""`taskward copy`. Like the other commands here, it imports the server's code only when it runs."""

import sys
import time
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure, NothingToDo, Status
from taskward.cli.server.operations import check_target, loaded_settings
from taskward.cli.session.global_options import Json
from taskward.home import Home

if TYPE_CHECKING:
    from taskward.repository.operations.copying.copy import Progress, Report
    from taskward.server.settings import Settings
    from taskward.storage.database import Database

_LOG_SECONDS = 5


def _allow_stray_words(ctx: typer.Context, url: str) -> str:
    """The parser's own complaint would quote them, and they may be the password of an unquoted address."""
    ctx.allow_extra_args = True
    return url


def copy(
    ctx: typer.Context,
    to: Annotated[
        str,
        typer.Option(
            metavar="URL",
            callback=_allow_stray_words,
            help="An empty database: postgresql://user@host/name or sqlite:////path/to/file.db.",
        ),
    ],
    json: Json = False,
) -> None:
    """Copy the whole store to another database, and check it. Stop the servers first."""
    if ctx.args:
        raise Failure("copy takes only --to URL. Put an address that has spaces in quotes.", Status.USAGE)
    with (
        loaded_settings() as settings,
        closing(settings.open_database()) as source,
        closing(settings.open_other_database(to, named="--to")) as target,
    ):
        report = _copy(source, target)
    origin, destination = source.dialect.location, target.dialect.location
    if json:
        terminal.print_json(
            {"from": origin, "to": destination, "copied": not report.was_there, "rows": report.rows}
            | ({"workspaces": report.workspaces} if report.workspaces else {})
        )
    elif report.was_there:
        terminal.print_out(f"{destination} already holds an exact copy of {origin}.")
    else:
        stores = [report.rows, *report.workspaces.values()]
        tasks, rows = sum(each["tasks"] for each in stores), sum(sum(each.values()) for each in stores)
        spread = f" in {len(stores)} workspaces" if report.workspaces else ""
        what = f"{formats.count(tasks, 'task')} and all else, {formats.count(rows, 'row')}{spread},"
        terminal.print_out(f"Copied {what} from {origin} to {destination}, and checked every row.")
    if not json:
        terminal.print_out(_next_steps(settings, target, report))
    if report.was_there:
        raise NothingToDo


def _copy(source: "Database", target: "Database") -> "Report":
    from taskward.repository.operations.copying.copy import copy_store
    from taskward.storage.errors import CopyDiffers, CopyFailed, CopyRefused

    if (file := target.dialect.file) is not None:
        check_target(source, file)
        if not file.parent.is_dir():
            advice = "An absolute path has four slashes, as in sqlite:////path/to/file.db."
            raise Failure(f"There is no folder {file.parent}. {advice}", Status.USAGE)
    try:
        with closing(_Display()) as display:
            return copy_store(source, target, display.show)
    except CopyRefused as error:
        raise Failure(str(error)) from None
    except CopyDiffers as error:
        raise Failure(str(error), Status.UNVERIFIED) from None
    except CopyFailed as error:
        advice = "The source is unchanged. Remove the cause, and run the same command again."
        raise Failure(f"{error} {advice}", Status.UNREACHABLE) from None
    except KeyboardInterrupt:
        terminal.print_err("Interrupted. The source is unchanged. Run the same command again.")
        raise


def _next_steps(settings: "Settings", target: "Database", report: "Report") -> str:
    from taskward.storage.migrations import HEAD

    token = "the same value" if settings.admin_token else f"the token in {Home.locate().admin_token}"
    is_usual = target.dialect.file == Home.locate().database
    change = "unset TASKWARD_DATABASE_URL" if is_usual else "set TASKWARD_DATABASE_URL to its address"
    steps = [
        f"To use the copy, {change} "
        "wherever `taskward serve` or `taskward up` runs. Without that they go on with the old store.",
        "Agents keep their tokens. The admin token is not in the store: "
        f"on another machine, set TASKWARD_ADMIN_TOKEN to {token}.",
    ]
    if report.revision != HEAD:
        steps.append(
            "The copy has an older release's tables, as the source does. A server migrates it at its start."
        )
    return "\n".join(steps)


class _Display:
    """A bar for each stage on a terminal. Elsewhere, a log line for each stage and every few seconds."""

    def __init__(self) -> None:
        self._stage = ""
        self._logged_at = 0.0
        self._bar: Any = None
        self._open = ExitStack()

    def show(self, progress: "Progress") -> None:
        is_new, self._stage = progress.stage != self._stage, progress.stage
        if sys.stderr.isatty():
            self._draw(progress, is_new)
        elif is_new or time.monotonic() - self._logged_at > _LOG_SECONDS:
            import structlog

            self._logged_at = time.monotonic()
            structlog.get_logger().info("copy_progress", **progress._asdict())

    def close(self) -> None:
        self._open.close()

    def _draw(self, progress: "Progress", is_new: bool) -> None:
        if is_new:
            self.close()
            if progress.stage == "indexing":
                return terminal.print_err("Indexing")
            label = f"{progress.stage.capitalize():10}"
            bar = typer.progressbar(length=progress.total, label=label, file=sys.stderr)
            self._bar = self._open.enter_context(bar)
        self._bar.update(progress.done - self._bar.pos)
        return None
