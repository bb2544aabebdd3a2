import warnings

import pytest
from authlib.deprecate import AuthlibDeprecationWarning

from harness.programs import free_port
from harness.servers import Server
from tests.support.openid import OpenIdProvider

LISTS = {"oidc_operators": "Listed@Example.com, Platform Team", "oidc_observers": "staff"}


@pytest.fixture(scope="module")
def _running_provider():
    with OpenIdProvider() as provider:
        yield provider


@pytest.fixture
def provider(_running_provider):
    warnings.simplefilter("ignore", AuthlibDeprecationWarning)  # They are about the provider's package.
    yield _running_provider
    _running_provider.reset()


@pytest.fixture(scope="module")
def site(_running_provider, tmp_path_factory):
    """A server that is registered at the provider, and logs all that it can."""
    port = free_port()
    client = _running_provider.register(f"http://127.0.0.1:{port}")
    server = Server(tmp_path_factory.mktemp("site"), log_level="debug", **client, **LISTS)
    server.port = port
    with server:
        yield server
    assert client["oidc_client_secret"] not in server.log
