import pytest

from tests.toolchain.evaluation.stand_ins import loudness_bundle


@pytest.fixture(scope="session")
def keen(tmp_path_factory):
    return loudness_bundle(tmp_path_factory.mktemp("models") / "keen.soma")


@pytest.fixture(scope="session")
def deaf(tmp_path_factory):
    return loudness_bundle(tmp_path_factory.mktemp("models") / "deaf.soma", hears_soft=False)
