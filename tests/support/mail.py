"""An SMTP server on loopback."""

import email.policy
import socket

from aiosmtpd.controller import Controller


class Mailbox:
    """It refuses connections until `open()`. It answers with each of `replies`, and then takes the mail."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"mailto://127.0.0.1:{self.port}?from=taskward@example.com&to=operator@example.com"
        self.replies, self.received, self._controller = [], [], None

    def open(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="mail")
        self._controller.start()
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._controller:
            self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.replies:
            return self.replies.pop(0)
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
