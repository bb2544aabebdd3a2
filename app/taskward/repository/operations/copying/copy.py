"""Copies every table of one store into another, and commits only what it has read back and checked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import sqlalchemy as sa

from taskward.repository.operations.copying import contents
from taskward.repository.operations.copying.contents import Checksum
from taskward.repository.operations.copying.source import Source
from taskward.repository.operations.copying.target import Target, create_workspace
from taskward.storage import migrations
from taskward.storage.database import Database
from taskward.storage.dialects import Dialect
from taskward.storage.dialects.bulk import Bulk, Values, bulk_access
from taskward.storage.errors import CopyDiffers, DatabaseRefused

Stage = Literal["copying", "checking", "indexing", "comparing", "workspaces"]


class Progress(NamedTuple):
    stage: Stage
    # In the stage `workspaces`, which has all the work on those other than `default`, it is WORKSPACE.TABLE.
    table: str
    # Rows of the whole stage.
    done: int
    total: int


@dataclass(frozen=True)
class Report:
    # By table.
    rows: dict[str, int]
    revision: str
    # The target held exactly this already, as after an interruption that came just after the commit.
    was_there: bool = False
    # The rows of each workspace other than `default`, by table.
    workspaces: dict[str, dict[str, int]] = field(default_factory=dict)


class _Survey(NamedTuple):
    """A workspace of the source, before anything was copied."""

    mark: object
    rows: int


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
            surveys = {name: _survey(source.dialect.for_workspace(name)) for name in origin.workspaces}
            return _Copy(origin, Target(writer), on_progress, surveys).run()


def _survey(dialect: Dialect) -> _Survey:
    with bulk_access(dialect) as store:
        (source := Source(store)).require_idle()
        return _Survey(source.mark, sum(source.count_rows(map(sa.table, source.table_names)).values()))


@dataclass
class _Copy:
    source: Source
    target: Target
    on_progress: Callable[[Progress], object]
    # Only the copy of `default` has any. One is open at a time.
    workspaces: dict[str, _Survey] = field(default_factory=dict)

    def run(self) -> Report:
        self.target.store.begin_read()
        has_data = self.target.has_data()
        self.target.store.end()
        if has_data:
            return self._recognize()
        self.target.prepare(self.source.revision, list(self.workspaces))
        self.target.begin_load(self.source.revision, list(self.workspaces))
        others = self._each_workspace(_Copy.run, create=True)
        tables = contents.tables(self.target.store)
        total = sum(self.source.count_rows(tables).values())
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
        self._hold_unchanged()
        self.target.commit()
        rows = {name: each.rows for name, each in sent.items()}
        return Report(rows, self.source.revision, workspaces=others)

    def _each_workspace(
        self, step: Callable[["_Copy"], Report], *, create: bool
    ) -> dict[str, dict[str, int]]:
        # Each row is read twice, once at each end.
        rows, done, total = {}, 0, 2 * sum(each.rows for each in self.workspaces.values())

        def report(name: str, before: int, at: Progress) -> None:
            own = at.done + (0 if at.stage in ("copying", "comparing") else at.total)
            self.on_progress(Progress("workspaces", f"{name}.{at.table}", before + own, total))

        for name, survey in self.workspaces.items():
            origin, destination = (
                end.store.dialect.for_workspace(name) for end in (self.source, self.target)
            )
            if create:
                create_workspace(destination)
            elif not destination.store_exists(self.target.store.connection):
                raise self.target.refusal_of_data()
            with bulk_access(origin) as reader:
                source = Source(reader)
                source.mark = survey.mark
                with bulk_access(destination) as writer:
                    rows[name] = step(_Copy(source, Target(writer), partial(report, name, done))).rows
            done += 2 * survey.rows
        return rows

    def _hold_unchanged(self) -> None:
        """Only `default` stays locked, but every server and command opens that one first."""
        self.source.hold_unchanged()
        for name, survey in self.workspaces.items():
            with bulk_access(self.source.store.dialect.for_workspace(name)) as store:
                source = Source(store)
                source.mark = survey.mark
                source.hold_unchanged()

    def _recognize(self) -> Report:
        """A target with data is refused, unless that is the very copy which was asked for."""
        self.target.store.begin_read()
        tables = contents.tables(self.target.store)
        if self.target.revision() == self.source.revision:
            rows = self.source.count_rows(tables)
            if all(contents.count_rows(self.target.store, table) == rows[table.name] for table in tables):
                total = sum(rows.values())
                wanted = self._read_source("comparing", tables, total)
                if self._read("checking", self.target.store, tables, total) == wanted:
                    others = self._each_workspace(_Copy._recognize, create=False)
                    self._hold_unchanged()
                    return Report(rows, self.source.revision, was_there=True, workspaces=others)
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
