"""The team of the current folder, as the target of a schedule."""

import asyncio
from collections.abc import Iterator

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.connection import Connection
from taskward.cli.team import projects
from taskward.client import AsyncClient
from taskward.client.errors import NotFound
from taskward.home import Home
from taskward.team import enrolment, home_server
from taskward.team.errors import TeamError
from taskward.team.file.schema import FILE_NAME
from taskward.team.project import Project
from taskward.variables import read_variable


def find() -> Project:
    with projects.explained():
        try:
            return projects.find()
        except TeamError as error:
            others = "For a team elsewhere give --team NAME, and for a task --to NAME."
            raise Failure(f"{error} {others}", Status.USAGE) from None


def introduce(connection: Connection, project: Project) -> None:
    """Does what the first `up` would, so that a schedule may come before it."""
    with projects.explained():
        asyncio.run(_introduce(connection, project))


def remarks(project: Project) -> Iterator[str]:
    if project.repository and project.team.start in (None, "HEAD"):
        yield (
            "Each run starts from whatever is checked out at the time. To choose a branch, put a line "
            f'such as from = "main" at the top of {FILE_NAME}.'
        )


async def _introduce(connection: Connection, project: Project) -> None:
    if not read_variable("TASKWARD_URL"):
        await home_server.ensure(Home.locate(), None, terminal.print_err)
    async with AsyncClient(connection.client.url, connection.client.token) as client:
        try:
            await client.get_team(project.team.name)
        except NotFound:
            return await enrolment.enrol(client, project)
        # To enrol again would undo the --budget of an `up` that stands by.
        return await enrolment.check_same_repository(client, project)
