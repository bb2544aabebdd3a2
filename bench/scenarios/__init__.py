"""Every scenario, by name.

To add one, write a module with a function `run(plan, databases)` that returns an `Outcome`, and list it
here. The first line of its docstring appears in `--help`, and the rest gives its method. In `bench/`,
`contenders.py` starts servers, `clients.py` calls them, `rounds.py` measures and checks a round, and
`report.py` prints the tables.
"""

from bench.scenarios import (
    a2a,
    apis,
    batches,
    copy,
    dashboard,
    idle,
    lifecycle,
    lock,
    overload,
    page_sizes,
    runners,
    scale,
    schedules,
    search,
    soak,
    stall,
    teams,
    traces,
    transcripts,
    wake,
    workspaces,
)

SCENARIOS = {
    "lifecycle": lifecycle,
    "a2a": a2a,
    "batches": batches,
    "wake": wake,
    "scale": scale,
    "idle": idle,
    "schedules": schedules,
    "lock": lock,
    "workspaces": workspaces,
    "overload": overload,
    "stall": stall,
    "soak": soak,
    "runners": runners,
    "teams": teams,
    "transcripts": transcripts,
    "traces": traces,
    "search": search,
    "copy": copy,
    "apis": apis,
    "dashboard": dashboard,
    "page-sizes": page_sizes,
}
ALIASES = {"doors": "apis"}
BY_DEFAULT = [name for name in SCENARIOS if name != "soak"]
