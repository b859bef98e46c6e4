"""Options that several commands share. Those that name a station or a belt are elsewhere."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edge_runtime.errors import SomasoundError
from edge_runtime.people import PersonFrom
from edge_runtime.progress import say

Command = Callable[..., None]
_MOST_WARNINGS = 20
JsonFlag = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
MinProminence = Annotated[
    float | None,
    Option(
        metavar="DB",
        help="Leave out sounds whose peak is less than this far over their channel's floor.",
    ),
]
PersonFromOption = Annotated[
    PersonFrom | None,
    Option(
        case_sensitive=False,
        help="Take the person from each top folder, the start of each name (p01_a.wav),"
        " or the whole name.",
    ),
]
JobsOption = Annotated[
    int, Option("--jobs", "-j", min=1, metavar="N", help="Processes to work in.")
]
SchedulerOption = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on this Dask cluster. It must use tls:// unless it is on this machine.",
    ),
]
SeedOption = Annotated[int, Option(min=0, help="Another seed gives another draw.")]
TrainingSeed = Annotated[
    int, Option(min=0, max=2**32 - 1, help="Another seed gives another model.")  # Keras's limit
]
LabelsOption = Annotated[
    list[str] | None,
    Option("--label", metavar="NAME", help="A label that counts as an event. Repeatable."),
]
SpecOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="The model's front end and kind: TOML, or a bundle's."),
]


def first_argument_from(build: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, and what `build` returns as its first argument.

    Typer has no groups of options, so each command would have to repeat them.
    """
    shared = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            built = build(**{name: given.pop(name) for name in shared})
            command(built, **given)

        _, *own = inspect.signature(command).parameters.values()
        options = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in options}
        return run

    return decorate


def say_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings[:_MOST_WARNINGS]:
        say(f"warning: {warning}")
    if len(warnings) > _MOST_WARNINGS:
        say(f"warning: and {len(warnings) - _MOST_WARNINGS} more, which --json lists")


def channel_numbers(text: str) -> list[int]:
    from edge_runtime.i2s import MAX_CHANNELS

    every = {str(channel): channel for channel in range(1, MAX_CHANNELS + 1)}
    names = list(every) if text.lower() == "all" else text.replace(",", " ").split()
    if not set(names) <= set(every):
        raise SomasoundError(f"--channels {text}: give numbers from 1 to {MAX_CHANNELS}, or all")
    return [every[name] for name in names]
