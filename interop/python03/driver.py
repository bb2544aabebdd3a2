"""Drives the official 0.3 Python client. interop/drivers.py says what goes in and out."""

import asyncio
import json
import os
import sys
from uuid import uuid4

import httpx
from a2a.client import ClientConfig, ClientFactory
from a2a.client.transports import RestTransport
from a2a.types import Message, MessageSendConfiguration, Role, TaskIdParams, TaskQueryParams, TextPart
from a2a.utils import get_text_parts


def say(value):
    print(json.dumps(value), flush=True)


def text_of(holder):
    return "".join(get_text_parts(holder.parts)) if holder else ""


def show(event):
    status = getattr(event, "status", None)
    artifacts = [event.artifact] if hasattr(event, "artifact") else getattr(event, "artifacts", None) or []
    view = {
        "id": getattr(event, "id", None) or event.task_id,
        "state": status and status.state.name,
        "message": text_of(status and status.message),
        "artifacts": {artifact.name: text_of(artifact) for artifact in artifacts},
    }
    say(view)


async def show_each(events):
    async for task, update in events:
        show(update or task)


async def perform(plain, streaming, name, text=None, id=None, wait=True):
    match name:
        case "card":
            card = await plain.get_card()
            binding = "HTTP+JSON" if isinstance(plain._transport, RestTransport) else "JSONRPC"
            say({"name": card.name, "streaming": card.capabilities.streaming, "binding": binding})
        case "send" | "stream":
            parts = [TextPart(text=text)]
            message = Message(message_id=str(uuid4()), role=Role.user, task_id=id, parts=parts)
            client = plain if name == "send" else streaming
            configuration = MessageSendConfiguration(blocking=wait)
            await show_each(client.send_message(message, configuration=configuration))
        case "subscribe":
            await show_each(streaming.resubscribe(TaskIdParams(id=id)))
        case "get":
            show(await plain.get_task(TaskQueryParams(id=id)))
        case "cancel":
            show(await plain.cancel_task(TaskIdParams(id=id)))


async def main(url, binding):
    # The timeout is left at its default of 5 seconds, as users leave it.
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TASKWARD_TOKEN']}"}) as http:
        options = {"httpx_client": http, "supported_transports": [binding]}
        plain = await ClientFactory.connect(url, ClientConfig(streaming=False, **options))
        streaming = await ClientFactory.connect(url, ClientConfig(**options))
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                await perform(plain, streaming, **json.loads(line))
            except Exception as error:
                say({"error": f"{type(error).__name__}: {error}"})
            say(None)


asyncio.run(main(*sys.argv[1:]))
