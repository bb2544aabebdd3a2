"""The one package that knows SQLite from PostgreSQL."""

from pathlib import Path

import sqlalchemy as sa
import structlog

from taskward.storage.dialects.dialect import Columns, Dialect, Matching, Row
from taskward.storage.dialects.expressions import (
    KEY,
    SERIAL,
    DatabaseClock,
    JsonDocument,
    among,
    json_has,
    json_time,
    one_of,
    pinned,
    where_set,
)
from taskward.storage.dialects.postgresql import WRITE_LOCK, Postgresql
from taskward.storage.dialects.postgresql_address import URL_SETTING, connection_options, is_postgresql
from taskward.storage.dialects.sqlite import Sqlite
from taskward.storage.errors import DatabaseRefused

__all__ = [
    "KEY",
    "SERIAL",
    "URL_SETTING",
    "WRITE_LOCK",
    "Columns",
    "DatabaseClock",
    "Dialect",
    "JsonDocument",
    "Matching",
    "Postgresql",
    "Row",
    "Sqlite",
    "among",
    "dialect_for",
    "json_has",
    "json_time",
    "one_of",
    "pinned",
    "where_set",
]

log = structlog.get_logger()


def dialect_for(
    address: str | Path, lock_timeout: float, *, reads_only: bool = False, named: str = URL_SETTING
) -> Dialect:
    if isinstance(address, Path):
        return Sqlite(address, lock_timeout)
    if is_postgresql(address):
        return Postgresql(connection_options(address, reads_only=reads_only, named=named), lock_timeout)
    usage = f"Set {named} to sqlite:////path/to/file.db or postgresql://user@host/name."
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() != "sqlite":
        raise DatabaseRefused(f"The database URL is not one that Taskward can use. {usage}")
    if url.host or not url.database or url.database == ":memory:":
        raise DatabaseRefused(f"SQLite needs a file, named after three slashes. {usage}")
    for name in url.query:
        log.warning("option_ignored", detail=f"`{name}` in {named} has no effect on SQLite.")
    return Sqlite(Path(url.database), lock_timeout)
