"""The docs' links and command lines, against the files and commands that exist."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from somasound.cli import load_commands
from somasound.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SIGNED_TEXT = (
    "somasound update 1 ",
    "somasound update 2 ",
)  # part of the wire format, and no command
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text("utf-8")):
        yield from (token, *(token.children or ()))


def anchors(page):
    found = list(tokens(page))
    titles = (found[i + 1].content for i, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def code_lines(page):
    for token in tokens(page):
        if token.type in ("fence", "code_block", "code_inline"):
            yield from token.content.replace("\\\n", " ").splitlines()


@cache
def whole_command():
    load_commands()
    return typer.main.get_command(app)


def mistakes_in(line):
    """Unknown commands and options in each `somasound ...` on a line of shell."""
    for call in re.findall(r"(?:^|[\s=]|bin/)somasound +([a-z-][^#|&;>]*)", line):
        command, words = whole_command(), call.split()
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            if words[0] not in command.commands:
                yield words[0]
                return
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for p in command.params for name in (*p.opts, *p.secondary_opts))}
        options = (word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word))
        yield from (option for option in options if option not in known)


@each_page
def test_relative_links_lead_to_a_file_and_its_heading(page):
    links = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    for link in filter(None, links):
        if not (parts := urlsplit(link)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            assert target.exists(), link
            assert not parts.fragment or parts.fragment in anchors(target), link


@each_page
def test_command_lines_name_real_commands_options_and_scripts(page):
    for line in code_lines(page):
        assert line.startswith(SIGNED_TEXT) or not list(mistakes_in(line)), line
        for script in re.findall(r"(?<![\w/])(?:benchmarks|recipes|examples|tests)/[\w/.-]+", line):
            assert (ROOT / script).exists(), line


def test_the_check_of_command_lines_can_fail():
    assert list(mistakes_in("sudo somasound replay a.wav --task heart --loud  # --no")) == [
        "--loud"
    ]
    assert list(mistakes_in("somasound belt fly")) == ["fly"]


def test_every_page_is_linked_from_another():
    linked = {
        (page.parent / urlsplit(token.attrs["href"]).path).resolve()
        for page in PAGES
        for token in tokens(page)
        if token.type == "link_open"
    }
    assert {page.resolve() for page in PAGES[1:]} <= linked
