"""The model under review, and which labels are the sounds that it should find."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

from edge_runtime.bundle import Bundle, find_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.tasks import task_named

_SHORT_STRETCH_S, _LONG_STRETCH_S = 5.0, 20.0
_BURST_GAP_S = 0.2


class Limits(NamedTuple):
    """What an event must reach to count."""

    min_score: float
    min_prominence_db: int


@dataclass(frozen=True)
class Target:
    model: str  # a path or a shipped name, for other processes
    bundle: Bundle
    spec: SpotterSpec | None  # Only a spotter has frame scores, and can be adapted.
    synonyms: frozenset[str]  # other names that labels use for its sound, such as s1 and s2

    @classmethod
    def of(cls, model: str, synonyms: Collection[str] = ()) -> Self:
        bundle = find_bundle(model)
        about = bundle.description
        spec = bundle.settings(SpotterSpec) if about.method == "spotter" else None
        learnt = about.card.provenance.get("labels") or ()
        return cls(model, bundle, spec, frozenset({*synonyms, *learnt}))

    @property
    def task(self) -> str:
        return self.bundle.description.task

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.bundle.description.kinds

    @property
    def judges_clips(self) -> bool:
        return task_named(self.task).judges_clips

    @property
    def own_limits(self) -> Limits:
        if self.spec is None:
            return Limits(min_score=0.0, min_prominence_db=0)
        return Limits(
            min_score=max(self.spec.min_score, self.spec.threshold),
            min_prominence_db=self.spec.min_prominence_db or 0,
        )

    @property
    def lowest_score(self) -> float:
        """Below its frame threshold, events would get other edges than those that were reviewed."""
        return self.spec.threshold if self.spec else 0.0

    @property
    def stretch_s(self) -> float:
        """Long enough to hold a few sounds: bowel sounds come often, and swallows seldom."""
        bursts = self.spec is not None and self.spec.merge_gap_s <= _BURST_GAP_S
        return _SHORT_STRETCH_S if bursts else _LONG_STRETCH_S

    def labels_for(self, kind: str) -> frozenset[str]:
        """The labels that make an event of this kind true."""
        return self.synonyms | {kind} if len(self.kinds) == 1 else frozenset([kind])
