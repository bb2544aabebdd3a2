"""Reads `TASKWARD_` variables as people meant them.

`docker run --env-file` and cmd's `set` keep a value's quotes and spaces, and a shell keeps the CR of a file
that was saved on Windows.
"""

import os


class BadVariable(Exception):
    """The message names a variable, and tells a person what to change. It quotes no secret."""


def read_variable(name: str) -> str:
    """Its value, which is empty if it is not set."""
    return unwrapped(os.environ.get(name, ""))


def read_task_id() -> str:
    """The id of an imported task may have quotes or spaces of its own, so only a line's end is dropped."""
    return os.environ.get("TASKWARD_TASK_ID", "").rstrip("\r\n")


def unwrapped(value: str) -> str:
    """Without the white space and the one pair of quotes around it."""
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1].strip() if quoted else value


def unwrapped_path(value: str) -> str:
    """A path that exists with those characters keeps them, so that the data there is still found."""
    return value if os.path.exists(os.path.expanduser(value)) else unwrapped(value)
