"""No command replaces a file that is not of the kind it writes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from base_station.export.destination import FORMATS
from base_station.export.stored import export_stored
from base_station.report import write_report
from edge_runtime.bundle import shipped_bundle
from edge_runtime.errors import SomasoundError
from toolchain.page import write_page

WRITERS = {
    ".html": lambda log, out: write_report(log, out),
    ".htm": lambda _, out: write_page(out, "A title", []),
    ".soma": lambda _, out: shipped_bundle("swallow-gmm").save(out),
    **{
        FORMATS[name].suffix: lambda log, out, name=name: export_stored(log, out, name)
        for name in ("csv", "coverage", "jsonl", "edf", "fhir")
    },
}


@pytest.fixture
def log(tmp_path):
    return Path(shutil.copy(Path(__file__).parents[1] / "released/v1/log.db", tmp_path))


@pytest.mark.parametrize("suffix", WRITERS)
def test_an_output_replaces_its_own_kind_and_nothing_else(tmp_path, log, suffix):
    write, out = WRITERS[suffix], tmp_path / f"out{suffix}"
    out.touch()
    for _ in range(2):
        write(log, out)
    soundfile.write(tmp_path / "take.flac", np.zeros(800), 8000)
    for content in (tmp_path / "take.flac").read_bytes(), b"onset,offset,label\n1,2,bowel\n":
        out.write_bytes(content)
        with pytest.raises(SomasoundError, match="left as it is"):
            write(log, out)
        assert out.read_bytes() == content
    with pytest.raises(SomasoundError, match=r"not \.pdf"):
        write(log, tmp_path / "x.PDF")
    assert not (tmp_path / "x.PDF").exists()
