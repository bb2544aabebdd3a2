"""OpenTelemetry's standard variables. The SDK would go on after a bad value, so they are checked here."""

import logging
import os
import re
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from taskward.variables import BadVariable, read_variable
from taskward.wire.traces.spans import Sampler

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

_OTLP, _OTLP_TRACES = "OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_"
_PROTOCOL = "http/protobuf"
_OTHER_PROTOCOLS = ("grpc", "http/json")
_FILES = ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
_RATIOS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}
_PARENT_BASED = "parentbased_"
# The SDK drops a header that doesn't match, and logs it with its secret.
_HEADER = re.compile(r"[\w.-]+ *= *([ !#-+\--:<-\[\]-~]*)", re.ASCII)
_OR_TURN_OFF = "If it is meant for another program, set OTEL_TRACES_EXPORTER=none."

log = logging.getLogger("taskward.traces")


@dataclass(frozen=True)
class TraceSettings:
    endpoint: str = field(repr=False)
    sampler: Sampler = field(default_factory=Sampler)

    @classmethod
    def load(cls) -> "TraceSettings | None":
        """None if traces are off."""
        if not _is_on():
            return None
        _unwrap_variables()
        if cause := _for_another_program():
            log.warning("Taskward sends no traces: %s To hide this, set OTEL_TRACES_EXPORTER=none.", cause)
            return None
        if (name := _in_force("PROTOCOL")) and read_variable(name).lower() != _PROTOCOL:
            raise BadVariable(f"{name} is {read_variable(name)!a}, which is no protocol. Use {_PROTOCOL}.")
        _check_headers()
        for name in filter(None, map(_in_force, _FILES)):
            if not os.path.isfile(path := os.path.abspath(read_variable(name))):
                raise BadVariable(f"{name} names {path}, which is no file.")
            # The processes that `up` starts work in other folders.
            os.environ[name] = path
        return cls(_endpoint(), _sampler())


def exporting(
    settings: TraceSettings | None, service: str = "taskward"
) -> AbstractContextManager["Exporter | None"]:
    """Only this imports the SDK. `service` is the name to give unless OTEL_SERVICE_NAME has another."""
    if settings is None:
        return nullcontext()
    from taskward.traces.exporter import Exporter

    return closing(Exporter(settings, service))


def _for_another_program() -> str | None:
    """An agent CLI reads the same variables, so what is valid for it must not keep Taskward from starting."""
    if "otlp" not in _exporters():
        return f"OTEL_TRACES_EXPORTER is {read_variable('OTEL_TRACES_EXPORTER')!a}, and it has only `otlp`."
    if (name := _in_force("PROTOCOL")) and read_variable(name).lower() in _OTHER_PROTOCOLS:
        return (
            f"{name} is {read_variable(name)!a}, and it speaks only {_PROTOCOL}. Set {_OTLP_TRACES}PROTOCOL "
            f"to that, and {_OTLP_TRACES}ENDPOINT to a URL such as http://collector:4318/v1/traces."
        )
    return None


def _is_on() -> bool:
    disabled = read_variable("OTEL_SDK_DISABLED").lower() == "true" or "none" in _exporters()
    return _in_force("ENDPOINT") is not None and not disabled


def _exporters() -> list[str]:
    return read_variable("OTEL_TRACES_EXPORTER").lower().replace(",", " ").split() or ["otlp"]


def _in_force(option: str) -> str | None:
    """The variable that sets an option: the one for traces, or else the one for every signal."""
    return next((name for name in (_OTLP_TRACES + option, _OTLP + option) if read_variable(name)), None)


def _unwrap_variables() -> None:
    """The SDK reads the environment itself, and would take quotes and a CR for part of a value."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        os.environ[name] = read_variable(name)


def _endpoint() -> str:
    name = str(_in_force("ENDPOINT"))
    url, is_whole = read_variable(name), name.startswith(_OTLP_TRACES)
    if fault := _endpoint_fault(url, is_whole=is_whole):
        example = "http://collector:4318/v1/traces" if is_whole else "http://collector:4318"
        raise BadVariable(f"{name} {fault}. Write it like {example}. {_OR_TURN_OFF}")
    return url if is_whole else f"{url.rstrip('/')}/v1/traces"


def _endpoint_fault(url: str, *, is_whole: bool) -> str | None:
    if not url.lower().startswith(("http://", "https://")):
        return "must start with http:// or https://"
    if not url.isprintable() or " " in url:
        return "holds a space or a control character"
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.username is not None:
            return f"holds a user or a password, which belong in {_OTLP}HEADERS"
        if not is_whole and (parts.path.rstrip("/").endswith("/v1/traces") or "?" in url or "#" in url):
            return f"gets /v1/traces added to it, so a whole URL belongs in {_OTLP_TRACES}ENDPOINT"
        if parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return None
    return "has no valid host and port"


def _check_headers() -> None:
    if (name := _in_force("HEADERS")) is None:
        return
    for number, header in enumerate(map(str.strip, read_variable(name).split(",")), 1):
        found = _HEADER.fullmatch(header)
        if header and not (found and (sent := unquote(found[1])).isascii() and sent.isprintable()):
            raise BadVariable(
                f"Header {number} in {name} is not `name=value` in plain ASCII. Write it like "
                "`authorization=Bearer%20KEY,team=shop`, and percent-encode any quote, comma or semicolon."
            )


def _sampler() -> Sampler:
    name = read_variable("OTEL_TRACES_SAMPLER").lower() or "parentbased_always_on"
    if (rule := name.removeprefix(_PARENT_BASED)) not in _RATIOS:
        raise BadVariable(
            f"OTEL_TRACES_SAMPLER is {name!a}. Use one of {', '.join(_RATIOS)}, "
            f"with or without `{_PARENT_BASED}` before it."
        )
    ratio = _RATIOS[rule]
    return Sampler(_given_ratio() if ratio is None else ratio, follows_parent=rule != name)


def _given_ratio() -> float:
    given = read_variable("OTEL_TRACES_SAMPLER_ARG") or "1"
    with suppress(ValueError):
        if 0 <= (ratio := float(given)) <= 1:
            return ratio
    raise BadVariable(f"OTEL_TRACES_SAMPLER_ARG is {given!a}. Give a number from 0 to 1, such as 0.25.")
