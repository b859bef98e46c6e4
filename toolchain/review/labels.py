"""A recording's labels, in an Audacity file that is rewritten whole at each change.

The file is the only record. A change is a few labels to add and to remove, applied under a lock
to what the file holds then, so no tab, second workbench or edit in Audacity undoes another's work.
"""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from filelock import FileLock

from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.spans import EPSILON_S, Spans, as_spans, complement, joined, merged, without
from toolchain.datasets.importing import rows_by_channel
from toolchain.datasets.label_files import read_labels
from toolchain.datasets.labels import UNANNOTATED, meaning
from toolchain.datasets.reviewed import REVIEWED, is_mark, mark_for
from toolchain.review.sounds import Sound
from toolchain.scoring.events import overlaps

IMPORTED = "imported"  # the reviewer of the labels that a recording came with
_LOCK_NAME = ".somasound-review.lock"
_MAX_NAME_LENGTH = 40
_DECIMALS = 6  # as Audacity keeps them


class SignedLabel(NamedTuple):
    """A sound, or a mark that its time was reviewed."""

    onset_s: float
    offset_s: float
    channel: int
    kind: str
    tentative: bool = False
    reviewer: str = ""

    @property
    def span(self) -> tuple[float, float]:
        return self.onset_s, self.offset_s

    def line(self, *, with_channel: bool) -> str:
        text = f"{self.kind}?" if self.tentative else self.kind
        if with_channel:
            text += f" ch{self.channel}"
        if self.reviewer:
            text += f" [by {self.reviewer}]"
        return f"{self.onset_s:.6f}\t{self.offset_s:.6f}\t{text}\n"

    def overlaps(self, other: "SignedLabel") -> bool:
        shared_s = min(self.offset_s, other.offset_s) - max(self.onset_s, other.onset_s)
        return self.channel == other.channel and shared_s > EPSILON_S

    def coincides(self, other: "SignedLabel") -> bool:
        return self.channel == other.channel and self.span == other.span

    def rounded(self) -> "SignedLabel":
        onset_s, offset_s = round(self.onset_s, _DECIMALS), round(self.offset_s, _DECIMALS)
        return self._replace(onset_s=onset_s, offset_s=offset_s)


class Change(NamedTuple):
    added: Collection[SignedLabel] = ()
    removed: Collection[SignedLabel] = ()


class ChannelLabels:
    """One channel's labels at one moment. Only those in reviewed time are truth."""

    def __init__(self, labels: list[SignedLabel], task: str, duration_s: float) -> None:
        self._labels, self._task, self._duration_s = labels, task, duration_s

    @cached_property
    def sounds(self) -> list[SignedLabel]:
        return [
            each for each in self._labels if not is_mark(each.kind) and each.kind != UNANNOTATED
        ]

    @cached_property
    def reviewed(self) -> Spans:
        marked = joined(self._spans_of({REVIEWED, mark_for(self._task)}))
        return without(marked, self._spans_of({UNANNOTATED}), self._duration_s)

    def truth(self, kinds: Collection[str], *, tentative: bool = False) -> Spans:
        spans = merged(self._spans_of(kinds, tentative=tentative))
        return spans[overlaps(spans, self.reviewed)]

    def _spans_of(self, kinds: Collection[str], *, tentative: bool = False) -> Spans:
        of_kinds = (label for label in self._labels if label.kind in kinds)
        return as_spans([label.span for label in of_kinds if label.tentative == tentative])


class LabelFile:
    def __init__(self, sound: Sound, task: str, default_kind: str) -> None:
        self._sound, self._task, self._default_kind = sound, task, default_kind
        self._version: object = None
        self._channels: dict[int, ChannelLabels] = {}
        self._came_with = frozenset(_imported(sound))
        self.labels = self._came_with
        self.refresh()

    @property
    def is_saved(self) -> bool:
        return self._version is not None

    def on(self, channel: int) -> ChannelLabels:
        if channel not in self._channels:
            own = sorted(label for label in self.labels if label.channel == channel)
            self._channels[channel] = ChannelLabels(own, self._task, self._sound.duration_s)
        return self._channels[channel]

    def refresh(self) -> bool:
        """Read the file again if someone else has changed it, and say whether they had."""
        if (version := self._version_on_disk()) == self._version:
            return False
        self._hold(self._read() if version else self._came_with, version)
        return True

    def forget_imported(self) -> None:
        """For labels that turn out to be the model's own output."""
        self._came_with = frozenset()
        if not self.is_saved:
            self._hold(self._came_with, None)

    def change(self, plan: Callable[[Collection[SignedLabel]], Change]) -> Change:
        """Save what `plan` makes of the present labels, and return what really changed."""
        path = self._sound.label_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(_LOCK_NAME)):
            self.refresh()
            before, wanted = self.labels, plan(self.labels)
            labels = set(before).difference(wanted.removed)
            for label in wanted.added:
                _add(labels, label.rounded())
            if labels == self._came_with or not labels:
                path.unlink(missing_ok=True)  # An empty file would say that there are no events.
                labels = set(self._came_with)
            else:
                self._write(labels)
            self._hold(frozenset(labels), self._version_on_disk())
        return Change(sorted(labels - before), sorted(before - labels))

    def _hold(self, labels: frozenset[SignedLabel], version: object) -> None:
        for label in labels ^ self.labels:
            self._channels.pop(label.channel, None)
        self.labels, self._version = labels, version

    def _version_on_disk(self) -> object:
        try:
            status = self._sound.label_path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> frozenset[SignedLabel]:
        sound, count = self._sound, self._sound.recording.channels
        rows = read_labels(sound.label_path)
        by_channel = rows_by_channel(rows, sound.path, count, 1 if count == 1 else None)
        return frozenset(
            SignedLabel(
                onset_s=label.onset_s,
                offset_s=label.offset_s,
                channel=channel,
                kind=label.kind or self._default_kind,
                tentative=label.tentative,
                reviewer=row.reviewer,
            )
            for channel, own in by_channel.items()
            for row in own
            if (label := row.label) and (label.offset_s > label.onset_s or not is_mark(label.kind))
        )

    def _write(self, labels: Iterable[SignedLabel]) -> None:
        several = self._sound.recording.channels > 1
        lines = (label.line(with_channel=several) for label in sorted(labels))
        with replacing(self._sound.label_path) as draft:
            # Labels are as private as their recording.
            draft.touch(self._sound.path.stat().st_mode & 0o666 | 0o600)
            draft.write_text("".join(lines), "utf-8")


def kind_named(text: str) -> str:
    """The kind for what someone typed, which must read back as the same."""
    kind, tentative, channel = meaning(text)
    if not kind or tentative or channel or is_mark(kind) or kind == UNANNOTATED:
        raise SomasoundError(
            f"{text!r:.40} cannot name a sound; use plain words, such as speech or cloth"
        )
    return kind[:_MAX_NAME_LENGTH].rstrip("_")


def reviewer_named(text: str) -> str:
    """Without the signs that mean something in a label file."""
    return " ".join(re.findall(r"[\w.'@-]+", text))[:_MAX_NAME_LENGTH].strip()


def _add(labels: set[SignedLabel], new: SignedLabel) -> None:
    """Firm labels of one kind may not overlap, so they are joined."""
    if not (is_mark(new.kind) or new.tentative):
        for old in [each for each in labels if each.kind == new.kind and each.overlaps(new)]:
            if not old.tentative:
                labels.remove(old)
                onset_s, offset_s = min(old.onset_s, new.onset_s), max(old.offset_s, new.offset_s)
                new = new._replace(onset_s=onset_s, offset_s=offset_s)
    labels.add(new)


def _imported(sound: Sound) -> Iterable[SignedLabel]:
    for entry in sound.entries:
        if entry.reviewers and sound.label_path.exists():
            continue  # These came from the workbench's own file.
        for label in entry.events:
            yield SignedLabel(**label._asdict(), channel=entry.channel, reviewer=IMPORTED).rounded()
        for start_s, end_s in complement(entry.unannotated_spans, sound.duration_s).tolist():
            yield SignedLabel(start_s, end_s, entry.channel, REVIEWED, reviewer=IMPORTED).rounded()
