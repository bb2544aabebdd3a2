"""Where things go in the graph, the timeline and the chart. The templates draw them, and escape all text."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from taskward import wire
from taskward.services.overview import Activity, RunStory
from taskward.wire import State

NODE_WIDTH, NODE_HEIGHT = 208, 52
_COLUMN, _ROW, _TALLEST = 248, 64, 12
WIDTH, LABELS, BAR = 960, 130, 20
_TRACK, _MOST_TRACKS, _AXIS = 26, 6, 26
CHART_HEIGHT = 120


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    kind: str
    subject: Any = None


@dataclass
class Drawing:
    width: float
    height: float
    boxes: list[Box] = field(default_factory=list)
    # SVG paths, and texts with their places.
    paths: list[str] = field(default_factory=list)
    labels: list[tuple[float, float, str]] = field(default_factory=list)
    ticks: list[tuple[float, str]] = field(default_factory=list)


def graph(tasks: list[wire.ObservedTask]) -> Drawing:
    """A node for each chain, as its last attempt, to the right of all that it depends on."""
    last = {task.id: task for task in tasks}
    for task in reversed(tasks):
        last[task.id] = last.get(task.replaced_by or "", task)
    depth: dict[str, int] = {}
    # A task can depend only on what was sent before its first attempt.
    for task in tasks:
        before = (depth.get(last[each].id, 0) + 1 for each in task.depends_on if each in last)
        depth.setdefault(last[task.id].id, max(before, default=0))
    levels = defaultdict(list)
    for task_id, level in depth.items():
        levels[level].append(last[task_id])
    nodes, column = {}, 0
    for level in sorted(levels):
        for number, task in enumerate(levels[level]):
            x, y = (column + number // _TALLEST) * _COLUMN + 2, number % _TALLEST * _ROW + 2
            nodes[task.id] = Box(x, y, NODE_WIDTH, NODE_HEIGHT, task.state.value, task)
        column += -(-len(levels[level]) // _TALLEST)
    drawing = Drawing(
        column * _COLUMN - 36, max((box.y for box in nodes.values()), default=0) + _ROW - 8, [*nodes.values()]
    )
    for node in nodes.values():
        for source in (nodes[last[each].id] for each in node.subject.depends_on if each in last):
            x1, y1, y2 = source.x + NODE_WIDTH, source.y + NODE_HEIGHT / 2, node.y + NODE_HEIGHT / 2
            drawing.paths.append(f"M{x1} {y1}C{x1 + 24} {y1} {node.x - 24} {y2} {node.x} {y2}")
    return drawing


def timeline(story: RunStory, now: datetime) -> Drawing:
    """A lane for each agent. A stop follows its task's bar, and a line spans the gap to the replacement."""
    run = story.run
    start, end = run.created_at, run.closed_at or now
    length = max(end - start, timedelta(seconds=1))

    def at(moment: datetime | None) -> float:
        return round(LABELS + (WIDTH - LABELS - 8) * min(1, max(0, ((moment or end) - start) / length)), 1)

    stops = {r.task_id: r for r in story.receipts if r.holder and r.released_at != r.requested_at}
    bars: dict[str, list[tuple[datetime, datetime | None, str, Any]]] = defaultdict(list)
    for turn in story.turns:
        bars[run.coordinator].append((turn.started_at, turn.ended_at, "turn", turn))
    for spell in story.spells:
        bars[spell.agent].append((spell.start, spell.end, spell.task.state.value, spell.task))
    for receipt in stops.values():
        over = receipt.released_at or (
            receipt.resolution.at if receipt.resolution and not receipt.open else None
        )
        bars[str(receipt.holder)].append((receipt.requested_at, over, "stopping", receipt))

    drawing = Drawing(WIDTH, _AXIS)
    for name in (run.coordinator, *run.members):
        tracks: list[float] = []
        for begin, finish, kind, subject in sorted(bars[name], key=lambda bar: bar[0]):
            x = at(begin)
            track = (
                next((number for number, free in enumerate(tracks) if free <= x), len(tracks)) % _MOST_TRACKS
            )
            tracks[track : track + 1] = [at(finish)]
            y = drawing.height + 5 + track * _TRACK
            drawing.boxes.append(Box(x, y, max(2, round(at(finish) - x, 1)), BAR, kind, subject))
        drawing.labels.append((0, drawing.height, name))
        drawing.height += max(1, len(tracks)) * _TRACK + 6
    held = [box for box in drawing.boxes if isinstance(box.subject, wire.ObservedTask)]
    firsts = {box.subject.id: box for box in reversed(held)}
    for old in {box.subject.id: box for box in held}.values():
        if new := firsts.get(old.subject.replaced_by):
            drawing.paths.append(f"M{old.x + old.width} {old.y + BAR / 2}H{new.x}V{new.y + BAR / 2}")
    form = (
        "%H:%M:%S"
        if length < timedelta(hours=1)
        else "%H:%M"
        if length < timedelta(days=1)
        else "%d %b %H:%M"
    )
    drawing.ticks = [
        (at(moment), f"{moment:{form}}") for moment in (start + length * n / 5 for n in range(5))
    ]
    return drawing


def chart(activity: Activity) -> Drawing:
    """Tasks that ended in each hour: completed, then failed, then the rest, stacked."""
    tallest = max(1, *(sum(counts.values()) for _, counts in activity.hours))
    drawing, step = Drawing(WIDTH, CHART_HEIGHT + 24), (WIDTH - 48) / len(activity.hours)
    for number, (hour, counts) in enumerate(activity.hours):
        x, y = 48 + number * step, float(CHART_HEIGHT)
        parts = {"Completed": counts[State.COMPLETED], "Failed": counts[State.FAILED] + counts[State.EXPIRED]}
        for kind, count in (parts | {"Canceled": sum(counts.values()) - sum(parts.values())}).items():
            if count:
                height = max(1, round((CHART_HEIGHT - 12) * count / tallest, 1))
                drawing.boxes.append(Box(x, y := y - height, step - 6, height, kind, (hour, count)))
        if number % 4 == 0:
            drawing.ticks.append((x, f"{hour:%H:%M}"))
    drawing.labels = [(0, 16, f"{tallest:,}"), (0, CHART_HEIGHT, "0")]
    return drawing
