"""Messages and parts in the JSON form that protobuf writes.

Protobuf converts JSON in Python, value by value. So what is plainly in that form already never goes through
it, and neither does any `data` or `metadata`.
"""

from typing import Any

from a2a.types import a2a_pb2 as pb
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message

from taskward.a2a import numbers

Json = dict[str, Any]

USER, AGENT = "ROLE_USER", "ROLE_AGENT"
_CONTENTS = frozenset({"text", "raw", "url", "data"})
_PART_TEXTS = frozenset({"text", "url", "filename", "mediaType"})
_MESSAGE_TEXTS = frozenset({"messageId", "contextId", "taskId", "role"})
_SEND = frozenset({"message", "configuration", "metadata"})
_LONGEST_HISTORY = 2**31 - 1


def message(stored: Any) -> Json | None:
    """What protobuf would make of stored JSON as a message, or None if that is no message with parts."""
    try:
        fields = numbers.portable(stored)
        if not isinstance(fields, dict) or not isinstance(parts := fields.get("parts"), list) or not parts:
            return None
        if not _is_plain_message(fields):
            fields = _converted(fields, "parts", pb.Message())
        return {**fields, "parts": [_part(each) for each in parts]}
    except (ParseError, RecursionError):
        return None


def part(stored: Any) -> Json | None:
    try:
        return _part(numbers.portable(stored))
    except (ParseError, RecursionError):
        return None


def plain_send(params: Any) -> Json | None:
    """The parameters of a send in A2A 1.0, if the SDK would accept them and change nothing."""
    if not isinstance(params, dict) or not params.keys() <= _SEND:
        return None
    sent, settings = params.get("message", {}), params.get("configuration", {})
    if not (
        _is_plain_message(sent)
        and "messageId" in sent
        and isinstance(parts := sent.get("parts"), list)
        and parts
        and all(map(_is_plain_part, parts))
        and isinstance(settings, dict)
        and all(map(_is_plain_setting, settings.items()))
        and isinstance(params.get("metadata", {}), dict)
    ):
        return None
    try:
        copy: Json = numbers.portable(params)
    except RecursionError:
        return None
    return copy if copy == params else None


def _part(fields: Any) -> Json:
    if not isinstance(fields, dict):
        raise ParseError
    made = fields if _is_plain_part(fields) else _converted(fields, "data", pb.Part())
    if len(made.keys() & _CONTENTS) != 1:
        raise ParseError
    return made


def _converted(fields: Json, content: str, shape: Message) -> Json:
    kept = {name: fields[name] for name in (content, "metadata") if name in fields}
    others = {name: value for name, value in fields.items() if name not in kept}
    if kept.get("metadata") is None:
        kept.pop("metadata", None)
    elif not isinstance(kept["metadata"], dict):
        raise ParseError
    return MessageToDict(ParseDict(others, shape)) | kept


def _is_plain_message(fields: Any) -> bool:
    return _is_plain(fields, "parts", _MESSAGE_TEXTS) and fields.get("role") in (USER, AGENT)


def _is_plain_part(fields: Any) -> bool:
    return _is_plain(fields, "data", _PART_TEXTS) and len(fields.keys() & _CONTENTS) == 1


def _is_plain(fields: Any, content: str, texts: frozenset[str]) -> bool:
    if not isinstance(fields, dict):
        return False
    for name, value in fields.items():
        if name in texts:
            if not value or not isinstance(value, str):
                return False
        elif name != content and not (name == "metadata" and isinstance(value, dict)):
            return False
    return True


def _is_plain_setting(setting: tuple[str, Any]) -> bool:
    match setting:
        case "returnImmediately", bool():
            return True
        case "historyLength", length:
            return type(length) is int and 0 <= length <= _LONGEST_HISTORY
        case "acceptedOutputModes", list(modes):
            return all(isinstance(mode, str) for mode in modes)
    return False
