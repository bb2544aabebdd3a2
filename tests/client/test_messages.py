from taskward.client import calls
from tests.client.proxy import PASS


def test_a_wait_for_a_message_spans_long_polls(connect, server, proxy, planner, worker, monkeypatch):
    monkeypatch.setattr(calls, "LONGEST_POLL", 0.05)
    sender, reader = connect(server, planner), connect(proxy, worker)
    proxy.script = [PASS, PASS, lambda: sender.send_message(worker.name, "Hello", body="There")]

    (message,) = reader.list_messages(unread=True, sender=planner.name, wait=None)

    assert (message.sender, message.subject, message.body) == (planner.name, "Hello", "There")
    assert reader.mark_read(message.id).read_at
    assert list(reader.list_messages(unread=True, sender=planner.name)) == []
    assert sender.retract_message(message.id).body is None
