"""Says why Apprise failed, in words that hold no part of a URL.

Apprise gives a cause only in its log, which quotes tokens and topics, so that log never reaches the server's.
"""

import logging
import re
import smtplib
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import unquote

_SHORTEST_PART = 4
_ERRORS: list[tuple[type[BaseException], str]] = [
    (smtplib.SMTPAuthenticationError, "it refused the user name or the password"),
    (smtplib.SMTPRecipientsRefused, "it refused the recipient"),
    (smtplib.SMTPNotSupportedError, "it does not offer the login or the encryption that the URL asks for"),
    (ssl.SSLCertVerificationError, "its certificate is not trusted"),
    (ssl.SSLError, "the TLS handshake failed"),
    (socket.gaierror, "its host name did not resolve"),
    (ConnectionRefusedError, "it refused the connection"),
    (TimeoutError, "it did not answer in time"),
    (ConnectionError, "it closed the connection"),
]


@dataclass
class Complaints:
    """What Apprise logged during one call."""

    warnings: list[str] = field(default_factory=list)
    # Those that it was handling as it logged, each followed by its causes.
    errors: list[BaseException] = field(default_factory=list)

    def cause(self, url: str) -> str:
        for kind, words in _ERRORS:
            if any(isinstance(error, kind) for error in self.errors):
                return words
        for error in self.errors:
            if isinstance(error, smtplib.SMTPResponseException):
                return f"it answered {error.smtp_code}"
            if isinstance(error, OSError) and error.errno and error.strerror:
                return f"it could not be reached ({without_secrets(error.strerror, url)})"
        for warning in self.warnings:
            if status := re.search(r"error=(\d{3})", warning):
                with suppress(ValueError):
                    return f"it answered {status[1]} {HTTPStatus(int(status[1])).phrase}"
        return without_secrets(self.warnings[0], url) if self.warnings else "Apprise gave no cause"


_current: ContextVar[Complaints | None] = ContextVar("complaints", default=None)


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (complaints := _current.get()) is None:
            return
        # Apprise logs deprecations at a level of their own.
        if record.levelno in (logging.WARNING, logging.ERROR):
            complaints.warnings.append(record.getMessage())
        error = sys.exception()
        while error is not None and error not in complaints.errors:
            complaints.errors.append(error)
            error = error.__cause__ or error.__context__


_COLLECTOR = _Collector()


@contextmanager
def collected() -> Iterator[Complaints]:
    """Keeps what this thread's Apprise logs. urllib3 quotes the URL too, when a reply is malformed."""
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).propagate = False
        logging.getLogger(name).addHandler(_COLLECTOR)
    # An SMTP error is logged only at this level.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    token = _current.set(complaints := Complaints())
    try:
        yield complaints
    finally:
        _current.reset(token)


def without_secrets(text: str, url: str) -> str:
    """Drops each word that comes from the URL, and what Apprise quotes or puts in brackets."""
    # The names of its service and its options are no secret.
    values = re.sub(r"[?&]\w+=", " ", url.partition("://")[2])
    secret = f"{values} {unquote(values)}".lower()
    parts = set(re.findall(r"[^\W_]+", secret))

    def is_secret(word: str) -> bool:
        return word in parts or (len(word) >= _SHORTEST_PART and word in secret)

    def shown(chunk: re.Match[str]) -> str:
        return "…" if any(map(is_secret, re.findall(r"[^\W_]+", chunk[0].lower()))) else chunk[0]

    text = re.sub(r" ?(\(.*?\)|(?<!\w)'.*'|\".*\")", "", " ".join(text.split()))
    return re.sub(r"\S+", shown, text)[:200].rstrip(" .:")
