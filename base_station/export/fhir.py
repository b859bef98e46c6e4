"""A FHIR R4B bundle: a Device for each model, with its limits, and an Observation for each event.

No standard code fits a machine's guess at a body sound, so the codes are somasound's own.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, TextIO

from base_station.export.cells import channels_cell, seconds
from base_station.export.run_records import RunRecords
from base_station.export.tables import encode_json
from base_station.wording import RESEARCH_ONLY, in_words, model_caveat
from edge_runtime.log.records import Coverage, Event, Mark, ModelSummary

_SYSTEM = "urn:somasound:1"
_UCUM = "http://unitsofmeasure.org"

_IDENTIFYING_FIELDS = 10  # of a record. Later ones must not change its address.

_Json = dict[str, Any]
# Entries that differ only in these places are encoded once. Users' text cannot hold the mark: it is
# half of a surrogate pair, which has no UTF-8 form.
_SLOT = "\ud800"


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    stream.write('{"resourceType":"Bundle","type":"collection"')
    separator, ending = ',"entry":[\n', "}\n"  # FHIR forbids an empty list.
    for entry in _entries(runs):
        stream.write(separator + entry)
        separator, ending = ",\n", "\n]}\n"
    stream.write(ending)


def _entries(runs: Iterable[RunRecords]) -> Iterator[str]:
    described: set[str] = set()
    for each in runs:
        for model_id, model in each.run.models.items():
            if model_id not in described:
                described.add(model_id)
                yield encode_json({"fullUrl": _url(model_id), "resource": _device(model_id, model)})
        yield from _observations(each)


def _observations(each: RunRecords) -> Iterator[str]:
    event, coverage, mark = (cache(partial(make, each)) for make in (_event, _coverage, _template))
    identity, clock = f"{each.run.boot_id} {each.run.monotonic_start_ns} {each.title}", each.clock
    values: tuple[object, ...]
    for record in each.records():
        if isinstance(record, Event):
            channel, kind, start, end, score, _, peak_hz, model_id, _, rate, prominence = record
            template = event(kind, channel, model_id, rate is not None, prominence is not None)
            values = (score, peak_hz, *(each for each in (rate, prominence) if each is not None))
        elif isinstance(record, Coverage):
            mask, state, start, end = record
            template, values = coverage(mask, state), ()
        elif isinstance(record, Mark):
            template, values, start, end = mark(record.kind), (), record.sample, record.sample
        else:
            continue
        when = (f'"{clock.iso(start)}"', f'"{clock.iso(end)}"') if clock else (seconds(start),)
        # The same record gets the same address in every export, so importers can tell.
        url = _url(f"{identity} {record[:_IDENTIFYING_FIELDS]}")
        yield template % (f'"{url}"', *when, seconds(end - start), *values)


def _device(model_id: str, model: ModelSummary) -> _Json:
    return {
        "resourceType": "Device",
        "identifier": [{"system": f"{_SYSTEM}:model", "value": model_id}],
        "deviceName": [{"name": model.name, "type": "model-name"}],
        "note": [{"text": RESEARCH_ONLY}, {"text": model_caveat(model)}],
    }


def _shared_by_observations(each: RunRecords) -> _Json:
    # Nobody has checked what the model heard.
    shared: _Json = {"resourceType": "Observation", "status": "preliminary"}
    if each.run.wearer:
        wearer = {"system": f"{_SYSTEM}:wearer", "value": each.run.wearer}
        shared["subject"] = {"type": "Patient", "identifier": wearer}
    if each.run.recording:
        shared["derivedFrom"] = [{"display": each.run.recording}]
    elif not each.clock:
        shared["note"] = [{"text": each.origin}]
    return shared


def _event(
    each: RunRecords, kind: str, channel: int, model_id: str, has_rate: bool, has_prominence: bool
) -> str:
    model, site = each.run.models[model_id], each.run.sites[channel - 1]
    display = f"{model.name}, trained on {model.trained_on}"
    quantities = [_quantity("score", "1"), _quantity("peak_frequency", "Hz")]
    if has_rate:
        quantities.append(_quantity("heart_rate", "/min"))
    if has_prominence:
        quantities.append(_quantity("prominence", "dB"))
    return _template(
        each,
        kind,
        _component("channel", valueInteger=channel),
        *quantities,
        **({"bodySite": {"text": in_words(site)}} if site else {}),
        device={"reference": _url(model_id), "display": display},
    )


def _coverage(each: RunRecords, mask: int, state: str) -> str:
    channels = _component("channels", valueString=channels_cell(mask))
    return _template(each, "listening", channels, valueCodeableConcept=_concept(state))


def _template(each: RunRecords, code: str, *components: _Json, **fields: _Json) -> str:
    """An entry with %s for its address, its time, its duration and each further quantity."""
    period = {"effectivePeriod": {"start": _SLOT, "end": _SLOT}} if each.clock else {}
    onset = [] if each.clock else [_quantity("onset", "s")]
    own = {
        "code": _concept(code),
        **period,
        "component": [*onset, _quantity("duration", "s"), *components],
        **fields,
    }
    entry = encode_json({"fullUrl": _SLOT, "resource": _shared_by_observations(each) | own})
    return entry.replace("%", "%%").replace(f'"{_SLOT}"', "%s")


def _concept(name: str) -> _Json:
    coding = {"system": _SYSTEM, "code": "_".join(name.split())}
    return {"coding": [coding], "text": in_words(name)}


def _component(name: str, **value: Any) -> _Json:
    return {"code": {"coding": [{"system": _SYSTEM, "code": name}]}, **value}


def _quantity(name: str, unit: str) -> _Json:
    return _component(name, valueQuantity={"value": _SLOT, "system": _UCUM, "code": unit})


def _url(identity: str) -> str:
    """A name-based UUID. The uuid module would take a third of an export's time."""
    h = hashlib.sha256(identity.encode()).hexdigest()
    variant = "89ab"[int(h[16], 16) % 4]
    return f"urn:uuid:{h[:8]}-{h[8:12]}-5{h[13:16]}-{variant}{h[17:20]}-{h[20:32]}"
