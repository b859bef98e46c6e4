"""Telling a sound record from a damaged one. SQLite checks its pages' structure, not their data.

A record's checksum is the CRC-32 of its numbered row as a MessagePack array. Version 1 wrote no
checksums, so its rows can only be asked to make sense.
"""

import json
import re
import sqlite3
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping

import msgpack

from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.log.records import (
    CHECKSUM,
    DETAIL,
    MAX_NUMBER,
    NUMBERED_COLUMNS,
    RUN,
    SCORE,
    SEQ,
    TYPE,
    USABLE,
    Row,
    Run,
)

# SQL, for `select_checking`. A record of version 1 is unproven too.
IS_UNPROVEN = f"(checksum IS NULL OR checksum != checksum_of({', '.join(NUMBERED_COLUMNS)}))"
# SQL for the usual events and coverage of version 1, with `usual_sources` as :sources.
# Each row that it accepts is plausible, so only the others need be fetched for `is_plausible`.
IS_USUAL_IN_VERSION_1 = f"""(
    coalesce(checksum, prominence_db, detail) IS NULL AND run < seq AND seq < {MAX_NUMBER}
    AND start_sample BETWEEN 0 AND end_sample AND end_sample < {MAX_NUMBER}
    AND typeof(channel + start_sample + end_sample) = 'integer'
    AND CASE type
        WHEN 'event' THEN score BETWEEN 0 AND 1 AND level_dbfs BETWEEN -999 AND 999
            AND peak_hz BETWEEN 0 AND 99999 AND also_heard_on BETWEEN 0 AND 999
            AND coalesce(rate_bpm, 0) BETWEEN 0 AND 999
            AND typeof(level_dbfs + peak_hz + also_heard_on + coalesce(rate_bpm, 0)) = 'integer'
            AND (run, channel, kind, model) IN (SELECT json_extract(value, '$[0]'),
                json_extract(value, '$[1]'), json_extract(value, '$[2]'),
                json_extract(value, '$[3]') FROM json_each(:sources))
        WHEN 'coverage' THEN kind = '{USABLE}' AND channel BETWEEN 1 AND {2**MAX_CHANNELS - 1}
            AND coalesce(score, level_dbfs, peak_hz, model, also_heard_on, rate_bpm) IS NULL
            AND run IN (SELECT json_extract(value, '$[0]') FROM json_each(:sources))
    END)"""
_CRC_OFFSET = 2**31  # Less this, a CRC is a signed number that SQLite stores in 4 bytes.


def checksum(row: Row) -> int:
    return zlib.crc32(msgpack.packb(row)) - _CRC_OFFSET


def checksums(rows: Iterable[Row]) -> list[int]:
    return [crc - _CRC_OFFSET for crc in map(zlib.crc32, map(msgpack.Packer().pack, rows))]


def checksum_function() -> Callable[..., int]:
    """`checksum` for SQL, which gives each column as an argument."""
    pack, crc32 = msgpack.Packer().pack, zlib.crc32
    return lambda *row: crc32(pack(row)) - _CRC_OFFSET


def with_checksums(rows: list[Row]) -> list[Row]:
    return [(*row, its) for row, its in zip(rows, checksums(rows), strict=True)]


def select_checking(
    db: sqlite3.Connection, columns: str, where: str, **values: int | str
) -> Generator[Row, None, None]:
    """Query the table `records` with a condition that holds `IS_UNPROVEN`.

    Sound records then stay inside SQLite, which takes half the time of fetching them to check them.
    """
    db.create_function("checksum_of", -1, checksum_function())
    try:
        yield from db.execute(f"SELECT {columns} FROM records WHERE {where}", values)
    except sqlite3.OperationalError as error:
        if "user-defined function" not in str(error):
            raise
        # SQLite hides the cause. If plain reading meets no damaged text, it was Ctrl-C.
        plain = f"SELECT * FROM records WHERE {where.replace(IS_UNPROVEN, 'true')}"
        deque(db.execute(plain, values), maxlen=0)
        raise KeyboardInterrupt from error


def all_match(stored: list[Row]) -> bool:
    """Whether rows match the checksums in their last column, where they have one."""
    found = checksums(row[:CHECKSUM] for row in stored)
    return all(row[CHECKSUM] in (None, its) for row, its in zip(stored, found, strict=True))


def usual_sources(runs: Mapping[int, Run]) -> str:
    """Each run, channel, kind and model that an event of these runs may have, as JSON."""
    sources = [
        (run_id, channel, kind, model_id)
        for run_id, run in runs.items()
        for channel in range(1, len(run.sites) + 1)
        for model_id, model in run.models.items()
        for kind in filter(str.isidentifier, model.kinds)
    ]
    return json.dumps(sources)


def is_plausible_state(log_id: object, *seqs: object) -> bool:
    is_an_id = isinstance(log_id, str) and re.fullmatch("[0-9a-f]{32}", log_id) is not None
    return is_an_id and all(isinstance(seq, int) and 0 <= seq < MAX_NUMBER for seq in seqs)


def is_plausible(row: Row, runs: Mapping[int, Run]) -> bool:
    """Whether version 1 could have written this numbered row."""
    if row[TYPE] == "run":
        return _is_plausible_run(row)
    run = runs.get(row[RUN])
    if run is None or not row[RUN] < row[SEQ] < MAX_NUMBER:
        return False
    match row[TYPE:SCORE]:
        case ("event", int(channel), str(kind), int(start), int(end)):
            is_known = 0 < channel <= len(run.sites) and kind.isidentifier()
            return is_known and 0 <= start <= end < MAX_NUMBER and _has_plausible_fields(row, run)
        case ("coverage", int(mask), str(state), int(start), int(end)):
            is_known = 0 < mask < 2**MAX_CHANNELS and state.isidentifier()
            makes_sense = is_known and 0 <= start <= end < MAX_NUMBER
        case ("mark", None, str(), int(start), int(end)):
            makes_sense = start == end and abs(start) < MAX_NUMBER
        case ("clock", None, None, int(start), int(end)):
            makes_sense = max(abs(start), abs(end)) < MAX_NUMBER
        case _:
            return False
    return makes_sense and set(row[SCORE:]) == {None}


def _has_plausible_fields(event: Row, run: Run) -> bool:
    score, level_dbfs, peak_hz, model, also_heard_on, rate_bpm, prominence, detail = event[SCORE:]
    for number in level_dbfs, peak_hz, also_heard_on, 0 if rate_bpm is None else rate_bpm:
        if not (isinstance(number, int) and abs(number) < MAX_NUMBER):
            return False
    is_a_score = isinstance(score, float) and 0 <= score <= 1
    return is_a_score and model in run.models and prominence is None and detail is None


def _is_plausible_run(row: Row) -> bool:
    try:
        Run.model_validate_json(row[DETAIL])
    except ValueError:
        return False
    return row[SEQ] == row[RUN] and all(value is None for value in row[TYPE + 1 : DETAIL])
