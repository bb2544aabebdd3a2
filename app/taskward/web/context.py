"""The request context: what an endpoint uses to parse its request, call a service and reply."""

import asyncio
import copy
import dataclasses
import re
from collections.abc import AsyncIterator, Awaitable, Mapping
from typing import Any, ParamSpec, Self, TypeVar
from urllib.parse import urlsplit

import msgspec
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from taskward import wire
from taskward.calls.service import Call, Idempotency, Service
from taskward.domain import fields
from taskward.domain.content import parse_batch, parse_json
from taskward.domain.identity.caller import Caller, token_hash
from taskward.engine.runtime import Runtime
from taskward.web import heavy_work, idempotency
from taskward.web.bodies import BodyReader, give_back_room
from taskward.web.origins import server_url
from taskward.web.queries import parse_query
from taskward.web.workspaces import METRICS
from taskward.wire.traces.traceparent import Traceparent

P = ParamSpec("P")
R = TypeVar("R")
Fields = TypeVar("Fields", bound=fields.Request)

_VERSION = re.compile(r'(?:W/)?"?([0-9]{1,18})"?')


class RequestContext:
    """An authenticated request.

    Endpoints parse through this class because FastAPI would read the body before checking the token.
    """

    def __init__(
        self, request: Request, runtime: Runtime, caller: Caller, headers: Mapping[bytes, bytes]
    ) -> None:
        self.request = request
        self.runtime = runtime
        self.caller = caller
        self._headers = headers
        self._json: Any = None
        self._body = BodyReader(request.scope, request.receive, int(headers.get(b"content-length", 0)))
        # About how many values its JSON has, once the body has been read.
        self.values = 0
        self._query_read = False
        self._key_suffix = ""
        self._call: Call[Any] | None = None
        runtime.database.presence.arrived(caller)
        request.scope[METRICS] = runtime.metrics
        if b"traceparent" in headers:
            # W3C counts a header that is sent twice as invalid.
            sent = [value for name, value in request.scope["headers"] if name == b"traceparent"]
            self.join_trace(sent[0].decode("latin-1") if len(sent) == 1 else None)

    @property
    def size(self) -> int:
        """The bytes of the body that have been read."""
        return self._body.size

    def header(self, name: bytes) -> str | None:
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1").strip()

    def join_trace(self, traceparent: object) -> None:
        """For the tasks and runs that this request makes. An invalid one is ignored."""
        if isinstance(traceparent, str) and (parent := Traceparent.parse(traceparent.strip())):
            self.caller = dataclasses.replace(self.caller, traceparent=parent)

    def token_digest(self) -> str:
        return token_hash(self._headers[b"authorization"].partition(b" ")[2].strip())

    def path(self, name: str) -> str:
        value: str = self.request.scope["path_params"][name]
        return value

    def query(self, shape: type[Fields]) -> Fields:
        self._query_read = True
        return parse_query(self.request.scope["query_string"], shape)

    async def body(self, shape: type[Fields]) -> Fields:
        """The body as JSON, whatever its content type says. An empty one has no fields."""
        limits = self.runtime.database.limits
        raw = await self.raw_body()
        self._json = await heavy_work.run(self.values, parse_json, _or_empty(raw), limits.nesting)
        return shape.parse(self._json)

    async def items(self, shape: type[fields.Request], field: str) -> list[Any]:
        """The unvalidated items of a batch, with a `Refusal` in place of each that can't be parsed."""
        raw, nesting = _or_empty(await self.raw_body()), self.runtime.database.limits.nesting
        self._json = await heavy_work.run(self.values, parse_batch, raw, field, nesting)
        items: list[Any] = getattr(shape.parse(self._json), field)
        return items

    async def raw_body(self) -> bytes:
        """The whole body, within the size limit that all four APIs share."""
        raw = await self._body.read(self.runtime)
        self.values = heavy_work.values_in(raw)
        return raw

    def stream(self, limit: int, setting: str) -> AsyncIterator[bytes]:
        """The body in parts, as it arrives. A refusal names `setting` as the source of the limit."""
        return self._body.stream(limit, setting)

    def fingerprint_body_as(self, summary: object) -> None:
        """Sets what the idempotency fingerprint covers, for a body that `body` or `items` did not parse."""
        self._json = summary

    def forget_body(self) -> None:
        """Frees the body and its room, for a request that has done its work and will now wait."""
        self._json = self._call = None
        give_back_room(self.request.scope)

    def for_item(self, number: int) -> Self:
        """A context for one message of a JSON-RPC batch, which has its own idempotency key."""
        item = copy.copy(self)
        # An `Idempotency-Key` header can't hold a tab, so this key never collides with a caller's.
        item._key_suffix = f"\t{number}"
        return item

    def set_key_apart(self) -> None:
        """For a call in another workspace, where this key must not use up one of the caller's namesake."""
        self._key_suffix = "\tvisit"

    def allow_any_query(self) -> None:
        """Stops `bind` from refusing query parameters, for an API that parses them itself."""
        self._query_read = True

    def host(self) -> str:
        return urlsplit(server_url(self.request)).netloc

    def versions(self) -> frozenset[int] | None:
        """The versions that `If-Match` accepts, or None for any."""
        header = self.header(b"if-match")
        if header is None or header == "*":
            return None
        return frozenset(
            int(tag[1]) for part in header.split(",") if (tag := _VERSION.fullmatch(part.strip()))
        )

    def bind(self, service: Service[P, R], *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        if not self._query_read and self.request.scope["query_string"]:
            self.query(fields.Nothing)
        call = self._call = service.bind(self.caller, *args, **kwargs)
        if service.writes:
            call.idempotency, call.size = self._idempotency(), self._body.size
        return call

    async def run(self, service: Service[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await self.runtime.run(self.bind(service, *args, **kwargs))

    async def while_connected(self, work: Awaitable[R], *, waits: bool = True) -> R:
        """Cancels the work if the caller disconnects, so that no task or lock goes to an absent caller."""
        if waits:
            give_back_room(self.request.scope)
        working = asyncio.current_task()
        assert working is not None

        async def watch() -> None:
            while (await self.request.receive())["type"] != "http.disconnect":
                pass
            working.cancel()

        watching = asyncio.ensure_future(watch())
        try:
            return await work
        except asyncio.CancelledError:
            if watching.done() and working.uncancel() == 0:
                raise ClientDisconnect from None
            raise
        finally:
            watching.cancel()

    def reply(self, value: object, status: int = 200) -> Response:
        """Replies with the value as JSON, or with 204 for None. A task's version goes in the `ETag`."""
        headers = {}
        if isinstance(value, wire.Task):
            headers["etag"] = f'"{value.version}"'
        if self._call is not None and self._call.replayed:
            headers["idempotent-replayed"] = "true"
        if value is None:
            return Response(status_code=204, headers=headers)
        return Response(msgspec.json.encode(value), status, headers, "application/json")

    def _idempotency(self) -> Idempotency | None:
        key = self._headers.get(b"idempotency-key")
        if key is None:
            return None
        scope = self.request.scope
        return idempotency.for_request(
            idempotency.parse_key(key) + self._key_suffix,
            scope["method"],
            scope["path"],
            if_match=self.header(b"if-match"),
            body=self._json,
        )


def _or_empty(raw: bytes) -> bytes:
    return raw if raw and not raw.isspace() else b"{}"
