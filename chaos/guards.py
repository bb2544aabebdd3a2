"""The guards that a trial can go without. The product has no switch for that: a copy of it is patched."""

import importlib
import inspect
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import taskward
from chaos import removals
from chaos.landings.shots import CANCEL, Shot

_PACKAGE = Path(taskward.__file__).parent
_PATCH = """
import sys
sys.path.append({root!r})
import chaos.removals
{seam} = chaos.removals.{removal}({seam})
"""


class SeamGone(Exception):
    pass


class Patch(NamedTuple):
    module: str
    seam: str
    removal: Callable[[Any], Any]


@dataclass(frozen=True)
class Guard:
    name: str
    change: str
    # The rule that must notice.
    rule: str
    patches: Sequence[Patch]
    # The only faults of its trial: those that bring the lack to light.
    faults: Sequence[str] = ()
    database: str | None = None
    seconds: float = 20


@dataclass(frozen=True)
class LandingGuard(Guard):
    """Its trial is one of landings, and its `faults` are shots."""

    faults: Sequence[Shot] = ()


_LOCK_FIRST = Patch("storage.database", "Database.writes_alone", removals.nothing)
_NO_LOCK = [
    _LOCK_FIRST,
    Patch("storage.dialects.postgresql", "Postgresql.begin_write", removals.take_no_lock),
    Patch("storage.transaction", "Transaction.next_event_id", removals.number_by_the_clock),
]
_GUARDS = [
    Guard(
        "reply-after-commit",
        "A write is answered before its commit",
        "stored",
        [Patch("engine.writer", "Writer.submit", removals.reply_at_once)],
        ["fill the database's disk", "kill both servers"],
    ),
    Guard(
        "durable-commit",
        "PostgreSQL's `synchronous_commit` is off",
        "stored",
        [_LOCK_FIRST, Patch("storage.dialects.postgresql", "Postgresql.begin_write", removals.commit_lazily)],
        ["stop PostgreSQL immediately"],
        "postgresql",
    ),
    Guard(
        "final-states",
        "A task that has ended can end again",
        "stored",
        [Patch("domain.tasks.transitions", "_check_move", removals.let_ended_tasks_move)],
    ),
    Guard(
        "idempotency",
        "`Idempotency-Key` is ignored",
        "once",
        [Patch("web.idempotency", "for_request", removals.nothing)],
        ["drop HTTP replies"],
    ),
    Guard(
        "parts-by-content",
        "Stored replies take any large text for any other",
        "whole",
        [Patch("repository.idempotency.parts", "split", removals.name_all_texts_alike)],
    ),
    Guard(
        "wait-for-completion",
        "A dependency that failed or was cancelled counts as done",
        "dependencies",
        [Patch("services.tasks.blocks", "_satisfies", removals.take_any_ending)],
    ),
    Guard(
        "free-dependents",
        "A task's ending does not reach its dependents",
        "dependencies",
        [Patch("services.tasks.blocks", "refresh_dependents", removals.nothing)],
    ),
    Guard(
        "frozen-writer",
        "A server that froze in a large result keeps the write lock",
        "no-stall",
        [Patch("storage.dialects.postgresql", "Postgresql._end_frozen_holder", removals.nothing)],
        ["freeze a server in a large result of PostgreSQL"],
        "postgresql",
    ),
    Guard(
        "first-claim-wins",
        "A Working task can be claimed again",
        "one-owner",
        [Patch("domain.tasks.transitions", "_check_move", removals.let_anyone_claim)],
    ),
    Guard(
        "write-lock",
        "Writers take no lock, and number events by the clock",
        "events",
        _NO_LOCK,
        database="postgresql",
    ),
    Guard(
        "compare-and-swap",
        "The same, and an update ignores version and state",
        "one-owner",
        [*_NO_LOCK, Patch("repository.tasks.tasks", "_SWAP.update", removals.swap_blindly)],
        database="postgresql",
    ),
    Guard(
        "wait-for-release",
        "An open receipt holds no replacement back",
        "one-execution",
        [Patch("repository.tasks.handoffs", "open_in_chain", removals.empty)],
    ),
    Guard(
        "wait-in-run",
        "A run's new task does not wait for its open stops",
        "one-execution",
        [Patch("services.tasks.blocks", "behind_open_stops", removals.leave_unblocked)],
    ),
    Guard(
        "stop-before-release",
        "A worker says `released` before its command has stopped",
        "one-execution",
        [Patch("runner.worker.attempts", "Attempt._watch", removals.release_at_once)],
    ),
    Guard(
        "whole-tree",
        "A keeper stops the command, but not its descendants",
        "one-execution",
        [Patch("runner.execution.keeper", "_Keeper._living", removals.see_only_the_child)],
    ),
    Guard(
        "lock-exclusion",
        "A lock that is held is granted again",
        "one-holder",
        [Patch("services.locks", "expire", removals.take_every_grant_for_expired)],
    ),
    Guard(
        "clock-steps",
        "A step of the database's clock goes unnoticed",
        "whole-lease",
        [Patch("storage.clock", "StepDetector.check", removals.nothing)],
        ["step the clock forward"],
        seconds=40,
    ),
    Guard(
        "keepers-deadline",
        "A command runs on when its lease is not renewed",
        "stopped-in-time",
        [Patch("runner.leases", "Lease.dead_by", removals.never_due)],
        ["freeze a lock's holder"],
        seconds=60,
    ),
    Guard(
        "validation",
        "Nothing blocks a certificate",
        "evidence",
        [Patch("domain.runs.closure", "against_delivery", removals.empty)],
    ),
    Guard(
        "call-keys",
        "A model call counts each time that it is reported",
        "cost-once",
        [Patch("repository.spending.model_calls", "add", removals.count_every_report)],
    ),
    Guard(
        "budget-stop",
        "The report that reaches a budget stops nothing",
        "within-budget",
        [Patch("services.spending.budgets", "hold_run_to_budget", removals.nothing)],
    ),
    Guard(
        "no-resume-over-budget",
        "A run that is over budget can be resumed",
        "within-budget",
        [Patch("domain.runs.run", "Run.check_within_budget", removals.nothing)],
    ),
    Guard(
        "unique-slots",
        "A timer doesn't check under the lock that its slot is still due, and no row makes the slot unique",
        "each-slot-once",
        [
            Patch("domain.schedules.schedule", "take_due", removals.trust_that_it_is_due),
            Patch("repository.schedules.schedules", "add_fired", removals.nothing),
        ],
    ),
    Guard(
        "catch-up",
        "A schedule forgets the slots that came while no server ran",
        "each-slot-once",
        [Patch("domain.schedules.timing", "Interval.latest", removals.forget_all_but_the_last)],
        ["kill both servers"],
    ),
    Guard(
        "lease-lapse",
        "Leases never lapse",
        "nothing-hangs",
        [Patch("domain.tasks.transitions", "lapse", removals.nothing)],
    ),
    Guard(
        "attention-list",
        "The attention list is always empty",
        "nothing-hangs",
        [Patch("repository.attention", "page", removals.empty)],
        ["kill a worker and its keepers"],
    ),
    Guard(
        "notify-again",
        "A notification that its receiver refused counts as sent",
        "notified",
        [Patch("notifications.receivers", "Receiver._send", removals.take_for_sent)],
    ),
    Guard(
        "own-store",
        "Every workspace but `default` is given the same file",
        "apart",
        [
            Patch("storage.dialects.sqlite", "Sqlite.for_workspace", removals.share_one_store),
            Patch("storage.transaction", "Transaction.store_of", removals.nothing),
        ],
        database="sqlite",
        seconds=5,
    ),
    LandingGuard(
        "base-is-head",
        "The server takes a landing on any base, and no index refuses a second one there",
        "landed-once",
        [
            Patch("domain.runs.landing", "check_on_head", removals.nothing),
            Patch("repository.runs.landings", "add", removals.nothing),
        ],
        [Shot("request", "worker")],
    ),
    LandingGuard(
        "landing-fence",
        "A landing needs no lease, and a task that has ended can end again",
        "cancelled-stays-out",
        [
            Patch("domain.tasks.transitions", "_check_leased", removals.nothing),
            Patch("domain.tasks.transitions", "_check_move", removals.let_ended_tasks_move),
        ],
        [Shot("request", CANCEL)],
    ),
    LandingGuard(
        "check",
        "A commit lands whatever its check says",
        "tested",
        [Patch("runner.landing.candidates", "Lander._check", removals.ignore_the_result)],
    ),
    LandingGuard(
        "that-very-commit",
        "The check runs on the task's change alone, and not on the commit that lands",
        "tested",
        [Patch("runner.landing.candidates", "Lander._check", removals.check_the_change_alone)],
    ),
    LandingGuard(
        "snapshot-first",
        "A clone is removed or reused without the snapshot that is due",
        "nothing-lost",
        [Patch("runner.landing.clones", "Clone.save", removals.nothing)],
        [Shot("command", CANCEL), Shot("command", "worker")],
    ),
    LandingGuard(
        "checked-out-branch",
        "A branch is moved although the user has it checked out",
        "checkout-untouched",
        [Patch("git.repository", "Repository.is_checked_out", removals.nothing)],
    ),
]
GUARDS = {guard.name: guard for guard in _GUARDS}


def check_seams(guard: Guard) -> None:
    for module, seam, _ in guard.patches:
        try:
            attrgetter(seam)(importlib.import_module(f"taskward.{module}"))
        except (ImportError, AttributeError):
            raise SeamGone(
                f"The guard {guard.name} is taken out at {seam} in taskward.{module}, which is gone. "
                "Give it its new place in chaos/guards.py."
            ) from None


def copy_without(guard: Guard, folder: Path) -> Path:
    """Returns the folder for PYTHONPATH. A patch ends its module, so every importer gets it."""
    check_seams(guard)
    package = shutil.copytree(_PACKAGE, folder / "app" / "taskward")
    shutil.copytree(_PACKAGE.parents[1] / "alembic", folder / "alembic")
    for module, seam, removal in guard.patches:
        file = Path(inspect.getfile(importlib.import_module(f"taskward.{module}")))
        with (package / file.relative_to(_PACKAGE)).open("a") as source:
            source.write(
                _PATCH.format(root=str(Path(__file__).parents[1]), seam=seam, removal=removal.__name__)
            )
    return package.parent
