"""What a command knows under `taskward coordinate` without asking, since a turn pays for repeated reads."""

import os
from pathlib import Path

import msgspec

from taskward.cli import text_files
from taskward.client.endpoint import coordinated_run
from taskward.wire import Observation


def observation() -> Observation | None:
    """The latest that this turn was given."""
    if (file := _file()) is None:
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=Observation)
    except (OSError, msgspec.DecodeError):
        return None


def keep(newer: Observation) -> None:
    if file := _file():
        with text_files.replacing(file) as draft:
            draft.write_bytes(msgspec.json.encode(newer))


def _file() -> Path | None:
    name = os.environ.get("TASKWARD_OBSERVATION_FILE")
    return Path(name) if name and coordinated_run() else None
