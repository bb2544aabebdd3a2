"""What every command that talks to a server shares: `--as`, `--json` and a client."""

import functools
import inspect
import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from taskward.cli import terminal
from taskward.cli.failures import Failure, Status
from taskward.cli.keyring import Keyring
from taskward.client import Client
from taskward.client.endpoint import Address

As = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Act as this agent, and register it if need be.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, as the API sends it.")]

_RETRY_SECONDS = 15
_FIRST_CONTACT_SECONDS = 0.5


class Session:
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


def remember_options(ctx: typer.Context, name: As = None, json: Json = False) -> None:
    """Gathers `--as` and `--json` from wherever they stand on the command line."""
    if name is not None and not name.strip():
        raise Failure("--as needs a name, such as worker-1.", Status.USAGE)
    if name is not None and ctx.meta.setdefault("as", name) != name:
        raise Failure("--as is given twice. Choose one name.", Status.USAGE)
    ctx.meta["json"] = json or ctx.meta.get("json", False)


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Makes a Typer command, with the shared options, of a function whose first parameter is a `Session`."""

    def run(ctx: typer.Context, as_name: As = None, as_json: Json = False, **own: Any) -> None:
        remember_options(ctx, as_name, as_json)
        with ExitStack() as closing:
            command(Session(ctx.meta.get("as"), ctx.meta["json"], closing), **own)

    context, *shared, _ = inspect.signature(run).parameters.values()
    _, *own = inspect.signature(command).parameters.values()
    run.__signature__ = inspect.Signature([context, *own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ |= command.__annotations__
    run.__doc__ = command.__doc__
    return run
