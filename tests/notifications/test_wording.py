from datetime import UTC, datetime

import pytest

from taskward.domain.notifications import wording
from taskward.domain.runs.run import Need
from taskward.wire import Attention, AttentionKind, AttentionReason, Outcome

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def sentence(kind, reason=None):
    receipt = "receipt" if reason is AttentionReason.STOP_UNCONFIRMED else None
    kind = AttentionKind.RECEIPT if receipt else kind
    return wording.of_item(Attention(kind, "t", "r", receipt, None, NOW, reason), None, None, None).text


def test_every_kind_and_reason_has_a_sentence_of_its_own():
    # Runs and schedules always come with a reason.
    said = [sentence(kind) for kind in AttentionKind if kind not in ("run", "schedule")]
    said += [sentence(AttentionKind.STALLED, reason) for reason in AttentionReason]

    assert [each for each in said if each.startswith("Something needs you")] == []
    assert set(wording._BY_NEED) == set(Need)


def test_a_kind_that_has_no_sentence_is_still_sent():
    assert sentence("disk_full") == "Something needs you: disk full."
    assert sentence(AttentionKind.STALLED, "disk_full") == "Something needs you: disk full."


def test_a_schedule_links_to_its_page():
    about = {"reason": AttentionReason.CANNOT_FIRE, "schedule": "nightly"}
    item = Attention(AttentionKind.SCHEDULE, None, None, None, None, NOW, **about)

    assert wording.of_item(item, None, None, None) == (
        "The schedule nightly cannot fire.",
        ("schedules", "nightly"),
    )


def test_titles():
    assert wording.title(1, 0, None) == "Taskward: 1 thing needs you"
    assert wording.title(0, 1, Outcome.FAILED) == "Taskward: a run failed"
    assert wording.title(1200, 2, None) == "Taskward: 2 runs have closed, and 1,200 things need you"


@pytest.mark.parametrize("room", [120, 750, 3000])
@pytest.mark.parametrize("text", ["Short.", "語" * 500], ids=["short", "long"])
def test_a_body_fits_its_room_keeps_its_links_and_counts_the_rest(text, room):
    body = wording.body([(text, "http://h/tasks/1")] * 20, 5000, "http://h/", room)

    shown = body.count("\nhttp://h/tasks/1\n")
    assert len(body.encode()) <= room
    assert shown >= 1
    assert body.endswith(f"And {5000 - shown:,} more.\nhttp://h/")


def test_ordinary_text_is_left_as_it_is():
    assert wording.plain(text := "Is a < b, or x[0] <= 3 @ noon? Use `make`.", 80) == text
    assert wording.plain("a\x1b[31m\n" + "b" * 10**6, 5) == "a bbb…"
