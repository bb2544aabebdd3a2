"""Cursors, which are opaque to callers, and the pages that carry them."""

import base64
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from taskward.domain.fields import CONTROL
from taskward.domain.refusals import Refusal, invalid
from taskward.wire import AdvisoryPage, Page

Item = TypeVar("Item")
Found = TypeVar("Found")

_NUMBER = re.compile(r"-?[0-9]{1,18}")


def page_by_numbers(items: list[Item], following: Sequence[int] | None) -> Page[Item]:
    cursor = None if following is None else of_numbers(following)
    return Page(items, cursor, has_more=cursor is not None)


def page_by_number(
    found: Sequence[Found], limit: int, place: Callable[[Found], int], show: Callable[[Found], Item]
) -> Page[Item]:
    """`found` holds one item more than the limit if the list goes on."""
    following = [place(found[limit - 1])] if len(found) > limit else None
    return page_by_numbers([show(each) for each in found[:limit]], following)


def page_by_name(found: Sequence[Item], limit: int, name: Callable[[Item], str]) -> Page[Item]:
    """`found` holds one item more than the limit if the list goes on."""
    has_more = len(found) > limit
    return Page(list(found[:limit]), _encode(name(found[limit - 1])) if has_more else None, has_more)


def advisory(page: Page[Item]) -> AdvisoryPage[Item]:
    return AdvisoryPage(page.items, page.next_cursor, page.has_more)


def of_name(place: str) -> str:
    return _encode(place)


def of_numbers(place: Sequence[int]) -> str:
    return _encode(" ".join(map(str, place)))


def numbers(cursor: str | None, count: int) -> tuple[int, ...] | None:
    if (text := name(cursor)) is None:
        return None
    parts = text.split(" ")
    if len(parts) != count or not all(map(_NUMBER.fullmatch, parts)):
        raise bad_cursor()
    return tuple(map(int, parts))


def number_and_name(cursor: str | None) -> tuple[int, str] | None:
    if (text := name(cursor)) is None:
        return None
    number, _, rest = text.partition(" ")
    if not _NUMBER.fullmatch(number):
        raise bad_cursor()
    return int(number), rest


def name(cursor: str | None) -> str | None:
    if cursor is None:
        return None
    try:
        text = base64.urlsafe_b64decode(cursor + "==").decode()
    except ValueError:
        raise bad_cursor() from None
    if not text.startswith("c:") or CONTROL.search(text):
        raise bad_cursor()
    return text.removeprefix("c:")


def bad_cursor() -> Refusal:
    return invalid("cursor", "is not one that this list gave; send a `nextCursor` unchanged, or leave it out")


def _encode(text: str) -> str:
    return base64.urlsafe_b64encode(f"c:{text}".encode()).decode().rstrip("=")
