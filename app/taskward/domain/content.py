"""Reads callers' JSON, refusing whatever could not be given back exactly as it was sent."""

import codecs
import json
import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from taskward.domain.refusals import Refusal, invalid, quoted

WHOLE = "request"


def parse_json(raw: bytes, max_nesting: int) -> Any:
    raw = raw.removeprefix(codecs.BOM_UTF8)
    try:
        value = msgspec.json.decode(raw)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        raise _explain(raw, max_nesting) from None
    if raw.count(b"[") + raw.count(b"{") > max_nesting:
        check_nesting(value, max_nesting)
    return value


def check_nesting(value: Any, max_nesting: int) -> None:
    fields = value.items() if isinstance(value, dict) else [(WHOLE, value)]
    for field, part in fields:
        level = [part]
        for _ in range(max_nesting - 1):
            level = [
                child
                for parent in level
                if isinstance(parent, dict | list)
                for child in (parent.values() if isinstance(parent, dict) else parent)
            ]
            if not level:
                break
        if any(isinstance(child, dict | list) for child in level):
            raise _too_deep(quoted(field), max_nesting)


def fold(text: str) -> str:
    """The form in which text is searched: one case, one composition, and storable in any database."""
    return unicodedata.normalize("NFC", text.casefold()).replace("\0", "\ufffd")


def _too_deep(field: str, max_nesting: int) -> Refusal:
    return invalid(
        field, f"passes the nesting limit of {max_nesting} levels (TASKWARD_MAX_NESTING); flatten it"
    )


@dataclass(frozen=True)
class _Unreadable:
    why: str


def _number(digits: str) -> Any:
    try:
        value = int(digits) if digits.lstrip("-").isdigit() else float(digits)
    except ValueError:
        value = math.inf
    too_large = isinstance(value, float) and math.isinf(value)
    return _Unreadable("is a number too large to read; send it as a string") if too_large else value


def _explain(raw: bytes, max_nesting: int) -> Refusal:
    """Reads refused JSON again with the slower, more forgiving parser, to name the place at fault."""
    try:
        value = json.loads(
            raw.decode(),
            parse_int=_number,
            parse_float=_number,
            parse_constant=lambda name: _Unreadable(f"is {name}, which JSON lacks; send null or a string"),
        )
    except UnicodeDecodeError as error:
        return invalid(WHOLE, f"is not UTF-8 at byte {error.start}; encode it as UTF-8")
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
        return invalid(WHOLE, f"is not valid JSON at {place}: {error.msg.removesuffix(' at').lower()}")
    except RecursionError:
        return _too_deep(WHOLE, max_nesting)
    return next(_faults(value), invalid(WHOLE, "holds a number or a character that cannot be stored"))


def _faults(root: Any) -> Iterator[Refusal]:
    pending: list[tuple[str, Any]] = [("", root)]
    while pending:
        path, value = pending.pop()
        field = quoted(path.lstrip(".")) or WHOLE
        if isinstance(value, _Unreadable):
            yield invalid(field, value.why)
        elif isinstance(value, str) and value.encode(errors="ignore").decode() != value:
            yield invalid(field, "holds a lone surrogate, which is not Unicode text; remove or replace it")
        elif isinstance(value, dict):
            pending += [(f"{path[:80]}.{key[:80]}", part) for key in value for part in (key, value[key])]
        elif isinstance(value, list):
            pending += [(f"{path[:80]}.{index}", part) for index, part in enumerate(value)]
