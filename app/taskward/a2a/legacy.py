"""Converts A2A 1.0's JSON to that of 0.3, whose two bindings each have a form of their own."""

import base64
from typing import Any

from taskward.a2a.messages import AGENT, USER, Json
from taskward.a2a.replies import present

_FINAL = frozenset(f"TASK_STATE_{name}" for name in ("COMPLETED", "CANCELED", "FAILED", "REJECTED"))
_KINDS = {"task": "task", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}


def for_json_rpc(kind: str, value: Json) -> Json:
    """`value` is a task or an update event, and `kind` is its name in a stream of 1.0."""
    made = _JsonRpc().convert(value) | {"kind": _KINDS[kind]}
    if kind == "statusUpdate":
        return made | {"final": _is_final(value)}
    return {"append": False, "lastChunk": False} | made if kind == "artifactUpdate" else made


def for_rest(kind: str, value: Json) -> Json:
    return _Rest().convert(value) | present(final=kind == "statusUpdate" and _is_final(value))


def _is_final(update: Json) -> bool:
    return update["status"].get("state") in _FINAL


class _Form:
    def convert(self, value: Json) -> Json:
        made = value.copy()
        if status := value.get("status"):
            said = status.get("message")
            made["status"] = present(
                state=self.state(status.get("state")),
                message=said and self.message(said),
                timestamp=status["timestamp"],
            )
        if "artifact" in value:
            made["artifact"] = self._artifact(value["artifact"])
        return made | present(
            artifacts=[self._artifact(each) for each in value.get("artifacts", ())],
            history=[self.message(each) for each in value.get("history", ())],
        )

    def state(self, state: str | None) -> str | None:
        raise NotImplementedError

    def message(self, message: Json) -> Json:
        raise NotImplementedError

    def content(self, part: Json) -> Json:
        raise NotImplementedError

    def parts(self, holder: Json) -> list[Json]:
        return [self._part(each) for each in holder["parts"]]

    def _artifact(self, artifact: Json) -> Json:
        return artifact | {"parts": self.parts(artifact)}

    def _part(self, part: Json) -> Json:
        if "data" in part and not isinstance(part["data"], dict):
            # 0.3's data is always an object. This is how the official SDKs wrap any other.
            marked = part.get("metadata", {}) | {"data_part_compat": True}
            part = {"data": {"value": part["data"]}, "metadata": marked}
        return self.content(part) | ({"metadata": part["metadata"]} if "metadata" in part else {})


class _JsonRpc(_Form):
    def state(self, state: str | None) -> str:
        return state.removeprefix("TASK_STATE_").lower().replace("_", "-") if state else "unknown"

    def message(self, message: Json) -> Json:
        role = "user" if message.get("role") == USER else "agent"
        own = {"kind": "message", "role": role, "parts": self.parts(message)}
        return {"messageId": ""} | present(**message) | own

    def content(self, part: Json) -> Json:
        for kind in ("text", "data"):
            if kind in part:
                return {"kind": kind, kind: part[kind]}
        where = {"uri": part["url"]} if "url" in part else {"bytes": part["raw"]}
        return {"kind": "file", "file": where | _file_names(part)}


class _Rest(_Form):
    def state(self, state: str | None) -> str | None:
        return "TASK_STATE_CANCELLED" if state == "TASK_STATE_CANCELED" else state

    def message(self, message: Json) -> Json:
        own: dict[str, Any] = {
            "role": USER if message.get("role") == USER else AGENT,
            "content": self.parts(message),
            "parts": None,
            "referenceTaskIds": None,
        }
        return present(**message | own)

    def content(self, part: Json) -> Json:
        if "text" in part:
            return {"text": part["text"]}
        if "data" in part:
            return {"data": {"data": part["data"]}}
        if "url" in part:
            return {"file": {"fileWithUri": part["url"]} | _file_names(part)}
        # The official SDK takes the base64 text for the bytes, so they are encoded twice.
        twice = base64.b64encode(part["raw"].encode()).decode()
        return {"file": {"fileWithBytes": twice} | _file_names(part)}


def _file_names(part: Json) -> Json:
    return present(mimeType=part.get("mediaType"), name=part.get("filename"))
