"""Writes an operation's result or error as its request's binding and version of A2A have it."""

from dataclasses import dataclass
from typing import Any

from a2a.compat.v0_3.conversions import to_compat_agent_card
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors
from a2a.utils.error_handlers import build_rest_error_payload
from fastapi import Response
from google.protobuf.json_format import MessageToDict

from taskward.a2a import legacy
from taskward.a2a.messages import Json
from taskward.domain.refusals import Refusal
from taskward.wire.text import json_lines

_ERRORS: dict[int, type[errors.A2AError]] = {
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
    422: errors.InvalidParamsError,
}


def a2a_error(error: Exception, conflict: type[errors.A2AError] | None = None) -> errors.A2AError | None:
    """None for a failure that A2A has no error for, and which the HTTP status reports if it still can."""
    if isinstance(error, Refusal) and (status := error.code.status) in _ERRORS:
        kind = conflict if conflict and status == 409 else _ERRORS[status]
        return kind(error.detail, {"code": error.code.value})
    return None


@dataclass(slots=True)
class Binding:
    json_rpc: bool
    # The caller speaks A2A 0.3.
    legacy: bool
    request_id: int | str | None

    @property
    def media_type(self) -> str:
        return "application/json" if self.json_rpc or self.legacy else "application/a2a+json"

    def reply(self, body: bytes) -> Response:
        return Response(body, media_type=self.media_type)

    def result(self, value: Any) -> bytes:
        return json_lines.encode(
            {"jsonrpc": "2.0", "id": self.request_id, "result": value} if self.json_rpc else value
        )

    def task(self, task: Json) -> bytes:
        return self.result(self._in_version("task", task))

    def event(self, kind: str, value: Json) -> bytes:
        """The result of a send, or one event of a stream."""
        shown = self._in_version(kind, value)
        return self.result(shown if self.json_rpc and self.legacy else {kind: shown})

    def card(self, card: pb.AgentCard) -> bytes:
        if not self.legacy:
            return self.result(MessageToDict(card))
        return self.result(
            to_compat_agent_card(card).model_dump(mode="json", by_alias=True, exclude_none=True)
        )

    def error(self, error: errors.A2AError) -> Json:
        if not self.json_rpc:
            return build_rest_error_payload(error)
        whole = build_error_response(self.request_id, error)
        if self.legacy:
            whole["error"]["data"] = error.data
        return whole

    def error_reply(self, error: errors.A2AError) -> Response:
        whole = self.error(error)
        status = 200 if self.json_rpc else whole["error"]["code"]
        return Response(json_lines.encode(whole), status, media_type=self.media_type)

    def error_frame(self, error: errors.A2AError) -> bytes:
        name = b"" if self.json_rpc and self.legacy else b"event: error\r\n"
        return name + frame(json_lines.encode(self.error(error)))

    def _in_version(self, kind: str, value: Json) -> Json:
        if not self.legacy:
            return value
        return legacy.for_json_rpc(kind, value) if self.json_rpc else legacy.for_rest(kind, value)


def frame(data: bytes) -> bytes:
    return b"data: %s\r\n\r\n" % data
