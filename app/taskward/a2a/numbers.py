"""Protobuf holds every number in data as a double, and writes 42 as 42.0. This writes it as 42 again."""

from typing import Any

import msgspec

EXACT = 2**53


def _number(digits: str) -> int | float:
    value = float(digits)
    return int(value) if value.is_integer() and abs(value) <= EXACT else value


_decode = msgspec.json.Decoder(float_hook=_number).decode


def rewritten(text: bytes | str) -> bytes:
    return msgspec.json.encode(_decode(text))


def restored(value: Any) -> Any:
    return _decode(msgspec.json.encode(value))
