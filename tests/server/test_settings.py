import pytest

from taskward.server.settings import BadSettings, Settings


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "localhost:9000", "http://hooks"])
def test_a_push_allowance_that_could_never_match_is_refused(monkeypatch, entry):
    monkeypatch.setenv("TASKWARD_PUSH_ALLOW", f"hooks.internal, ::1, 10.0.0.0/8, {entry}")
    with pytest.raises(BadSettings, match=f"TASKWARD_PUSH_ALLOW.*`{entry}` is no host name"):
        Settings.load()
