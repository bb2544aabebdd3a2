"""A webhook receiver on loopback."""

import json
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

from harness.loopback import LoopbackServer
from harness.waiting import until


@dataclass(frozen=True)
class Notification:
    path: str
    headers: Message
    body: dict
    status: int
    from_port: int


class Receiver(LoopbackServer):
    """It answers with each of `statuses` and then with 200, but only while `answering` is set."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.statuses, self.headers, self.received = [], {}, []

    @property
    def accepted(self):
        return [each.body for each in self.received if each.status == 200]

    def gets(self, count=1):
        until(lambda: len(self.received) >= count, f"{count} notifications")
        return self.received[count - 1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.received.append(
            Notification(self.path, self.headers, body, status, self.client_address[1])
        )
        self.server.answering.wait()
        # The sender may have been killed meanwhile.
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": "0", **self.server.headers}.items():
                self.send_header(name, value)
            self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
