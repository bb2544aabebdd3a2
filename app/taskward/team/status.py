"""How a run stands, and whether it can go on without a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from taskward.reports.fix_rounds import FixRound
from taskward.team import budgets
from taskward.wire import (
    Attention,
    AttentionKind,
    AttentionReason,
    CoordinatorStatus,
    Receipt,
    Run,
    RunState,
    State,
    Task,
    Turn,
    TurnState,
)

_NOBODY_THERE = (AttentionReason.AGENT_ABSENT, AttentionReason.AGENT_DISABLED, AttentionReason.NOT_ASKED_FOR)
ABOUT_RUNNERS = (
    AttentionReason.AGENT_ABSENT,
    AttentionReason.COORDINATOR_ABSENT,
    AttentionReason.NOT_ASKED_FOR,
)
# The time for a runner to start on a busy machine, and to report for one that died.
_RUNNERS_SECONDS = 15


@dataclass(frozen=True)
class Status:
    run: Run
    # Oldest first.
    tasks: list[Task]
    turns: list[Turn]
    open_receipts: list[Receipt]
    attention: list[Attention]
    # By task.
    fix_rounds: dict[str, list[FixRound]] = field(default_factory=dict)

    @property
    def only_a_person_can_move(self) -> bool:
        run = self.run
        if run.state is RunState.CLOSED or run.coordinator_status is CoordinatorStatus.RUNNING:
            return False
        if any(receipt.state.stopping for receipt in self.open_receipts):
            return False
        if any(task.state is State.WORKING and task.lease for task in self.tasks):
            return False
        if run.state is RunState.PAUSED:
            return True
        if any(map(self._will_be_claimed, self.tasks)):
            return False
        if run.coordinator in self._refused:
            return True
        if self._may_get_a_turn and any(wait.agent == run.coordinator for wait in run.waits):
            return False
        refused_work = any(_is_due(task) and self._is_refused(task) for task in self.tasks)
        return refused_work or any(map(_holds_up, self.attention))

    @property
    def may_move_by_itself_soon(self) -> bool:
        """A turn may be about to begin, or a runner about to report a stop. The server shows neither."""
        if self.run.state is RunState.PAUSED:
            return False
        return bool(self.open_receipts) or (
            self._may_get_a_turn and self.run.coordinator not in self._refused
        )

    @property
    def _may_get_a_turn(self) -> bool:
        last = self.turns[-1] if self.turns else None
        all_seen = (
            last and last.state is not TurnState.VOIDED and last.work_revision == self.run.work_revision
        )
        return not all_seen and self.run.coordinator_status is not CoordinatorStatus.NEEDS_ATTENTION

    @property
    def _refused(self) -> set[str]:
        """The agents whose wait only a person can end."""
        return {wait.agent for wait in self.run.waits if wait.until is None}

    def _is_refused(self, task: Task) -> bool:
        takers = [task.assignee] if task.assignee else self.run.members
        return bool(self._refused) and self._refused.issuperset(takers)

    def _will_be_claimed(self, task: Task) -> bool:
        absent = {item.agent for item in self.attention if item.reason in _NOBODY_THERE}
        return _is_due(task) and task.assignee not in absent and not self._is_refused(task)


def is_explained(item: Attention, run: Run, tasks: Mapping[str, Task]) -> bool:
    """Whether the item comes only of the run's budget or of an account's wait, which `up` tells of itself."""
    if item.reason is AttentionReason.ACCOUNT_REFUSED:
        return True
    if item.kind is AttentionKind.RUN:
        # A run with no reason was read before the item arose, perhaps from its budget. The next look tells.
        return run.attention_reason is None or budgets.is_reached(run)
    task = tasks.get(item.task_id or "")
    if item.kind is not AttentionKind.STALLED or item.reason or task is None:
        return False
    awaited = task.originator if task.state is State.INPUT_REQUIRED else task.assignee
    return any(wait.agent == awaited for wait in run.waits)


@dataclass
class Patience:
    """Keeps from a person, for a while, what a runner that has just been started may settle by itself."""

    _first_seen: dict[Attention, float] = field(default_factory=dict)

    def applied_to(self, status: Status, now: float) -> Status:
        unanswered = {each.id for each in status.open_receipts if each.proof is None}
        self._first_seen = {
            item: self._first_seen.get(item, now)
            for item in status.attention
            if item.handoff_id in unanswered or item.reason in ABOUT_RUNNERS
        }
        early = {item for item, seen in self._first_seen.items() if now - seen < _RUNNERS_SECONDS}
        return replace(status, attention=[item for item in status.attention if item not in early])


def _is_due(task: Task) -> bool:
    return (task.state is State.SUBMITTED and not task.blocked_by) or task.awaiting_pickup


def _holds_up(item: Attention) -> bool:
    return item.kind is not AttentionKind.MESSAGE and item.reason is not AttentionReason.AGENT_FAILING
