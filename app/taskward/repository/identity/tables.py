"""The tables of agents, their tokens and their sign-ins."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Table, Text

from taskward.storage.dialects import KEY
from taskward.storage.tables import metadata

agents = Table(
    "agents",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("kind", KEY, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("profile", Text, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("hash", KEY, nullable=False),
    Column("agent", KEY, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    # Set on a task's or a turn's token: the token that issued it, its grant, and when that was last valid.
    Column("parent_id", KEY),
    Column("narrowed_to", Text),
    Column("checked_at", BigInteger),
    Index("tokens_by_check", "checked_at"),
    Index("tokens_by_hash", "hash", unique=True),
    Index("tokens_by_agent", "agent", "id"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", KEY, primary_key=True),
    Column("token_hash", KEY, nullable=False),
    Column("is_link", Boolean, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

sightings = Table(
    "sightings",
    metadata,
    Column("sign", KEY, primary_key=True),
    Column("agent", KEY, primary_key=True),
    Column("at", BigInteger, nullable=False),
)

people = Table(
    "people",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("issuer", KEY, nullable=False),
    Column("subject", KEY, nullable=False),
    Column("token_hash", KEY, nullable=False),
    Column("claims", Text, nullable=False),
    Index("people_by_subject", "issuer", "subject", unique=True),
    Index("people_by_token", "token_hash", unique=True),
)
