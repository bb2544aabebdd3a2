"""Signs in a person whom the provider has vouched for, and keeps their access as the lists say."""

from dataclasses import replace

import msgspec

from taskward import wire
from taskward.domain.identity.admission import Lists, admitted_as, why_not_admitted
from taskward.domain.identity.caller import new_token, token_hash
from taskward.domain.identity.people import Person, PersonClaims, description, possible_names
from taskward.domain.ids import new_id
from taskward.domain.names import AgentName
from taskward.domain.refusals import Refusal
from taskward.repository.identity import directory, people
from taskward.services import access
from taskward.services.identity import sessions
from taskward.storage.transaction import Transaction
from taskward.wire import Code, Kind


def sign_on(tx: Transaction, lists: Lists, issuer: str, subject: str, claims: PersonClaims) -> str | Refusal:
    """Gives a new session's secret. A refusal is returned, because what it ends must still be committed."""
    kind, person = admitted_as(lists, claims), note_claims(tx, lists, issuer, subject, claims)
    if person is not None and not access.load_agent(tx, person.name).active:
        return Refusal(Code.FORBIDDEN, f"An operator has disabled {person.name}, which is your name here.")
    if kind is None:
        return Refusal(Code.FORBIDDEN, why_not_admitted(claims, by_groups=lists.name_groups))
    if person is None or directory.find_caller(tx, person.token_digest) is None:
        name = person.name if person else _register(tx, claims, kind)
        people.put(tx, person := Person(name, issuer, subject, _add_token(tx, name), claims))
    return sessions.start_for(tx, person)


def is_known(tx: Transaction, issuer: str, subject: str) -> bool:
    return people.find(tx, issuer, subject) is not None


def note_claims(
    tx: Transaction, lists: Lists, issuer: str, subject: str, claims: PersonClaims
) -> Person | None:
    """Keeps what the provider says now of a person who has been here, unless they are disabled."""
    person = people.find(tx, issuer, subject)
    if person is not None and (agent := access.load_agent(tx, person.name)).active:
        # A description that an operator wrote stays.
        if agent.description == description(person.claims) != description(claims):
            directory.set_profiles(tx, [msgspec.structs.replace(agent, description=description(claims))])
        people.put(tx, person := replace(person, claims=claims))
        apply_lists(tx, lists, issuer, subject)
    return person


def apply_lists(tx: Transaction, lists: Lists, issuer: str, subject: str) -> None:
    """Gives the person the kind that the lists do, or ends all of their sessions."""
    if (person := people.find(tx, issuer, subject)) is None:
        return
    if (kind := admitted_as(lists, person.claims)) is None:
        if (caller := directory.find_caller(tx, person.token_digest)) and caller.token_id:
            directory.revoke_token(tx, person.name, caller.token_id)
    elif kind is not access.load_agent(tx, person.name).kind:
        directory.set_kind(tx, person.name, kind)


def _register(tx: Transaction, claims: PersonClaims, kind: Kind) -> AgentName:
    name = next(each for each in possible_names(claims) if directory.get_agent(tx, each) is None)
    directory.add_agent(tx, wire.Agent(name, kind, description(claims), [], active=True, created_at=tx.now))
    return name


def _add_token(tx: Transaction, name: str) -> str:
    digest = token_hash(new_token().encode())
    directory.add_token(tx, wire.Token(new_id(tx.now), name, tx.now), digest)
    return digest
