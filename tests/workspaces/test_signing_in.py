"""The dashboard, single sign-on and agent cards, with several workspaces."""

import asyncio
import html
import re
import warnings
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from authlib.deprecate import AuthlibDeprecationWarning
from playwright.sync_api import expect

from harness.programs import free_port
from harness.servers import Server, ok, refused
from taskward.engine.runtime import Runtime
from taskward.server.app import create_app
from taskward.storage.database import Database
from tests.dashboard.controls import form, refusal
from tests.dashboard.frame.pointer import open_with_clock_stopped
from tests.dashboard.sign_on.reading import alert, who
from tests.support.browser import Visitor, chromium, sign_in
from tests.support.openid import OpenIdProvider

LISTS = {
    "oidc_operators": "Platform",
    "oidc_operators__red": "Reds",
    "oidc_observers__blue": "Blues",
    "oidc_operators__unmade": "Reds",
}


@pytest.fixture(scope="module")
def running_provider():
    with OpenIdProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    warnings.simplefilter("ignore", AuthlibDeprecationWarning)  # They are about the provider's package.
    return running_provider


@pytest.fixture(scope="module")
def site(running_provider, tmp_path_factory):
    port = free_port()
    client = running_provider.register(f"http://127.0.0.1:{port}")
    server = Server(tmp_path_factory.mktemp("site"), **client, **LISTS)
    server.port = port
    with server:
        server.red, server.blue = server.workspace("red"), server.workspace("blue")
        yield server


def signed_in(team):
    browser = team.client()
    assert browser.post("/sign-in", data={"token": team.admin_token}).status_code == 303
    return browser


def where(browser):
    page = browser.get("/agents")
    assert page.status_code == 200
    return found[1] if (found := re.search(r'id="workspace"[^>]*>(.*?)<', page.text)) else "default"


def test_a_link_into_another_workspace_asks_for_a_sign_in_and_then_leads_there(site):
    link = f"/tasks/{site.red.admin.submit('*', subject='Paint it')['id']}?workspace=red"
    browser = signed_in(site.blue)

    asked = browser.get(link, follow_redirects=True)
    assert asked.url.path == "/sign-in"
    assert "in the workspace <strong>red</strong>" in asked.text
    elsewhere = browser.post("/sign-in", data={"token": site.admin_token, "next": link})
    assert (elsewhere.headers["location"], where(browser)) == ("/", "default")
    assert browser.get("/?workspace=red", follow_redirects=True).url.params["next"] == "/?workspace=red"

    once = ok(site.red.admin.post("/v1/dashboard-links"), 201)["url"]
    assert browser.get(once).status_code == 303
    assert "Paint it" in browser.get(link).text
    assert where(browser) == "red"


def test_a_session_of_an_archived_or_damaged_workspace_is_told_and_can_go_elsewhere(site):
    team = site.workspace()
    browser = signed_in(team)
    team.sql("ALTER TABLE sessions RENAME TO lost")
    damaged = browser.get("/tasks")
    assert damaged.status_code >= 500
    assert f"<strong>{team.workspace_name}</strong> stays out of reach" in damaged.text
    assert browser.get("/sign-in").status_code == 200

    ok(site.admin.post(f"/v1/workspaces/{team.workspace_name}/archive"))
    assert "is archived" in alert(browser.get("/tasks", follow_redirects=True))
    assert "is archived" in alert(browser.post("/sign-in", data={"token": team.admin_token}))
    browser.post("/sign-in", data={"token": site.red.admin_token})
    assert where(browser) == "red"


def test_a_person_enters_only_where_the_lists_admit_them(site, provider):
    person, browser = provider.account(groups=["Reds"]), site.client()
    for named in ("blue", "default", "nosuch"):
        reply = provider.sign_on(browser, person, next=f"/tasks?workspace={named}")
        assert (reply.headers["location"], where(browser)) == ("/", "red")
    for other in (site, site.blue):
        refused(other.admin.get(f"/v1/agents/{person}@example.com"), 404, "not_found")

    stranger = provider.sign_on(site.client(), provider.account(groups=["Greens"]))
    assert "None of your groups is listed" in alert(stranger)
    assert not re.search(r"\b(red|blue)\b", stranger.text)


def test_a_person_of_two_workspaces_follows_the_link_or_chooses(site, provider):
    person, first, second = provider.account(groups=["Reds", "Blues"]), site.client(), site.client()
    provider.sign_on(first, person, next="/tasks?workspace=red")
    assert (where(first), who(first)) == ("red", f"{person}@example.com")

    choice = provider.sign_on(second, person, next="/tasks?q=a")
    offered = {
        name: html.unescape(url) for url, name in re.findall(r'<li><a href="(.*?)">(.*?)<', choice.text)
    }
    assert (list(offered), who(second)) == (["blue", "red"], None)
    reply = provider.sign_on(second, person, **dict(parse_qsl(urlsplit(offered["blue"]).query)))
    assert reply.headers["location"] == "/tasks?q=a&workspace=blue"
    assert (where(second), who(second)) == ("blue", f"{person}@example.com, observing")

    provider.sign_on(second, provider.account(person, groups=["Blues"]))
    assert (who(first), where(second)) == (None, "blue")


def test_a_card_is_that_of_the_tokens_workspace(site):
    path = f"/agents/{site.red.agent().name}/.well-known/agent-card.json"
    card = site.red.admin.get(path)
    assert (card.status_code, card.headers["cache-control"]) == (200, "private, max-age=60")
    assert "Authorization" in card.headers["vary"]
    for other in (site.client(), site.admin, site.blue.admin):
        refused(other.get(path), 404, "not_found")
    refused(site.client(site.blue.admin_token.replace(".blue", ".red")).get(path), 401, "unauthorized")
    assert site.client("a gateway's own token").get("/.well-known/agent-card.json").status_code == 200


def test_an_open_tab_neither_acts_in_nor_shows_the_workspace_that_another_signs_in_to(site):
    with chromium() as browser, Visitor(browser, site) as visitor:
        page = sign_in(visitor.page, site.red.admin_token)
        # With a stream that says nothing, the tab learns of no sign-in until it sends a form.
        page.add_init_script("window.EventSource = class { close() {} }")
        open_with_clock_stopped(page, "/agents")
        new = form(page, "Add agent")
        new.get_by_label("Name").fill("painter")
        sign_in(page.context.new_page(), site.blue.admin_token).goto("about:blank")
        page.clock.run_for(1100)

        new.get_by_role("button", name="Add agent").click()

        expect(refusal(new)).to_contain_text("signed you in as admin of blue")
        expect(page.locator("#workspace")).to_have_text("red")
        again = page.get_by_role("link", name="Sign in again")
        expect(again).to_have_attribute("href", "/sign-in?next=%2Fagents%3Fworkspace%3Dred")
    refused(site.blue.admin.get("/v1/agents/painter"), 404, "not_found")


def test_a_workspace_whose_pages_take_all_its_turns_leaves_another_its_own(site):
    cookies = signed_in(site.red).cookies

    async def main():
        app = create_app(Runtime(database, admin_token=site.admin_token))
        browser = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=site.url, cookies=cookies)
        async with app.state.workspaces.running(), browser, asyncio.timeout(20):
            while not (turns := app.state.dashboard_turns["default"]).locked():
                await turns.acquire()
            return await browser.get("/agents")

    with closing(Database(site.database.url)) as database:
        assert asyncio.run(main()).status_code == 200
