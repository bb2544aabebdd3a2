"""Signing in to the dashboard. A session has no authority of its own: it only names a token."""

import secrets
from datetime import timedelta

from taskward import wire
from taskward.calls.service import writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller, token_hash
from taskward.domain.identity.people import Person
from taskward.repository.identity import sessions
from taskward.storage.transaction import Transaction
from taskward.wire.workspaces.names import marked

LINK_LIFE = timedelta(minutes=10)
SESSION_LIFE = timedelta(days=30)
# The provider is asked only at a sign-in, so this is how long someone whom it has removed can stay.
PERSONS_SESSION_LIFE = timedelta(hours=12)


@writes(Action.OVERSEE, remember=lambda link: None)
def issue_link(tx: Transaction, caller: Caller, token_digest: str, server_url: str) -> wire.DashboardLink:
    secret = _add(tx, token_digest, LINK_LIFE, is_link=True)
    return wire.DashboardLink(f"{server_url}/sign-in?link={secret}", tx.now + LINK_LIFE)


@writes(Action.OVERSEE, remember=lambda secret: None)
def sign_in(tx: Transaction, caller: Caller, token_digest: str) -> str:
    return _add(tx, token_digest, SESSION_LIFE, is_link=False)


def start_for(tx: Transaction, person: Person) -> str:
    return _add(tx, person.token_digest, PERSONS_SESSION_LIFE, is_link=False)


def redeem_link(tx: Transaction, secret: str) -> str | None:
    """Uses up a sign-in link, and returns the hash of the token that it stands for."""
    if (found := sessions.find(tx, token_hash(secret.encode()), is_link=True)) is None:
        return None
    end(tx, secret)
    return found[0]


def find(tx: Transaction, secret: str) -> tuple[str, Person | None] | None:
    """The hash of a session's token, and its person if they came by single sign-on."""
    return sessions.find(tx, token_hash(secret.encode()), is_link=False)


def end(tx: Transaction, secret: str) -> None:
    sessions.remove(tx, token_hash(secret.encode()))


def _add(tx: Transaction, token_digest: str, life: timedelta, *, is_link: bool) -> str:
    secret = marked(secrets.token_urlsafe(32), tx.workspace)
    sessions.add(tx, token_hash(secret.encode()), token_digest, tx.now + life, is_link=is_link)
    return secret
