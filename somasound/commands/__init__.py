"""One module for each group of commands. Wiring only; heavy imports stay inside functions."""

from typing import Annotated

import typer

from edge_runtime.people import PersonFrom


def _group(summary: str) -> typer.Typer:
    # Plain help starts in half the time that Rich's takes.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = _group(
    "Spot bowel sounds, swallows, coughs and heart sounds. For research; not a medical device."
)
belt = _group("Set up, run and check a belt.")
clinic = _group("Run a study of many homes.")
dataset = _group("Make and check labelled data sets.")
train = _group("Train a model and write its int8 bundle.")
app.add_typer(belt, name="belt")
app.add_typer(clinic, name="clinic")
app.add_typer(dataset, name="dataset")
app.add_typer(train, name="train")

NEEDS_ATTENTION = 3  # an exit status; 1 is an error, and 2 a wrong option
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
MinProminence = Annotated[
    float | None,
    typer.Option(
        metavar="DB",
        help="Leave out sounds whose peak is less than this far over their channel's floor.",
    ),
]
PersonFromOption = Annotated[
    PersonFrom | None,
    typer.Option(
        case_sensitive=False,
        help="Take the person from each top folder, the start of each name (p01_a.wav),"
        " or the whole name.",
    ),
]
