"""Copies every table of one store into another, and commits only what it has read back and checked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from taskward.repository.operations.copying import contents
from taskward.repository.operations.copying.contents import Checksum
from taskward.repository.operations.copying.source import Source
from taskward.repository.operations.copying.target import Target
from taskward.storage import migrations
from taskward.storage.database import Database
from taskward.storage.dialects.bulk import Bulk, Values, bulk_access
from taskward.storage.errors import CopyDiffers, DatabaseRefused

Stage = Literal["copying", "checking", "indexing", "comparing"]


class Progress(NamedTuple):
    stage: Stage
    table: str
    # Rows of the whole store.
    done: int
    total: int


@dataclass(frozen=True)
class Report:
    # By table.
    rows: dict[str, int]
    revision: str
    # The target held exactly this already, as after an interruption that came just after the commit.
    was_there: bool = False


def copy_store(
    source: Database, target: Database, on_progress: Callable[[Progress], object] = lambda progress: None
) -> Report:
    """All or nothing. It closes the connections that the two have, which would count as another user's."""
    migrations.require_existing(source)
    source.close()
    target.close()
    with bulk_access(source.dialect) as reader:
        origin = Source(reader)
        identity = reader.identity()
        origin.require_idle()
        with bulk_access(target.dialect) as writer:
            if writer.identity() == identity:
                raise DatabaseRefused(
                    f"{target.dialect.location} is the source itself. Name another database."
                )
            return _Copy(origin, Target(writer), on_progress).run()


@dataclass
class _Copy:
    source: Source
    target: Target
    on_progress: Callable[[Progress], object]

    def run(self) -> Report:
        self.target.store.begin_read()
        if self.target.has_data():
            return self._recognize()
        self.target.store.end()
        self.target.prepare(self.source.revision)
        self.target.begin_load(self.source.revision)
        tables = contents.tables(self.target.store)
        total = sum(contents.count_rows(self.source.store, table) for table in tables)
        sent = self._read_source("copying", tables, total, into=self.target.store)
        arrived = self._read("checking", self.target.store, tables, total)
        if differing := [name for name in sent if sent[name] != arrived[name]]:
            raise CopyDiffers(
                f"What arrived in {self.target.location} differs from the source, in {', '.join(differing)}. "
                "The copy was not kept. Look for triggers on those tables, or for a failing disk."
            )
        self.on_progress(Progress("indexing", "search", total, total))
        self.target.index_search()
        for table in tables:
            self.target.store.analyze(table)
        self.source.hold_unchanged()
        self.target.commit()
        return Report({name: each.rows for name, each in sent.items()}, self.source.revision)

    def _recognize(self) -> Report:
        """A target with data is refused, unless that is the very copy which was asked for."""
        tables = contents.tables(self.target.store)
        if self.target.revision() == self.source.revision:
            rows = {table.name: contents.count_rows(self.source.store, table) for table in tables}
            if all(contents.count_rows(self.target.store, table) == rows[table.name] for table in tables):
                total = sum(rows.values())
                wanted = self._read_source("comparing", tables, total)
                if self._read("checking", self.target.store, tables, total) == wanted:
                    self.source.hold_unchanged()
                    return Report(rows, self.source.revision, was_there=True)
        raise self.target.refusal_of_data()

    def _read_source(
        self, stage: Stage, tables: Sequence[sa.Table], total: int, into: Bulk | None = None
    ) -> dict[str, Checksum]:
        store = self.source.store
        with store.naming_faults(store.dialect):
            store.begin_read()
        checksums = self._read(stage, store, tables, total, into)
        with store.naming_faults(store.dialect):
            store.end()
        return checksums

    def _read(
        self, stage: Stage, store: Bulk, tables: Sequence[sa.Table], total: int, into: Bulk | None = None
    ) -> dict[str, Checksum]:
        checksums, done = {table.name: Checksum() for table in tables}, 0

        def reported(table: sa.Table, batches: Iterable[list[Values]]) -> Iterator[list[Values]]:
            nonlocal done
            for batch in batches:
                yield batch
                done += len(batch)
                self.on_progress(Progress(stage, table.name, done, total))

        for table in tables:
            # In the order of their keys, rows fill the target's pages one after another.
            with closing(
                contents.batches(store, table, checksums[table.name], in_order=bool(into))
            ) as batches:
                if into:
                    with into.naming_faults(into.dialect, f"write the table {table.name} of"):
                        into.clear(table)
                        into.write(table, reported(table, batches))
                else:
                    deque(reported(table, batches), maxlen=0)
        return checksums
