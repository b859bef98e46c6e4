"""Whose each replayed file is, found as `dataset import` finds it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from edge_runtime.people import people_of
from edge_runtime.progress import say


def people_by_file(files: Sequence[str], rule: str | None, table: Path | None) -> dict[str, str]:
    """A table's row wins over the rule. A file that neither names is left out."""
    people = people_of(files, rule)
    if table is None or not files:
        return people
    from toolchain.datasets.matching import RecordingIndex
    from toolchain.datasets.people import PeopleTable

    paths = {file: Path(file).absolute() for file in files}
    rows = PeopleTable(table, RecordingIndex(paths.values()), say)
    about = {file: rows.about(path, 1, people.get(file)) for file, path in paths.items()}
    return {file: fields["person"] for file, fields in about.items() if "person" in fields}


def table_in(paths: Iterable[str]) -> Path | None:
    """The people.csv of the first of these folders that has one."""
    inside = (entry for path in map(Path, paths) if path.is_dir() for entry in path.iterdir())
    return next((entry for entry in inside if entry.name.lower() == "people.csv"), None)
