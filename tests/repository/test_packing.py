import pytest

from taskward.repository.idempotency.packing import packed, unpacked
from taskward.storage.values import json_text


@pytest.mark.only("sqlite")
def test_a_small_task_packs_to_half_and_comes_back_whole_whatever_its_text(world):
    plain = json_text(world.send())
    assert len(packed(plain)) < len(plain) / 2

    for subject in "".join(map(chr, range(32))), plain, plain * 100:
        text = json_text(world.send(subject=subject, input={"attempt": 1, "notBefore": None}))
        assert unpacked(packed(text)) == text


def test_each_sign_keeps_its_meaning():
    assert unpacked("\x01\x02\x03\x04\x05\x06") == (
        ',"queue":"default","priority":"normal","contextId":null,"expiresAt":null,"runId":null,"dependsOn":[]'
        ',"requiresPlan":false,"maxAttempts":1,"acceptLateRelease":false,"sentAt":'
        ',"taskAssignmentAuthority":"memory-core.v1","lastModifiedAt":,"awaitingPickup":false,"message":null'
        ',"data":null,"needsHuman":false,"reason":null,"output":,"attempt":1,"notBefore":null'
        ',"replacesTaskId":null,"replacedBy":null,"blockedBy":[],"handoffId":null,"removedFromScope":false'
        ',"plan":null,"approved":null,"handoffReason":null,"landing":null,"unchanged":false,"stops":0,"usage":'
    )
