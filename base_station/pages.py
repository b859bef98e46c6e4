"""Writing the small pages: for the fleet, for a wearer, and for a cohort."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from base_station.output import private_draft
from base_station.wording import RESEARCH_ONLY, in_words
from edge_runtime.files import HTML


def html_environment(package: str) -> Environment:
    """For the templates of a package. Users' text is escaped, and a misspelt name is an error."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Compiling the templates is a fifth of a week's report, but no page may fail for its cache.
    with suppress(OSError, RuntimeError):
        environment.bytecode_cache = FileSystemBytecodeCache(pattern="somasound-%s.cache")
    environment.filters["in_words"] = in_words
    environment.globals["RESEARCH_ONLY"] = RESEARCH_ONLY
    return environment


def write_page(out: Path, template: str, **values: Any) -> None:
    environment = html_environment("base_station")
    environment.filters["figure"] = figure
    page = environment.get_template(template).render(**values)
    with private_draft(out, HTML) as draft:
        draft.write_text(page, encoding="utf-8")


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if abs(value) >= 99.95 or not value:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 0.001 else "0"
