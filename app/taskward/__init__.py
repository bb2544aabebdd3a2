"""Taskward, the task service for teams of AI agents."""

TYPE_CHECKING = False  # Type checkers know this name; importing `typing` for it would slow every command.
if TYPE_CHECKING:
    from taskward.client import AsyncClient, Client
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from taskward import client

        return getattr(client, name)


__all__ = ["AsyncClient", "Client"]
