"""Posts, and what is derived from them: search results, and who claims a task key."""

from collections.abc import Sequence
from typing import Any, TypeGuard, TypeVar

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.boards import boards as rules
from taskward.domain.boards import ownership, records, warnings
from taskward.domain.boards.boards import NewPost, NewTopic, SearchRequest, StoredPost
from taskward.domain.boards.ownership import OwnershipRequest
from taskward.domain.boards.records import HandoffRecord, Record
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal, invalid
from taskward.repository.boards import boards
from taskward.repository.files import files as file_store
from taskward.repository.identity import directory
from taskward.services import files
from taskward.services.boards.boards import announce, create_topic, load_board, load_topic
from taskward.storage.transaction import Transaction
from taskward.wire import AdvisoryPage, Code, EventType, Kind, Role

WithRecord = TypeVar("WithRecord", wire.Post, wire.Statement)

# Each hit holds a whole post and its topic.
_MOST_HITS = 100


def _preload(tx: Transaction, posted: list[tuple[str, str, NewPost]]) -> None:
    topics = {each.id: each for each in boards.preload_topics(tx, [topic_id for _, topic_id, _ in posted])}
    boards.preload_posts(tx, (request.reply_to for _, _, request in posted if request.reply_to))
    requests, keys = [], []
    for name, topic_id, request in posted:
        # A record has not been checked yet, so its fields may be anything.
        record = request.record or {}
        if _is_text(request_id := request.request_id or record.get("request_id")):
            requests.append((name, request_id))
        if _is_text(task_key := record.get("task_key")) and topic_id in topics:
            keys.append((task_key, topics[topic_id].board))
    boards.preload_requests(tx, requests)
    boards.preload_statements(tx, keys)


def _is_text(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.isprintable()


@writes(
    Action.WRITE_BOARDS,
    prefetch={_preload: lambda caller, topic_id, request, *_, **__: [(caller.name, topic_id, request)]},
)
def add_post(tx: Transaction, caller: Caller, topic_id: str, request: NewPost, host: str) -> wire.Post:
    """`host` is where callers reach this server. It goes into a record, so that a copy names its origin."""
    topic, role = load_topic(tx, caller, topic_id)
    rules.require_role(caller, role, Role.CONTRIBUTOR, "post")
    fields = request.record_fields()
    record = None if fields is None else records.read_record(fields, caller.name)
    rules.refuse_tokens(body=request.body, record=fields, requestId=request.request_id)
    request_id, fingerprint = (
        request.request_id or (record.request_id if record else None),
        request.fingerprint(topic_id),
    )
    if request_id and (first := boards.post_requested_as(tx, caller.name, request_id)):
        if first.fingerprint != fingerprint:
            detail = "You used this request id for another post. Give each post, a heartbeat too, its own."
            raise Refusal(Code.IDEMPOTENCY_KEY_REUSED, detail)
        return _with_authority(tx, first.post, caller.name)
    answered = boards.get_post(tx, request.reply_to) if request.reply_to else None
    if request.reply_to and not (answered and answered.post.topic_id == topic_id):
        raise invalid("replyTo", "names no post of this topic")
    if request.files:
        file_store.cite_on_board(tx, files.citable(tx, caller, request.files, "files"), topic.board)
    post = wire.Post(
        id=new_id(tx.now),
        topic_id=topic_id,
        board=topic.board,
        sequence=tx.next_event_id,
        author=caller.name,
        request_id=request_id,
        intent=request.intent_with(record),
        body=request.body,
        reply_to=request.reply_to,
        files=request.files,
        record=fields and fields | {"source_host": host, "source_board": topic.board},
        authority_holds=None,
        created_at=tx.now,
    )
    if record:
        said = _statement(post, record)
        earlier = boards.statements(tx, caller, record.task_key, topic.board)
        found = warnings.about_record(post, said, earlier, lambda name: _may_post(tx, topic.board, name))
        post = replace(post, warnings=found)
        boards.add_post(tx, StoredPost(post, fingerprint, record.task_key, said))
    else:
        post = replace(post, warnings=warnings.about_words(post))
        boards.add_post(tx, StoredPost(post, fingerprint))
    announce(tx, caller, topic, EventType.POST_ADDED)
    return _with_authority(tx, post, caller.name)


@writes(Action.WRITE_BOARDS)
def add_first_post(
    tx: Transaction, caller: Caller, board: str, topic: NewTopic, request: NewPost, host: str
) -> wire.Post:
    """Creates a topic and its first post together, so that a refused post leaves no empty topic."""
    return add_post(tx, caller, create_topic(tx, caller, board, topic).id, request, host)


@reads(Action.READ_BOARDS)
def list_posts(
    tx: Transaction, caller: Caller, topic_id: str, request: PageRequest
) -> AdvisoryPage[wire.Post]:
    (after,) = cursors.numbers(request.cursor, 1) or (0,)
    entries, more = boards.post_page(tx, load_topic(tx, caller, topic_id)[0].id, after, request.limit)
    found = [_with_authority(tx, entry.post, entry.post.author) for entry in entries]
    # The last page has a cursor too, to follow the topic from.
    return AdvisoryPage(found, cursors.of_numbers([found[-1].sequence if found else after]), more)


@reads(Action.READ_BOARDS)
def search(tx: Transaction, caller: Caller, request: SearchRequest) -> AdvisoryPage[wire.SearchHit]:
    board = load_board(tx, caller, request.board).name if request.board else None
    return holding_all(tx, caller, [request.q], board, request)


def holding_all(
    tx: Transaction, caller: Caller, texts: Sequence[str], board: str | None, request: PageRequest
) -> AdvisoryPage[wire.SearchHit]:
    (before,) = cursors.numbers(request.cursor, 1) or (None,)
    limit = min(request.limit, _MOST_HITS)
    found, stopped_at = boards.find(tx, caller, texts, board, before, limit + 1)
    hits = [_hit(tx, caller, *ids) for ids in found]
    if stopped_at is not None and len(hits) <= limit:
        return cursors.advisory(cursors.page_by_numbers(hits, [stopped_at]))
    return cursors.advisory(cursors.page_by_number(hits, limit, lambda hit: hit.sequence, lambda hit: hit))


@reads(Action.READ_BOARDS)
def get_ownership(tx: Transaction, caller: Caller, request: OwnershipRequest) -> wire.Ownership:
    board = load_board(tx, caller, request.board).name if request.board else None
    said = (
        _with_authority(tx, each, each.claimant)
        for each in boards.statements(tx, caller, request.task_key, board)
    )
    return ownership.picture(request.task_key, said, tx.now)


def _hit(tx: Transaction, caller: Caller, topic_id: str, post_id: str | None) -> wire.SearchHit:
    topic, _ = load_topic(tx, caller, topic_id)
    entry = boards.get_post(tx, post_id) if post_id else None
    post = _with_authority(tx, entry.post, entry.post.author) if entry else None
    found = post or topic
    return wire.SearchHit(
        "post" if post else "topic", found.id, topic.board, topic.id, found.sequence, topic, post
    )


def _may_post(tx: Transaction, board: str, name: str) -> bool:
    agent = directory.get_agent(tx, name)
    if agent is None or not agent.active:
        return False
    return agent.kind is Kind.OPERATOR or rules.at_least(boards.role_of(tx, board, name), Role.CONTRIBUTOR)


def _with_authority(tx: Transaction, item: WithRecord, author: str) -> WithRecord:
    named = records.named_role(item.record.get("authority_ref")) if item.record else None
    if named is None:
        return item
    board, role = named
    return replace(item, authority_holds=rules.at_least(boards.role_of(tx, board, author), role))


def _statement(post: wire.Post, record: Record) -> wire.Statement:
    fields: dict[str, Any] = post.record or {}
    return wire.Statement(
        claim_id=record.claim_id,
        claimant=record.claimant,
        to=record.to if isinstance(record, HandoffRecord) else None,
        status=record.status,
        scope=record.scope,
        expires_at=record.expires_at,
        sequence=post.sequence,
        post_id=post.id,
        topic_id=post.topic_id,
        board=post.board,
        posted_at=post.created_at,
        authority_holds=None,
        record=fields,
    )
