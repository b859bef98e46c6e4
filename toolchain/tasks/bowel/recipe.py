"""From nothing but the simulator, and real interference if there is some, to a bowel bundle."""

import hashlib
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from edge_runtime.bundle import Bundle, Card, Description
from edge_runtime.network import Network
from edge_runtime.progress import say
from toolchain.card import interference_credits
from toolchain.convert.from_keras import keras_to_float
from toolchain.convert.gate import convert, rehearse
from toolchain.networks import belt
from toolchain.simulate.dataset import CREDIT
from toolchain.simulate.interference import Interference
from toolchain.spotter.fit import fit
from toolchain.spotter.weights import as_arrays
from toolchain.tasks.bowel.examples import simulate_examples
from toolchain.tasks.bowel.loss import event_loss
from toolchain.tasks.bowel.thresholds import FALSE_PER_HOUR_BUDGET, choose_thresholds, figures
from toolchain.tasks.bowel.trials import held_out, score

DEFAULT_STEPS = 17_000
_USES_OF_A_WINDOW = 10
_MAX_WINDOWS = 100_000  # 7 GB
_CALIBRATION_WINDOWS = 128
_MAX_F1_LOSS = 0.005
_LIMITS = (
    "It has heard no real bowel sounds; check it on your own labelled recordings.",
    "One channel cannot tell every knock or crackle from a bowel sound.",
    "Not tested on a shirt.",
)


def train_simulated(
    out: Path,
    interference: Sequence[Path] = (),
    steps: int | None = None,
    seed: int = 0,
    *,
    batch: int = 16,
    name: str = "bowel-simulated",
    credits: Sequence[str] = (),
) -> Bundle:
    """Train, choose thresholds, quantize and measure. Run it again to resume."""
    steps = steps or DEFAULT_STEPS
    pools = {split: Interference(interference, split) for split in ("train", "validation", "test")}
    job = hashlib.sha256(repr((pools["train"].files, steps, seed)).encode()).hexdigest()[:8]
    work = out.with_name(f"{out.stem}.{job}.checkpoints")

    keras.utils.set_random_seed(seed)
    model = belt.build()
    rehearse(model)
    windows = min(_MAX_WINDOWS, max(32, steps * batch // _USES_OF_A_WINDOW))
    examples = simulate_examples(belt.SPEC, pools["train"], windows, work, seed)
    draw = partial(examples.batch, batch)
    fit(model, draw, steps, work / "fit", loss=event_loss, seed=seed, keep_last=True)

    say("choosing thresholds on validation and training sound")
    audio, minutes = belt.SPEC.spectrum.audio, min(240, windows / 15)
    validation = held_out(audio, pools["validation"], minutes, seed + 1)
    # The validation split holds too few minutes of real sound to count rare false events.
    heard_before = held_out(audio, pools["train"], 0, seed + 1)
    for kind in FALSE_PER_HOUR_BUDGET:
        validation[kind] += heard_before[kind]
    spec = choose_thresholds(belt.SPEC, Network(keras_to_float(model)[0]), validation)
    samples = list(examples.features[:_CALIBRATION_WINDOWS].astype(np.float32))
    conversion = convert(
        model,
        samples[4:],
        samples[:4],
        lambda run: score(validation["sparse"], spec, run).f1 or 0,
        "Sample-wise F1, simulated validation scenes",
        _MAX_F1_LOSS,
        allow_16_bit=False,
        mend="train for more --steps, or with another --seed",
    )

    say("measuring on test sound")
    test = held_out(audio, pools["test"], minutes, seed + 2)
    network = Network(conversion.tflite)
    measured = figures({kind: score(trials, spec, network) for kind, trials in test.items()})
    in_float = score(test["sparse"], spec, Network(conversion.float_tflite)).f1 or 0
    card = Card(
        simulated=True,
        summary="A belt-sized EffUNet that marks bowel sounds on a 10 ms grid.",
        training_data=(CREDIT, *(credits or interference_credits(interference))),
        limits=_LIMITS,
        figures={**measured, "Sample-wise F1 before quantization": round(in_float, 4)},
        provenance={
            "training": {
                "size": "belt",
                "steps": steps,
                "batch": batch,
                "windows": windows,
                "seed": seed,
            },
            "conversion": conversion.provenance,
        },
    )
    description = Description(
        name=name,
        task="bowel",
        method="spotter",
        kinds=("bowel",),
        settings=spec.model_dump(),
        card=card,
    )
    weights = {key: array.astype(np.float16) for key, array in as_arrays(model).items()}
    bundle = Bundle.create(description, conversion.tflite, samples[0], weights)
    bundle.save(out)
    shutil.rmtree(work)
    return bundle
