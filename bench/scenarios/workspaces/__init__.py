"""Workspaces: whether one spills over into another, whether they scale, and what idle ones cost."""

from collections.abc import Sequence

from bench.load import Plan
from bench.report import Outcome
from bench.scenarios.workspaces import idle, scaling, spill


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    parts = [each.run(plan, databases) for each in (spill, scaling, idle)]
    return Outcome(
        [table for part in parts for table in part.tables],
        [target for part in parts for target in part.targets],
        [figure for part in parts for figure in part.comparisons],
    )
