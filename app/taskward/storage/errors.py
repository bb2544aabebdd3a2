"""How storage fails."""

import sqlalchemy as sa

from taskward.domain.refusals import Unavailable


class DatabaseRefused(Exception):
    """This database can't be used as asked. The message tells a person what to do."""


class Damaged(DatabaseRefused):
    """A workspace's store is at fault itself, so to wait would not help."""


class CopyRefused(Exception):
    """To copy now, or to that target, could lose data. The message tells a person what to do."""


class CopyFailed(Exception):
    """One of a copy's two databases failed. The message says which, and why."""


class CopyDiffers(Exception):
    """What a copy read back from its target is not what it had read from its source."""


class Busy(Unavailable):
    """Another process held a lock for longer than this one waits."""


class SwapLost(Exception):
    """An update was made from an outdated copy: a bug, or another program that writes to the database."""


class SendFailed(Exception):
    """Staged rows, which may be other requests' too, did not all reach the database."""


class Overtaken(Exception):
    """A write that began without the lock may have read what is no longer so. It has written nothing."""


# After one of these the transaction can't be trusted, and must be rolled back whole.
BROKEN_TRANSACTION = (sa.exc.SQLAlchemyError, SwapLost, SendFailed, Overtaken)
