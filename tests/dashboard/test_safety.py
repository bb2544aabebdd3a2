"""Agents' text stays text, and only a signed-in operator's own page can act."""

import re
import threading
from contextlib import contextmanager
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import get_args
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from harness.boards import Forum, hold, ownership_claim, tell, upload
from harness.servers import ok, unique
from harness.teams import Team, finish, reassign, report, take, working
from taskward.wire.transcripts import EntryKind
from tests.dashboard.controls import button, form, open_task, press, refusal, shows
from tests.dashboard.schedules.scene import schedule_pages
from tests.support.browser import STREAM_REFUSED, sign_in

# It closes each thing that it could be inside. Short enough that no page cuts it.
MARKUP = "\"'></title></pre></svg><img planted src=x onerror=f()><script>f()</script>"
# The same for a drawing's labels, which have little room.
SHORT_MARKUP = "</text><a planted>"
FORBIDDEN = ["status of 403"]


def fill_with_markup(server):
    """Returns the path of every page, each of which shows `MARKUP`."""
    admin, text = server.admin, MARKUP
    ok(admin.post("/v1/agents", json={"name": unique("agent"), "description": text}), 201)
    team, certified = Team(server, goal=text), Team(server, goal=text)
    worker, content = team.worker, {"subject": text, "body": text, "input": {text: text}}

    check, artifacts = (
        {"command": text, "exitCode": 0},
        [{"name": text, "mediaType": "text/html", "text": text}],
    )
    done = finish(
        certified.worker, certified.working(**content), output=text, check=check, artifacts=artifacts
    )
    certified.catch_up(notes=text)
    ok(certified.complete(admin, summary=text), 201)

    asking, planning = (team.working(**content) for _ in range(2))
    for task, fields in ((asking, {"data": [text]}), (planning, {"plan": text})):
        ok(worker.move(task, "InputRequired", fence=task["fence"], message=text, needsHuman=True, **fields))
    noted = team.working(subject=SHORT_MARKUP, body=text)
    ok(worker.post(f"/v1/tasks/{noted['id']}/heartbeat", json={"fence": noted["fence"], "note": text}))
    entries = [{"kind": kind, "text": text, "tool": text, "callId": text} for kind in get_args(EntryKind)]
    batch = {"fence": noted["fence"], "batch": 1, "entries": entries}
    ok(worker.post(f"/v1/tasks/{noted['id']}/transcript", json=batch), 204)
    (stuck,) = worker.claim(taskId=team.send(**content)["id"], workerId=text)
    ok(report(worker, reassign(admin, stuck, reason=text), "failed", proof=text))
    team.tell(text)
    tell(worker, "admin", subject=text, body=text)

    forum = Forum(admin, worker)
    topic = forum.open_topic(text, description=text)
    posts = f"/v1/topics/{topic['id']}/posts"
    ok(worker.post(posts, json={"body": text}), 201)
    ok(
        worker.post(
            posts,
            json={"record": ownership_claim(worker, text, scope=[f"write:{SHORT_MARKUP}".replace(" ", "/")])},
        ),
        201,
    )
    hold(worker, text)
    return [
        *("/", "/tasks", "/runs", "/agents", "/boards", f"/boards/{forum.name}", f"/topics/{topic['id']}"),
        *(f"/tasks/{task['id']}" for task in (done, asking, planning, noted, stuck)),
        f"/tasks/{done['id']}/output",
        f"/tasks/{noted['id']}/transcript",
        f"/texts/task/{done['id']}?at=output",
        f"/texts/task/{done['id']}/raw?at=output",
        f"/files/{upload(worker, text.encode(), 'text/html')}/text?{urlencode({'name': text})}",
        f"/tasks?{urlencode({'q': text})}",
        f"/boards?{urlencode({'q': text, 'taskKey': text})}",
        *schedule_pages(server, text),
        "/schedules",
        f"/runs/{certified.id}",
        *(f"/runs/{team.id}{tab}" for tab in ("", "/turns", "/graph", "/timeline", "/tasks")),
    ]


@pytest.fixture(scope="module")
def marked_up(shared_server):
    server = shared_server("sqlite", group="markup")
    return server, fill_with_markup(server)


def test_markup_and_script_stay_text_on_every_page(marked_up, visit):
    server, paths = marked_up
    page = visit(server, server.admin, tolerating=["status of 404"])

    for path in [f"/tasks/{quote(MARKUP, safe='')}", *paths]:
        reply = page.goto(path)
        assert "default-src 'none'" in reply.headers["content-security-policy"], path
        expect(page.locator("body"), path).to_contain_text(MARKUP)
        assert page.locator("[planted], body script").count() == 0, path

    server.admin.submit("*", subject=f"Live {MARKUP}", runId=paths[-1].split("/")[2])
    shows(page, f"Live {MARKUP}")
    assert page.locator("[planted], body script").count() == 0


def test_an_agents_html_file_is_downloaded_and_never_shown(site, page):
    worker = site.agent()
    file = {"name": "page", "mediaType": "text/html", "file": upload(worker, MARKUP.encode(), "text/html")}
    open_task(page, finish(worker, take(worker, site.admin.submit(worker)), artifacts=[file]))

    with page.expect_download() as download:
        page.get_by_role("link", name="Download page").click()

    assert (download.value.suggested_filename, download.value.path().read_text()) == ("page.html", MARKUP)


def test_an_observer_sees_every_page_and_no_control(marked_up, visit):
    server, paths = marked_up
    page = visit(server, server.agent(kind="observer"))

    for path in paths:
        assert (reply := page.request.get(path)).ok, path
        assert "planted" in (sent := reply.text()), path
        assert re.findall("/do/|<textarea|data-step", sent) == [], path


def test_an_observer_cannot_post_even_with_a_well_made_form(site, visit):
    forum, replies = Forum(site.admin), {}

    for kind in ("observer", "operator"):
        page = visit(site, site.agent(kind=kind))
        fields = {
            "csrf": page.locator("[name=csrf]").first.input_value(),
            "id": forum.topic["id"],
            "body": kind,
        }
        replies[kind] = page.request.post("/do/post", form=fields, max_redirects=0).status

    assert replies == {"observer": 403, "operator": 303}
    assert [post["body"] for post in forum.posts()] == ["operator"]


@contextmanager
def another_origin(content):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(content.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_form_from_another_origin_is_refused_even_with_the_cookie_and_the_secret(site, visit):
    forum, page = Forum(site.admin), visit(site, site.admin, tolerating=FORBIDDEN)
    fields = {"csrf": page.locator("[name=csrf]").first.input_value(), "id": forum.topic["id"], "body": "Hi"}
    inputs = "".join(f'<input name="{name}" value="{escape(value)}">' for name, value in fields.items())

    # Another port is the same site, so SameSite lets the cookie go along.
    with another_origin(f'<form method=post action="{site.url}/do/post">{inputs}<button>Win</button>') as url:
        page.goto(url)
        with page.expect_response(f"{site.url}/do/post") as answer:
            button(page, "Win").click()

    assert (answer.value.status, "cookie" in answer.value.request.all_headers()) == (403, True)
    shows(page, "another site")
    assert forum.posts() == []


def test_a_form_with_another_sessions_secret_is_refused(site, page, visit):
    forum = Forum(site.admin)
    secret = visit(site, site.admin).locator("[name=csrf]").first.input_value()

    for extra in ({"csrf": secret}, {}):
        fields = {"id": forum.topic["id"], "body": "Hi", **extra}
        assert page.request.post("/do/post", form=fields, max_redirects=0).status == 403

    assert forum.posts() == []


def test_a_revoked_token_ends_its_cookie_and_its_open_page(site, visit):
    operator = site.agent(kind="operator")
    page = visit(site, operator, tolerating=[STREAM_REFUSED])
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert operator.token not in cookie["value"]
    tokens = f"/v1/agents/{operator.name}/tokens"

    (token,) = site.admin.walk(tokens)
    ok(site.admin.delete(f"{tokens}/{token['id']}"), 204)

    page.wait_for_url("/sign-in")
    assert page.goto("/tasks").url == f"{site.url}/sign-in?next=%2Ftasks"


def test_words_typed_when_a_session_ends_are_kept_and_not_taken_for_sent(site, visit):
    operator, worker = site.agent(kind="operator"), site.agent()
    task, page = working(site.admin, worker), visit(site, operator, tolerating=[STREAM_REFUSED])
    open_task(page, task)
    cancel = form(page, "Cancel task")
    cancel.get_by_role("textbox").fill("Long thoughts")

    ok(site.admin.delete(f"/v1/agents/{operator.name}"), 204)
    expect(page.get_by_role("link", name="Sign in again")).to_be_visible()
    press(cancel, "Cancel task")

    expect(refusal(cancel)).to_contain_text("signed out")
    expect(cancel.get_by_role("textbox")).to_have_value("Long thoughts")
    assert site.admin.task(task)["state"] == "Working"


def test_signing_out_ends_the_session_and_not_only_the_cookie(site, page):
    cookies = page.context.cookies()
    button(page, "Sign out").click()
    page.wait_for_url("/sign-in")

    page.context.add_cookies(cookies)

    assert page.goto("/").url == f"{site.url}/sign-in"


def test_only_an_operators_or_an_observers_token_signs_in(site, visit):
    page = visit(site, tolerating=FORBIDDEN)

    for token in ("nonsense", site.agent().token):
        page.goto("/")
        page.get_by_label("Token").fill(token)
        assert press(page.get_by_role("main"), "Sign in") == 403
        expect(refusal(page)).not_to_be_empty()
        assert page.context.cookies() == []

    expect(sign_in(page, f" {site.admin_token} ").get_by_role("heading", level=1)).to_have_text("Needs me")


def test_a_link_signs_in_once_and_for_ten_minutes(site, visit):
    used, late = (ok(site.admin.post("/v1/dashboard-links"), 201)["url"] for _ in range(2))
    first, second = visit(site), visit(site, tolerating=FORBIDDEN)

    def is_refused(link):
        assert second.goto(link).status == 403
        expect(refusal(second)).to_contain_text("used, or is too old")
        assert second.context.cookies() == []

    assert first.goto(used).url == f"{site.url}/"
    expect(button(first, "Sign out")).to_be_visible()
    is_refused(used)
    site.advance(601)
    is_refused(late)
