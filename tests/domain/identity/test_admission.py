import pytest

from taskward.domain.identity.admission import Listed, Lists, admitted_as, why_not_admitted
from taskward.domain.identity.people import PersonClaims
from taskward.variables import unwrapped
from taskward.wire import Kind


def lists(operators="", observers=""):
    return Lists(Listed.parse(operators), Listed.parse(observers))


@pytest.mark.parametrize(
    "typed",
    [
        "a@example.com,o'b@example.com,platform team",
        " A@Example.com ,  O'B@EXAMPLE.COM;Platform   Team, ",
        "a@example.com o'b@example.com Platform Team",
        "a@example.com\r\nPlatform Team\r\nmailto:o'b@example.com\r\n",
        "Group: Platform Team a@example.com\to'b@example.com",
        'a@example.com group:"Platform Team" o\'b@example.com',
        '"Platform Team" "a@example.com" "o\'b@example.com"',
        "['Platform Team', 'a@example.com', \"o'b@example.com\"]",
        "“Platform\u00a0Team”, a@example.com, o'b@example.com",
    ],
)
def test_a_list_means_the_same_however_it_is_typed(typed):
    assert Listed.parse(unwrapped(typed)) == Listed({"a@example.com", "o'b@example.com"}, {"platform team"})


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        ("group:ops@example.com group:dev", {"ops@example.com", "dev"}),
        ('group:"Site ops@example.com"', {"site ops@example.com"}),
        (r"CN=Ops\,OU=Groups", {"cn=ops,ou=groups"}),
        ('dev, "Sales, EMEA"', {"dev", "sales, emea"}),
        ('"Sales, EMEA", group:"dev"', {"dev", "sales, emea"}),
        ("'Sales, EMEA' 'dev'", {"dev", "sales, emea"}),
        ("Managers' Team, Owners’ Team", {"managers' team", "owners' team"}),
    ],
)
def test_no_part_of_a_groups_name_becomes_an_entry_of_its_own(typed, groups):
    assert Listed.parse(unwrapped(typed)) == Listed(groups=groups)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("@example.com", "pattern"),
        ("*@example.com", "pattern"),
        ("*", "pattern"),
        ("operator@", "no email address"),
        ("a@example.com+b@example.com", "no email address"),
        ("The Operator <operator@example.com>", "no name or brackets"),
        ("operator@example.com\u200b", r"\\u200b` holds an invisible"),
        ('ops, "Sales, EMEA', "lacks its partner"),
        ("ops, group:", "needs a group's name"),
    ],
)
def test_an_entry_that_could_not_match_is_refused(typed, cause):
    with pytest.raises(ValueError, match=cause):
        Listed.parse(typed)


@pytest.mark.parametrize(
    ("claims", "kind"),
    [
        (PersonClaims("Key@Example.com", True), Kind.OPERATOR),
        (PersonClaims("key@example.com", False), None),
        (PersonClaims("\u212aey@example.com", True), None),
        (PersonClaims("key@example.com.example.org", True), None),
        (PersonClaims("observer@example.com", True), Kind.OBSERVER),
        (PersonClaims("observer@example.com", True, ["ÉQUIPE  Ops"]), Kind.OPERATOR),
        (PersonClaims(groups=["/staff"]), Kind.OBSERVER),
        (PersonClaims(groups=["/guests/staff", "ops", "équipe", ""]), None),
        (PersonClaims(groups=["key@example.com"]), None),
        (PersonClaims("all@example.com", True), None),
        (PersonClaims(groups=["all@example.com"]), Kind.OBSERVER),
        (PersonClaims(), None),
    ],
)
def test_who_is_admitted_and_as_what(claims, kind):
    given = lists("key@example.com, Équipe Ops", "observer@example.com, staff, group:all@example.com")
    assert admitted_as(given, claims) is kind
    assert admitted_as(Lists(), claims) is None


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        (PersonClaims(), "gave no email address for you. The provider named no groups"),
        (PersonClaims("a@example.com", False), "does not say that a@example.com is verified"),
        (PersonClaims("a@example.com", True, ["x", "y"]), "None of your groups is listed: x, y."),
    ],
)
def test_a_refusal_gives_its_cause_and_nothing_of_the_lists(claims, cause):
    said = why_not_admitted(claims, by_groups=True)
    assert cause in said
    assert "hidden" not in said
