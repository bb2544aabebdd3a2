"""Writes push notifications, and posts each only to an address that `addresses.vet` has allowed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx
import msgspec

from taskward.a2a import addresses, legacy, replies
from taskward.domain.tasks.conversations import Conversation, Target

# The caller limits the total time. A short connect timeout leaves time to try the host's next address.
_TIMEOUT = httpx.Timeout(None, connect=3)
_TRUSTED = httpx.create_ssl_context()


class Undelivered(Exception):
    """Its message is logged, so it leaves out the URL, whose path or query may hold a secret."""


def payloads(conversation: Conversation, target: Target) -> list[bytes]:
    def server_url() -> str:
        return target.server_url

    made = [each for step in conversation.steps for each in replies.updates(conversation, step, server_url)]
    if not target.legacy:
        return [msgspec.json.encode({kind: update}) for kind, update in made]
    # 0.3 pushes the whole task. Its status is the step's, so that a receiver sees each in turn.
    for kind, update in made:
        if kind == "statusUpdate":
            own = {"status": update["status"], "metadata": update["metadata"]}
            return [
                msgspec.json.encode(legacy.for_json_rpc("task", replies.task(conversation, server_url) | own))
            ]
    return []


async def post(target: Target, payload: bytes, allow: Sequence[str], resolve: addresses.Resolve) -> None:
    url = httpx.URL(target.url)
    headers = {
        "host": url.netloc.decode(),
        "content-type": "application/json" if target.legacy else "application/a2a+json",
    }
    if target.token:
        headers["x-a2a-notification-token"] = target.token
    if target.scheme and target.credentials:
        headers["authorization"] = f"{target.scheme} {target.credentials}"
        # httpx would put a user and password from the URL in its place.
        url = url.copy_with(userinfo=b"")
    options: dict[str, Any] = {
        "content": payload,
        "headers": headers,
        "extensions": {"sni_hostname": url.raw_host.decode()},
    }
    try:
        vetted = await addresses.vet(target.url, allow, resolve)
    except addresses.ForbiddenUrl as forbidden:
        raise Undelivered(f"its URL {forbidden}") from None
    except OSError:
        raise Undelivered("its name did not resolve") from None
    # No proxy and no redirect: either would lead to an address that was never vetted.
    async with httpx.AsyncClient(verify=_TRUSTED, trust_env=False, timeout=_TIMEOUT) as client:
        for address in vetted:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                # As a stream, so that a reply's body is never read, however large.
                async with client.stream("POST", url.copy_with(host=address), **options) as reply:
                    if reply.is_success:
                        return
                    raise Undelivered(f"it answered {reply.status_code}")
    if url.scheme == "https":
        raise Undelivered("it took no connection, or its certificate is not trusted")
    raise Undelivered("it took no connection")
