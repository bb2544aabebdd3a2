"""`taskward board claim`: search, read the latest claim, then post or challenge."""

import hashlib
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from taskward.cli import board_views, lookup, terminal, views
from taskward.cli.boards import TaskKey
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, NothingToDo, Status
from taskward.cli.values import UNITS, at_most_one, duration
from taskward.client import Client
from taskward.wire import FILE_PREFIX, Ownership, Post, PostIntent, SearchHit, Statement

# The scope of a claim that names none. This command takes it to overlap every other.
_WHOLE = "work:all"
_SEARCHABLE = range(3, 201)
_RELATED = 10
_LONGEST_TITLE = 200
_LONGEST_SECONDS = 365 * UNITS["d"]
_CARRIED_ON = ("authority_ref", "evidence_ref", "cost_ref", "private_context_ref", "valid_from")


def claim(
    connection: Connection,
    task_key: TaskKey,
    board: Annotated[
        str | None, typer.Option("--board", metavar="BOARD", help="Needless if you can read only one.")
    ] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(metavar="VERB:WHAT", help="Only this part, such as write:patch. Repeatable."),
    ] = None,
    ttl: Annotated[float, duration("--ttl", "It expires after this long. By default 1h.")] = 3600,
    topic: Annotated[
        str | None, typer.Option(metavar="ID", help="Post here, not in the key's own topic.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Words beside the record.")] = None,
    evidence: Annotated[
        str | None, typer.Option(metavar="REF", help="Where the result is, such as a commit or file:ID.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Claim it though it is said to be done.")] = False,
    heartbeat: Annotated[bool, typer.Option("--heartbeat", help="Renew your claim.")] = False,
    release: Annotated[bool, typer.Option("--release", help="Give your claim up.")] = False,
    done: Annotated[bool, typer.Option("--done", help="Say that the work is done.")] = False,
    handoff: Annotated[
        str | None, typer.Option(metavar="NAME", help="Offer your claim. It stays yours until NAME claims.")
    ] = None,
) -> None:
    """Say that you work on something, unless a peer does.

    It searches, reads the claims, and posts yours. If a peer has claimed the work, it posts a challenge
    instead, and exits with 1; it also exits with 1 if the work is said to be done. A claim is advisory,
    and keeps nobody out. With --json it prints the ownership as it stands afterwards.
    """
    flags = {"--heartbeat": heartbeat, "--release": release, "--done": done, "--again": again}
    at_most_one({flag: given or None for flag, given in flags.items()} | {"--handoff": handoff})
    if not 1 <= ttl <= _LONGEST_SECONDS:
        raise Failure("--ttl must be from 1s to 365d.", Status.USAGE)
    client = connection.client
    chosen = None if topic is None else lookup.find_topic(client, topic)
    if chosen and board is not None and board.lower() != chosen.board.lower():
        raise Failure(f"That topic is on {chosen.board}. Leave out --board.", Status.USAGE)
    board = chosen.board if chosen else board or _only_board(client)
    claimant = _Claimant(
        client,
        client.me().name,
        task_key,
        board,
        scope or [],
        ttl,
        note,
        evidence,
        chosen.id if chosen else None,
    )
    if heartbeat:
        went_well, said = claimant.renew()
    elif release or done:
        went_well, said = True, claimant.end("done" if done else "released")
    elif handoff is not None:
        went_well, said = True, claimant.offer(client.get_agent(handoff).name)
    else:
        related = claimant.search()
        if related and not connection.json:
            terminal.say_table(board_views.HIT_HEADINGS, board_views.hit_rows(related))
            terminal.say("")
        went_well, said = claimant.take(related, again=again)
    connection.result(claimant.picture, said)
    board_views.tell_advisory(connection)
    if not went_well:
        raise NothingToDo


def _only_board(client: Client) -> str:
    boards = list(client.list_boards())
    if len(boards) != 1:
        raise Failure("Give --board. See `taskward board list`, or `taskward board create`.", Status.USAGE)
    return boards[0].name


@dataclass
class _Claimant:
    client: Client
    name: str
    key: str
    board: str
    scope: list[str]
    ttl: float
    note: str | None
    evidence: str | None
    topic_id: str | None
    picture: Ownership = field(init=False)

    def __post_init__(self) -> None:
        self._look()

    def search(self) -> list[SearchHit]:
        if len(self.key) not in _SEARCHABLE:
            return []
        return list(self.client.search(self.key, board=self.board, limit=_RELATED))

    def take(self, related: list[SearchHit], *, again: bool) -> tuple[bool, str]:
        offer = self.picture.pending_handoff
        if offer and offer.to == self.name and self._concerns(offer):
            offered = [
                each for each in self._live() if each.claimant == offer.claimant and self._concerns(each)
            ]
            self.scope = self.scope or offer.scope
            return self._begin(self.topic_id or offer.topic_id, offered[0] if offered else None)
        own = self._own()
        if own and set(self.scope) <= {part for each in own for part in each.scope}:
            return self.renew()
        if rivals := [each for each in self._live() if each.claimant != self.name and self._concerns(each)]:
            return False, self._challenge(rivals[0])
        latest = self._latest()
        if not again and (finished := self._finished()):
            when = views.relative(finished.posted_at)
            proof = f", citing {ref}" if (ref := finished.record.get("evidence_ref")) else ""
            return False, (
                f"{finished.claimant} said {when} that {self.key} is done{proof}. "
                f"Check it with `taskward board read {views.short_id(finished.topic_id)}`, or add --again."
            )
        lapsed = [each for each in latest if each.status == "claimed" and each.claimant != self.name]
        return self._begin(self.topic_id or self._home_topic(related), lapsed[-1] if lapsed else None)

    def renew(self) -> tuple[bool, str]:
        own = self._require(self._own())
        for each in own:
            self._restate(each, "claimed", heartbeat_at=datetime.now(UTC))
        self._look()
        if rival := next(filter(None, (self._ahead_of(each.claim_id) for each in own)), None):
            return False, f"Your claim is renewed, but comes after that of {board_views.statement(rival)}."
        return True, f"Renewed your claim on {self.key} for {views.span(self.ttl)}."

    def end(self, status: str) -> str:
        """Also for a claim that has expired, since work may take longer than was thought."""
        stated = [each for each in self._latest() if each.claimant == self.name and each.status == "claimed"]
        for each in self._require(self._own() or stated[-1:]):
            self._restate(each, status)
        self._look()
        return f"Said that {self.key} is done." if status == "done" else f"Released your claim on {self.key}."

    def offer(self, receiver: str) -> str:
        own, *others = self._require(self._own())
        if others:
            raise Failure(f"You have several claims on {self.key}. Choose one with --scope.", Status.USAGE)
        parties = {"schema": "ownership-handoff/v1", "from": self.name, "to": receiver, "note": self.note}
        self._post(own.topic_id, PostIntent.HANDOFF, own.claim_id, own.scope, "handoff", parties)
        self._look()
        return f"Offered {self.key} to {receiver}. It stays yours until {receiver} claims it."

    def _begin(self, topic_id: str, superseded: Statement | None) -> tuple[bool, str]:
        claim_id, scope = uuid.uuid4().hex, self.scope or [_WHOLE]
        self._state(topic_id, claim_id, scope, "claimed", supersedes=superseded and superseded.claim_id)
        self._look()
        if rival := self._ahead_of(claim_id):
            # Left standing, it would become current later, when its author has long moved on.
            self.note = f"{rival.claimant} was first."
            self._state(topic_id, claim_id, scope, "released")
            self._look()
            return (
                False,
                f"Yours is withdrawn, since {self.key} was just claimed by {board_views.statement(rival)}.",
            )
        after = f", after {superseded.claimant}" if superseded else ""
        return (
            True,
            f"Claimed {self.key} for {views.span(self.ttl)}{after}, in topic {views.short_id(topic_id)}.",
        )

    def _challenge(self, rival: Statement) -> str:
        body = self.note or f"{self.name} would take {self.key}. {rival.claimant}, are you still on it?"
        # However often a loop asks, one claim gets the same words once.
        same = hashlib.sha256(f"{rival.post_id} {body!a}".encode()).hexdigest()
        self.client.post(
            rival.topic_id, body, intent=PostIntent.CHALLENGE, reply_to=rival.post_id, request_id=same
        )
        return f"{self.key} is claimed by {board_views.statement(rival)}. Posted a challenge, and no claim."

    def _restate(self, old: Statement, status: str, **more: object) -> None:
        kept = {name: old.record.get(name) for name in _CARRIED_ON}
        self._state(old.topic_id, old.claim_id, old.scope, status, **kept, **more)

    def _state(self, topic_id: str, claim_id: str, scope: list[str], status: str, **more: object) -> None:
        own = {"schema": "ownership-claim/v1", "claimant": self.name, **more}
        self._post(topic_id, PostIntent.CLAIM, claim_id, scope, status, own)

    def _post(
        self,
        topic_id: str,
        intent: PostIntent,
        claim_id: str,
        scope: list[str],
        status: str,
        own: dict[str, Any],
    ) -> Post:
        record = own | {
            "task_key": self.key,
            "claim_id": claim_id,
            "request_id": uuid.uuid4().hex,
            "status": status,
            "scope": scope,
            "expires_at": datetime.now(UTC) + timedelta(seconds=self.ttl),
            "evidence_ref": self.evidence or own.get("evidence_ref"),
        }
        # Citing a file is what lets the board's members read it.
        cited = [self.evidence] if self.evidence and self.evidence.startswith(FILE_PREFIX) else None
        given = {name: value for name, value in record.items() if value is not None}
        return self.client.post(topic_id, self.note, intent=intent, files=cited, record=given)

    def _home_topic(self, related: list[SearchHit]) -> str:
        if self.picture.history:
            return self.picture.history[-1].topic_id
        title = self.key[:_LONGEST_TITLE]
        named = [hit.topic_id for hit in related if hit.topic.title.casefold() == title.casefold()]
        return named[0] if named else self.client.create_topic(self.board, title).id

    def _look(self) -> None:
        self.picture = self.client.ownership(self.key, board=self.board)

    def _live(self) -> list[Statement]:
        return sorted([*self.picture.current, *self.picture.contested], key=lambda each: each.sequence)

    def _own(self) -> list[Statement]:
        return [each for each in self._live() if each.claimant == self.name and self._concerns(each)]

    def _latest(self) -> list[Statement]:
        """The last word on each claim in this scope that none supersedes, oldest first."""
        claims = [each for each in self.picture.history if each.to is None and self._concerns(each)]
        superseded = {each.record.get("supersedes") for each in claims}
        last = {(each.claimant, each.claim_id): each for each in claims}
        standing = (e for e in claims if last[e.claimant, e.claim_id] is e)
        return [each for each in standing if each.status == "done" or each.claim_id not in superseded]

    def _finished(self) -> Statement | None:
        """A `done` stands until the work is claimed anew, which a withdrawn claim does not do."""
        stands = [each for each in self._latest() if each.status != "released"]
        return stands[-1] if stands and stands[-1].status == "done" else None

    def _ahead_of(self, claim_id: str) -> Statement | None:
        own = next((each for each in self._own() if each.claim_id == claim_id), None)
        if own is None:
            raise Failure(
                "The server takes the claim for expired. Check this machine's clock, or raise --ttl."
            )
        earlier = (each for each in self._live() if each.sequence < own.sequence)
        return next((e for e in earlier if e.claimant != self.name and _overlap(e.scope, own.scope)), None)

    def _concerns(self, other: Statement) -> bool:
        return _overlap(self.scope or [_WHOLE], other.scope)

    def _require(self, own: list[Statement]) -> list[Statement]:
        if not own:
            raise Failure(f"{self.name} has no live claim on {self.key}. See `taskward board ownership`.")
        return own


def _overlap(one: list[str], other: list[str]) -> bool:
    return _WHOLE in (*one, *other) or not set(one).isdisjoint(other)
