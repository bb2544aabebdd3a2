import json

from tests.support.receivers import Receiver


def test_each_url_is_tried_and_a_server_that_lacks_them_is_named(taskward, monkeypatch):
    assert "TASKWARD_NOTIFY is not set" in taskward("notify", "test").error(2)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("TASKWARD_NOTIFY", "json://127.0.0.1/ s3cr3t")
    assert "URL 2 does not begin with a service" in taskward("notify", "test").error(2)

    with Receiver() as down, Receiver().open() as well:
        urls = [f"json://127.0.0.1:{each.port}/s3cr3t" for each in (down, well)]
        monkeypatch.setenv("TASKWARD_NOTIFY", " ".join(urls))
        tried = taskward("notify", "test")
        monkeypatch.setenv("TASKWARD_NOTIFY", urls[1])
        alone = taskward("notify", "test", "--json").ok()

    assert tried.status == 4
    assert sorted(tried.out.splitlines()) == [
        "URL 1 (JSON) failed: it refused the connection.",
        "URL 2 (JSON) took it.",
    ]
    assert "was started without URL 1 (JSON), URL 2 (JSON)" in tried.err
    assert "s3cr3t" not in tried.err
    assert json.loads(alone) == [{"position": 1, "service": "JSON", "sent": True, "cause": None}]
    assert [each["title"] for each in well.accepted] == ["Taskward: a test"] * 2
