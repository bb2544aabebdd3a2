"""The `agent` commands."""

import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from taskward.cli.input.options import amount
from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure
from taskward.cli.session.connection import Connection
from taskward.client.errors import NameTaken
from taskward.wire import Agent, IssuedToken, Kind, RegisteredAgent
from taskward.wire.text.wording import waiting_until
from taskward.wire.workspaces.names import DEFAULT, in_workspace

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as worker-1.")]


def add(
    connection: Connection,
    name: Name,
    kind: Annotated[Kind, typer.Option(help="An operator manages; an observer only reads.")] = Kind.AGENT,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    skill: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What it is good at. Repeatable.")
    ] = None,
    account: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Agents with one account wait together at a usage limit."),
    ] = None,
    task_budget: Annotated[float | None, amount("--task-budget", "Fail a task that costs this much.")] = None,
) -> None:
    """Register an identity, and print its token."""
    try:
        agent = connection.client.register_agent(
            name,
            kind=kind,
            description=description,
            skills=skill,
            account=account,
            task_budget_usd=task_budget,
        )
    except NameTaken:
        if not (taken := connection.client.get_agent(name)).active:
            raise
        raise Failure(
            f"{taken.name} exists already. Use `--as {taken.name}`, "
            f"or get it a new token with `taskward agent rotate {taken.name}`."
        ) from None
    _print_and_save_token(connection, agent.name, agent, f"Added {agent.kind} {agent.name}")


def list_(connection: Connection) -> None:
    """List the identities."""
    agents = list(connection.client.list_agents())
    if connection.json:
        return terminal.print_json(agents)
    return terminal.print_table(
        ["NAME", "KIND", "STATUS", "SKILLS", "DESCRIPTION"],
        (
            [
                agent.name,
                agent.kind,
                _status(agent),
                ", ".join(skill if isinstance(skill, str) else skill.name for skill in agent.skills) or "-",
                agent.description or "",
            ]
            for agent in agents
        ),
    )


def rotate(
    connection: Connection,
    name: Name,
    keep_old: Annotated[bool, typer.Option("--keep-old", help="Leave its other tokens in force.")] = False,
) -> None:
    """Print a new token for an identity, and revoke its others."""
    client = connection.client
    if not keep_old and client.workspace == DEFAULT and client.get_agent(name).name == "admin":
        raise Failure(
            "The admin's token is a setting. Change TASKWARD_ADMIN_TOKEN or the home's admin.token, "
            "and restart the server."
        )
    old = [] if keep_old else list(client.list_tokens(name))
    issued = client.issue_token(name)
    own = client.me().name == issued.agent
    # Printed first: if a revocation fails, the new token must not be lost.
    _print_and_save_token(connection, issued.agent, issued, f"Issued a new token for {issued.agent}")
    revoker = connection.client_with(issued.token) if own else client
    for token in old:
        revoker.revoke_token(name, token.id)
    if old and not connection.json:
        terminal.print_err(f"Revoked {formats.count(len(old), 'older token')}.")


def resume(connection: Connection, name: Name) -> None:
    """End the wait of an agent's whole account, once its login, balance or limit is mended."""
    waited = connection.client.get_agent(name).wait
    agent = connection.client.resume_agent(name)
    said = f"The account {waited.account} takes work again." if waited else f"{agent.name} was taking work."
    connection.result(agent, f"{said} Any task that it deferred can be claimed now.")


def disable(connection: Connection, name: Name) -> None:
    """Disable an identity for good. Its name is never reused."""
    agent = replace(connection.client.get_agent(name), active=False)
    connection.client.disable_agent(name)
    connection.keyring.delete_token(agent.name)
    connection.result(agent, f"Disabled {agent.name}.")
    if not connection.json:
        terminal.print_err("`taskward inbox` will list any work and locks that it leaves.")


def _status(agent: Agent) -> terminal.Cell:
    if not agent.active:
        return terminal.Styled("disabled", "dim")
    if agent.wait is None:
        return "active"
    return terminal.Styled(
        f"waits {waiting_until(agent.wait) if agent.wait.until else 'for a person'}", "yellow"
    )


def _print_and_save_token(
    connection: Connection, name: str, issued: RegisteredAgent | IssuedToken, message_text: str
) -> None:
    if not connection.json and sys.stdout.isatty():
        where = in_workspace(connection.client.workspace)
        how = ", with TASKWARD_TOKEN as it is now" if where else ""
        terminal.print_out(f"{message_text}{where}. On this machine, use `--as {name}`{how}.")
        terminal.print_out("Anywhere else, set TASKWARD_TOKEN to this. It is shown once:")
    connection.result(issued, issued.token)
    connection.keyring.save_token(name, issued.token)
