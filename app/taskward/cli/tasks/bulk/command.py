"""Validates a file, sends the rows that are new, and reports the result of each."""

import functools
import hashlib
import itertools
import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from taskward.cli.input.text_files import STANDARD_STREAM
from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure, NothingToDo, Status
from taskward.cli.session.connection import Connection
from taskward.cli.tasks.bulk import reading
from taskward.cli.tasks.bulk.delivery import deliver
from taskward.cli.tasks.bulk.journal import Journal, open_journal
from taskward.client import Client
from taskward.client.encoding import encode_body
from taskward.client.endpoint import coordinated_run
from taskward.client.errors import NotFound, RateLimited, Unavailable, Unreachable
from taskward.domain.refusals import Refusal
from taskward.domain.tasks.requests import NewTask
from taskward.home import Home
from taskward.wire import BROADCAST, Kind

_FAULTS_SHOWN = 100
_SLOW_TO_CHECK_BYTES = 1 << 20


def send_file(
    connection: Connection, file: Path, options: Mapping[str, Any], *, key: str | None, again: bool
) -> None:
    defaults, client = _defaults(options), connection.client
    name, source = "standard input" if file == STANDARD_STREAM else str(file), _source(file, key)
    rows = reading.read(file, defaults)
    # Read one row first, so that an unreadable file is reported before an unreachable server.
    if not (first := list(itertools.islice(rows, 1))):
        terminal.print_err(f"There are no tasks in {name}.")
        raise NothingToDo
    with open_journal(_journal_file(client, source)) as journal:
        quick = not file.is_file() or file.stat().st_size < _SLOW_TO_CHECK_BYTES
        with _bar(
            "Checking", hidden=quick, iterable=itertools.chain(first, rows), update_min_steps=1000
        ) as bar:
            journal.load_rows(bar)
        if again and journal.repeating:
            terminal.print_err("The last --again did not finish. Going on with that one.")
            again = False
        if not coordinated_run():  # A turn may not read agents.
            journal.check_recipients(functools.cache(lambda to: _recipient_fault(client, to)), again=again)
        if faults := journal.counts()["refused"]:
            _report(connection, journal, name, ids=False)
            raise Failure(f"Nothing was sent: {formats.count(faults, 'row')} of {name} must be mended first.")
        if again:
            journal.start_again()
        _deliver(client, journal, source)
        counts = journal.counts()
        if not counts["refused"]:
            journal.finish()
        _report(connection, journal, name, ids=True)
    if counts["refused"]:
        raise Failure(f"{_summary(counts)} Mend those, and run the same command again to send them alone.")
    advice = "" if counts["sent"] else " To send them as new tasks, add --again."
    (terminal.print_out if sys.stdout.isatty() and not connection.json else terminal.print_err)(
        _summary(counts) + advice
    )


def _defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Validates the options, so that a mistake in one is reported once and not for each row."""
    given = {name: value for name, value in options.items() if value is not None}
    encode_body(given)
    try:
        NewTask.parse({"to": "*"} | given | {"subject": "Any"})
    except Refusal as refusal:
        raise Failure(f"In the options, {refusal.detail}", Status.USAGE) from None
    return given | ({"run_id": run} if (run := given.get("run_id") or coordinated_run()) else {})


def _source(file: Path, key: str | None) -> str:
    """Identifies a sending across runs: by --key or else the file's path, and by a worker's chain."""
    path = str(file.resolve()) if file != STANDARD_STREAM and file.is_file() else None
    return ascii([key, None if key else path, os.environ.get("TASKWARD_CHAIN_ID")])


def _journal_file(client: Client, source: str) -> Path:
    """The name includes the sender's creation time, so that another database gets another journal."""
    if not (sender := coordinated_run()):
        me = client.me()
        sender = f"{me.name} {me.created_at.isoformat()}"
    return Home.locate().records() / "sent" / hashlib.sha256(f"{sender} {source}".encode()).hexdigest()[:24]


def _recipient_fault(client: Client, to: str) -> str | None:
    try:
        if to == BROADCAST or ((agent := client.get_agent(to)).active and agent.kind is Kind.AGENT):
            return None
    except NotFound:
        return (
            f"No agent is named {to}. See `taskward agent list`, or `taskward agent add {shlex.quote(to)}`."
        )
    return f"{to} is {f'an {agent.kind}' if agent.active else 'disabled'}, and only active agents take tasks."


def _deliver(client: Client, journal: Journal, source: str) -> None:
    waiting = journal.counts()["not_sent"]
    try:
        with _bar("Sending", hidden=not waiting, length=waiting) as bar:
            deliver(client, journal, source, bar.update)
    except (Unreachable, Unavailable, RateLimited) as error:
        raise Failure(f"{error} {_progress_message(journal)}", Status.UNREACHABLE) from None
    except KeyboardInterrupt:
        terminal.print_err(_progress_message(journal))
        raise


def _progress_message(journal: Journal) -> str:
    counts = journal.counts()
    sent = f"At least {counts['sent'] + counts['already_sent']} of {formats.count(counts.total(), 'task')}"
    return f"{sent} arrived. Run the same command again to send the rest."


def _bar(label: str, *, hidden: bool, **extent: Any) -> Any:
    hidden = hidden or not sys.stderr.isatty()
    return typer.progressbar(label=label, file=sys.stderr, hidden=hidden, show_pos=True, **extent)


def _report(connection: Connection, journal: Journal, name: str, *, ids: bool) -> None:
    faults, piped = 0, not sys.stdout.isatty()
    for outcome in journal.outcomes():
        if connection.json:
            terminal.print_json(
                {field: value for field, value in outcome._asdict().items() if value is not None}
            )
        elif ids and piped and outcome.id:
            terminal.print_out(outcome.id)
        if outcome.detail and (faults := faults + 1) <= _FAULTS_SHOWN:
            terminal.print_err(terminal.one_line(f"{name}, line {outcome.line}: {outcome.detail}"))
    if faults > _FAULTS_SHOWN:
        terminal.print_err(f"There are {faults - _FAULTS_SHOWN} more. --json lists them all.")


def _summary(counts: Counter[str]) -> str:
    others = {"sent before": counts["already_sent"], "refused": counts["refused"]}
    more = "".join(f"; {n} {'was' if n == 1 else 'were'} {what}" for what, n in others.items() if n)
    return f"Sent {formats.count(counts['sent'], 'task')}{more}."
