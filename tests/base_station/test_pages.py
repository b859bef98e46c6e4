"""The cache of compiled templates."""

import shutil
import tempfile

import jinja2
import pytest

from base_station.pages import html_environment


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Its folder, which holds one template."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert compiles(html_environment("base_station"))
    (folder,) = tmp_path.iterdir()
    return folder


def compiles(environment):
    """Whether loading a template has to compile it."""
    compiled, compile_source = [], environment.compile
    environment.compile = lambda *source: compiled.append(source) or compile_source(*source)
    assert "wear_table" in vars(environment.get_template("days.html").module)
    return bool(compiled)


def test_a_template_is_compiled_again_only_after_an_upgrade(cache, monkeypatch):
    assert not compiles(html_environment("base_station"))
    monkeypatch.setattr(jinja2, "__version__", "99")
    assert compiles(html_environment("base_station"))


@pytest.mark.parametrize("size", [0, 30, 200])
def test_a_damaged_cache_is_replaced(cache, size):
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:size])
    assert compiles(html_environment("base_station"))
    assert not compiles(html_environment("base_station"))


def test_a_cache_that_cannot_be_written_stops_no_page(cache):
    environment = html_environment("base_station")
    shutil.rmtree(cache)
    assert compiles(environment)
