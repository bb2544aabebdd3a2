import pytest

from taskward.runner import environment
from taskward.server.settings import BadSettings, Settings

SECRET = "a-secret-of-the-client"
WHOLE = {
    "ISSUER": "https://login.example.com/realms/Staff",
    "CLIENT_ID": "taskward",
    "CLIENT_SECRET": SECRET,
    "OBSERVERS": "staff",
}


@pytest.fixture
def load(monkeypatch):
    def load(**changes):
        for name, value in (WHOLE | changes).items():
            monkeypatch.setenv(f"TASKWARD_OIDC_{name}", value)
        return Settings.load()

    return load


@pytest.mark.parametrize(
    "typed",
    [
        "https://login.example.com/realms/Staff/",
        "HTTPS://Login.Example.com:443/realms/Staff",
        "https://login.example.com/realms/Staff/.well-known/openid-configuration",
    ],
)
def test_an_issuer_has_one_spelling(load, typed):
    assert load(ISSUER=typed).sign_on().issuer == WHOLE["ISSUER"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ISSUER": "login.example.com"}, "ISSUER.*must be the provider's URL"),
        ({"ISSUER": "https://login.example.com:port"}, "ISSUER.*must be the provider's URL"),
        ({"ISSUER": "http://login.example.com"}, "ISSUER.*must start with https://"),
        ({"ISSUER": "http://localhost.example.com"}, "ISSUER.*must start with https://"),
        ({"ISSUER": f"https://taskward:{SECRET}@login.example.com"}, "ISSUER.*a password"),
        ({"ISSUER": "https://login.example.com/{tenant}/v2.0"}, "ISSUER.*placeholder"),
        ({"ISSUER": "https://login.microsoftonline.com/common/v2.0"}, "ISSUER.*your own tenant"),
        ({"OPERATORS": "*@example.com"}, "OPERATORS.*pattern"),
        ({"ISSUER": ""}, "also needs TASKWARD_OIDC_ISSUER.$"),
        (
            {"CLIENT_ID": "", "CLIENT_SECRET": '""'},
            "needs TASKWARD_OIDC_CLIENT_ID, and TASKWARD_OIDC_CLIENT_S",
        ),
        ({"OBSERVERS": " , "}, "needs someone in TASKWARD_OIDC_OPERATORS"),
    ],
)
def test_a_bad_or_partial_set_up_is_refused_with_its_cause(load, changes, cause):
    with pytest.raises(BadSettings, match=cause) as refusal:
        load(**changes)
    assert SECRET not in str(refusal.value)


def test_it_is_off_until_it_is_set_up(load):
    assert load(**dict.fromkeys(WHOLE, "")).sign_on() is None


def test_the_secret_is_in_no_description_and_no_commands_environment(load, monkeypatch):
    settings = load(CLIENT_SECRET=f'"{SECRET}"\r')
    monkeypatch.setenv("COPY", f"--secret {SECRET}")

    inherited = environment.inherited("http://localhost", "own")

    assert SECRET not in f"{settings!r} {settings.sign_on()!r} {inherited}"
    assert [name for name in inherited if "OIDC" in name] == []
