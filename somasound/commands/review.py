"""`review`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_runtime.progress import say
from somasound.commands import app
from somasound.commands.options import channel_numbers, say_warnings


@app.command()
def review(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="Recordings, folders, a data set, or the .json that evaluate --out saved.",
        ),
    ],
    task: Annotated[
        str | None,
        Option("--task", metavar="TASK", help="The shipped model to check. [default: bowel]"),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="BUNDLE", help="Check this model in place of the shipped one.")
    ] = None,
    channels: Annotated[
        str, Option(metavar="2,3", help="The channels to review. [default: all]")
    ] = "",
    kinds: Annotated[
        str,
        Option(metavar="A,B", help="Other names that labels have for its sound, such as s1,s2."),
    ] = "",
    labels: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep labels and models here, not beside the recordings."),
    ] = None,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Saved with each label. [default: your login name]")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Training steps when you adapt the model.")
    ] = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="Listen here. [default: any free port]")
    ] = 0,
) -> None:
    """Hear and correct events in a browser, and adapt the model."""
    import signal
    from contextlib import closing, suppress

    from toolchain.review.adapt import Adaptation
    from toolchain.review.api import Api
    from toolchain.review.opening import open_workbench
    from toolchain.review.server import listening_socket, serve

    def announce(link: str) -> None:
        say("Open this link in a browser. Whoever has it can hear the recordings. Ctrl-C ends it.")
        print(link, flush=True)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that its processes are stopped
    listener = listening_socket(port)
    warnings: list[str] = []
    workbench = open_workbench(
        paths,
        warnings.append,
        task=task,
        model=model,
        channels=channel_numbers(channels),
        kinds=kinds.replace(",", " ").split(),
        labels=labels,
        reviewer=reviewer,
    )
    with closing(workbench), closing(Adaptation(workbench, steps)) as adaptation:
        say_warnings(warnings)
        with suppress(KeyboardInterrupt):
            serve(Api(workbench, adaptation), listener, announce)
