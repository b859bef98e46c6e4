"""The models that the workbench saves."""

from dataclasses import replace
from itertools import count
from pathlib import Path

from edge_runtime.bundle import SUFFIX
from edge_runtime.errors import SomasoundError
from toolchain.card import with_additions
from toolchain.datasets.labels import normal_name
from toolchain.review.estimates import Estimate
from toolchain.review.target import Limits, Target

_MAX_NAME_LENGTH = 80


def unused_path(folder: Path, target: Target, ending: str) -> Path:
    name = normal_name(target.bundle.description.name)[:_MAX_NAME_LENGTH] or target.task
    paths = (folder / f"{name}-{ending}-{number}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists())


def save_with_limits(
    target: Target, limits: Limits, precision: Estimate, recall: Estimate, folder: Path
) -> Path:
    """The card's old figures stay behind, since they were measured with other limits."""
    about = target.bundle.description
    if target.spec is None:
        raise SomasoundError(f"model {about.name} is a {about.method}, which has no least score")
    if limits.min_score < target.lowest_score:
        raise SomasoundError(f"this model's least score cannot be under {target.lowest_score:g}")
    measured = {"precision on reviewed events": precision, "recall on reviewed stretches": recall}
    card = with_additions(
        about.card.model_copy(update={"figures": {}}),
        figures={name: each.share for name, each in measured.items() if each.share is not None},
        limits=["Its least score and prominence were chosen on the sample that gave its figures."],
        provenance={"limits_changed_from": target.bundle.model_id},
    )
    settings = about.settings | limits._asdict()
    if not limits.min_prominence_db:
        del settings["min_prominence_db"]  # so that an older belt can still load it
    path = unused_path(folder, target, "threshold")
    description = about.model_copy(update={"name": path.stem, "settings": settings, "card": card})
    replace(target.bundle, description=description).save(path)
    return path
