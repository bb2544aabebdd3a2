"""Carries a large request's `data` and `metadata` around the SDK, which gets a small stand-in for each.

As protobuf, data takes a hundred times the memory of its text, and seconds to convert. A stand-in is an
object for an object and a list for a list, since A2A 0.3 treats them differently.
"""

import secrets
from typing import Any

from taskward.a2a import numbers
from taskward.domain.refusals import Refusal, invalid
from taskward.wire import Code

MOST_VALUES = 10_000
_CONTENT = ("data", "metadata")
# The SDK looks for these inside the content of A2A 0.3, so they stay in place.
_READ_BY_THE_SDK = ("data", "value", "data_part_compat")


class StandIns:
    def __init__(self) -> None:
        self._mark = f"stand-in-{secrets.token_hex(16)}"
        self._kept: list[Any] = []
        self._values = 0

    def put_in(self, value: Any, is_content: bool = False) -> Any:
        """A copy of a request with stand-ins. It refuses one that would still be slow to read."""
        self._values += 1
        if self._values > MOST_VALUES:
            detail = f"Beside `data` and `metadata`, a request may hold {MOST_VALUES} JSON values. Send less."
            raise Refusal(Code.TOO_LARGE, detail)
        if not value or not isinstance(value, dict | list):
            return value
        if not is_content:
            if isinstance(value, list):
                return [self.put_in(each) for each in value]
            return {name: self.put_in(each, name in _CONTENT) for name, each in value.items()}
        number = len(self._kept)
        self._kept.append(value)
        if isinstance(value, list):
            return [self._mark, number]
        read = {name: self.put_in(value[name], True) for name in _READ_BY_THE_SDK if name in value}
        return read | {self._mark: number}

    def take_out(self, value: Any) -> Any:
        """What the SDK has read, with the content back as if it had gone through protobuf."""
        if isinstance(value, list):
            if value[:1] == [self._mark]:
                return _through_protobuf(self._kept[value[1]])
            return [self.take_out(each) for each in value]
        if not isinstance(value, dict):
            return value
        fields = {name: self.take_out(each) for name, each in value.items() if name != self._mark}
        if self._mark not in value:
            return fields
        kept = self._kept[value[self._mark]]
        return fields | _through_protobuf({name: kept[name] for name in kept if name not in _READ_BY_THE_SDK})


def _through_protobuf(content: Any) -> Any:
    try:
        return numbers.restored(content)
    except OverflowError:
        raise invalid("message", "holds a number too large for A2A; send it as a string") from None
