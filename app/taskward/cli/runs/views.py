"""Formats runs and certificates for people."""

from collections.abc import Iterable, Sequence

from taskward.cli.output import formats, terminal
from taskward.cli.output.formats import short_id
from taskward.cli.output.terminal import Cell, Styled
from taskward.cli.schedules import views as schedule_views
from taskward.cli.tasks import views as task_views
from taskward.wire import (
    Blocker,
    Certificate,
    Citation,
    CoordinatorStatus,
    Outcome,
    Receipt,
    Repository,
    Run,
    RunState,
    Turn,
    TurnState,
    Wake,
)
from taskward.wire.text.readable import readable
from taskward.wire.text.wording import cost, waiting_until

HEADINGS = ["ID", "STATE", "COORDINATOR", "TASKS", "STARTED", "GOAL"]

_OUTCOMES = {Outcome.DELIVERED: "green", Outcome.FAILED: "red", Outcome.CANCELLED: "dim"}
_ATTENTION_REASONS = {
    "turns_failed": "three turns in a row failed",
    "max_turns": "it has used all its turns",
    "no_progress": "no task can go on, and it has no certificate",
    "over_budget": "it has spent its budget",
    "coordinator_stalled": "its coordinator showed no sign of life",
    "not_taken": "no `taskward up` has taken it",
    "coordinator_absent": "a turn is due, and its coordinator's runner is not there",
    "coordinator_disabled": "a turn is due, and its coordinator is disabled",
}
_BLOCKERS = {
    "run_paused": "the run is paused",
    "stale_revision": "there is news since that observation",
    "unread_message": "an operator's message is unread; observe again, or read it and mark it read",
    "nothing_completed": "no task has completed",
    "nothing_landed": "no task has changed a file; if none needs to, ask the operator to close the run",
    "broken_history": "its tasks' landings do not lead to its head; run `taskward repair`",
    "task_missing": "a task is missing from the database",
    "task_live": "{} has not ended",
    "task_not_completed": "{} ended without completing",
    "no_evidence": "{} has no output",
    "check_not_passed": "{} has no passed check",
    "open_receipt": "{} is not known to have stopped",
}


def attention_reason(run: Run) -> str:
    reason = run.attention_reason or "it needs attention"
    return _ATTENTION_REASONS.get(reason, reason)


def failure(turns: Iterable[Turn]) -> str | None:
    """Why the latest turn failed or lapsed, if it did."""
    for last in list(turns)[-1:]:
        if last.state in (TurnState.FAILED, TurnState.LAPSED):
            return last.reason or f"It {last.state}, and gave no reason."
    return None


def blocker(each: Blocker) -> str:
    task = short_id(each.task_id or "")
    return _BLOCKERS[each.code].format(task) if each.code in _BLOCKERS else f"{each.code} {task}".strip()


def certified(certificate: Certificate) -> str:
    return f"{certificate.outcome}, by certificate {short_id(certificate.id)}"


def row(run: Run) -> list[Cell]:
    started = formats.relative(run.created_at)
    goal = readable(run.goal)[:200]
    return [short_id(run.id), _state(run), run.coordinator, str(run.task_count), started, goal]


def print_run(
    run: Run,
    certificate: Certificate | None,
    receipts: Iterable[Receipt],
    turns: Sequence[Turn],
    paused_because: str | None = None,
) -> None:
    notes = [each.notes.strip() for each in turns if each.notes and each.notes.strip()]
    status = {
        CoordinatorStatus.RUNNING: "in a turn",
        CoordinatorStatus.WAITING: "waiting for news",
        CoordinatorStatus.NEEDS_ATTENTION: f"needs a person: {attention_reason(run)}",
    }.get(run.coordinator_status, run.coordinator_status)
    if run.awaiting_repository and not run.attention_reason:
        status = "waiting for `taskward up` to take the run"
    coordinator = run.coordinator if run.state is RunState.CLOSED else f"{run.coordinator} ({status})"
    rules = [
        "a passed check is required" if run.require_check else None,
        f"{run.max_attempts} attempts" if run.max_attempts > 1 else None,
        "a late release is accepted" if run.accept_late_release else None,
        "a turn only for decisions" if run.wake is Wake.DECISIONS else None,
    ]
    terminal.print_fields(
        [
            ("Run", run.id),
            ("Goal", run.goal),
            ("State", _state(run)),
            ("Cause", paused_because),
            ("To go on", way_on(run) if run.state is RunState.PAUSED else None),
            ("Team", run.team),
            ("Schedule", schedule_views.origin(run.schedule, run.scheduled_at)),
            ("Coordinator", coordinator),
            ("Members", ", ".join(run.members)),
            ("Rules", ", ".join(filter(None, rules))),
            *(_repository(run.repository) if run.repository else []),
            ("Cost", cost(run.usage, run.budget_usd)),
            *(("Waiting", f"{each.agent}, {waiting_until(each)}. {each.reason}") for each in run.waits),
            ("Turns", str(run.turn_count)),
            ("Started", formats.when(run.created_at)),
            ("Closed", formats.when(run.closed_at)),
            ("Certificate", certificate.id if certificate else None),
            ("Summary", certificate.summary if certificate else None),
            *(("Decision", _citation(each)) for each in (certificate.resolutions if certificate else [])),
            ("Notes", notes[-1] if notes else None),
            ("Last turn", failure(turns)),
            *(("Receipt", task_views.receipt(each)) for each in receipts),
        ]
    )


def print_evidence(certificate: Certificate) -> None:
    lands = certificate.repository is not None
    terminal.print_table(
        ["TASK", "BY", "SHA-256", *(["COMMIT"] if lands else []), "CHECK"],
        (
            [
                short_id(each.task_id),
                each.assignee,
                each.output_sha256[:16],
                *([task_views.short_commit(each.landing.commit) if each.landing else "-"] if lands else []),
                task_views.check(each.check) or "-",
            ]
            for each in certificate.evidence
        ),
    )
    for each in certificate.resolutions:
        terminal.print_out(terminal.one_line(f"Decision: {_citation(each)}"))


def _repository(repository: Repository) -> list[tuple[str, str | None]]:
    head = "nothing has landed" if repository.head == repository.base else repository.head
    return [
        ("Branch", repository.branch),
        ("Base", repository.base),
        ("Head", head),
        ("Check", repository.check),
    ]


def way_on(run: Run) -> str:
    if run.attention_reason == "over_budget":
        raised = (
            f"`taskward run budget {short_id(run.id)} USD`, and then `taskward run resume {short_id(run.id)}`"
        )
        if run.team is None:
            return raised
        again = f"`taskward up --run {short_id(run.id)} --budget USD` in the team's folder"
        return f"{again}. If `up` is running: {raised}"
    resume = f"`taskward run resume {short_id(run.id)}`"
    if run.team is None:
        return resume
    return f"`taskward up --run {short_id(run.id)}` in the team's folder, or {resume} if `up` is running"


def _state(run: Run) -> Styled:
    if run.outcome and run.certificate_id:
        return Styled(run.outcome, _OUTCOMES.get(run.outcome, ""))
    if run.coordinator_status is CoordinatorStatus.NEEDS_ATTENTION:
        return Styled(f"{run.state} (needs a person)", "bold yellow")
    return Styled(run.state, "cyan" if run.state is RunState.ACTIVE else "")


def _citation(each: Citation) -> str:
    attested = ", who attested the stop" if each.attest_stopped else ""
    return f"{each.kind} on {short_id(each.task_id)}, by {each.by}{attested}"
