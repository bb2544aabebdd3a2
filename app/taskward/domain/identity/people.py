"""A person who signs in through an OpenID provider: what it says of them, and the name that they get."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from taskward.domain import names
from taskward.domain.names import AgentName
from taskward.wire.shapes import Shape

ADDRESS = re.compile(r"[^@\s]+@[^@\s]+")
# The most that OpenID Connect allows a subject. It is more than an email address can have.
LONGEST_CLAIM = 255
# Leaves room for a number after a name that is taken.
_LONGEST_STEM = names.MAX_LENGTH - 10


class PersonClaims(Shape, frozen=True):
    """What the provider said of a person when they last signed in."""

    email: str | None = None
    email_verified: bool = False
    # None if the provider did not say, which is not the same as being in no group.
    groups: list[str] | None = None
    full_name: str | None = None

    @property
    def verified_email(self) -> str | None:
        return self.email if self.email_verified else None


@dataclass(frozen=True)
class Person:
    name: AgentName
    issuer: str
    subject: str
    # Their sessions stand for this token, as any session does. Nobody has its secret.
    token_digest: str
    claims: PersonClaims


def read_claims(*sources: Mapping[str, Any]) -> PersonClaims:
    """From an ID token, and then from the provider's userinfo for what the token leaves out."""
    # An address and its mark come from one source, so that one address's mark can't vouch for another.
    addresses = [
        (email, _is_verified(source))
        for source in sources
        if (email := text_of(source.get("email"))) and ADDRESS.fullmatch(email)
    ]
    email, is_verified = max(addresses, key=lambda each: each[1], default=(None, False))
    groups = next((each["groups"] for each in sources if isinstance(each.get("groups"), list | str)), None)
    if groups is not None:
        groups = list(filter(None, map(text_of, [groups] if isinstance(groups, str) else groups)))
    called = (text_of(source.get(key)) for key in ("name", "preferred_username") for source in sources)
    return PersonClaims(email, is_verified, groups, next(filter(None, called), None))


def text_of(claim: object) -> str | None:
    """The claim, if it is text that can be stored and shown."""
    fits = isinstance(claim, str) and 0 < len(claim) <= LONGEST_CLAIM and claim.isprintable()
    return str(claim) if fits else None


def possible_names(claims: PersonClaims) -> Iterator[AgentName]:
    """A new person takes the first of these that no identity has.

    Only a verified address is a name by itself. People choose the rest of their profile, so a name that is
    made from it has a prefix, and can't pass for an address or an agent.
    """
    stem = _as_name(claims.verified_email or "")
    if "@" not in stem:
        chosen = claims.full_name or (claims.email or "").partition("@")[0]
        stem = f"person:{_as_name(chosen.replace('@', ' ')) or 'unnamed'}"
    stem = stem[:_LONGEST_STEM]
    yield names.canonical(stem)
    yield from (names.canonical(f"{stem}-{number}") for number in itertools.count(2))


def description(claims: PersonClaims) -> str:
    """For the list of identities. It has the present address, which the name may no longer be."""
    address = f" as {claims.verified_email}" if claims.verified_email else ""
    return f"{claims.full_name or 'A person'}, who uses single sign-on{address}."


def _is_verified(source: Mapping[str, Any]) -> bool:
    # Some providers send the mark as text. Entra has no `email_verified`, and sends `xms_edov` if asked to.
    return str(source.get("email_verified", source.get("xms_edov"))).lower() in ("true", "1")


def _as_name(text: str) -> str:
    kept = "".join(c if c != ":" and names.may_hold(c) else " " for c in text.lower())
    return "".join(itertools.dropwhile(lambda c: not c.isalnum(), "-".join(kept.split())))
