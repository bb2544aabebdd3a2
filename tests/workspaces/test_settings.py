"""Variables with a workspace's suffix."""

import os
from datetime import timedelta

import pytest

from taskward.runner import environment
from taskward.runner.transcripts.masking import masked
from taskward.server.settings import BadSettings, Settings

SECRET = "json://127.0.0.1/s3cr3tw0rd"
PROVIDER = {
    "OIDC_ISSUER": "https://login.example.com",
    "OIDC_CLIENT_ID": "id",
    "OIDC_CLIENT_SECRET": "secret",
}


@pytest.fixture
def load(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("TASKWARD_")]:
        monkeypatch.delenv(name)

    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"TASKWARD_{name}", value)
        return Settings.load()

    return load


def test_only_the_plain_retention_passes_to_a_workspace(load):
    settings = load(
        **PROVIDER,
        RETENTION_DAYS="30",
        retention_days__team__a="'2'\r",
        RETENTION_DAYS__EMPTY="",
        NOTIFY=SECRET,
        OIDC_OPERATORS="Platform",
        OIDC_OBSERVERS__B="Staff",
    )
    kept = [settings.schedule(name).retention for name in ("default", "team--a", "empty", "b", "other")]
    assert kept == [timedelta(days) for days in (30, 2, 30, 30, 30)]
    assert list(settings.receivers()) == ["default"]
    assert settings.sign_on().workspaces == ["default", "b"]
    assert not settings.sign_on().lists_of("b").operators.groups


def test_default_may_have_a_retention_that_no_other_gets(load):
    settings = load(RETENTION_DAYS__DEFAULT="7")
    assert (settings.schedule().retention, settings.schedule("a").retention) == (timedelta(7), None)


@pytest.mark.parametrize(
    ("name", "value"),
    [("RETENTION_DAYS", "0"), ("OIDC_OPERATORS", "*@example.com"), ("NOTIFY", "nosuch://s3cr3tw0rd")],
)
def test_a_bad_value_is_refused_by_its_variables_name(load, name, value):
    with pytest.raises(BadSettings, match=f"^TASKWARD_{name}__TEAM_A: ") as refusal:
        load(**{f"{name}__TEAM_A": value}).receivers()
    assert "s3cr3t" not in str(refusal.value)


def test_a_suffix_that_does_nothing_gets_a_warning(load):
    names = ("NOTIFY__A", "NOTIFY__", "NOTIFY__B", "NOTIFI__A", "RATE_LIMIT__A")
    settings = load(**dict.fromkeys(names, SECRET))
    assert settings.misspelt() == {"TASKWARD_NOTIFI__A": "TASKWARD_NOTIFY"}
    assert list(settings.idle_suffixes(["a"])) == [
        "TASKWARD_NOTIFY__ is ignored, since no workspace can have that name.",
        "TASKWARD_NOTIFY__B names no workspace. It applies once `b` is created.",
        "TASKWARD_RATE_LIMIT__A is ignored, since TASKWARD_RATE_LIMIT can't be set for one workspace.",
    ]


def test_no_command_gets_a_workspaces_urls_or_lists(load, monkeypatch):
    load(**PROVIDER, notify__b=SECRET, OIDC_OPERATORS__B="Platform")
    monkeypatch.setenv("COPY", f"--to {SECRET}")

    assert [name for name in environment.inherited("http://localhost", "own") if "TASKWARD" in name] == [
        "TASKWARD_URL"
    ]
    assert "COPY" not in environment.inherited("http://localhost", "own")
    assert masked(f"sent to {SECRET}.") == "sent to [masked]."
