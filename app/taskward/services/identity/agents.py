"""Identities and their tokens."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors, names
from taskward.domain.fields import CONTROL, PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import AgentChange, Caller, NewAgent, new_token, token_hash
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal, not_found
from taskward.domain.spending import deferrals
from taskward.domain.tasks.handoffs import HandoffRequest
from taskward.repository.identity import directory, people
from taskward.repository.tasks import tasks as task_store
from taskward.services import access
from taskward.services.identity import secrets
from taskward.services.tasks import endings
from taskward.storage.transaction import Transaction
from taskward.wire import Code, Intent, Kind
from taskward.wire.workspaces.names import DEFAULT

WithToken = TypeVar("WithToken", wire.RegisteredAgent, wire.IssuedToken)


def _issue_again(tx: Transaction, caller: Caller, reply: WithToken, *_: object) -> WithToken:
    id_field = "token_id" if isinstance(reply, wire.RegisteredAgent) else "id"
    token_id = new_id(tx.now)
    return replace(
        reply, token=secrets.issue_again(tx, getattr(reply, id_field), token_id), **{id_field: token_id}
    )


@writes(Action.MANAGE_AGENTS, remember=secrets.without_secret, replay=_issue_again)
def register(tx: Transaction, caller: Caller, request: NewAgent) -> wire.RegisteredAgent:
    if taken := directory.get_agent(tx, request.name):
        advice = "Issue it a new token" if taken.active else "It is disabled, and a name is never reused"
        if people.names_among(tx, [taken.name]):
            raise Refusal(
                Code.NAME_TAKEN, f"`{taken.name}` is a person who uses single sign-on. Choose another."
            )
        raise Refusal(
            Code.NAME_TAKEN, f"`{request.name}` is registered already. {advice}; or choose another."
        )
    skills = msgspec.convert(request.model_dump()["skills"], list[str | wire.Skill])
    agent = wire.Agent(
        request.name, request.kind, request.description, skills, active=True, created_at=tx.now
    )
    directory.add_agent(tx, agent := _with_spending(tx, agent, request))
    token = _issue(tx, agent)
    return wire.RegisteredAgent(**msgspec.structs.asdict(agent), token=token.token, token_id=token.id)


@writes(Action.MANAGE_AGENTS)
def update(tx: Transaction, caller: Caller, name: str, request: AgentChange) -> wire.Agent:
    before = agent = access.load_agent(tx, name)
    if request.description is not None:
        agent = replace(agent, description=request.description or None)
    if request.skills is not None:
        agent = replace(agent, skills=msgspec.convert(request.model_dump()["skills"], list[str | wire.Skill]))
    if (agent := _with_spending(tx, agent, request)) != before:
        directory.set_profiles(tx, [agent])
    return deferrals.as_of(agent, tx.now)


def _with_spending(tx: Transaction, agent: wire.Agent, request: NewAgent | AgentChange) -> wire.Agent:
    if request.task_budget_usd is not None:
        agent = replace(agent, task_budget_usd=request.task_budget_usd or None)
    if request.account is not None and (account := request.account.strip() or None) != agent.account:
        # A wait is the account's, so the agent leaves the old one's behind and joins the new one's.
        agent = replace(agent, account=account, wait=None)
        for peer in directory.of_account(tx, deferrals.account_of(agent)):
            if wait := deferrals.wait_of(peer, tx.now):
                agent = deferrals.made_to_wait(agent, wait, tx.now)
    return agent


@writes(Action.MANAGE_AGENTS)
def disable(tx: Transaction, caller: Caller, name: str) -> None:
    agent = access.load_agent(tx, name)
    if agent.name == names.ADMIN:
        way = "change TASKWARD_ADMIN_TOKEN" if tx.workspace == DEFAULT else "revoke its tokens"
        raise Refusal(Code.FORBIDDEN, f"`admin` is built in. To shut it out, {way}.")
    directory.disable_agent(tx, agent.name)
    # Its processes may run on, so each task gets a receipt, and each lock stays until its lease ends.
    request = HandoffRequest(action="reassign", reason=f"`{agent.name}` was disabled.")
    endings.preload_by_ids(tx, claimed := task_store.claimed_by(tx, agent.name))
    for task_id in claimed:
        task = task_store.get(tx, task_id)
        if task and task.state.live and endings.expire_if_overdue(tx, task) is None:
            endings.hand_off(tx, task, request, caller.name, Intent.REASSIGN)


@writes(Action.MANAGE_AGENTS, remember=secrets.without_secret, replay=_issue_again)
def issue_token(tx: Transaction, caller: Caller, name: str) -> wire.IssuedToken:
    agent = access.load_agent(tx, name)
    if not agent.active:
        raise Refusal(Code.FORBIDDEN, f"`{agent.name}` is disabled for good. Register another name.")
    # A token would outlast the lists, and let whoever holds it act in the person's name.
    if people.names_among(tx, [agent.name]):
        advice = "Register another name for a program."
        raise Refusal(Code.FORBIDDEN, f"`{agent.name}` uses single sign-on, and can't have a token. {advice}")
    return _issue(tx, agent)


@writes(Action.MANAGE_AGENTS, remember=secrets.without_secret, replay=_issue_again)
def rotate_token(tx: Transaction, caller: Caller, name: str) -> wire.IssuedToken:
    """Issues a token in place of all that the identity has."""
    fresh = issue_token(tx, caller, name)
    directory.revoke_all_but(tx, fresh.agent, fresh.id)
    return fresh


@writes(Action.MANAGE_AGENTS)
def revoke_token(tx: Transaction, caller: Caller, name: str, token_id: str) -> None:
    agent = access.load_agent(tx, name)
    if CONTROL.search(token_id) or not directory.revoke_token(tx, agent.name, token_id):
        raise not_found("token", token_id)


@reads(Action.MANAGE_AGENTS)
def list_tokens(tx: Transaction, caller: Caller, name: str, request: PageRequest) -> wire.Page[wire.Token]:
    found = directory.list_tokens(
        tx, access.load_agent(tx, name).name, cursors.name(request.cursor), request.limit + 1
    )
    return cursors.page_by_name(found, request.limit, lambda token: token.id)


@reads(Action.READ_SELF)
def me(tx: Transaction, caller: Caller) -> wire.Agent:
    return deferrals.as_of(access.load_agent(tx, caller.name), tx.now)


@reads(Action.READ_AGENTS)
def get_agent(tx: Transaction, caller: Caller, name: str) -> wire.Agent:
    return deferrals.as_of(access.load_agent(tx, name), tx.now)


@reads(Action.READ_AGENTS)
def list_agents(tx: Transaction, caller: Caller, request: PageRequest) -> wire.Page[wire.Agent]:
    count, more = directory.count_fitting(tx, after := cursors.name(request.cursor), request.limit)
    found = [deferrals.as_of(each, tx.now) for each in directory.list_agents(tx, after, count)]
    return wire.Page(found, cursors.of_name(found[-1].name) if more else None, more)


def published(tx: Transaction, spelling: str) -> wire.Agent:
    """For an agent's public card, which needs no token. Operators and observers have none."""
    agent = access.load_agent(tx, spelling)
    if not agent.active or agent.kind is not Kind.AGENT:
        raise not_found("agent", spelling)
    return agent


def ensure_admin(tx: Transaction) -> None:
    if directory.get_agent(tx, names.ADMIN) is None:
        directory.add_agent(
            tx,
            wire.Agent(
                names.ADMIN,
                Kind.OPERATOR,
                "The built-in operator.",
                skills=[],
                active=True,
                created_at=tx.now,
            ),
        )


def _issue(tx: Transaction, agent: wire.Agent) -> wire.IssuedToken:
    token = wire.IssuedToken(new_id(tx.now), agent.name, tx.now, new_token(tx.workspace))
    directory.add_token(tx, token, token_hash(token.token.encode()))
    return token
