"""The home folder, which a server and the commands on the same machine share."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from taskward.variables import read_variable, unwrapped_path
from taskward.wire.workspaces.names import DEFAULT, workspace_of

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls) -> "Home":
        """`TASKWARD_HOME`, or else the user's data folder."""
        if chosen := unwrapped_path(os.environ.get("TASKWARD_HOME", "")):
            return cls(Path(chosen).expanduser().absolute())
        return cls.usual()

    @classmethod
    def usual(cls) -> "Home":
        from platformdirs import user_data_path  # Slow enough to show in a command's start.

        return cls(user_data_path("taskward", appauthor=False))

    @property
    def workspaces(self) -> Path:
        return self.path / "workspaces"

    def records(self, workspace: str | None = None) -> Path:
        """Where commands keep a workspace's tokens, runs and logs; by default, those of this process's."""
        workspace = workspace or own_workspace()
        return self.path if workspace == DEFAULT else self.workspaces / workspace

    def known_workspaces(self) -> list[str]:
        """Those that commands may have kept records for."""
        return [DEFAULT, *sorted(folder.name for folder in self.workspaces.glob("*/"))]

    @property
    def database(self) -> Path:
        return self.path / "taskward.db"

    @property
    def admin_token(self) -> Path:
        return self.path / "admin.token"

    @property
    def server_url(self) -> Path:
        """Where the last server started from this home listens, so that commands find any port."""
        return self.path / "server.url"

    @property
    def server_pid(self) -> Path:
        """The id of the server that `taskward up` started."""
        return self.path / "server.pid"

    @property
    def server_log(self) -> Path:
        return self.path / "server.log"

    @property
    def server_lock(self) -> Path:
        """Held while that server is started or stopped."""
        return self.path / "server.lock"


def own_workspace() -> str:
    """The workspace of this process's token. `--as` stays inside it, and so does a task's token."""
    return workspace_of(read_variable("TASKWARD_TOKEN") or read_variable("TASKWARD_ADMIN_TOKEN"))


def read_line(file: Path) -> str | None:
    """The one line that a file of the home holds, or None if there is none."""
    try:
        return file.read_text(encoding="utf-8-sig").strip() or None
    except FileNotFoundError:
        return None


def write_line(file: Path, line: str, *, replace: bool = True) -> str:
    """Writes a private file atomically, and returns the line that it then holds.

    Without `replace` the first of several racing processes wins, and the others get its line.
    """
    make_private_folder(file.parent)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, delete=False) as draft:
        draft.write(line + "\n")
        draft.flush()
        os.fsync(draft.fileno())
    try:
        (os.replace if replace else os.link)(draft.name, file)
    except FileExistsError:
        return read_line(file) or write_line(file, line)
    finally:
        Path(draft.name).unlink(missing_ok=True)
    return line


def make_private_folder(folder: Path) -> None:
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
