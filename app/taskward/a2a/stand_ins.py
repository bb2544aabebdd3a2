"""Carries large data parts around the SDK, which gets a small stand-in for each.

As protobuf, data takes a hundred times the memory of its text, and seconds to convert. A stand-in is an
object for an object and a list for a list, since A2A 0.3 treats them differently.
"""

import re
import secrets
from contextvars import ContextVar
from typing import Any

import msgspec

from taskward.a2a import numbers

_STAND_IN = re.compile(rb'\{"(data-[0-9a-f]{32})":true\}|\["(data-[0-9a-f]{32})"\]')
# The data of the reply that is being written, by the names of its stand-ins. None while replies are small.
set_aside: ContextVar[dict[bytes, bytes] | None] = ContextVar("set_aside", default=None)


def in_request(params: Any) -> Any:
    """The parameters for the SDK. `IncomingMessage.read` takes these parts' data from the original."""
    message = params.get("message") if isinstance(params, dict) else None
    if not isinstance(message, dict) or not isinstance(message.get("parts"), list):
        return params
    parts = [
        part | {"data": _like(part["data"], "data")} if _has_data(part) and not _is_wrapped(part) else part
        for part in message["parts"]
    ]
    return params | {"message": message | {"parts": parts}}


def in_reply(part: Any) -> Any:
    kept = set_aside.get()
    if kept is None or not _has_data(part):
        return part
    name = f"data-{secrets.token_hex(16)}"
    kept[name.encode()] = numbers.rewritten(msgspec.json.encode(part["data"]))
    return part | {"data": _like(part["data"], name)}


def filled(reply: bytes) -> bytes:
    """The reply, which must have no white space, with the data in place of its stand-ins."""
    kept = set_aside.get()
    return _STAND_IN.sub(lambda found: kept.get(found[1] or found[2], found[0]), reply) if kept else reply


def _has_data(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("data"), dict | list)


def _is_wrapped(part: dict[str, Any]) -> bool:
    """The SDK has to unwrap what a 0.3 client has marked so, and to judge metadata that is no object."""
    metadata = part.get("metadata") or {}
    return not isinstance(metadata, dict) or "data_part_compat" in metadata


def _like(data: Any, name: str) -> Any:
    return {name: True} if isinstance(data, dict) else [name]
