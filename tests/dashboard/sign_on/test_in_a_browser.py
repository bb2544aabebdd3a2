"""The real chain of redirects, under the content security policy and the cookies' SameSite."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from harness.servers import ok
from tests.dashboard.controls import button, refusal
from tests.dashboard.frame.proxy import Proxy
from tests.support.browser import STREAM_REFUSED


def test_a_link_leads_through_the_provider_to_its_page_behind_a_proxy(provider, start_server, visit):
    proxy = Proxy()
    server = start_server(
        public_url=proxy.url, **provider.register(proxy.url), oidc_operators="Platform Team"
    )
    task = server.admin.submit("*", subject="Update the dependencies")
    link = f"{proxy.url}/tasks/{task['id']}?a=b%26c#main"
    page = visit(server, tolerating=["status of 403", "status of 404", "net::ERR_FAILED", STREAM_REFUSED])
    # The provider's page links a stylesheet on a CDN.
    page.context.route(
        lambda url: urlsplit(url).hostname not in ("localhost", "127.0.0.1"), lambda r: r.abort()
    )

    def sign_on(subject):
        page.get_by_role("link", name="Sign in with localhost").click()
        page.locator("input[name=sub]").fill(subject)
        button(page, "Authorize").click()

    with proxy.before(server):
        page.goto(link)
        sign_on(stranger := provider.account(groups=["Sales"]))
        expect(refusal(page).first).to_contain_text(f"{stranger}@example.com is not listed")

        sign_on(operator := provider.account(groups=["Platform Team"]))
        expect(page).to_have_url(link)
        expect(page.get_by_role("heading", name="Update the dependencies")).to_be_visible()
        expect(page.get_by_role("banner")).to_contain_text(f"{operator}@example.com")
        (cookie,) = page.context.cookies(link)
        assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/tasks")

        ok(server.admin.delete(f"/v1/agents/{operator}@example.com"), 204)
        expect(page.get_by_role("link", name="Sign in with localhost")).to_be_visible()
        page.close()
