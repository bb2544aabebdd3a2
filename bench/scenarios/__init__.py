"""Every scenario, by name. To add one, write a module with a docstring and a `run`, and list it here."""

from bench.scenarios import dashboard, doors, lifecycle, runners, search

SCENARIOS = {
    "lifecycle": lifecycle,
    "runners": runners,
    "search": search,
    "doors": doors,
    "dashboard": dashboard,
}
