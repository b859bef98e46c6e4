"""One module for each job's commands. Wiring only.

Every command loads all these modules, so whatever is slow to import is imported inside a function.
"""

from typing import Annotated

import typer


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


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"somasound {version('somasound')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exists for --version alone, which its callback answers."""
