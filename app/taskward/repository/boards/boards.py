"""Boards, their members, topics and posts, and the search over them."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from taskward import wire
from taskward.domain.boards.boards import StoredPost, TopicPageRequest, searchable
from taskward.domain.content import fold
from taskward.domain.fields import CONTROL
from taskward.domain.identity.caller import Caller
from taskward.domain.limits import GROUP_BYTES
from taskward.repository.boards.tables import board_members, boards, posts, search, topics
from taskward.storage.conditions import Condition, equal_where_given, starts_or_ends_with
from taskward.storage.dialects import Row, among
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction

# By board, and then by member in the order of their names.
_ROLES = RowCache[str, dict[str, wire.Role]](board_members)
_ROLES_BY_BOARDS = sa.select(*board_members.c["board", "agent", "role"]).where(among(board_members.c.board))
# By `request_key`, the id of its post. It is a list, which is empty for a key that is unused.
_REQUESTED = RowCache[str, list[str]](posts)
_INDEX = RowWrite(search)
_FIRST_RECORDS, _LATER_RECORDS = 500, 10_000
_WEIGHTS = (
    sa.select(posts.c.task_key, sa.func.count(), sa.func.sum(posts.c.size))
    .where(among(posts.c.task_key))
    .group_by(posts.c.task_key)
)
# The index holds runs of three characters. A shorter query reads the texts, this many for each page.
_SHORTEST_INDEXED = 3
_MOST_SCANNED = 200_000


@dataclass
class _Said:
    """The records on one key of one board, as far as they have been read."""

    statements: list[wire.Statement] = field(default_factory=list)
    through: int = 0
    whole: bool = False


# By a task key's digest and a board.
_SAID = RowCache[tuple[str, str], _Said](posts)


def _digest(task_key: str) -> str:
    """A task key can be any text, even text that a column can't hold or index, so its hash is stored."""
    return hashlib.sha256(task_key.encode()).hexdigest()


def _topic_columns(topic: wire.Topic) -> Row:
    return {"seq": topic.sequence, "id": topic.id, "board": topic.board, "status": topic.status}


def _post_columns(entry: StoredPost) -> Row:
    post = entry.post
    return {
        "seq": post.sequence,
        "id": post.id,
        "topic_id": post.topic_id,
        "board": post.board,
        "request_key": post.request_id and f"{post.author} {post.request_id}",
        "task_key": entry.task_key and _digest(entry.task_key),
    }


_BOARDS = Documents(boards, wire.Board, lambda board: {"id": board.name})
_TOPICS = Documents(topics, wire.Topic, _topic_columns)
_POSTS = Documents(posts, StoredPost, _post_columns)


def get_board(tx: Transaction, name: str) -> wire.Board | None:
    return _BOARDS.get(tx, name)


def add_board(tx: Transaction, board: wire.Board) -> None:
    _BOARDS.insert(tx, board)


def list_boards(tx: Transaction, caller: Caller, after: str | None, limit: int) -> Sequence[wire.Board]:
    return _BOARDS.find(tx, [boards.c.id > (after or ""), _readable(caller, boards.c.id)], boards.c.id, limit)


def roles(tx: Transaction, board: str) -> dict[str, wire.Role]:
    _preload_roles(tx, [board])
    return _ROLES.entries(tx).get(board, {})


def role_of(tx: Transaction, board: str, agent: str) -> wire.Role | None:
    return roles(tx, board).get(agent)


def _preload_roles(tx: Transaction, names: Iterable[str]) -> None:
    known = _ROLES.entries(tx)
    unread: dict[str, dict[str, wire.Role]] = {
        each: {} for each in names if each not in known and not CONTROL.search(each)
    }
    for board, agent, role in sorted(_ROLES.fetch_among(tx, _ROLES_BY_BOARDS, unread)):
        unread[board][agent] = wire.Role(role)
    known.update(unread)


def preload_topics(tx: Transaction, topic_ids: Collection[str]) -> list[wire.Topic]:
    """Reads their boards' members too, and returns those that it found."""
    _TOPICS.preload(tx, topic_ids)
    found = _TOPICS.already_read(tx, topic_ids)
    _preload_roles(tx, (topic.board for topic in found))
    return found


def preload_posts(tx: Transaction, post_ids: Iterable[str]) -> None:
    _POSTS.preload(tx, post_ids)


def preload_requests(tx: Transaction, requests: Iterable[tuple[str, str]]) -> None:
    """Takes pairs of an author and a request id."""
    known = _REQUESTED.entries(tx)
    keys = {f"{author} {request_id}" for author, request_id in requests}
    known.update(_POSTS.preload_by(tx, posts.c.request_key, keys.difference(known)))


def members(
    tx: Transaction, board: str, after: str | None = None, limit: int | None = None
) -> list[wire.Membership]:
    later = sa.select(board_members).filter_by(board=board).where(board_members.c.agent > (after or ""))
    rows = tx.query(later.order_by(board_members.c.agent).limit(limit))
    return [wire.Membership(board, row.agent, wire.Role(row.role), row.flair) for row in rows]


def set_member(
    tx: Transaction, board: str, agent: str, role: wire.Role | None, flair: str | None = None
) -> None:
    tx.execute(board_members.delete().filter_by(board=board, agent=agent))
    if role is not None:
        tx.execute(board_members.insert().values(board=board, agent=agent, role=role.value, flair=flair))


def get_topic(tx: Transaction, topic_id: str) -> wire.Topic | None:
    return _TOPICS.get(tx, topic_id)


def add_topic(tx: Transaction, topic: wire.Topic) -> None:
    _TOPICS.insert(tx, topic)
    text = searchable(topic.title, topic.description)
    _index(tx, topic.sequence, topic.board, topic.id, text, post_id=None)


def swap_topic(tx: Transaction, old: wire.Topic, new: wire.Topic) -> None:
    _TOPICS.swap(tx, old, new)


def topic_page(
    tx: Transaction, board: str, wanted: TopicPageRequest, before: int | None
) -> tuple[Sequence[wire.Topic], bool]:
    conditions = equal_where_given(topics, board=board, status=wanted.status)
    if before is not None:
        conditions.append(topics.c.seq < before)
    if wanted.short_id:
        conditions.append(starts_or_ends_with(topics.c.id, wanted.short_id))
    return _TOPICS.page(tx, conditions, topics.c.seq.desc(), wanted.limit)


def get_post(tx: Transaction, post_id: str) -> StoredPost | None:
    return _POSTS.get(tx, post_id)


def note_unused(tx: Transaction, author: str, request_id: str) -> None:
    """For a request id that the server has just made up, so that `post_requested_as` need not ask."""
    _REQUESTED.entries(tx).setdefault(f"{author} {request_id}", [])


def preload_boards(tx: Transaction, names: Collection[str]) -> None:
    _BOARDS.preload(tx, names)
    _preload_roles(tx, names)


def post_requested_as(tx: Transaction, author: str, request_id: str) -> StoredPost | None:
    preload_requests(tx, [(author, request_id)])
    return next(
        (get_post(tx, each) for each in _REQUESTED.entries(tx).get(f"{author} {request_id}", ())), None
    )


def add_post(tx: Transaction, entry: StoredPost) -> None:
    post = entry.post
    _POSTS.insert(tx, entry)
    said = _SAID.entries(tx).get((_digest(entry.task_key), post.board)) if entry.task_key else None
    if said and said.whole and entry.statement:
        said.statements.append(entry.statement)
    if post.request_id:
        _REQUESTED.entries(tx)[f"{post.author} {post.request_id}"] = [post.id]
    _index(tx, post.sequence, post.board, post.topic_id, searchable(post.body, post.record), post_id=post.id)


def post_page(tx: Transaction, topic_id: str, after: int, limit: int) -> tuple[Sequence[StoredPost], bool]:
    return _POSTS.page(tx, [posts.c.topic_id == topic_id, posts.c.seq > after], posts.c.seq, limit)


def posts_before(
    tx: Transaction, topic_id: str, before: int | None, limit: int
) -> tuple[Sequence[StoredPost], bool]:
    """Newest first, and whether there are older ones."""
    older = [] if before is None else [posts.c.seq < before]
    return _POSTS.page(tx, [posts.c.topic_id == topic_id, *older], posts.c.seq.desc(), limit)


def statements(tx: Transaction, caller: Caller, task_key: str, board: str | None) -> Iterator[wire.Statement]:
    """Oldest first. A write reads each record of one board once, however often it asks."""
    about = [
        *equal_where_given(posts, task_key=_digest(task_key), board=board),
        _readable(caller, posts.c.board),
    ]
    said = _Said()
    if tx.writable and board is not None and (caller.reads_everything or role_of(tx, board, caller.name)):
        said = _SAID.entries(tx).setdefault((_digest(task_key), board), said)
    yield from said.statements
    while not said.whole:
        # The first page is all that a plain claim reads.
        limit = _LATER_RECORDS if said.through else _FIRST_RECORDS
        entries, more = _POSTS.page(tx, [*about, posts.c.seq > said.through], posts.c.seq, limit)
        said.whole = not more
        said.through = entries[-1].post.sequence if entries else said.through
        said.statements += (later := [entry.statement for entry in entries if entry.statement])
        yield from later


def preload_statements(tx: Transaction, wanted: Iterable[tuple[str, str]]) -> None:
    """Takes pairs of a task key and a board. It reads the records of the keys that have few."""
    known = _SAID.entries(tx)
    unread = {(_digest(task_key), board) for task_key, board in wanted}.difference(known)
    if len(unread) < 2:
        return
    few, room = {digest for digest, _ in unread}, GROUP_BYTES
    for digest, count, size in tx.query_among(_WEIGHTS, few):
        if count > _FIRST_RECORDS or (room := room - size) < 0:
            few.remove(digest)
    for digest, post_ids in _POSTS.preload_by(tx, posts.c.task_key, few).items():
        entries = sorted(_POSTS.already_read(tx, post_ids), key=lambda entry: entry.post.sequence)
        if len(entries) < len(post_ids):
            continue  # One is damaged, which must fail only the requests that read it.
        for board in (board for each, board in unread if each == digest):
            own = [entry.statement for entry in entries if entry.statement and entry.post.board == board]
            known[digest, board] = _Said(own, whole=True)


def find(
    tx: Transaction, caller: Caller, texts: Sequence[str], board: str | None, before: int | None, limit: int
) -> tuple[list[tuple[str, str | None]], int | None]:
    """The topic and the post of whatever holds all the texts, newest first, and the oldest sequence read if
    not all were. The index finds the longest text, and each match is then read for the others.
    """
    needle, *others = sorted(map(fold, texts), key=len, reverse=True)
    source, matches, order = tx.dialect.matching(search, needle)
    conditions = [matches, _readable(caller, search.c.board), *equal_where_given(search, board=board)]
    conditions += [search.c.text.contains(other, autoescape=True) for other in others]
    if before is not None:
        conditions.append(order < before)
    oldest = _end_of_scan(tx, before) if others or len(needle) < _SHORTEST_INDEXED else None
    if oldest is not None:
        conditions.append(order >= oldest)
    hits = sa.select(search.c.topic_id, search.c.post_id).select_from(source).where(*conditions)
    return [tuple(row) for row in tx.query(hits.order_by(order.desc()).limit(limit))], oldest


def _end_of_scan(tx: Transaction, before: int | None) -> int | None:
    older = sa.select(search.c.seq).where(sa.true() if before is None else search.c.seq < before)
    rows = tx.query(older.order_by(search.c.seq.desc()).offset(_MOST_SCANNED - 1).limit(2))
    return int(rows[0].seq) if len(rows) == 2 else None


def _index(tx: Transaction, seq: int, board: str, topic_id: str, text: str, *, post_id: str | None) -> None:
    tx.stage(_INDEX, {"seq": seq, "board": board, "topic_id": topic_id, "post_id": post_id, "text": text})


def _readable(caller: Caller, board: sa.ColumnElement[str]) -> Condition:
    joined = sa.select(board_members.c.board).where(board_members.c.agent == caller.name)
    return sa.true() if caller.reads_everything else board.in_(joined)
