"""How each guard is taken out. Each function is given a part of the product, and returns what stands in.

It is loaded inside servers, runners and keepers, and a keeper has only the standard library.
"""

import asyncio
import inspect
import os
import time
from collections.abc import Callable
from typing import Any

Part = Callable[..., Any]


def nothing(original: Part) -> Part:
    return lambda *_, **__: None


def empty(original: Part) -> Part:
    return lambda *_, **__: []


def count_every_report(add: Part) -> Part:
    def counted(*arguments: Any) -> bool:
        add(*arguments)
        return True

    return counted


def name_all_texts_alike(split: Part) -> Part:
    """Only whole strings get that name, so that a replay is still JSON."""

    def confused(*arguments: Any) -> Any:
        outline, parts = split(*arguments)
        names = {
            digest: "text" if part[0] == part[-1] == ord('"') else digest for digest, part in parts.items()
        }
        return [names.get(each, each) for each in outline], {names[each]: parts[each] for each in parts}

    return confused


def take_any_ending(satisfies: Part) -> Part:
    return lambda last: not last.status.state.live


def take_for_sent(send: Part) -> Part:
    return lambda *arguments: send(*arguments)._replace(delivered=True)


def reply_at_once(submit: Part) -> Part:
    async def hasty(writer: Any, job: Part, *rest: Any, **named: Any) -> Any:
        loop = asyncio.get_running_loop()
        early = loop.create_future()

        def run(tx: Any) -> Any:
            value = job(tx)
            loop.call_soon_threadsafe(lambda: early.done() or early.set_result(value))
            return value

        committed = asyncio.ensure_future(submit(writer, run, *rest, **named))
        committed.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([early, committed], return_when=asyncio.FIRST_COMPLETED)
        return (early if early.done() else committed).result()

    return hasty


def commit_lazily(begin_write: Part) -> Part:
    def begin(dialect: Any, connection: Any) -> Any:
        begun = begin_write(dialect, connection)
        connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
        return begun

    return begin


def take_no_lock(begin_write: Part) -> Part:
    return lambda dialect, connection: connection.exec_driver_sql("BEGIN")


def number_by_the_clock(next_event_id: property) -> property:
    """Numbers events as a sequence would. Ids read from the head would collide, and hide the lost lock."""
    patched_at = os.path.getmtime(inspect.getfile(next_event_id.fget))

    def number(tx: Any) -> int:
        first = vars(tx).setdefault("first_event_id", int((time.time() - patched_at) * 20_000))
        return first + len(tx.effects.events)

    return property(number)


def swap_blindly(update: Part) -> Part:
    from taskward.repository.tasks.tables import tasks

    return lambda row: update({**row, "old_version": tasks.c.version, "old_state": tasks.c.state})


def leave_unblocked(behind_open_stops: Part) -> Part:
    return lambda tx, task: task


def let_anyone_claim(check_move: Part) -> Part:
    def check(caller: Any, task: Any, target: Any, role: Any) -> None:
        if not task.state == target == "Working":
            check_move(caller, task, target, role)

    return check


def let_ended_tasks_move(check_move: Part) -> Part:
    def check(caller: Any, task: Any, target: Any, role: Any) -> None:
        if task.state.live or target not in ("Completed", "Canceled"):
            check_move(caller, task, target, role)

    return check


def release_at_once(watch: Part) -> Part:
    async def hasty(attempt: Any) -> None:
        await watch(attempt)
        if (task := attempt._taken) and task.handoff_id:
            await attempt._client.report_stop(task.handoff_id, "released", attempt._task.fence)

    return hasty


def see_only_the_child(living: Part) -> Part:
    def child(keeper: Any) -> Any:
        return [each for each in living(keeper) or [] if each.pid == keeper._child.pid] or None

    return child


def take_every_grant_for_expired(expire: Part) -> Part:
    from msgspec.structs import replace

    return lambda tx, grant: expire(tx, grant and replace(grant, lock=replace(grant.lock, expires_at=tx.now)))


def never_due(dead_by: property) -> property:
    return property(lambda lease: dead_by.__get__(lease) + 3600)


def ignore_the_result(check: Part) -> Part:
    async def lenient(*arguments: Any) -> Any:
        from taskward.runner.landing.candidates import Setback

        outcome = await check(*arguments)
        return None if isinstance(outcome, Setback) else outcome

    return lenient


def check_the_change_alone(check: Part) -> Part:
    from msgspec.structs import replace

    return lambda lander, landing, *rest: check(lander, replace(landing, commit=lander.change.commit), *rest)


def trust_that_it_is_due(take_due: Part) -> Part:
    """The timer found the slot without the lock, and another replica may have fired it since."""

    def take(schedule: Any, now: Any) -> Any:
        taken, due = take_due(schedule, now)
        was_too_late = taken is schedule and schedule.last_fired and not schedule.backlog
        return taken, schedule.last_fired.scheduled_at if was_too_late else due

    return take


def forget_all_but_the_last(latest: Part) -> Part:
    return lambda *arguments: latest(*arguments)[-1:]


def share_one_store(for_workspace: Part) -> Part:
    def confused(default: Any, name: str) -> Any:
        dialect = for_workspace(default, "shared")
        dialect.workspace = name
        return dialect

    return confused
