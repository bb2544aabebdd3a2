"""Follows a conversation for an A2A client, through its retries."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from taskward.domain.events import RoutedEvent
from taskward.domain.identity.caller import Caller
from taskward.domain.tasks.conversations import Bookmark, Conversation, Shown, waits_for_caller
from taskward.domain.wakeups import (
    task_topic,
)
from taskward.engine.runtime import Runtime
from taskward.services.tasks.conversations import read_shown
from taskward.wire import EventType, State

_FOR_EVER = 365 * 24 * 3600


async def follow_conversation(
    runtime: Runtime, caller: Caller, at: Bookmark, show: Callable[[Conversation], bytes]
) -> AsyncGenerator[Shown, None]:
    """Yields the steps after a bookmark, through every attempt, until it ends or the server stops."""
    clock = asyncio.get_running_loop().time
    while True:
        followed = at.head_id
        with runtime.waiters.add(caller, [task_topic(followed)]) as waiter:
            while at.head_id == followed:
                waiter.take()
                news = await runtime.read_with_others(read_shown.bind(caller, at.task_id, at.place, show))
                at = news.bookmark
                yield news
                if waiter.closing or not (news.state.live or news.more):
                    return
                if at.head_id == followed and not news.more and not await waiter.wait(clock() + _FOR_EVER):
                    return


async def wait_for_pause(
    runtime: Runtime, caller: Caller, at: Bookmark, show: Callable[[Conversation], bytes]
) -> bytes:
    """The conversation once it waits for its caller or has ended, or when the server stops."""
    clock = asyncio.get_running_loop().time
    while True:
        followed = at.head_id
        with runtime.waiters.add(caller, [task_topic(followed)]) as waiter:
            runtime.waiters.catch_up(waiter, task_topic(followed), at.place)
            while at.head_id == followed:
                goes_on = await waiter.wait(clock() + _FOR_EVER)
                routed_events = waiter.take()
                if not goes_on or routed_events is None or any(map(_pauses, routed_events)):
                    shown = await runtime.read_with_others(read_shown.bind(caller, at.task_id, None, show))
                    if not goes_on or waits_for_caller(shown.state):
                        return shown.take()
                    at = shown.bookmark
                    shown.take()


def _pauses(routed: RoutedEvent) -> bool:
    event = routed.event
    return event.type == EventType.TASK_STATE_CHANGED and waits_for_caller(event.state or State.UNKNOWN)
