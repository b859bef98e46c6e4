"""Adding to a model's card."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_runtime.bundle import Bundle, Card


def with_additions(
    card: Card,
    *,
    training_data: Iterable[str] = (),
    limits: Iterable[str] = (),
    figures: Mapping[str, float] | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> Card:
    return card.model_copy(
        update={
            "training_data": tuple(dict.fromkeys([*card.training_data, *training_data])),
            "limits": tuple(dict.fromkeys([*card.limits, *limits])),
            "figures": card.figures | dict(figures or {}),
            "provenance": card.provenance | dict(provenance or {}),
        }
    )


def with_figures(bundle: Bundle, figures: Mapping[str, float]) -> Bundle:
    """They go before those that the card has."""
    about = bundle.description
    rounded = {name: round(value, 4) for name, value in figures.items()}
    card = about.card.model_copy(update={"figures": rounded | about.card.figures})
    return replace(bundle, description=about.model_copy(update={"card": card}))


def interference_credits(interference: Iterable[Path]) -> list[str]:
    return [f"Real interference from {folder.resolve().name}" for folder in interference]


def inheriting(card: Card, parent: Card, parent_name: str) -> Card:
    """A model that learnt from another carries its credits, its limits and its simulated mark.

    The limits are given as the parent's, since new data may have lifted some.
    """
    limits = [f"From {parent_name}: {limit}" for limit in parent.limits if limit not in card.limits]
    card = with_additions(card, training_data=parent.training_data, limits=limits)
    return card.model_copy(
        update={
            "simulated": card.simulated or parent.simulated,
            "real_minutes": card.real_minutes + parent.real_minutes,
            "simulated_minutes": card.simulated_minutes + parent.simulated_minutes,
        }
    )
