"""Agent names. An `AgentName` is canonical because only this module makes one."""

import re
import unicodedata
from functools import lru_cache
from typing import Final, Literal, NewType

from taskward.wire import BROADCAST

AgentName = NewType("AgentName", str)
Recipient = AgentName | Literal["AGENT:*"]

MAX_LENGTH: Final = 100
SERVER_PREFIX: Final = "system:"

ADMIN: Final = AgentName("admin")
SWEEPER: Final = AgentName("system:sweeper")
REPAIR: Final = AgentName("system:repair")
RETRY: Final = AgentName("system:retry")
BUDGET: Final = AgentName("system:budget")
LATE_RELEASE: Final = AgentName("system:late-release")
SCHEDULER: Final = AgentName("system:scheduler")
IMPORT: Final = AgentName("system:import")

_PREFIXES = re.compile(r"(?:agent:|@)*")


def canonical(spelling: str) -> AgentName:
    """`AGENT:Worker-1`, `@worker-1` and ` worker-1 ` are all `worker-1`."""
    if len(spelling) > 2 * MAX_LENGTH or (name := _canonical(spelling)) is None:
        raise ValueError(
            f"is not a name; use 1 to {MAX_LENGTH} letters, digits and `. _ - + @ :`, "
            "starting with a letter or digit"
        )
    return name


def recipient(spelling: str) -> Recipient:
    """A name, or `AGENT:*` for any spelling of a broadcast."""
    return BROADCAST if _bare(spelling) == "*" else canonical(spelling)


def may_hold(character: str) -> bool:
    # Many scripts write their vowels as marks, which `isalnum` does not count.
    return character.isalnum() or character in "._-+@:" or unicodedata.category(character).startswith("M")


def _bare(spelling: str) -> str:
    name = unicodedata.normalize("NFC", spelling.strip().lower())
    return _PREFIXES.sub("", name, count=1)


@lru_cache(maxsize=4096)
def _canonical(spelling: str) -> AgentName | None:
    name = _bare(spelling)
    fits = 0 < len(name) <= MAX_LENGTH and name[0].isalnum()
    return AgentName(name) if fits and all(map(may_hold, name)) else None
