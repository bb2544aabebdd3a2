from contextlib import ExitStack
from functools import partial

import pytest

from tests.support.mcp import over_http, over_stdio


@pytest.fixture
def connect():
    """`connect(server, caller)` is the official client, connected until the test ends."""
    with ExitStack() as stack:
        yield lambda *who, way=over_http, **options: stack.enter_context(way(*who, **options))


@pytest.fixture(params=["http", "stdio"])
def each_way(request, connect, server):
    """`each_way(caller)` connects over each transport. A `-legacy` way opens with `initialize`."""
    way = over_stdio if "stdio" in request.param else over_http
    return partial(connect, server, way=way, mode="legacy" if "legacy" in request.param else "auto")
