"""Who a person is here, and when their sign-in ends."""

from contextlib import contextmanager

from harness.programs import free_port
from harness.servers import ok, refused, task_path, unique
from tests.dashboard.sign_on.reading import alert, do, who

TEAM = ["Platform Team"]


def signed_on(server, provider, subject):
    browser = server.client()
    assert provider.sign_on(browser, subject).status_code == 303
    return browser


@contextmanager
def stream_that_ends(server, browser):
    """Opens the live stream, and afterwards reads it to its end."""
    with browser.stream("GET", "/live") as stream:
        frames = filter(None, stream.iter_lines())
        assert next(frames) == "data: changed"
        yield
        server.admin.submit("*")  # News spares the wait for its next ping.
        assert any(next(frames, None) is None for _ in range(4)), "the stream went on"


def test_a_person_keeps_their_name_and_a_reused_address_is_someone_else(site, provider):
    first = provider.account(groups=TEAM)
    name = f"{first}@example.com"
    assert who(signed_on(site, provider, first)) == name

    provider.account(first, email="changed@example.com", groups=TEAM)
    second = provider.account(email=name, groups=["staff"])

    assert who(signed_on(site, provider, second)) == f"{name}-2, observing"
    assert who(signed_on(site, provider, first)) == name
    assert "changed@example.com" in ok(site.admin.get(f"/v1/agents/{name}"))["description"]


def test_a_person_never_becomes_an_identity_that_exists(site, provider):
    agent = site.agent(f"{unique('bot')}@example.com")
    namesake = provider.account(email=agent.name, groups=TEAM)
    claimant = provider.account("admin", email="admin", name="admin", preferred_username="admin", groups=TEAM)

    assert who(signed_on(site, provider, namesake)) == f"{agent.name}-2"
    assert who(signed_on(site, provider, claimant)) == "person:admin"
    assert ok(agent.get("/v1/me"))["kind"] == "agent"


def test_a_persons_name_gets_no_token_and_no_work(site, provider):
    name = who(browser := signed_on(site, provider, provider.account(groups=TEAM)))

    taken = refused(site.admin.post("/v1/agents", json={"name": name.upper()}), 409, "name_taken")
    assert "single sign-on" in taken["detail"]
    refused(site.admin.post(f"/v1/agents/{name}/tokens"), 403, "forbidden")
    assert do(browser, "rotate-token", id=name).status_code == 403
    assert "Rotate token" not in browser.get("/agents", params={"q": name}).text
    refused(site.admin.post("/v1/tasks", json={"to": name, "subject": "Work"}), 422, "unknown_recipient")
    assert f'value="{name}"' not in browser.get("/tasks").text
    assert who(browser) == name


def test_history_has_their_name_and_an_observer_can_not_act(site, provider):
    operator = signed_on(site, provider, provider.account(email="listed@example.com"))
    observer = signed_on(site, provider, provider.account(groups=["staff"]))
    task = {"to": site.agent().name, "subject": "From a person"}

    assert do(observer, "send-task", **task).status_code == 403
    task_id = do(operator, "send-task", **task).headers["location"].rpartition("/")[2]

    assert [each["actor"] for each in site.admin.walk(f"{task_path(task_id)}/history")] == [
        "listed@example.com"
    ]


def test_disabling_ends_their_sign_ins_for_good(site, provider):
    name = who(browser := signed_on(site, provider, subject := provider.account(groups=TEAM)))

    with stream_that_ends(site, browser):
        ok(site.admin.delete(f"/v1/agents/{name}"), 204)

    assert who(browser) is None
    provider.account(subject, email=f"{unique('new')}@example.com", groups=TEAM)
    assert f"has disabled {name}" in alert(provider.sign_on(browser, subject))


def test_what_the_provider_says_at_one_sign_in_holds_for_the_others(site, provider):
    name = who(first := signed_on(site, provider, subject := provider.account(groups=TEAM)))

    with stream_that_ends(site, first):
        signed_on(site, provider, provider.account(subject, groups=["staff"]))
    assert who(first) == f"{name}, observing"

    assert "None of your" in alert(provider.sign_on(site.client(), provider.account(subject, groups=["x"])))
    assert who(signed_on(site, provider, provider.account(subject, groups=TEAM))) == name
    assert who(first) is None


def test_a_sign_in_crosses_replicas_follows_the_lists_and_ends_within_a_day(
    provider, migrated_url, start_server
):
    public = f"http://127.0.0.1:{free_port()}"
    shared = provider.register(public) | {"public_url": public, "wait": False}
    before = start_server(migrated_url, **shared, oidc_operators="a, b, c")
    after = start_server(migrated_url, **shared, oidc_operators="a", oidc_observers="b")
    before.ready(), after.ready()

    def at(server, browser):
        (there := server.client()).cookies.update(browser.cookies)
        return there

    def sign_on(subject, start, end):
        back = provider.approve((browser := start.client()).get("/sign-on"), subject)
        browser = at(end, browser)
        assert browser.get(back.raw_path.decode()).status_code == 303
        return browser

    kept, lowered, dropped = (sign_on(provider.account(g, groups=[g]), after, before) for g in "abc")
    assert [who(each) for each in (kept, lowered, dropped)] == [f"{g}@example.com" for g in "abc"]

    assert who(at(after, kept)) == "a@example.com"
    assert do(at(after, lowered), "add-agent", name="planner").status_code == 403
    assert ok(after.admin.get("/v1/agents/b@example.com"))["kind"] == "observer"
    with stream_that_ends(before, dropped):
        assert who(at(after, dropped)) is None
    assert who(dropped) is None

    with stream_that_ends(before, kept):
        before.advance(12 * 3600)
    assert who(kept) is None


def test_another_provider_or_none_ends_the_sign_ins_of_the_first(site, provider, start_server):
    browsers = [signed_on(site, provider, provider.account(groups=TEAM)) for _ in range(2)]
    another = {name: value for name, value in site.settings.items() if name.startswith("oidc_")}
    another["oidc_issuer"] = provider.issuer.replace("localhost", "127.0.0.1")
    url = f"sqlite:///{site.home.database}"
    servers = [start_server(url, wait=False, **settings) for settings in (another, {})]

    for server, browser in zip(servers, browsers, strict=True):
        (there := server.ready().client()).cookies.update(browser.cookies)
        (holder := site.client()).post("/sign-in", data={"token": site.agent(kind="operator").token})
        assert who(there) is None
        there.cookies.update(holder.cookies)
        assert who(there) is not None
    assert "Sign in with" not in there.get("/sign-in").text
    assert there.get("/sign-on").status_code == 404
