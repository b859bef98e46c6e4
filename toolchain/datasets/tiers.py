"""Praat's TextGrid and ELAN's own document, which both keep their labels in named tiers."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from edge_runtime.errors import SomasoundError
from toolchain.datasets.kind_column import text_on_tier
from toolchain.datasets.kinds import KNOWN_KINDS
from toolchain.datasets.label_rows import LabelRow, LabelRows
from toolchain.datasets.labels import meaning, normal_name
from toolchain.datasets.tables import check_size, given, read_text

_EXPONENT = re.compile(r"(?<== )\d(\.\d+)?e[-+]?\d+(?= *$)", re.MULTILINE)
# A tier's class, name, start and end, and then its number of labels, in long or short text.
_TIER_SIZE = re.compile(r'"(?:Interval|Text)Tier"[^"]*"(?:[^"]|"")*"(?:\D+\d\S*){2}\D+(\d+)')


class _Annotation(NamedTuple):
    onset_s: float
    offset_s: float
    text: str


_Tiers = list[tuple[str, list[_Annotation]]]  # each with its name


def read_text_grid(path: Path, tier: str | None) -> LabelRows:
    """Praat fills the time between labels with intervals that have no text."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path).strip() + "\n"  # Without a last line end, praatio drops an interval.
    text = _EXPONENT.sub(lambda time: f"{float(time[0]):.9f}", text)  # It cannot read 6.25e-05.
    try:
        grid = parseTextgridStr(text, includeEmptyIntervals=True)
        tiers = [
            (
                each["name"],
                # A point has one time, which is both its start and its end.
                [
                    _Annotation(float(times[0]), float(times[-1]), text)
                    for *times, text in each["entries"]
                ],
            )
            for each in grid["tiers"]
        ]
    except (PraatioException, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise SomasoundError(
            f"{path}: not a TextGrid ({error}); in Praat, choose Save as text file"
        ) from error
    if sum(len(labels) for _, labels in tiers) < sum(map(int, _TIER_SIZE.findall(text))):
        raise SomasoundError(f"{path}: it has fewer intervals than it says; save it again in Praat")
    with_text = [(name, [each for each in labels if given(each.text)]) for name, labels in tiers]
    return _rows(path, None, with_text, tier)


def read_elan(path: Path, tier: str | None) -> LabelRows:
    """A tier that has no times of its own, such as one of comments, is read only if asked for."""
    check_size(path)
    try:
        document = ElementTree.parse(path).getroot()
        media = [each.attrib for each in document.iter("MEDIA_DESCRIPTOR")]
        media.sort(key=lambda each: not each.get("MIME_TYPE", "").startswith("audio"))
        sound = media[0] if media else {}
        origin_ms = int(sound.get("TIME_ORIGIN", 0))
        time_s = {
            slot.attrib["TIME_SLOT_ID"]: (int(slot.attrib["TIME_VALUE"]) + origin_ms) / 1000
            for slot in document.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
        }
        tiers = _elan_tiers(path, document, time_s, tier)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise SomasoundError(
            f"{path}: not an ELAN document ({error}); save it again in ELAN"
        ) from error
    return _rows(path, unquote(sound.get("MEDIA_URL", "")) or None, tiers, tier)


def _elan_tiers(
    path: Path, document: ElementTree.Element, time_s: dict[str, float], asked: str | None
) -> _Tiers:
    elements = {tier.attrib["TIER_ID"]: tier for tier in document.iter("TIER")}
    tiers: dict[str, list[_Annotation]] = {name: [] for name in elements}
    by_id: dict[str | None, tuple[str, _Annotation]] = {}
    for name, tier in elements.items():
        for each in tier.iter("ALIGNABLE_ANNOTATION"):
            start, end = each.attrib["TIME_SLOT_REF1"], each.attrib["TIME_SLOT_REF2"]
            if start in time_s and end in time_s:
                tiers[name].append(_Annotation(time_s[start], time_s[end], _value(each)))
                by_id[each.get("ANNOTATION_ID")] = name, tiers[name][-1]
            elif not asked or normal_name(asked) == normal_name(name):
                raise SomasoundError(
                    f"{path}, tier {name!r}: {_value(each)!r:.40} has no start or no end; align it"
                    " in ELAN, or choose another tier with --label-column"
                )
    for name, tier in elements.items():
        for each in tier.iter("REF_ANNOTATION"):
            if not _value(each) or each.get("ANNOTATION_REF") not in by_id:
                continue
            parent_tier, parent = by_id[each.get("ANNOTATION_REF")]
            if asked:
                tiers[name].append(parent._replace(text=_value(each)))
            elif _may_give_the_kind(_value(each), parent_tier, parent.text):
                raise SomasoundError(
                    f"{path}: no telling whether tier {parent_tier!r} or {name!r} gives the kind of"
                    " sound; name the one that does with --label-column"
                )
    return list(tiers.items())


def _value(annotation: ElementTree.Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE", "").strip()


def _may_give_the_kind(text: str, parent_tier: str, parent_text: str) -> bool:
    if meaning(text_on_tier(parent_tier, parent_text)).kind in KNOWN_KINDS:
        return False
    return not parent_text or meaning(text).kind in KNOWN_KINDS


def _rows(path: Path, file: str | None, tiers: _Tiers, asked: str | None) -> LabelRows:
    chosen = tiers
    if asked:
        chosen = [(name, own) for name, own in tiers if normal_name(name) == normal_name(asked)]
    if not chosen:
        names = ", ".join(name for name, _ in tiers) or "none"
        wanted = f"no tier {asked!r}, which --label-column names" if asked else "no tier"
        raise SomasoundError(f"{path}: {wanted} (it has: {names:.200})")
    rows = [
        LabelRow.of_text(
            f"{path}, tier {name!r}", file, onset_s, offset_s, text_on_tier(name, text)
        )
        for name, annotations in chosen
        for onset_s, offset_s, text in annotations
    ]
    return LabelRows.of(rows or [LabelRow(str(path), file, channel=None, label=None)])
