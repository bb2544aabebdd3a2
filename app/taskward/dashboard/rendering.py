"""Renders templates, with the headers that stop a browser from running anything that an agent wrote."""

import re
import secrets
import shlex
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse

from taskward.dashboard import drawings, faults
from taskward.dashboard.text import characters, files, views
from taskward.domain.refusals import Refusal
from taskward.services.dashboard.commands import as_typed
from taskward.services.dashboard.staleness import standing
from taskward.wire import State, Usage
from taskward.wire.text import schedules as schedule_words
from taskward.wire.text.readable import headline, readable
from taskward.wire.text.wording import cents, count

if TYPE_CHECKING:
    from jinja2 import Environment

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
# The path that the dashboard lives under, for the request that is being served.
ROOT = ContextVar("root", default="")
_REQUIRED_FIELD = re.compile(r"<(?:input|textarea)(?=[^<>]*\srequired[\s>])[^<>]*\sname=\"(\w+)\"")
# What the macros in parts/text.html call.
_TEXTS = SimpleNamespace(opening=views.opening, visible=characters.visible, may_be_text=files.may_be_text)
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def page(template: str, status: int = 200, **context: Any) -> Response:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(context), status, HEADERS)


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, HEADERS)


def refusal_page(refusal: Refusal, **frame: Any) -> Response:
    """`frame` is what the layout needs to show the navigation, if the reader is signed in."""
    return page("refusal", refusal.code.status, code=refusal.code, faults=faults.of(refusal), **frame)


def url(*segments: object, **query: object) -> str:
    """The address of a page, such as `url("tasks", task.id, tab="log")`. Empty parameters are left out."""
    path = "/".join(quote(str(each), safe="") for each in segments)
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{ROOT.get()}/{path}?{given}" if given else f"{ROOT.get()}/{path}"


def span(seconds: float, units: int = 2) -> str:
    """A duration in its largest units, such as "1 h 25 min"."""
    left, parts = round(abs(seconds)), []
    for unit, size in [each for each in _UNITS if left >= each[1]][:units]:
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts) or "0 s"


def relative_to(moment: datetime, now: datetime) -> str:
    ahead = (moment - now).total_seconds()
    if abs(ahead) < 1:
        return "just now"
    return f"in {span(ahead)}" if ahead > 0 else f"{span(ahead, units=1)} ago"


def cost(usage: Usage | None, budget_usd: float | None = None) -> str | None:
    """Such as "$1.20 of $5.00, and 2 calls of unknown cost". Calls with no price never read as $0."""
    budget = f", with a budget of {cents(budget_usd)}" if budget_usd else ""
    if not usage:
        return f"nothing reported yet{budget}" if budget else None
    unknown = f"{count(usage.unpriced, 'call')} of unknown cost"
    if usage.unpriced and not usage.cost_usd:
        return f"{unknown}{budget}"
    known = f"{cents(usage.cost_usd)} of {cents(budget_usd)}" if budget_usd else cents(usage.cost_usd)
    return f"{known}, and {unknown}" if usage.unpriced else known


def _between(moment: datetime, other: datetime) -> str:
    return span((moment - other).total_seconds())


def _title(task: Any, max_length: int = 100) -> str:
    start = (task.subject or getattr(task, "body", None) or "")[: 40 * max_length]
    text = " ".join(readable(start).split()) or f"Task {task.id[-8:]}"
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _printed(value: Any) -> Any:
    """Every value on a page passes through here. Markup is a subclass of `str`, and is left as it is."""
    return readable(value) if type(value) is str else value


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printed,
    )
    templates.filters.update(between=_between, title_of=_title, standing=standing)
    templates.filters.update(headline=headline, readable=readable, plain=faults.plain)
    templates.filters.update(cost=cost, money=cents, span=span, relative_to=relative_to)
    templates.filters["segment"] = lambda name: quote(name, safe="")
    templates.filters["required_fields"] = _REQUIRED_FIELD.findall
    templates.filters["shell_word"] = shlex.quote
    templates.globals.update(url=url, drawings=drawings, states=list(State), new_key=secrets.token_urlsafe)
    templates.globals.update(as_typed=as_typed, texts=_TEXTS, schedule_words=schedule_words)
    return templates
