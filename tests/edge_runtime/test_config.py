import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.bundle import shipped_bundle
from edge_runtime.config import load_config, parse_config
from edge_runtime.errors import SomasoundError

ONE = '[channels]\n1 = { site = "stomach" }\n'


@pytest.mark.parametrize(
    ("preset", "counts"),
    [
        ("paper-shirt", {"swallow": 1, "cough": 1, "bowel": 7}),
        ("full-shirt", {"swallow": 1, "cough": 1, "heart": 1, "bowel": 6}),
        ("neck", {"swallow": 1, "cough": 1, "bowel": 1}),
        ("two-mics", {"swallow": 1, "cough": 1, "bowel": 1}),
    ],
)
def test_presets_give_each_task_its_channels(preset, counts):
    assert {task: len(own) for task, own in load_config(preset).tasks.items()} == counts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('board = "pi3"\n' + ONE, ["board", "pi3", "pi5", "zero2w"]),
        ('bord = "pi4"\n' + ONE, ["bord", "pi4", "board", "quota_mb"]),
        ('[channels]\n2 = { site = "belly" }', ["channels.2.site", "belly", "stomach"]),
        ('[channels]\n1 = { site = "neck", tasks = ["lung"] }', ["1.tasks", "lung", "swallow"]),
        ('[channels]\n1 = { site = "neck", task = "heart" }', ["channels.1", "task'", "tasks"]),
        ('[channels]\n1 = { site = "neck", tasks = "heart" }', ["1.tasks", "heart", "list"]),
        ('[channels]\n0 = { site = "neck" }', ["channels.0", "1 to 8"]),
        ('[channels]\n1 = { site = "neck" }\n01 = { site = "chest" }', ["channels.01", "1 to 8"]),
        ('[[channels]]\nsite = "neck"', ["channels", '1 = { site = "stomach" }']),
        ('board = "pi4"', ["channels", '1 = { site = "stomach" }']),
        ('board = "pi4"\n[channels]\n3 = { site = "neck" }', ["channels.3", "pi4", "1 to 2"]),
        (ONE + "[pins]\nled = 18", ["pins.led", "18", "17"]),
        (ONE + "[pins]\nled = 6", ["pins.low_battery", "6", "taken"]),
        (ONE + '[models]\nbowl = "x.soma"', ["models.bowl", "bowel"]),
        (ONE + '[models]\nbowel = "models\\bowel.soma"', ["models.bowel", "write /"]),
        ("quota_mb = 0\n" + ONE, ["quota_mb", "0", "1"]),
        ("version = 2\n" + ONE, ["version = 2", "upgrade"]),
        ("board = pi4", ["not valid TOML", "line 1"]),
        ("a." * 30_000 + "a = 1", ["line 1", "500 dots"]),
        ("#" * 70_000, ["64 KiB"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_the_key_the_value_and_the_choices(text, words):
    with pytest.raises(SomasoundError) as error:
        parse_config(text.encode())
    assert [word for word in words if word not in str(error.value)] == []
    assert "\n" not in str(error.value)


def test_a_wrong_config_stops_the_belt_before_anything_starts(somasound, tmp_path):
    (config := tmp_path / "belt.toml").write_text('board = "pi3"\n' + ONE)
    result = somasound("belt", "run", "--config", config, "--state", tmp_path / "s", check=False)
    assert result.returncode == 1
    assert "board = 'pi3'" in result.stderr
    assert not (tmp_path / "s").exists()


def test_a_config_saved_on_windows_reads_the_same():
    assert parse_config(ONE.replace("\n", "\r\n").encode("utf-8-sig")) == parse_config(ONE.encode())


def test_long_lines_and_the_paths_of_unused_models_are_no_fault():
    text = f'{ONE}  # {"a long note. " * 200}\n[models]\nheart = "old\\best.soma"'
    assert parse_config(text.encode()).tasks == {"bowel": (1,)}


def test_words_may_be_typed_in_any_case_and_with_spaces():
    form = 'board = "{}"\n[channels]\n1.site = "{}"\n2 = {{ site = "{}", tasks = ["{}"] }}'
    typed = form.format("Zero 2 W", "Esophagus", "Small intestine", "Bowel")
    clean = form.format("zero2w", "oesophagus", "small_intestine", "bowel")
    assert parse_config(typed.encode()) == parse_config(clean.encode())


def test_models_are_found_from_the_configs_own_folder(tmp_path):
    (config := tmp_path / "belt.toml").write_text(ONE + '[models]\nbowel = "mine.soma"')
    with pytest.raises(SomasoundError, match=r"models\.bowel.*mine\.soma"):
        load_config(config).assignments()
    shipped_bundle("bowel").save(tmp_path / "mine.soma")
    assert [job.channels for job in load_config(config).assignments()] == [(1,)]


def test_the_documented_configs_are_valid():
    page = (Path(__file__).parents[2] / "docs/config.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        assert parse_config(example.encode()).tasks


@given(
    st.sampled_from(["version", "board", "channels", "channels.1", "models", "pins.led", "rules"]),
    st.sampled_from(["1", "true", "nan", '""', "[]", "[[1]]", "{}", "{a = 1}", "1979-05-27"]),
)
def test_no_value_of_the_wrong_type_crashes_it(key, value):
    with suppress(SomasoundError):
        assert parse_config(f"{key} = {value}\nchannels.2.site = 'neck'".encode()).tasks
