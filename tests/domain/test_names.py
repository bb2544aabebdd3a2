import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskward.domain import names
from taskward.wire import State


@pytest.mark.parametrize("spelling", ["worker-1", "AGENT:Worker-1", "@worker-1", " agent:@WORKER-1 "])
def test_every_spelling_is_one_name(spelling):
    assert names.canonical(spelling) == "worker-1"


@pytest.mark.parametrize("name", ["straße", "работник", "作业员", "कार्यकर्ता", "ci.bot+2@team"])
def test_a_name_may_be_in_any_script(name):
    assert names.canonical(name) == name


@pytest.mark.parametrize("spelling", ["", "@", "*", "two words", "a/b", "a\0", "-flag", "x" * 101, ".."])
def test_what_is_not_a_name_is_refused(spelling):
    with pytest.raises(ValueError, match="not a name"):
        names.canonical(spelling)


@pytest.mark.parametrize("spelling", ["*", "AGENT:*", "agent:*", " @* "])
def test_every_spelling_of_a_broadcast_reads_the_same(spelling):
    assert names.recipient(spelling) == "AGENT:*"


@settings(derandomize=True, database=None, max_examples=300)
@given(st.sampled_from(["", "@", "AGENT:", "@agent:"]), st.text(max_size=4))
def test_a_canonical_name_stays_as_it_is(prefix, rest):
    name = "worker-1"
    with contextlib.suppress(ValueError):
        name = names.canonical(prefix + rest)
    assert names.canonical(name) == name


@pytest.mark.parametrize("spelling", ["InputRequired", "input-required", "TASK_STATE_INPUT_REQUIRED"])
def test_a_state_is_read_in_any_usual_spelling(spelling):
    assert State.parse(spelling) is State.INPUT_REQUIRED
