"""From a labelled data set to a measured heart bundle."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.bundle import Bundle, Description, find_bundle
from edge_runtime.detectors.heart import finding
from edge_runtime.detectors.heart.clip import S1, S2, HeartModel, HeartSpec, Reading
from edge_runtime.detectors.heart.finding import CLEAR_KINDS, GRADES, MURMUR, NO_MURMUR, UNCLEAR
from edge_runtime.detectors.heart.grading import GRADERS, Graders, beat_profile
from edge_runtime.detectors.heart.rhythm import find_rhythm
from edge_runtime.errors import SomasoundError
from edge_runtime.files import BUNDLE, check_output
from edge_runtime.log.records import ModelSummary
from edge_runtime.network import Network
from edge_runtime.progress import progress, say
from edge_runtime.tasks import HEART
from toolchain.datasets.kinds import label_kinds
from toolchain.datasets.manifest import Entry
from toolchain.datasets.splits import folds_by_person
from toolchain.evaluation.heart import TITLES, class_tasks, sites_by_person
from toolchain.evaluation.heart_clips import Clip, clip_labels, require_labels, unused_label_notes
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart import thresholds
from toolchain.tasks.heart.card import card_of, measured
from toolchain.tasks.heart.examples import Examples
from toolchain.tasks.heart.graders import MarkedClip, train_graders, varied_profiles
from toolchain.tasks.heart.marker import int8_marker
from toolchain.tasks.heart.network import SPEC
from toolchain.tasks.heart.options import Options
from toolchain.tasks.heart.takes import Take, take_of

MARKER_STEPS, GRADER_STEPS, FINE_TUNING_STEPS = 8000, 1500, 300
_MIN_PEOPLE = 2  # with each class, so that a grader who never heard one has heard another


def train_heart(
    entries: Sequence[Entry], out: Path, options: Options, weak: Sequence[Entry] = ()
) -> Bundle:
    """Learn from everyone but the test people, and measure on those.

    `weak` are further recordings, whose labels are diagnoses that may not be audible.
    """
    known = [entry for entry in entries if entry.split != "test"]
    _check_labels(known)
    check_output(out, BUNDLE)
    base = _base(known, options)
    spec = base.settings(HeartSpec) if base else SPEC
    takes = _read([*known, *weak], spec)
    checkpoints = out.with_name(f"{out.name}.checkpoints")
    rooms = Interference(options.interference, "train")
    provenance: dict[str, Any] = {"seed": options.seed}
    if base:
        steps = options.steps or (FINE_TUNING_STEPS if options.fine_tune else GRADER_STEPS)
        examples, tflite = Examples(spec, rooms, 60, options.seed), base.tflite
        provenance |= {"marker_of": base.model_id}
    else:
        marker_steps = options.steps or MARKER_STEPS
        steps = min(marker_steps, GRADER_STEPS)
        examples = Examples(spec, rooms, max(20, marker_steps // 3), options.seed)
        hearts = [take for take in takes if UNCLEAR not in take.labels]
        conversion = int8_marker(examples, hearts, marker_steps, checkpoints, options.seed)
        tflite = conversion.tflite
        provenance |= {
            "marker_steps": marker_steps,
            "conversion": conversion.provenance | conversion.figures,
        }

    clips = _marked(takes[: len(known)], known, spec, Network(tflite), options.seed, weak=False)
    if weak:
        clips += _marked(takes[len(known) :], weak, spec, Network(tflite), options.seed, weak=True)
    labelled = [clip for clip in clips if clip.label in CLEAR_KINDS]
    start = HeartModel.of(base).graders if base and options.fine_tune else None
    profiles = varied_profiles(labelled, spec, examples, options.seed, simulate=not start)
    graders = train_graders(profiles, start, steps, checkpoints, options.seed)
    spec, figures = _tuned(spec, graders, [clip for clip in clips if not clip.weak])

    about = Description(
        name=out.stem[:100],
        task=HEART.name,
        method="heart",
        kinds=(NO_MURMUR, MURMUR, UNCLEAR) if spec.loud_logit is None else (*GRADES, UNCLEAR),
        settings=spec.model_dump(),
        card=card_of(known, weak, options, base, figures, provenance | {"grader_steps": steps}),
    )
    bundle = Bundle.create(about, tflite, spec.network_input(clips[0].power), graders.arrays())
    test = [entry for entry in entries if entry.split == "test"]
    trials = 0 if base else max(5, marker_steps // 50)  # A borrowed marker has been tried.
    bundle = measured(bundle, test, Interference(options.interference, "test"), trials)
    bundle.save(out)
    shutil.rmtree(checkpoints)
    return bundle


def _check_labels(entries: Sequence[Entry]) -> None:
    if not entries:
        raise SomasoundError("every person is in the test split; give some the split train")
    require_labels(entries, "the data set", beats_count=False)
    for note in unused_label_notes(entries):
        say(note)
    labels = {(entry.person, label) for entry in entries for label in clip_labels(entry)}
    without = {person for person, label in labels if label == NO_MURMUR}
    murmurs = {person for person, label in labels if label in CLEAR_KINDS and label != NO_MURMUR}
    if min(len(without), len(murmurs)) < _MIN_PEOPLE:
        raise SomasoundError(
            f"a heart model needs {_MIN_PEOPLE} people labelled {NO_MURMUR} and {_MIN_PEOPLE} with"
            f" a murmur, outside the test split; these are {len(without)} and {len(murmurs)}."
            " Add people, or import with --person-from"
        )


def _base(entries: Sequence[Entry], options: Options) -> Bundle | None:
    """The model whose marker is kept. Without marks to learn one from, that is the shipped one."""
    if options.fine_tune is None:
        if {"s1", "s2"} <= label_kinds(entries):
            return None
        say(
            "the data set has no s1 and s2 labels, so the shipped model marks the beats;"
            " with under a hundred people, --fine-tune heart usually grades better"
        )
    base = find_bundle(options.fine_tune or HEART.name)
    if base.description.method != "heart" or not base.settings(HeartSpec).graders_sha256:
        raise SomasoundError(
            f"model {base.description.name} has no heart graders to fine-tune;"
            " give --fine-tune heart, or a model that this version trained"
        )
    return base


def _read(entries: Sequence[Entry], spec: HeartSpec) -> list[Take]:
    takes = []
    with progress("Reading recordings", len(entries)) as advance:
        for entry in entries:
            takes.append(take_of(entry, spec))
            advance(len(takes))
    return takes


def _marked(
    takes: Sequence[Take],
    entries: Sequence[Entry],
    spec: HeartSpec,
    network: Network,
    seed: int,
    *,
    weak: bool,
) -> list[MarkedClip]:
    # Folds are dealt by group and clip label, which labels on spans of time would not show.
    alike = [
        entry.model_copy(update={"clip_label": max(filter(None, take.labels), default=None)})
        for entry, take in zip(entries, takes, strict=True)
    ]
    folds = folds_by_person(alike, min(GRADERS, len({take.person for take in takes})), seed)
    fold_of = {entry.person: fold for fold, (_, people) in enumerate(folds) for entry in people}
    return [
        MarkedClip(
            power,
            spec.mark(power, network),
            label,
            take.person,
            str(site),
            fold_of[take.person],
            weak,
        )
        for site, take in enumerate(takes)
        for power, label in take.clips(spec.clip_frames)
        if len(power)
    ]


def _tuned(
    spec: HeartSpec, graders: Graders, clips: Sequence[MarkedClip]
) -> tuple[HeartSpec, dict[str, float]]:
    """Set the thresholds, with each person graded by the one grader that never heard them."""
    profiles = np.array([beat_profile(clip.marks.features, clip.marks.phases) for clip in clips])
    logits = graders.logits(profiles)[[clip.fold for clip in clips], np.arange(len(clips))]
    labels = np.array([clip.label or "" for clip in clips])
    clear = np.isin(labels, CLEAR_KINDS)
    has_grades = set(GRADES) <= set(labels)
    spec = spec.model_copy(
        update={
            "murmur_logit": thresholds.murmur_threshold(labels[clear], logits[clear, 0]),
            "loud_logit": thresholds.loud_threshold(labels, logits[:, 1]) if has_grades else None,
            "graders_sha256": graders.digest(),
        }
    )
    judged = [_judged(spec, clip, *own) for clip, own in zip(clips, logits.tolist(), strict=True)]
    threshold = thresholds.site_threshold(thresholds.murmur_free_scores(judged))
    rule = {finding.SITE_THRESHOLD_FIGURE: threshold, finding.MIN_CLIPS_FIGURE: finding.MIN_CLIPS}
    model = ModelSummary(name="", task=HEART.name, kinds=(), simulated=False, figures=rule)
    scores = {f"{name}_uar": task.uar() for name, task in class_tasks(judged).items()}
    people = sites_by_person(judged)
    for name, wanted in ("person_specificity", False), ("person_sensitivity", True):
        found = [finding.judge_person(sites, model) for truth, sites in people if truth == wanted]
        scores[name] = float(np.mean([each.raised is wanted for each in found])) if found else None
    titled = {f"{TITLES[name]}, cross-validated": x for name, x in scores.items() if x is not None}
    return spec, titled | rule


def _judged(spec: HeartSpec, clip: MarkedClip, murmur: float, loud: float) -> Clip:
    phases = clip.marks.phases
    rhythm = find_rhythm(phases[S1], phases[S2], spec.spectrum.hop_s)
    reading = Reading(clip.marks.heard, murmur, loud, rhythm)
    verdict = spec.judge(reading, whole=len(clip.power) == spec.clip_frames)
    return Clip(clip.person, clip.label, verdict.kind, score=verdict.score, site=clip.site)
