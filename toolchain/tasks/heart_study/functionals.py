"""ComParE's 6,373 functionals with a linear SVM.

openSMILE's licence is non-commercial and reaches models built on it, so only the study uses it.
"""

import numpy as np
import opensmile

from toolchain.tasks.heart_study.clips import RATE_HZ, Source
from toolchain.tasks.heart_study.plan import Outcome, Plan
from toolchain.tasks.heart_study.svm import svm_trials


class ComParE:
    def __init__(self, level: str) -> None:
        self._smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, level)
        self.names: list[str] = self._smile.feature_names

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """[frames, features]"""
        audio = audio.clip(-1, 32767 / 32768)  # It turns samples into 16 bits, which would wrap.
        return np.nan_to_num(self._smile(audio, RATE_HZ)[0].T, posinf=0, neginf=0)


def run(plan: Plan) -> Outcome:
    extract = ComParE("func")

    def rows(source: Source) -> np.ndarray:
        return np.concatenate([extract(clip) for clip in source.clips()])

    features = plan.cache.by_recording("functionals", opensmile.__version__, plan.clips, rows)
    return Outcome("all 6,373 features", svm_trials(plan, "", features, extract.names))
