"""The CirCor DigiScope heart sounds: S1 and S2 as events, the murmur's grade as a clip label."""

from collections.abc import Callable
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import complement
from toolchain.datasets.labels import Label, Labels
from toolchain.datasets.manifest import Entry
from toolchain.datasets.tables import Record, number, read_rows, records_under_header

TABLE_NAME = "training_data.csv"
CREDIT = "CirCor DigiScope, Oliveira et al. 2022, labelled by its authors; ODC-By"
_COLUMNS = {
    "id": ["patientid"],
    "other_id": ["additionalid"],
    "murmur": ["murmur"],
    "heard_at": ["murmurlocations"],
    "systolic": ["systolicmurmurgrading"],
    "diastolic": ["diastolicmurmurgrading"],
}
_SOUNDS = {1: "s1", 3: "s2"}
_ANNOTATED_STATES = {1, 2, 3, 4}
_ROUNDING_S = 0.02  # Shorter holes between two states are rounding, not missing labels.


def read_circor(folder: Path, warn: Callable[[str], None] = lambda _: None) -> list[Entry]:
    """Read the folder that holds `training_data.csv`. The entries have no split yet."""
    table = folder / TABLE_NAME
    records = records_under_header(read_rows(table), _COLUMNS, *_COLUMNS)
    if records is None:
        raise SomasoundError(f"{table}: lacks CirCor's columns, such as Patient ID and Murmur")
    patients = {_patient_id(record, "id"): record for record in records}
    entries = {}
    for audio in map(Path, find_recordings([folder])):
        patient, _, place = audio.stem.partition("_")
        if patient not in patients:
            warn(f"{audio}: left out, as {TABLE_NAME} has no patient {patient}")
        elif audio.stem in entries:
            warn(f"{audio}: left out, as it is also there in another format")
        else:
            entries[audio.stem] = _entry(audio, place.split("_")[0], patients[patient], warn)
    return list(entries.values())


def _entry(audio: Path, site: str, patient: Record, warn: Callable[[str], None]) -> Entry:
    duration_s = FileRecording(audio).duration_s
    states = _states(audio.with_suffix(".tsv"), duration_s, warn)
    events = [Label(start, end, _SOUNDS[state]) for start, end, state in states if state in _SOUNDS]
    while overlap := Labels.of(events).first_overlap():
        _, later_index = overlap
        later = events.pop(later_index)
        warn(f"{audio}: dropped an {later.kind} at {later.onset_s:g} s that overlaps another")
    holes = complement([(start, end) for start, end, _ in states], duration_s).tolist()
    ids = [_patient_id(patient, key) for key in ("id", "other_id") if key in patient.fields]
    murmur = patient.fields.get("murmur", "unknown").lower()
    return Entry(
        audio=audio,
        duration_s=duration_s,
        person=min(ids, key=int),  # Some children came to both campaigns.
        group=f"murmur_{murmur}",
        site=site,
        events=tuple(events),
        unannotated=tuple((start, end) for start, end in holes if end - start > _ROUNDING_S),
        clip_label=_clip_label(murmur, site, patient.fields),
        credit=CREDIT,
    )


def _patient_id(record: Record, column: str) -> str:
    value = number(record.fields.get(column, ""))
    if value is None:
        raise SomasoundError(f"{record.place}: a patient id is missing or is not a number")
    return str(int(value))


def _states(
    path: Path, duration_s: float, warn: Callable[[str], None]
) -> list[tuple[float, float, int]]:
    if not path.is_file():
        warn(f"{path} is missing, so its recording counts as unannotated")
        return []
    states = []
    for row in read_rows(path):
        values = [value for value in map(number, row.cells) if value is not None]
        if len(values) != 3:
            raise SomasoundError(f"{row.place}: expected a start, an end and a state")
        start, end, state = values
        if state in _ANNOTATED_STATES and 0 <= start < min(end, duration_s):
            states.append((start, min(end, duration_s), int(state)))
        elif state and end != start:
            warn(f"{row.place}: unknown state or impossible times, so counted as unannotated")
    return states


def _clip_label(murmur: str, site: str, fields: dict[str, str]) -> str | None:
    """A murmur labels only the sites where it was heard. The patient's others stay unlabelled."""
    if murmur == "absent":
        return "heart_normal"
    if murmur != "present" or site.upper() not in fields.get("heard_at", "").upper().split("+"):
        return None
    grades = {fields.get(phase, "").upper().split("/")[0] for phase in ("systolic", "diastolic")}
    return "murmur_loud" if grades - {"", "I", "II"} else "murmur_soft"
