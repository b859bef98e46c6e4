"""What training minimises. Frames whose target is `IGNORED` take no part."""

from typing import Any

from keras import ops

from toolchain.spotter import TWIN_ROLL_FRAMES

_EVENT_FRAMES = 16
_DICE_WEIGHT, _AGREEMENT_WEIGHT = 0.15, 5.0


def event_loss(target: Any, probability: Any) -> Any:
    """Counts events as well as frames, and wants each crop and its twin to agree.

    By frames alone, a missed burst or a false click costs almost nothing beside a gurgle. So the
    best frame of each 160 ms is judged too. Dice gets little weight, since it drives every score
    to 0 or 1 and leaves a threshold nothing to work with.
    """
    crops, twins = ops.split(probability, 2)
    disagreement = ops.square(_best(crops) - _best(ops.roll(twins, -TWIN_ROLL_FRAMES, axis=1)))
    target, probability = _counted(target, probability)
    frames = ops.mean(ops.binary_crossentropy(target, probability))
    events = ops.mean(
        ops.binary_crossentropy(ops.minimum(2 * _best(target), 1), _best(probability))
    )
    return (
        2 * frames
        + events
        + _DICE_WEIGHT * _dice_loss(target, probability)
        + _AGREEMENT_WEIGHT * ops.mean(disagreement)
    )


def frame_loss(target: Any, probability: Any) -> Any:
    """The paper's: cross-entropy plus dice."""
    frames = ops.maximum(ops.sum(ops.cast(target >= 0, probability.dtype)), 1)
    target, probability = _counted(target, probability[..., -1:])  # The event is the last class.
    entropy = ops.sum(ops.binary_crossentropy(target, probability)) / frames
    return entropy + _dice_loss(target, probability)


def balanced_loss(target: Any, probability: Any) -> Any:
    """Cross-entropy as if the batch held as many event frames as other frames."""
    counted = ops.cast(target >= 0, probability.dtype)
    events, others = counted * target, counted * (1 - target)
    missed = events * ops.binary_crossentropy(ops.ones_like(target), probability)
    false = others * ops.binary_crossentropy(ops.zeros_like(target), probability)
    return (ops.sum(missed) / (ops.sum(events) + 1) + ops.sum(false) / (ops.sum(others) + 1)) / 2


def _counted(target: Any, probability: Any) -> tuple[Any, Any]:
    """Both are zero, and so agree, wherever the target is ignored."""
    counted = ops.cast(target >= 0, probability.dtype)
    return target * counted, probability * counted


def _best(frames: Any) -> Any:
    return ops.max_pool(frames, _EVENT_FRAMES, _EVENT_FRAMES)


def _dice_loss(target: Any, probability: Any) -> Any:
    return 1 - (2 * ops.sum(target * probability) + 1) / (ops.sum(target + probability) + 1)
