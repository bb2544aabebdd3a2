"""A2A's data is protobuf's `Value`, which holds every number as a double, and writes 42 as 42.0."""

import operator
from collections.abc import Callable
from typing import Any

EXACT = 2**53
# Protobuf spends up to three of its hundred levels on each level of JSON.
_DEEPEST = 28
_DEEPEST_SETTING = 200


def portable(value: Any) -> Any:
    """A copy for a client. An integer that a double would round becomes a string.

    It raises `RecursionError` if protobuf could not read the value for its depth.
    """
    return _copy(value, str, _DEEPEST)


def restored(value: Any) -> Any:
    """A copy with the numbers that protobuf would hold, and whole ones as integers again."""
    return _copy(value, float, _DEEPEST_SETTING)


def exact(value: Any) -> Any:
    """The same, but no integer is rounded."""
    return _copy(value, int, _DEEPEST_SETTING)


def _copy(value: Any, inexact: Callable[[int], Any], levels_left: int) -> Any:
    """It shares whatever needs no change, since large data takes twenty times the memory of its text."""
    kind = type(value)
    if levels_left < 0:
        raise RecursionError
    if (kind is dict or kind is list) and value:
        parts = value.values() if kind is dict else value
        copies = [_copy(each, inexact, levels_left - 1) for each in parts]
        if all(map(operator.is_, copies, parts)):
            return value
        return dict(zip(value, copies, strict=True)) if kind is dict else copies
    if kind is int and abs(value) > EXACT:
        return inexact(value)
    return int(value) if kind is float and value.is_integer() and abs(value) <= EXACT else value
