"""The variables, and the header, as people and programs really write them."""

import os

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from taskward.runner import environment
from taskward.runner.transcripts.masking import masked
from taskward.traces.settings import TraceSettings
from taskward.variables import BadVariable
from taskward.wire.traces.spans import Sampler
from taskward.wire.traces.traceparent import Traceparent

URL, KEY = "http://collector.example.com:4318", "0123456789secretkey"
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def load(monkeypatch):
    """Takes the variables without `OTEL_`, and those of the exporter in lower case, without their prefix."""

    def load(**given):
        for name, value in ({"endpoint": URL} | given).items():
            monkeypatch.setenv(f"OTEL_{'EXPORTER_OTLP_' * name.islower()}{name.upper()}", value)
        return TraceSettings.load()

    return load


@pytest.mark.parametrize(
    "given",
    [
        {"endpoint": " "},
        {"endpoint": "", "TRACES_EXPORTER": "otlp", "protocol": "grpc"},
        {"SDK_DISABLED": " True\r", "endpoint": "nonsense"},
        {"TRACES_EXPORTER": '"NONE"', "protocol": "grpc"},
    ],
)
def test_traces_are_off_and_nothing_else_is_checked(load, given):
    assert load(**given) is None


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"protocol": "grpc", "endpoint": "collector:4317"}, "OTLP_PROTOCOL is 'grpc'"),
        ({"traces_protocol": "http/json"}, "TRACES_PROTOCOL is 'http/json'"),
        ({"TRACES_EXPORTER": "zipkin"}, "OTEL_TRACES_EXPORTER is 'zipkin'"),
    ],
)
def test_what_is_set_for_an_agent_cli_leaves_traces_off_with_a_warning(load, caplog, given, cause):
    assert load(**given) is None
    assert cause in caplog.text


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"endpoint": f' "{URL}/"\r', "protocol": "HTTP/protobuf ", "SDK_DISABLED": "false"},
        {"endpoint": "other:4317", "traces_endpoint": f"'{URL}/v1/traces'"},
        {"protocol": "grpc", "traces_protocol": "http/protobuf", "TRACES_EXPORTER": "console, otlp"},
        {"headers": f'"Authorization=Basic {KEY}==, team = a%2Cb,"\r'},
    ],
)
def test_each_spelling_gives_the_same_settings(load, given):
    assert load(**given) == TraceSettings(f"{URL}/v1/traces", Sampler())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"endpoint": "collector:4318"}, "OTLP_ENDPOINT must start with http://"),
        ({"traces_endpoint": "http://collector:port"}, "TRACES_ENDPOINT has no valid host and port"),
        ({"endpoint": "http://"}, "no valid host"),
        ({"endpoint": "http://[::1"}, "no valid host"),
        ({"endpoint": f"{URL} # ours"}, "holds a space"),
        ({"endpoint": f"https://me:{KEY}@collector"}, "a user or a password"),
        ({"endpoint": f"{URL}/v1/traces"}, "belongs in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"),
        ({"protocol": "http"}, "OTLP_PROTOCOL is 'http', which is no protocol"),
        ({"headers": f"a=b,Authorization: Bearer {KEY}"}, "Header 2 in OTEL_EXPORTER_OTLP_HEADERS"),
        ({"traces_headers": f"key={KEY}%0D%0AHost"}, "Header 1 in OTEL_EXPORTER_OTLP_TRACES_HEADERS"),
        ({"headers": f'key="{KEY}"'}, "Header 1"),
        ({"certificate": "/no/such.pem"}, "/no/such.pem, which is no file"),
        ({"TRACES_SAMPLER": "xray"}, "OTEL_TRACES_SAMPLER is 'xray'"),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "10%"}, "a number from 0 to 1"),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "nan"}, "a number from 0 to 1"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause_and_no_secret(load, given, cause):
    with pytest.raises(BadVariable) as refusal:
        load(**given)

    assert cause in str(refusal.value)
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("always_on", [True, True, True]),
        ("ALWAYS_OFF", [False, False, False]),
        ("parentbased_always_on", [True, True, False]),
        ("parentbased_always_off", [False, True, False]),
        ("traceidratio", [False, False, False]),
        ("parentbased_traceidratio", [False, True, False]),
    ],
)
def test_a_sampler_decides_with_no_parent_a_sampled_one_and_another(load, name, kept):
    sampler = load(TRACES_SAMPLER=name, TRACES_SAMPLER_ARG="0.5").sampler
    parents = None, Traceparent(TRACE, SPAN, 1), Traceparent(TRACE, SPAN, 0)

    assert [sampler.keeps(TRACE, parent) for parent in parents] == kept


def test_a_ratio_keeps_the_traces_that_the_sdk_keeps():
    bound = (theirs := TraceIdRatioBased(0.3)).bound
    for trace_id in (1, bound - 1, bound, 2**64 - 1, 2**127 + bound - 1):
        decision = theirs.should_sample(None, trace_id, "span").decision
        assert Sampler(0.3).keeps(f"{trace_id:032x}", None) == decision.is_sampled()


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (f"00-{TRACE}-{SPAN}-01", 1),
        (f"00-{TRACE}-{SPAN}-fe", 2),
        (f"cc-{TRACE}-{SPAN}-01-of-a-later-version", 1),
        (f"00-{TRACE}-{SPAN}-01-more", None),
        (f"cc-{TRACE}-{SPAN}-01.more", None),
        (f"ff-{TRACE}-{SPAN}-01", None),
        (f"00-{TRACE.upper()}-{SPAN}-01", None),
        (f"00-{'0' * 32}-{SPAN}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (f"00-{TRACE}-{SPAN}", None),
        ("", None),
    ],
)
def test_a_traceparent_is_read_as_w3c_says(text, flags):
    assert Traceparent.parse(text) == (None if flags is None else Traceparent(TRACE, SPAN, flags))


def test_commands_get_the_shared_headers_and_not_those_for_traces(load):
    load(headers="key=one", traces_headers="key=two")

    passed_on = environment.inherited(URL, "")

    assert passed_on["OTEL_EXPORTER_OTLP_HEADERS"] == "key=one"
    assert "OTEL_EXPORTER_OTLP_TRACES_HEADERS" not in passed_on


def test_a_key_in_the_headers_is_masked_and_their_plain_words_are_not(load):
    load(headers=f"'authorization=Bearer%20{KEY},dataset=checkout'")

    assert masked(f"Bearer {KEY} for checkout") == "Bearer [masked] for checkout"
    assert KEY not in masked(os.environ["OTEL_EXPORTER_OTLP_HEADERS"])
