"""Calls as a careful client makes them: the same key, on either replica, until there is an answer."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Generic, TypeVar

import msgspec

from chaos.connection import Connection
from chaos.history import Answer, History, Shown

T = TypeVar("T")

_DOUBLED = 0.1
# After that a call goes to either replica, in case the one that it named has died.
_TRIES_AT_ONE_PORT = 20


class Page(Shown, Generic[T]):
    items: list[T]
    has_more: bool
    next_cursor: str | None


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    key: str
    replayed: bool
    tries: int = 1

    @property
    def ok(self) -> bool:
        return self.status < 300

    def read(self, shape: type[T] = Any) -> T:
        return msgspec.json.decode(self.body, type=shape)

    def expect(self, shape: type[T] = Any) -> T:
        if not self.ok:
            raise Unexpected(f"{self.status}: {self.body.decode()}")
        return self.read(shape)


class Unexpected(Exception):
    """A refusal of a request that nothing should refuse."""


class Api:
    def __init__(
        self, ports: Sequence[int], tokens: dict[str, str], history: History, random: Random
    ) -> None:
        self.ports = ports
        self.tokens = tokens
        self._history = history
        self._random = random
        self._keys = itertools.count()
        self._idle: dict[int, list[Connection]] = defaultdict(list)

    def close(self) -> None:
        for connection in itertools.chain(*self._idle.values()):
            connection.close()

    async def get(self, who: str, path: str, *, wait: float = 0) -> Reply:
        return await self.call(who, "GET", path, None, "", wait)

    async def walk(self, who: str, path: str, item: type[T]) -> list[T]:
        items, cursor = [], ""
        while True:
            reply = await self.get(who, f"{path}{'&' if '?' in path else '?'}limit=500{cursor}")
            page = reply.expect(Page[item])
            items += page.items
            if not page.has_more:
                return items
            cursor = f"&cursor={page.next_cursor}"

    async def write(self, who: str, method: str, path: str, body: Any = None) -> list[Reply]:
        """Every reply to one write, successes first. Some writes are sent twice at once, under one key."""
        key, wait = self.new_key(), (body or {}).get("wait", 0)
        copies = 2 if self._random.random() < _DOUBLED else 1
        replies = await asyncio.gather(
            *(self.call(who, method, path, body, key, wait) for _ in range(copies))
        )
        return sorted(replies, key=lambda reply: reply.status)

    async def make(self, who: str, path: str, body: Any = None) -> Reply:
        """A POST that creates one thing. Records each reply's id, since they must all be the same."""
        replies = await self.write(who, "POST", path, body)
        self._history.answers += [Answer(each.key, [each.read()["id"]]) for each in replies if each.ok]
        return replies[0]

    def new_key(self) -> str:
        return f"key-{next(self._keys)}"

    async def attempt(
        self, who: str, method: str, path: str, body: Any, key: str, seconds: float, port: int = 0
    ) -> Reply | None:
        """One try at one replica, by default any. None if no whole reply came in time."""
        headers = {"Authorization": f"Bearer {self.tokens[who]}"} | ({"Idempotency-Key": key} if key else {})
        content = b"" if body is None else msgspec.json.encode(body)
        idle = self._idle[port := port or self._random.choice(self.ports)]
        while idle and idle[-1].closed:
            idle.pop().close()
        connection = None
        try:
            async with asyncio.timeout(seconds):
                connection = idle.pop() if idle else await Connection.open(port)
                parts = [part async for part in connection.exchange(method, path, headers, content)]
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, OSError):
                return None
            raise
        idle.append(connection)
        return Reply(connection.status, b"".join(parts), key, connection.replayed)

    async def call(
        self, who: str, method: str, path: str, body: Any, key: str, wait: float, port: int = 0
    ) -> Reply:
        tries, seconds, clock = 0, 2.0, asyncio.get_running_loop().time
        while True:
            tries, began = tries + 1, clock()
            reply = await self.attempt(
                who, method, path, body, key, wait + seconds, port if tries <= _TRIES_AT_ONE_PORT else 0
            )
            if reply and reply.status < 500 and reply.status != 429:
                self._history.counts["retries answered by a replay"] += reply.replayed and tries > 1
                return Reply(reply.status, reply.body, key, reply.replayed, tries)
            if reply and reply.status not in (429, 503):
                self._history.surprises.append(f"{method} {path} answered {reply.status}")
            # A short first timeout makes a retry race its original. It grows, to suit a slow machine.
            if clock() - began >= seconds:
                seconds *= 2
            await asyncio.sleep(min(0.02 * tries, 0.4))
