import dataclasses
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.bundle import SHIPPED_FOLDER, load_bundle, shipped_bundle, shipped_names
from edge_runtime.detectors.methods import start_detector
from edge_runtime.errors import SomasoundError

BOWEL = SHIPPED_FOLDER / "bowel.soma"


def changed(bundle, **fields):
    return dataclasses.replace(bundle, description=bundle.description.model_copy(update=fields))


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_bundle_is_small_and_int8(name):
    bundle = shipped_bundle(name)
    assert (SHIPPED_FOLDER / f"{name}.soma").stat().st_size < 500_000
    assert bundle.reference_input.dtype == bundle.reference_output.dtype == np.int8
    assert bundle.description.card.training_data and bundle.description.card.limits


def test_saving_again_gives_the_same_model(tmp_path):
    bundle = load_bundle(BOWEL)
    bundle.save(tmp_path / "copy.soma")
    copy = load_bundle(tmp_path / "copy.soma")
    assert (copy.model_id, copy.description) == (bundle.model_id, bundle.description)
    assert copy.arrays.keys() == bundle.arrays.keys()


def test_the_id_follows_the_thresholds_but_not_the_name():
    bundle = load_bundle(BOWEL)
    stricter = {**bundle.description.settings, "threshold": 0.987}
    assert changed(bundle, name="other").model_id == bundle.model_id
    assert changed(bundle, settings=stricter).model_id != bundle.model_id


def test_a_network_that_computes_something_else_is_refused(tmp_path):
    bundle = load_bundle(BOWEL)
    wrong = dataclasses.replace(bundle, reference_output=~bundle.reference_output)
    wrong.save(tmp_path / "wrong.soma")
    with pytest.raises(SomasoundError, match="reference output"):
        load_bundle(tmp_path / "wrong.soma")


@given(cut=st.integers(0, BOWEL.stat().st_size - 1))
def test_a_truncated_bundle_is_refused(tmp_path_factory, cut):
    path = tmp_path_factory.getbasetemp() / "cut.soma"
    path.write_bytes(BOWEL.read_bytes()[:cut])
    with pytest.raises(SomasoundError, match=r"cut\.soma: corrupt"):
        load_bundle(path)


def test_a_zip_bomb_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.soma", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as big:
        big.writestr("model.tflite", bytes(129 * 2**20))
    with pytest.raises(SomasoundError, match="too large"):
        load_bundle(tmp_path / "big.soma")


def test_a_newer_format_or_detector_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.soma", "w") as archive:
        archive.writestr("bundle.json", json.dumps({"format_version": 3}))
    with pytest.raises(SomasoundError, match="format 3 is newer"):
        load_bundle(tmp_path / "new.soma")
    with pytest.raises(SomasoundError, match="needs the detector 'os'; upgrade"):
        start_detector(changed(load_bundle(BOWEL), method="os"), [1])
