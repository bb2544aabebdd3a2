import asyncio
import inspect
import os
import threading
from contextlib import ExitStack, contextmanager

import pytest

from taskward import AsyncClient, Client
from taskward.client import AsyncClaim, AsyncHeldLock
from tests.client.proxy import Proxy


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TASKWARD_") and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TASKWARD_HOME", str(tmp_path / "home"))


@pytest.fixture
def server(shared_server):
    """The client is the same on either database."""
    return shared_server("sqlite")


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started


class Awaited:
    """Runs an async object on a loop in another thread, so that one test serves both clients."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *a, **k: self._settle(value(*a, **k))) if callable(value) else value

    def _settle(self, value):
        if inspect.iscoroutine(value):
            return asyncio.run_coroutine_threadsafe(value, self._loop).result()
        if inspect.isasyncgen(value):
            return self._items(value)
        return self._block(value) if hasattr(value, "__aenter__") else value

    def _items(self, generator):
        async def step():
            return await anext(generator, None)

        while (item := self._settle(step())) is not None:
            yield item

    @contextmanager
    def _block(self, manager):
        claim = self._settle(manager.__aenter__())
        try:
            yield Awaited(claim, self._loop) if isinstance(claim, AsyncClaim | AsyncHeldLock) else claim
        except Exception as error:
            if not self._settle(manager.__aexit__(type(error), error, error.__traceback__)):
                raise
        else:
            self._settle(manager.__aexit__(None, None, None))


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, loop):
    """`connect(where, caller)` is a client of a server or a proxy. The test runs once with each class."""
    with ExitStack() as stack:

        def connect(where, caller, **options):
            if request.param == "blocking":
                return stack.enter_context(Client(where.url, caller.token, **options))
            client = Awaited(AsyncClient(where.url, caller.token, **options), loop)
            stack.callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def planner(server):
    return server.agent()


@pytest.fixture
def worker(server):
    return server.agent()
