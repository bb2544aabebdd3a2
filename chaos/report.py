"""Formats the results of trials as text."""

from collections import Counter
from collections.abc import Sequence

from chaos.landings.shots import CANCEL, SHOTS, STEPS, VICTIMS, Shot
from chaos.trial import Trial

_SHOWN = 3


def describe(trial: Trial) -> str:
    verdict, guard = trial.verdict, trial.plan.without
    outcome = (
        ("caught" if trial.passed else "NOT CAUGHT") if guard else ("held" if trial.passed else "FAILED")
    )
    unit = trial.plan.unit
    figures = f"{verdict.counts[unit]:,} {unit}, {verdict.faults.total()} faults, {trial.seconds:.0f} s"
    lines = [f"{trial.plan}: {outcome} ({figures})"]
    for name, breaks in verdict.broken.items():
        shown = breaks[: 1 if trial.passed else _SHOWN]
        lines += [f"  {name}, broken {len(breaks):,} times:", *(f"    {each[:600]}" for each in shown)]
    if not (guard and trial.passed):
        lines += [
            f"  {name} was not put to the test: no {', no '.join(lacks)}"
            for name, lacks in verdict.untested.items()
        ]
    if trial.plan.keep or not trial.passed:
        lines.append(f"  The evidence is in {trial.folder}")
    return "\n".join(lines)


def totals(trials: Sequence[Trial]) -> str:
    counts, faults = _summed(trials)
    kinds = ((f"  {kind}", count) for kind, count in sorted(faults.items()))
    return _listed([*sorted(counts.items()), ("faults", faults.total()), *kinds])


def summary(trials: Sequence[Trial], seconds: float) -> str:
    sizes = Counter[str]()
    for trial in trials:
        sizes[trial.plan.unit] += trial.verdict.counts[trial.plan.unit]
    work = ", ".join(f"{count:,} {unit}" for unit, count in sizes.items())
    held, faults = sum(trial.passed for trial in trials), _summed(trials)[1].total()
    return f"{held} of {len(trials)} trials held: {work} and {faults:,} faults, in {seconds:,.0f} s."


def landing_totals(trials: Sequence[Trial]) -> str:
    """Ends with a table of the shots at each step."""
    counts, faults = _summed(trials)
    targets = (*VICTIMS, CANCEL)
    lines = [_listed([*sorted(counts.items()), ("faults", faults.total())]), _row("", targets)]
    for step in STEPS:
        shots = (Shot(step, target) for target in targets)
        lines.append(_row(step, [faults[str(shot)] if shot in SHOTS else "" for shot in shots]))
    return "\n".join(lines)


def _summed(trials: Sequence[Trial]) -> tuple[Counter[str], Counter[str]]:
    counts = sum((trial.verdict.counts for trial in trials), Counter[str]())
    return counts, sum((trial.verdict.faults for trial in trials), Counter[str]())


def _listed(rows: Sequence[tuple[str, int]]) -> str:
    return "\n".join(f"{count:>10,}  {name}" for name, count in rows)


def _row(name: str, cells: Sequence[object]) -> str:
    return f"{name:>21}" + "".join(f"{cell:>8}" for cell in cells).rstrip()
