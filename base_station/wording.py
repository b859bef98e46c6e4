"""The words that people read for kinds, sites, states, models and their figures."""

from edge_runtime.detectors.heart.finding import (
    MIN_CLIPS_FIGURE,
    SITE_THRESHOLD_FIGURE,
    THRESHOLD_FIGURE,
)
from edge_runtime.log.records import ModelSummary
from edge_runtime.tasks import TASK_OF_KIND

RESEARCH_ONLY = "somasound is a research instrument, not a medical device."

_WORDS = {
    **{kind: task.kinds[kind] for kind, task in TASK_OF_KIND.items()},
    SITE_THRESHOLD_FIGURE: "Murmur score of a site above which a person is flagged",
    THRESHOLD_FIGURE: "Share of a site's murmur clips above which a person is flagged",
    MIN_CLIPS_FIGURE: "Clear clips needed to judge a person",
    "dead": "no signal",
    "stuck": "signal stuck",
    "repeating": "signal repeats",
    "lost": "records lost",
    "off_skin": "off the skin",
    "overrun": "audio lost",
    "overloaded": "belt overloaded",
    "no_device": "sound card missing",
}


def in_words(name: str) -> str:
    return _WORDS.get(name) or name.replace("_", " ")


def count_of(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def model_caveat(model: ModelSummary) -> str:
    origin = f"Model {model.name} was trained on {model.trained_on_with_amounts}."
    return " ".join([origin, *model.limits])
