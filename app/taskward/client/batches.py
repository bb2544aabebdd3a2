"""Splits any number of sends or changes into requests that fit the server's limits."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence

from taskward import wire
from taskward.client.calls import Requester
from taskward.client.encoding import Fields, encode_body
from taskward.client.endpoint import trace_headers
from taskward.client.errors import InvalidContent, TaskwardError, TooLarge, Unreachable
from taskward.client.plans import Plan

# Just under nginx's default limit on a request's body.
MOST_BYTES = 1_000_000


def in_batches(
    api: Requester, method: str, field: str, items: Iterable[Fields], key: str | None
) -> Plan[list[wire.Result]]:
    """One request after another, so that the items take effect in their order."""
    encoded = [_encode(field, place, item) for place, item in enumerate(items)]
    key, most_bytes = key or uuid.uuid4().hex, MOST_BYTES
    results: list[wire.Result] = []
    while (start := len(results)) < len(encoded):
        batch = _items_that_fit(encoded[start : start + wire.MAX_BATCH], most_bytes)
        body = b'{"%b":[%b]}' % (field.encode(), b",".join(batch))
        # The same items are cut in the same places, so a repeat of the whole call makes the same keys.
        own_key = hashlib.sha256(ascii([key, start, len(batch)]).encode()).hexdigest()[:32]
        try:
            reply = yield from api.call(
                method, "/v1/tasks/batch", wire.Results, body, headers=trace_headers(), key=own_key
            )
            if len(reply.results) != len(batch):
                raise api.unexpected(f"{len(reply.results)} results for {len(batch)} items")
            results += _without_deferred(reply.results)
        except TooLarge as refusal:
            if len(batch) == 1:
                results.append(wire.Result(refusal.status, problem=refusal.problem))
            else:
                most_bytes = sum(map(len, batch)) // 2
        except TaskwardError as error:
            error.results = results
            if isinstance(error, Unreachable):
                error.idempotency_key, error.maybe_applied = key, error.maybe_applied or bool(results)
            raise
    return results


def _encode(field: str, place: int, item: Fields) -> bytes:
    try:
        return encode_body(item)
    except InvalidContent as error:
        raise InvalidContent(f"{field}[{place}]: {error}") from None


def _items_that_fit(items: Sequence[bytes], most_bytes: int) -> Sequence[bytes]:
    """The leading items that fit in one request, and at least one."""
    size = 0
    for count, item in enumerate(items):
        size += len(item) + 1
        if count and size > most_bytes:
            return items[:count]
    return items


def _without_deferred(results: list[wire.Result]) -> list[wire.Result]:
    """Once its reply is full, a server refuses the rest as too large. They go into the next request."""
    end = len(results)
    while end > 1 and results[end - 1].status == wire.Code.TOO_LARGE.status:
        end -= 1
    return results[:end]
