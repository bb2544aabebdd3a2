"""What a driver is: how to start one CLI without a person, and how to read what it prints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taskward.runner.agents.hooks import Hookup, own_program
from taskward.runner.agents.streams import Parser, Summary, events_in
from taskward.runner.worker.outcomes import Outcome


@dataclass(frozen=True)
class Invocation:
    """One start of a CLI. Its prompt comes on standard input."""

    program: Sequence[str]
    model: str | None
    args: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    # A private, empty folder that lasts as long as the process.
    scratch: Path
    coordinates: bool = False
    resumes: str | None = None

    @property
    def turn_folder(self) -> str | None:
        """Has the files that a coordinator's prompt names. A CLI's tools read only where they are let."""
        observation = self.environment.get("TASKWARD_OBSERVATION_FILE")
        return str(Path(observation).parent) if self.coordinates and observation else None

    @property
    def hookup(self) -> Hookup:
        return Hookup(self.environment["TASKWARD_URL"], own_program())


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    environment: Mapping[str, str] = field(repr=False)
    scratch: Path | None = None


@dataclass(frozen=True)
class Driver:
    title: str
    launch: Callable[[Invocation], Launch]
    parser: Parser
    # The npm package that has the program.
    package: str | None = None
    # Flags that would undo the driver's own, or turn the guard off.
    reserved: Sequence[str] = ()
    # What in a person's own settings would break a task, as a sentence. It is given their variables.
    obstacle: Callable[[Mapping[str, str]], str | None] = lambda _: None
    # A deferral, if the provider refused the account. It is also given standard error and the status.
    judge: Callable[[Summary, Path, int | None], Outcome | None] = lambda *_: None

    def refusal(self, stream: Path, stderr: Path, status: int | None) -> Outcome | None:
        return None if status == 0 else self.judge(Summary.of(events_in(stream, self.parser)), stderr, status)


def option(flag: str, value: str | None) -> list[str]:
    """As one word, so that a value which begins with a dash is not taken for a flag."""
    return [] if value is None else [f"{flag}={value}"]


def home_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())
