"""Judges a history: which rules it breaks, and which it did not exercise."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from chaos import notifications, rules, schedule_rules, spending_rules, workspace_rules
from chaos.history import History

_FULL = os.strerror(errno.EFBIG)
_WIDE = 200


@dataclass(frozen=True)
class Rule:
    breaks: Callable[[Any], Iterator[str]]
    # Things that must all have happened in the trial, or the rule was not exercised.
    needs: tuple[str, ...] = ()
    # For a rule that can also fail on an overloaded machine, or for a bug that breaks no promise.
    strict_only: bool = False


RULES = {
    "stored": Rule(rules.stored, ("tasks", "writes failed by a full disk")),
    "once": Rule(rules.once, ("retries answered by a replay",)),
    "whole": Rule(rules.whole, ("replays of over a megabyte", "replays with hundreds of artifacts")),
    "dependencies": Rule(
        rules.dependencies,
        (
            "completions with hundreds of dependents",
            "failures with hundreds of dependents",
            "cancels with hundreds of dependents",
            "endings with hundreds of dependents and PostgreSQL far away",
            "tasks claimed after hundreds of dependencies",
        ),
    ),
    "one-owner": Rule(rules.one_owner, ("claims lost to a rival",)),
    "one-execution": Rule(rules.one_execution, ("commands replaced while writing",)),
    "one-holder": Rule(rules.one_holder, ("locks refused", "locks passed between commands")),
    "whole-lease": Rule(rules.whole_lease, ("leases kept through a clock step",)),
    "events": Rule(rules.events, ("events read", "streams resumed", "pages asked for again")),
    "evidence": Rule(rules.evidence, ("runs delivered", "deliveries refused")),
    "cost-once": Rule(spending_rules.cost_once, ("calls reported again", "calls reported after a stop")),
    "within-budget": Rule(spending_rules.within_budget, ("resumes refused over budget",)),
    "each-slot-once": Rule(
        schedule_rules.each_slot_once,
        ("slots fired", "slots caught up", "slots fired on time in an idle workspace"),
    ),
    "nothing-hangs": Rule(rules.nothing_hangs, ("leases lapsed", "leases lapsed in an idle workspace")),
    "apart": Rule(workspace_rules.apart, ("tasks in other workspaces",)),
    "notified": Rule(notifications.notified, ("notifications refused", "notifications taken")),
    "stopped-in-time": Rule(rules.stopped_in_time, ("locks lost by a command",), strict_only=True),
    "no-stall": Rule(rules.no_stall, ("servers frozen in a large result of PostgreSQL",), strict_only=True),
    "no-surprises": Rule(rules.no_surprises, strict_only=True),
}


@dataclass(frozen=True)
class Verdict:
    broken: dict[str, list[str]]
    untested: dict[str, list[str]]
    counts: Counter[str]
    faults: Counter[str]
    strict: bool
    rules: Mapping[str, Rule]

    @property
    def passed(self) -> bool:
        if self.strict:
            return not (self.broken or self.untested)
        return all(self.rules[name].strict_only for name in self.broken)


def check(history: History, *, strict: bool, database: str = "postgresql") -> Verdict:
    counts = history.counts + _counted(history)
    in_each = {
        name: replace(rule, breaks=partial(_in_each_workspace, rule.breaks))
        for name, rule in _rules_on(database).items()
    }
    return judge(in_each, history, counts, history.faults, strict=strict)


def _in_each_workspace(breaks: Callable[[History], Iterator[str]], history: History) -> Iterator[str]:
    yield from breaks(history)
    for name, neighbour in history.neighbours.items():
        yield from (f"in the workspace {name}, {each}" for each in breaks(neighbour))


def lacking(history: History, database: str) -> list[str]:
    """What a trial under way has yet to include, of all that can be told before its end."""
    # Refusals are counted from the coordinators' files, when the trial settles.
    told_at_the_end = {*_counted(History()), "deliveries refused"}
    needs = (need for rule in _rules_on(database).values() for need in rule.needs)
    return [need for need in needs if need not in told_at_the_end and not history.counts[need]]


def _rules_on(database: str) -> dict[str, Rule]:
    if database == "postgresql":
        return RULES
    return {
        name: replace(rule, needs=tuple(need for need in rule.needs if "PostgreSQL" not in need))
        for name, rule in RULES.items()
    }


def judge(
    rules: Mapping[str, Rule], history: object, counts: Counter[str], faults: Counter[str], *, strict: bool
) -> Verdict:
    broken = {name: list(rule.breaks(history)) for name, rule in rules.items()}
    untested = {name: [need for need in rule.needs if not counts[need]] for name, rule in rules.items()}
    return Verdict(
        {name: found for name, found in broken.items() if found},
        {name: needs for name, needs in untested.items() if needs},
        counts,
        faults,
        strict,
        rules,
    )


def _counted(history: History) -> Counter[str]:
    final = history.final
    handed_off = {task.id for task in final.tasks if task.state == "Canceled"}
    replaced = 0
    for lines in history.chain_files.values():
        cut_short = {line.task_id for line in lines} - {line.task_id for line in lines if line.result}
        replaced += len((cut_short & handed_off) - {line.task_id for line in lines[-1:]})
    fences = [{line.fence for line in lines} for lines in history.lock_files.values()]
    lateness = [task.sent_at - task.scheduled_at for task in schedule_rules.first_attempts(history)]
    return Counter(
        {
            "tasks": len(final.tasks),
            "tasks in other workspaces": sum(len(each.final.tasks) for each in history.neighbours.values()),
            "large tasks": len({each.task_id for each in history.contents}),
            "replies with a large task": len(history.contents),
            "tasks with dependencies": len(history.dependencies),
            "tasks claimed after hundreds of dependencies": sum(
                task.fence > 0 and len(history.dependencies.get(task.id, ())) >= _WIDE for task in final.tasks
            ),
            "commands run": sum(len({line.fence for line in each}) for each in history.chain_files.values()),
            "commands replaced while writing": replaced,
            "locks granted over HTTP": len(history.holds),
            "locks passed between commands": sum(len(each) - 1 for each in fences if each),
            "locks lost by a command": len(rules.expired_grants(history) & set().union(*fences)),
            "model calls reported": len(history.charges),
            "slots fired": len(lateness),
            "slots caught up": sum(late.total_seconds() > 2 for late in lateness),
            "events read": sum(len(reading.events) for reading in history.readings.values()),
            "runs delivered": sum(each.outcome == "delivered" for each in final.certificates),
            "leases lapsed": sum(task.reason == "lease_lapsed" for task in final.tasks),
            "tasks failed by a worker's full disk": sum(
                _FULL in (task.message or "") for task in final.tasks
            ),
            "items left for a person": len(final.attention),
        }
    )
