"""Says what went wrong at the provider, in words that are safe for a page and for the log.

The message of an error is never repeated, because a provider may quote the code or the secret in it.
"""

import os
import re
import socket
import ssl

_BY_CODE = {
    "access_denied": "The sign-in was cancelled, or the provider does not let you use Taskward.",
    "invalid_client": (
        "The provider does not accept this server's client. "
        "Check TASKWARD_OIDC_CLIENT_ID and TASKWARD_OIDC_CLIENT_SECRET, which may have expired."
    ),
    "invalid_grant": "The provider says that this sign-in has been used, or is too old. Try again.",
    "invalid_scope": "The provider does not let this server's client ask for email, profile or groups.",
}
# Keycloak's answer to a wrong secret.
_BY_CODE["unauthorized_client"] = _BY_CODE["invalid_client"]
_BY_CLAIM = {
    "iss": "is from another issuer",
    "aud": "is for another client",
    "azp": "is for another client",
    "nonce": "is for another sign-in",
    "exp": "has expired; check the server's clock",
    "iat": "is dated in the future; check the server's clock",
    "nbf": "is dated in the future; check the server's clock",
}
_UNSIGNED = (
    "bad_signature",
    "unsupported_algorithm",
    "invalid_key_id",
    "invalid_key_type",
    "missing_algorithm",
)


class ProviderFault(Exception):
    def __init__(self, words: str, status: int = 502) -> None:
        super().__init__(words)
        self.status = status


def of_code(code: str) -> ProviderFault:
    """For one of OAuth's error codes."""
    named = f" ({code})" if re.fullmatch("[a-z]+(_[a-z]+){1,4}", code) else ""
    return ProviderFault(_BY_CODE.get(code, f"The provider refused the sign-in{named}."), 403)


def of_error(error: Exception, issuer: str) -> ProviderFault:
    from authlib.integrations.base_client.errors import InvalidIDTokenError, InvalidUserInfoError, OAuthError

    if isinstance(error, InvalidIDTokenError):
        return ProviderFault(f"The provider's ID token {_flaw_of_token(error.error, error.__cause__)}.", 403)
    if isinstance(error, InvalidUserInfoError):
        return ProviderFault("The provider's userinfo is about someone else, or is not properly signed.", 403)
    if isinstance(error, OAuthError):
        return of_code(str(error.error))
    return ProviderFault(f"The provider at {issuer} {_failure(error)}. Try again later, or use a token.")


def _flaw_of_token(code: str | None, cause: BaseException | None) -> str:
    if code in _UNSIGNED:
        return "is not signed with one of its keys"
    return _BY_CLAIM.get(getattr(cause, "claim", ""), "is not valid")


def _failure(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "did not answer in time"
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"answered with status {status}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that this server does not trust ({cause.verify_message})"
        if isinstance(cause, socket.gaierror):
            return "can't be reached (its name was not found)"
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return f"can't be reached ({os.strerror(cause.errno)})"
        cause = cause.__cause__ or cause.__context__
    return f"gave no usable answer ({type(error).__name__})"
