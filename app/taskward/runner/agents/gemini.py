"""The driver of Gemini CLI."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from taskward.runner.agents import json_settings, refusals
from taskward.runner.agents.driver import Driver, Invocation, Launch, home_folder, option
from taskward.runner.agents.events import (
    UNEXPLAINED,
    Event,
    Finished,
    Said,
    Started,
    ToolCalled,
    ToolReturned,
    Warned,
)
from taskward.runner.agents.hooks import HOOK_SECONDS, VARIABLES, Hookup, own_program
from taskward.runner.agents.streams import text_of

_HOME = "GEMINI_CLI_HOME"
_SETTINGS = ".gemini/settings.json"


def settings(hookup: Hookup) -> dict[str, object]:
    hook = {"name": "taskward", "type": "command", "command": hookup.hook(), "timeout": HOOK_SECONDS * 1000}
    return {
        "mcpServers": hookup.servers(trust=True),
        "hooks": {"BeforeTool": [{"matcher": ".*", "hooks": [hook]}]},
        # On GitHub Actions it hides every other variable from a hook, and the guard would see no runner.
        "security": {"environmentVariableRedaction": {"allowed": VARIABLES}},
    }


def launch(invocation: Invocation) -> Launch:
    _make_home(invocation.scratch, _own_home(invocation.environment), invocation.hookup)
    argv = [*invocation.program, "--output-format=stream-json", "--skip-trust"]
    argv += ["--allowed-mcp-server-names=taskward", "--prompt=Follow the instructions above."]
    argv += option("--approval-mode", "default" if invocation.coordinates else "yolo")
    # It would split the path at a comma.
    if "," not in (invocation.turn_folder or ""):
        argv += option("--include-directories", invocation.turn_folder)
    argv += option("--model", invocation.model) + option("--resume", invocation.resumes)
    return Launch([*argv, *invocation.args], {**invocation.environment, _HOME: str(invocation.scratch)})


def _make_home(made: Path, own: Path, hookup: Hookup) -> None:
    """No flag takes settings. So it gets a home with a copy of them, and links to all else that it keeps."""
    # Conversations are kept there, and must outlast this home.
    (own / ".gemini/tmp").mkdir(parents=True, exist_ok=True)
    (made / ".gemini").mkdir()
    (made / _SETTINGS).write_text(_merged(own, hookup), encoding="utf-8")
    for kept in (*(own / ".gemini").iterdir(), own / ".env", own / ".agents"):
        if kept != own / _SETTINGS and kept.exists():
            (made / kept.relative_to(own)).symlink_to(kept)


def _own_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get(_HOME) or home_folder(environment)).absolute()


def _merged(own: Path, hookup: Hookup) -> str:
    file = own / _SETTINGS
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    # It would take the `@18` of `react@18` for any file with 18 in its name, and rewrite the prompt.
    literal = {"context": {"fileFiltering": {"enableRecursiveFileSearch": False}}}
    return json_settings.merged(text, settings(hookup) | literal)


def obstacle(environment: Mapping[str, str]) -> str | None:
    own = _own_home(environment)
    try:
        _merged(own, Hookup("", own_program()))
    except (OSError, ValueError) as error:
        return f"The guard can't be added to the settings in {own / _SETTINGS}: {error}. Change that file."
    return None


def parse(line: object) -> Iterator[Event]:
    match line:
        case {"type": "init", "session_id": str(session), **rest}:
            yield Started(session, text_of(rest.get("model")) or None)
        case {"type": "message", "role": "assistant", "content": str(text), **rest}:
            yield Said(text, piece=bool(rest.get("delta")))
        case {"type": "tool_use", "tool_id": str(call), "tool_name": str(tool), **rest}:
            yield ToolCalled(call, tool, rest.get("parameters"))
        case {"type": "tool_result", "tool_id": str(call), **rest}:
            yield ToolReturned(call, text_of(rest.get("output")), rest.get("status") == "error")
        case {"type": "error", "message": str(text)}:
            yield Warned(text)
        case {"type": "result", "status": "error", "error": {"message": str(error)}} if error:
            yield Finished(error)
        case {"type": "result", "status": "error"}:
            yield Finished(UNEXPLAINED)
        case {"type": "result"}:
            yield Finished()


DRIVER = Driver(
    "Gemini CLI",
    launch,
    parse,
    package="@google/gemini-cli",
    reserved=(
        "--output-format",
        "-o",
        "--prompt",
        "-p",
        "--resume",
        "-r",
        "--approval-mode",
        "--yolo",
        "-y",
        "--acp",
        "--worktree",
        "-w",
    ),
    obstacle=obstacle,
    judge=refusals.of_gemini,
)
