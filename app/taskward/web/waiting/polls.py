"""Long polls. Each calls a service again only after a commit that concerns it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import Call
from taskward.domain.attention import AttentionRequest
from taskward.domain.boards.boards import PostPageRequest
from taskward.domain.events import EventPageRequest
from taskward.domain.identity import authority
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.limits import LIGHT_BYTES
from taskward.domain.locks import LockRequest
from taskward.domain.messages import MessagePageRequest
from taskward.domain.refusals import Refusal
from taskward.domain.tasks.requests import TaskWait
from taskward.domain.wakeups import (
    Topic,
    feed_topics,
    lock_topic,
    mail_topics,
    posts_topic,
    run_topic,
    task_topic,
)
from taskward.engine.runtime import Runtime
from taskward.engine.waiters import Waiter
from taskward.services import feed
from taskward.services.attention import list_attention
from taskward.services.boards.posts import list_posts
from taskward.services.messages import list_messages
from taskward.services.tasks import tasks
from taskward.wire import Code

R = TypeVar("R")


class Debounce(NamedTuple):
    """Once woken, a poll waits for `quiet` seconds without events, but no longer than `longest`."""

    quiet: float
    longest: float


# Facts come in bursts, and each turn is a call of a model.
_TURN_DEBOUNCE = Debounce(quiet=0.5, longest=10)
# Any event may add to the attention list, and a busy server makes thousands a second.
_ATTENTION_DEBOUNCE = Debounce(quiet=0.1, longest=0.5)
# A stall or an absence comes by time alone, with no event to tell of it.
_ATTENTION_REREAD_SECONDS = 1


async def poll(
    runtime: Runtime,
    call: Call[R],
    topics: Sequence[Topic],
    wait: float,
    satisfied: Callable[[R], bool],
    debounce: Debounce | None = None,
) -> R:
    """The call's first reply that satisfies, or its last when the time is up."""
    until = asyncio.get_running_loop().time() + wait
    with runtime.waiters.add(call.caller, topics) as waiter:
        while not satisfied(reply := await runtime.run(call)):
            # Many may wait on a large task, so each reads it again instead of keeping a copy.
            kept = [reply] if len(msgspec.json.encode(reply)) <= LIGHT_BYTES else []
            del reply
            if not await waiter.wait(until):
                return kept[0] if kept else await runtime.run(call)
            waiter.take()
            if debounce is not None:
                await _debounce(waiter, debounce, until)
        return reply


async def _debounce(waiter: Waiter, debounce: Debounce, until: float) -> None:
    clock = asyncio.get_running_loop().time
    latest = min(until, clock() + debounce.longest)
    while clock() < latest and await waiter.wait(min(latest, clock() + debounce.quiet)):
        waiter.take()


async def task(runtime: Runtime, caller: Caller, task_id: str, request: TaskWait) -> wire.Task:
    call = tasks.get_task.bind(caller, task_id)
    after = request.after_version
    if request.wait:
        authority.require(caller, Action.WAIT)
    if after is None or not request.wait:
        return await runtime.run(call)
    return await poll(runtime, call, [task_topic(task_id)], request.wait, lambda task: task.version > after)


async def events(runtime: Runtime, caller: Caller, request: EventPageRequest) -> wire.Page[wire.Event]:
    def page(cursor: str | None) -> Call[wire.Page[wire.Event]]:
        return feed.read_events.bind(caller, cursor, request.limit)

    until, cursor = asyncio.get_running_loop().time() + request.wait, request.cursor
    with runtime.waiters.add(caller, feed_topics(caller)) as waiter:
        while not (reply := await runtime.run(page(cursor))).items and not reply.has_more:
            cursor, woken = reply.next_cursor, await waiter.wait(until)
            if waiter.take() == [] and not woken:
                # Every event since was for others, so the cursor can skip them.
                return replace(reply, next_cursor=str(max(int(cursor or 0), runtime.waiters.head)))
            if not woken:
                break
        return reply


async def turn(
    runtime: Runtime, call: Call[wire.OpenedTurn | None], run_id: str, wait: float
) -> wire.OpenedTurn | None:
    return await poll(
        runtime, call, [run_topic(run_id)], wait, lambda turn: turn is not None, debounce=_TURN_DEBOUNCE
    )


async def attention(runtime: Runtime, caller: Caller, request: AttentionRequest) -> wire.Page[wire.Attention]:
    call = list_attention.bind(caller, request)
    clock = asyncio.get_running_loop().time
    until = clock() + request.wait
    with runtime.waiters.add(caller, feed_topics(caller)) as waiter:
        while not (page := await runtime.run(call)).items and clock() < until and not waiter.closing:
            if await waiter.wait(min(until, clock() + _ATTENTION_REREAD_SECONDS)):
                waiter.take()
                await _debounce(waiter, _ATTENTION_DEBOUNCE, until)
        return page


async def messages(runtime: Runtime, caller: Caller, request: MessagePageRequest) -> wire.Page[wire.Message]:
    call = list_messages.bind(caller, request)
    return await poll(runtime, call, mail_topics(caller), request.wait, lambda page: bool(page.items))


async def posts(
    runtime: Runtime, caller: Caller, topic_id: str, request: PostPageRequest
) -> wire.AdvisoryPage[wire.Post]:
    call = list_posts.bind(caller, topic_id, request)
    return await poll(runtime, call, [posts_topic(topic_id)], request.wait, lambda page: bool(page.items))


async def lock(runtime: Runtime, call: Call[wire.Lock], request: LockRequest) -> wire.Lock:
    until = asyncio.get_running_loop().time() + request.wait
    with runtime.waiters.add(call.caller, [lock_topic(request.name)]) as waiter:
        while True:
            try:
                return await runtime.run(call)
            except Refusal as refusal:
                if refusal.code is not Code.LOCK_HELD or not request.wait or not await waiter.wait(until):
                    raise
                waiter.take()
