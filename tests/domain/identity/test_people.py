from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskward.domain import names
from taskward.domain.identity.people import PersonClaims, possible_names, read_claims

ADDRESS = "operator@example.com"


@pytest.mark.parametrize(
    ("marks", "is_verified"),
    [
        ({"email_verified": True}, True),
        ({"email_verified": "true"}, True),
        ({"xms_edov": True}, True),
        ({"xms_edov": "1"}, True),
        ({"email_verified": "false"}, False),
        ({"email_verified": False, "xms_edov": True}, False),
        ({}, False),
    ],
)
def test_an_address_is_verified_only_if_the_provider_says_so(marks, is_verified):
    assert read_claims({"email": ADDRESS, **marks}) == PersonClaims(ADDRESS, is_verified)


def test_the_mark_of_one_address_does_not_vouch_for_another():
    assert read_claims({"email": ADDRESS}, {"email_verified": True}).verified_email is None
    other = {"email": "other@example.com", "email_verified": True}
    assert read_claims({"email": ADDRESS}, other).verified_email == "other@example.com"


@pytest.mark.parametrize(
    ("sent", "read"), [("Site Ops", ["Site Ops"]), (["a", 1, None, "b\0", "\ud800"], ["a"]), ({"a": 1}, None)]
)
def test_groups_are_read_from_a_list_or_a_lone_name(sent, read):
    assert read_claims({"groups": sent, "email": [ADDRESS]}) == PersonClaims(groups=read)


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        (PersonClaims("Operator@Example.com", True, full_name="Night Shift"), ADDRESS),
        (PersonClaims("system:o'b@example.com", True), "system-o-b@example.com"),
        (PersonClaims(ADDRESS, False), "person:operator"),
        (PersonClaims(full_name="admin"), "person:admin"),
        (PersonClaims(full_name=ADDRESS), "person:operator-example.com"),
        (PersonClaims("_@admin", True), "person:unnamed"),
    ],
)
def test_a_name_is_the_verified_address_or_is_marked_as_chosen(claims, name):
    assert list(islice(possible_names(claims), 2)) == [name, f"{name}-2"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(max_size=150), st.text(max_size=150), st.booleans())
def test_any_profile_gives_a_name_that_is_not_the_servers(local_part, full_name, is_verified):
    claims = read_claims({"email": f"{local_part}@x", "email_verified": is_verified, "name": full_name})
    for name in islice(possible_names(claims), 2):
        assert names.canonical(name) == name
        assert "@" in name or name.startswith("person:")
        assert not name.startswith(names.SERVER_PREFIX)
