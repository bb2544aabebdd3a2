"""Every scenario, by name. To add one, write a module with a docstring and a `run`, and list it here."""

from bench.scenarios import (
    a2a,
    batches,
    dashboard,
    doors,
    idle,
    lifecycle,
    lock,
    overload,
    runners,
    scale,
    search,
    soak,
    wake,
)

SCENARIOS = {
    "lifecycle": lifecycle,
    "a2a": a2a,
    "batches": batches,
    "wake": wake,
    "scale": scale,
    "idle": idle,
    "lock": lock,
    "overload": overload,
    "soak": soak,
    "runners": runners,
    "search": search,
    "doors": doors,
    "dashboard": dashboard,
}
BY_DEFAULT = [name for name in SCENARIOS if name != "soak"]
