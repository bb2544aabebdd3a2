"""Transcripts and their entries."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from taskward.domain.fields import CONTROL
from taskward.domain.transcripts import PAGE_BYTES, Transcript, cut_mark
from taskward.repository.transcripts.tables import transcript_entries as entries
from taskward.repository.transcripts.tables import transcripts
from taskward.storage.dialects import Row, among
from taskward.storage.documents import Documents
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.wire import TranscriptEntry

# No entry's JSON is shorter.
_SMALLEST_ENTRY = 64
_TRANSCRIPTS = Documents(transcripts, Transcript, lambda transcript: {"id": transcript.id})
_INSERT = RowWrite(entries)
_VERSIONS = sa.select(transcripts.c.id, transcripts.c.version).where(among(transcripts.c.id))
_entry = msgspec.json.Decoder(TranscriptEntry).decode

_ITS_OWN = entries.c.transcript_id == sa.bindparam("id")
_FIRST, _LAST = entries.c.number >= sa.bindparam("first"), entries.c.number <= sa.bindparam("last")
_SIZES = sa.select(entries.c.number, entries.c.size, entries.c.output_bytes).limit(sa.bindparam("limit"))
_SIZES_FORWARDS = _SIZES.where(_ITS_OWN, _FIRST).order_by(entries.c.number)
_SIZES_BACKWARDS = _SIZES.where(_ITS_OWN, _LAST).order_by(entries.c.number.desc())
_BETWEEN = sa.select(entries.c.entry).where(_ITS_OWN, _FIRST, _LAST).order_by(entries.c.number)


def preload(tx: Transaction, transcript_ids: Iterable[str]) -> None:
    _TRANSCRIPTS.preload(tx, transcript_ids)


def get(tx: Transaction, transcript_id: str) -> Transcript | None:
    return _TRANSCRIPTS.get(tx, transcript_id)


def revisions(tx: Transaction, transcript_ids: Collection[str]) -> dict[str, int]:
    """A row is written once for each batch, so its version is the transcript's revision."""
    # A caller chose each id, and PostgreSQL would refuse the whole query for one NUL.
    possible = [each for each in transcript_ids if not CONTROL.search(each)]
    return {row.id: row.version for row in tx.query_among(_VERSIONS, possible)}


def add_entries(tx: Transaction, transcript_id: str, added: Iterable[TranscriptEntry]) -> list[int]:
    """Returns their sizes."""
    rows = [_row(transcript_id, entry) for entry in added]
    for row in rows:
        tx.stage(_INSERT, row)
    return [row["size"] for row in rows]


def store(tx: Transaction, old: Transcript | None, new: Transcript) -> None:
    if old is None:
        _TRANSCRIPTS.insert(tx, new)
    else:
        _TRANSCRIPTS.swap(tx, old, new)
    tx.effects.transcripts.append((new.id, new.revision))


def cut(tx: Transaction, transcript: Transcript, wanted: int) -> int:
    """Puts one mark in place of the oldest entries after the start. Returns the bytes that this freed."""
    first, freed, omitted = transcript.start_through + 1, 0, 0
    place = {"id": transcript.id, "first": first, "limit": wanted // _SMALLEST_ENTRY + 1}
    for row in tx.query(_SIZES_FORWARDS, place):
        last, freed, omitted = row.number, freed + row.size, omitted + row.output_bytes
        if freed >= wanted:
            break
    mark = cut_mark(_between(tx, transcript.id, last, last)[0], omitted)
    its_own = entries.c.transcript_id == transcript.id
    tx.execute(entries.delete().where(its_own, entries.c.number.between(first, last)))
    return freed - sum(add_entries(tx, transcript.id, [mark]))


def page_after(tx: Transaction, transcript_id: str, number: int, limit: int) -> list[TranscriptEntry]:
    sizes = tx.query(_SIZES_FORWARDS, {"id": transcript_id, "first": number + 1, "limit": limit})
    return _fitting(tx, transcript_id, sizes)


def page_through(tx: Transaction, transcript_id: str, number: int, limit: int) -> list[TranscriptEntry]:
    sizes = tx.query(_SIZES_BACKWARDS, {"id": transcript_id, "last": number, "limit": limit})
    return _fitting(tx, transcript_id, sizes)


def _fitting(tx: Transaction, transcript_id: str, sizes: Sequence[Any]) -> list[TranscriptEntry]:
    numbers: list[int] = []
    weight = 0
    for row in sizes:
        weight += row.size
        if numbers and weight > PAGE_BYTES:
            break
        numbers.append(row.number)
    return _between(tx, transcript_id, min(numbers), max(numbers)) if numbers else []


def _between(tx: Transaction, transcript_id: str, first: int, last: int) -> list[TranscriptEntry]:
    return [
        _entry(text) for (text,) in tx.query(_BETWEEN, {"id": transcript_id, "first": first, "last": last})
    ]


def _row(transcript_id: str, entry: TranscriptEntry) -> Row:
    encoded = msgspec.json.encode(entry)
    return {
        "transcript_id": transcript_id,
        "number": entry.number,
        "size": len(encoded),
        "output_bytes": entry.omitted_bytes or len(entry.text.encode()),
        "entry": encoded.decode(),
    }
