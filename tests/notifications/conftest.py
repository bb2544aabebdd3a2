import pytest

from tests.support.mail import Mailbox
from tests.support.receivers import Receiver


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def other_hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def mailbox():
    with Mailbox() as box:
        yield box
