"""Writing the small pages: for the fleet, for a wearer, and for a cohort."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from base_station.output import private_draft
from base_station.wording import RESEARCH_ONLY, in_words
from edge_runtime.files import HTML


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling is a sixth of a short report's time. No page may fail for this cache.

    Jinja keeps it in a temporary folder that only this user can open. It holds no records.
    """

    def get_source_checksum(self, source: str) -> str:
        """Compiled code also depends on Jinja, and on our options and filters."""
        installed_ns = Path(__file__).stat().st_mtime_ns
        return super().get_source_checksum(f"{jinja2.__version__} {installed_ns} {source}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def html_environment(package: str) -> Environment:
    """For the templates of a package. Users' text is escaped, and a misspelt name is an error."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with suppress(OSError, RuntimeError):  # There may be no private temporary folder.
        environment.bytecode_cache = _CompiledTemplates(pattern="somasound-%s.cache")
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
