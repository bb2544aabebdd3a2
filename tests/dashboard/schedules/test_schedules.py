import pytest
from playwright.sync_api import expect

from harness.servers import ok, unique
from harness.waiting import until
from taskward.dashboard.actions.schedules import timing_of
from taskward.domain.refusals import Refusal
from tests.dashboard.controls import act, follow, form, go, press, refusal, shows, submit
from tests.dashboard.runs.reading import Page, signed_in, words
from tests.dashboard.schedules.scene import new_team, put, schedule_pages, trigger


def test_one_field_takes_an_interval_or_a_cron_line():
    for typed, seconds in {"15m": 900, " Every 6 Hours ": 21_600, "every day": 86_400, "30 s": 30}.items():
        assert timing_of(typed, "UTC") == {"everySeconds": seconds}
    for typed in ("0 2 * * *", "@daily", "0 8 * * mon"):
        assert timing_of(typed, "UTC") == {"cron": typed, "timezone": "UTC"}
    for typed in ("15ms", "2 months", "2am", "02:00", "90", "every night at two"):
        with pytest.raises(Refusal, match="or an interval"):
            timing_of(typed, "UTC")


def test_a_goal_is_scheduled_triggered_paused_and_deleted_from_a_phone(site, visit):
    team, name = new_team(site), unique("nightly")
    # The page's live refresh may come between the deletion and the way back to the list.
    refusals = ["status of 422", "status of 409", "status of 404"]
    page = visit(site, site.admin, tolerating=refusals, timezone_id="Asia/Tokyo")
    page.set_viewport_size({"width": 360, "height": 740})
    go(page, "Schedules")
    new = form(page, "Schedule the goal")
    for label, typed in {"Name": name, "When": "0 25 * * *", "What it must deliver": "Update it all"}.items():
        new.get_by_label(label, exact=True).fill(typed)
    new.get_by_role("radio", name=team).check()
    assert press(new, "Schedule the goal") == 422
    expect(refusal(new)).to_contain_text("“When” has the hour “25”")
    new.get_by_label("When", exact=True).fill("0 2 * * *")
    submit(new, "Schedule the goal")
    shows(page, "in Asia/Tokyo")
    shows(page, f"Nothing is standing by for {team}")

    act(page, "Trigger now")
    shows(page, "Nothing has taken this run yet")
    follow(page, name)
    expect(page.locator("#slots")).to_contain_text("Waiting to start")
    again = form(page, "Trigger now")
    assert press(again, "Trigger now") == 409
    expect(refusal(again)).to_contain_text("is still waiting")

    act(page, "Pause")
    assert ok(site.admin.get(f"/v1/schedules/{name}"))["paused"]
    act(page, "Delete the schedule")
    page.wait_for_url("**/schedules")
    assert site.admin.get(f"/v1/schedules/{name}").status_code == 404


def test_the_form_adds_a_task_and_never_replaces_a_schedule(site):
    name, reader = unique("triage"), signed_in(site)
    fields = {"name": name, "cron": "6 hours", "timezone": "UTC", "to": "*", "subject": "Label the issues"}

    def add(**more):
        return Page(reader, "/schedules").send("Schedule the task", **fields | more)

    assert "The recipient names" in words(add(to="nobody").text)
    assert add().headers["location"] == f"/schedules/{name}"
    assert "another schedule" in words(add(name=name.upper(), subject="Something else").text)
    made = ok(site.admin.get(f"/v1/schedules/{name}"))
    assert (made["everySeconds"], made["task"]["subject"]) == (21_600, "Label the issues")


def test_a_slot_and_its_task_link_to_each_other_and_skips_reach_the_first_page(site):
    name, reader = unique("triage"), signed_in(site)
    path = f"/schedules/{name}"
    put(site, name, cron=None, everySeconds=3600, task={"to": site.agent().name, "subject": "Label"})
    task = f"/tasks/{trigger(site, name)['taskId']}"
    for skips in (1, 2, 3):
        site.advance(3600)
        until(lambda: ok(site.admin.get(f"/v1{path}"))["skippedInARow"] == skips, "a skip")  # noqa: B023

    assert f'href="{task}"' in Page(reader, path).html
    assert f'href="{path}"' in Page(reader, task).html
    assert "skipped 3 times in a row" in Page(reader, "/").part(f"need-keeps_skipping-{name}")


def test_an_observer_only_looks(site):
    paths, watcher = schedule_pages(site), signed_in(site, site.agent(kind="observer"))
    for path in ["/schedules", *paths]:
        assert "Pause" in Page(signed_in(site), path).buttons
        assert set(Page(watcher, path).buttons) <= {"Copy"}

    csrf = watcher.get("/schedules").text.partition('name="csrf" value="')[2].partition('"')[0]
    name = paths[0].rpartition("/")[2]
    assert watcher.post("/do/delete-schedule", data={"csrf": csrf, "id": name}).status_code == 403
    ok(site.admin.get(f"/v1/schedules/{name}"))
