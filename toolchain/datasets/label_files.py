"""Every kind of label file, read as the same rows."""

from pathlib import Path

from toolchain.datasets.label_rows import LabelRows
from toolchain.datasets.label_studio import read_label_studio
from toolchain.datasets.label_tables import names_recordings, read_label_table
from toolchain.datasets.tables import WORKBOOK_SUFFIXES
from toolchain.datasets.tiers import read_elan, read_text_grid

_READERS = {".textgrid": read_text_grid, ".eaf": read_elan, ".json": read_label_studio}
LABEL_SUFFIXES = {".txt", ".csv", ".tsv", ".ann", ".lab", *WORKBOOK_SUFFIXES, *_READERS}


def read_labels(path: Path, label_column: str | None = None) -> LabelRows:
    """Kinds come in lower case, and are empty where the label has no text.

    `label_column` names the column or tier that gives the kind, where the file leaves a doubt.
    """
    return _READERS.get(path.suffix.lower(), read_label_table)(path, label_column)


def lists_recordings(path: Path) -> bool:
    """Whether the file itself says which recordings it labels."""
    if (suffix := path.suffix.lower()) in _READERS:
        return suffix != ".textgrid"
    return names_recordings(path)
