"""Judges each person's heart on all their files. Whose a file is goes as in `dataset import`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from edge_runtime.detectors.heart.finding import SiteClips, judge_person, too_short
from edge_runtime.log.records import ModelSummary, Run
from edge_runtime.people import people_of
from edge_runtime.progress import say
from edge_runtime.tasks import HEART
from somasound.replaying.summary import Totals, channels_in_words


def people_by_file(files: Sequence[str], rule: str | None, table: Path | None) -> dict[str, str]:
    """A table's row wins over the rule. A file that neither names is left out."""
    people = people_of(files, rule)
    if table is None or not files:
        return people
    from toolchain.datasets.matching import RecordingIndex
    from toolchain.datasets.people import PeopleTable

    paths = {file: Path(file).absolute() for file in files}
    rows = PeopleTable(table, RecordingIndex(paths.values()), say)
    about = {file: rows.about(path, 1, people.get(file)) for file, path in paths.items()}
    return {file: fields["person"] for file, fields in about.items() if "person" in fields}


def people_table_in(paths: Iterable[str]) -> Path | None:
    """The people.csv of the first of these folders that has one."""
    inside = (entry for path in map(Path, paths) if path.is_dir() for entry in path.iterdir())
    return next((entry for entry in inside if entry.name.lower() == "people.csv"), None)


class Hearts:
    """Each heart channel of each file is a site. A file with no known person is judged alone."""

    def __init__(self) -> None:
        self.people: dict[str, str] = {}  # by file
        self._sites: dict[str, dict[str, SiteClips]] = defaultdict(dict)  # by person
        self._model: ModelSummary | None = None
        self._judged_alone = 0

    def add(self, file: str, run: Run, totals: Totals) -> Iterator[str]:
        """Take a file's clips, and give the lines that need not wait for other files."""
        model = next((each for each in run.models.values() if each.task == HEART.name), None)
        channels = [number for number, tasks in enumerate(run.tasks, 1) if HEART.name in tasks]
        if model is None or not channels:
            return
        self._model = model
        named = channels_in_words(channels)
        sites = {f"channel {channel}": totals.clips[channel] for channel in channels}
        if not any(sites.values()) and (short := too_short(totals.duration_s)):
            yield f"{named}: {short}"
        elif file in self.people:
            for site, clips in sites.items():
                name = f"{file} {site}" if len(sites) > 1 else file
                self._sites[self.people[file]][name] = clips
        else:
            self._judged_alone += 1
            yield f"{named}: {judge_person(sites, model).text}"

    def closing_lines(self) -> Iterator[str]:
        for person, sites in sorted(self._sites.items()):
            assert self._model
            yield f"person {person}: {judge_person(sites, self._model).text}"
        if self._judged_alone > 1:
            yield (
                f"{self._judged_alone} files were each judged alone; to judge a person's files"
                " together, give --person-from or --people"
            )
