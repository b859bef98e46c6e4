"""What a belt runs with: a config and the models for its tasks."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from edge_runtime import i2s
from edge_runtime.belt.folder import CONFIG_NAME, BeltFolder
from edge_runtime.bundle import SUFFIX, load_bundle
from edge_runtime.config import Config, load_config
from edge_runtime.errors import SomasoundError
from edge_runtime.pipeline import Assignment, Pipeline

_LOAD_TRIAL_S = 32  # Each detector judges its third window just before this.


class Setup(NamedTuple):
    config: Config
    assignments: list[Assignment]


def load_setup(directory: Path, config_file: Path | None = None) -> Setup:
    """Read the config, in which `TASK.soma` files of `directory` take over their tasks."""
    if config_file is None and not (directory / CONFIG_NAME).exists():
        raise SomasoundError(f"{directory / CONFIG_NAME}: no such config; give one with --config")
    config = load_config(config_file or directory / CONFIG_NAME)
    updates = [directory / f"{task}{SUFFIX}" for task in config.tasks]
    assignments = config.assignments(load_bundle(path) for path in updates if path.exists())
    trial = Pipeline(len(config.sites), assignments)
    trial.feed(np.zeros((i2s.RATE_HZ, len(config.sites)), np.int32))
    trial.finish()  # A model whose detector cannot start must fail here, not while listening.
    return Setup(config, assignments)


def measure_load(setup: Setup) -> float:
    """CPU time over sound time, on noise with three bursts a second on every channel.

    No network runs for a faulty channel, so the noise must neither repeat nor be off the skin.
    """
    channels, rng = len(setup.config.sites), np.random.default_rng(0)
    phase = np.arange(i2s.RATE_HZ)[:, None] % (i2s.RATE_HZ // 3) / i2s.RATE_HZ
    bursts = np.sin(2 * np.pi * 300 * phase) * np.exp(-phase / 0.006)
    sound = (3000 * bursts - 6500).astype(np.int32)
    rules = setup.config.shirt_rules._replace(judge_levels=False)
    pipeline, cpu_s = Pipeline(channels, setup.assignments, rules), 0.0
    with threadpool_limits(1, "blas"):
        for _ in range(_LOAD_TRIAL_S):
            noise = rng.integers(-100, 100, (i2s.RATE_HZ, channels), np.int32)
            words = (sound + noise) << i2s.UNUSED_BITS
            started_s = time.process_time()
            pipeline.feed(words)
            cpu_s += time.process_time() - started_s
    return cpu_s / _LOAD_TRIAL_S


class CurrentSetup:
    """The setup in force, which follows changes to the belt's folder.

    `config_file` overrules the belt's own config until another comes as an update.
    """

    def __init__(self, folder: BeltFolder, config_file: Path | None) -> None:
        self._folder, self._given_file = folder, config_file
        self._stamp, self._overruled_config = self._read_stamp(), self._own_config()
        self._load(config_file)

    def reload(self) -> bool:
        """Take up a changed setup. If it does not load, go on with the old one and say so."""
        if (stamp := self._read_stamp()) == self._stamp:
            return False
        self._stamp = stamp
        try:
            own_config = self._own_config()
            updated = own_config is not None and own_config != self._overruled_config
            self._load(None if updated else self._given_file)
        except (SomasoundError, OSError) as error:
            self.problem = str(error)
            return False
        return True

    def _load(self, config_file: Path | None) -> None:
        directory = self._folder.setup.resolve()
        self.setup = load_setup(directory, config_file)
        self.directory, self.problem = str(directory), ""
        self.config_file = str(config_file.resolve()) if config_file else ""
        bundles = [job.bundle for job in self.setup.assignments]
        self.models = {bundle.description.task: bundle.model_id for bundle in bundles}

    def _own_config(self) -> bytes | None:
        if self._given_file and self._folder.config.exists():
            return self._folder.config.read_bytes()
        return None

    def _read_stamp(self) -> dict[str, int]:
        """An update points `setup` at another folder; an editor changes a file in it."""
        stamp = {}
        with suppress(FileNotFoundError):
            stamp["."] = self._folder.setup.stat().st_ino
            with os.scandir(self._folder.setup) as files:
                stamp |= {file.name: file.stat().st_mtime_ns for file in files}
        return stamp
