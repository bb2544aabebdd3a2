"""Turns rounds into Markdown tables, ready for docs/performance.md."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.load import Round

MEGABYTE = 1_000_000


@dataclass(frozen=True)
class Target:
    """A figure, beside the bound that it has to keep."""

    subject: str
    measured: str
    wanted: str
    met: bool


@dataclass(frozen=True)
class Outcome:
    """What a scenario found."""

    unit: str
    rounds: Mapping[str, Sequence[Round]]
    """By contender. Empty where a scenario has only targets."""
    targets: Sequence[Target]


def share_of(rounds: Mapping[str, Sequence[Round]], contender: str, yardstick: str, least: float) -> Target:
    share = _median_rate(rounds[contender]) / _median_rate(rounds[yardstick])
    return Target(f"{contender} / {yardstick}", f"{share:.1%}", f"{least:.0%} or more", share >= least)


def memory_under(rounds: Mapping[str, Sequence[Round]], contender: str, megabytes: int) -> Target:
    peak = _peak_megabytes(rounds[contender])
    return Target(f"{contender}, memory", f"{peak:.0f} MB", f"under {megabytes} MB", peak < megabytes)


def render(outcome: Outcome) -> str:
    figures = _table(
        [outcome.unit, "Min", "Median", "Max", "p50 ms", "p99 ms", "Server MB", "Generator cores"],
        [[contender, *_figures(rounds)] for contender, rounds in outcome.rounds.items()],
    )
    targets = _table(
        ["Target", "Measured", "Wanted", "Met"],
        [[row.subject, row.measured, row.wanted, "yes" if row.met else "NO"] for row in outcome.targets],
    )
    return f"{figures}\n\n{targets}" if outcome.rounds else targets


def _median_rate(rounds: Sequence[Round]) -> float:
    return statistics.median(each.rate for each in rounds)


def _peak_megabytes(rounds: Sequence[Round]) -> float:
    return max(each.peak_memory for each in rounds) / MEGABYTE


def _figures(rounds: Sequence[Round]) -> list[str]:
    rates = [each.rate for each in rounds]
    latencies = sorted(seconds for each in rounds for seconds in each.latencies.values())
    return [
        *(f"{rate:,.0f}" for rate in (min(rates), _median_rate(rounds), max(rates))),
        *(f"{latencies[int(len(latencies) * share)] * 1000:.1f}" for share in (0.5, 0.99)),
        f"{_peak_megabytes(rounds):.0f}",
        f"{max(each.generator_cores for each in rounds):.2f}",
    ]


def _table(heading: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
