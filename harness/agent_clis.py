"""The real agent CLIs that `make interop` installs, in a scratch home and with a scripted model."""

import glob
import json
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

from harness.programs import find_program
from harness.waiting import until

CLIS = ("claude", "codex", "gemini")
_PROGRAMS = Path(__file__).parent.parent / "interop/agent_clis/node_modules/.bin"
# It is on no PATH of the person's, as when a virtual environment is not active.
TASKWARD = shlex.quote(os.path.join(sysconfig.get_path("scripts"), "taskward"))
_SETTINGS_FILES = (".claude/settings.json", ".codex/config.toml", ".gemini/settings.json")
_KEY = "not-a-real-key"

_CODEX_SETTINGS = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


class Person:
    """Someone who has the CLIs, with settings of their own. Nothing comes from this process's environment."""

    def __init__(self, folder, model, **variables):
        self.home, self.project, scratch = (folder / name for name in ("my home", "my project", "tmp"))
        for each in (
            self.home / ".claude",
            self.home / ".codex",
            self.home / ".gemini",
            self.project,
            scratch,
        ):
            each.mkdir(parents=True)
        (self.home / ".profile").write_text("PATH=/usr/bin:/bin\n")
        (self.home / ".claude/settings.json").write_text('{ "cleanupPeriodDays": 20 }')
        (self.home / ".codex/config.toml").write_text(_CODEX_SETTINGS.format(url=model.url))
        (self.home / ".gemini/settings.json").write_text(f"// Mine\n{json.dumps(_GEMINI_SETTINGS, indent=2)}")
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(scratch),
            "SHELL": "/bin/bash",
            "PATH": os.pathsep.join([str(_PROGRAMS), str(find_program("node").parent), os.defpath]),
            # Should a CLI still call home, it reaches only the model's server, which refuses to be a proxy.
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": _KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "SCRIPTED_KEY": _KEY,
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_API_KEY": _KEY,
            # It would start Node.js a second time, only to give it more memory.
            "GEMINI_CLI_NO_RELAUNCH": "true",
        } | {name: str(value) for name, value in variables.items()}

    def settings(self):
        return {name: (self.home / name).read_bytes() for name in _SETTINGS_FILES}

    def start(self, shell, **options):
        return subprocess.Popen(
            ["sh", "-c", shell], cwd=self.project, env=self.environment, stdin=subprocess.DEVNULL, **options
        )

    def paste(self, shell):
        """Runs shell that must succeed, and returns what it prints."""
        with self.start(shell, stdout=subprocess.PIPE, text=True) as process:
            printed = process.communicate()[0]
        assert process.returncode == 0, f"status {process.returncode} from {shell}"
        return printed


def settled(team, task):
    """The task, once it has ended or asked."""

    def state():
        now = team.admin.task(task)
        return None if now["state"] in ("Submitted", "Working") else now

    return until(state, "the CLI to exit", seconds=100)


def waits_at_the_gate(person):
    """Whether the guard holds one of that person's tool calls."""
    # Unlike `Path.glob`, this passes over a folder that is removed while it looks.
    return any(glob.iglob("*/*.ticket", root_dir=person.environment["TMPDIR"]))
