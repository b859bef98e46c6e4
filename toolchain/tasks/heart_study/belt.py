"""The belt's heart model on the study's clips, as a yardstick. It is not trained here."""

import numpy as np

from edge_runtime.bundle import find_bundle
from edge_runtime.detectors.heart.clip import HeartModel
from edge_runtime.detectors.heart.finding import CLEAR_KINDS, GRADES, NO_MURMUR
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.sources.recording import ArrayRecording
from toolchain.evaluation.heart_clips import CLIP_KINDS, KIND_OF_LABEL
from toolchain.tasks.heart_study.clips import RATE_HZ, Source
from toolchain.tasks.heart_study.plan import Outcome, Plan, Trial

_NO_CLASS = -1


def run(plan: Plan) -> Outcome:
    every = plan.clips.tasks[-1]
    kinds = tuple(KIND_OF_LABEL.get(label) for label in every.classes)
    if kinds[0] != NO_MURMUR or not set(kinds) <= set(CLEAR_KINDS):
        return Outcome("left out: these are not a heart's labels", [])
    bundle = find_bundle(plan.belt_model)
    model = HeartModel.of(bundle)
    spectrum = model.spec.spectrum

    def verdicts(source: Source) -> np.ndarray:
        heard = (hear(ArrayRecording(clip, RATE_HZ), spectrum.audio) for clip in source.clips())
        readings = (model.read(band_powers(spectrum, audio)[0]) for audio in heard)
        return np.array([CLIP_KINDS.index(model.spec.judge(each).kind) for each in readings])

    said = plan.cache.by_recording("belt", bundle.model_id, plan.clips, verdicts)
    either = np.where(said < len(CLEAR_KINDS), np.minimum(said, 1), _NO_CLASS)
    trials = [Trial(plan.clips.tasks[0].name, bundle.description.name, either)]
    if kinds == GRADES and model.spec.loud_logit is not None:
        graded = np.where(said < len(GRADES), said, _NO_CLASS)
        trials.append(Trial(every.name, bundle.description.name, graded))
    return Outcome("as it is; an unclear clip counts as wrong", trials)
