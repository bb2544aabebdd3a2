"""A command's way to the server, as whoever `--as` names. It needs no Typer."""

import functools
import itertools
import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from taskward.cli import terminal
from taskward.cli.keyring import Keyring
from taskward.client import Client
from taskward.client.endpoint import Address

_RETRY_SECONDS = 15
_FIRST_CONTACT_SECONDS = 0.5


class Connection:
    def __init__(self, name: str | None, json: bool, closing: ExitStack) -> None:
        self.name = name
        self.json = json
        self._closing = closing

    @functools.cached_property
    def keyring(self) -> Keyring:
        return Keyring(Address.locate())

    @functools.cached_property
    def client(self) -> Client:
        return self._client(_RETRY_SECONDS)

    def lasting_client(self) -> Client:
        """For a command that waits: it outlasts any outage of the server, and says that there is one."""
        log = logging.getLogger("taskward.client")
        log.setLevel(logging.INFO)
        log.addHandler(handler := _Tell())
        self._closing.callback(log.removeHandler, handler)
        return self._client(math.inf)

    def result(self, value: object, sentence: str) -> None:
        """Prints the value for a program, or the sentence for a person."""
        if self.json:
            terminal.say_json(value)
        else:
            terminal.say(terminal.one_line(sentence))

    def table(
        self,
        found: Sequence[object],
        headings: Sequence[str],
        rows: Iterable[Sequence[terminal.Cell]],
        if_none: str,
        limit: int | None = None,
    ) -> None:
        """Prints a list for a program, or its rows for a person, and says if it goes on beyond `limit`."""
        if self.json:
            terminal.say_json(found[:limit])
        elif found:
            terminal.say_table(headings, itertools.islice(rows, limit))
        else:
            terminal.tell(if_none)
        if limit is not None and len(found) > limit:
            terminal.tell(f"There are more than these {limit}. Raise --limit.")

    def client_with(self, token: str | None, retry_seconds: float = _RETRY_SECONDS) -> Client:
        client = Client(
            None, token, retry_seconds=retry_seconds, first_contact_seconds=_FIRST_CONTACT_SECONDS
        )
        return self._closing.enter_context(client)

    def _client(self, retry_seconds: float) -> Client:
        connect = functools.partial(self.client_with, retry_seconds=retry_seconds)
        return connect(None) if self.name is None else self.keyring.act_as(self.name, connect)


class _Tell(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.tell(terminal.one_line(record.getMessage()))
