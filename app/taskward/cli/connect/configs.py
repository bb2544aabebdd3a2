"""Each agent CLI's configuration as a worker, a coordinator and an interactive session. It has no tokens."""

import json
import posixpath
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from taskward.runner.agents import claude, codex, gemini
from taskward.runner.agents.hooks import HOOK_SECONDS, Hookup
from taskward.wire.workspaces.names import DEFAULT


class Cli(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    CURSOR = "cursor"
    GEMINI = "gemini"


@dataclass(frozen=True)
class Installation(Hookup):
    """`name` is the agent of an interactive session."""

    name: str
    workspace: str = DEFAULT

    @property
    def command(self) -> str:
        """Shell that starts Taskward from the PATH of whoever is reading, or else from where it is."""
        if len(self.program) > 1:
            return shlex.join(self.program)
        if shutil.which("taskward") == self.program[0]:
            return "taskward"
        return f'PATH="$PATH":{shlex.quote(posixpath.dirname(self.program[0]))} taskward'

    @property
    def bridge(self) -> list[str]:
        # A CLI keeps this, and may later be started with no token, which would mean `default`.
        pinned = [] if self.workspace == DEFAULT else ["--workspace", self.workspace]
        return [*self.program, "mcp", "--as", self.name, *pinned]

    @property
    def in_its_workspace(self) -> str:
        """Shell to put before a command, which stops it in a terminal that lacks the workspace's token."""
        if self.workspace == DEFAULT:
            return ""
        told = f"Set TASKWARD_TOKEN to a token of workspace {self.workspace}."
        test = f'[ "${{TASKWARD_TOKEN##*.}}" = {self.workspace} ]'
        return f"{{ {test} ||\n  ! echo {shlex.quote(told)} >&2; }} &&\n"


@dataclass(frozen=True)
class File:
    """`path` is for a shell to expand. A `shared` file may hold a person's other settings."""

    path: str
    content: str
    shared: bool = False


@dataclass(frozen=True)
class AgentConfig:
    """The first file has the hook. Commands are lines of shell. `permissions` describes the worker's."""

    files: list[File]
    worker: list[str]
    permissions: str
    coordinator: list[str]
    interactive: list[str]
    # Shell that succeeds if a person's own settings would break a worker, and what to say then.
    obstacle: tuple[str, str] | None = None


def _claude(installation: Installation) -> AgentConfig:
    settings = File("$HOME/.claude/taskward/settings.json", _json(claude.settings(installation)))
    servers = File("$HOME/.claude/taskward/mcp.json", _json({"mcpServers": installation.servers()}))
    configured = [f'--settings "{settings.path}"', f'--strict-mcp-config --mcp-config "{servers.path}"']
    return AgentConfig(
        [settings, servers],
        ["claude -p --permission-mode acceptEdits --allowedTools Bash,mcp__taskward", *configured],
        "It may edit files and run any command, unasked.",
        [
            "claude -p --permission-mode dontAsk --tools Read,Grep,Glob --allowedTools mcp__taskward",
            *configured,
        ],
        [
            # `add` refuses a name that it has, which may be for another agent.
            "claude mcp remove --scope local taskward >/dev/null 2>&1; "
            f"claude mcp add taskward -- {shlex.join(installation.bridge)}",
            "claude --allowedTools mcp__taskward",
        ],
    )


def _codex(installation: Installation) -> AgentConfig:
    under_a_runner = "".join(f"{line}\n" for line in codex.assignments(codex.settings(installation)))
    with_a_person = f"""\
[mcp_servers.taskward]
command = {codex.toml(installation.bridge[0])}
args = {codex.toml(installation.bridge[1:])}
env_vars = ["TASKWARD_HOME", "TASKWARD_URL", "TASKWARD_TOKEN"]
default_tools_approval_mode = "approve"
"""
    home = "${CODEX_HOME:-$HOME/.codex}"
    profile = "{}/{}.config.toml".format
    as_this_agent = shlex.quote(f"mcp_servers.taskward.args={codex.toml(installation.bridge[1:])}")
    # The profile could override these, but they are a person's own limits on what a model may reach.
    limits = "inherit *= *.(core|none)|include_only *= *\\[ *([^] ]|$)|exclude_tmpdir_env_var *= *true"
    start = "codex exec --profile taskward --dangerously-bypass-hook-trust"
    return AgentConfig(
        [
            File(profile(home, "taskward"), under_a_runner),
            File(profile(home, "taskward-chat"), with_a_person),
        ],
        [start, "--sandbox workspace-write --skip-git-repo-check -"],
        "It may edit files and run commands in its sandbox, which has no network and cannot write to .git.",
        [start, "--sandbox read-only --skip-git-repo-check -"],
        [f"codex --profile taskward-chat -c {as_this_agent}"],
        (
            f"grep -sE '^[^#]*({limits})' \"{home}/config.toml\" >&2",
            "With that in config.toml, a task could not ask or fail. Remove it, or use another CODEX_HOME.",
        ),
    )


def _cursor(installation: Installation) -> AgentConfig:
    # Under `failClosed`, the editor takes a hook that prints nothing for one that failed.
    allow = """ && echo '{"permission": "allow"}'"""
    hook = {"command": installation.hook(allow), "failClosed": True, "timeout": HOOK_SECONDS}
    server = {"url": f"{installation.url}/mcp", "headers": {"Authorization": "Bearer ${env:TASKWARD_TOKEN}"}}
    files = {
        "hooks": {"version": 1, "hooks": {"preToolUse": [hook]}},
        "mcp": {"mcpServers": {"taskward": server}},
    }
    # Without --force a headless run rejects MCP calls, so a coordinator needs it too.
    headless = ["cursor-agent --print --output-format text --trust --approve-mcps --force"]
    return AgentConfig(
        [File(f"$HOME/.cursor/{name}.json", _json(value), shared=True) for name, value in files.items()],
        headless,
        "It may edit files, run any command and use all of your MCP servers, unasked.",
        headless,
        _with_own_token(installation, "cursor-agent --approve-mcps"),
    )


def _gemini(installation: Installation) -> AgentConfig:
    start = "gemini --skip-trust --allowed-mcp-server-names taskward"
    prompt = "--prompt 'Follow the instructions above.'"
    return AgentConfig(
        [File("$HOME/.gemini/settings.json", _json(gemini.settings(installation)), shared=True)],
        [start, f"--approval-mode yolo {prompt}"],
        "It may edit files and run any command, unasked.",
        [start, f"--approval-mode default {prompt}"],
        _with_own_token(installation, "gemini"),
    )


CONFIGS: dict[Cli, Callable[[Installation], AgentConfig]] = {
    Cli.CLAUDE: _claude,
    Cli.CODEX: _codex,
    Cli.CURSOR: _cursor,
    Cli.GEMINI: _gemini,
}


def _with_own_token(installation: Installation, command: str) -> list[str]:
    """For a CLI with one MCP entry, which runners share and which therefore can't name an agent."""
    name, agent = shlex.quote(installation.name), f"{installation.command} agent"
    return [
        installation.in_its_workspace
        + f'token="$({agent} add {name} 2>/dev/null || {agent} rotate --keep-old {name})" &&',
        f'  TASKWARD_TOKEN="$token" {command}',
    ]


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
