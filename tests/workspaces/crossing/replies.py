"""Sends an entry's request, and reduces the reply of any API to what can be compared."""

import io
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass

from taskward.wire import Code

_CODE = re.compile(r'"code\\?": ?\\?"([a-z_]+)')
_RPC_ERROR = re.compile(r'"error": ?\{|"isError": ?true')


@dataclass
class Reply:
    status: int
    text: str
    replayed: bool

    @property
    def outcome(self):
        """The status that REST would give, also for a refusal in the words of A2A or MCP."""
        if self.status < 400 and not _RPC_ERROR.search(self.text):
            return self.status
        return Code(found[1]).status if (found := _CODE.search(self.text)) else max(self.status, 400)

    def kind(self, *, counts):
        """All but its wording, ids and times. With `counts`, its whole numbers too."""
        try:
            shape = _shape(json.loads(self.text), counts)
        except ValueError:
            shape = re.findall(r"<\w+", self.text)
        return self.status, self.outcome, self.replayed, _CODE.findall(self.text), shape


def _shape(value, counts):
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        return {name: _shape(each, counts) for name, each in value.items()}
    if isinstance(value, list):
        return [_shape(each, counts) for each in value]
    return value if isinstance(value, int if counts else bool) else type(value).__name__


def send(people, entry, caller=None):
    options = dict(entry.options)
    if "data" in options:
        options["data"] = options["data"] | {"csrf": people.csrf}
    with (caller or getattr(people, entry.caller)).stream(
        entry.method, entry.path, timeout=20, **options
    ) as reply:
        media_type = reply.headers.get("content-type", "")
        body = next(reply.iter_bytes(), b"") if "event-stream" in media_type else reply.read()
    if "zip" in media_type:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            body = b"".join(map(archive.read, archive.namelist()))
    return Reply(reply.status_code, body.decode(errors="replace"), "idempotent-replayed" in reply.headers)
