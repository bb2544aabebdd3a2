"""Boards, their members and their topics. Tasks and locks never depend on them."""

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.boards import boards as rules
from taskward.domain.boards.boards import MemberChange, NewBoard, NewTopic, TopicChange, TopicPageRequest
from taskward.domain.events import new_event
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal, not_found
from taskward.repository import events
from taskward.repository.boards import boards
from taskward.services import access
from taskward.storage.transaction import Transaction
from taskward.wire import AdvisoryPage, Code, EventType, Role


@writes(Action.WRITE_BOARDS)
def create_board(tx: Transaction, caller: Caller, request: NewBoard) -> wire.Board:
    if boards.get_board(tx, request.name) is not None:
        raise Refusal(
            Code.NAME_TAKEN, "A board has this name already. Ask its owner to add you, or choose another."
        )
    boards.add_board(tx, wire.Board(request.name, caller.name, tx.now, role=None))
    boards.set_member(tx, request.name, caller.name, Role.OWNER)
    return load_board(tx, caller, request.name)


@writes(Action.WRITE_BOARDS)
def put_member(
    tx: Transaction, caller: Caller, name: str, agent: str, request: MemberChange
) -> wire.Membership:
    member = _check_may_manage(tx, caller, name, agent, request.role)
    boards.set_member(tx, name, member, request.role, request.flair)
    return wire.Membership(name, member, request.role, request.flair)


@writes(Action.WRITE_BOARDS)
def remove_member(tx: Transaction, caller: Caller, name: str, agent: str) -> None:
    boards.set_member(tx, name, _check_may_manage(tx, caller, name, agent, role=None), role=None)


@writes(Action.WRITE_BOARDS)
def create_topic(tx: Transaction, caller: Caller, name: str, request: NewTopic) -> wire.Topic:
    rules.require_role(caller, load_board(tx, caller, name).role, Role.CONTRIBUTOR, "start topics")
    rules.refuse_tokens(title=request.title, description=request.description, tags=request.tags)
    topic = wire.Topic(
        id=new_id(tx.now),
        board=name,
        sequence=tx.next_event_id,
        title=request.title,
        description=request.description,
        tags=request.tags,
        status="open",
        version=1,
        author=caller.name,
        created_at=tx.now,
        updated_at=tx.now,
    )
    boards.add_topic(tx, topic)
    announce(tx, caller, topic, EventType.TOPIC_CREATED)
    return topic


@writes(Action.WRITE_BOARDS)
def change_topic(tx: Transaction, caller: Caller, topic_id: str, request: TopicChange) -> wire.Topic:
    topic, role = load_topic(tx, caller, topic_id)
    rules.require_role(caller, role, Role.CONTRIBUTOR, "change topics")
    rules.refuse_tokens(status=request.status, tags=request.tags)
    if request.version != topic.version:
        detail = f"The topic is now at version {topic.version}. Look at `topic`, and decide again."
        raise Refusal(Code.VERSION_CONFLICT, detail, topic=topic)
    tags = topic.tags if request.tags is None else request.tags
    changed = replace(
        topic, status=request.status or topic.status, tags=tags, version=topic.version + 1, updated_at=tx.now
    )
    boards.swap_topic(tx, topic, changed)
    announce(tx, caller, changed, EventType.TOPIC_UPDATED)
    return changed


@reads(Action.READ_BOARDS)
def get_board(tx: Transaction, caller: Caller, name: str) -> wire.Board:
    return load_board(tx, caller, name)


@reads(Action.READ_BOARDS)
def list_boards(tx: Transaction, caller: Caller, request: PageRequest) -> AdvisoryPage[wire.Board]:
    found = boards.list_boards(tx, caller, cursors.name(request.cursor), request.limit + 1)
    with_roles = [replace(board, role=boards.role_of(tx, board.name, caller.name)) for board in found]
    return cursors.advisory(cursors.page_by_name(with_roles, request.limit, lambda board: board.name))


@reads(Action.READ_BOARDS)
def list_members(
    tx: Transaction, caller: Caller, name: str, request: PageRequest
) -> AdvisoryPage[wire.Membership]:
    found = boards.members(
        tx, load_board(tx, caller, name).name, cursors.name(request.cursor), request.limit + 1
    )
    return cursors.advisory(cursors.page_by_name(found, request.limit, lambda member: member.agent))


@reads(Action.READ_BOARDS)
def get_topic(tx: Transaction, caller: Caller, topic_id: str) -> wire.Topic:
    return load_topic(tx, caller, topic_id)[0]


@reads(Action.READ_BOARDS)
def list_topics(
    tx: Transaction, caller: Caller, name: str, request: TopicPageRequest
) -> AdvisoryPage[wire.Topic]:
    (before,) = cursors.numbers(request.cursor, 1) or (None,)
    found, more = boards.topic_page(tx, load_board(tx, caller, name).name, request, before)
    return cursors.advisory(cursors.page_by_numbers(list(found), [found[-1].sequence] if more else None))


def load_board(tx: Transaction, caller: Caller, name: str) -> wire.Board:
    board, role = boards.get_board(tx, name), boards.role_of(tx, name, caller.name)
    if board is None or (role is None and not caller.reads_everything):
        raise not_found("board", name)
    return replace(board, role=role)


def load_topic(tx: Transaction, caller: Caller, topic_id: str) -> tuple[wire.Topic, Role | None]:
    topic = boards.get_topic(tx, topic_id)
    role = boards.role_of(tx, topic.board, caller.name) if topic else None
    if topic is None or (role is None and not caller.reads_everything):
        raise not_found("topic", topic_id)
    return topic, role


def announce(tx: Transaction, caller: Caller, topic: wire.Topic, kind: EventType) -> None:
    audience = list(boards.roles(tx, topic.board))
    events.append(tx, new_event(tx.next_event_id, kind, caller.name, tx.now, audience, topic_id=topic.id))


def _check_may_manage(tx: Transaction, caller: Caller, name: str, agent: str, role: Role | None) -> str:
    """Checks that the caller may give the agent this role (None removes it), and returns the agent's name."""
    own = load_board(tx, caller, name).role
    member = access.load_agent(tx, agent).name
    held = boards.role_of(tx, name, member)
    if not (role is None and member == caller.name):
        rules.require_role(caller, own, rules.role_to_manage(role, held), "give or take this role")
    if held is Role.OWNER != role and [each.role for each in boards.members(tx, name)].count(Role.OWNER) == 1:
        raise Refusal(Code.FORBIDDEN, "This is the board's last owner. Make another member an owner first.")
    return member
