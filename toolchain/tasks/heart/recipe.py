"""From a labelled data set to a measured int8 heart bundle."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from edge_runtime.bundle import Bundle, Card, Description
from edge_runtime.detectors.heart import finding
from edge_runtime.detectors.heart.clip import VOTES, HeartSpec, Reading
from edge_runtime.detectors.heart.finding import GRADES, UNCLEAR
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.progress import progress, say
from toolchain.card import interference_credits
from toolchain.convert.gate import convert, rehearse
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.datasets.splits import folds_by_person, in_split
from toolchain.evaluation.heart import TITLES, Clip, class_tasks
from toolchain.scoring.classes import confusion, uar
from toolchain.simulate.dataset import CREDIT
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart import network
from toolchain.tasks.heart.card import limits_of, measured
from toolchain.tasks.heart.examples import Examples
from toolchain.tasks.heart.network import GRADERS, SPEC
from toolchain.tasks.heart.takes import UNKNOWN, Take, take_of
from toolchain.tasks.heart.thresholds import clip_thresholds, person_shares, person_threshold
from toolchain.tasks.heart.training import train_graders, train_marker

DEFAULT_STEPS = 6000
_CALIBRATION_CLIPS = 100


def train_heart(
    entries: Sequence[Entry],
    out: Path,
    interference: Sequence[Path] = (),
    steps: int | None = None,
    seed: int = 0,
    *,
    credits: Sequence[str] = (),
) -> Bundle:
    """Learn from the train and validation people, and measure on the test people."""
    known, test = in_split(entries, "train", "validation"), in_split(entries, "test")
    _check_labels(known)
    steps = steps or DEFAULT_STEPS
    rooms = Interference(interference, "train")
    keras.utils.set_random_seed(seed)
    rehearse(network.joined(network.marker(), network.graders()))
    takes = []
    with progress("Reading recordings", len(known)) as advance:
        for entry in known:
            takes.append(take_of(entry))
            advance(len(takes))
    examples = Examples(takes, rooms, max(20, steps // 4), seed)

    checkpoints = out.with_name(f"{out.name}.checkpoints")
    folds = folds_by_person(known, GRADERS, seed)
    fold_of = {entry.person: fold for fold, (_, people) in enumerate(folds) for entry in people}
    marker = train_marker(examples, steps, checkpoints, seed)
    graders = train_graders(examples, marker, fold_of, max(1, steps // 7), checkpoints, seed)
    say("choosing thresholds")
    spec, figures = _tuned(marker, graders, takes, fold_of)

    rng = np.random.default_rng(seed)
    graded = [(take, clip) for take in takes if take.grade != UNKNOWN for clip in take.clips()]
    graded = [graded[index] for index in rng.permutation(len(graded))]
    count = min(_CALIBRATION_CLIPS, len(graded) // 3)
    calibration = [spec.network_input(clip) for _, clip in graded[:count]]
    calibration += [
        np.resize(examples.no_heart(rng).features, calibration[0].shape) for _ in range(count // 4)
    ]

    def three_class_uar(run: Runner) -> float:
        clips = [_clip(spec, take, spec.read(clip, run)) for take, clip in graded[count:]]
        return uar(confusion(*class_tasks(clips)["three_class"]))

    say("converting to int8")
    checks = [spec.network_input(clip) for _, clip in graded[-4:]]
    model = network.joined(marker, graders)
    conversion = convert(
        model,
        calibration,
        checks,
        three_class_uar,
        "UAR on the training people",
        allow_16_bit=False,
    )
    card = Card(
        simulated=any(entry.simulated for entry in known),
        summary="Marks S1 and S2, and grades the murmur in each 10 s of a chest microphone.",
        training_data=(
            *credits_of(known),
            CREDIT,
            *(credits or interference_credits(interference)),
        ),
        limits=limits_of(known),
        figures=figures,
        provenance={
            "steps": steps,
            "seed": seed,
            "conversion": conversion.provenance | conversion.figures,
        },
    )
    about = Description(
        name=out.stem[:100],
        task="heart",
        method="heart",
        kinds=(*GRADES, UNCLEAR),
        settings=spec.model_dump(),
        card=card,
    )
    say("measuring on the test people")
    bundle = Bundle.create(about, conversion.tflite, calibration[0])
    bundle = measured(bundle, test, Interference(interference, "test"), max(5, steps // 40))
    bundle.save(out)
    shutil.rmtree(checkpoints)
    return bundle


def _check_labels(entries: Sequence[Entry]) -> None:
    labels = {entry.clip_label for entry in entries if entry.clip_label}
    graded = {entry.clip_label for entry in entries if entry.duration_s >= finding.CLIP_S}
    if labels != set(GRADES) or not graded >= labels:
        raise SomasoundError(
            f"a heart model needs recordings of {finding.CLIP_S} s or more with each of the clip"
            f" labels {', '.join(GRADES)} and no other;"
            f" these have: {', '.join(sorted(labels)) or 'none'}"
        )
    if not {"s1", "s2"} <= {label.kind for entry in entries for label in entry.events}:
        raise SomasoundError("a heart model needs some recordings with events labelled s1 and s2")


def _tuned(
    marker: keras.Model, graders: keras.Model, takes: Sequence[Take], fold_of: dict[str, int]
) -> tuple[HeartSpec, dict[str, float]]:
    """Set the thresholds, with each person graded by the one grader that never heard them."""
    both = keras.Model(marker.input, [marker.output, graders(marker.input)])
    readings = []
    for take in takes:
        own = slice(VOTES * fold_of[take.person], VOTES * (fold_of[take.person] + 1))

        def run(features: Floats, own: slice = own) -> Floats:
            marks, votes = both.predict_on_batch(features[None, None])
            return np.concatenate([marks, votes[..., own]], axis=-1)

        readings += [(take, SPEC.read(clip, run)) for clip in take.clips()]
    graded = np.array([(t.grade, r.murmur, r.loud) for t, r in readings if t.grade != UNKNOWN])
    murmur, loud = clip_thresholds(graded[:, 0], graded[:, 1:])
    spec = SPEC.model_copy(update={"murmur_logit": murmur, "loud_logit": loud})

    clips = [_clip(spec, take, reading) for take, reading in readings]
    tasks = class_tasks([clip for clip in clips if clip.truth])
    scores = {f"{name}_uar": uar(confusion(*task)) for name, task in tasks.items()}
    figures: dict[str, float] = {}
    without, with_murmur = person_shares(clips)
    if without and with_murmur:
        threshold = person_threshold(without)
        figures = {finding.THRESHOLD_FIGURE: threshold, finding.MIN_CLIPS_FIGURE: finding.MIN_CLIPS}
        scores["person_specificity"] = float(np.mean(np.less_equal(without, threshold)))
        scores["person_sensitivity"] = float(np.mean(np.greater(with_murmur, threshold)))
    return spec, figures | {f"{TITLES[name]}, cross-validated": x for name, x in scores.items()}


def _clip(spec: HeartSpec, take: Take, reading: Reading) -> Clip:
    truth = None if take.grade == UNKNOWN else GRADES[take.grade]
    return Clip(take.person, truth, spec.judge(reading).kind)
