"""The calls of one attempt or turn, kept in the home until the server has them all.

It is a file of JSON lines that only grows. Its runner and the command's keeper hold its lock, so a ledger
that is not locked has lost its runner, and its command has ended.
"""

import hashlib
import math
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from taskward.home import Home, make_private_folder
from taskward.runner import file_locks, logs
from taskward.runner.agents.spec import DRIVERS
from taskward.runner.agents.streams import Summary, events_in
from taskward.runner.spending import gate
from taskward.runner.spending.calls import LONGEST_NAME, MOST_DOLLARS, MOST_TOKENS, Call, Meter, Source
from taskward.runner.spending.meters import METERS
from taskward.runner.spending.prices import cost_of
from taskward.runner.spending.tails import bytes_of
from taskward.runner.spending.tickets import files_in
from taskward.wire.text.wording import one_line

_SUFFIX = ".jsonl"
_LONGEST_CALL = 1 << 14
# A command outlives its runner's last look by less than this. A later call in its conversation is not its.
_OUTLIVES_SECONDS = 60


class Payer(msgspec.Struct, frozen=True):
    """A task with its fence, or a turn with its run."""

    id: str
    run_id: str | None
    fence: int | None = None

    @property
    def name(self) -> str:
        return f"{'Turn' if self.fence is None else 'Task'} {self.id}"


class _Opened(msgspec.Struct, tag=True):
    payer: Payer
    gate: str


class _Reported(msgspec.Struct, tag=True):
    key: str


class _Finished(msgspec.Struct, tag=True):
    """All the calls of the latest source are above this line."""


_Line = _Opened | Source | Call | _Reported | _Finished
_LINES: msgspec.json.Decoder[_Line] = msgspec.json.Decoder(_Line)


def shelf(owner: str) -> Path:
    """The folder for the ledgers of one agent's attempts, or of one run's turns."""
    return Home.locate().records() / "spending" / hashlib.sha256(owner.encode()).hexdigest()[:24]


class Ledger:
    """`collect` and `finish` block, and only one of them may run at a time."""

    def __init__(self, file: Path, lock: int, opened: _Opened) -> None:
        self._file, self.lock = file, lock
        self.payer, self.gate = opened.payer, Path(opened.gate)
        self.unreported: dict[str, Call] = {}
        self.keys: set[str] = set()
        self.meter: Meter | None = None
        # What could not be counted or priced, for a person. The reader removes them.
        self.notes: list[str] = []
        self._source: Source | None = None
        self._metered = False
        self._unpriced: set[str] = set()
        self._until = math.inf

    @classmethod
    def open(cls, folder: Path, payer: Payer) -> "Ledger":
        make_private_folder(folder)
        # Not in the home, which an agent's own sandbox may not let it write to.
        opened = _Opened(payer, tempfile.mkdtemp(prefix="taskward-"))
        # It gets its name only after it is locked, or another runner could take it for abandoned.
        draft = folder / secrets.token_hex(12)
        lock = os.open(draft, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        file_locks.try_lock(lock)
        ledger = cls(draft.rename(draft.with_suffix(_SUFFIX)), lock, opened)
        ledger._write(opened)
        return ledger

    @classmethod
    def abandoned(cls, file: Path) -> "Ledger | None":
        """Takes a ledger over, and reads what its command left. None if it is in use."""
        try:
            lock = os.open(file, os.O_RDWR | os.O_APPEND)
        except OSError:
            return None
        if file_locks.try_lock(lock) and (found := os.fstat(lock)).st_nlink:
            lines = _lines_of(file)
            if isinstance(opened := next(lines, None), _Opened):
                ledger = cls(file, lock, opened)
                for line in lines:
                    ledger._apply(line)
                ledger._until = found.st_mtime + _OUTLIVES_SECONDS
                ledger.finish()
                return ledger
            file.unlink()
        os.close(lock)
        return None

    @staticmethod
    def all_on(folder: Path) -> list[Path]:
        return files_in(folder, _SUFFIX)

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to collect."""
        return self._source is None and not files_in(self.gate, gate.CALL)

    def begin(self, source: Source) -> None:
        self._write(source)

    def collect(self, *, last: bool = False) -> None:
        files = files_in(self.gate, gate.CALL)
        calls = [call for file in files for call in _handed_over(file)]
        if self.meter:
            with suppress(OSError):
                os.utime(self.lock)
            metered = list(self.meter.read(until=self._until, last=last))
            self._metered |= bool(metered)
            calls += metered
        self._add(calls)
        for file in files:
            with suppress(OSError):
                file.unlink()

    def finish(self) -> None:
        """For when the command has ended."""
        self.collect(last=True)
        if (source := self._source) is None:
            return
        if (source.gap or not self._metered) and _model_responded(source):
            self._add_unknown(source, source.gap or "Its model responded, but it left no usage to read.")
        self._write(_Finished())
        shutil.rmtree(source.folder, ignore_errors=True)

    def mark_reported(self, key: str) -> None:
        self._write(_Reported(key))

    def close(self) -> None:
        """What is not settled stays, for any runner that comes by."""
        if self.is_idle:
            shutil.rmtree(self.gate, ignore_errors=True)
            if not self.unreported:
                self._file.unlink(missing_ok=True)
        os.close(self.lock)

    def _add(self, calls: Iterable[Call]) -> None:
        source, before = self._source, len(self.keys)
        for call in map(_acceptable, calls):
            if call.key in self.keys:
                continue
            if call.usd is None and (usd := cost_of(call, source.prices if source else None)) is not None:
                call = replace(call, usd=min(usd, MOST_DOLLARS))
            self._write(call)
            if call.usd is None and call.model and call.model not in self._unpriced:
                self._unpriced.add(call.model)
                self.notes.append(f"No price is known for {call.model}, so no budget counts its calls.")
            if call.partial and source:
                self._add_unknown(source, "It saved no response for a call, whose output is not counted.")
        if len(self.keys) > before:
            with suppress(OSError):
                os.fsync(self.lock)

    def _add_unknown(self, source: Source, why: str) -> None:
        if (key := f"{source.id}-unknown") not in self.keys:
            self._write(Call(key))
            self.notes.append(f"{DRIVERS[source.cli or ''].title} cost more than is recorded. {why}")

    def _write(self, line: _Line) -> None:
        # A full disk is no reason not to report. The first newline ends a line that it cut short.
        with suppress(OSError, UnicodeError):
            os.write(self.lock, b"\n" + msgspec.json.encode(line) + b"\n")
        self._apply(line)

    def _apply(self, line: _Line) -> None:
        match line:
            case Source():
                self._source, self._metered = line, False
                self.meter = METERS[line.cli](line) if line.cli in METERS else None
            case Call():
                self.keys.add(line.key)
                self.unreported[line.key] = line
            case _Reported():
                self.unreported.pop(line.key, None)
            case _Finished():
                self._source = self.meter = None


def _lines_of(file: Path) -> Iterator[_Line]:
    with file.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, msgspec.DecodeError):
                yield _LINES.decode(line)


def _model_responded(source: Source) -> bool:
    driver = DRIVERS.get(source.cli or "")
    return driver is not None and Summary.of(events_in(Path(source.stream), driver.parser)).responded


def _handed_over(file: Path) -> Iterator[Call]:
    with suppress(ValueError, msgspec.DecodeError):
        yield msgspec.json.decode(bytes_of(file, _LONGEST_CALL), type=Call)


def _acceptable(call: Call) -> Call:
    """The server would refuse the whole report for one odd field."""
    key = call.key
    if not (0 < len(key) <= LONGEST_NAME and key.isprintable()):
        key = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    model = one_line(logs.as_valid_text(call.model or "")).strip()[:LONGEST_NAME] or None
    given, made = min(call.input, MOST_TOKENS), min(call.output, MOST_TOKENS)
    return replace(call, key=key, model=model, input=given, cached=min(call.cached, given), output=made)
