"""Every page, empty and after a night's work, as it meets a screen reader, a keyboard and a phone."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.programs import Missing
from harness.servers import Server
from tests.dashboard.schedules.scene import schedule_pages
from tests.support.browser import sign_in
from tests.support.scenes import Night
from tests.support.team_night import TeamNight

AXE = Path(__file__).with_name("axe") / "node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
LISTS = ["/", "/tasks", "/runs", "/schedules", "/agents", "/boards", "/cost"]
VISUAL_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "target-size"]

UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERHANG = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
VIOLATIONS = """async options => {
    const {violations} = await axe.run({preload: false, resultTypes: ['violations'], ...options});
    return violations.map(each => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`);
}"""
WATCH_FOCUS = """() => {
    const controls = [...document.querySelectorAll('a[href], button, input, select, textarea, summary')];
    // A drawing is one stop, and the arrow keys move within it.
    const stops = controls.filter(each => each.checkVisibility() && !each.disabled && each.tabIndex >= 0);
    window.unreached = new Set(stops);
    document.addEventListener('focusin', ({target}) => {
        const {outlineStyle, outlineWidth} = getComputedStyle(target);
        const box = target.getBoundingClientRect();
        const ringed = outlineStyle !== 'none' && parseFloat(outlineWidth) >= 2;
        if (ringed && box.width > 1 && box.height > 1) unreached.delete(target);
    });
    // Boxes that scroll take the focus too.
    return unreached.size + document.querySelectorAll('[tabindex="0"]').length;
}"""


@pytest.fixture(scope="module")
def axe():
    if not AXE.exists():
        raise Missing("axe-core (`make test` gets it with npm)")
    return AXE.read_text()


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("night")) as server:
        night = Night(server)
        yield night, TeamNight(server, size=8)


def paths_of(night, team):
    """One of each kind of page, with what is hardest to show."""
    runs, tasks = night.runs | team.runs, night.tasks | team.tasks
    return [
        *LISTS,
        *schedule_pages(night.server),
        *(f"/tasks/{tasks[name]}" for name in ("plan", "stopping", "completed", "broken", "landed")),
        f"/tasks/{tasks['live']}/transcript",
        f"/texts/task/{tasks['landed']}?at=output",
        *(f"/runs/{runs[name]}" for name in ("exported", "troubled", "at_budget", "failed")),
        f"/runs/{runs['exported']}/changes",
        *(f"/runs/{runs['troubled']}/{tab}" for tab in ("tasks", "graph", "timeline", "turns")),
        f"/boards?q=total&taskKey={night.task_key.replace('#', '%23')}",
        f"/boards/{night.board}",
        f"/topics/{night.topic}",
    ]


def faults_at(page, path, axe):
    assert page.goto(path).status == 200, path
    page.evaluate(UNFOLD)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    page.evaluate(axe)
    # Only colours and sizes differ in the second view.
    for viewport, scheme, rules in [(DESKTOP, "light", {}), (PHONE, "dark", {"runOnly": VISUAL_RULES})]:
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        yield from (f"{path}, {scheme}: {each}" for each in page.evaluate(VIOLATIONS, rules))
        if page.evaluate(OVERHANG) > 0:
            yield f"{path} scrolls sideways at {viewport['width']} px"


@pytest.mark.timeout(300)
def test_axe_finds_nothing_and_no_page_scrolls_sideways_after_a_night(axe, night, visit):
    page = visit(night[0].server, night[0].admin)

    assert [fault for path in paths_of(*night) for fault in faults_at(page, path, axe)] == []


def test_axe_finds_nothing_on_a_new_server(axe, start_server, visit):
    page = visit(server := start_server())
    found = list(faults_at(page, "/sign-in", axe))
    sign_in(page, server.admin.token)

    assert found + [fault for path in LISTS for fault in faults_at(page, path, axe)] == []


def test_the_tab_key_reaches_every_control_and_shows_where_it_is(night, visit):
    (scene, team), page = night, visit(night[0].server, night[0].admin)
    run = f"/runs/{team.runs['troubled']}"
    for path in (run, f"{run}/graph", f"{run}/changes", f"/tasks/{scene.tasks['stopping']}", "/boards"):
        page.goto(path)
        page.evaluate(UNFOLD)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        stops = page.evaluate(WATCH_FOCUS)
        assert stops > 0
        for _ in range(stops + 2):
            page.keyboard.press("Tab")
        assert page.evaluate("[...unreached].map(each => each.outerHTML)") == [], path


def test_an_output_of_4_mib_stays_readable(night, visit):
    scene, _ = night
    task, page = scene.large_output(), visit(scene.server, scene.admin)
    assert len(page.goto(f"/tasks/{task}").body()) < 256 * 1024
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        assert page.evaluate(OVERHANG) == 0
        assert page.evaluate("document.documentElement.scrollHeight") < 8 * viewport["height"]
    assert "xxxxxxxx" in page.locator("main").inner_text()
