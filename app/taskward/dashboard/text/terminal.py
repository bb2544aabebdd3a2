"""A program's output, with its colours as classes and without its other control sequences."""

import re
from itertools import groupby
from typing import TYPE_CHECKING

from taskward.dashboard.text.characters import escaped
from taskward.dashboard.text.effort import Effort
from taskward.wire.text.readable import readable

if TYPE_CHECKING:
    from rich.style import Style

_COLOUR = re.compile(r"(\x1b\[[0-9;:]{0,60}m)")
_HARMLESS = re.compile(r"\x1b\[[0-9;:]{0,60}m|\x1b\[[012]?K|\x1b\(B")
_REDRAWS = re.compile(r"\r|\x1b\[[012]?[KG]")
# grep and gcc erase the rest of the line after each colour, which changes nothing.
_ERASE_AFTER_COLOUR = re.compile(r"(?<=m)\x1b\[K")
_NOT_A_COLOUR = re.compile(
    r"\x1b(?!\[[0-9;:]{0,60}m)"
    r"(?:\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?|[\x07\x0e\x0f]"
)
_HUES = (None, "red", "green", "yellow", "blue", "magenta", "cyan", None)
_GREY = 8


def uncoloured(text: str) -> str:
    """Keeps every word. What a carriage return would overwrite gets a line of its own."""
    return _with_plain_line_ends(_HARMLESS.sub("", text))


def plain(text: str, *, exact: bool) -> str:
    return uncoloured(text) if exact else _COLOUR.sub("", _as_drawn(text))


def html(text: str, effort: Effort, *, exact: bool) -> str:
    """With `exact`, nothing is overwritten, and a sequence that could hold words is spelled out."""
    from rich.ansi import AnsiDecoder

    decoder, spans, classes = AnsiDecoder(), [], ""
    for number, part in enumerate(_COLOUR.split(text if exact else _as_drawn(text))):
        effort.check()
        if number % 2:
            decoder.decode_line(part)
            classes = _classes(decoder.style)
        elif part:
            spans.append((classes, uncoloured(part) if exact else part))
    return "".join(
        _span(classes, "".join(part for _, part in same)) for classes, same in groupby(spans, lambda s: s[0])
    )


def _span(classes: str, text: str) -> str:
    return f'<span class="{classes}">{escaped(text)}</span>' if classes else escaped(text)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _as_drawn(text: str) -> str:
    """What a terminal would be left showing. Colour codes are the only sequences that remain."""
    if "\x1b" not in text and "\r" not in text and "\b" not in text:
        return text
    return "\n".join(map(_drawn_line, text.split("\n")))


def _drawn_line(line: str) -> str:
    line = line.rstrip("\r")
    if "\r" not in line:
        line = _ERASE_AFTER_COLOUR.sub("", line)
    if _REDRAWS.search(line):
        # This line loses its colours, but the next must start with those that it left.
        line = readable(line).rstrip("\r") + "".join(_COLOUR.findall(line))
    line = _NOT_A_COLOUR.sub("", line)
    if "\b" not in line:
        return line
    kept: list[str] = []
    for character in _COLOUR.sub("", line):
        if character != "\b":
            kept.append(character)
        elif kept:
            kept.pop()
    return "".join(kept + _COLOUR.findall(line))


def _classes(style: "Style") -> str:
    """A background becomes bold text of its colour, so that output can neither hide nor draw a badge."""
    from rich.color import ColorSystem

    own, behind = (
        colour.downgrade(ColorSystem.STANDARD).number or 0 if colour else 0
        for colour in (style.color, style.bgcolor)
    )
    names = (
        _HUES[behind % 8] or _HUES[own % 8] or ((style.dim or own == _GREY) and "dim"),
        (style.bold or style.reverse or _HUES[behind % 8]) and "bold",
        style.italic and "italic",
    )
    return " ".join(f"t-{name}" for name in names if name)
