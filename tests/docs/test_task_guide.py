import os
import sys
from pathlib import Path

import pytest

from tests.docs import state_diagram
from tests.docs.examples import run_against, shell_blocks
from tests.docs.state_diagram import GUIDE


@pytest.mark.parametrize(
    "page", ["tasks.md", "handoffs.md", "mailbox.md", "board.md", "locks.md", "workspaces.md"]
)
def test_each_example_prints_what_the_comment_under_it_says(start_server, tmp_path, page):
    server = start_server()
    script = "".join(shell_blocks(GUIDE.with_name(page).read_text()))
    promised = [line.removeprefix("# ") for line in script.splitlines() if line.startswith("# ")]

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = run_against(server.url, script, server.environment() | {"PATH": path}, tmp_path)

    assert promised
    assert printed.splitlines() == promised


def test_the_state_diagram_is_drawn_from_the_transition_table():
    assert state_diagram.draw() in GUIDE.read_text(), "run `make docs`"
