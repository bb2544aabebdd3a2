"""The driver of Claude Code."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from taskward.runner.agents import refusals
from taskward.runner.agents.driver import Driver, Invocation, Launch, option
from taskward.runner.agents.events import Event, Finished, Said, Started, ToolCalled, ToolReturned, Warned
from taskward.runner.agents.hooks import HOOK_SECONDS, Hookup
from taskward.runner.agents.streams import text_of

# Not `bypassPermissions`, which it refuses to root, as in most containers.
_MEMBER = [
    "--permission-mode=acceptEdits",
    "--allowedTools=Bash,Read,WebFetch,WebSearch,mcp__taskward",
    # These would move the work out of its folder, or put it off until after the task has ended.
    "--disallowedTools=EnterWorktree,CronCreate,ScheduleWakeup",
]
_COORDINATOR = ["--permission-mode=dontAsk", "--tools=Read,Grep,Glob", "--allowedTools=mcp__taskward"]


def settings(hookup: Hookup) -> dict[str, object]:
    hook = {"type": "command", "command": hookup.hook(), "timeout": HOOK_SECONDS}
    return {"disableAllHooks": False, "hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}}


def launch(invocation: Invocation) -> Launch:
    hookup = invocation.hookup
    argv = [*invocation.program, "--print", "--output-format=stream-json", "--verbose"]
    argv += option("--settings", json.dumps(settings(hookup)))
    argv += ["--strict-mcp-config", *option("--mcp-config", json.dumps({"mcpServers": hookup.servers()}))]
    argv += _COORDINATOR if invocation.coordinates else _MEMBER
    argv += option("--add-dir", invocation.turn_folder)
    argv += option("--model", invocation.model) + option("--resume", invocation.resumes)
    return Launch([*argv, *invocation.args], invocation.environment)


def parse(line: object) -> Iterator[Event]:
    match line:
        case {"type": "system", "subtype": "init", "session_id": str(session), **rest}:
            yield Started(session, text_of(rest.get("model")) or None)
        case {"type": "system", "subtype": "api_retry", **rest}:
            yield Warned(f"A request failed: {rest.get('error')} (status {rest.get('error_status')})")
        # It prints its own errors as if the model had said them.
        case {"type": "assistant", "error": str(code), "message": message}:
            yield Warned(text_of(message) or code, code)
        case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(second)}}:
            with suppress(OverflowError, OSError, ValueError):
                yield Warned("The usage limit is reached.", resets_at=datetime.fromtimestamp(second, UTC))
        case {"type": "assistant" | "user" as role, "message": {"content": [*blocks]}, **rest}:
            yield from _blocks(blocks, speaks=role == "assistant" and not rest.get("parent_tool_use_id"))
        case {"type": "result", "is_error": True, **rest}:
            said = text_of(rest.get("result")) or text_of(rest.get("errors"))
            status = given if isinstance(given := rest.get("api_error_status"), int) else None
            yield Finished(said or str(rest.get("subtype")), status=status)
        case {"type": "result", **rest}:
            yield Finished(message=text_of(rest.get("result")))


def _blocks(blocks: list[object], *, speaks: bool) -> Iterator[Event]:
    """What a subagent says is for the agent, and is none of its messages."""
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)} if speaks:
                yield Said(text)
            case {"type": "tool_use", "id": str(call), "name": str(tool), **rest}:
                yield ToolCalled(call, tool, rest.get("input"))
            case {"type": "tool_result", "tool_use_id": str(call), **rest}:
                yield ToolReturned(call, text_of(rest.get("content")), bool(rest.get("is_error")))


DRIVER = Driver(
    "Claude Code",
    launch,
    parse,
    package="@anthropic-ai/claude-code",
    reserved=(
        "--bare",
        "--settings",
        "--output-format",
        "--input-format",
        "--resume",
        "-r",
        "--continue",
        "-c",
    ),
    judge=refusals.of_claude,
)
