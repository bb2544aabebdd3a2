"""Runs the chosen scenarios, and prints their tables."""

import argparse
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile

import psutil

from bench.contenders import DATABASES, folder_on_disk
from bench.load import Plan
from bench.report import render
from bench.scenarios import SCENARIOS
from tests.support.postgres import find_binaries
from tests.support.programs import Missing


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measures Taskward beside a yardstick, in one run. Leave the machine idle meanwhile.",
        epilog="scenarios:\n" + "\n".join(f"  {name}  {each.__doc__}" for name, each in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument("--clients", type=int, default=64, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=10, help="of each round; default: %(default)s")
    parser.add_argument("--warm-up", type=float, default=2, help="seconds before it; default: %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"no scenario is named {', '.join(sorted(unknown))}; choose from {', '.join(SCENARIOS)}")
    if min(arguments.clients, arguments.rounds, arguments.seconds) <= 0 or arguments.warm_up < 0:
        parser.error("--clients, --rounds and --seconds must be above 0, and --warm-up 0 or more")
    return arguments


def postgres_version() -> str:
    try:
        printed = subprocess.check_output([find_binaries() / "postgres", "--version"], text=True)
    except Missing:
        sys.exit('PostgreSQL is not installed. Install it, or run: make bench ARGS="--database sqlite"')
    return printed.split()[2]


def describe(plan: Plan, databases: list[str]) -> str:
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    if "postgresql" in databases:
        versions.append(f"PostgreSQL {postgres_version()}")
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {', '.join(versions)}.\n"
        f"{plan.clients} clients; {plan.rounds} rounds of {plan.seconds:g} s, "
        f"each after a warm-up of {plan.warm_up_seconds:g} s."
    )


def main() -> None:
    arguments = parse_arguments()
    plan = Plan(arguments.clients, arguments.rounds, arguments.seconds, arguments.warm_up)
    databases = [arguments.database] if arguments.database else list(DATABASES)
    tempfile.tempdir = folder_on_disk()
    print(describe(plan, databases), flush=True)
    for name in arguments.scenarios or SCENARIOS:
        print(f"\n## {name}\n\n{render(SCENARIOS[name].run(plan, databases))}", flush=True)


if __name__ == "__main__":
    main()
