"""Copying a store's records to another store, with what dates them and what is lost.

A piece stands by itself, holds one wearer at most, and may be taken in any order and any number of
times. A cursor says what was handed out, not where the store stood, so it stays right when the
store is mended or restored from a backup.
"""

import zlib
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from typing import Annotated, Literal, NamedTuple

import msgpack
from pydantic import Field, TypeAdapter, ValidationError

from base_station.store.anchors import ANCHOR_COLUMNS
from base_station.store.intake import Arrival
from base_station.store.losses import Loss
from base_station.store.schema import SCHEMA
from base_station.store.store import Store
from edge_runtime.errors import describe_invalid
from edge_runtime.log.checksums import all_match
from edge_runtime.log.records import (
    CHECKSUM,
    MAX_NUMBER,
    RUN,
    SEQ,
    TYPE,
    Anchor,
    Row,
    run_row,
)
from edge_runtime.log.schema import COLUMNS
from firmware_bridge import batches
from firmware_bridge.errors import BadMessage
from firmware_bridge.messages import Batch, Count, Label, Message, unpack

Cursor = Mapping[str, list[int]]  # can be kept as JSON

_BATCHES_A_PIECE = 32  # about 0.6 MB
_ANCHORS_A_PIECE = 4096
_SLOTS_A_DAY = 144


class Piece(NamedTuple):
    wearer: str | None  # None for anchors and losses
    content: bytes
    cursor: Cursor  # once this piece is sent


class _Records(Message):
    type: Literal["records"] = "records"
    version: Literal[1] = 1
    belt: Label
    log_id: Label
    received_utc_s: float = Field(ge=0, lt=1e10)
    generation: Count
    batches: list[Batch] = Field(max_length=_BATCHES_A_PIECE)  # Each begins with the run.


class _Anchors(Message):
    type: Literal["anchors"] = "anchors"
    version: Literal[1] = 1
    belt: Label
    anchors: list[Annotated[tuple[Label, Count, Count, Count, Label, Label], Field(strict=False)]]


class _Losses(Message):
    type: Literal["losses"] = "losses"
    version: Literal[1] = 1
    belt: Label
    log_id: Label
    losses: list[Annotated[tuple[Count, Count, Label], Field(strict=False)]]


_CONTENT: TypeAdapter[_Records | _Anchors | _Losses] = TypeAdapter(
    Annotated[_Records | _Anchors | _Losses, Field(discriminator="type")]
)


def pieces_of(
    store: Store, cursor: Cursor | None = None, wearer: str | None = None
) -> Iterator[Piece]:
    """All that `cursor` lacks. With `wearer`, only their runs, and what is known of their belts."""
    if not store.runs_are_sound(wearer):
        raise SCHEMA.damaged(store.path)
    sent = dict(cursor or {})
    runs = store.db.execute(
        "SELECT runs.id, belt, log_id FROM runs JOIN logs ON log = logs.id"
        " WHERE wearer = coalesce(?, wearer) ORDER BY runs.id",
        (wearer,),
    ).fetchall()
    belts = {belt for _, belt, _ in runs}
    if wearer is None:
        query = "SELECT belt FROM anchors UNION SELECT belt FROM logs"
        belts = {belt for (belt,) in store.db.execute(query)}
    for belt in sorted(belts):  # Anchors go first, so that runs arrive dated.
        for content in chain(_anchors_of(store, belt, sent), _losses_of(store, belt, sent)):
            yield Piece(None, content.encode(), dict(sent))
    for run_id, belt, log_id in runs:
        for its_wearer, records in _records_of(store, run_id, belt, log_id, sent):
            yield Piece(its_wearer, records.encode(), dict(sent))


def add_piece(store: Store, piece: bytes) -> int:
    """Add a piece to a store, and count the records that were new to it."""
    content = unpack(piece, _CONTENT)
    if isinstance(content, _Anchors):
        store.add_anchors(content.belt, map(Anchor._make, content.anchors))
        return 0
    if isinstance(content, _Losses):
        store.add_losses(Loss(content.belt, content.log_id, *each) for each in content.losses)
        return 0
    rows: list[Row] = []
    for batch in content.batches:
        its_rows = batches.unpack_rows(batch, 0, MAX_NUMBER)
        if not its_rows or (rows and its_rows[0] != rows[0]):
            raise BadMessage("a piece's batches are not of one run")
        rows += its_rows[1:] if rows else its_rows
    if not rows or any(row[RUN] != rows[0][SEQ] for row in rows):
        raise BadMessage("a piece's records are not of one run")
    arrival = Arrival(content.received_utc_s, content.generation)
    try:
        return store.add_transferred(content.belt, content.log_id, rows, arrival)
    except ValidationError as error:
        raise BadMessage(f"a piece holds a bad run: {describe_invalid(error)}") from error


def _anchors_of(store: Store, belt: str, sent: dict[str, list[int]]) -> Iterator[_Anchors]:
    """A day of a boot's anchors goes again whenever it has changed."""
    rows = store.db.execute(
        f"SELECT boot_id || '/' || (slot / {_SLOTS_A_DAY}) AS day, {ANCHOR_COLUMNS}"
        " FROM anchors WHERE belt = ? ORDER BY day, monotonic_ns, source, utc_ns",
        (belt,),
    ).fetchall()
    due: list[Row] = []
    for day, group in groupby(rows, key=itemgetter(0)):
        anchors = [tuple(anchor) for _day, *anchor in group]
        if _has_changed(f"anchors/{belt}/{day}", anchors, sent):
            due += anchors
        if len(due) >= _ANCHORS_A_PIECE:
            yield _Anchors(belt=belt, anchors=due)
            due = []
    if due:
        yield _Anchors(belt=belt, anchors=due)


def _losses_of(store: Store, belt: str, sent: dict[str, list[int]]) -> Iterator[_Losses]:
    its = (loss for loss in store.losses() if loss.belt == belt)
    for log_id, group in groupby(its, key=lambda loss: loss.log_id):
        losses = [(loss.first_seq, loss.last_seq, loss.cause) for loss in group]
        if _has_changed(f"losses/{belt}/{log_id}", losses, sent):
            yield _Losses(belt=belt, log_id=log_id, losses=losses)


def _has_changed(key: str, rows: list[Row], sent: dict[str, list[int]]) -> bool:
    before, sent[key] = sent.get(key), [zlib.crc32(msgpack.packb(rows))]
    return before != sent[key]


def _records_of(
    store: Store, run_id: int, belt: str, log_id: str, sent: dict[str, list[int]]
) -> Iterator[tuple[str, _Records]]:
    """For a run, the cursor holds how many records were sent, and the number of the last."""
    seq, boot_id, wearer, detail, received_utc_s, generation, *held = store.db.execute(
        "SELECT seq, boot_id, wearer, detail, received_utc_s, generation, records, last_seq"
        " FROM runs WHERE id = ?",
        (run_id,),
    ).fetchone()
    key = f"run/{log_id}/{seq}/{boot_id}"
    if detail is None or sent.get(key) == held:
        return
    count, after_seq = sent.get(key, (0, 0))
    query = "SELECT count(*) FROM records WHERE run = ? AND seq <= ?"
    if count and store.db.execute(query, (run_id, after_seq)).fetchone()[0] > count:
        count, after_seq = 0, 0  # A hole among those that were sent has since been filled.
    stored = store.db.execute(
        f"SELECT {COLUMNS} FROM records WHERE run = ? AND seq > ? ORDER BY seq",
        (run_id, after_seq),
    )
    run = run_row(seq, detail)
    size = batches.MAX_RECORDS - 1
    while (some := stored.fetchmany(_BATCHES_A_PIECE * size)) or key not in sent:
        if not all_match(some):
            raise SCHEMA.damaged(store.path)
        rows = [(row[SEQ], seq, *row[TYPE:CHECKSUM]) for row in some]
        starts = range(0, len(rows) or 1, size)
        count += len(rows)
        sent[key] = [count, rows[-1][SEQ] if rows else 0]
        yield (
            wearer,
            _Records(
                belt=belt,
                log_id=log_id,
                received_utc_s=received_utc_s,
                generation=generation,
                batches=[batches.pack([run, *rows[start : start + size]]) for start in starts],
            ),
        )
