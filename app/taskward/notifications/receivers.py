"""Checks a URL and sends to it, through Apprise. That loads slowly, so import this only once a URL is set."""

import asyncio
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import apprise

from taskward.notifications import causes
from taskward.notifications.urls import VARIABLE, BadUrl, fingerprint

# Apprise waits 4 seconds. A receiver that is slower has usually taken the message, and would get it again.
_ANSWER_SECONDS = 30
_SEND_SECONDS = 120
_MOST_BYTES = 3000
_LAST_PORT = 65_535
_EXAMPLE = "Write one such as ntfy://TOPIC, and a space inside a URL as %20"


class Result(NamedTuple):
    delivered: bool
    # Also set if only some of the URL's recipients have the message.
    cause: str | None = None


class Receiver:
    def __init__(self, position: int, url: str, plugin: Any) -> None:
        self.position, self.id = position, fingerprint(url)
        self.service = str(plugin.service_name)
        # The rest is left for the title, and for what the service's format escapes.
        self.room: int = min(_MOST_BYTES, plugin.body_maxlen * 3 // 4)
        self.plugin, self._url = plugin, url
        self._thread: threading.Thread | None = None

    @property
    def name(self) -> str:
        return f"URL {self.position} ({self.service})"

    async def send(self, title: str, body: str) -> Result:
        """One try. It has a thread of its own, which neither takes a pool's nor keeps the process alive."""
        too_slow = Result(False, f"it did not finish its answer in {_SEND_SECONDS} seconds")
        if self._thread and self._thread.is_alive():
            return too_slow
        result = Future[Result]()
        result.set_running_or_notify_cancel()
        thread = threading.Thread(
            target=lambda: result.set_result(self._send(title, body)), name="notify", daemon=True
        )
        thread.start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), _SEND_SECONDS)
        except TimeoutError:
            self._thread = thread
            return too_slow

    def _send(self, title: str, body: str) -> Result:
        reached: list[object] = []
        self.plugin.mark_delivered = lambda key, *_, **__: reached.append(key)
        with causes.collected() as complaints:
            sender = apprise.Apprise(self.plugin, asset=self.plugin.asset)
            if sender.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
                return Result(True)
        cause = complaints.cause(self._url)
        # Otherwise one bad address would have the others sent the same message for ever.
        copy_refused = any(warning.startswith("SMTP recipient") for warning in complaints.warnings)
        if copy_refused or (reached and len(self.plugin) > 1):
            return Result(True, f"only some of its recipients have it: {cause}")
        return Result(False, cause)


def open_all(urls: Sequence[str], variable: str = VARIABLE) -> list[Receiver]:
    """Raises `BadUrl`. It makes no connection."""
    return [Receiver(position, url, _plugin(position, url, variable)) for position, url in enumerate(urls, 1)]


def _plugin(position: int, url: str, variable: str) -> Any:
    asset = apprise.AppriseAsset(
        app_id="Taskward",
        app_desc="Taskward",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        # `:name:` and `\n` in an agent's text stay as they are.
        interpret_emojis=False,
        interpret_escapes=False,
        # With these two, Apprise sends in the thread that calls it.
        async_mode=False,
        service_timeout=0,
    )
    with causes.collected() as complaints:
        try:
            plugin: Any = apprise.Apprise.instantiate(url, asset, suppress_exceptions=False)
        except Exception as error:
            plugin = None
            complaints.warnings.append(str(error))
    # It lets these two pass, until the first message.
    if getattr(plugin, "topics", None) == []:
        complaints.warnings.append("it names no topic")
    if plugin is not None and not 0 <= (plugin.port or 0) <= _LAST_PORT:
        complaints.warnings.append("there is no such port")
    # Apprise would drop a bad recipient or option with a warning, and go on without it.
    if plugin is None or complaints.warnings:
        raise BadUrl(f"{variable}: URL {position} {_fault(url, complaints.warnings)}.")
    # The outbox tries again, and must hear of every failure.
    plugin.retry, plugin.optional = 0, False
    for option, timeout in (("cto", "socket_connect_timeout"), ("rto", "socket_read_timeout")):
        if not re.search(rf"[?&]{option}=", url):
            setattr(plugin, timeout, _ANSWER_SECONDS)
    return plugin


def _fault(url: str, warnings: list[str]) -> str:
    if not (found := re.match(r"([A-Za-z][A-Za-z0-9+]{0,19})://", url)):
        return f"does not begin with a service and `://`. {_EXAMPLE}"
    scheme, said = found[1].lower(), warnings[0] if warnings else ""
    if said.startswith(("Unparseable URL", "Unsupported URL")):
        if scheme in ("http", "https"):
            return "is a web address that Apprise does not know. For a webhook, write jsons://HOST/PATH"
        return f"begins with {scheme}://, which is no service of Apprise's"
    if said.startswith("Unparseable"):
        return (
            f"({scheme}://) lacks a part, or has a bad host or port. Percent-encode any / @ # ? in a password"
        )
    if "disabled on this system" in said:
        return f"({scheme}://) needs a package that is not installed. See Apprise's page for that service"
    return f"({scheme}://) is refused: {causes.without_secrets(said, url) or 'Apprise gave no cause'}"
