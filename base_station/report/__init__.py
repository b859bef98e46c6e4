"""One page that shows what a shirt heard, and how far to trust it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from base_station.output import files_behind, private_draft, refuse_to_overwrite
from base_station.report.days import windows
from base_station.report.figures import Figures, measure
from base_station.report.hearing import Hearing
from base_station.report.page import render
from base_station.store.selection import Selection, Wanted, select
from base_station.store.sources import Sources
from edge_runtime.errors import SomasoundError
from edge_runtime.files import HTML, check_output


def write_report(
    sources: Path | Sequence[Path],
    out: Path | None,
    wanted: Wanted | None = None,
    people_of: Callable[[list[str]], Mapping[str, str]] | None = None,
) -> Figures:
    """Report on one wearer, from stations' folders or event logs. Without `out`, only measure.

    `people_of` is asked whose the files are that were replayed for their hearts.
    """
    wanted = wanted or Wanted()
    if out:
        refuse_to_overwrite(out, files_behind(sources))
        check_output(out, HTML)
    with Sources(sources) as opened, opened.store_of(opened.choose(wanted.wearer)) as store:
        selection = select(store, wanted._replace(wearer=opened.choose(wanted.wearer)))
        files = _heart_files(selection)
        people = people_of(files) if people_of and files else {}
        figures, hearing, uncounted = measure(store, selection, people)
        if not any(each.surely_in_range for each in selection.excerpts):
            raise SomasoundError(_only_undated(uncounted, selection))
    if out:
        page = render(figures, hearing, windows(hearing.undated + uncounted.undated), selection)
        with private_draft(out, HTML) as draft:
            draft.write_text(page, encoding="utf-8")
    return figures


def _heart_files(selection: Selection) -> list[str]:
    runs = (each.stored.run for each in selection.excerpts)
    with_hearts = (run for run in runs if any("heart" in tasks for tasks in run.tasks))
    return sorted({run.recording for run in with_hearts if run.recording and not run.wearer})


def _only_undated(uncounted: Hearing, selection: Selection) -> str:
    spans = windows(uncounted.undated).spans
    first, last = selection.local(spans.min() or None), selection.local(spans.max())
    mend = f"give --from {first:%Y-%m-%d}" if first else "leave out --from, and give"
    return (
        "only undated runs may lie in that range, and they may lie outside it;"
        f" to count them, {mend} --to {last:%Y-%m-%d}"
    )
