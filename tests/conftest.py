"""Databases and servers for the whole suite.

`database_url`, `server`, `replica` and `private_server` run a test once on each database. A test that
concerns only one says so with `@pytest.mark.only("sqlite")`.

With `--proxied`, as in CI, a test with a `replica` runs a third time, as "proxied": both servers are
then behind nginx, and reach PostgreSQL through PgBouncer.

A test marked `rule` checks a rule that no database has a part in, with statements that other tests also run
on PostgreSQL. It runs on SQLite alone, unless pytest is given `--every-database`.
"""

import gc
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import pytest

pytest.register_assert_rewrite("harness", "tests.support")
# Before the imports, since they and collection make many objects and free few.
gc.set_threshold(20_000, 20, 20)

from harness import forking  # noqa: E402
from harness.postgres import Cluster, Postgres  # noqa: E402
from harness.programs import Missing, scratch_folder  # noqa: E402
from harness.servers import Server, unique  # noqa: E402
from tests.support.proxies import pgbouncer  # noqa: E402
from tests.support.services import World  # noqa: E402
from tests.support.shared_servers import SharedServers  # noqa: E402

NOT_INSTALLED = "not installed: "

pytest_plugins = ["tests.support.workspace_stores"]


def pytest_addoption(parser):
    parser.addoption("--proxied", action="store_true", help="also run replicas behind nginx and PgBouncer")
    parser.addoption("--every-database", action="store_true", help="run every test on every set-up")


def pytest_configure(config):
    # A background job ignores SIGINT, and nohup SIGHUP. The commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # A developer's own collector must not get the suite's spans.
    for name in [
        name for name in os.environ if name.startswith(("OTEL_EXPORTER_", "OTEL_TRACES_", "TRACEPARENT"))
    ]:
        del os.environ[name]
    config.addinivalue_line("markers", "only(*kinds): run on these of 'sqlite', 'postgresql' and 'proxied'")
    config.addinivalue_line("markers", "rule: run on SQLite alone, unless --every-database is given")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    # More than one for each core, because a test spends part of its time waiting for a server's timers.
    return 2 * (os.cpu_count() or 1)


def pytest_collection_modifyitems(items):
    """Orders the tests for speed. None of them may depend on the order."""

    def place(item):
        # Those that need a longer timeout go first, so that the run doesn't end with one of them alone.
        is_short = item.get_closest_marker("timeout") is None
        folder = item.nodeid.split("/")[:2]
        # Those that use the same shared servers go together, so that few are running at any time.
        shared = {"server", "replica", "clocked_server"}.intersection(item.fixturenames)
        parameters = item.callspec.params if shared and hasattr(item, "callspec") else {}
        return is_short, folder, parameters.get("database_kind", ""), "replica" in shared

    items.sort(key=place)


def pytest_collection_finish():
    # The collector would otherwise walk every imported module and collected test, again and again.
    gc.freeze()


def pytest_generate_tests(metafunc):
    if "database_kind" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        everywhere = metafunc.config.getoption("every_database")
        usual = ["sqlite"]
        if everywhere or not metafunc.definition.get_closest_marker("rule"):
            usual.append("postgresql")
            if "replica" in metafunc.fixturenames and (everywhere or metafunc.config.getoption("proxied")):
                usual.append("proxied")
        metafunc.parametrize("database_kind", only.args if only else usual)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skip_if_missing():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skip_if_missing():
        return (yield)


@contextmanager
def _skip_if_missing():
    try:
        yield
    except Missing as program:
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail(f"{program} is not installed, and CI may skip nothing", pytrace=False)
        pytest.skip(f"{NOT_INSTALLED}{program}")


def pytest_terminal_summary(terminalreporter):
    reasons = [str(report.longrepr[-1]) for report in terminalreporter.stats.get("skipped", [])]
    programs = [reason.partition(NOT_INSTALLED)[2] for reason in reasons if NOT_INSTALLED in reason]
    for program in sorted(set(programs)):
        warning = f"{program} IS NOT INSTALLED: {programs.count(program)} TESTS DID NOT RUN"
        terminalreporter.write_sep("!", warning, red=True, bold=True)


@pytest.fixture(autouse=True, scope="session")
def _fork_commands():
    with forking.enabled():
        yield


@pytest.fixture(scope="session")
def empty_database():
    """`with empty_database(kind) as url`. PostgreSQL starts at its first use, once for each test process.

    A test that stops or restarts PostgreSQL makes a `Cluster` of its own.
    """
    files = scratch_folder("taskward-sqlite-")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, files)

        @cache
        def postgres():
            url = os.environ.get("TASKWARD_TEST_DATABASE_URL")
            return Postgres(url) if url else stack.enter_context(Cluster())

        @contextmanager
        def pooled():
            with postgres().database() as direct, pgbouncer(direct) as url:
                yield url

        @contextmanager
        def sqlite(copy_of):
            with tempfile.TemporaryDirectory(dir=files, ignore_cleanup_errors=True) as folder:
                file = os.path.join(folder, "taskward.db")
                if copy_of:
                    shutil.copy(copy_of.removeprefix("sqlite:///"), file)
                yield f"sqlite:///{file}"

        def make(kind, copy_of=None):
            if kind == "proxied":
                return pooled()
            return postgres().database(copy_of) if kind == "postgresql" else sqlite(copy_of)

        yield make


@pytest.fixture(scope="session")
def migrated_template(empty_database):
    """`migrated_template(kind)` has the tables. To copy it is quicker than to migrate."""
    with ExitStack() as stack:

        @cache
        def template(kind):
            with World(url := stack.enter_context(empty_database(kind))):
                return url

        yield template


@pytest.fixture
def migrated_url(database_kind, empty_database, migrated_template):
    """An empty database that has its tables."""
    with empty_database(database_kind, copy_of=migrated_template(database_kind)) as url:
        yield url


@pytest.fixture
def new_database(empty_database):
    """Makes empty databases that last for the test: `new_database("postgresql")` is a URL."""
    with ExitStack() as stack:
        yield lambda kind: stack.enter_context(empty_database(kind))


@pytest.fixture
def database_url(database_kind, new_database):
    """An empty database, with no tables yet."""
    return new_database(database_kind)


@pytest.fixture
def start_server(tmp_path_factory, new_database):
    """Starts servers that end with the test, and before its databases go.

    `start_server(url, rate_limit=5)` takes `Server`'s arguments; a second call with that URL gives a replica.
    With `wait=False` the caller awaits `ready()`, so that several can start at once.
    """
    with ExitStack() as stack:

        def start(database_url=None, *, wait=True, **options):
            server = stack.push(Server(tmp_path_factory.mktemp("server"), database_url, **options))
            stack.callback(lambda: print(f"Log of {server.url}:\n{server.log[-4000:]}"))
            return server.start() if wait else server.spawn()

        yield start


@pytest.fixture
def private_server(migrated_url, start_server):
    """A server on an empty database, for a test that stops it or needs all of it."""
    return start_server(migrated_url)


@pytest.fixture(scope="session")
def shared_server(empty_database, tmp_path_factory):
    """`shared_server(kind, number)` is one of the processes that serve the shared database of that kind."""
    with closing(SharedServers(empty_database, tmp_path_factory.mktemp)) as servers:
        yield servers


@pytest.fixture(autouse=True, scope="module")
def _tidy_shared_servers(shared_server):
    yield
    shared_server.end_module()


@pytest.fixture
def server(database_kind, shared_server):
    """The shared server. Use unique names and queues on it, and leave its clock and process alone."""
    return shared_server(database_kind)


@pytest.fixture
def replica(database_kind, shared_server):
    """A second process on the database of `server`."""
    return shared_server(database_kind, 1)


@pytest.fixture
def clocked_server(database_kind, shared_server):
    """Another shared server, whose clock tests may advance."""
    return shared_server(database_kind, group="clocked")


@pytest.fixture
def planner(server):
    return server.agent(unique("planner"))


@pytest.fixture
def worker(server):
    return server.agent(unique("worker"))


@pytest.fixture
def queue():
    """A queue of the test's own: a claim that names none would take other tests' broadcasts."""
    return unique("queue")


@pytest.fixture
def world(migrated_url):
    """Services on an empty database, with `planner`, `worker-1`, `worker-2` and the observer `watcher`."""
    with World(migrated_url) as services:
        yield services.with_team()
