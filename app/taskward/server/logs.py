"""Structured logs on standard error. They never hold a token or a task's content."""

import io
import logging
import sys
import traceback
from contextlib import suppress
from typing import Any, TextIO, cast

import structlog
from structlog.typing import EventDict, Processor

from taskward.engine.workspaces.current import WORKSPACE
from taskward.wire.workspaces.names import DEFAULT


class _BestEffortStderr(io.TextIOBase):
    """Writes to standard error and ignores failures, so that a full disk does not crash the caller."""

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()
        return len(text)


def configure(level: str, style: str | None) -> None:
    as_text = style == "text" or (style is None and sys.stderr.isatty())
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
        if as_text
        else structlog.processors.JSONRenderer()
    )
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _name_workspace,
        _describe_exception,
    ]
    stream = cast(TextIO, _BestEffortStderr())
    structlog.configure(
        processors=[*steps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )
    # Libraries log through the standard module. Their warnings join the same stream, in the same form.
    handler = logging.StreamHandler(stream)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=steps))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _name_workspace(logger: Any, method: str, line: EventDict) -> EventDict:
    if (workspace := WORKSPACE.get()) != DEFAULT:
        line.setdefault("workspace", workspace)
    return line


def _describe_exception(logger: Any, method: str, line: EventDict) -> EventDict:
    """An exception's type and stack, but not its message, which may quote what a caller sent."""
    error = line.pop("exc_info", None)
    if error is True:
        error = sys.exception()
    elif isinstance(error, tuple):
        error = error[1]
    if isinstance(error, BaseException):
        line["error"] = f"{type(error).__module__}.{type(error).__qualname__}"
        line["stack"] = [
            f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)
        ]
    return line
