"""`demo` and `replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from somasound.commands import app
from somasound.commands.options import JobsOption, MinProminence, PersonFromOption, SchedulerOption


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where its files go.")] = Path("demo-output"),
) -> None:
    """Take a simulated shirt through belt, link and report."""
    from somasound.demo import run_demo

    run_demo(out)


@app.command()
def replay(
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Recordings in any usual format, or folders.")
    ],
    task: Annotated[
        str | None,
        Option(
            "--task",
            metavar="TASK",
            help="bowel (the default), swallow, cough or heart, on every channel.",
        ),
    ] = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="Each channel's site and tasks, or a preset.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="BUNDLE", help="Use this model in place of the shipped one.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="Write the events here, not to the screen.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="csv, parquet, jsonl, audacity, raven, edf, fhir or coverage."
            " [default: by the ending of --out, or csv]",
        ),
    ] = None,
    log: Annotated[Path | None, Option(metavar="DB", help="Add them to this event log.")] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="PATH", help="Draw a marked spectrogram: a .png, or a folder for several."),
    ] = None,
    segments: Annotated[
        bool, Option("--segments", help="Also list speech and other sounds on swallow channels.")
    ] = False,
    min_prominence: MinProminence = None,
    person_from: PersonFromOption = None,
    people: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table of file and person, to judge each person's heart on all their files."
            " [default: PATH/people.csv]",
        ),
    ] = None,
    raw_channels: Annotated[
        int | None, Option(metavar="N", help="Channels in .raw and .pcm dumps.")
    ] = None,
    raw_rate: Annotated[int, Option(metavar="HZ", help="Their rate.")] = 48_000,
    raw_format: Annotated[
        str, Option(metavar="NAME", help="S32_LE, S24_LE, S24_3LE, S16_LE or FLOAT_LE.")
    ] = "S32_LE",
    roll_off: Annotated[
        bool, Option("--roll-off", help="Add the microphone's bass roll-off.")
    ] = False,
    self_noise: Annotated[
        bool, Option("--self-noise", help="Add the microphone's own noise.")
    ] = False,
    real_time: Annotated[bool, Option("--real-time", help="Play no faster than life.")] = False,
    fault: Annotated[
        list[str] | None,
        Option(
            metavar="KIND[:CHANNEL][@START[-END]]",
            help="Inject overrun, dead, stuck or clipping, such as dead:3@10-20. Repeatable.",
        ),
    ] = None,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Play recordings through the belt's code and list the events."""
    from contextlib import ExitStack, suppress

    from base_station.export import export
    from base_station.output import refuse_to_overwrite
    from edge_runtime.log.event_log import EventLog
    from edge_runtime.replay import Player
    from edge_runtime.sources.emulator import Emulation
    from edge_runtime.sources.faults import Fault
    from edge_runtime.sources.recording import RawFormat
    from somasound.replaying.batch import BatchReplay, NothingPlayedError
    from somasound.replaying.hearts import people_by_file, people_table_in
    from somasound.replaying.playback import FilePlayer
    from toolchain.jobs import Workers

    faults = tuple(map(Fault.parse, fault or ()))
    emulation = Emulation(roll_off, self_noise, real_time, faults)
    raw = None if raw_channels is None else RawFormat(raw_channels, raw_rate, raw_format)
    player = Player(task, config, model, emulation)
    player.check()
    if segments and not player.bundle_for("swallow"):
        raise SomasoundError("--segments is for swallow channels; add --task swallow")
    batch = BatchReplay(FilePlayer(player, raw, segments, min_prominence), Workers(jobs, scheduler))
    files = batch.find(paths)
    if people or person_from or player.bundle_for("heart"):
        batch.hearts.people = people_by_file(files, person_from, people or people_table_in(paths))
    inputs = [Path(file) for file in files]
    protected = [Path(name) for name in (config, model, log, people) if name]
    if plot:
        from somasound.replaying.plots import plot_paths

        batch.plots = plot_paths(files, plot)
        outputs = [out] if out else []
        refuse_to_overwrite(plot, inputs + protected + outputs)
    # A bar would be drawn through the rows on a terminal.
    runs = batch.runs(files, with_bar=out is not None or not sys.stdout.isatty())
    with ExitStack() as stack, suppress(NothingPlayedError):
        if log:
            batch.log = stack.enter_context(EventLog(log))
        export(runs, out, format, inputs, protected)
    if batch.failures:
        raise typer.Exit(1)
