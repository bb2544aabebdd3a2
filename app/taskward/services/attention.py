"""What needs a person."""

from taskward import wire
from taskward.domain.attention import AttentionRequest
from taskward.domain.authority import Action
from taskward.domain.identity import Caller
from taskward.repository import attention
from taskward.repository.transaction import Transaction
from taskward.services import cursors
from taskward.services.service import reads


@reads(Action.READ_ATTENTION)
def list_attention(tx: Transaction, caller: Caller, request: AttentionRequest) -> wire.Page[wire.Attention]:
    found = attention.page(tx, cursors.number_and_name(request.cursor), request.limit + 1)
    page = cursors.page_by_name(found, request.limit, lambda entry: "{} {}".format(*entry[0]))
    return wire.Page([item for _, item in page.items], page.next_cursor, page.has_more)
