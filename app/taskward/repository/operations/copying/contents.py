"""What a store holds: its tables, whether they have anyone's data, and a checksum of each."""

import hashlib
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from taskward.domain.limits import MIB
from taskward.domain.names import ADMIN
from taskward.repository.schema import metadata
from taskward.storage.dialects.bulk import Bulk, Values

# A batch ends with the row that reaches either.
BATCH_BYTES, BATCH_ROWS = MIB, 1000
# Which rows are someone's data, in the tables that a server fills by merely running and being looked at.
_IS_DATA: dict[str, sa.ColumnElement[bool]] = {
    "ledger": sa.false(),
    "agents": sa.column("name") != ADMIN,
    # The receivers of TASKWARD_NOTIFY. Any other target belongs to a task, which counts.
    "push_targets": sa.false(),
    "sessions": sa.false(),
    "sightings": sa.false(),
    # The others are an unfinished copy's. One that a server has begun to make has a row of pulses too.
    "workspaces": sa.column("ready", sa.Boolean),
}


@dataclass
class Checksum:
    rows: int = 0
    # The sum of each row's SHA-256, so the order in which a database returns them does not matter.
    digest: int = 0


def table_names(store: Bulk) -> list[str]:
    """Those of Taskward's tables that the store has. Others may share its database."""
    return sorted(set(sa.inspect(store.connection).get_table_names()) & set(metadata.tables))


def tables(store: Bulk) -> list[sa.Table]:
    """With the columns that the store has, since an older release may have made it."""
    found = sa.inspect(store.connection).get_multi_columns(filter_names=table_names(store))
    return [
        sa.Table(
            name,
            sa.MetaData(),
            *(sa.Column(each["name"], each["type"]) for each in columns),
            sa.PrimaryKeyConstraint(
                *(
                    key.name
                    for key in metadata.tables[name].primary_key
                    if any(each["name"] == key.name for each in columns)
                )
            ),
        )
        for (_, name), columns in sorted(found.items())
    ]


def tables_with_data(store: Bulk) -> list[str]:
    names = table_names(store)
    found = (sa.exists().select_from(sa.table(name)).where(_IS_DATA.get(name, sa.true())) for name in names)
    answers = store.connection.execute(sa.select(*found)).one() if names else ()
    return [name for name, has_data in zip(names, answers, strict=True) if has_data]


def count_rows(store: Bulk, table: sa.TableClause) -> int:
    with store.naming_faults(store.dialect, f"read the table {table.name} of"):
        return store.connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def batches(
    store: Bulk, table: sa.Table, checksum: Checksum, *, in_order: bool
) -> Generator[list[Values], None, None]:
    """Reads the table, and adds each row to the checksum."""
    encode, batch, size = msgspec.msgpack.Encoder().encode, [], 0
    with (
        store.naming_faults(store.dialect, f"read the table {table.name} of"),
        closing(store.read(table, in_order=in_order)) as rows,
    ):
        for row in rows:
            encoded = encode(row)
            checksum.rows += 1
            checksum.digest += int.from_bytes(hashlib.sha256(encoded).digest())
            batch.append(row)
            size += len(encoded)
            if size >= BATCH_BYTES or len(batch) >= BATCH_ROWS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch
