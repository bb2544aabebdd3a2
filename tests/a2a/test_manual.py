import os
import re
import sys
from pathlib import Path

from tests.docs.examples import run_against, shell_blocks

PAGE = Path(__file__).parents[2] / "docs" / "a2a.md"


def test_the_examples_work_as_written(start_server, tmp_path):
    server = start_server()
    (script,) = shell_blocks(PAGE.read_text())
    (program,) = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    promised = [line.removeprefix("# ") for line in script.splitlines() if line.startswith("# ")]
    (worker,) = [line for line in script.splitlines() if line.startswith("taskward worker")]
    environment = server.environment()
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])

    whole = f"{script}wait\n{worker}\npython - <<'END'\n{program}END\nwait\n"
    printed = run_against(server.url, whole, environment, tmp_path)

    assert printed.splitlines()[: len(promised)] == promised
    assert re.search(r'text: "1\\n".*TASK_STATE_COMPLETED', printed, re.DOTALL)
