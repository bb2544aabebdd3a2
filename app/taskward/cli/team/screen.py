"""Shows `up`'s work: as lines on standard error, and on a terminal also as a live picture below them."""

import asyncio
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from taskward.cli.attention.advice import Advice, advise
from taskward.cli.output import terminal
from taskward.cli.output.formats import short_id
from taskward.cli.team import progress, spending
from taskward.client import Client
from taskward.client.errors import TaskwardError
from taskward.reports import costs
from taskward.team import budgets
from taskward.team.display import Result
from taskward.team.run_files import RunFiles
from taskward.team.status import ABOUT_RUNNERS, Status
from taskward.wire import Attention, AttentionReason, Outcome, RunState, State
from taskward.wire.text.readable import headline

if TYPE_CHECKING:
    from taskward.cli.team.live import LiveTeam

_LONGEST_REMINDER = 120
_REQUEST_SECONDS = 5


class Screen:
    def __init__(self, closing: ExitStack, *, json: bool, wait: bool) -> None:
        self._closing = closing
        self._json = json
        self._wait = wait
        self._client: Client
        self._linked = False
        self._statuses: dict[str, Status] = {}
        self._advice: dict[Attention, Advice] = {}
        # By run: what its budget and its accounts need.
        self._spending_needs: dict[str, dict[str, Advice]] = {}
        self._logs_named = False
        self._waiting: set[str] = set()
        self._live: LiveTeam | None = None
        if sys.stderr.isatty():
            from taskward.cli.team import live

            self._live = live.LiveTeam()
            closing.callback(self._live.clear)

    @property
    def open_runs(self) -> list[str]:
        """The runs that it has shown, and not seen concluded."""
        return list(self._statuses)

    def say(self, text: str) -> None:
        # Later lines are indented, so that an agent's text can't pass for a line of `up`.
        lines = [line for line in terminal.escape_controls(text).strip().split("\n") if line.strip()]
        self._write(f"{time.strftime('%H:%M:%S')} " + "\n         ".join(lines))

    def connected(self, url: str, token: str) -> None:
        self._client = self._closing.enter_context(
            Client(url, token, timeout=_REQUEST_SECONDS, retry_seconds=0)
        )

    async def show(self, status: Status, *, waiting: bool) -> None:
        run = status.run
        before, self._statuses[run.id] = self._statuses.get(run.id), status
        prefix = f"[{short_id(run.id)}] " if len(self._statuses) > 1 else ""
        if not self._linked:
            self._linked = True
            await asyncio.to_thread(self._say_link)
        for changes in (spending.cost_changes, progress.changes, spending.wait_changes):
            for line in changes(before, status):
                self.say(prefix + line)
        if not self._logs_named and (
            task := next((t for t in status.tasks if t.state is State.WORKING), None)
        ):
            self._logs_named = True
            self.say(f"See what an agent is doing with `taskward logs {short_id(task.id)} --follow`.")
        told, needs = self._spending_needs.get(run.id, {}), spending.needs(status)
        self._spending_needs[run.id] = needs
        for key in told.keys() - needs.keys() if run.state is not RunState.CLOSED else ():
            self._say_need_gone(prefix, told[key])
        for key in needs.keys() - told.keys():
            self._say_need(prefix, needs[key])
        for item in progress.needs_gone(before, status):
            if advice := self._advice.pop(item, None):
                self._say_need_gone(prefix, advice)
        for item in status.attention:
            if item not in self._advice and (advice := await asyncio.to_thread(self._advise, status, item)):
                self._advice[item] = advice
                self._say_need(prefix, advice)
        if waiting and run.id not in self._waiting:
            resume = f" It is paused: `taskward run resume {short_id(run.id)}`." * (
                run.state is RunState.PAUSED and not budgets.is_reached(run)
            )
            self.say(f"{prefix}Only a person can move the run now.{resume}{' Waiting.' * self._wait}")
        (self._waiting.add if waiting else self._waiting.discard)(run.id)
        if self._live:
            others = [self._advice[item] for item in status.attention if item in self._advice]
            self._live.show(status, [*needs.values(), *others])

    def hide(self, run_id: str) -> None:
        if self._live:
            self._live.hide(run_id)

    def conclude(self, result: Result) -> None:
        run = result.run
        self._statuses.pop(run.id, None)
        self._spending_needs.pop(run.id, None)
        with self._live.set_aside() if self._live else ExitStack():
            if result.report:
                to_a_person = sys.stdout.isatty() and not self._json
                self._write(f"\n{result.report}", terminal.print_out if to_a_person else None)
            self._write("\n" + "\n".join([*result.remarks, *_next_steps(result)]))
            with suppress(OSError, terminal.ClosedPipe):
                if self._json:
                    terminal.print_json(run)
                elif not sys.stdout.isatty():
                    terminal.print_out(run.repository.branch if run.repository else run.id)

    def _say_need(self, prefix: str, advice: Advice) -> None:
        self.say("\n".join([f"{prefix}Needs you: {terminal.one_line(advice.what)}", *advice.commands]))

    def _say_need_gone(self, prefix: str, advice: Advice) -> None:
        self.say(
            f"{prefix}No longer needs you: {headline(terminal.one_line(advice.what), _LONGEST_REMINDER)}"
        )

    def _write(self, text: str, printer: Callable[[str], None] | None = None) -> None:
        # A closed terminal or pipe must not keep `up` from stopping its run.
        with suppress(OSError, terminal.ClosedPipe):
            (printer or (self._live.print if self._live else terminal.print_err))(text)

    def _say_link(self) -> None:
        """The link signs anyone in, so it goes only to a terminal."""
        if self._live is None:
            return self.say(f"The dashboard is at {self._client.url}. `taskward dashboard` signs you in.")
        with suppress(TaskwardError):
            link = self._client.create_dashboard_link().url
            self.say(
                f"Dashboard, for one use within 10 minutes (`taskward dashboard` gives another):\n{link}"
            )
        return None

    def _advise(self, status: Status, item: Attention) -> Advice | None:
        if item.reason is AttentionReason.NOT_TAKEN:
            return None
        # The inbox's advice for these is to start a runner, which `up` has done.
        if item.reason in ABOUT_RUNNERS and item.agent:
            log = RunFiles.of(status.run.id).log(item.agent)
            return Advice(f"The runner of {item.agent} takes no work. Its log says why.", [f"tail '{log}'"])
        with suppress(TaskwardError):
            return advise(self._client, item)
        return None


def _next_steps(result: Result) -> list[str]:
    run, short = result.run, short_id(result.run.id)
    if result.left_waiting:
        return [f"Run {short} still waits for you, as it was. See `taskward inbox`."]
    if budgets.is_reached(run):
        return spending.ways_on(run, work_is_done=result.work_is_done)
    if run.state is not RunState.CLOSED:
        spent = f" It has spent {costs.against_budget(run)}." if run.usage else ""
        first = (
            "Deal with what needs you, above, and then go on with" if result.needs_person else "Go on with"
        )
        return [f"Run {short} is stopped.{spent} {first}:", f"  taskward up --run {short}"]
    steps = {}
    if (repository := run.repository) and repository.head != repository.base:
        steps["Review it:"] = f"git log -p {repository.base[:10]}..{repository.head[:10]}"
    if run.outcome is Outcome.DELIVERED:
        steps["Verify it:"] = (
            f"taskward verify {short}{' --recheck' if repository and repository.check else ''}"
        )
        if repository and repository.head != repository.base:
            work = repository.branch if result.branch_is_at_head else repository.head[:10]
            steps["Merge it:"] = f"git merge {shlex.quote(work)}"
    steps["Ask for more:"] = f'taskward up --continue {short} "FEEDBACK"'
    ended = "has failed" if run.outcome is Outcome.FAILED else f"is {run.outcome}"
    on = f", on the branch {repository.branch}" if repository else ""
    return [f"Run {short} {ended}{on}.", *(f"  {label:14}{step}" for label, step in steps.items())]
