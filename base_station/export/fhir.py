"""A FHIR R4B bundle: a Device for each model, with its limits, and an Observation for each event.

No standard code fits a machine's guess at a body sound, so the codes are somasound's own.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any, TextIO

import numpy as np

from base_station.export.cells import channels_cell, seconds
from base_station.export.run_records import RunRecords
from base_station.export.tables import Concatenated, encode_json
from base_station.export.wall_clock import WallClock
from base_station.store.columns import MISSING, EventColumns, Integers, Nullable
from base_station.wording import RESEARCH_ONLY, in_words, model_caveat
from edge_runtime.log.records import Coverage, Mark, ModelSummary

_SYSTEM = "urn:somasound:1"
_UCUM = "http://unitsofmeasure.org"
_UUID_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
_EVENTS_A_WRITE = 4096  # Each takes over a kilobyte.
# It holds a column's place in JSON. Users' text cannot hold it: it has no UTF-8 form.
_SLOT = "\ud800"

_Json = dict[str, Any]


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    stream.write('{"resourceType":"Bundle","type":"collection"')
    separator, ending = ',"entry":[\n', "}\n"  # FHIR forbids an empty list.
    for entries in _entries(runs):
        stream.writelines((separator, entries))
        separator, ending = ",\n", "\n]}\n"
    stream.write(ending)


def _entries(runs: Iterable[RunRecords]) -> Iterator[str]:
    """One or several at a time."""
    described: set[str] = set()
    for each in runs:
        for model_id, model in each.run.models.items():
            if model_id not in described:
                described.add(model_id)
                yield encode_json({"fullUrl": _url(model_id), "resource": _device(model_id, model)})
        for record in each.columns():
            if isinstance(record, EventColumns):
                yield from _event_entries(each, record)
            elif isinstance(record, Coverage):
                yield _coverage_entry(each, record)
            elif isinstance(record, Mark):
                yield _mark_entry(each, record)


def _device(model_id: str, model: ModelSummary) -> _Json:
    return {
        "resourceType": "Device",
        "identifier": [{"system": f"{_SYSTEM}:model", "value": model_id}],
        "deviceName": [{"name": model.name, "type": "model-name"}],
        "note": [{"text": RESEARCH_ONLY}, {"text": model_caveat(model)}],
    }


def _event_entries(each: RunRecords, events: EventColumns) -> Iterator[str]:
    """Events that differ only in their numbers are encoded together."""
    for first in range(0, len(events.channel), _EVENTS_A_WRITE):
        some = events.take(np.arange(first, min(first + _EVENTS_A_WRITE, len(events.channel))))
        entries = np.empty(len(some.channel), object)
        for rows in _rows_alike(some):
            entries[rows] = _encode_each_row(_entry_of_alike(each, some.take(rows)))
        yield ",\n".join(entries.tolist())


def _rows_alike(events: EventColumns) -> list[Integers]:
    """The rows of each channel, kind and model, apart by the quantities that they lack."""
    lacking = events.rate_bpm == MISSING, events.prominence_db == MISSING
    traits = np.array([events.channel, events.kind.codes, events.model.codes, *lacking])
    groups = np.ravel_multi_index(tuple(traits), traits.max(axis=1) + 1)
    return [np.flatnonzero(groups == group) for group in set(groups.tolist())]


def _entry_of_alike(each: RunRecords, events: EventColumns) -> _Json:
    """With an array wherever they differ."""
    channel, starts, ends = int(events.channel[0]), events.start_sample, events.end_sample
    kind, model_id = (coded.values[coded.codes[0]] for coded in (events.kind, events.model))
    model, site = each.run.models[model_id], each.run.sites[channel - 1]
    resource = _observation(each, kind, starts, ends)
    resource["component"] += [
        _component("channel", valueInteger=channel),
        _quantity("score", events.score, "1"),
        _quantity("peak_frequency", events.peak_hz, "Hz"),
    ]
    if events.rate_bpm[0] != MISSING:
        resource["component"].append(_quantity("heart_rate", events.rate_bpm, "/min"))
    if events.prominence_db[0] != MISSING:
        resource["component"].append(_quantity("prominence", events.prominence_db, "dB"))
    if site:
        resource["bodySite"] = {"text": in_words(site)}
    display = f"{model.name}, trained on {model.trained_on}"
    resource["device"] = {"reference": _url(model_id), "display": display}
    # Release 0.2.0 had no prominence, and an event keeps the address that it had there.
    identifying = events._asdict() | {"rate_bpm": Nullable(events.rate_bpm)}
    del identifying["prominence_db"]
    fields = zip(*(column.tolist() for column in identifying.values()), strict=True)
    return {"fullUrl": np.array(_urls(each, fields), object), "resource": resource}


def _coverage_entry(each: RunRecords, coverage: Coverage) -> str:
    resource = _observation(each, "listening", coverage.start_sample, coverage.end_sample)
    channels = _component("channels", valueString=channels_cell(coverage.channel_mask))
    resource["component"].append(channels)
    resource["valueCodeableConcept"] = _concept(coverage.state)
    (url,) = _urls(each, [tuple(coverage)])
    return encode_json({"fullUrl": url, "resource": resource})


def _mark_entry(each: RunRecords, mark: Mark) -> str:
    (url,) = _urls(each, [tuple(mark)])
    resource = _observation(each, mark.kind, mark.sample, mark.sample)
    return encode_json({"fullUrl": url, "resource": resource})


def _observation(each: RunRecords, code: str, start: Any, end: Any) -> _Json:
    """`start` and `end` are samples, or arrays of them."""
    # It is preliminary, since nobody has checked what the model heard.
    resource: _Json = {"resourceType": "Observation", "status": "preliminary"}
    if each.run.wearer:
        wearer = {"system": f"{_SYSTEM}:wearer", "value": each.run.wearer}
        resource["subject"] = {"type": "Patient", "identifier": wearer}
    if each.run.recording:
        resource["derivedFrom"] = [{"display": each.run.recording}]
    elif not each.clock:
        resource["note"] = [{"text": each.origin}]
    resource["code"] = _concept(code)
    components = [_quantity("duration", seconds(end - start), "s")]
    if each.clock:
        resource["effectivePeriod"] = {
            "start": _iso(each.clock, start),
            "end": _iso(each.clock, end),
        }
    else:
        components.insert(0, _quantity("onset", seconds(start), "s"))
    return resource | {"component": components}


def _iso(clock: WallClock, samples: int | Integers) -> Any:
    if isinstance(samples, np.ndarray):
        return np.array(Concatenated(clock.iso_parts(samples)).tolist(), object)
    return clock.iso(samples)


def _encode_each_row(entry: _Json) -> list[str]:
    """A JSON text for each row of the arrays in `entry`. Texts in those must need no escapes."""
    columns: list[list[str]] = []

    def hold_place(array: np.ndarray) -> str:
        is_text = array.dtype == object
        columns.append([f'"{text}"' for text in array] if is_text else [*map(repr, array.tolist())])
        return _SLOT

    frame = json.dumps(entry, ensure_ascii=False, separators=(",", ":"), default=hold_place)
    *before_each, after_last = map(repeat, frame.split(f'"{_SLOT}"'))
    parts = chain.from_iterable(zip(before_each, columns, strict=True))
    return list(map("".join, zip(*parts, after_last, strict=False)))


def _concept(name: str) -> _Json:
    coding = {"system": _SYSTEM, "code": "_".join(name.split())}
    return {"coding": [coding], "text": in_words(name)}


def _component(name: str, **value: Any) -> _Json:
    return {"code": {"coding": [{"system": _SYSTEM, "code": name}]}, **value}


def _quantity(name: str, value: Any, unit: str) -> _Json:
    return _component(name, valueQuantity={"value": value, "system": _UCUM, "code": unit})


def _urls(each: RunRecords, records: Iterable[tuple[Any, ...]]) -> list[str]:
    """A record gets the same address in every export from its store, so importers can tell."""
    # An export of several wearers puts the wearer in front of a run's name.
    title = each.run.recording or each.name.removeprefix(f"{each.run.wearer}/")
    run = f"{each.run.boot_id} {each.run.monotonic_start_ns} {title}"
    return [_url(f"{run} {fields}") for fields in records]


def _url(identity: str) -> str:
    """A name-based UUID. The uuid module would take a third of an export's time."""
    digits = hashlib.sha256(identity.encode()).hexdigest()
    variant = _UUID_VARIANT[digits[16]]
    return (
        f"urn:uuid:{digits[:8]}-{digits[8:12]}-5{digits[13:16]}"
        f"-{variant}{digits[17:20]}-{digits[20:32]}"
    )
