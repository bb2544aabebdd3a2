"""The folders in the home that hold commands' logs, and their deletion once they are old."""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from taskward.home import Home, make_private_folder, own_workspace
from taskward.variables import read_variable
from taskward.wire.workspaces import variables

_RETENTION = "TASKWARD_RETENTION_DAYS"
_DAY_SECONDS = 86_400
_PRUNE_SECONDS = 3600

log = logging.getLogger("taskward.runner")


@contextmanager
def in_use(kind: str, name: str, number: int) -> Iterator[Path]:
    """Yields a folder such as `logs/tasks/ID/FENCE`, locked so that no runner prunes it meanwhile."""
    # An imported id may be any text.
    plain = re.fullmatch(r"[\w-]{1,100}", name, re.ASCII)
    subject = root() / kind / (name if plain else hashlib.sha256(name.encode()).hexdigest())
    while True:
        make_private_folder(subject)
        with suppress(FileNotFoundError):
            lock = os.open(subject, os.O_RDONLY)
            # Where a folder can't be locked, pruning can't lock it either.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_SH)
            if subject.exists():
                break
            os.close(lock)
    try:
        make_private_folder(folder := subject / str(number))
        yield folder
    finally:
        os.close(lock)


async def keep_pruned() -> None:
    workspace = own_workspace()
    own = variables.by_workspace(_RETENTION, os.environ).get(workspace)
    if not (setting := own or read_variable(_RETENTION)):
        return
    days = 0.0
    with suppress(ValueError):
        days = float(setting)
    if not days > 0:
        name = variables.suffixed(_RETENTION, workspace) if own else _RETENTION
        log.warning("%s must be a number above 0, and is %r. No logs are deleted.", name, setting)
        return
    while True:
        for subject in await asyncio.to_thread(lambda: [*root().glob("tasks/*"), *root().glob("runs/*")]):
            await asyncio.to_thread(_prune, subject, time.time() - days * _DAY_SECONDS)
        await asyncio.sleep(_PRUNE_SECONDS)


def _prune(subject: Path, before: float) -> None:
    with suppress(OSError):
        lock = os.open(subject, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if all(path.lstat().st_mtime < before for path in (subject, *subject.rglob("*"))):
                shutil.rmtree(subject)
        finally:
            os.close(lock)


def root() -> Path:
    return Home.locate().records() / "logs"
