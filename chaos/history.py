"""All that the checker may read: what clients saw, what commands wrote, and the final state.

The shapes are the harness's own, so that a fault in the product's types can't hide itself.
"""

import hashlib
from collections import Counter
from copy import copy
from datetime import datetime
from typing import Any

from msgspec import Struct, field, json
from msgspec.structs import astuple

LIVE = ("Submitted", "Working", "InputRequired")
_DIGEST = "sha256:"


def digest(value: Any) -> str | None:
    """What the history keeps of a large value. A digest stays as it is, so a history can be read back."""
    if value is None or (isinstance(value, str) and value.startswith(_DIGEST)):
        return value
    return _DIGEST + hashlib.sha256(json.encode(value, order="sorted")).hexdigest()[:32]


class Shown(Struct, rename="camel", omit_defaults=True, gc=False):
    """A reply of the API, cut down to the fields that a rule needs."""


class Block(Shown):
    kind: str
    id: str


class Usage(Shown):
    cost_usd: float


class UsageTotal(Shown):
    key: str
    usage: Usage


class Task(Shown):
    id: str
    state: str
    version: int
    chain_id: str
    attempt: int = 1
    subject: str | None = None
    input: Any = None
    assignee: str | None = None
    fence: int = 0
    output: Any = None
    artifacts: list[dict[str, Any]] = []
    check: dict[str, Any] | None = None
    run_id: str | None = None
    max_attempts: int = 1
    message: str | None = None
    reason: str | None = None
    replaced_by: str | None = None
    handoff_id: str | None = None
    blocked_by: list[Block] = []
    usage: Usage | None = None
    # Only large tasks have one.
    body: str | None = None
    schedule: str | None = None
    scheduled_at: datetime | None = None
    sent_at: datetime | None = None

    def __post_init__(self) -> None:
        if self.body:
            self.body, self.input, self.output = digest(self.body), digest(self.input), digest(self.output)
            self.artifacts = [each | {"text": digest(each.get("text"))} for each in self.artifacts]

    @property
    def content(self) -> str | None:
        return digest([self.subject, self.body, self.input, self.artifacts, self.output])


class Event(Shown, frozen=True):
    id: int
    type: str
    actor: str = ""
    task_id: str | None = None
    version: int | None = None
    state: str | None = None
    assignee: str | None = None
    lock_name: str | None = None


class Receipt(Shown):
    id: str
    task_id: str
    state: str
    open: bool
    run_id: str | None = None
    replacement_task_id: str | None = None
    released_at: str | None = None


class Run(Shown):
    id: str
    goal: str
    state: str
    outcome: str | None = None
    usage: Usage | None = None


class Evidence(Shown):
    task_id: str
    assignee: str
    output_sha256: str


class Certificate(Shown):
    id: str
    run_id: str
    outcome: str
    evidence: list[Evidence]


class Attention(Shown):
    kind: str
    task_id: str | None = None
    run_id: str | None = None
    handoff_id: str | None = None
    message_id: str | None = None
    reason: str | None = None
    schedule: str | None = None


class Notification(Struct):
    title: str
    message: str


class Answer(Struct, gc=False):
    """The ids in one successful reply to a request with an idempotency key."""

    key: str
    ids: list[str]


class Win(Struct, gc=False):
    """A claim that won a task."""

    task_id: str
    agent: str
    fence: int
    key: str


class Content(Struct, gc=False):
    """A large task in one reply: digests of all that had been sent by then, and of what it shows."""

    task_id: str
    version: int
    sent: str | None
    shown: str | None
    replayed: bool = False


class Charge(Struct, gc=False):
    """One model call of a task or a turn, in billionths of a dollar."""

    subject_id: str
    run_id: str
    cost: int


class Start(Struct, gc=False):
    """A claim or a turn that began. By then its run had spent at least `spent`, of at most `budget`."""

    subject_id: str
    spent: int
    budget: int


class Hold(Struct):
    """A lock granted over HTTP. The first two times are by the server's clock, the rest by the clients'."""

    name: str
    fence: int
    acquired_at: float
    expires_at: float
    heard_at: float
    let_go_at: float | None = None
    # How often the server's clock had stepped when it was asked for, and when it was granted.
    steps_before: int = 0
    steps_after: int = 0


class Loss(Struct):
    """A lease whose renewal was refused, at most `held_for` seconds after the last one was granted."""

    path: str
    lease_seconds: float
    held_for: float


class Timetable(Struct):
    """A schedule's slots come every `seconds` from `first`. It had dealt with all those before `until`."""

    name: str
    seconds: int
    first: datetime
    until: datetime


class Line(Struct, gc=False):
    """One append by a command, to the file of its chain or its lock. The last of a task has its result."""

    fence: int
    task_id: str = ""
    agent: str = ""
    result: str | None = None


class Reading(Struct):
    """What one reader got from the feed, in the order that it came."""

    agent: str
    events: list[Event] = []
    refusal: str | None = None


class State(Struct):
    """What the server reported at one moment."""

    tasks: list[Task] = []
    receipts: list[Receipt] = []
    runs: list[Run] = []
    attention: list[Attention] = []
    locks: list[str] = []
    certificates: list[Certificate] = []
    usage_by_run: dict[str, Usage] = {}
    # The whole feed, for each identity that followed it. The observer's has every event.
    feeds: dict[str, list[Event]] = {}


class History(Struct):
    # Every task in any reply. Each first attempt has a subject of its own, and each artifact a name.
    tasks: list[Task] = []
    receipts: list[Receipt] = []
    runs: list[Run] = []
    certificates: list[Certificate] = []
    answers: list[Answer] = []
    wins: list[Win] = []
    # The outputs of completions that were refused. Every completion's output is unique.
    refused_outputs: list[str] = []
    contents: list[Content] = []
    # Each task's `dependsOn`, as sent. All are first attempts, so each id also names a chain.
    dependencies: dict[str, list[str]] = {}
    # Each time that a server took no write while the other was frozen: the seconds until the trial gave up.
    stalls: list[float] = []
    charges_sent: list[Charge] = []
    # Those that were acknowledged.
    charges: list[Charge] = []
    starts: list[Start] = []
    timetables: list[Timetable] = []
    holds: list[Hold] = []
    losses: list[Loss] = []
    readings: dict[str, Reading] = {}
    # The runs of which `taskward coordinate` said, by its exit status, that they were delivered.
    said_delivered: list[str] = []
    chain_files: dict[str, list[Line]] = {}
    lock_files: dict[str, list[Line]] = {}
    # The work that was still waiting for the server when the plan's `patience` ran out.
    unanswered: list[str] = []
    # Bugs that break no promise, such as a 500.
    surprises: list[str] = []
    # Those that the receiver took.
    notifications: list[Notification] = []
    # The items of the final state that were still on the list when the wait for notifications ended.
    still_needed: list[Attention] = []
    counts: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    final: State = field(default_factory=State)
    # What happened meanwhile in the other workspaces, by their names.
    neighbours: dict[str, "History"] = {}

    def so_far(self) -> "History":
        """A snapshot, which the clients' later calls do not change."""
        return History(*map(copy, astuple(self)))
