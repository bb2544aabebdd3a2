"""What the dashboard tells an HTTP client."""

import html
import re


def who(browser):
    """The name in the page's header, such as `NAME, observing`, or None if it is sent to sign in."""
    page = browser.get("/agents")
    if page.status_code == 303:
        assert "/sign-in" in page.headers["location"]
        return None
    return re.search(r'<span class="dim">(.*?)</span> <button>Sign out', page.text)[1]


def alert(reply, status=403):
    assert reply.status_code == status, reply.text
    return html.unescape(re.search(r'<p role="alert">(.+?)</p>', reply.text)[1])


def do(browser, action, **fields):
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/agents").text)[1]
    return browser.post(f"/do/{action}", data={"csrf": csrf, **fields})
