"""One method serves both clients, so only a type checker can show that each gets its own signature."""

import subprocess
import sys
from pathlib import Path

import taskward

USE = """
from collections.abc import AsyncGenerator, Generator
from typing import assert_type
from taskward import AsyncClient, Client
from taskward.wire import Result, Task

def blocking(client: Client) -> None:
    assert_type(client.send("*", "A task", queue="q"), Task)
    assert_type(client.list_tasks(state="working"), Generator[Task, None, None])
    assert_type(client.send_many([{"to": "*", "subject": "A task"}]), list[Result])
    client.change_many([{"state": "Working"}])  # type: ignore[typeddict-item]
    client.send("*", queu="q")  # type: ignore[call-arg]
    with client.claim(wait=1) as claim:
        assert claim
        assert_type(claim.complete(1), Task)
    with client.lock("deploy") as held:
        assert_type(held.wait_for_stop(1), bool)

async def awaiting(client: AsyncClient) -> None:
    assert_type(await client.send("*", "A task"), Task)
    assert_type(client.list_tasks(), AsyncGenerator[Task, None])
    await client.get_task(1)  # type: ignore[arg-type]
    async with client.claim() as claim:
        assert claim
        assert_type(await claim.wait_for_stop(1), bool)
    async with client.lock("deploy") as held:
        assert_type(await held.confirm(), None)
"""


def test_each_client_has_exact_types(tmp_path, monkeypatch, request):
    (tmp_path / "use.py").write_text(USE)
    monkeypatch.setenv("MYPYPATH", str(Path(taskward.__file__).parents[1]))
    cache = request.config.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={cache}", "use.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
