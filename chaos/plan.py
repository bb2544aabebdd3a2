"""What one trial is to do."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from random import Random
from typing import ClassVar

from chaos.guards import Guard
from chaos.landings.shots import ROUND, Shot

DATABASES = ("sqlite", "postgresql")
DEFAULT = "default"


@dataclass(frozen=True)
class Plan:
    # What its size is counted in.
    unit: ClassVar[str]

    seed: int
    database: str
    _: KW_ONLY
    strict: bool = True
    keep: bool = False
    without: Guard | None = None
    # How long to wait for progress. A failing worker may pause for 5 minutes.
    patience: float = 360

    def __str__(self) -> str:
        return f"{self.unit}, {self.database}, seed {self.seed}" + (
            f", without {self.without.name}" if self.without else ""
        )

    def random(self, purpose: str) -> Random:
        """One stream for each purpose, so that the timing of one changes no choice of another."""
        return Random(f"{self.seed} {self.database} {purpose}")


@dataclass(frozen=True, kw_only=True)
class TaskPlan(Plan):
    unit = "tasks"

    # How long faults are injected. A strict trial goes on until it has its tasks, faults and evidence.
    seconds: float
    tasks: int
    faults: int
    # The average time between two faults of one series.
    pause: float = 3

    @property
    def workspaces(self) -> tuple[str, str, str]:
        """That of the main work, the steady neighbour and the idle one. An odd seed swaps the first two."""
        return ("busy-team", DEFAULT, "idle-team") if self.seed % 2 else (DEFAULT, "steady-team", "idle-team")


@dataclass(frozen=True, kw_only=True)
class LandingPlan(Plan):
    unit = "landings"

    landings: int
    tasks_in_a_run: int = 40
    runs_at_once: int = 2
    shots: Sequence[Shot] = ROUND
    # How many landings of a run go undisturbed after each shot.
    gap: int = 5
    # When the shots end, if they do.
    seconds: float | None = None
