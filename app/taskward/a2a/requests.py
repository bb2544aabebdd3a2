"""Converts A2A's requests to Taskward's request models."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
from a2a.types import a2a_pb2 as pb
from a2a.utils.proto_utils import validate_proto_required_fields
from google.api.field_behavior_pb2 import REQUIRED, field_behavior  # type: ignore[import-untyped]
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from pydantic import create_model

from taskward.a2a import addresses, numbers
from taskward.a2a.incoming import IncomingRequest
from taskward.a2a.replies import STATES
from taskward.calls.service import Call, Idempotency
from taskward.domain.fields import Flag, Request
from taskward.domain.refusals import invalid
from taskward.domain.tasks.conversations import FollowUp, NewTarget
from taskward.domain.tasks.requests import NewTask, TaskPageRequest
from taskward.services.tasks import conversations
from taskward.services.tasks.conversations import Accepted
from taskward.web.idempotency import for_content
from taskward.wire import BROADCAST

_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n-]*={0,2}[\r\n]*")
_SUBJECT_LENGTH = 120
_PAGE, _LARGEST_PAGE = 50, 100
# The fields of a task that come from the URL and the message itself.
_FROM_THE_MESSAGE = {"to", "subject", "body", "input", "metadata", "context_id"}
# `metadata.taskward` may set any other. Their values are validated later, by `NewTask`.
_TASK_OPTIONS: dict[str, Any] = {
    name: (Any, None) for name in NewTask.model_fields if name not in _FROM_THE_MESSAGE
}
_Options = create_model("_Options", __base__=Request, approved=(Flag | None, None), **_TASK_OPTIONS)


@dataclass(frozen=True)
class IncomingMessage:
    """A message in A2A 1.0's JSON form, whichever version the caller used."""

    message: dict[str, Any]
    metadata: dict[str, Any]

    @classmethod
    def read(cls, params: pb.SendMessageRequest, incoming: IncomingRequest) -> "IncomingMessage":
        message, metadata = (
            numbers.restored(MessageToDict(each)) for each in (params.message, params.metadata)
        )
        if incoming.stand_ins is not None:
            message, metadata = incoming.stand_ins.take_out([message, metadata])
        raw_parts = incoming.raw("message", "parts")
        # In 0.3's HTTP+JSON binding the parts have another name and form, so the raw JSON is not used.
        if not isinstance(raw_parts, list) or len(raw_parts) != len(params.message.parts):
            raw_parts = [{}] * len(params.message.parts)
        for number, part in enumerate(params.message.parts):
            # The SDK drops unknown fields, which leaves a file part from another version empty.
            if (kind := part.WhichOneof("content")) is None:
                raise invalid(f"message.parts.{number}", "has none of `text`, `raw`, `url` and `data`")
            raw = raw_parts[number] if isinstance(raw_parts[number], dict) else {}
            if kind == "raw" and not _is_base64(raw):
                raise invalid(f"message.parts.{number}", "has bytes that are not in base64")
            # Take the data from the raw JSON, because protobuf has rounded its large integers.
            if kind == "data" and "data" in raw and "data_part_compat" not in (raw.get("metadata") or {}):
                message["parts"][number]["data"] = numbers.exact(raw["data"])
        return cls(message, metadata)

    def call(self, incoming: IncomingRequest, target: NewTarget | None, *, blocking: bool) -> Call[Accepted]:
        if task_id := self.message.get("taskId"):
            call = incoming.http.bind(conversations.say, task_id, self.follow_up(), target, blocking)
        else:
            call = incoming.http.bind(conversations.start, self.new_task(incoming.to), target, blocking)
        if call.idempotency is None and incoming.options.deduplicate:
            call.idempotency = self.idempotency(incoming.to)
        return call

    def new_task(self, to: str) -> NewTask:
        text, data = self._content()
        more = {key: value for key, value in self.metadata.items() if key != "taskward"}
        lines = (text or "").strip().splitlines()
        return NewTask.parse(
            {
                "to": to,
                "subject": lines[0][:_SUBJECT_LENGTH] if lines else "A2A message",
                "body": text,
                "input": data,
                "contextId": self.message.get("contextId"),
                "metadata": {"a2a": {"message": self.message, **({"metadata": more} if more else {})}},
                **{name: value for name, value in self._options().items() if name != "approved"},
            }
        )

    def follow_up(self) -> FollowUp:
        text, data = self._content()
        context_id, approved = self.message.get("contextId"), self._options().get("approved")
        return FollowUp.parse(
            {
                "message": text,
                "data": data,
                "approved": approved,
                "contextId": context_id,
                "origin": self.message,
            }
        )

    def idempotency(self, to: str) -> Idempotency:
        """The key covers the content, so a different message that reuses an id makes a new task."""
        return for_content("a2a", msgspec.json.encode([to, self.message, self.metadata], order="sorted"))

    def _options(self) -> dict[str, Any]:
        if not isinstance(options := self.metadata.get("taskward", {}), dict):
            raise invalid("metadata.taskward", "must be a JSON object")
        return _Options.parse(options).model_dump(by_alias=True) if options else {}

    def _content(self) -> tuple[str | None, Any]:
        texts = [part["text"] for part in self.message["parts"] if "text" in part]
        others = [part for part in self.message["parts"] if "text" not in part]
        data = {"parts": others} if others else None
        if len(others) == 1 and "data" in others[0]:
            data = others[0]["data"]
        return "\n".join(texts) if texts else None, data


def _is_base64(part: dict[str, Any]) -> bool:
    """The SDK skips characters that are not base64, and so would store corrupt bytes."""
    file = part.get("file")
    text = part.get("raw") or (file.get("bytes") if isinstance(file, dict) else None) or ""
    return isinstance(text, str) and _BASE64.fullmatch(text) is not None


def history_length(params: Any, raw: Any = None) -> int | None:
    """`raw` is the value in the JSON. It is needed because the SDK reads a 0.3 client's 0 as unset."""
    length = params.history_length if params.HasField("history_length") else 0 if raw == 0 else None
    if length is not None and length < 0:
        raise invalid("historyLength", "must be 0 or more")
    return length


def target(config: pb.TaskPushNotificationConfig, incoming: IncomingRequest) -> NewTarget:
    try:
        addresses.check_literal(config.url, incoming.options.push_allow)
        host = "{}:{}".format(*addresses.host_and_port(config.url))
    except addresses.ForbiddenUrl as forbidden:
        raise invalid("url", str(forbidden)) from None
    secret = config.authentication
    given = {
        "id": config.id,
        "token": config.token,
        "scheme": secret.scheme,
        "credentials": secret.credentials,
    }
    where = {"url": config.url, "host": host, "legacy": incoming.legacy, "serverUrl": incoming.server_url()}
    return NewTarget.parse(where | {name: value for name, value in given.items() if value})


def page(params: pb.ListTasksRequest, incoming: IncomingRequest) -> TaskPageRequest:
    # The SDK drops a status that it does not know, which would list everything.
    states = [state for state, name in STATES.items() if pb.TaskState.Value(name) == params.status]
    named = params.status or incoming.raw("status") not in (None, "", 0, "TASK_STATE_UNSPECIFIED")
    if named and not states and params.status != pb.TASK_STATE_AUTH_REQUIRED:
        raise invalid("status", "is not a task state; use one such as TASK_STATE_WORKING")
    size = params.page_size if params.HasField("page_size") else _PAGE
    if not 1 <= size <= _LARGEST_PAGE:
        raise invalid("pageSize", f"must be from 1 to {_LARGEST_PAGE}")
    after = (
        params.status_timestamp_after.ToJsonString() if params.HasField("status_timestamp_after") else None
    )
    fields = {
        "contextId": params.context_id or None,
        "cursor": params.page_token or None,
        "modifiedAfter": after,
    }
    return TaskPageRequest.parse(
        fields | {"state": states, "limit": size, "to": None if incoming.to == BROADCAST else incoming.to}
    )


def check_required(message: Message) -> None:
    """The SDK's own check is slow, so it runs only to report a missing field."""
    if not _is_complete(message):
        validate_proto_required_fields(message)


def _is_complete(message: Message) -> bool:
    given = message.ListFields()
    if not _required(message.DESCRIPTOR) <= {field.name for field, _ in given}:
        return False
    return all(
        isinstance(part, Message) and _is_complete(part)
        for field, value in given
        if field.message_type is not None and not field.message_type.full_name.startswith("google.protobuf.")
        for part in ([value] if isinstance(value, Message) else value)
    )


@cache
def _required(shape: Any) -> frozenset[str]:
    return frozenset(
        field.name for field in shape.fields if REQUIRED in field.GetOptions().Extensions[field_behavior]
    )
