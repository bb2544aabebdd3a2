"""The `agent` commands."""

import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from taskward.cli import terminal
from taskward.cli.session import Session
from taskward.wire import IssuedToken, Kind, RegisteredAgent

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as worker-1.")]


def add(
    session: Session,
    name: Name,
    kind: Annotated[Kind, typer.Option(help="An operator manages; an observer only reads.")] = Kind.AGENT,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    skill: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What it is good at. Repeatable.")
    ] = None,
) -> None:
    """Register an identity, and print its token."""
    agent = session.client.register_agent(name, kind=kind, description=description, skills=skill)
    _hand_over(session, agent.name, agent, f"Added {agent.kind} {agent.name}.")


def list_(session: Session) -> None:
    """List the identities."""
    agents = list(session.client.list_agents())
    if session.json:
        return terminal.say_json(agents)
    return terminal.say_table(
        ["NAME", "KIND", "STATUS", "SKILLS", "DESCRIPTION"],
        (
            [
                agent.name,
                agent.kind,
                "active" if agent.active else terminal.Styled("disabled", "dim"),
                ", ".join(skill if isinstance(skill, str) else skill.name for skill in agent.skills) or "-",
                agent.description or "",
            ]
            for agent in agents
        ),
    )


def rotate(
    session: Session,
    name: Name,
    keep_old: Annotated[bool, typer.Option("--keep-old", help="Leave its other tokens in force.")] = False,
) -> None:
    """Print a new token for an identity, and revoke its others."""
    client = session.client
    old = [] if keep_old else list(client.list_tokens(name))
    issued = client.issue_token(name)
    own = client.me().name == issued.agent
    # Printed first: if a revocation fails, the new token must not be lost.
    _hand_over(session, issued.agent, issued, f"Issued a new token for {issued.agent}.")
    revoker = session.client_with(issued.token) if own else client
    for token in old:
        revoker.revoke_token(name, token.id)
    if old and not session.json:
        terminal.tell(f"Revoked {len(old)} older token{'s' * (len(old) > 1)}.")


def disable(session: Session, name: Name) -> None:
    """Disable an identity for good. Its name is never reused."""
    agent = replace(session.client.get_agent(name), active=False)
    session.client.disable_agent(name)
    session.keyring.drop_token(agent.name)
    session.result(agent, f"Disabled {agent.name}.")


def _hand_over(session: Session, name: str, issued: RegisteredAgent | IssuedToken, news: str) -> None:
    if not session.json and sys.stdout.isatty():
        terminal.say(f"{news} On this machine, use `--as {name}`.")
        terminal.say("Anywhere else, set TASKWARD_TOKEN to this. It is shown once:")
    session.result(issued, issued.token)
    session.keyring.keep_token(name, issued.token)
