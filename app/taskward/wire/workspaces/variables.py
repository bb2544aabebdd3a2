"""How a variable is set for one workspace: `TASKWARD_NOTIFY__TEAM_A` is `TASKWARD_NOTIFY` for `team-a`."""

from collections.abc import Mapping

from taskward.variables import unwrapped
from taskward.wire.workspaces.names import DEFAULT

_MARK = "__"


def suffixed(variable: str, workspace: str) -> str:
    return f"{variable}{_MARK}{workspace.upper().replace('-', '_')}"


def named_for(variable: str, workspace: str) -> str:
    """For a variable whose plain form belongs to `default` alone."""
    return variable if workspace == DEFAULT else suffixed(variable, workspace)


def split(name: str) -> tuple[str, str | None]:
    """The plain variable, and the workspace if there is a suffix. The server takes any letter case."""
    variable, mark, suffix = name.upper().partition(_MARK)
    return variable, suffix.lower().replace("_", "-") if mark else None


def by_workspace(variable: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The values of its suffixed forms, without those that are empty."""
    given = ((*split(name), unwrapped(value)) for name, value in environment.items())
    return {
        workspace: value for plain, workspace, value in given if plain == variable and workspace and value
    }
