"""Only reviewed time is truth."""

import numpy as np
import pytest
import soundfile

from edge_runtime.errors import SomasoundError
from toolchain.datasets.importing import ImportOptions, import_entries
from toolchain.datasets.manifest import read_manifest
from toolchain.datasets.rules import LabelRules


def imported(folder, text, channels=1, warn=print, **options):
    soundfile.write(folder / "a.wav", np.zeros((40_000, channels)), 4000)
    (folder / "a.wav.reviewed.txt").write_text(text)
    return import_entries(folder, ImportOptions(**options), warn)


def test_time_with_no_mark_is_unannotated_on_every_channel(tmp_path):
    text = "1\t2\tbowel ch2 [by Ann ch3?]\n1\t3\treviewed for bowel ch2 [by Ann ch3?]\n"
    first, second = imported(tmp_path, text, 2)
    assert (first.unannotated, first.reviewers) == (((0, 10),), ())
    assert second.events == ((1, 2, "bowel", False),)
    assert (second.unannotated, second.reviewers) == (((0, 1), (3, 10)), ("Ann ch3?",))


def test_a_plain_mark_covers_all_channels_and_labels_outside_it_are_left_out(tmp_path):
    warnings = []
    text = "1\t2\tbowel ch1\n6\t7\tbowel ch1\n0\t5\tReviewed\n"
    first, second = imported(tmp_path, text, 2, warnings.append)
    assert first.unannotated == second.unannotated == ((5, 10),)
    assert (len(first.events), first.reviewers) == (1, ("unnamed",))
    assert "left out 1 label(s) outside reviewed time" in warnings[0]


def test_reviews_for_two_kinds_are_never_mixed(tmp_path):
    text = "0\t2\treviewed for swallow\n5\t10\treviewed for cough\n"
    with pytest.raises(SomasoundError, match="--kind cough"):
        imported(tmp_path, text)
    assert imported(tmp_path, text, rules=LabelRules("cough"))[0].unannotated == ((0, 5),)


def test_a_review_replaces_the_other_labels_and_outdates_their_manifest(tmp_path, somasound):
    soundfile.write(tmp_path / "a.wav", np.zeros(40_000), 4000)
    (tmp_path / "a.txt").write_text("1\t2\tbowel\n")
    somasound("dataset", "import", tmp_path)
    assert imported(tmp_path, "3\t4\tbowel\n0\t10\treviewed\n")[0].spans().tolist() == [[3, 4]]
    with pytest.raises(SomasoundError, match=r"reviewed\.txt is newer than the import"):
        read_manifest(tmp_path)
