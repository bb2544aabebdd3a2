import secrets

import pytest

from harness.otlp import Collector
from taskward.wire.traces.traceparent import Traceparent


@pytest.fixture
def collector():
    with Collector().open() as receiver:
        yield receiver


@pytest.fixture
def parent():
    """A sampled span of the caller's."""
    return Traceparent(secrets.token_hex(16), secrets.token_hex(8), 1)
