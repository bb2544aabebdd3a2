"""The trial's receiver of notifications, and the rule that it was told everything."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

from chaos.history import Attention, History, Notification

_CLOSED = re.compile(r"Run \S+ “.*?” (was delivered|failed|was cancelled)")


@contextmanager
def receiver(history: History) -> Iterator[str]:
    """Yields its Apprise URL. It refuses every second message, beginning with the first."""
    counts = history.counts

    class Handler(BaseHTTPRequestHandler):
        # A frozen server must not keep it from the other.
        timeout = 2

        def do_POST(self) -> None:
            # The server may be killed at any point.
            with suppress(OSError, ValueError):
                sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                takes = counts["notifications taken"] < counts["notifications refused"]
                counts["notifications taken" if takes else "notifications refused"] += 1
                if takes:
                    history.notifications.append(Notification(sent["title"], sent["message"]))
                self.send_response(200 if takes else 503)
                self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    # So that the other thread never adds a key to a dict that this one is reading.
    counts.update({"notifications taken": 0, "notifications refused": 0})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/"
        server.shutdown()


def notified(history: History) -> Iterator[str]:
    """Each closed run, and each item that went on needing a person, is in a message that the receiver took.

    A long message words only its first few, so the rest are checked by the numbers in its title.
    """
    named = {"run": Counter[str](), "item": Counter[str]()}
    counted = Counter[str]()
    for each in history.notifications:
        counted["run"] += _number(r"(a|[\d,]+) runs? ", each.title)
        counted["item"] += _number(r"([\d,]+) things? ", each.title)
        for text, link in (entry.split("\n") for entry in each.message.split("\n\n")):
            if not re.fullmatch(r"And [\d,]+ more\.", text):
                named["run" if _CLOSED.match(text) else "item"][urlsplit(link).path] += 1
    due = {
        "run": Counter(f"/runs/{run.id}" for run in history.final.runs if run.state == "closed"),
        "item": Counter(map(_page, history.still_needed)),
    }
    for kind, pages in due.items():
        missing, unnamed = pages - named[kind], counted[kind] - named[kind].total()
        if missing.total() > unnamed:
            for page in missing:
                yield f"the {kind} at {page} is in no message, and {unnamed} were only counted"


def _number(pattern: str, title: str) -> int:
    found = re.search(pattern, title)
    return int(found[1].replace(",", "").replace("a", "1")) if found else 0


def _page(item: Attention) -> str:
    if item.schedule:
        return f"/schedules/{item.schedule}"
    if item.message_id or item.reason == "account_refused" or not (item.task_id or item.run_id):
        return "/"
    return f"/tasks/{item.task_id}" if item.task_id else f"/runs/{item.run_id}"
