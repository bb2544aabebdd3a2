"""Runs the demo from its first words to its last."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress

from taskward.client import Client
from taskward.demo import project
from taskward.demo.narration import Narrator
from taskward.demo.playground import DemoFailed, Playground, temporary_playground
from taskward.team import budgets
from taskward.wire import EventType, Run
from taskward.wire.text.wording import short_id

_GOAL = "Convert numbers to Roman numerals and back"
_LONGEST_SILENCE_SECONDS = 90

Say = Callable[[str], None]


def run_demo(say: Say, *, stay: bool = False) -> None:
    say("A team of four will finish a small program, in a throw-away git repository.")
    say("The agents are scripts, not models, so their costs are made up. All else is real.")
    with temporary_playground() as playground:
        project.create(playground)
        say(f'\n$ cd {shlex.quote(str(playground.project))}\n$ taskward up "{_GOAL}"')
        with Client(*playground.start_up(_GOAL)) as admin:
            say(f"Watch it at {admin.create_dashboard_link().url}\n")
            run = _follow(playground, admin, say)
            playground.check_up(wait=True)
            _show_result(playground, run, say)
            if stay:
                _stay(playground, admin.create_dashboard_link().url, say)
    say("\nThe processes are stopped, and the folder is removed.")
    if not stay:
        say("To look around its repository and its dashboard, run `taskward demo --stay`.")
    say("For a team of your own, run `taskward init` in your repository.")
    say(f"This team's file and scripts are in {project.SCRIPTS}")


def _follow(playground: Playground, admin: Client, say: Say) -> Run:
    narrator, cursor, began, heard = Narrator(admin), None, None, time.monotonic()
    at_budget: Run | None = None
    while time.monotonic() - heard < _LONGEST_SILENCE_SECONDS:
        for event in admin.list_events(cursor, wait=1):
            cursor, began, heard = event.id, began or event.at, time.monotonic()
            for who, what in narrator.lines(event):
                say(f"{(event.at - began).total_seconds():4.1f}s  {who:8}  {what}")
            if event.type == EventType.RUN_CLOSED and event.run_id:
                return admin.get_run(event.run_id)
            if event.type == EventType.RUN_NEEDS_ATTENTION:
                at_budget = admin.get_run(event.run_id or "")
                if not budgets.is_reached(at_budget):
                    raise playground.failure("the run cannot go on by itself.")
            if at_budget and narrator.has_confirmed(event.handoff_id):
                _raise_budget(playground, at_budget, say)
                at_budget = None
        playground.check_up()
    raise playground.failure(f"nothing happened for {_LONGEST_SILENCE_SECONDS} seconds.")


def _raise_budget(playground: Playground, run: Run, say: Say) -> None:
    """As a person would, from another terminal, while `up` waits."""
    short = short_id(run.id)
    for command in (
        f"taskward run budget {short} {budgets.next_step_up(run)}",
        f"taskward run resume {short}",
    ):
        say(f"       $ {command}")
        playground.run(*command.split())


def _show_result(playground: Playground, run: Run, say: Say) -> None:
    assert run.repository
    for command in (
        f"git switch --quiet {run.repository.branch}",
        "git log --oneline --decorate",
        "python convert.py 1994 MMXLIV",
        f"taskward verify {short_id(run.id)}",
        f"taskward report {short_id(run.id)}",
    ):
        say(f"\n$ {command}\n{playground.run(*command.split())}".rstrip())


def _stay(playground: Playground, link: str, say: Say) -> None:
    # Ctrl-C is the normal way to end --stay, so it exits with 0.
    with suppress(KeyboardInterrupt):
        say(f"\nLook around: {link}\nThe link signs you in once. The repository is {playground.project}")
        say("Press Ctrl-C to end the demo.")
        while playground.is_served:
            time.sleep(0.5)
        raise DemoFailed("its server has stopped.")
