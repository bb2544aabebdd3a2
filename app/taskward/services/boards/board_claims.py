"""A claim on the board in one call. It reads and posts in one transaction, so only one claimant wins."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain.boards.boards import NewPost, NewTopic, SearchRequest, TopicPageRequest
from taskward.domain.boards.ownership import BoardClaim, OwnershipRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import invalid
from taskward.repository.boards import boards as board_store
from taskward.services.boards import boards, posts
from taskward.storage.transaction import Transaction
from taskward.wire import board_claims as claiming
from taskward.wire.board_claims import Begin, Challenge, Claimant, Draft, Leave, Renew
from taskward.wire.shapes import Shape

Standing = Literal["held", "behind", "challenged", "said_done", "offered", "ended", "part_ended"]

# Only the latest records are returned, because an idempotency key stores the whole reply.
_LATEST = 5


class Stated(Shape, frozen=True):
    standing: Standing
    picture: wire.Ownership
    warnings: list[wire.FieldError] = []


@reads(Action.READ_BOARDS)
def find_topic(tx: Transaction, caller: Caller, request: BoardClaim) -> str | None:
    """Finds the topic that is named after the key.

    It is a separate read, to keep the search out of the write.
    """
    if not claiming.can_search_for(request.task_key):
        return None
    hits = posts.search(tx, caller, SearchRequest(q=claiming.title_of(request.task_key), board=request.board))
    found = claiming.topic_among((hit.topic for hit in hits.items), request.task_key)
    if found is None and hits.has_more:
        # A short key such as `7` is in so many texts that they crowd out its topic.
        return claiming.topic_among(_topics(tx, caller, request.board), request.task_key)
    return found


def _preload(tx: Transaction, stated: list[tuple[BoardClaim, str | None]]) -> None:
    board_store.preload_boards(tx, {request.board for request, _ in stated})
    board_store.preload_topics(tx, [topic_id for _, topic_id in stated if topic_id])
    board_store.preload_statements(tx, ((request.task_key, request.board) for request, _ in stated))


@writes(Action.WRITE_BOARDS, prefetch={_preload: lambda caller, request, topic_id, *_: [(request, topic_id)]})
def state_claim(
    tx: Transaction, caller: Caller, request: BoardClaim, own_topic_id: str | None, host: str
) -> Stated:
    asked = OwnershipRequest(task_key=request.task_key, board=request.board)
    me = Claimant(
        caller.name, request.task_key, request.scope, request.ttl_seconds, request.note, request.evidence
    )
    standing, drafts = _decide(tx, me, request, posts.get_ownership(tx, caller, asked))
    warnings = []
    if standing in ("offered", "ended", "part_ended") and (rest := me.left_out_of(d for _, d in drafts)):
        warnings.append(wire.FieldError("scope", f"goes beyond your claim, so {', '.join(rest)} is left out"))
    for topic_id, draft in drafts:
        if (topic_id := topic_id or own_topic_id) is None:
            named = NewTopic.parse({"title": claiming.title_of(request.task_key)})
            topic_id = boards.create_topic(tx, caller, request.board, named).id
        post = NewPost.parse(draft)
        if post.record and not post.request_id:
            board_store.note_unused(tx, caller.name, post.record["request_id"])
        warnings += posts.add_post(tx, caller, topic_id, post, host).warnings
    after = posts.get_ownership(tx, caller, asked)
    if standing == "held" and any(me.rival_ahead(after, each) for each in me.own(after)):
        standing = "behind"
    return Stated(standing, replace(after, history=after.history[-_LATEST:]), warnings)


def _topics(tx: Transaction, caller: Caller, board: str) -> Iterator[wire.Topic]:
    cursor, more = None, True
    while more:
        page = boards.list_topics(tx, caller, board, TopicPageRequest(cursor=cursor, limit=500))
        yield from page.items
        cursor, more = page.next_cursor, page.has_more


def _named(me: Claimant, own: list[wire.Statement]) -> list[wire.Statement]:
    if not own:
        raise invalid("taskKey", "has no live claim of yours on this board; claim it first")
    if not (named := [each for each in own if me.part_of(each)]):
        raise invalid("scope", "can't divide your claim on `work:all`; leave it out to mean all of the work")
    return named


def _decide(
    tx: Transaction, me: Claimant, request: BoardClaim, picture: wire.Ownership
) -> tuple[Standing, list[tuple[str | None, Draft]]]:
    """The caller's standing after this step, and the posts to make, each with its topic."""
    if request.status in ("released", "done"):
        own = _named(me, me.to_end(picture))
        whole = all(me.part_of(each) == each.scope for each in own)
        endings = [me.ending(each, request.status, tx.now, request.to) for each in own]
        return "ended" if whole else "part_ended", [
            (e.topic_id, d) for e, d in zip(own, endings, strict=True)
        ]
    if request.to is not None:
        if request.status == "claimed" and not me.own(picture):
            raise invalid(
                "to", "offers a live claim of yours, and you have none; claim it without `to` first"
            )
        offered, *others = _named(me, me.own(picture))
        if others:
            raise invalid("scope", "is required, to choose among your claims on this key")
        return "offered", [(offered.topic_id, me.offer(offered, request.to, tx.now))]
    if request.status == "handoff":
        raise invalid("to", "is required for a handoff")
    match move := me.next_move(picture, again=request.again):
        case Begin():
            return "held", [(move.topic_id, me.first(move, tx.now))]
        case Renew(own):
            return "held", [(each.topic_id, me.renewal(each, tx.now)) for each in own]
        case Challenge(rival):
            return "challenged", [(rival.topic_id, me.challenge(rival))]
        case Leave():
            return "said_done", []
