import pytest

from tests.system import vm as machines


@pytest.fixture(scope="session")
def vm(tmp_path_factory):
    """One boot, shared by every test that needs real kernel drivers."""
    machines.skip_unless_possible()
    with machines.boot(tmp_path_factory.mktemp("vm")) as machine:
        yield machine
