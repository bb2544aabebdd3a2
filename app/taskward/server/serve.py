"""Migrates, serves, and stops promptly when told to."""

import asyncio
import ctypes
import gc
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, cast

import structlog
import uvicorn
from fastapi import FastAPI

from taskward.domain.identity.caller import Caller, token_hash
from taskward.domain.names import ADMIN
from taskward.engine.notifications import Notifier
from taskward.engine.runtime import Runtime
from taskward.engine.workspaces.host import Workspaces
from taskward.home import Home, write_line
from taskward.repository.workspaces import workspaces
from taskward.server.app import create_app
from taskward.server.connections import Connection
from taskward.server.garbage import Collector
from taskward.server.settings import BadSettings, Settings
from taskward.services.identity.agents import ensure_admin
from taskward.services.identity.sessions import issue_link
from taskward.storage.database import Database
from taskward.storage.migrations import migrate, when_free
from taskward.traces.settings import TraceSettings, exporting
from taskward.variables import unwrapped
from taskward.wire import Kind

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

log = structlog.get_logger()

_BACKLOG = 4096
_DRAIN_SECONDS = 2
# After each statement the writer may wait this long for the GIL while it holds the write lock.
# With a much shorter interval, switching threads costs more than it saves.
_SWITCH_SECONDS = 0.002
_THREADS_SECONDS = 0.5
_TICKS_A_SECOND = 10
# Descriptors that connections leave free, for the database, spooled bodies and pushes: an eighth, or these.
_SPARE_DESCRIPTORS = 64
_M_MMAP_THRESHOLD = -3
_OWN_MAPPING_BYTES = 1024 * 1024


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, runtime: Runtime, url: str, descriptors: int) -> None:
        most = max(descriptors // 2, descriptors - max(_SPARE_DESCRIPTORS, descriptors // 8))
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=cast(type[Connection], partial(Connection, most=most)),
            ws="none",
            lifespan="on",
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._runtime, self._url = runtime, url
        self._workspaces: Workspaces = app.state.workspaces
        self._collector = Collector()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if not self.started:
            return
        # Objects made at start-up are never freed, so the garbage collector need not scan them.
        gc.freeze()
        # With thousands of connections, a full collection takes a third of a second and frees little.
        gc.set_threshold(20_000, 20, 50)
        with suppress(OSError):  # A replica with its token from the environment needs no writable home.
            write_line(Home.locate().server_url, self._url)
        log.info("serving", url=self._url, database=self._runtime.database.dialect.location)

    async def on_tick(self, counter: int) -> bool:
        self._collector.tick()
        if counter % _TICKS_A_SECOND == 0:
            for connection in list(self.server_state.connections):
                cast(Connection, connection).tick()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Long polls answer now and streams end, so that only short requests are left to drain.
        self._workspaces.end_waiting()
        await asyncio.sleep(0)
        await super().shutdown(sockets)
        log.info("stopped")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, it does not raise the signal again afterwards: a clean stop exits with 0."""
        self.force_exit, self.should_exit = self.should_exit, True


def serve(settings: Settings, host: str, port: int) -> None:
    with exporting(TraceSettings.load()) as traces:
        _serve(settings, host, port, traces)
    _exit_if_threads_hang()


def _serve(settings: Settings, host: str, port: int, traces: "Exporter | None") -> None:
    for name, nearest in settings.misspelt().items():
        log.warning(
            "unknown_setting", detail=f"{name} is no setting, and is ignored. Did you mean {nearest}?"
        )
    receivers = settings.receivers()
    admin_token = settings.find_admin_token()
    database = settings.open_database()
    migrate(database)
    when_free(partial(_ensure_admin, database))
    with database.read() as tx:
        for warning in settings.idle_suffixes(workspaces.every(tx)):
            log.warning("unknown_setting", detail=warning)
    descriptors = _allow_many_connections()
    _return_large_blocks()
    sys.setswitchinterval(_SWITCH_SECONDS)
    runtime = Runtime(
        database,
        admin_token=admin_token,
        schedule=settings.schedule(),
        rate_limit=settings.rate_limit,
        public_url=settings.public_url,
        traces=traces,
    )
    with _listen(host, port) as listener:
        if sys.stderr.isatty():
            _print_dashboard_link(database, admin_token, runtime.public_url or _local_url(listener))

        def notifier_for(its: Runtime) -> Notifier:
            return Notifier(its, receivers.get(its.workspace, ()), _local_url(listener))

        app = create_app(
            runtime,
            settings.a2a_options(),
            sign_on=settings.sign_on(),
            notifier_for=notifier_for,
            schedule_of=settings.schedule,
        )
        _Server(app, runtime, _local_url(listener), descriptors).run([listener])
    database.close()


def _ensure_admin(database: Database) -> None:
    with database.write() as tx:
        ensure_admin(tx)


def _print_dashboard_link(database: Database, admin_token: str, url: str) -> None:
    """The link signs anyone in as `admin`, so it is printed to a terminal and never logged."""
    with database.write() as tx:
        link = issue_link(
            tx, Caller(ADMIN, Kind.OPERATOR), token_hash(admin_token.encode(errors="surrogateescape")), url
        )
    print(f"Dashboard, for one use within 10 minutes: {link.url}", file=sys.stderr, flush=True)


def _exit_if_threads_hang() -> None:
    """Forces the exit if a thread is stuck on the database, since Python would wait for it for ever."""
    give_up = time.monotonic() + _THREADS_SECONDS
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.daemon:
            thread.join(max(0, give_up - time.monotonic()))
            if thread.is_alive():
                sys.stderr.flush()
                os._exit(0)


def _listen(host: str, port: int) -> socket.socket:
    address = unwrapped(host).strip("[]") or host
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        return socket.create_server((address, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except (OSError, OverflowError, TypeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (")[0]
        raise BadSettings(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    # A container may have no ::1, even though it can listen on ::.
    everywhere = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1" if socket.has_dualstack_ipv6() else "::1"}
    host = everywhere.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _return_large_blocks() -> None:
    """glibc would learn to keep freed blocks of up to 32 MiB, apart for each thread that ever used one."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)


def _allow_many_connections() -> int:
    """Each long poll and stream holds a socket, and the usual soft limit is a thousand or fewer."""
    allowed = 65_536
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted, allowed = max(soft, min(hard, allowed)), soft
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        allowed = wanted
    return allowed
