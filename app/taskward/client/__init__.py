"""The Python client. It imports no server code.

Each route is written once, in `routes`, as a plan: a generator that yields the steps it needs and does no
I/O itself. `Client` and `AsyncClient` differ only in the driver that takes those steps.
"""

from taskward.client import errors
from taskward.client.claims import AsyncClaim, Claim
from taskward.client.clients import AsyncClient, Client
from taskward.client.locks import AsyncHeldLock, HeldLock

__all__ = ["AsyncClaim", "AsyncClient", "AsyncHeldLock", "Claim", "Client", "HeldLock", "errors"]
