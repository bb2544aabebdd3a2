"""What `up` keeps in a run's folder, so that another `up` can go on where it stopped."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from taskward.home import read_line, write_line
from taskward.runner import file_locks
from taskward.runner.landing.run_folder import RunFolder
from taskward.team.errors import Served
from taskward.wire.text.wording import short_id

_LOCK_SECONDS = 0.2


class Notes(msgspec.Struct, frozen=True):
    team: str
    # A standing `up` took the run, so the next one goes on with it unasked.
    standing: bool = False
    # The report of the run that this one follows up.
    earlier_report: str | None = None


@dataclass(frozen=True)
class RunFiles:
    path: Path

    @classmethod
    def of(cls, run_id: str) -> "RunFiles":
        return cls(RunFolder.path_of(run_id))

    @classmethod
    def all(cls, workspace: str | None = None) -> list["RunFiles"]:
        return [cls(path) for path in sorted(RunFolder.path_of("any", workspace).parent.glob("*/"))]

    @property
    def run_id(self) -> str:
        return self.path.name

    @property
    def watchdog_lock(self) -> Path:
        return self.path / "watchdog.lock"

    @property
    def stopped_mark(self) -> Path:
        """Exists if `up` paused the run, and not a person."""
        return self.path / "stopped"

    @property
    def finished_mark(self) -> Path:
        """Exists once `up` has done all that follows the run's close."""
        return self.path / "finished"

    @property
    def delivery(self) -> Path:
        return self.path / "on_delivery.json"

    @property
    def report(self) -> Path:
        return self.path / "report.md"

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def notes(self) -> Notes | None:
        """None until an `up` of this home has taken the run, and again after `taskward clean`."""
        line = read_line(self.path / "up.json")
        return None if line is None else msgspec.json.decode(line, type=Notes)

    def save(self, notes: Notes) -> None:
        write_line(self.path / "up.json", msgspec.json.encode(notes).decode())

    @property
    def is_served(self) -> bool:
        return file_locks.is_held(self.path / "up.lock")

    @asynccontextmanager
    async def served(self) -> AsyncIterator[None]:
        if (lock := await file_locks.acquire(self.path / "up.lock", _LOCK_SECONDS)) is None:
            short = short_id(self.run_id)
            raise Served(
                f"Another `taskward up` is serving run {short}. End that one first, "
                f"or look on with `taskward run show {short}`."
            )
        try:
            yield
        finally:
            os.close(lock)
