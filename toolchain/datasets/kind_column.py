"""Which column of a label table says what kind of sound each label is."""

import re
from collections.abc import Sequence

from edge_runtime.errors import SomasoundError
from toolchain.datasets.columns import ROW_NUMBER_HEADINGS
from toolchain.datasets.header import Layout
from toolchain.datasets.kinds import KNOWN_KINDS
from toolchain.datasets.labels import NO_EVENT, meaning
from toolchain.datasets.tables import given, is_file_name, is_time, plain_heading

# Headings, best first. These mean nothing else,
_SURE = (
    *("kind", "eventlabel", "annotation", "label", "labels", "class", "classname", "labelname"),
    *("behavior", "behaviour"),
)
# and these may stand over the kind or over something else.
_LIKELY = (
    *("category", "event", "eventtype", "events", "soundtype", "calltype", "sound", "type"),
    *("species", "commonname", "speciescode", "scientificname", "tags", "tag", "annotations"),
    *("trialtype", "code", "classid", "labelid", "target"),
)
# These could stand over anything.
_VAGUE = ("text", "value", "marker", "markername", "title", "name")
# These hold the kind only where it has no column of its own, as with an editor's markers.
_NOTES = re.compile(r"notes?|comments?|remarks?|description")
_UNRELATED = re.compile(
    r"(annotator|rater|reviewer|reviewed|observer|author|labell?er|user|person|participant|subject"
    r"|patient|wearer|group|split|set|site|location|device|date|day|view|colou?r|behaviou?rtype"
    rf"|quality|confidence|verified|{_NOTES.pattern})(id|name|by)?|id|uuid"
)
# Whole numbers or flags under such a heading may be classes.
_CLASS_LIKE = re.compile(r"cls|class(?!ifier)|label|categ|type|kind|species|klasse|^y$")
# Audio editors fill a marker's type with these, and leave its name to the user.
_MARKER_TYPES = {"cue", "subclip", "track", "region", "marker", "range", "point", "state"}
_MARKS = re.compile(r"[\W\d_]*|x|y|yes")
_ELAN_TIME = re.compile(r"(Begin Time|End Time|Duration) - |PAL|NTSC|File( Path)?$")


def kind_columns(layout: Layout, columns: Sequence[Sequence[str]], asked: str | None) -> list[int]:
    """One column, or one for each tier of an ELAN export. Empty if these rows name no kind."""
    if asked:
        headings = [plain_heading(heading) for heading in layout.header]
        if plain_heading(asked) not in headings:
            raise SomasoundError(
                f"{layout.header_place}: no column is headed {asked!r}, which --label-column names"
            )
        return [headings.index(plain_heading(asked))]
    if has_a_column_for_each_tier(layout):
        return _tier_columns(layout)
    free = _FreeColumns(layout, columns)
    if sure := free.headed(_SURE, free.of_words):
        first, *others = free.with_known_kinds(sure) or sure
        if rivals := [other for other in others if _contradict(columns[first], columns[other])]:
            raise _doubt(layout, [first, *rivals])
        return [first]
    candidates = free.candidates()
    if candidates and all(_say_the_same(columns[candidates[0]], columns[c]) for c in candidates):
        return candidates[:1]
    if doubtful := candidates or free.with_known_kinds(free.of_words):
        raise _doubt(layout, doubtful)
    numbered = free.headed((*_SURE, *_LIKELY), free.of_numbers)
    if not free.unknown():
        numbered += free.headed(_VAGUE, free.of_numbers)
    if not numbered and (doubtful := free.unknown() or free.coded() or free.notes_alone()):
        raise _doubt(layout, doubtful)
    return numbered[:1]


def _doubt(layout: Layout, columns: list[int]) -> SomasoundError:
    return SomasoundError(
        f"{layout.header_place}: no telling whether {' or '.join(map(layout.name, columns))}"
        " gives the kind of sound; name the column that does with --label-column, or if none"
        " does, add a column `label` that gives the kind"
    )


class _FreeColumns:
    """The columns that hold something and have no other role. Methods give their indices."""

    def __init__(self, layout: Layout, columns: Sequence[Sequence[str]]) -> None:
        self._headings = [plain_heading(heading) for heading in layout.header]
        self._texts = {
            column: texts
            for column, cells in enumerate(columns[: len(layout.header)])
            if column not in layout.roles.values() and (texts := _distinct_texts(cells))
        }
        self.of_words = [c for c, texts in self._texts.items() if any(map(_is_words, texts))]
        self.of_numbers = [column for column in self._texts if column not in self.of_words]

    def headed(self, spellings: Sequence[str], among: Sequence[int]) -> list[int]:
        """The best spelling first."""
        found = (column for column in among if self._headings[column] in spellings)
        return sorted(found, key=lambda column: spellings.index(self._headings[column]))

    def with_known_kinds(self, among: Sequence[int]) -> list[int]:
        return [column for column in among if self._kinds(column) & KNOWN_KINDS]

    def candidates(self) -> list[int]:
        """Those that would give the kind, if they agree."""
        named = [
            column
            for column in self.headed((*_LIKELY, *_VAGUE), self.of_words)
            if not self._kinds(column) <= {*_MARKER_TYPES, ""}
        ]
        if self.with_known_kinds(self.of_words):
            return (
                self.with_known_kinds(named)
                or self.with_known_kinds(self.unknown())
                or ([] if named else self._notes_of_known_kinds())
            )
        if named and self._headings[named[0]] in _VAGUE:
            return named + self.unknown()
        return named

    def unknown(self) -> list[int]:
        """Words under a heading that we know nothing of."""
        return [
            column
            for column in self.of_words
            if self._headings[column] not in (*_LIKELY, *_VAGUE)
            and not _UNRELATED.fullmatch(self._headings[column])
        ]

    def coded(self) -> list[int]:
        """Classes by number, or flags, which may say that a row holds no event."""
        return [column for column in self._texts if self._is_coded(column)]

    def _is_coded(self, column: int) -> bool:
        heading, texts = self._headings[column], {text.lower() for text in self._texts[column]}
        if heading in KNOWN_KINDS:
            return True
        if texts in ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}):
            return heading not in ROW_NUMBER_HEADINGS and not _UNRELATED.fullmatch(heading)
        is_of_classes = _CLASS_LIKE.search(heading) or heading.removeprefix("is") in KNOWN_KINDS
        return bool(is_of_classes) and all(text.isdigit() or _is_flag(text) for text in texts)

    def notes_alone(self) -> list[int]:
        """Beside a column for the kind, even an empty one, notes are only notes."""
        return [] if set(self._headings) & set(_SURE) else self._notes()

    def _notes(self) -> list[int]:
        return [column for column in self.of_words if _NOTES.fullmatch(self._headings[column])]

    def _notes_of_known_kinds(self) -> list[int]:
        return [column for column in self._notes() if self._kinds(column) <= KNOWN_KINDS]

    def _kinds(self, column: int) -> set[str]:
        return {meaning(text).kind for text in self._texts[column]}


def has_a_column_for_each_tier(layout: Layout) -> bool:
    """ELAN's export has a header only in this form."""
    is_elan = any(heading.startswith("Begin Time - ") for heading in layout.header)
    has_kind_column = any(plain_heading(heading) in _SURE for heading in layout.header)
    return (
        is_elan
        and "tier" not in layout.roles
        and not has_kind_column
        and bool(_tier_columns(layout))
    )


def _tier_columns(layout: Layout) -> list[int]:
    return [
        column
        for column, heading in enumerate(layout.header)
        if heading
        and column not in layout.roles.values()
        and not _ELAN_TIME.match(heading)
        and not _UNRELATED.fullmatch(plain_heading(heading))
    ]


def text_on_tier(tier: str, text: str) -> str:
    """A tier's name gives the kind where an annotation is empty or a mere mark, and the channel."""
    kind, tentative, channel = meaning(text)
    if _MARKS.fullmatch(kind) and kind not in NO_EVENT and tier != "default":
        text = f"{tier}?" if tentative else tier
        if channel is not None:
            text += f" ch{channel}"
    if channel is None and (channel := meaning(tier).channel) is not None:
        text += f" ch{channel}"
    return text


def _distinct_texts(cells: Sequence[str]) -> set[str]:
    return {given(cell) for cell in set(cells)} - {""}


def _is_words(text: str) -> bool:
    is_date = text[0].isdigit() and not re.search(r"[^\W\dTZ_]", text)
    return not (is_time(text) or is_date or _is_flag(text) or is_file_name(text))


def _is_flag(text: str) -> bool:
    return text.lower() in ("true", "false")


def _kind_pairs(one: Sequence[str], other: Sequence[str]) -> set[tuple[str, str]]:
    return {(meaning(a).kind, meaning(b).kind) for a, b in set(zip(one, other, strict=True))}


def _contradict(one: Sequence[str], other: Sequence[str]) -> bool:
    return any(a != b and {a, b} <= KNOWN_KINDS for a, b in _kind_pairs(one, other))


def _say_the_same(one: Sequence[str], other: Sequence[str]) -> bool:
    """As a code and a name do: each kind in one column goes with a single kind in the other."""
    pairs = _kind_pairs(one, other)
    one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    return one_to_one and not _contradict(one, other)
