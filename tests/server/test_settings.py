import os

import pytest

from taskward.client.endpoint import Address, locate_token, under_runner
from taskward.home import Home
from taskward.runner import environment
from taskward.server.settings import BadSettings, Settings
from taskward.variables import read_task_id


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "localhost:9000", "http://hooks"])
def test_a_push_allowance_that_could_never_match_is_refused(monkeypatch, entry):
    monkeypatch.setenv("TASKWARD_PUSH_ALLOW", f"hooks.internal, ::1, 10.0.0.0/8, {entry}")
    with pytest.raises(BadSettings, match=f"TASKWARD_PUSH_ALLOW.*`{entry}` is no host name"):
        Settings.load()


CLEAN = {
    "DATABASE_URL": "sqlite:////nowhere/tasks.db",
    "ADMIN_TOKEN": "a" * 32,
    "PUBLIC_URL": "https://tasks.example.org",
    "A2A_DEDUPLICATE": "false",
    "PUSH_ALLOW": "hooks.internal",
    "OIDC_ISSUER": "https://login.example.com",
    "LOG_LEVEL": "debug",
    "LOG_FORMAT": "text",
    "HOME": "/nowhere/home",
    "URL": "https://tasks.example.org",
    "TOKEN": "tw_of_this_worker",
}


def as_read(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"TASKWARD_{name}", value)
    address = Address.locate()
    return Settings.load(), Home.locate(), address.url, locate_token(address), under_runner()


@pytest.mark.parametrize("saved", ["{}\r", " {} ", '"{}"', "'{}'\r", '\t" {}" \r\n'])
def test_every_variable_may_have_the_marks_of_an_env_file(monkeypatch, saved):
    clean = {name.upper(): "17" for name in Settings.model_fields} | CLEAN | {"RUN_ID": ""}
    marked = {name: saved.format(value) for name, value in clean.items()}

    assert as_read(monkeypatch, clean) == as_read(monkeypatch, marked)

    monkeypatch.setenv("COPY", f"Bearer {CLEAN['ADMIN_TOKEN']}")
    assert "COPY" not in environment.inherited("http://localhost", "own")


@pytest.mark.parametrize("blank", ["\r", " ", '""', "''\r"])
def test_a_variable_with_only_such_marks_is_unset(monkeypatch, blank):
    names = [name.upper() for name in Settings.model_fields] + ["HOME", "URL"]
    monkeypatch.setenv("TASKWARD_TOKEN", "tw_token")
    monkeypatch.setenv("XDG_DATA_HOME", "/nowhere")

    assert as_read(monkeypatch, dict.fromkeys(names, "")) == as_read(monkeypatch, dict.fromkeys(names, blank))


def test_data_under_a_name_with_such_marks_is_still_found(monkeypatch, tmp_path):
    (home := tmp_path / "home\r").mkdir()
    (file := tmp_path / "tasks.db\r").touch()
    monkeypatch.setenv("TASKWARD_HOME", str(home))
    monkeypatch.setenv("TASKWARD_DATABASE_URL", f"sqlite:///{file}")

    assert (Home.locate().path, Settings.load().open_database().dialect.file) == (home, file)


@pytest.mark.parametrize("task_id", ["", '"m-17"', " m 17 "])
def test_a_task_id_loses_only_the_end_of_its_line(monkeypatch, task_id):
    monkeypatch.setenv("TASKWARD_TASK_ID", f"{task_id}\r")
    assert read_task_id() == task_id


def test_a_refused_value_is_shown_with_its_invisible_characters(monkeypatch):
    monkeypatch.setenv("TASKWARD_LOG_LEVEL", "info\u200b")
    with pytest.raises(BadSettings, match=r"TASKWARD_LOG_LEVEL.*'info\\u200b'"):
        Settings.load()


def test_a_misspelt_setting_is_named_with_the_right_one(monkeypatch):
    names = ("DB_URL", "RETENTION", "RATE_LIMIT", "HOME", "URL", "TOKEN", "OUTAGE_SECONDS", "SERVICE_HOST")
    monkeypatch.setattr(os, "environ", {f"TASKWARD_{name}": "1" for name in names})
    assert Settings.misspelt() == {
        "TASKWARD_DB_URL": "TASKWARD_DATABASE_URL",
        "TASKWARD_RETENTION": "TASKWARD_RETENTION_DAYS",
    }
