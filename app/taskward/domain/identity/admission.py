"""Who single sign-on admits, and as what, by the lists that are passed in."""

import re
from dataclasses import dataclass

from taskward.domain.identity.people import ADDRESS, PersonClaims
from taskward.domain.refusals import quoted
from taskward.wire import Kind

# Quotes only separate, since a variable loses its outer pair: `"a", "b"` arrives as `a", "b`.
# An apostrophe inside a word belongs to it.
_BETWEEN_ENTRIES = re.compile(r"""(?<!\\)[,;]|[\r\n"“”‘]|(?<!\w)['’]|['’](?!\w)""")
_GROUP_MARK = re.compile(r"""(?<![^\s,;"'“‘])group:[\s"'“‘]*""", re.IGNORECASE)
_MARK = "group:"
_GROUPS_SHOWN = 10


@dataclass(frozen=True)
class Listed:
    """One list. Addresses and groups are kept apart, so that neither can pass for the other."""

    addresses: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, typed: str) -> "Listed":
        """A word with `@` is an address, unless `group:` marks it. The words between are a group's name."""
        if typed.startswith("[") and typed.endswith("]"):
            typed = typed[1:-1]
        addresses, groups = set(), set()
        for entry in _BETWEEN_ENTRIES.split(_GROUP_MARK.sub(f",{_MARK}", typed)):
            runs: list[list[str]] = [[]]
            for word in _folded(re.sub(r"\\([,;])", r"\1", entry)).split():
                _check(word)
                if "@" in word and not word.startswith(_MARK):
                    addresses.add(word.removeprefix("mailto:"))
                    runs.append([])
                else:
                    runs[-1].append(word)
            groups |= {" ".join(words).removeprefix(_MARK) for words in runs if words}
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


def why_not_admitted(lists: Lists, claims: PersonClaims) -> str:
    """For the refused person. It repeats what the provider said of them, and nothing of the lists."""
    if claims.email is None:
        reasons = ["The provider gave no email address for you."]
    elif not claims.email_verified:
        reasons = [
            f"The provider does not say that {claims.email} is verified, so that address does not count."
        ]
    else:
        reasons = [f"{claims.email} is not listed as an operator or an observer."]
    if lists.name_groups and claims.groups:
        more = ", …" if claims.groups[_GROUPS_SHOWN:] else ""
        reasons.append(f"None of your groups is listed: {', '.join(claims.groups[:_GROUPS_SHOWN])}{more}.")
    elif lists.name_groups:
        reasons.append("The provider named no groups of yours.")
    return " ".join([*reasons, "Ask whoever runs this server for access."])


def _check(word: str) -> None:
    """Refuses what would never match, or not as its writer meant."""
    if not word.isprintable():
        fault = "holds an invisible character; remove it"
    elif word == _MARK:
        fault = "needs a group's name after it"
    elif word.startswith(_MARK):
        return
    elif word.startswith("@") or "*" in word:
        fault = "looks like a pattern, and there are none; list each address, or a group"
    elif "@" in word and (not ADDRESS.fullmatch(word) or re.search(r"[<>()\[\]]|\.$", word)):
        fault = "is no email address; give the address alone, with no name or brackets"
    else:
        return
    raise ValueError(f"`{quoted(word)}` {fault}")


def _folded(text: str) -> str:
    """In lower case. Signs that only look like a capital, such as the kelvin's K, stay as they are."""
    return "".join(c.lower() if c.lower().upper() == c else c for c in text)
