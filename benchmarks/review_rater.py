"""A scripted rater answers from real labels: do the intervals hold, and does adapting help?

python -m benchmarks.review_rater --listened CHECKS/bowel-listened
python -m benchmarks.review_rater --circor DATA/heart/circor [--model BUNDLE]

A third of the people are never opened in the workbench, and give each model's true event F1. The
adapted models are thrown away.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.bundle import find_bundle
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import as_spans, contains, from_frames, joined, merged
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import Entry, Label
from toolchain.evaluation.replays import replay_entry
from toolchain.review import api
from toolchain.review.adapt import Adaptation
from toolchain.review.opening import open_workbench
from toolchain.scoring.events import Tally, overlaps, score_spans, total
from toolchain.spectrogram import read_excerpt, spectrogram_db

_BURST_DB, _BURST_GAP_S, _FRAME_S = 20, 0.1, 0.01
_BASE_PEOPLE, _BASE_STEPS, _CIRCOR_PEOPLE = 2, 70, 60


def listened(folder: Path) -> list[Entry]:
    """Listeners labelled seconds. A burst in a second where they heard a sound is a true one."""
    seconds = defaultdict(lambda: defaultdict(list))
    with (folder / "seconds.csv").open() as table:
        for row in csv.DictReader(table):
            seconds[row["file"]][row["heard"]].append((int(row["second"]), int(row["second"]) + 1))
    entries = []
    for name, heard in seconds.items():
        recording = FileRecording(folder / name)
        end_s = recording.duration_s
        levels = spectrogram_db(
            read_excerpt(recording, [1], 0, end_s), 0, end_s, round(end_s / _FRAME_S)
        )
        loudest_db = levels[0].reshape(levels.shape[1], -1, 8).mean(axis=2).max(axis=1)
        bursts = merged(from_frames(loudest_db >= _BURST_DB, _FRAME_S), _BURST_GAP_S)
        bursts = bursts[contains(joined(heard["present"] + heard["weak"]), bursts.mean(axis=1))]
        entries.append(
            Entry(
                audio=folder / name,
                duration_s=end_s,
                person=name,
                events=tuple(Label(*span, "bowel") for span in bursts.tolist()),
                unannotated=tuple(heard["uncertain"]),
            )
        )
    return entries


def circor(folder: Path) -> list[Entry]:
    """One well annotated recording of each person."""
    whole = (
        e for e in read_circor(folder) if sum(b - a for a, b in e.unannotated) < e.duration_s / 4
    )
    return list({entry.person: entry for entry in whole}.values())


def weak_beat_model(entries: Sequence[Entry], out: Path) -> str:
    from toolchain.spotter.labelled import train_spotter
    from toolchain.spotter.options import Options

    train_spotter(entries, out, Options(kind="beat", labels=("s1", "s2"), steps=_BASE_STEPS))
    return str(out)


def true_tally(model: str, entries: Sequence[Entry]) -> Tally:
    bundle = find_bundle(model)
    return total(
        score_spans(e.spans(), replay_entry(bundle, e).spans, e.duration_s, e.unannotated_spans)
        for e in entries
    )


class Rater:
    """It answers through the page's own API."""

    def __init__(self, workbench: api.Workbench, entries: Sequence[Entry]) -> None:
        self.adaptation = Adaptation(workbench)
        self._api, self._kind = api.Api(workbench, self.adaptation), workbench.target.kinds[0]
        by_name = {entry.audio.name: entry for entry in entries}
        self._entries = [by_name[sound.path.name] for sound in workbench.sounds]
        self._limits = workbench.target.own_limits._asdict()

    def decide(self, queue: str, decisions: int) -> None:
        for item in self._items(queue, decisions):
            entry = self._entries[item["sound"]]
            span = as_spans([item["onset_s"], item["offset_s"]])
            decision = "accept" if overlaps(span, entry.spans())[0] else "reject"
            if decision == "reject" and contains(entry.unannotated_spans, span.mean()):
                decision = "unsure"
            self._api.decide(api.Decided(**item, decision=decision))

    def label_stretches(self, stretches: int) -> None:
        for item in self._items("stretches", stretches):
            entry, ends = self._entries[item["sound"]], (item["onset_s"], item["offset_s"])
            for spans, tentative in ((entry.spans(), False), (entry.unannotated_spans, True)):
                for onset_s, offset_s in merged(spans.clip(*ends)).tolist():
                    span = {"channel": 1, "onset_s": onset_s, "offset_s": offset_s}
                    new = api.Given(**span, kind=self._kind, tentative=tentative)
                    self._api.relabel(api.Relabelled(sound=item["sound"], new=new))
            self._api.finish(api.Place(**item))

    def figures(self) -> dict:
        return self._api.figures(api.WithLimits(**self._limits))

    def _items(self, queue: str, most: int) -> Iterator[dict]:
        for _ in range(most):
            yield from self._api.next(api.Wanted(queue=queue, **self._limits))[:1]


@contextmanager
def rating(entries: Sequence[Entry], model: str, folder: Path) -> Iterator[Rater]:
    """The folder's name seeds the random order. It holds the recordings, without labels."""
    folder.mkdir()
    for entry in entries:
        (folder / entry.audio.name).symlink_to(entry.audio.absolute())
    with closing(open_workbench([folder], print, model=model, reviewer="script")) as workbench:
        workbench.wait_for_detection()
        yield Rater(workbench, entries)


def interval(estimate: dict, truth: float) -> str:
    if estimate["share"] is None:
        return f"too few ({estimate['total']})"
    covers = "covers" if estimate["low"] <= truth <= estimate["high"] else "MISSES"
    return (
        f"{estimate['share']:.3f} ({estimate['low']:.3f} to {estimate['high']:.3f},"
        f" n = {estimate['total']}) {covers} {truth:.3f}"
    )


def main(
    listened_folder: Annotated[Path | None, typer.Option("--listened")] = None,
    circor_folder: Annotated[Path | None, typer.Option("--circor")] = None,
    model: Annotated[str | None, typer.Option(help="Default: bowel, or a weak new one.")] = None,
    keep_model: Annotated[Path | None, typer.Option(help="Save the weak model here.")] = None,
    decisions: int = 300,
    stretches: int = 30,
    draws: Annotated[int, typer.Option(help="Random orders to try the intervals on.")] = 3,
    adapt: bool = True,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, f"draw-{number}") for number in count())
        if listened_folder:
            entries, model = listened(listened_folder), model or "bowel"
        elif circor_folder:
            everyone = circor(circor_folder)
            entries = everyone[_BASE_PEOPLE:][:_CIRCOR_PEOPLE]
            out = keep_model or Path(scratch, "weak.soma")
            model = model or weak_beat_model(everyone[:_BASE_PEOPLE], out)
        else:
            raise typer.BadParameter("give --listened or --circor")
        unopened = entries[::3]
        opened = [entry for entry in entries if entry not in unopened]
        truth = true_tally(model, opened)
        print(f"{len(opened)} people, {truth.detected} events, {truth.labelled} true sounds")
        for _ in range(draws):
            with rating(opened, model, next(folders)) as rater:
                rater.decide("random", decisions)
                precision = interval(
                    rater.figures()["precision"], 1 - truth.false_events / truth.detected
                )
                rater.label_stretches(stretches)
                recall = interval(rater.figures()["recall"], truth.found / truth.labelled)
            print(f"precision {precision}; recall {recall}", flush=True)
        if not adapt:
            return
        before = true_tally(model, unopened).figures()["event_f1"]
        print(f"Event F1 on {len(unopened)} unopened people, before adapting: {before:.3f}")
        for queue, number in (("random", decisions), ("uncertain", decisions // 2)):
            # The same folder name, so that both get the same stretches.
            (parent := Path(scratch, queue)).mkdir()
            with rating(opened, model, parent / "day") as rater:
                rater.decide(queue, number)
                rater.label_stretches(stretches)
                rater.adaptation.start()
                rater.adaptation.wait()
            if failure := rater.adaptation.status["failure"]:
                raise SystemExit(failure)
            result = rater.adaptation.status["result"]
            after = true_tally(result["saved"] or model, unopened).figures()["event_f1"]
            print(
                f"{number} {queue} decisions and {stretches} stretches: held-out F1"
                f" {result['old']['f1']:.3f} to {result['new']['f1']:.3f}"
                f" (better in {result['share_better']:.0%} of resamples),"
                f" {'offered' if result['saved'] else 'not offered'}; unopened people {after:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
