"""Who single sign-on admits, and as what, by the lists that are passed in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from taskward.domain.identity.people import ADDRESS, PersonClaims
from taskward.domain.refusals import quoted
from taskward.wire import Kind

_MARK = "group:"
_GROUP_MARK = re.compile(r"(?<![^\s,;])group:[ \t]*")
_BETWEEN_ENTRIES = re.compile(r"(?<!\\)[,;]|[\r\n]")
# A quote counts only at the edge of a word, so that an apostrophe belongs to its name.
_QUOTED = re.compile(r"""(?<![^\s,;])(group:[ \t]*)?(["'])(.*?)\2(?![^\s,;])""")
# A variable loses its outer quotes, so `"a", "b"` arrives with a closing quote before any opening one.
_LOST_OUTER_QUOTES = re.compile(r"""(?:[^"']|\b'\b)*[^\s,;:"'](["'])(?=[\s,;]).*[\s,;:]\1""", re.DOTALL)
_PLAIN_QUOTES = str.maketrans("“”‘’", "\"\"''")
_GROUPS_SHOWN = 10


@dataclass(frozen=True)
class Listed:
    """One list. Addresses and groups are kept apart, so that neither can pass for the other."""

    addresses: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, typed: str) -> "Listed":
        """A word with `@` is an address, unless `group:` marks it. The words between are a group's name."""
        text = _folded(typed[1:-1] if typed.startswith("[") and typed.endswith("]") else typed)
        if lost := _LOST_OUTER_QUOTES.match(text):
            text = f"{lost[1]}{text}{lost[1]}"
        addresses, groups = set(), set()
        for entry in _entries(text):
            if entry.startswith(_MARK):
                groups.add(" ".join(entry.removeprefix(_MARK).split()))
            else:
                addresses.add(entry.removeprefix("mailto:"))
        if "" in groups:
            raise ValueError(f"`{_MARK}` needs a group's name after it")
        return cls(frozenset(addresses), frozenset(groups))

    def has(self, claims: PersonClaims) -> bool:
        groups = {" ".join(_folded(group).split()) for group in claims.groups or ()}
        # Keycloak sends a group as its path, so the top-level group `ops` is `/ops`.
        groups |= {group.removeprefix("/") for group in groups}
        return _folded(claims.verified_email or "") in self.addresses or not groups.isdisjoint(self.groups)


@dataclass(frozen=True)
class Lists:
    operators: Listed = Listed()
    observers: Listed = Listed()

    @property
    def name_groups(self) -> bool:
        return bool(self.operators.groups or self.observers.groups)


def admitted_as(lists: Lists, claims: PersonClaims) -> Kind | None:
    """Someone on both lists is an operator."""
    if lists.operators.has(claims):
        return Kind.OPERATOR
    return Kind.OBSERVER if lists.observers.has(claims) else None


def why_not_admitted(claims: PersonClaims, *, by_groups: bool) -> str:
    """For the refused person. It repeats what the provider said of them, and nothing of the lists."""
    if claims.email is None:
        reasons = ["The provider gave no email address for you."]
    elif not claims.email_verified:
        reasons = [
            f"The provider does not say that {claims.email} is verified, so that address does not count."
        ]
    else:
        reasons = [f"{claims.email} is not listed as an operator or an observer."]
    if by_groups and claims.groups:
        more = ", …" if claims.groups[_GROUPS_SHOWN:] else ""
        reasons.append(f"None of your groups is listed: {', '.join(claims.groups[:_GROUPS_SHOWN])}{more}.")
    elif by_groups:
        reasons.append("The provider named no groups of yours.")
    return " ".join([*reasons, "Ask whoever runs this server for access."])


def _entries(text: str) -> Iterator[str]:
    """Each address, and each group with its mark."""
    for mark, _, inside in _QUOTED.findall(text):
        if mark or inside.startswith(_MARK) or ("@" not in inside and inside.strip()):
            yield _MARK + inside.removeprefix(_MARK)
        else:
            yield from _entries(inside)
    for entry in _BETWEEN_ENTRIES.split(_GROUP_MARK.sub(f",{_MARK}", _QUOTED.sub(",", text))):
        words = [_checked(word) for word in re.sub(r"\\([,;])", r"\1", entry).split()]
        for are_addresses, run in groupby(words, lambda word: "@" in word and not word.startswith(_MARK)):
            if are_addresses:
                yield from run
            else:
                yield _MARK + " ".join(run).removeprefix(_MARK)


def _checked(word: str) -> str:
    """Refuses what would never match, or not as its writer meant."""
    if not word.isprintable():
        fault = "holds an invisible character; remove it"
    elif '"' in word or word.removeprefix(_MARK).startswith("'"):
        fault = "has a quote that lacks its partner"
    elif word.startswith(_MARK):
        return word
    elif word.startswith("@") or "*" in word:
        fault = "looks like a pattern, and there are none; list each address, or a group"
    elif "@" in word and (not ADDRESS.fullmatch(word) or re.search(r"[<>()\[\]]|[.']$", word)):
        fault = "is no email address; give the address alone, with no name or brackets"
    else:
        return word
    raise ValueError(f"`{quoted(word)}` {fault}")


def _folded(text: str) -> str:
    """In lower case. Signs that only look like a capital, such as the kelvin's K, stay as they are."""
    return "".join(c.lower() if c.lower().upper() == c else c for c in text.translate(_PLAIN_QUOTES))
