import pytest

pytest.register_assert_rewrite("tests.a2a.peers", "tests.runner.rig")

from tests.a2a.peers import BINDINGS, Peer  # noqa: E402


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server(database_kind, shared_server):
    """Apart from the other tests' server, whose broadcasts a claim that names no queue would take."""
    return shared_server(database_kind, group="a2a")


@pytest.fixture
def replica(database_kind, shared_server):
    return shared_server(database_kind, 1, "a2a")


@pytest.fixture(params=BINDINGS)
def binding(request):
    return request.param


@pytest.fixture
async def connect(binding):
    """`await connect(caller, agent)` is the official client of that agent, or with None of the whole team."""
    peers = []

    async def connect(caller, to):
        peers.append(await Peer.discover(caller, to, binding))
        return peers[-1]

    yield connect
    for peer in peers:
        await peer.client.close()


@pytest.fixture
async def peer(connect, planner, worker):
    return await connect(planner, worker)
