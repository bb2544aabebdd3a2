"""Runs the chosen trials, and exits with 0 only if all of them passed."""

import argparse
import asyncio
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import uvloop

from chaos import guards, report, trial
from chaos.landings import shots
from chaos.landings import trial as landing_trial
from chaos.plan import DATABASES, LandingPlan, Plan, TaskPlan
from harness.clocks import find_faketime
from harness.postgres import find_binaries
from harness.programs import Missing, find_program

_KINDS = ("tasks", "landings")
_SEEDS = [1, 2]
# A brief trial gets through few faults. With this seed the first are a freeze in a large result, a full disk,
# a failover and a crash. It is odd, so the main work is not in the workspace `default`.
_BRIEF_SEEDS = [10231]
_BRIEF_LANDING_SEEDS = [3781]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m chaos",
        description="Runs tasks, handoffs, locks and landings while things break, and checks the promises.",
        epilog="guards:\n" + "\n".join(f"  {each.name:<22}{each.change}" for each in guards.GUARDS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--seed",
        type=int,
        nargs="+",
        metavar="N",
        help="default: 1 2 for tasks, and 1 for landings; 10231 and 3781 with --quick or --without",
    )
    add("--database", choices=DATABASES, help="default: both")
    add("--only", choices=_KINDS, help="the trials of one kind; default: both")
    add("--seconds", type=float, default=270, help="of faults in each trial of tasks; default: %(default)s")
    add("--tasks", type=int, default=75_000, help="in each trial of tasks; default: %(default)s")
    add("--faults", type=int, default=250, help="in each trial of tasks; default: %(default)s")
    add("--landings", type=int, default=500, help="in each trial of landings; default: %(default)s")
    add("--jobs", type=int, help="trials at once; default: 1, or 2 with --quick")
    add("--keep", action="store_true", help="keep the evidence of trials that pass too")
    kind = parser.add_mutually_exclusive_group().add_argument
    kind(
        "--quick", action="store_true", help="two minutes in all, with no rule that a slow machine can break"
    )
    kind(
        "--without",
        nargs="+",
        choices=["each", *guards.GUARDS],
        metavar="GUARD",
        help="take these guards out in turn, or `each`, and expect the checker to notice",
    )
    arguments = parser.parse_args()
    jobs = 1 if arguments.jobs is None else arguments.jobs
    if min(arguments.seconds, arguments.tasks, arguments.faults, arguments.landings, jobs) <= 0:
        parser.error("--seconds, --tasks, --faults, --landings and --jobs must be above 0")
    return arguments


def plans_for(arguments: argparse.Namespace) -> list[Plan]:
    kinds = {"tasks": _task_plans, "landings": _landing_plans}
    return [
        plan for name, plans in kinds.items() if arguments.only in (None, name) for plan in plans(arguments)
    ]


def _task_plans(arguments: argparse.Namespace) -> list[Plan]:
    databases = [arguments.database] if arguments.database else DATABASES
    seeds = arguments.seed or (_BRIEF_SEEDS if arguments.quick or arguments.without else _SEEDS)
    size = {"seconds": arguments.seconds, "tasks": arguments.tasks, "faults": arguments.faults}
    plans = [TaskPlan(seed, each, **size, keep=arguments.keep) for seed in seeds for each in databases]
    if arguments.quick or arguments.without:
        plans = [replace(plan, seconds=25, tasks=1500, pause=1, strict=False) for plan in plans]
    if arguments.without:
        return [
            replace(plan, seconds=guard.seconds, patience=30, without=guard)
            for guard in _chosen(arguments, guards.Guard)
            for plan in plans
            if plan.database == (guard.database or databases[0])
        ]
    return plans


def _landing_plans(arguments: argparse.Namespace) -> list[Plan]:
    brief = arguments.quick or arguments.without
    databases = [arguments.database] if arguments.database else DATABASES[: 1 if brief else None]
    seeds = arguments.seed or (_BRIEF_LANDING_SEEDS if brief else _SEEDS[:1])
    plans = [
        LandingPlan(seed, each, landings=arguments.landings, keep=arguments.keep)
        for seed in seeds
        for each in databases
    ]
    if brief:
        plans = [replace(plan, landings=10, runs_at_once=1, strict=False) for plan in plans]
    if arguments.quick:
        return [
            replace(
                plan,
                tasks_in_a_run=16,
                gap=1,
                seconds=25,
                shots=shots.one_for_each_target(plan.random("shots")),
            )
            for plan in plans
        ]
    if arguments.without:
        return [
            replace(plan, tasks_in_a_run=30, gap=2, shots=guard.faults, patience=30, without=guard)
            for guard in _chosen(arguments, guards.LandingGuard)
            for plan in plans
        ]
    return plans


def _chosen(arguments: argparse.Namespace, kind: type[guards.Guard]) -> list[guards.Guard]:
    names = guards.GUARDS if "each" in arguments.without else arguments.without
    return [guards.GUARDS[name] for name in names if type(guards.GUARDS[name]) is kind]


async def run_all(plans: list[Plan], jobs: int) -> list[trial.Trial]:
    room = asyncio.Semaphore(jobs)

    async def run(plan: Plan) -> trial.Trial:
        with ExitStack() as turn:
            await room.acquire()
            turn.callback(room.release)
            if isinstance(plan, TaskPlan):
                # A full trial takes a minute to settle and be judged. The next need not wait for that.
                done = await trial.run(plan, on_calm=turn.close if plan.strict else lambda: None)
            else:
                done = await landing_trial.run(plan)
            print(report.describe(done), flush=True)
            return done

    async with asyncio.TaskGroup() as group:
        running = [group.create_task(run(plan)) for plan in plans]
    return [each.result() for each in running]


def main() -> None:
    arguments = parse_arguments()
    if not (plans := plans_for(arguments)):
        sys.exit("These guards are taken out in other trials. Leave out --database and --only.")
    try:
        if any(isinstance(plan, TaskPlan) for plan in plans):
            find_program("prlimit")
            find_faketime()
        if any(isinstance(plan, LandingPlan) for plan in plans):
            find_program("git")
            find_program("bash")
        if any(plan.database == "postgresql" for plan in plans):
            find_binaries()
        for plan in plans:
            if plan.without:
                guards.check_seams(plan.without)
    except Missing as program:
        sys.exit(
            f"{program} is not installed. "
            "It takes Linux with prlimit, faketime, git and bash, and PostgreSQL or --database sqlite."
        )
    except guards.SeamGone as error:
        sys.exit(str(error))
    # Either signal ends the trials' processes. SIGINT is set too, as a background job ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    began = time.monotonic()
    try:
        trials = uvloop.run(run_all(plans, arguments.jobs or (2 if arguments.quick else 1)))
    except KeyboardInterrupt:
        sys.exit(130)
    if not arguments.without:
        if of_tasks := [each for each in trials if isinstance(each.plan, TaskPlan)]:
            print(f"\n{report.totals(of_tasks)}")
        if of_landings := [each for each in trials if isinstance(each.plan, LandingPlan)]:
            print(f"\n{report.landing_totals(of_landings)}")
        print(f"\n{report.summary(trials, time.monotonic() - began)}")
    sys.exit(0 if all(each.passed for each in trials) else 1)


if __name__ == "__main__":
    main()
