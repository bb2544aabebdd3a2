"""The reference pages list exactly what the code has."""

import json
import re
from pathlib import Path

import pytest

from taskward.engine.metrics import Metrics
from taskward.server.settings import Settings
from taskward.wire import AttentionKind, Code, EventType, ReceiptState, State

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "CONTRIBUTING.md", "SECURITY.md")]
PAGES += sorted(ROOT.glob("docs/*.md"))
OPENAPI = ROOT / "openapi/openapi.json"


def page(name):
    return (ROOT / "docs" / name).read_text()


def settings_rows():
    """The default that the manual gives, by variable."""
    text = page("settings.md") + page("limits.md")
    return dict(re.findall(r"^\| `(TASKWARD_\w+)` \|.*\| (.+) \|$", text, re.MULTILINE))


def test_the_settings_page_names_every_setting_and_no_other():
    of_the_server = {f"TASKWARD_{name.upper()}" for name in Settings.model_fields}

    assert settings_rows().keys() == of_the_server | {"TASKWARD_HOME", "TASKWARD_URL", "TASKWARD_TOKEN"}


def test_the_settings_page_gives_the_real_numeric_defaults():
    real = {
        f"TASKWARD_{name.upper()}": field.default
        for name, field in Settings.model_fields.items()
        if type(field.default) in (int, float)
    }

    assert real
    assert {name: float(settings_rows()[name].strip("`")) for name in real} == real


@pytest.mark.parametrize(
    ("row", "model", "field", "bound"),
    [
        ("Tasks in `dependsOn`", "NewTask", "dependsOn", "maxItems"),
        ("Other names and labels", "NewTask", "queue", "maxLength"),
        ("`maxAttempts`", "NewTask", "maxAttempts", "maximum"),
        ("Queues in one claim", "ClaimRequest", "queues", "maxItems"),
        ("Items in a batch", "ClaimRequest", "limit", "maximum"),
        ("A long poll's `wait`", "ClaimRequest", "wait", "maximum"),
        ("The lease of a claim, a turn", "ClaimRequest", "leaseSeconds", "maximum"),
        ("Members of a run", "NewRun", "members", "maxItems"),
        ("`maxTurns`", "NewRun", "maxTurns", "maximum"),
        ("A topic's title", "NewTopic", "title", "maxLength"),
        ("Tags of a topic", "NewTopic", "tags", "maxItems"),
        ("A post's `body`", "NewPost", "body", "maxLength"),
    ],
)
def test_the_limits_page_gives_the_bounds_of_the_contract(row, model, field, bound):
    schema = json.loads(OPENAPI.read_text())["components"]["schemas"][model]["properties"][field]
    (real,) = [each[bound] for each in schema.get("anyOf", [schema]) if bound in each]
    (stated,) = re.findall(rf"^\| {re.escape(row)}[^|]*\| (.+) \|$", page("limits.md"), re.MULTILINE)

    assert f"{real:,.0f}" in stated.split()


def test_the_api_page_lists_every_error_code_with_its_status():
    listed = set(re.findall(r"^\| (\d{3}) \| `(\w+)`", page("api.md"), re.MULTILINE))

    assert listed == {(str(code.status), code.value) for code in Code}


def test_the_api_page_lists_every_route():
    def shape(path):
        return re.sub(r"\{.*?\}", "{}", path)

    listed = re.findall(r"`(GET|POST|PUT|PATCH|DELETE) (/\S*)`", page("api.md"))
    paths = json.loads(OPENAPI.read_text())["paths"]

    assert {(method.lower(), shape(path)) for method, path in listed} == {
        (method, shape(path)) for path in paths for method in paths[path]
    }


def test_the_guide_lists_every_event_type():
    assert set(re.findall(r"^\| `([A-Z]+_[A-Z_]+)` \|", page("tasks.md"), re.MULTILINE)) == set(EventType)


def test_the_handoffs_page_lists_every_receipt_state_and_kind_of_attention():
    listed = set(re.findall(r"^\| `(\w+)` \|", page("handoffs.md"), re.MULTILINE))

    assert listed >= {*ReceiptState, *AttentionKind}


def test_the_operations_page_lists_every_metric():
    exposed = Metrics().render(dict.fromkeys(State, 0)).decode()
    names = set(re.findall(r"^# TYPE (taskward_\w+)(?<!_created) ", exposed, re.MULTILINE))

    assert set(re.findall(r"`(taskward_\w+)`", page("operations.md"))) == names


@pytest.mark.parametrize("file", [ROOT / "docs/tasks.md", OPENAPI], ids=lambda file: file.name)
def test_the_guide_and_the_contract_both_say_who_owns_a_task(file):
    assert "is server-owned" in file.read_text()
    assert "audience is not its owner" in file.read_text()


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_each_link_leads_to_a_file_and_a_heading(file):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_readme_leads_to_the_contents_and_they_lead_to_every_page():
    readme, contents = ROOT / "README.md", ROOT / "docs/README.md"

    def linked_from(file):
        return {(file.parent / path).resolve() for path in re.findall(r"\]\((\S+?)[)#]", file.read_text())}

    assert contents.resolve() in linked_from(readme)
    assert {file.resolve() for file in PAGES if file not in (readme, contents)} <= linked_from(contents)
