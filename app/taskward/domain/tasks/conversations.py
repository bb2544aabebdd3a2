"""A task as an A2A client sees it: one id for the first attempt and the retries that followed at once."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Final

from pydantic import Field

from taskward import wire
from taskward.domain.fields import Flag, Label, Request
from taskward.domain.identity.caller import Caller
from taskward.domain.outbox import OutboxTarget
from taskward.wire import Kind, State
from taskward.wire.shapes import Shape

MOST_TARGETS: Final = 10


class Step(Shape, frozen=True):
    """One change, in any attempt."""

    # Its event's id, which orders the steps.
    place: int
    attempt: int
    entry: wire.HistoryEntry
    # The artifacts that it added, each with whether its attempt had one of that name before.
    added: list[tuple[wire.Artifact, bool]]
    # Set on the step that ends the conversation.
    output: Any = None


class Conversation(Shape, frozen=True):
    first: wire.Task
    # The latest attempt, which gives the conversation its state.
    head: wire.Task
    steps: list[Step]
    # The id of the last event that was read, and whether more steps follow it.
    place: int
    more: bool = False
    # The latest attempt's last progress, if there has been any since its state changed.
    progressed_at: datetime | None = None

    @property
    def status_at(self) -> datetime:
        """Its last change of state or progress. `task_lists.latest` filters and sorts by the same time."""
        changed_at = self.head.last_modified_at or self.head.sent_at
        return max(changed_at, self.progressed_at or changed_at)


class Bookmark(Shape, frozen=True):
    """How far a client has followed a conversation."""

    task_id: str
    # The latest attempt's id, and that of the last event.
    head_id: str
    place: int


class Shown:
    """A conversation as the text of a reply, with the little that its follower needs to go on."""

    def __init__(self, conversation: Conversation, show: Callable[[Conversation], bytes]) -> None:
        self.text = show(conversation)
        self.bookmark = Bookmark(conversation.first.id, conversation.head.id, conversation.place)
        self.state = conversation.head.state
        self.more = conversation.more

    def take(self) -> bytes:
        """Gives up the text, which may be large, so that a follower doesn't keep it while it waits."""
        text, self.text = self.text, b""
        return text


class FollowUp(Request):
    """A message from the originator to a live task. It answers an open question, or else is a remark."""

    message: str | None = None
    data: Any = None
    approved: Flag | None = None
    context_id: Label | None = None
    origin: Any = None


Header = Annotated[str, Field(max_length=4096, pattern=r"^[!-~]([ -~]*[!-~])?$")]


class NewTarget(Request):
    """Where to push a conversation's updates."""

    id: Label | None = None
    url: Annotated[str, Field(max_length=2000)]
    host: Label
    token: Header | None = None
    scheme: Header | None = None
    credentials: Header | None = None
    legacy: bool = False
    # The URL at which the client reached this server. Links to files use it.
    server_url: str


class Target(OutboxTarget, frozen=True):
    """A webhook that an A2A client has registered for one conversation."""

    # The id that its owner knows it by, which is unique only for that owner and task.
    name: str
    task_id: str
    owner_kind: Kind
    url: str
    token: str | None
    scheme: str | None
    credentials: str | None
    legacy: bool
    server_url: str

    @property
    def follows(self) -> str:
        return self.task_id

    @property
    def reader(self) -> Caller:
        return Caller(self.owner, self.owner_kind)


def context_of(task: wire.Task) -> str:
    return task.context_id or task.id


def waits_for_caller(state: State) -> bool:
    return state is State.INPUT_REQUIRED or not state.live
