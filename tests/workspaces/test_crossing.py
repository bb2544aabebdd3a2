"""No route, tool, A2A method, page or form lets a caller of one workspace reach the records of another."""

import re
import socket

import pytest

from taskward.routers import ROUTES
from tests.support.proxies import leave_search_path
from tests.workspaces.crossing.entries import entries
from tests.workspaces.crossing.records import Filled, People, never_made
from tests.workspaces.crossing.replies import send

# These change with time alone, or when another workspace commits.
RESTLESS = {"ledger", "sightings", "workspace_pulses"}
# Only `default` has rows in the first two. The others take megabytes, thousands of tasks, a failing receiver
# or a provider of sign-on to fill, and are read only by way of a task or a session.
UNFILLED = {"workspaces", "workspace_pulses", "artifact_blocks", "late_dependents", "outbox", "people"}
# Reads that show the owner nothing of its records.
IMPERSONAL = re.compile(
    r"check_health|check_readiness|get_metrics|get_notifications|page /live|a2a .*(Card|/v1/card)"
)


def pytest_generate_tests(metafunc):
    pooled = metafunc.config.getoption("proxied") or metafunc.config.getoption("every_database")
    metafunc.parametrize("setup", ["sqlite", "postgresql", *(["proxied"] if pooled else [])])


@pytest.fixture
def push_url():
    """A port that is this test's own, and takes no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def cursors_of(owner, push_url):
    """The cursor after the first item of each of the owner's lists."""
    paged = {
        route.endpoint.__name__ for route in ROUTES if route.query and "limit" in route.query.model_fields
    }
    pages = {
        entry.name: owner.admin.get(entry.path, params=entry.options["params"] | {"limit": 1}).json()
        for entry in entries(owner.ids, {}, push_url)
        if entry.name in paged
    }
    cursors = {name: page.get("nextCursor") for name, page in pages.items()}
    return cursors | {"stream_events": cursors["list_events"]}


def is_about_workspaces(entry):
    return entry.path.startswith("/v1/workspaces")


def gives_away(owner, entry, reply):
    """Events hold no text, so an id counts too, unless it was sent: a stranger's writes may store those."""
    sent = f"{entry.path} {entry.options}"
    unsent = [each for each in vars(owner.ids).values() if each not in sent] if entry.reads else []
    return [each for each in (owner.marker, *unsent) if each in reply.text]


def try_as_stranger(stranger, owner, push_url):
    """Returns what the stranger was told, by entry."""
    real, unreal = (entries(ids, owner.cursors, push_url) for ids in (owner.ids, never_made(owner.ids)))
    before, told, faults = owner.tables(), {}, []
    for entry, twin in zip(real, unreal, strict=True):
        # To manage workspaces is the job of `default`'s admin, and of none of its other operators.
        is_theirs = is_about_workspaces(entry) and stranger.server.workspace_name == "default"
        caller = stranger.operator if is_theirs else None
        reply = told[entry.name] = send(stranger, entry, caller)
        # An entry that names nothing is its own twin.
        usual = reply if twin == entry else send(stranger, twin, caller)
        if shown := gives_away(owner, entry, reply):
            faults.append(f"{entry.name} showed {shown}: {reply.text[:300]}")
        elif reply.kind(counts=entry.reads) != usual.kind(counts=entry.reads):
            faults.append(f"{entry.name} gave {reply.text[:300]}, but for an unknown id {usual.text[:300]}")
        elif reply.status >= 500 or reply.status == 401 or (entry.reads and reply.status == 303):
            faults.append(f"{entry.name} did not serve the stranger: {reply.status} {reply.text[:300]}")
        elif is_about_workspaces(entry) and reply.status != 403:
            faults.append(f"{entry.name} was not forbidden: {reply.status}")
    assert not faults, "\n".join(faults)
    after = owner.tables()
    assert {
        name: set(rows) ^ set(before[name])
        for name, rows in after.items()
        if rows != before[name] and name not in RESTLESS
    } == {}
    assert not any(owner.marker in row for rows in stranger.tables().values() for row in rows)
    return told


def try_as_owner(owner, told, admin, push_url):
    """The same requests are valid: each succeeds, or meets a record whose state is against it."""
    faults = []
    for entry in entries(owner.ids, owner.cursors, push_url):
        reply, strangers = send(owner, entry, admin if is_about_workspaces(entry) else None), told[entry.name]
        differs = gives_away(owner, entry, reply) or reply.kind(counts=True) != strangers.kind(counts=True)
        if reply.outcome < 400:
            reached = differs or not entry.reads or IMPERSONAL.fullmatch(entry.name)
        else:
            reached = differs and reply.outcome == 409
        if not reached:
            faults.append(f"{entry.name} needs a sample: {reply.status} {reply.text[:300]}")
    assert not faults, "\n".join(faults)


@pytest.mark.timeout(300)
def test_nothing_crosses(setup, new_database, start_server, push_url, pytestconfig):
    url = new_database(setup)
    server = start_server(url, rate_limit=0, absent_seconds=3600, push_allow="127.0.0.1")
    default, first = (Filled(each, push_url) for each in (server, server.workspace("the-first")))
    second = People(server.workspace("the-second"))
    default.ids.workspace = first.ids.workspace
    for owner in (default, first):
        owner.cursors = cursors_of(owner, push_url)
    assert {name for name, rows in first.tables().items() if not rows} <= UNFILLED

    # The stranger, the owner, and the path that is left on the pooled sessions.
    rounds = [
        (second, default, "public"),
        (default, first, first.server.database.schema),
        (second, first, ""),
    ]
    in_full = pytestconfig.getoption("every_database")
    if setup == "postgresql" and pytestconfig.getoption("proxied") and not in_full:
        # The run through PgBouncer has all three. This one adds statements prepared on shared connections.
        rounds = rounds[-1:]
    for stranger, owner, path in rounds:
        if setup == "proxied":
            leave_search_path(url, path)
        told = try_as_stranger(stranger, owner, push_url)
    # The requests are the same on every database, so one can show that they are valid.
    if setup == "sqlite" or in_full:
        try_as_owner(first, told, default.admin, push_url)
    assert [line for line in server.records() if line["level"] == "error"] == []
