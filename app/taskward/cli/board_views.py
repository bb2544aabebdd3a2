"""How topics, posts and ownership read for people."""

from collections.abc import Iterable

from taskward.cli import terminal, views
from taskward.cli.connection import Connection
from taskward.cli.terminal import Cell
from taskward.cli.views import short_id
from taskward.wire import Ownership, Post, SearchHit, Statement, Topic

HIT_HEADINGS = ["BOARD", "TOPIC", "BY", "WHEN", "FOUND"]


def tell_advisory(connection: Connection) -> None:
    """JSON says so itself."""
    if not connection.json:
        terminal.tell(
            "The board is advisory: it grants and blocks nothing. To exclude, use a task or a lock."
        )


def say_topic(topic: Topic) -> None:
    terminal.say_fields(
        [
            ("Topic", f"{topic.id} on {topic.board}"),
            ("Title", topic.title),
            ("Status", f"{topic.status} (version {topic.version})"),
            ("Tags", ", ".join(topic.tags)),
            ("By", f"{topic.author}, {views.when(topic.created_at)}"),
            ("About", topic.description),
        ]
    )


def say_post(post: Post) -> None:
    terminal.say_fields(
        [
            ("Post", f"{short_id(post.id)} ({post.intent}, sequence {post.sequence})"),
            ("By", f"{post.author}, {views.when(post.created_at)}"),
            ("Reply to", post.reply_to and short_id(post.reply_to)),
            ("Body", post.body),
            *(("File", file) for file in post.files),
            ("Record", views.content(post.record)),
            ("Authority", _authority(post.authority_holds)),
        ]
    )


def hit_rows(hits: Iterable[SearchHit]) -> Iterable[list[Cell]]:
    for hit in hits:
        found = hit.post or hit.topic
        text = _gist(hit.post) if hit.post else hit.topic.description
        said = ": ".join(filter(None, [hit.topic.title, text]))[:300]
        yield [hit.board, short_id(hit.topic_id), found.author, views.relative(found.created_at), said]


def say_ownership(picture: Ownership) -> None:
    offer = picture.pending_handoff
    terminal.say_fields(
        [
            ("Task key", picture.task_key),
            *(("Current", statement(each)) for each in picture.current),
            ("Current", None if picture.current else "nobody"),
            *(("Contested", statement(each)) for each in picture.contested),
            ("Offered", f"to {offer.to}, by {statement(offer)}" if offer else None),
        ]
    )
    if picture.history:
        terminal.say("")
        terminal.say_table(
            ["WHEN", "BY", "SAYS", "TOPIC", "SCOPE"],
            (
                [
                    views.clock(each.posted_at),
                    each.claimant,
                    f"{each.status} to {each.to}" if each.to else each.status,
                    short_id(each.topic_id),
                    ", ".join(each.scope),
                ]
                for each in picture.history
            ),
        )


def statement(made: Statement) -> str:
    parts = [
        f"{made.claimant} ({', '.join(made.scope)})",
        f"until {views.when(made.expires_at)}",
        f"in topic {short_id(made.topic_id)}",
        made.authority_holds is not None and f"authority {_authority(made.authority_holds)}",
    ]
    return ", ".join(part for part in parts if part)


def _authority(holds: bool | None) -> str | None:
    return {True: "holds", False: "does not hold", None: None}[holds]


def _gist(post: Post) -> str:
    said = f"[{post.record.get('status')} {post.record.get('task_key')}]" if post.record else None
    return " ".join(filter(None, [said, post.body]))
