"""Issues tokens. A secret is shown once and never stored, not even under an idempotency key."""

from typing import Any

from msgspec.structs import replace

from taskward.domain.identity.caller import Caller, TaskGrant, TurnGrant, new_token, token_hash
from taskward.domain.refusals import Refusal
from taskward.repository.identity import directory
from taskward.storage.transaction import Transaction
from taskward.wire import Code


def issue_narrow(tx: Transaction, issuer: Caller, token_id: str, grant: TaskGrant | TurnGrant) -> str:
    secret = new_token(tx.workspace)
    directory.add_narrow_token(tx, token_id, token_hash(secret.encode()), issuer, grant)
    return secret


def issue_again(tx: Transaction, token_id: str, new_id: str) -> str:
    """For a repeated request. The first secret was not stored, so it is replaced with a new one."""
    secret = new_token(tx.workspace)
    if not directory.replace_secret(tx, token_id, token_hash(secret.encode()), new_id):
        raise Refusal(
            Code.FENCED, "The token that this request issued was revoked. Ask again with a new key."
        )
    return secret


def without_secret(reply: Any) -> Any:
    return reply and replace(reply, token="")
