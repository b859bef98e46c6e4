"""Adapts an LFCC-GMM to one wearer, from a few swallows and a minute of talking."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import METHOD, SPEECH, GmmSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.importing import ImportOptions, import_entries
from toolchain.datasets.manifest import Entry, Label
from toolchain.datasets.rules import LabelRules
from toolchain.evaluation.swallow.examples import SWALLOW, SWALLOW_NAMES, Example
from toolchain.tasks.swallow_gmm.gmm import (
    LIMITS,
    MOST_MARGIN,
    features_by_class,
    filled_up,
    try_mixtures,
)
from toolchain.tasks.swallow_gmm.job import NO_REAL_SWALLOWS
from toolchain.tasks.swallow_gmm.mixtures import adapted, gmm_bundle, mixtures_in

MIN_SWALLOWS, MIN_TALKING_S = 5, 20
_LIMIT = "Adapted to one wearer; do not give it to another."


def read_session(
    swallows: Path, labels: Path | None, talking: Path, channel: int | None
) -> list[Example]:
    """`swallows` is a labelled recording or a folder of them; `talking` needs no labels."""
    options = ImportOptions(
        labels=labels, channels=[channel] if channel else (), rules=LabelRules(kind=SWALLOW)
    )
    labelled = [entry for entry in import_entries(swallows, options, say) if entry.events]
    talk = FileRecording(talking)
    if talk.channels > 1 and not channel:
        raise SomasoundError(
            f"{talking} has {talk.channels} channels; name the neck's with --channel"
        )
    if talk.duration_s < MIN_TALKING_S:
        raise SomasoundError(
            f"{talking}: {talk.duration_s:.0f} s of talking is too little; record about a minute"
            f" (at least {MIN_TALKING_S} s)"
        )
    speech = Entry(
        audio=talking,
        channel=channel if channel and talk.channels > 1 else 1,
        duration_s=talk.duration_s,
        person="wearer",
        events=(Label(0, talk.duration_s, SPEECH),),
    )
    heard = [entry for entry in labelled if channel in (None, entry.channel)] or labelled
    return [Example.of_entry(entry) for entry in (*heard, speech)]


def enrol(base: Bundle, session: Sequence[Example]) -> Bundle:
    about = base.description
    if about.method != METHOD or "means" not in base.arrays:
        raise SomasoundError(
            f"model {about.name} has no Gaussian mixtures to adapt; use swallow-gmm, or a model"
            " from `somasound train swallow`"
        )
    spec = base.settings(GmmSpec)
    session = [_in_terms_of(spec, example) for example in session]
    counts = Counter(label.kind for example in session for label in example.labels)
    swallows = sum(counts[kind] for kind in spec.swallow_kinds)
    if swallows < MIN_SWALLOWS:
        raise SomasoundError(
            f"{swallows} label(s) of {' or '.join(spec.swallow_kinds)} are too few to enrol with;"
            f" label about ten swallows (at least {MIN_SWALLOWS})"
        )

    # Unlabelled sounds adapt the other classes, or the wearer's channel itself would come to
    # mean "swallow".
    segments = features_by_class(
        spec.wavelet, spec.spectrum, session, spec.classes, outline=spec.outline
    )
    frames = {each: spec.scaled(np.concatenate(own)) for each, own in segments.items()}
    mixtures = [
        adapted(mixture, frames[each]) if each in frames else mixture
        for each, mixture in zip(spec.classes, mixtures_in(base.arrays), strict=True)
    ]
    outcome, own_segments = try_mixtures(spec, mixtures, session)
    margin = outcome.lowest_threshold(LIMITS, spec.margin, max(spec.margin, MOST_MARGIN))
    if len(outcome.true) < swallows / 2:
        raise SomasoundError(
            f"only {len(outcome.true)} of the {swallows} labelled swallows stand out as sounds;"
            " check the labels, the channel and that the microphone touches the neck"
        )
    update = {
        "training_data": (*about.card.training_data, f"{swallows} swallows and talk of one wearer"),
        "limits": (
            _LIMIT,
            *(each for each in about.card.limits if each not in (_LIMIT, NO_REAL_SWALLOWS)),
        ),
        "figures": {
            "Share of the enrolment's own swallows found": float(
                (outcome.true >= margin).sum() / swallows
            )
        },
        "provenance": {"adapted_from": base.model_id},
    }
    spec = spec.model_copy(update={"margin": margin})
    held_out = filled_up(spec, own_segments)
    calibration = np.concatenate([*frames.values(), *held_out[1::2]])
    # The name travels with every event, so it is not taken from a file that may name the wearer.
    name = f"{about.name.removesuffix('-enrolled'):.90}-enrolled"
    return gmm_bundle(
        name, spec, mixtures, calibration, held_out, about.card.model_copy(update=update)
    )


def _in_terms_of(spec: GmmSpec, example: Example) -> Example:
    """To a model with one kind of swallow, labels such as water or food are that kind."""
    if len(spec.swallow_kinds) > 1:
        return example
    labels = [
        label._replace(kind=spec.swallow_kinds[0]) if label.kind in SWALLOW_NAMES else label
        for label in example.labels
    ]
    return example._replace(labels=labels)
