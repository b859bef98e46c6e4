"""The store's anchors: the readings of a belt's clock against another, which date its runs."""

import sqlite3
from collections import defaultdict

from edge_runtime.log.records import Anchor

ANCHOR_COLUMNS = ", ".join(Anchor._fields)
_SLOT_NS = 600 * 10**9
_MINUTE_NS = 60 * 10**9


def add_anchor(db: sqlite3.Connection, belt: str, anchor: Anchor) -> None:
    """Keep the most precise anchor of each ten minutes, since a bedside station syncs often."""
    slot = anchor.monotonic_ns // _SLOT_NS
    offset_minutes = (anchor.utc_ns - anchor.monotonic_ns) // _MINUTE_NS
    db.execute(
        """INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            monotonic_ns = iif(excluded.error_ns < error_ns, excluded.monotonic_ns, monotonic_ns),
            utc_ns = iif(excluded.error_ns < error_ns, excluded.utc_ns, utc_ns),
            error_ns = min(excluded.error_ns, error_ns),
            follows_boot_id = max(excluded.follows_boot_id, follows_boot_id)""",
        (belt, slot, offset_minutes, *anchor),
    )


def anchors_by_boot(db: sqlite3.Connection, log_id: str) -> dict[str, list[Anchor]]:
    """Those of the belts that sent this log, in the order of their monotonic times."""
    rows = db.execute(
        f"SELECT {ANCHOR_COLUMNS} FROM anchors"
        " WHERE belt IN (SELECT belt FROM logs WHERE log_id = ?) ORDER BY monotonic_ns",
        (log_id,),
    )
    by_boot = defaultdict(list)
    for anchor in map(Anchor._make, rows):
        by_boot[anchor.boot_id].append(anchor)
    return by_boot


def anchors_missing_on(db: sqlite3.Connection, belt: str) -> list[Anchor]:
    """The first and the last of each boot that the belt, then of release 0.2.0, did not log."""
    rows = db.execute(
        f"""SELECT {ANCHOR_COLUMNS} FROM anchors JOIN (
            SELECT boot_id, min(monotonic_ns) AS first, max(monotonic_ns) AS last FROM anchors
            WHERE belt = :belt AND boot_id IN (SELECT boot_id FROM runs WHERE detail NOT NULL)
            GROUP BY boot_id HAVING max(follows_boot_id) = ''
        ) USING (boot_id) WHERE belt = :belt AND monotonic_ns IN (first, last)""",
        {"belt": belt},
    )
    return list(map(Anchor._make, rows))


def delete_anchors_of_erased_runs(db: sqlite3.Connection) -> None:
    """They would show when a deleted wearer wore the belt.

    Those of a log's last boot stay, because the next wearer's runs of that boot may still come.
    """
    if db.execute("SELECT 1 FROM deleted_wearers").fetchone():
        db.execute(
            """DELETE FROM anchors
            WHERE boot_id NOT IN (SELECT boot_id FROM runs WHERE detail NOT NULL)
            AND boot_id IN (SELECT boot_id FROM runs AS erased WHERE detail IS NULL AND EXISTS
                (SELECT 1 FROM runs WHERE log = erased.log AND boot_id != erased.boot_id
                    AND (generation, seq) > (erased.generation, erased.seq)))"""
        )
