"""The server writes A2A's JSON itself. The official SDK is the judge of its form."""

import json

import pytest
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3.proto_utils import ToProto
from a2a.types import a2a_pb2 as pb
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from taskward.a2a import legacy, messages, numbers, replies, requests
from taskward.services.tasks import conversations
from tests.a2a.test_refusals import spoilt

pytestmark = pytest.mark.only("sqlite")

CONTENT = {"whole": 2.0, "half": 0.5, "none": None, "empty": [{}, [], ""], "inner": {"empty": {}}}
PARTS = [
    {"text": "Zoë", "mediaType": "text/plain", "metadata": CONTENT},
    {"url": "https://files.invalid/a", "filename": "a", "metadata": {}},
    {"data": CONTENT, "metadata": {"a": 1}},
    *({"data": each} for each in ({}, [], [1], None, 0, "")),
    {"text": ""},
    {"raw": "-_8", "media_type": "x/y", "filename": ""},
]
MESSAGES = [
    {"messageId": "m", "role": "ROLE_USER", "parts": PARTS, "metadata": CONTENT},
    {"message_id": "m", "role": 2, "parts": PARTS[:1], "metadata": {}, "extensions": ["x"]},
    {"parts": PARTS[:1], "referenceTaskIds": ["t"], "extensions": [], "metadata": None},
]


def text(value):
    """Unlike `==`, it tells 2 from 2.0, and 0 from false."""
    return json.dumps(value, sort_keys=True)


def through_protobuf(fields, shape, **options):
    return numbers.restored(MessageToDict(ParseDict(fields, shape, **options)))


def events(world):
    artifacts = [
        {"name": "log", "mediaType": "text/plain", "text": ""},
        {"name": "log", "mediaType": "application/json", "data": [CONTENT]},
        *({"name": "part", "mediaType": replies.A2A_JSON, "data": each} for each in PARTS),
    ]
    for message, ending in zip(MESSAGES, ("Completed", "Failed", "Canceled"), strict=True):
        task = world.send(metadata={"a2a": {"message": message}})
        fence = world.change("worker-1", task, state="Working", message="On it", data=CONTENT).fence
        if ending == "Canceled":
            world.change("worker-1", task, state="InputRequired", fence=fence, message="Which?")
            world.change("planner", task, state=ending)
        else:
            world.change("worker-1", task, state=ending, fence=fence, artifacts=artifacts, output=CONTENT)
        with world.database.read() as tx:
            conversation = conversations.read(tx, world.callers["planner"], task.id)
        yield "task", replies.task(conversation, str)
        yield "task", replies.task(conversation, str, 0, artifacts=False)
        for step in conversation.steps:
            yield from replies.updates(conversation, step, str)


def test_every_binding_gets_what_the_sdk_would_write(world):
    kinds = set()
    for kind, value in events(world):
        kinds.add(kind)
        event = ParseDict({kind: value}, pb.StreamResponse())
        assert text({kind: value}) == text(numbers.restored(MessageToDict(event)))
        old = conversions.to_compat_stream_response(event).result
        as_json_rpc = old.model_dump(mode="json", by_alias=True, exclude_none=True)
        assert text(legacy.for_json_rpc(kind, value)) == text(numbers.restored(as_json_rpc))
        as_rest = MessageToDict(ToProto.stream_response(old))
        assert text({kind: legacy.for_rest(kind, value)}) == text(numbers.restored(as_rest))
    assert kinds == {"task", "statusUpdate", "artifactUpdate"}


def test_a_stored_message_is_read_as_protobuf_reads_it():
    whole = [*MESSAGES, *({"role": "ROLE_USER", "parts": [part]} for part in PARTS[:3])]
    for stored in [*whole, *(bad for each in whole for bad in spoilt(each))]:
        try:
            expected = through_protobuf(numbers.portable(stored), pb.Message())
        except (ParseError, TypeError):
            expected = {}
        parts = expected.get("parts", [])
        is_message = parts and all(part.keys() & {"text", "raw", "url", "data"} for part in parts)
        assert text(messages.message(stored)) == text(expected if is_message else None), stored


@pytest.mark.parametrize("part", PARTS[:3], ids=["text", "url", "data"])
def test_a_send_is_plain_only_if_the_sdk_would_take_it_unchanged(part):
    message = {"messageId": "m", "contextId": "c", "role": "ROLE_USER", "parts": [part], "metadata": {"a": 1}}
    settings = {"returnImmediately": True, "historyLength": 0, "acceptedOutputModes": ["text/plain"]}
    send = {"message": message, "configuration": settings, "metadata": CONTENT}
    assert messages.plain_send(send) is not None
    lacking = [send | {"message": {key: message[key] for key in message if key != gone}} for gone in message]
    for params in [send, *spoilt(send), *lacking, send | {"metadata": {"rounded": 2**60 + 1}}]:
        if (plain := messages.plain_send(params)) is not None:
            request = ParseDict(params, pb.SendMessageRequest())
            requests.check_required(request)
            requests.history_length(request.configuration)
            assert text(plain) == text(numbers.restored(MessageToDict(request))), params
