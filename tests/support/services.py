"""The real services on a real database, with no HTTP between."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from taskward.calls.group_commit import commit_together
from taskward.calls.timer import When
from taskward.domain.fields import PageRequest
from taskward.domain.identity.caller import Caller, NewAgent, token_hash
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Refusal
from taskward.domain.runs.run import CompletionRequest, NewRun, TurnRequest
from taskward.domain.tasks.handoffs import DecisionRequest, HandoffRequest, StopReport
from taskward.domain.tasks.requests import ClaimRequest, Heartbeat, NewTask, TaskChange
from taskward.engine.sweeper import Sweeper
from taskward.repository.identity import directory
from taskward.services import feed, maintenance
from taskward.services.identity import agents
from taskward.services.runs import certificates, runs, turns
from taskward.services.tasks import claims, handoffs, tasks
from taskward.storage.database import Database
from taskward.storage.migrations import migrate
from taskward.wire import Kind

TEAM = {"planner": "agent", "worker-1": "agent", "worker-2": "agent", "watcher": "observer"}


class World:
    """Each method takes the name of who acts, and fields as the API spells them."""

    def __init__(self, url, **options):
        self.url = url
        self.database = Database(url, **options)
        migrate(self.database)
        self.callers = {ADMIN: Caller(ADMIN, Kind.OPERATOR)}
        with self.database.write() as tx:
            agents.ensure_admin(tx)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.database.close()

    def with_team(self):
        for name, kind in TEAM.items():
            self.register(name, kind)
        return self

    def register(self, name, kind="agent"):
        agent = self.run(agents.register, "admin", NewAgent.parse({"name": name, "kind": kind}))
        self.callers[name] = Caller(agent.name, agent.kind, agent.token_id)

    def call(self, service, who, *args):
        return service.bind(self.callers.get(who, who), *args)

    def run(self, service, who, *args):
        call = self.call(service, who, *args)
        if not call.writes:
            with self.database.read() as tx:
                return call(tx)
        [(value, error)] = commit_together(self.database, [call])
        if error is not None:
            raise error
        return value

    def send(self, who="planner", to="*", **fields):
        return self.run(tasks.send_task, who, NewTask.parse({"to": to, "subject": "work", **fields}))

    def change(self, who, task, state=None, **fields):
        return self.run(tasks.change_task, who, task.id, TaskChange.parse({"state": state, **fields}))

    def claim(self, who, **fields):
        return self.run(claims.claim, who, ClaimRequest.parse(fields)).tasks

    def heartbeat(self, who, task, **fields):
        return self.run(claims.heartbeat, who, task.id, Heartbeat.parse(fields))

    def get(self, task, who="admin"):
        return self.run(tasks.get_task, who, getattr(task, "id", task))

    def history(self, task, who="admin"):
        return self.run(tasks.get_history, who, task.id, PageRequest(limit=500)).items

    def events(self, who="admin", cursor=None):
        return self.run(feed.read_events, who, cursor, 100_000).items

    def hand_off(self, who, task, action="reassign", **fields):
        return self.run(handoffs.hand_off, who, task.id, HandoffRequest.parse({"action": action, **fields}))

    def report(self, who, receipt, state="released", **fields):
        request = StopReport.parse({"state": state, "fence": receipt.fence, **fields})
        return self.run(handoffs.report_stop, who, receipt.id, request)

    def resolve(self, who, receipt, decision="continue_replacement", **fields):
        return self.run(
            handoffs.resolve, who, receipt.id, DecisionRequest.parse({"decision": decision, **fields})
        )

    def receipt_of(self, task):
        return self.run(handoffs.get_receipt, "admin", self.get(task).handoff_id)

    def start_run(self, **fields):
        """A run that `planner` coordinates."""
        team = {"goal": "a goal", "coordinator": "planner", "members": ["worker-1", "worker-2"]}
        return self.run(runs.start_run, "admin", NewRun.parse(team | fields))

    def open_turn(self, run):
        """The turn, and the caller that its token makes."""
        turn = self.run(turns.open_turn, "planner", run.id, TurnRequest(lease_seconds=3600))
        with self.database.read() as tx:
            return turn, directory.find_caller(tx, token_hash(turn.token.encode()))

    def complete_run(self, run, who="planner", **fields):
        revision = self.run(runs.get_run, "admin", run.id).work_revision
        request = CompletionRequest.parse({"workRevision": revision, **fields})
        return self.run(certificates.request_completion, who, run.id, request).certificate

    def do(self, task, who="worker-1", **result):
        """Claims a task and completes it."""
        [held] = self.claim(who, taskId=getattr(task, "id", task))
        return self.change(who, held, "Completed", fence=held.fence, **(result or {"output": "done"}))

    def task_in(self, state, **fields):
        """A broadcast from `planner` that `worker-1`, if anyone, brought to that state."""
        task = self.send(**fields)
        if state not in ("Submitted", "Canceled"):
            task = self.change("worker-1", task, "Working")
        if task.state != state:
            task = self.change("planner" if state == "Canceled" else "worker-1", task, state)
        return task

    def run_timers(self, *names):
        """Runs those timers, or else all that need no setting and no age, until none is due."""
        sweeper = Sweeper(self.database)
        usual = [each for each in maintenance.TIMERS if each.when is not When.RETENTION and not each.age]
        timers = [{each.name: each for each in maintenance.TIMERS}[name] for name in names] or usual
        while sweeper.batch(lambda tx: timers) is not None:
            pass
        assert not sweeper.passed_over

    def advance(self, seconds):
        self.sql("UPDATE ledger SET clock_offset = clock_offset + :step", step=round(seconds * 1e6))

    def sql(self, statement, **values):
        with self.database.engine.connect() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    @contextmanager
    def statements(self):
        """Collects each statement that is run, with its parameters."""
        seen = []

        def note(connection, cursor, statement, parameters, context, many):
            seen.append((statement, parameters))

        sa.event.listen(self.database.engine, "before_cursor_execute", note)
        # Otherwise a write of any other test in the cluster could make a group run twice.
        self.database.writes_alone = lambda: False
        try:
            yield seen
        finally:
            del self.database.writes_alone
            sa.event.remove(self.database.engine, "before_cursor_execute", note)

    @contextmanager
    def before_next_write(self, action):
        """Runs the action after whatever is read next, just before the write lock is asked for."""
        write = self.database.write

        def interrupted(**options):
            del self.database.write
            action()
            return write(**options)

        self.database.write = interrupted
        yield
        assert "write" not in vars(self.database), "nothing was written, so the race was not forced"


@contextmanager
def refused(code):
    with pytest.raises(Refusal) as caught:
        yield caught
    assert caught.value.code == code, caught.value.detail
