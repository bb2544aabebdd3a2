"""Carries MCP between standard input and output and the server's `/mcp`. It needs no SDK."""

import asyncio
import base64
import json
import os
import re
import sys
import threading
import uuid
from contextlib import suppress
from typing import Any

import httpx

from taskward.client.calls import too_large_for_proxy
from taskward.client.drivers import connection_options
from taskward.client.endpoint import Address, trace_headers
from taskward.client.proxies import socks_errors

Reply = dict[str, Any]

_WITH_BATCHES = "2025-03-26"
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_TRANSIENT_STATUSES = {429, 502, 503, 504}
# MCP clients time out after 60 seconds. Failing sooner lets the model see the reason.
_REQUEST_SECONDS = 55
_LAST_REPLIES_SECONDS = 5


class Bridge:
    def __init__(self, address: Address, token: str) -> None:
        self._url = f"{address.url}/mcp"
        self._http = httpx.AsyncClient(
            headers={
                "Authorization": f"Bearer {token}",
                "Accept": "application/json, text/event-stream",
                **trace_headers(),
            },
            timeout=httpx.Timeout(None, connect=5),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            **connection_options(address),
        )
        # What `initialize` agreed on. A client of a later revision names the version in each request.
        self._version: str | None = None
        self._open: dict[asyncio.Task[Reply | None], dict[str, Any]] = {}
        self._writing: set[asyncio.Task[None]] = set()
        # It keeps another client's cancel, under the same token and request id, from reaching these calls.
        self._session = uuid.uuid4().hex

    async def run(self) -> None:
        """Relays requests until standard input closes."""
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
        async with self._http:
            while line := await lines.get():
                if line.strip():
                    self._handle_line(line)
            # Cancel waiting calls: a claim could otherwise win a task after its client has gone.
            for call, message in self._open.items():
                if _asks_to_wait(message):
                    call.cancel()
            if self._open:
                await asyncio.wait(self._open, timeout=_LAST_REPLIES_SECONDS)
            for call in self._open:
                call.cancel()
            await asyncio.gather(*self._writing)

    def _handle_line(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            _write(_error(_PARSE_ERROR, "Each line must be one message in JSON."))
            return
        if isinstance(message, list) and message and self._version in (None, _WITH_BATCHES):
            # Each is posted by itself, so that it can be cancelled and repeated alone.
            calls = [self._start(each, json.dumps(each).encode(), in_batch=True) for each in message]
            writing = asyncio.create_task(_write_replies(calls, as_batch=True))
        else:
            writing = asyncio.create_task(_write_replies([self._start(message, line)], as_batch=False))
        self._writing.add(writing)
        writing.add_done_callback(self._writing.discard)

    def _start(self, message: Any, body: bytes, *, in_batch: bool = False) -> asyncio.Task[Reply | None]:
        call = asyncio.create_task(self._answer(message, body, in_batch=in_batch))
        if not isinstance(message, dict):
            return call
        if message.get("method") == "notifications/cancelled":
            # Hanging up cancels the call on whichever replica has it.
            for other, request in self._open.items():
                if request["id"] == _object(message, "params").get("requestId"):
                    other.cancel()
        elif "id" in message:
            self._open[call] = message
            call.add_done_callback(self._open.pop)
        return call

    async def _answer(self, message: Any, body: bytes, *, in_batch: bool) -> Reply | None:
        if not isinstance(message, dict) or not message.keys() & {"method", "id"}:
            advice = f"Send one JSON-RPC message on each line. Only revision {_WITH_BATCHES} has batches."
            return _error(_INVALID_REQUEST, advice)
        # Notifications and responses are dropped, because the server keeps no session and asks nothing.
        if "id" not in message or ("method" not in message and message.keys() & {"result", "error"}):
            return None
        if type(message["id"]) not in (int, str):
            return _error(_INVALID_REQUEST, "A request's `id` must be a string or an integer.")
        if in_batch and message.get("method") == "initialize":
            reply = _error(_INVALID_REQUEST, "Send `initialize` outside a batch.")
        else:
            reply = await self._relay(message, body)
        return reply | {"id": message["id"]}

    async def _relay(self, message: dict[str, Any], body: bytes) -> Reply:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                reply = await self._post(self._headers(message), body)
        except TimeoutError:
            advice = "The call may have taken effect, so look before you repeat it."
            reply = _error(_INTERNAL_ERROR, f"Taskward at {self._url} did not answer in time. {advice}")
        if message.get("method") == "initialize":
            self._version = _object(reply, "result").get("protocolVersion")
        return reply

    async def _post(self, headers: dict[str, str], body: bytes) -> Reply:
        """Retries with the same idempotency key, so a server restart repeats no write."""
        pause = 0.1
        while True:
            with suppress(httpx.RequestError, *socks_errors()):
                response = await self._http.post(self._url, headers=headers, content=body)
                if response.status_code not in _TRANSIENT_STATUSES:
                    break
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)
        with suppress(ValueError):
            if isinstance(reply := response.json(), dict) and reply.get("jsonrpc") == "2.0":
                return reply
        if response.status_code == 413:
            return _error(_INVALID_REQUEST, too_large_for_proxy(self._url).detail)
        problem = f"{self._url} answered {response.status_code}, and not in MCP. Check TASKWARD_URL."
        return _error(_INTERNAL_ERROR, problem)

    def _headers(self, message: dict[str, Any]) -> dict[str, str]:
        params = _object(message, "params")
        agreed = None if message.get("method") == "initialize" else self._version
        mirrored = {
            "MCP-Protocol-Version": _object(params, "_meta").get(_VERSION_KEY, agreed),
            "Mcp-Method": message.get("method"),
            "Mcp-Name": params.get("name", params.get("uri")),
        }
        headers = {name: _header_value(value) for name, value in mirrored.items() if isinstance(value, str)}
        return headers | {
            "Content-Type": "application/json",
            "Mcp-Session-Id": self._session,
            "Idempotency-Key": uuid.uuid4().hex,
        }


def _asks_to_wait(message: dict[str, Any]) -> bool:
    try:
        return float(_object(_object(message, "params"), "arguments")["wait"]) > 0
    except (KeyError, TypeError, ValueError, OverflowError):
        return False


def _header_value(text: str) -> str:
    if re.fullmatch(r"[!-~]+", text) and not text.startswith("=?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _object(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return part if isinstance(part := parent.get(name), dict) else {}


def _error(code: int, message: str) -> Reply:
    return {"jsonrpc": "2.0", "error": {"code": code, "message": message}}


async def _write_replies(calls: list[asyncio.Task[Reply | None]], *, as_batch: bool) -> None:
    await asyncio.wait(calls)
    if replies := [reply for call in calls if not call.cancelled() and (reply := call.result())]:
        _write(replies if as_batch else replies[0])


def _write(reply: Reply | list[Reply]) -> None:
    """The line is ASCII, so no reader finds a line break inside it."""
    with suppress(BrokenPipeError):
        print(json.dumps(reply, separators=(",", ":")), flush=True)


def _read_lines(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> None:
    """Opens its own reader, because a thread blocked in `sys.stdin` would abort Python's exit."""
    with suppress(RuntimeError):  # The loop has closed.
        with suppress(OSError), os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in source:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")
