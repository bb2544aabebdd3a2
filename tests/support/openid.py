"""oidc-provider-mock on loopback, which a test can make behave as other providers do, or misbehave."""

import json
import logging
import threading
import warnings
from base64 import urlsafe_b64decode, urlsafe_b64encode
from importlib.metadata import version
from urllib.parse import parse_qs, urlsplit

import flask
import httpx
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwk, jwt
from werkzeug.serving import make_server

from harness.servers import Caller, ok, unique

with warnings.catch_warnings(record=True):  # It uses parts of Authlib that are deprecated.
    import oidc_provider_mock
    from oidc_provider_mock._app import OpenIDCode

# The package was written for an older Authlib, which had other names for these.
FlaskOAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
FlaskOAuth2Request.data = property(lambda request: request.payload.data)
if version("oidc-provider-mock").startswith("0.3."):  # The last for Python 3.11.
    OpenIDCode.get_client_claims = lambda self, client: {"iss": self.get_jwt_config(None)["iss"]}
    OpenIDCode.resolve_client_private_key = lambda self, client: self.get_jwt_config(None)["key"]


def new_key():
    return jwk.RSAKey.generate_key(2048, auto_kid=True)


def unsigned(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(f"{urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)


class OpenIdProvider:
    """It is at `localhost`, which to a browser is another site than the servers' `127.0.0.1`.

    `metadata`, `id_token` and `userinfo` are laid over its answers, and None removes a field.
    `before` may answer a request in its place. `reset` undoes them all.
    """

    def __init__(self, certificate_and_key=None):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.before_request(lambda: self.before(flask.request) or self._check_pkce(flask.request))
        app.after_request(self._change)
        app.debug = False
        self._server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=certificate_and_key)
        self.issuer = f"{'https' if certificate_and_key else 'http'}://localhost:{self._server.server_port}"
        self.key, self._challenges = new_key(), {}
        self.reset()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self._http = Caller(self.issuer)
        return self

    def __exit__(self, *_):
        self._http.close()
        self._server.shutdown()

    def reset(self):
        self.metadata, self.id_token, self.userinfo = {}, {}, {}
        self.before = lambda request: None
        self.sign = lambda claims: jwt.encode({"alg": "RS256", "kid": self.key.kid}, claims, self.key)

    def register(self, *roots, method="client_secret_basic"):
        """Registers a client for the dashboards at these URLs, and returns a server's settings for it."""
        uris = [f"{root}/sign-on/callback" for root in roots]
        body = {"redirect_uris": uris, "token_endpoint_auth_method": method}
        client = ok(self._http.post("/oauth2/clients", json=body), 201)
        return {
            "oidc_issuer": self.issuer,
            "oidc_client_id": client["client_id"],
            "oidc_client_secret": client["client_secret"],
        }

    def account(self, subject=None, **claims):
        """Makes or replaces an account, and returns its subject. By default it is SUBJECT@example.com."""
        subject = subject or unique("person")
        usual = {"email": f"{subject}@example.com", "email_verified": True}
        ok(self._http.put(f"/users/{subject}", json=_laid_over(usual, claims)), 204)
        return subject

    def approve(self, start, subject=None, **form):
        """Follows the dashboard's redirect, signs in there, and returns the URL that leads back."""
        assert start.status_code == 303, start.text
        reply = self._http.post(start.headers["location"], data={"sub": subject, **form})
        assert reply.is_redirect, reply.text
        return httpx.URL(reply.headers["location"])

    def sign_on(self, browser, subject, **query):
        """Goes the whole way with an HTTP client, and returns the dashboard's reply to the callback."""
        return browser.get(self.approve(browser.get("/sign-on", params=query), subject))

    def _check_pkce(self, request):
        """The package ignores PKCE."""
        if request.path == "/oauth2/token":
            challenge = create_s256_code_challenge(request.form.get("code_verifier", ""))
            if self._challenges.get(request.form["code"]) != ("S256", challenge):
                return {"error": "invalid_grant"}, 400
        return None

    def _change(self, reply):
        path, asked = flask.request.path, flask.request.args
        for code in parse_qs(urlsplit(reply.location or "").query).get("code", ()):
            self._challenges[code] = asked.get("code_challenge_method"), asked.get("code_challenge")
        if reply.status_code != 200 or not reply.is_json:
            return reply
        body = reply.json
        if path == "/oauth2/token":
            claims = json.loads(urlsafe_b64decode(body["id_token"].split(".")[1] + "=="))
            body = _laid_over(body, {"id_token": self.sign(_laid_over(claims, self.id_token))})
        elif path == "/jwks":
            body = {"keys": [self.key.as_dict(private=False)]}
        else:
            body = _laid_over(body, self.userinfo if path == "/userinfo" else self.metadata)
        reply.data = json.dumps(body)
        return reply


def _laid_over(fields, changes):
    return {name: value for name, value in (fields | changes).items() if value is not None}
