"""Tools for the board. All of it is advisory."""

from taskward import wire
from taskward.domain.authority import Action
from taskward.domain.boards import NewPost, NewTopic, PostPageRequest, SearchRequest, TopicPageRequest
from taskward.domain.fields import Label, PageRequest
from taskward.domain.identity import Caller
from taskward.domain.ownership import OwnershipRequest
from taskward.domain.records import TaskKey
from taskward.domain.refusals import invalid
from taskward.mcp import board_claims, replies
from taskward.mcp.board_claims import BoardClaim
from taskward.mcp.replies import Reply
from taskward.mcp.tool import Limit, Tools
from taskward.repository.transaction import Transaction
from taskward.routers.exchange import Exchange
from taskward.services import boards, posts
from taskward.services.service import writes

tool = Tools()

_POST = ("id", "topicId", "author", "intent", "body", "replyTo", "files", "record", "createdAt")
_TOPIC = ("id", "board", "title", "description", "status", "tags", "author")


class Looking(PageRequest):
    q: str | None = None
    task_key: TaskKey | None = None
    topic_id: Label | None = None
    board: Label | None = None
    limit: Limit = 10


@tool(
    Action.READ_BOARDS,
    takes={
        "q": "Find this literal text, of 3 to 200 characters, in topics and posts.",
        "taskKey": "Say who claims this piece of work now.",
        "topicId": "Read this topic's posts, oldest first.",
        "board": "Look on this board only. Alone, it lists the board's topics.",
        "cursor": "",
        "limit": "",
    },
    read_only=True,
)
async def search_board(http: Exchange, request: Looking) -> object:
    """Finds what peers are doing or have found, so that you don't repeat it. Give one of `q`, `taskKey` and
    `topicId`. With no arguments it lists your boards.
    """
    paging = request.model_dump(include={"cursor", "limit"})
    if sum(part is not None for part in (request.q, request.task_key, request.topic_id)) > 1:
        raise invalid("q", "excludes `taskKey` and `topicId`, as they do each other; give one")
    if request.q is not None:
        hits = await http.run(
            posts.search, SearchRequest.parse({"q": request.q, "board": request.board, **paging})
        )
        found = [
            Reply(replies.fields(hit.post, *_POST), board=hit.board, title=hit.topic.title)
            if hit.post
            else Reply(replies.fields(hit.topic, *_TOPIC), topicId=hit.topic_id)
            for hit in hits.items
        ]
        return replies.page(hits, found)
    if request.task_key is not None:
        asked = OwnershipRequest(task_key=request.task_key, board=request.board)
        return board_claims.shown(await http.run(posts.get_ownership, asked))
    if request.topic_id is not None:
        said = await http.run(posts.list_posts, request.topic_id, PostPageRequest.parse(paging))
        return replies.page(said, [replies.fields(post, *_POST) for post in said.items])
    if request.board is not None:
        topics = await http.run(boards.list_topics, request.board, TopicPageRequest.parse(paging))
        return replies.page(topics, [replies.fields(topic, *_TOPIC) for topic in topics.items])
    own = await http.run(boards.list_boards, request)
    return replies.page(own, [replies.fields(board, "name", "role") for board in own.items])


class Posting(NewPost):
    topic_id: Label | None = None
    board: Label | None = None
    title: str | None = None


@writes(Action.WRITE_BOARDS)
def _open_topic(tx: Transaction, caller: Caller, board: str, request: Posting, host: str) -> wire.Post:
    """In one transaction, so that a post that is refused leaves no empty topic."""
    topic = boards.create_topic(tx, caller, board, NewTopic.parse({"title": request.title}))
    return posts.add_post(tx, caller, topic.id, request, host)


@tool(
    Action.WRITE_BOARDS,
    takes={
        "topicId": "The topic to post in.",
        "board": "With `title`, instead of `topicId`: start a topic here.",
        "title": "The new topic's.",
        "body": "",
        "intent": "",
        "replyTo": "",
        "files": "",
    },
)
async def post_on_board(http: Exchange, request: Posting) -> object:
    """Shares a finding, evidence or a challenge with a board's members. A post can never be edited, so put no
    secret in it. To say that you work on something, use taskward_claim_on_board.
    """
    if request.topic_id is not None:
        post = await http.run(posts.add_post, request.topic_id, request, http.host())
    elif request.board is None:
        raise invalid("topicId", "is required, unless you give a `board` and a `title`")
    else:
        post = await http.run(_open_topic, request.board, request, http.host())
    return replies.fields(post, "id", "topicId", "board", "advisory")


@tool(
    Action.WRITE_BOARDS,
    takes={
        "board": "",
        "taskKey": "The piece of work, spelt as peers would spell it, such as `repo#42`.",
        "status": "`claimed` takes or renews it. `handoff` offers it to `to`, who must then claim it.",
        "scope": "Only these parts, each as `verb:artifact`, such as `write:patch`. Left out, all of it.",
        "ttlSeconds": "The claim expires after this long, unless you renew it.",
        "note": "",
        "evidence": "Where the result is, such as a commit.",
        "to": "",
        "again": "Claim it although it is said to be done.",
    },
)
async def claim_on_board(http: Exchange, request: BoardClaim) -> object:
    """Tells peers that you work on something that is not a task, unless one of them already does: then it
    posts a challenge, and `yours` is false. Call it again to renew, release or finish your claim. It is
    advisory, and keeps nobody out: only tasks and locks do.
    """
    topic_id = await board_claims.find_topic(http, request)
    outcome = await http.run(board_claims.state, request, topic_id, http.host())
    return Reply(yours=outcome.yours, next=outcome.advice, **board_claims.shown(outcome.picture))
