"""The list of runs: those that need a person, then the other open ones, then the closed ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from taskward import wire
from taskward.calls.service import reads
from taskward.domain import cursors
from taskward.domain.attention import AttentionRequest
from taskward.domain.content import fold
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.runs.run import Run, RunPageRequest
from taskward.repository.runs import outlines, runs
from taskward.services import attention
from taskward.services.dashboard import short_ids
from taskward.services.identity import presence
from taskward.storage.transaction import Transaction
from taskward.wire import RunState

RUNS_A_PAGE = 30
# No index holds goals or outcomes, so one page reads at most this many runs, and then offers to go on.
SEARCHED_A_PAGE = 500

_NEEDS_READ = 500
_READ_AT_ONCE = 50
_NEEDY, _OPEN, _CLOSED = range(3)

# A run's group, and its number negated, so that the list is in rising order.
Place = tuple[int, int]


@dataclass(frozen=True)
class RunFilter:
    words: str = ""
    # `needs-you`, `open`, `paused`, or an outcome.
    standing: str = ""
    team: str | None = None


@dataclass(frozen=True)
class RunList:
    page: wire.Page[wire.Run]
    # How many things wait for a person in each run.
    needs: Counter[str | None]
    # Set if the page ends early, since it has read this many runs.
    searched: int | None


@reads(Action.OVERSEE)
def find_runs(tx: Transaction, caller: Caller, wanted: RunFilter, cursor: str | None) -> RunList:
    waiting = attention.list_attention(tx, caller, AttentionRequest(limit=_NEEDS_READ)).items
    needs = Counter(item.run_id for item in waiting)
    words, after = fold(wanted.words).split(), cursors.numbers(cursor, 2) or (_NEEDY - 1, 0)
    candidates = _in_order(tx, caller, wanted, needs, after)
    if len(words) == 1 and (ids := short_ids.matches(tx, "run", words[0])):
        # An index finds a run by its id, however old it is.
        candidates, words = (((_CLOSED, 0), run) for each in ids if (run := runs.get(tx, each))), []
    found: list[Run] = []
    read, following = 0, None
    for place, run in islice(candidates, SEARCHED_A_PAGE + 1):
        matches = _matches(run, wanted, words, needs)
        if read == SEARCHED_A_PAGE or (matches and len(found) == RUNS_A_PAGE):
            following = after
            break
        found += [run] if matches else []
        read, after = read + 1, place
    page = cursors.page_by_numbers(presence.with_absences(tx, [run.view() for run in found]), following)
    return RunList(page, needs, read if following and len(found) < RUNS_A_PAGE else None)


def _in_order(
    tx: Transaction, caller: Caller, wanted: RunFilter, needs: Counter[str | None], after: tuple[int, ...]
) -> Iterator[tuple[Place, Run]]:
    if wanted.standing not in tuple(wire.Outcome):
        placed = (((_NEEDY if needs[each] else _OPEN, -seq), each) for seq, each in outlines.open_runs(tx))
        for place, run_id in sorted(placed):
            if place > after and (run := runs.get(tx, run_id)):
                yield place, run
    if wanted.standing in ("open", "paused"):
        return
    before, of_team = -after[1] if after[0] == _CLOSED else None, RunPageRequest(team=wanted.team)
    while batch := runs.page(tx, caller, of_team, before, _READ_AT_ONCE)[0]:
        yield from (((_CLOSED, -run.seq), run) for run in batch if run.closed)
        before = batch[-1].seq


def _matches(run: Run, wanted: RunFilter, words: list[str], needs: Counter[str | None]) -> bool:
    progress = run.progress
    standings = {
        "needs-you": needs[run.id] > 0,
        "open": not run.closed,
        "paused": progress.state is RunState.PAUSED,
        str(progress.outcome): run.closed,
    }
    if (wanted.standing and not standings.get(wanted.standing)) or wanted.team not in (
        None,
        run.charter.team_name,
    ):
        return False
    branch = progress.repository.branch if progress.repository else ""
    text = fold(f"{run.id} {branch} {run.charter.goal}") if words else ""
    return all(word in text for word in words)
