"""A loss that counts events as well as frames."""

from typing import Any

from keras import ops

_EVENT_FRAMES = 16
_DICE_WEIGHT = 0.15


def event_loss(target: Any, probability: Any) -> Any:
    """Frames with a negative target are left out.

    By frames alone, a missed burst or a false click costs almost nothing beside a gurgle. So the
    best frame of each 160 ms is judged too. Dice gets little weight, since it drives every score
    to 0 or 1 and leaves a threshold nothing to work with.
    """
    counted = ops.cast(target >= 0, probability.dtype)
    target, probability = target * counted, probability * counted
    best_target, best = (
        ops.max_pool(each, _EVENT_FRAMES, _EVENT_FRAMES) for each in (target, probability)
    )
    frames = ops.mean(ops.binary_crossentropy(target, probability))
    events = ops.mean(ops.binary_crossentropy(ops.minimum(2 * best_target, 1), best))
    dice = (2 * ops.sum(target * probability) + 1) / (ops.sum(target + probability) + 1)
    return 2 * frames + events + _DICE_WEIGHT * (1 - dice)
