"""Which column of a label table says what kind of sound each label is."""

import re
from collections.abc import Collection, Sequence

from edge_runtime.errors import SomasoundError
from toolchain.datasets.columns import Layout, is_file_name
from toolchain.datasets.kinds import BACKGROUND_KINDS, TASK_KINDS
from toolchain.datasets.labels import UNANNOTATED, meaning
from toolchain.datasets.tables import given, plain_heading, seconds

# Headings, best first. These mean nothing else,
_SURE = (
    *("kind", "eventlabel", "annotation", "label", "labels", "class", "classname", "labelname"),
    *("behavior", "behaviour"),
)
# and these may stand over the kind or over something else.
_LIKELY = (
    *("category", "event", "eventtype", "events", "soundtype", "calltype", "sound", "type"),
    *("species", "commonname", "speciescode", "scientificname", "tags", "tag", "annotations"),
    *("code", "classid", "labelid", "target"),
)
# These could stand over anything.
_VAGUE = ("text", "value", "marker", "markername", "title", "name")
_UNRELATED = re.compile(
    r"(annotator|rater|reviewer|reviewed|observer|author|labell?er|user|person|participant|subject"
    r"|patient|wearer|group|split|set|site|location|device|date|day|view|notes?|comments?|remarks?"
    r"|description|timeformat|behaviou?rtype|quality|confidence|verified|unit)(id|name|by)?|id|uuid"
)
# Audio editors fill a marker's type with these, and leave its name to the user.
_MARKER_TYPES = {"cue", "subclip", "track", "region", "marker", "range", "point", "state"}
_MARKS = re.compile(r"[\W\d_]*|x|y|yes")
_ELAN_TIME = re.compile(r"(Begin Time|End Time|Duration) - |PAL|NTSC|File( Path)?$")
_KNOWN_KINDS = {*TASK_KINDS, *BACKGROUND_KINDS, UNANNOTATED}


def kind_columns(layout: Layout, columns: Sequence[Sequence[str]], asked: str | None) -> list[int]:
    """One column, or one for each tier of an ELAN export. Empty if these rows name no kind."""
    headings = [plain_heading(heading) for heading in layout.header]
    if asked:
        if plain_heading(asked) not in headings:
            raise SomasoundError(
                f"{layout.header_place}: no column is headed {asked!r}, which --label-column names"
            )
        return [headings.index(plain_heading(asked))]
    texts = {
        column: cells
        for column in range(min(len(headings), len(columns)))
        if column not in layout.roles.values()
        and (cells := {text for cell in set(columns[column]) if (text := given(cell))})
    }
    words = {column: cells for column, cells in texts.items() if any(map(_is_words, cells))}

    def headed(spellings: Sequence[str], among: Collection[int]) -> list[int]:
        found = (column for column in among if headings[column] in spellings)
        return sorted(found, key=lambda column: spellings.index(headings[column]))

    if has_a_column_for_each_tier(layout):
        return _tier_columns(layout)
    if sure := headed(_SURE, words):
        return sure[:1]
    ours = [column for column in words if _kinds(words[column]) & _KNOWN_KINDS]
    likely, vague = headed(_LIKELY, words), headed(_VAGUE, words)
    named = [column for column in likely + vague if not _kinds(words[column]) <= _MARKER_TYPES]
    unknown = [
        c for c in words if c not in likely + vague and not _UNRELATED.fullmatch(headings[c])
    ]
    if ours:
        candidates = [c for c in named if c in ours] or [c for c in unknown if c in ours]
    elif named and named[0] in vague:
        candidates = named + unknown
    else:
        candidates = named
    if candidates and all(_say_the_same(columns[candidates[0]], columns[c]) for c in candidates):
        return candidates[:1]
    numbered = headed((*_SURE, *_LIKELY, *_VAGUE), texts.keys() - words.keys())
    if numbered and not (candidates or ours):
        return numbered[:1]
    one_for_each_kind = [column for column in texts if headings[column] in _KNOWN_KINDS]
    if doubtful := candidates or ours or unknown or one_for_each_kind:
        raise SomasoundError(
            f"{layout.header_place}: no telling whether {' or '.join(map(layout.name, doubtful))}"
            " gives the kind of sound; head the column that does `label`, or name it with"
            " --label-column, or if none does, add a column `label` that gives the kind"
        )
    return []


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
    kind, _, channel = meaning(text)
    if _MARKS.fullmatch(kind) and tier != "default":
        text = tier + "?" * text.count("?") + (f" ch{channel}" if channel else "")
    if channel is None and (channel := meaning(tier).channel) is not None:
        text += f" ch{channel}"
    return text


def _is_words(text: str) -> bool:
    is_flag = text.lower() in ("true", "false")
    is_date = text[0].isdigit() and not re.search(r"[^\W\dTZ_]", text)
    return seconds(text) is None and not (is_flag or is_date or is_file_name(text))


def _kinds(texts: Collection[str]) -> set[str]:
    return {meaning(text).kind for text in texts}


def _say_the_same(one: Sequence[str], other: Sequence[str]) -> bool:
    """As a code and a name do: the same rows are alike in both."""
    pairs = {(meaning(a).kind, meaning(b).kind) for a, b in set(zip(one, other, strict=True))}
    contradict = any(a != b and {a, b} <= _KNOWN_KINDS for a, b in pairs)
    return not contradict and len(pairs) == len(dict(pairs)) == len({b for _, b in pairs})
