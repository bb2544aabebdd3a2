"""Apprise, against receivers on loopback. A URL for any other host is only parsed."""

import asyncio
import io
import json
import logging
import os
import re

import pytest

from taskward.domain.notifications import wording
from taskward.notifications import urls
from taskward.notifications.receivers import open_all
from taskward.runner import environment
from taskward.runner.transcripts.masking import masked

SECRET = "s3cr3tw0rd"
HOSTILE = (
    "<!channel> <@U123> @everyone <@&42> @**all** <b>bold</b> [click](https://evil.example) "
    "<https://evil.example|click>\r\nBcc: x@example.com :smile: \\n {{app_id}} a < b"
)


@pytest.fixture
def logged():
    """What reaches the root logger, as the server's log does. `caplog` would also listen to Apprise's own."""
    logging.getLogger().addHandler(handler := logging.StreamHandler(text := io.StringIO()))
    yield text.getvalue
    logging.getLogger().removeHandler(handler)


def one(url):
    [receiver] = open_all([url])
    receiver.plugin.throttle = lambda **_: None
    return receiver


def send(receiver, body="Text"):
    return asyncio.run(receiver.send("Title", body))


@pytest.mark.parametrize(
    "typed", ["a://x b://y", " a://x,\r\n\tb://y\r", "a://x,b://y,", '"a://x" "b://y"', "a://x b://y a://x"]
)
def test_urls_are_read_however_they_were_pasted(typed):
    assert urls.set_in({"taskward_notify": typed}) == ["a://x", "b://y"]


def test_a_comma_inside_a_url_stays():
    assert urls.split(url := "mailto://h?to=a@example.com,b@example.com") == [url]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (SECRET, "does not begin with a service"),
        (f"nfty://{SECRET}", "nfty://, which is no service"),
        (f"https://example.org/{SECRET}", "write jsons://"),
        (f"json://host:port/{SECRET}", "bad host or port"),
        (f"json://host:99999/{SECRET}", "no such port"),
        (f"json://host/?format={SECRET}", "Unsupported format"),
        (f"slack://a$b/{SECRET}/c", "invalid Slack Token"),
        (f"ntfy://{SECRET}!", "ntfy topic is invalid"),
        ("ntfy://", "names no topic"),
        (f"mailto://me:{SECRET}@example.org?to={SECRET}", "invalid To email"),
    ],
)
def test_a_bad_url_is_refused_with_its_position_and_cause_and_not_its_secret(url, cause, logged):
    with pytest.raises(urls.BadUrl, match=f"^TASKWARD_NOTIFY: URL 2 .*{cause}") as refusal:
        open_all(["json://127.0.0.1/", url])

    assert SECRET not in f"{refusal.value} {logged()}"


def test_each_failure_over_http_has_its_cause_and_no_secret_is_logged(hook, logged):
    receiver = one(f"ntfy://me:{SECRET}@127.0.0.1:{hook.port}/{SECRET}?rto=0.1&optional=yes&retry=3")

    assert send(receiver) == (False, "it refused the connection")
    hook.open().statuses.append(403)
    assert send(receiver) == (False, "it answered 403 Forbidden")
    hook.answering.clear()
    assert send(receiver) == (False, "it did not answer in time")
    hook.answering.set()
    receiver.plugin.socket_read_timeout = 20
    hook.headers["Not a header"] = "so urllib3 quotes the URL"
    assert send(receiver) == (True, None)
    assert len(hook.received) == 3
    assert SECRET not in logged()
    assert str(hook.port) not in logged()


def test_a_receiver_gets_longer_to_answer_than_apprise_would_give_it():
    assert one("json://127.0.0.1/").plugin.request_timeout == (30, 30)


def test_mail_is_plain_text_and_each_failure_has_its_cause(mailbox):
    receiver = one(mailbox.url)

    assert send(receiver) == (False, "it refused the connection")
    mailbox.open().replies.append("451 Later")
    assert send(receiver) == (False, "it answered 451")
    assert send(one(mailbox.url.replace("operator", "nobody"))) == (False, "it refused the recipient")
    assert send(receiver, text := wording.plain(HOSTILE, 300)) == (True, None)
    [mail] = mailbox.received
    assert (mail["Subject"], mail["Bcc"], mail.get_content_type()) == ("Title", None, "text/plain")
    assert mail.get_content().strip() == text


@pytest.mark.parametrize("another", [",nobody@example.com", "&cc=nobody@example.com"])
def test_a_message_that_one_recipient_has_counts_as_sent(mailbox, another):
    delivered, cause = send(one(mailbox.open().url + another))

    assert (delivered, len(mailbox.received)) == (True, 1)
    assert cause.startswith("only some of its recipients have it")


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("json://127.0.0.1:{port}/?emojis=yes", None),
        ("ntfy://127.0.0.1:{port}/topic?mode=private", None),
        ("mmost://127.0.0.1:{port}/3ccdd113474722377935511fc85d3dd4", None),
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7F", "webhook_url"),
        ("discord://123456789012345678/abcdefghijklmnopqrstuvwxyz", "notify_url"),
        ("discord://123456789012345678/abcdefghijklmnopqrstuvwxyz?format=markdown", "notify_url"),
        ("tgram://123456789:abcdefg_hijklmnop/12345", "notify_url"),
    ],
)
def test_an_agents_text_stays_text_and_the_link_stays_whole(hook, url, address):
    receiver = one(url.format(port=hook.open().port))
    if address:
        assert getattr(receiver.plugin, address).startswith("https://")
        setattr(receiver.plugin, address, f"{hook.url}/")

    send(receiver, f"{wording.plain(HOSTILE, 300)}\nhttp://localhost/tasks/1")

    sent = json.dumps(hook.gets().body, ensure_ascii=False).replace("\\\\", "")
    assert not re.search(r"<[!@]|@[\w&*]|<b>bold|\]\(|https://evil|allow_mentions|\\[rn]Bcc", sent), sent
    for words in ("channel", "everyone", ":smile:", "{{app_id}}", "http://localhost/tasks/1"):
        assert words in sent


def test_the_urls_reach_no_command_and_are_masked_in_its_output(monkeypatch):
    url = f"ntfy://{SECRET}"
    for name, value in {"Taskward_Notify": f"json://h {url}", "COPY": f"--to {url}"}.items():
        monkeypatch.setenv(name, value)

    passed_on = environment.inherited("http://127.0.0.1:1", "token")

    assert {"Taskward_Notify", "COPY"} <= os.environ.keys() - passed_on.keys()
    assert masked(f"found {url} there") == "found [masked] there"
