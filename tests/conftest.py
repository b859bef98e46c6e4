import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from edge_runtime import clock

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_battery_clock(tmp_path_factory):
    """What a belt logs in a test must not depend on whether this computer has one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "RTC_CLASS", tmp_path_factory.mktemp("rtc"))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings and reference models, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real recordings are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def somasound():
    """Run the real command in its own process."""

    def run(*arguments, check=True, **options):
        command = [sys.executable, "-m", "somasound", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
