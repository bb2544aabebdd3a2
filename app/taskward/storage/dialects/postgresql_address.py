"""Turns a URL or a connection string into libpq's options. No message here quotes a value."""

import os
import re

import sqlalchemy as sa

from taskward.storage.errors import DatabaseRefused

Options = dict[str, str]

URL_SETTING = "TASKWARD_DATABASE_URL"
_URL = re.compile(r"postgres(ql)?(\+\w+)?://")
_KEYWORDS = re.compile(r"\s*\w+\s*=")
_UNKNOWN_OPTION = re.compile(r'invalid (?:URI query parameter:|connection option) "([\w.-]+)"')
_DEFAULTS = {
    "fallback_application_name": "taskward",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}


def is_postgresql(address: str) -> bool:
    return bool(_URL.match(address) or _KEYWORDS.match(address))


def connection_options(address: str, *, reads_only: bool = False, named: str = URL_SETTING) -> Options:
    """What every connection to this address is opened with."""
    given = _parse(address, named)
    if given.get("replication", "off").lower() not in ("0", "off", "no", "false"):
        raise DatabaseRefused(f"{named} has the option `replication`. Leave it out.")
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or "5"}
    options = _DEFAULTS | timeout | given | {"client_encoding": "utf8"}
    return options if reads_only else options | {"target_session_attrs": _writable_target(given)}


def describe(options: Options) -> str:
    """A URL with only the user, the hosts and the database."""
    hosts = (options.get("host") or options.get("hostaddr", "")).split(",")
    ports = options.get("port", "").split(",")
    places = ",".join(
        (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        for host, port in zip(hosts, ports * len(hosts), strict=False)
    )
    user = f"{options['user']}@" if "user" in options else ""
    service = f"?service={options['service']}" if "service" in options else ""
    return f"postgresql://{user}{places}/{options.get('dbname', '')}{service}"


def _writable_target(given: Options) -> str:
    """A standby is no use even for reads, which could then miss a write that was acknowledged."""
    target = given.get("target_session_attrs") or os.environ.get("PGTARGETSESSIONATTRS") or "any"
    if target in ("standby", "read-only"):
        raise DatabaseRefused(
            f"`target_session_attrs={target}` asks for a database that cannot be written to. Leave it out."
        )
    if target not in ("any", "prefer-standby"):
        return target
    # A primary that was made read-only can still serve reads, unless there is another host to try.
    hosts = given.get("host") or given.get("hostaddr") or os.environ.get("PGHOST", "")
    return "read-write" if "," in hosts else "primary"


def _parse(address: str, named: str) -> Options:
    """Reads it as psql does, or else as SQLAlchemy does, which escapes less and lists hosts differently."""
    import psycopg

    unknown = None
    for read in (_as_libpq, _as_sqlalchemy):
        try:
            options = read(address)
        except psycopg.ProgrammingError as error:
            unknown = unknown or _UNKNOWN_OPTION.match(str(error))
        except (sa.exc.ArgumentError, ValueError, TypeError):
            continue
        else:
            if _is_whole(options):
                return options
    if unknown:
        raise DatabaseRefused(
            f"{named} has the option `{unknown[1]}`, which psql does not take. Leave it out."
        )
    raise DatabaseRefused(
        f"{named} is malformed. Write postgresql://user:password@host:5432/name?option=value, "
        "with %40 for @, %2F for / and %25 for % in the password, or `host=... dbname=... password='...'`."
    )


def _as_libpq(address: str) -> Options:
    from psycopg.conninfo import conninfo_to_dict

    if scheme := _URL.match(address):
        address = "postgresql://" + address[scheme.end() :]
        # To libpq, `+` is no space, and a slash in the password starts the database's name.
        if re.search(r"[?&]options=[^&]*-c\+|^postgresql://[^/@]*:[^/@]*/[^?]*@", address):
            raise ValueError
    return {name: str(value) for name, value in conninfo_to_dict(address).items()}


def _as_sqlalchemy(address: str) -> Options:
    from psycopg.conninfo import make_conninfo
    from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

    _, options = PGDialect_psycopg().create_connect_args(sa.make_url(address))  # type: ignore[no-untyped-call]
    options.pop("context", None)
    return _as_libpq(make_conninfo(**options))


def _is_whole(options: Options) -> bool:
    """False if a part of the password or a port has ended up in a host, where an error would quote it."""
    names = [host for host in options.get("host", "").split(",") if not host.startswith(("/", "@"))]
    numbered = re.fullmatch(r"[\d,\s]*", options.get("port", ""))
    return bool(numbered) and not any("@" in name or name.count(":") == 1 for name in names)
