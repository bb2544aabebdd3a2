"""Converts a conversation to A2A 1.0's tasks, messages and update events, in the JSON that protobuf writes.

So a field is left out while it is empty, zero or false.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from taskward import wire
from taskward.a2a import messages, numbers
from taskward.a2a.messages import AGENT, USER, Json
from taskward.domain.tasks.conversations import Conversation, Step, context_of
from taskward.wire import FILE_PREFIX, State

# Where the client reaches this server. Only a link to a file needs it.
ServerUrl = Callable[[], str]

# An artifact of this type holds an A2A part, which goes out as it is.
A2A_JSON = "application/a2a+json"
STATES = {
    State.SUBMITTED: "TASK_STATE_SUBMITTED",
    State.WORKING: "TASK_STATE_WORKING",
    State.INPUT_REQUIRED: "TASK_STATE_INPUT_REQUIRED",
    State.COMPLETED: "TASK_STATE_COMPLETED",
    State.CANCELED: "TASK_STATE_CANCELED",
    State.FAILED: "TASK_STATE_FAILED",
    State.REJECTED: "TASK_STATE_REJECTED",
    State.EXPIRED: "TASK_STATE_CANCELED",
}


def task(
    conversation: Conversation,
    server_url: ServerUrl,
    history_length: int | None = None,
    artifacts: bool = True,
) -> Json:
    head = conversation.head
    said = [(step, _message(conversation, step)) for step in conversation.steps]
    statuses = [each for step, each in said if step.attempt == head.attempt and _sets_status(step, each)]
    message = (
        statuses[-1]
        if statuses
        else _new_message(conversation, f"{head.id}:{head.version}", head.message, head.data)
    )
    history = [each for _, each in said if each]
    return present(
        id=conversation.first.id,
        contextId=context_of(conversation.first),
        status=_status(head.state, conversation.status_at, message),
        artifacts=artifacts and _artifacts(head, server_url),
        history=history if history_length is None else history[max(0, len(history) - history_length) :],
        metadata=_metadata(
            head.state, head.reason, head.assignee, head.attempt, taskId=head.id, needsHuman=head.needs_human
        ),
    )


def updates(conversation: Conversation, step: Step, server_url: ServerUrl) -> Iterator[tuple[str, Json]]:
    """Each event, with its kind as a stream names it."""
    entry = step.entry
    ids = {"taskId": conversation.first.id, "contextId": context_of(conversation.first)}
    last_of = {artifact.name: number for number, (artifact, _) in enumerate(step.added)}
    for number, (artifact, appends) in enumerate(step.added):
        last = entry.state.terminal and last_of[artifact.name] == number
        made = _artifact(artifact, step.attempt, server_url)
        yield "artifactUpdate", present(**ids, artifact=made, append=appends, lastChunk=last)
    if step.output is not None:
        yield "artifactUpdate", present(**ids, artifact=_output(step.output), lastChunk=True)
    message = _message(conversation, step)
    if _sets_status(step, message):
        metadata = _metadata(entry.state, entry.reason, entry.assignee, step.attempt)
        yield "statusUpdate", {**ids, "status": _status(entry.state, entry.at, message), "metadata": metadata}


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _sets_status(step: Step, message: Json | None) -> bool:
    """A change of state does, and so does the agent's note. The client's own remark does not."""
    entry = step.entry
    noted = entry.state.live and message is not None and message.get("role") == AGENT
    return noted or entry.state is not entry.previous_state


def _status(state: State, at: datetime, message: Json | None) -> Json:
    digits = "microseconds" if at.microsecond % 1000 else "milliseconds" if at.microsecond else "seconds"
    return present(
        state=STATES.get(state),
        message=message and message.get("role") == AGENT and message,
        timestamp=at.astimezone(UTC).isoformat(timespec=digits).replace("+00:00", "Z"),
    )


def _metadata(state: State, reason: str | None, assignee: str | None, attempt: int, **more: Any) -> Json:
    return {
        "taskward": {"state": state.value, "reason": reason, "assignee": assignee, "attempt": attempt, **more}
    }


def _message(conversation: Conversation, step: Step) -> Json | None:
    entry, first = step.entry, conversation.first
    if entry.previous_state is None:
        if step.attempt != first.attempt:
            return None
        sent = (first.metadata or {}).get("a2a")
        origin = sent.get("message") if isinstance(sent, dict) else None
        return _original_message(conversation, origin) or _new_message(
            conversation,
            first.id,
            "\n\n".join(filter(None, [first.subject, first.body])) or None,
            first.input,
            USER,
        )
    answers = (entry.previous_state, entry.state) == (State.INPUT_REQUIRED, State.WORKING)
    role = AGENT if entry.actor == entry.assignee and not answers else USER
    return _original_message(conversation, entry.origin) or _new_message(
        conversation, f"{first.id}:{step.place}", entry.message, entry.data, role
    )


def _original_message(conversation: Conversation, origin: Any) -> Json | None:
    """The stored original of a message, or None if it is invalid. Any caller can write `metadata`."""
    if origin is None or (message := messages.message(origin)) is None:
        return None
    return message | {"contextId": context_of(conversation.first), "taskId": conversation.first.id}


def _new_message(
    conversation: Conversation, message_id: str, text: str | None, data: Any, role: str = AGENT
) -> Json | None:
    if text is None and data is None:
        return None
    return {
        "messageId": message_id,
        "contextId": context_of(conversation.first),
        "taskId": conversation.first.id,
        "role": role,
        "parts": [*([] if text is None else [{"text": text}]), *([] if data is None else [_data(data)])],
    }


def _artifacts(head: wire.Task, server_url: ServerUrl) -> list[Json]:
    by_name: dict[str, Json] = {}
    for artifact in head.artifacts:
        made = _artifact(artifact, head.attempt, server_url)
        if by_name.setdefault(artifact.name, made) is not made:
            by_name[artifact.name]["parts"] += made["parts"]
    return [*by_name.values(), *([] if head.output is None else [_output(head.output)])]


def _output(output: Any) -> Json:
    part = {"text": output} if isinstance(output, str) else _data(output)
    return {"artifactId": "output", "name": "output", "parts": [part]}


def _artifact(artifact: wire.Artifact, attempt: int, server_url: ServerUrl) -> Json:
    # The attempt is in the id, so that a retry's chunks are not appended to a failed attempt's.
    return present(
        artifactId=f"{attempt}:{artifact.name}", name=artifact.name, parts=[_part(artifact, server_url)]
    )


def _part(artifact: wire.Artifact, server_url: ServerUrl) -> Json:
    media_type = present(mediaType=artifact.media_type)
    if artifact.text is not None:
        return {"text": artifact.text} | media_type
    if artifact.file is not None:
        url = f"{server_url()}/v1/files/{artifact.file.removeprefix(FILE_PREFIX)}"
        return present(url=url, filename=artifact.name) | media_type
    if artifact.media_type == A2A_JSON and (part := messages.part(artifact.data)):
        return part
    return media_type | _data(artifact.data)


def _data(value: Any) -> Json:
    try:
        return {"data": numbers.portable(value)}
    except RecursionError:
        return {"text": msgspec.json.encode(value).decode(), "mediaType": "application/json"}
