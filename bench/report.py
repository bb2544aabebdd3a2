"""Turns rounds into Markdown tables, ready for docs/performance.md."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.load import Round

MEGABYTE = 1_000_000

Rounds = Mapping[str, Sequence[Round]]
"""By contender."""


@dataclass(frozen=True)
class Target:
    """A figure, and the bound that it should keep."""

    subject: str
    measured: str
    wanted: str
    met: bool


@dataclass(frozen=True)
class Outcome:
    """What a scenario found."""

    tables: Sequence[str]
    targets: Sequence[Target] = ()
    comparisons: Sequence[tuple[str, str]] = ()
    """Figures that have no target, each as its subject and its value."""


def ratio(rounds: Rounds, contender: str, baseline: str) -> float:
    return median_rate(rounds[contender]) / median_rate(rounds[baseline])


def paired_ratio(rounds: Rounds, contender: str, baseline: str) -> float:
    """For a small difference: each round is held against its neighbour, so a drift of the machine cancels."""
    pairs = zip(rounds[contender], rounds[baseline], strict=True)
    return statistics.median(ours.rate / base.rate for ours, base in pairs)


def times(subject: str, measured: float, least: float) -> Target:
    return Target(subject, f"{measured:.2f}×", f"{least:g}× or more", measured >= least)


def share(subject: str, measured: float, least: float) -> Target:
    return Target(subject, f"{measured:.1%}", f"{least:.0%} or more", measured >= least)


def memory_under(subject: str, size: int, megabytes: int) -> Target:
    return Target(subject, f"{size / MEGABYTE:,.0f} MB", f"under {megabytes} MB", size < megabytes * MEGABYTE)


def median_rate(rounds: Sequence[Round]) -> float:
    return statistics.median(each.rate for each in rounds)


def peak_memory(rounds: Sequence[Round]) -> int:
    return max(each.peak_memory for each in rounds)


def percentile(values: Sequence[float], part: float) -> float:
    return sorted(values)[min(int(len(values) * part), len(values) - 1)]


def rounds_table(unit: str, rounds: Rounds) -> str:
    return table(
        [unit, "Min", "Median", "Max", "p50 ms", "p99 ms", "Server MB", "Server cores", "Generator cores"],
        [[contender, *_figures(its)] for contender, its in rounds.items()],
    )


def all_tables(outcome: Outcome) -> list[str]:
    """The scenario's own tables, and then one of its figures."""
    figures = [(each.subject, each.measured) for each in outcome.targets] + list(outcome.comparisons)
    rows = [list(figure) for figure in figures]
    return [*outcome.tables, table(["Figure", "Measured"], rows)] if rows else list(outcome.tables)


def missed_targets(targets: Sequence[Target]) -> list[str]:
    return [
        f"Missed its target: {each.subject}: {each.measured} (wanted: {each.wanted})"
        for each in targets
        if not each.met
    ]


def table(heading: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _figures(rounds: Sequence[Round]) -> list[str]:
    rates = [each.rate for each in rounds]
    latencies = [seconds for each in rounds for seconds in each.latencies]
    return [
        *(f"{rate:,.0f}" for rate in (min(rates), median_rate(rounds), max(rates))),
        *(f"{percentile(latencies, part) * 1000:,.1f}" for part in (0.5, 0.99)),
        f"{peak_memory(rounds) / MEGABYTE:.0f}",
        f"{statistics.median(each.server_cores for each in rounds):.2f}",
        f"{statistics.median(each.generator_cores for each in rounds):.2f}",
    ]
