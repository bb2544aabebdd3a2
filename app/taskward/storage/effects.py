"""What a transaction causes beside its rows. All of it counts only if the transaction commits."""

from collections import Counter
from collections.abc import Iterator

from taskward.domain.events import RoutedEvent
from taskward.storage.dialects import Row
from taskward.storage.row_writes import RowWrite
from taskward.wire.traces.spans import Span


class Effects:
    def __init__(self) -> None:
        # Announced to the waiters after the commit.
        self.events: list[RoutedEvent] = []
        # The transcripts that grew, with their revisions. Also announced after the commit.
        self.transcripts: list[tuple[str, int]] = []
        # Added to the metrics after the commit.
        self.measures: list[tuple[str, float | str]] = []
        # Exported after the commit.
        self.spans: list[Span] = []
        self._counts: list[tuple[RowWrite, tuple[object, ...], int]] = []
        self._marked = (0, 0, 0, 0, 0)

    def measure(self, name: str, value: float | str) -> None:
        self.measures.append((name, value))

    def count(self, write: RowWrite, key: tuple[object, ...], change: int) -> None:
        """Adds to a stored count. `write` must be an insert that `adds`, and `key` its primary key."""
        self._counts.append((write, key, change))

    def count_rows(self) -> Iterator[tuple[RowWrite, Row]]:
        """One row for each count that changed, however many requests changed it."""
        totals = Counter[tuple[RowWrite, tuple[object, ...]]]()
        for write, key, change in self._counts:
            totals[write, key] += change
        for (write, key), total in totals.items():
            if total:
                names = (column.name for column in write.table.primary_key)
                yield write, dict(zip(names, key, strict=True)) | {str(write.adds): total}

    def mark(self) -> None:
        self._marked = (
            len(self.events),
            len(self.transcripts),
            len(self.measures),
            len(self.spans),
            len(self._counts),
        )

    def undo(self) -> None:
        events, transcripts, measures, spans, counts = self._marked
        del self.events[events:], self.transcripts[transcripts:]
        del self.measures[measures:], self.spans[spans:], self._counts[counts:]
