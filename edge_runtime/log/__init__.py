"""The belt's event log: its records, its SQLite file, its quota and its salvage."""
