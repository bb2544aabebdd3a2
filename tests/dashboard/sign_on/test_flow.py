"""The way to the provider and back, with providers that differ, misbehave or are away."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from joserfc import jwk, jwt
from werkzeug.serving import make_ssl_devcert

from harness.programs import free_port
from harness.waiting import until
from taskward.dashboard.sign_on.faults import ProviderFault
from taskward.dashboard.sign_on.flows import Flow
from taskward.dashboard.sign_on.options import SignOnOptions
from taskward.dashboard.sign_on.provider import Provider
from taskward.domain.identity.admission import Lists
from tests.dashboard.sign_on.reading import alert, who
from tests.support.openid import OpenIdProvider, new_key, unsigned


@pytest.fixture
def visitor(site):
    return site.client()


@pytest.fixture
def operator(provider):
    return provider.account(groups=["platform team"])


@pytest.mark.parametrize(
    ("wanted", "landing"),
    [
        ("/tasks?q=a%26b;c&state=Failed#main", "/tasks?q=a%26b;c&state=Failed#main"),
        ("//localhost/tasks", "/"),
        ("/\\localhost", "/"),
        ("http://localhost/", "/"),
        ("/sign-on", "/"),
        ("/tasks?q=" + "x" * 5000, "/"),
    ],
    ids=range(6),
)
def test_a_person_lands_on_the_page_that_they_asked_for_if_it_is_here(
    provider, visitor, operator, wanted, landing
):
    assert provider.sign_on(visitor, operator, next=wanted).headers["location"] == landing


def test_tabs_sign_in_side_by_side_and_abandoned_ones_do_not_pile_up(provider, visitor, operator):
    starts = [visitor.get("/sign-on", params={"next": f"/tasks/{number}"}) for number in range(6)]
    assert len(visitor.cookies) == 4

    for number in (2, 5):
        assert (
            visitor.get(provider.approve(starts[number], operator)).headers["location"] == f"/tasks/{number}"
        )


def test_a_callback_works_once_and_only_with_the_state_of_this_browser(site, provider, visitor, operator):
    back, stranger, copy = provider.approve(visitor.get("/sign-on"), operator), site.client(), site.client()
    copy.cookies.update(visitor.cookies)
    stranger.get("/sign-on")

    assert "not started in this browser" in alert(stranger.get(back))
    for state in ("", "é", back.params["state"][:-1] + "x"):
        assert "not started in this browser" in alert(visitor.get(back.copy_set_param("state", state)))
    assert who(visitor) is None

    assert visitor.get(back).status_code == 303
    assert "not started in this browser" in alert(visitor.get(back))
    assert "provider says that this sign-in has been used" in alert(copy.get(back))
    assert (who(visitor), who(stranger), who(copy)) == (f"{operator}@example.com", None, None)
    assert [part for part in back.params.values() if part in site.log] == []


def test_a_code_is_of_no_use_in_another_flow(site, provider, visitor, operator):
    code = provider.approve(site.client().get("/sign-on"), operator).params["code"]
    back = provider.approve(visitor.get("/sign-on"), operator).copy_set_param("code", code)

    assert "provider says that this sign-in has been used" in alert(visitor.get(back))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nonce": "another"}, "for another sign-in"),
        ({"nonce": None}, "for another sign-in"),
        ({"aud": "another"}, "for another client"),
        ({"azp": "another"}, "for another client"),
        ({"iss": "http://localhost/another"}, "from another issuer"),
        ({"exp": int(time.time()) - 600}, "has expired"),
        ({"sub": "nul\0"}, "no ID token that says who you are"),
    ],
)
def test_a_token_with_a_wrong_claim_is_refused(provider, visitor, operator, changes, cause):
    provider.id_token = changes

    assert cause in alert(provider.sign_on(visitor, operator), 502 if "sub" in changes else 403)
    assert who(visitor) is None


@pytest.mark.parametrize("way", ["unsigned", "another key", "the public key as a secret"])
def test_a_token_that_the_provider_did_not_sign_is_refused(provider, visitor, operator, way):
    def signed(algorithm, key):
        return lambda claims: jwt.encode({"alg": algorithm, "kid": provider.key.kid}, claims, key)

    provider.metadata = {"id_token_signing_alg_values_supported": ["RS256", "HS256", "none"]}
    provider.sign = {
        "unsigned": lambda: unsigned,
        "another key": lambda: signed("RS256", new_key()),
        "the public key as a secret": lambda: signed(
            "HS256", jwk.OctKey.import_key(provider.key.as_dict()["n"])
        ),
    }[way]()

    assert "not signed with one of its keys" in alert(provider.sign_on(visitor, operator))
    assert who(visitor) is None


def test_a_new_key_counts_at_once_and_the_old_one_no_longer(provider, visitor, operator):
    assert provider.sign_on(visitor, operator).status_code == 303
    old, provider.key = provider.key, new_key()
    assert provider.sign_on(visitor, operator).status_code == 303

    provider.sign = lambda claims: jwt.encode({"alg": "RS256", "kid": old.kid}, claims, old)
    assert "not signed with one of its keys" in alert(provider.sign_on(visitor, operator))


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        (
            {"email": "listed@example.com", "email_verified": False},
            "not say that listed@example.com is verified",
        ),
        (
            {"email": "listed@example.com", "email_verified": None},
            "not say that listed@example.com is verified",
        ),
        (
            {"groups": ["listed@example.com", "<b>"]},
            "None of your groups is listed: listed@example.com, <b>.",
        ),
    ],
)
def test_anyone_else_is_told_why_and_gets_no_identity(site, provider, visitor, claims, cause):
    before = list(site.admin.walk("/v1/agents"))

    reply = provider.sign_on(visitor, provider.account(**claims))

    assert cause in alert(reply)
    assert "<b>" not in reply.text
    assert (who(visitor), list(site.admin.walk("/v1/agents"))) == (None, before)


def test_what_the_token_leaves_out_comes_from_userinfo_about_the_same_subject(provider, visitor, operator):
    provider.id_token = dict.fromkeys(["email", "email_verified", "groups"])
    provider.userinfo = {"sub": "another"}
    assert "about someone else" in alert(provider.sign_on(visitor, operator))

    provider.userinfo = {"email_verified": "true"}
    provider.sign_on(visitor, operator)
    assert who(visitor) == f"{operator}@example.com"


def test_the_providers_issuer_may_end_with_a_slash(provider, visitor, operator):
    provider.metadata, provider.id_token = {"issuer": f"{provider.issuer}/"}, {"iss": f"{provider.issuer}/"}
    assert provider.sign_on(visitor, operator).status_code == 303


def test_the_groups_scope_is_asked_for_only_where_it_exists(provider, visitor):
    def scope():
        return httpx.URL(visitor.get("/sign-on").headers["location"]).params["scope"]

    assert scope() == "openid email profile"
    provider.metadata = {"scopes_supported": ["openid", "groups"]}
    assert scope() == "openid email profile groups"


def test_a_provider_that_takes_the_secret_only_in_the_body_gets_it_there(provider, operator):
    provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    settings = provider.register("http://127.0.0.1", method="client_secret_post")
    client, flow = Provider(SignOnOptions(*settings.values(), Lists())), Flow.new("")

    async def sign_on(uri="http://127.0.0.1/sign-on/callback"):
        address = await client.authorization_url(flow, uri, wants_groups=False)
        back = provider.approve(httpx.Response(303, headers={"location": address}), operator)
        return await client.identify(flow, uri, back.params["code"], wants_groups=False)

    assert asyncio.run(sign_on())[0] == operator


def test_a_cancelled_sign_in_says_so_and_keeps_the_page_that_was_wanted(provider, visitor):
    start = visitor.get("/sign-on", params={"next": "/runs"})
    # The package leaves the state out of a denial, though OAuth requires it.
    state = httpx.URL(start.headers["location"]).params["state"]

    reply = visitor.get(provider.approve(start, action="deny").copy_set_param("state", state))

    assert "was cancelled" in alert(reply)
    assert "/sign-on?next=%2Fruns" in reply.text


def test_an_error_that_quotes_the_secret_is_not_repeated(site, provider, visitor, operator):
    secret = site.settings["oidc_client_secret"]
    error = {"error": "invalid_client", "error_description": f"{secret} is wrong"}, 401
    provider.before = lambda request: error if request.path == "/oauth2/token" else None

    reply = provider.sign_on(visitor, operator)

    assert "Check TASKWARD_OIDC_CLIENT_ID and TASKWARD_OIDC_CLIENT_SECRET" in alert(reply)
    assert secret not in reply.text + site.log


@pytest.mark.parametrize(
    ("answer", "metadata", "cause"),
    [
        (("No such realm", 404), {}, "answers with status 404. Check TASKWARD_OIDC_ISSUER"),
        ("<h1>Welcome</h1>", {}, "answers with no OpenID configuration"),
        (("Away", 503), {}, "answered with status 503. Try again later"),
        (None, {"issuer": "http://localhost/v2"}, "says that its issuer is http://localhost/v2"),
        (None, {"token_endpoint": "ftp://localhost/token"}, "token_endpoint is ftp://localhost/token, which"),
    ],
)
def test_a_wrong_issuer_is_named_as_the_cause(provider, visitor, answer, metadata, cause):
    provider.before, provider.metadata = lambda request: answer, metadata
    assert cause in alert(visitor.get("/sign-on"), 502)


def ask(issuer):
    client = Provider(SignOnOptions(issuer, "id", "secret", Lists()))
    return asyncio.run(client.authorization_url(Flow.new(""), "http://127.0.0.1/", wants_groups=False))


def test_a_providers_certificate_must_be_trusted(tmp_path, monkeypatch):
    certificate, key = make_ssl_devcert(str(tmp_path / "provider"), host="localhost")
    with OpenIdProvider((certificate, key)) as provider:
        with pytest.raises(ProviderFault, match="certificate that this server does not trust"):
            ask(provider.issuer)

        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        assert ask(provider.issuer).startswith(f"{provider.issuer}/oauth2/authorize?")


def test_a_provider_that_is_down_or_silent_is_given_up_on(provider, monkeypatch):
    with pytest.raises(ProviderFault, match=r"can't be reached \(Connection refused\)"):
        ask(f"http://127.0.0.1:{free_port()}")

    over = threading.Event()
    provider.before = lambda request: over.wait(30) and None
    monkeypatch.setattr("taskward.dashboard.sign_on.provider._PATIENCE_SECONDS", 0.05)
    with pytest.raises(ProviderFault, match="did not answer in time"):
        ask(provider.issuer)
    over.set()


def test_a_provider_that_hangs_stops_neither_the_start_nor_a_token(provider, start_server):
    asked, over = threading.Semaphore(0), threading.Event()

    def hang(request):
        asked.release()
        over.wait(30)
        return "Away", 503

    settings = provider.register("http://127.0.0.1")
    provider.before = hang
    server = start_server(**settings, oidc_operators="staff")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.client().get, "/sign-on")
        assert [asked.acquire(timeout=20) for _ in ("the server's check", "the visitor")] == [True, True]

        (holder := server.client()).post("/sign-in", data={"token": server.admin_token})
        assert (who(holder), waiting.done()) == ("admin", False)

        over.set()
        assert "status 503" in alert(waiting.result(), 502)
    warnings = until(
        lambda: [r for r in server.records() if r["event"] == "sign_on_unavailable"], "a warning"
    )
    assert "status 503" in warnings[0]["cause"]
    provider.reset()
    assert server.client().get("/sign-on").status_code == 303
