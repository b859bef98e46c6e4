"""What a home or a clinic remembers of its deliveries, in a SQLite file beside its store."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_json

from edge_runtime.log.database import Schema, open_database

LEDGER_NAME, LOCK_NAME = "ledger.db", "ledger.lock"
_SCHEMA = Schema(
    "delivery ledger",
    application_id=int.from_bytes(b"SOMD"),
    file_name=LEDGER_NAME,
    mend="delete it, and everything is delivered again",
    migrations=[
        [
            "CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
            "CREATE TABLE packages (order_id TEXT PRIMARY KEY, content BLOB NOT NULL)",
            # At a home
            """CREATE TABLE outbox (number INTEGER PRIMARY KEY, name TEXT NOT NULL, wearer TEXT,
                sealed BLOB NOT NULL)""",
            """CREATE TABLE receipts (order_id TEXT, belt TEXT, utc_s REAL NOT NULL,
                failed INTEGER NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (order_id, belt))""",
            # At a clinic
            """CREATE TABLE collected (home TEXT, name TEXT, number INTEGER NOT NULL, wearer TEXT,
                bytes INTEGER NOT NULL, PRIMARY KEY (home, name))""",
            "CREATE TABLE notices (utc_s REAL NOT NULL, home TEXT, text TEXT NOT NULL)",
        ]
    ],
)


class Ledger:
    def __init__(self, station: Path) -> None:
        self.db = open_database(station / LEDGER_NAME, _SCHEMA, create=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def get(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, name: str, value: Any) -> None:
        self.db.execute("REPLACE INTO notes VALUES (?, ?)", (name, to_json(value).decode()))

    def package(self, order_id: str) -> bytes | None:
        query = "SELECT max(content) FROM packages WHERE order_id = ?"
        return self.db.execute(query, (order_id,)).fetchone()[0]

    def add_package(self, order_id: str, content: bytes) -> None:
        self.db.execute("REPLACE INTO packages VALUES (?, ?)", (order_id, content))

    def keep_only_packages(self, order_ids: list[str]) -> None:
        self.db.execute(
            "DELETE FROM packages WHERE order_id NOT IN (SELECT value FROM json_each(?))",
            (json.dumps(order_ids),),
        )
