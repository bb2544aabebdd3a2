"""Converts a conversation to A2A's tasks, messages and update events."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from a2a.compat.v0_3.conversions import to_compat_task
from a2a.types import a2a_pb2 as pb
from a2a.utils.proto_utils import to_stream_response
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from taskward import wire
from taskward.a2a import stand_ins
from taskward.a2a.numbers import EXACT
from taskward.domain.tasks.conversations import Conversation, Step, Target, context_of
from taskward.wire import FILE_PREFIX, State

Update = pb.TaskStatusUpdateEvent | pb.TaskArtifactUpdateEvent

# An artifact of this type holds an A2A part, which goes out as it is.
A2A_JSON = "application/a2a+json"
STATES = {
    State.SUBMITTED: pb.TASK_STATE_SUBMITTED,
    State.WORKING: pb.TASK_STATE_WORKING,
    State.INPUT_REQUIRED: pb.TASK_STATE_INPUT_REQUIRED,
    State.COMPLETED: pb.TASK_STATE_COMPLETED,
    State.CANCELED: pb.TASK_STATE_CANCELED,
    State.FAILED: pb.TASK_STATE_FAILED,
    State.REJECTED: pb.TASK_STATE_REJECTED,
    State.EXPIRED: pb.TASK_STATE_CANCELED,
    State.UNKNOWN: pb.TASK_STATE_UNSPECIFIED,
}
# Protobuf spends up to three of its hundred levels on each level of JSON.
_DEEPEST = 28


def task(
    conversation: Conversation, server_url: str, history_length: int | None = None, artifacts: bool = True
) -> pb.Task:
    head = conversation.head
    messages = [message for step in conversation.steps if (message := _message(conversation, step))]
    own = (step for step in reversed(conversation.steps) if step.attempt == head.attempt)
    latest = next((step for step in own if _sets_status(step, _message(conversation, step))), None)
    message = (
        _message(conversation, latest)
        if latest
        else _new_message(conversation, f"{head.id}:{head.version}", head.message, head.data)
    )
    shown = pb.Task(
        id=conversation.first.id,
        context_id=context_of(conversation.first),
        status=_status(head.state, conversation.status_at, message),
        history=messages if history_length is None else messages[max(0, len(messages) - history_length) :],
        metadata=_metadata(
            head.state, head.reason, head.assignee, head.attempt, taskId=head.id, needsHuman=head.needs_human
        ),
    )
    by_name: dict[str, pb.Artifact] = {}
    for artifact in head.artifacts if artifacts else ():
        made = _artifact(artifact, head.attempt, server_url)
        if by_name.setdefault(artifact.name, made) is not made:
            by_name[artifact.name].parts.extend(made.parts)
    shown.artifacts.extend(
        [*by_name.values(), *([_output(head.output)] if artifacts and head.output is not None else [])]
    )
    return shown


def updates(conversation: Conversation, step: Step, server_url: str) -> Iterator[Update]:
    entry = step.entry
    ids: dict[str, Any] = {"task_id": conversation.first.id, "context_id": context_of(conversation.first)}
    for number, (artifact, appends) in enumerate(step.added, 1):
        last = entry.state.terminal and all(later.name != artifact.name for later, _ in step.added[number:])
        made = _artifact(artifact, step.attempt, server_url)
        yield pb.TaskArtifactUpdateEvent(**ids, artifact=made, append=appends, last_chunk=last)
    if step.output is not None:
        yield pb.TaskArtifactUpdateEvent(**ids, artifact=_output(step.output), last_chunk=True)
    message = _message(conversation, step)
    if _sets_status(step, message):
        metadata = _metadata(entry.state, entry.reason, entry.assignee, step.attempt)
        yield pb.TaskStatusUpdateEvent(
            **ids, status=_status(entry.state, entry.at, message), metadata=metadata
        )


def notifications(conversation: Conversation, target: Target) -> list[Any]:
    made = [
        update for step in conversation.steps for update in updates(conversation, step, target.server_url)
    ]
    if not target.legacy:
        return [MessageToDict(to_stream_response(update)) for update in made]
    # 0.3 pushes the whole task. Its status is the step's, so that a receiver sees each in turn.
    whole = task(conversation, target.server_url)
    for update in made:
        if isinstance(update, pb.TaskStatusUpdateEvent):
            whole.status.CopyFrom(update.status)
            whole.metadata.CopyFrom(update.metadata)
            return [to_compat_task(whole).model_dump(mode="json", by_alias=True, exclude_none=True)]
    return []


def push_config(target: Target, task_id: str) -> pb.TaskPushNotificationConfig:
    secret = (
        pb.AuthenticationInfo(scheme=target.scheme, credentials=target.credentials) if target.scheme else None
    )
    return pb.TaskPushNotificationConfig(
        id=target.name, task_id=task_id, url=target.url, token=target.token, authentication=secret
    )


def _sets_status(step: Step, message: pb.Message | None) -> bool:
    """A change of state does, and so does the agent's note. The client's own remark does not."""
    entry = step.entry
    noted = entry.state.live and message is not None and message.role == pb.ROLE_AGENT
    return noted or entry.state is not entry.previous_state


def _status(state: State, at: datetime, message: pb.Message | None) -> pb.TaskStatus:
    status = pb.TaskStatus(
        state=STATES[state], message=message if message and message.role == pb.ROLE_AGENT else None
    )
    status.timestamp.FromDatetime(at)
    return status


def _metadata(
    state: State, reason: str | None, assignee: str | None, attempt: int, **more: Any
) -> dict[str, Any]:
    return {
        "taskward": {"state": state.value, "reason": reason, "assignee": assignee, "attempt": attempt, **more}
    }


def _message(conversation: Conversation, step: Step) -> pb.Message | None:
    entry, first = step.entry, conversation.first
    if entry.previous_state is None:
        if step.attempt != first.attempt:
            return None
        sent = (first.metadata or {}).get("a2a")
        origin = sent.get("message") if isinstance(sent, dict) else None
        text = "\n\n".join(filter(None, [first.subject, first.body]))
        return _original_message(conversation, origin) or _new_message(
            conversation, first.id, text or None, first.input, pb.ROLE_USER
        )
    answers = (entry.previous_state, entry.state) == (State.INPUT_REQUIRED, State.WORKING)
    role = pb.ROLE_AGENT if entry.actor == entry.assignee and not answers else pb.ROLE_USER
    return _original_message(conversation, entry.origin) or _new_message(
        conversation, f"{first.id}:{step.place}", entry.message, entry.data, role
    )


def _original_message(conversation: Conversation, origin: Any) -> pb.Message | None:
    """The stored original of a message, or None if it is invalid. Any caller can write `metadata`."""
    message = pb.Message()
    try:
        fields = _portable(origin) if isinstance(origin, dict) else {}
        if isinstance(fields.get("parts"), list):
            fields["parts"] = [stand_ins.in_reply(part) for part in fields["parts"]]
        ParseDict(fields, message)
    except (ParseError, RecursionError):
        return None
    message.task_id, message.context_id = conversation.first.id, context_of(conversation.first)
    return message if message.parts and all(part.WhichOneof("content") for part in message.parts) else None


def _new_message(
    conversation: Conversation, message_id: str, text: str | None, data: Any, role: pb.Role = pb.ROLE_AGENT
) -> pb.Message | None:
    parts = [*([] if text is None else [pb.Part(text=text)]), *([] if data is None else [_data(data)])]
    ids: dict[str, Any] = {
        "message_id": message_id,
        "task_id": conversation.first.id,
        "context_id": context_of(conversation.first),
    }
    return pb.Message(**ids, role=role, parts=parts) if parts else None


def _output(output: Any) -> pb.Artifact:
    part = pb.Part(text=output) if isinstance(output, str) else _data(output)
    return pb.Artifact(artifact_id="output", name="output", parts=[part])


def _artifact(artifact: wire.Artifact, attempt: int, server_url: str) -> pb.Artifact:
    # The attempt is in the id, so that a retry's chunks are not appended to a failed attempt's.
    return pb.Artifact(
        artifact_id=f"{attempt}:{artifact.name}", name=artifact.name, parts=[_part(artifact, server_url)]
    )


def _part(artifact: wire.Artifact, server_url: str) -> pb.Part:
    if artifact.text is not None:
        return pb.Part(text=artifact.text, media_type=artifact.media_type)
    if artifact.file is not None:
        url = f"{server_url}/v1/files/{artifact.file.removeprefix(FILE_PREFIX)}"
        return pb.Part(url=url, filename=artifact.name, media_type=artifact.media_type)
    if artifact.media_type == A2A_JSON and isinstance(artifact.data, dict):
        with suppress(ParseError, RecursionError):
            if (part := ParseDict(stand_ins.in_reply(_portable(artifact.data)), pb.Part())).WhichOneof(
                "content"
            ):
                return part
    part = _data(artifact.data)
    part.media_type = part.media_type or artifact.media_type
    return part


def _data(value: Any) -> pb.Part:
    try:
        return ParseDict(stand_ins.in_reply({"data": _portable(value)}), pb.Part())
    except RecursionError:
        return pb.Part(text=msgspec.json.encode(value).decode(), media_type="application/json")


def _portable(value: Any, levels_left: int = _DEEPEST) -> Any:
    """Protobuf holds each number as a double. An integer that it would round becomes a string."""
    if levels_left < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _portable(each, levels_left - 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_portable(each, levels_left - 1) for each in value]
    return str(value) if isinstance(value, int) and abs(value) > EXACT else value
