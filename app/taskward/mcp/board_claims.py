"""A claim on the board in one call. It reads and posts in one transaction, so only one claimant wins."""

import hashlib
from datetime import timedelta
from typing import Annotated, Any, Final, Literal

from msgspec.structs import replace
from pydantic import Field

from taskward import wire
from taskward.domain import records
from taskward.domain.authority import Action
from taskward.domain.boards import (
    LONGEST_QUERY,
    SHORTEST_QUERY,
    NewPost,
    NewTopic,
    SearchRequest,
)
from taskward.domain.fields import CONTROL, Flag, Label, Name, Request
from taskward.domain.identity import Caller
from taskward.domain.ids import new_id
from taskward.domain.ownership import OwnershipRequest
from taskward.domain.refusals import invalid
from taskward.mcp import replies
from taskward.mcp.replies import Reply
from taskward.repository.transaction import Transaction
from taskward.routers.exchange import Exchange
from taskward.services import boards, posts
from taskward.services.service import writes
from taskward.wire import PostIntent, Statement
from taskward.wire.shapes import Shape

# The scope of a claim that names none. As on the command line, it overlaps every other.
_WHOLE: Final = "work:all"
_STATEMENT: Final = ("claimant", "to", "status", "scope", "expiresAt", "topicId", "postedAt")
_LATEST: Final = 5


class BoardClaim(Request):
    board: Label
    task_key: records.TaskKey
    status: Literal["claimed", "released", "done", "handoff"] = "claimed"
    scope: Annotated[list[Label], Field(max_length=100)] = []
    ttl_seconds: Annotated[float, Field(ge=1, le=365 * 24 * 3600)] = 3600
    note: records.Text | None = None
    evidence: records.Text | None = None
    to: Name | None = None
    again: Flag = False

    @property
    def title(self) -> str:
        return self.task_key[:LONGEST_QUERY]

    def concerns(self, other: Statement) -> bool:
        return not self.scope or _WHOLE in (*self.scope, *other.scope) or bool({*self.scope} & {*other.scope})


class Outcome(Shape, frozen=True):
    yours: bool
    advice: str
    picture: wire.Ownership


def shown(picture: wire.Ownership) -> Reply:
    def brief(statements: list[Statement]) -> list[Reply]:
        return [
            Reply(replies.fields(each, *_STATEMENT), **({"evidence": ref} if ref else {}))
            for each in statements
            for ref in [each.record.get("evidence_ref")]
        ]

    parts = {
        "contested": picture.contested,
        "pendingHandoff": [picture.pending_handoff] if picture.pending_handoff else [],
        "latest": [] if picture.current else picture.history[-_LATEST:],
    }
    rest = {name: brief(part) for name, part in parts.items() if part}
    return Reply(advisory=True, current=brief(picture.current), **rest)


async def find_topic(http: Exchange, request: BoardClaim) -> str | None:
    """A topic that is named after the key. The search is made here, to keep it out of the write."""
    if len(request.title) < SHORTEST_QUERY or CONTROL.search(request.title):
        return None
    hits = await http.run(posts.search, SearchRequest(q=request.title, board=request.board))
    return next((hit.topic_id for hit in hits.items if hit.topic.title == request.title), None)


@writes(Action.WRITE_BOARDS)
def state(tx: Transaction, caller: Caller, request: BoardClaim, topic_id: str | None, host: str) -> Outcome:
    asked = OwnershipRequest(task_key=request.task_key, board=request.board)
    picture = posts.get_ownership(tx, caller, asked)
    live = [each for each in (*picture.current, *picture.contested) if request.concerns(each)]
    last = {(each.claimant, each.claim_id): each for each in picture.history if each.status != "handoff"}
    standing = [each for each in picture.history if each in last.values() and request.concerns(each)]
    standing = [each for each in standing if each.status != "released"]
    own = [each for each in live if each.claimant == caller.name]
    rivals = [each for each in live if each.claimant != caller.name]

    def post(topic: str | None, claim_id: str, scope: list[str], **more: Any) -> None:
        record = _record(tx, caller, request, claim_id, scope, more)
        topic = (
            topic
            or boards.create_topic(tx, caller, request.board, NewTopic.parse({"title": request.title})).id
        )
        posts.add_post(tx, caller, topic, NewPost(body=request.note, record=record), host)

    def outcome(advice: str, *, yours: bool) -> Outcome:
        after = posts.get_ownership(tx, caller, asked)
        return Outcome(yours, advice, replace(after, history=after.history[-_LATEST:]))

    if request.status != "claimed":
        # Also a claim that has expired, since work may take longer than was thought.
        lapsed = [each for each in standing if each.claimant == caller.name and each.status == "claimed"]
        if not (own or lapsed):
            raise invalid("taskKey", "has no claim of yours on this board; claim it first")
        for each in own or lapsed[-1:]:
            post(each.topic_id, each.claim_id, each.scope)
        offered = request.status == "handoff"
        return outcome("It stays yours until it is claimed." if offered else "Peers are told.", yours=offered)

    offer = picture.pending_handoff
    if offer and offer.to == caller.name and request.concerns(offer):
        post(offer.topic_id, new_id(tx.now), request.scope or offer.scope, supersedes=offer.claim_id)
    elif own and {*request.scope} <= {part for each in own for part in each.scope}:
        for each in own:
            post(each.topic_id, each.claim_id, each.scope, heartbeat_at=tx.now.isoformat())
        if any(rival.sequence < each.sequence for rival in rivals for each in own):
            return outcome("Your claim is renewed, but a peer's comes first. Agree with it.", yours=False)
    elif rivals:
        posts.add_post(tx, caller, rivals[0].topic_id, _challenge(caller, request, rivals[0]), host)
        return outcome(
            f"{rivals[0].claimant} is on it, and was asked if that holds. Do other work.", yours=False
        )
    elif standing and standing[-1].status == "done" and not request.again:
        return outcome(
            "It is said to be done. Check that, and if it is not, claim with `again`.", yours=False
        )
    else:
        before = standing[-1].claim_id if standing and standing[-1].status == "claimed" else None
        home = picture.history[-1].topic_id if picture.history else topic_id
        post(home, new_id(tx.now), request.scope or [_WHOLE], supersedes=before)
    return outcome("Go ahead. Call this again before it expires, and with `done` at the end.", yours=True)


def _record(
    tx: Transaction,
    caller: Caller,
    request: BoardClaim,
    claim_id: str,
    scope: list[str],
    more: dict[str, Any],
) -> dict[str, Any]:
    if request.status == "handoff":
        parties = {"schema": records.HANDOFF, "from": caller.name, "to": request.to}
    else:
        parties = {"schema": records.CLAIM, "claimant": caller.name}
    record = {
        **parties,
        "task_key": request.task_key,
        "claim_id": claim_id,
        "request_id": new_id(tx.now),
        "status": request.status,
        "scope": scope,
        "expires_at": (tx.now + timedelta(seconds=request.ttl_seconds)).isoformat(),
        "evidence_ref": request.evidence,
        **more,
    }
    return {name: value for name, value in record.items() if value is not None}


def _challenge(caller: Caller, request: BoardClaim, rival: Statement) -> NewPost:
    body = request.note or f"{caller.name} would take {request.task_key}. {rival.claimant}, are you on it?"
    # However often a model asks, one claim gets the same words once.
    same = hashlib.sha256(f"mcp {rival.post_id} {body}".encode()).hexdigest()
    return NewPost(body=body, intent=PostIntent.CHALLENGE, reply_to=rival.post_id, request_id=same)
