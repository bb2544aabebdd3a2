"""What each agent CLI needs as a worker, as a coordinator, and with a person. Nothing here is a token."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

# Longer than the guard's own deadline and its start on a busy machine: a hook that times out allows the call.
_HOOK_SECONDS = 30
_GUARD_READS = ("URL", "TOKEN", "TASK_ID", "RUN_ID", "FENCE", "TASK_FENCE")


class Cli(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    CURSOR = "cursor"
    GEMINI = "gemini"


@dataclass(frozen=True)
class Site:
    """`program` is a whole path, since a login shell or an editor has a PATH of its own."""

    url: str
    program: list[str]
    name: str

    def hook(self, on_allow: str = "") -> str:
        return f"{shlex.join([*self.program, 'guard'])}{on_allow} || exit 2"

    @property
    def bridge(self) -> list[str]:
        return [*self.program, "mcp", "--as", self.name]


@dataclass(frozen=True)
class File:
    """`path` is for a shell to expand. A `shared` file may hold a person's other settings."""

    path: str
    content: str
    shared: bool = False


@dataclass(frozen=True)
class Recipe:
    """The first file has the hook. Commands are lines of shell. `powers` is what the worker's flags allow."""

    files: list[File]
    worker: list[str]
    powers: str
    coordinator: list[str]
    interactive: list[str]


def _claude(site: Site) -> Recipe:
    hook = {"type": "command", "command": site.hook(), "timeout": _HOOK_SECONDS}
    settings = File(
        "$HOME/.claude/taskward/settings.json",
        _json({"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}}),
    )
    servers = File("$HOME/.claude/taskward/mcp.json", _json({"mcpServers": _http_server(site)}))
    configured = [f'--settings "{settings.path}"', f'--strict-mcp-config --mcp-config "{servers.path}"']
    return Recipe(
        [settings, servers],
        ["claude -p --permission-mode acceptEdits --allowedTools Bash,mcp__taskward", *configured],
        "It may edit files and run any command, unasked.",
        [
            "claude -p --permission-mode dontAsk --tools Read,Grep,Glob --allowedTools mcp__taskward",
            *configured,
        ],
        [f"claude mcp add taskward -- {shlex.join(site.bridge)}", "claude --allowedTools mcp__taskward"],
    )


def _codex(site: Site) -> Recipe:
    under_a_runner = f"""\
[features]
hooks = true

[mcp_servers.taskward]
url = {_toml(f"{site.url}/mcp")}
bearer_token_env_var = "TASKWARD_TOKEN"
default_tools_approval_mode = "approve"
required = true

[[hooks.PreToolUse]]
[[hooks.PreToolUse.hooks]]
type = "command"
command = {_toml(site.hook())}
timeout = {_HOOK_SECONDS}
"""
    with_a_person = f"""\
[mcp_servers.taskward]
command = {_toml(site.bridge[0])}
args = {_toml(site.bridge[1:])}
env_vars = ["TASKWARD_HOME", "TASKWARD_URL", "TASKWARD_TOKEN"]
default_tools_approval_mode = "approve"
"""
    profile = "${{CODEX_HOME:-$HOME/.codex}}/{}.config.toml".format
    start = "codex exec --profile taskward --dangerously-bypass-hook-trust"
    return Recipe(
        [File(profile("taskward"), under_a_runner), File(profile("taskward-chat"), with_a_person)],
        [start, "--sandbox workspace-write --skip-git-repo-check -"],
        "It may edit files and run commands in its sandbox, which has no network and cannot write to .git.",
        [start, "--sandbox read-only --skip-git-repo-check -"],
        ["codex --profile taskward-chat"],
    )


def _cursor(site: Site) -> Recipe:
    # Under `failClosed`, the editor takes a hook that prints nothing for one that failed.
    allow = """ && echo '{"permission": "allow"}'"""
    hook = {"command": site.hook(allow), "failClosed": True, "timeout": _HOOK_SECONDS}
    server = {"url": f"{site.url}/mcp", "headers": {"Authorization": "Bearer ${env:TASKWARD_TOKEN}"}}
    files = {
        "hooks": {"version": 1, "hooks": {"preToolUse": [hook]}},
        "mcp": {"mcpServers": {"taskward": server}},
    }
    # Without --force a headless run rejects MCP calls, so a coordinator needs it too.
    headless = ["cursor-agent --print --output-format text --trust --approve-mcps --force"]
    return Recipe(
        [File(f"$HOME/.cursor/{name}.json", _json(value), shared=True) for name, value in files.items()],
        headless,
        "It may edit files, run any command and use all of your MCP servers, unasked.",
        headless,
        _with_own_token(site, "cursor-agent --approve-mcps"),
    )


def _gemini(site: Site) -> Recipe:
    hook = {"name": "taskward", "type": "command", "command": site.hook(), "timeout": _HOOK_SECONDS * 1000}
    settings = {
        "mcpServers": _http_server(site, trust=True),
        "hooks": {"BeforeTool": [{"matcher": ".*", "hooks": [hook]}]},
        # On GitHub Actions it hides every other variable from a hook, and the guard would see no runner.
        "security": {"environmentVariableRedaction": {"allowed": [f"TASKWARD_{n}" for n in _GUARD_READS]}},
    }
    start = "gemini --skip-trust --allowed-mcp-server-names taskward"
    prompt = "--prompt 'Follow the instructions above.'"
    return Recipe(
        [File("$HOME/.gemini/settings.json", _json(settings), shared=True)],
        [start, f"--approval-mode yolo {prompt}"],
        "It may edit files and run any command, unasked.",
        [start, f"--approval-mode default {prompt}"],
        _with_own_token(site, "gemini"),
    )


RECIPES: dict[Cli, Callable[[Site], Recipe]] = {
    Cli.CLAUDE: _claude,
    Cli.CODEX: _codex,
    Cli.CURSOR: _cursor,
    Cli.GEMINI: _gemini,
}


def _http_server(site: Site, **more: bool) -> dict[str, object]:
    url = f"${{TASKWARD_URL:-{site.url}}}/mcp"
    headers = {"Authorization": "Bearer ${TASKWARD_TOKEN}"}
    return {"taskward": {"type": "http", "url": url, "headers": headers, **more}}


def _with_own_token(site: Site, command: str) -> list[str]:
    """For a CLI whose one entry serves runners too, and so can name no agent."""
    name = shlex.quote(site.name)
    return [
        f'token="$(taskward agent add {name} 2>/dev/null || taskward agent rotate --keep-old {name})" &&',
        f'  TASKWARD_TOKEN="$token" {command}',
    ]


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _toml(value: str | list[str]) -> str:
    """JSON's strings and arrays are TOML's too, but for its escapes of surrogate pairs."""
    return json.dumps(value, ensure_ascii=False)
